"""The view of a mesh that is not where it was said to be: found in a few frames, and carried through the others."""

from difffx.fitting.guesses.backdrop import most_intact
from difffx.fitting.guesses.reprojection import foreground
from difffx.fitting.guesses.viewpoint import overlap, search_view
from difffx.fitting.problem import Problem
from difffx.fitting.solvers.least_squares import Stage, refine
from difffx.fitting.solvers.paths import follow
from difffx.fitting.solvers.scan import scan
from difffx.fitting.verdict import EXPLAINED_ENOUGH, measure

_ELSEWHERE = 0.25  # an overlap with the clip that no search of the other values would mend
_IN_PLACE = 0.85
_MOTION_LEAVES = 0.3  # of the error, the most with which a view is taken to move
_ENOUGH_PIXELS = 300  # for a view to be told from
_SEARCHES = 2
_EARLY = 0.12  # of a clip: over so little of it, moving vertices have not yet gone far
_LATER = 1.25  # times as far into the clip, at each step of a refinement


def has_lost_the_view(problem: Problem, failures: int) -> bool:
    """Where vertices move, a failed search is more often theirs, and a wrong outline says less."""
    shared = overlap(problem, clearest(problem)[-1])
    if problem.anatomy.moves_with_time:
        return shared < _ELSEWHERE or failures > (0 if problem.is_view_free else 1)
    return shared < _IN_PLACE or failures > 0


def clearest(problem: Problem) -> list[int]:
    """The frame that is most intact, or where vertices move with time, the first few that show enough."""
    view = problem.view(range(len(problem.times)), 2**21)
    areas = foreground(view).float().sum((1, 2)) * view.step**2
    if not problem.anatomy.moves_with_time:
        return [most_intact(areas)]
    first = int((areas >= min(_ENOUGH_PIXELS, 0.5 * float(areas.max()))).int().argmax())
    return sorted({first, min(first + max(round(_EARLY * len(areas)), 1), len(areas) - 1)})


def find_view(problem: Problem, moving: list[str]) -> None:
    """With the values that move vertices. If the other frames do not agree with it, the view moves."""
    names, positions = problem.viewing, clearest(problem)
    lens = [name for name in problem.effect.stage_names("fov") if name in problem.free and name not in problem.animated]
    problem.found |= {*names}
    searches = range(_SEARCHES if problem.is_view_free else 1)
    is_found = any(search_view(problem, names, positions, moving) or problem.is_out_of_time for _ in searches)
    if problem.followed:
        follow(problem, positions[0], moving)
        return
    if not is_found:
        return
    going = problem.branch()
    scan(problem, halvings=3)
    reached = positions[-1] + 1 if moving else len(problem.times)
    while reached < len(problem.times):
        view = problem.view(problem.spread(4, range(reached // 2, reached + 1)), 2**18)
        for cell in (6, 2):
            refine(view, names + moving, Stage(0.0, cell, 5, enough=0.05))
        reached = max(reached + 1, round(_LATER * reached))
    refine(problem.telling_frames(2**17), names + lens + problem.scanned, Stage(0.0, 4, 6))
    if (still := measure(problem, quick=True)).explained < EXPLAINED_ENOUGH and not problem.is_out_of_time:
        going.set_free(*names)
        follow(going, positions[0], moving)
        if measure(going, quick=True).blurred < _MOTION_LEAVES * still.blurred:
            problem.adopt(going)
            problem.notes.append("the view is followed as it moves")
