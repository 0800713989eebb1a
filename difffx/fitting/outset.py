"""Where a fit sets out from: the effect as it was given, or as the clip's ends lay it out."""

import torch

from difffx.fitting.guesses.backdrop import guess_background
from difffx.fitting.guesses.cut import Cut
from difffx.fitting.guesses.searches import busy_frames
from difffx.fitting.problem import Problem
from difffx.fitting.solvers.least_squares import excerpt_loss
from difffx.fitting.solvers.scan import scan
from difffx.fitting.unknowns import Values
from difffx.fitting.verdict import measure

_FRAMES, _PIXELS = 6, 2**15
_AS_GIVEN_LEAVES = 0.9  # of the error of a sprite that the clip has placed


def set_out(problem: Problem) -> None:
    if not (cut := problem.cut) or problem.effect.mesh or problem.followed:
        return problem.adopt(_as_given(problem))
    as_given = _as_given(problem) if problem.anatomy.textures <= problem.effect.given else None
    if as_given and _is_right_already(as_given):
        return problem.adopt(as_given)
    # Only this needs SciPy, whose import takes half as long as a whole fit of a Web.
    from difffx.fitting.guesses.layout import lay_out

    before = problem.branch()
    lay_out(problem, cut)
    if not problem.recovered and not problem.objection:
        _prefer_as_given(problem, as_given or _as_given(before), cut)


def viewports(problem: Problem) -> list[Values]:
    """A crop may cut the game's view out of a desktop, or cut a part out of the game's view."""
    (x, y, width, height), (source_height, source_width) = problem.clip.crop, problem.clip.source_size
    uncropped = torch.tensor([-x / width, -y / height, source_width / width, source_height / height])
    is_open = problem.clip.size != problem.clip.source_size and not problem.is_laid_out
    return [{}, *([{problem.rect: uncropped}] if is_open and problem.may_find(problem.rect) else [])]


def _as_given(problem: Problem) -> Problem:
    guess_background(branch := problem.branch())
    branch.active = busy_frames(branch)
    return branch


def _scanned(problem: Problem, positions: list[int], halvings: int) -> Problem:
    excerpt = problem.excerpt(positions, _PIXELS)
    scan(excerpt, halvings)
    return excerpt


def _is_right_already(problem: Problem) -> bool:
    if problem.widths:
        return False
    measures = measure(_scanned(problem, problem.spread(_FRAMES, problem.active), 5))
    return measures.at_noise_floor and not measures.is_still


def _prefer_as_given(problem: Problem, as_given: Problem, cut: Cut) -> None:
    """The ends of a clip mislead where it is never whole or never gone, or where more than the mask orders the cut."""
    positions = problem.spread(_FRAMES, problem.active)

    def loss(state: Problem) -> float:
        return excerpt_loss(_scanned(state, positions, 3))

    least, unmoved = loss(problem), problem.branch()
    if moved := set(problem.placing(cut.mask) if cut.mask else ()) & problem.values.keys():
        unmoved.values = {name: x for name, x in problem.values.items() if name not in moved}
        unmoved.values |= {name: x for name, x in as_given.values.items() if name in moved}
        if (plainer := loss(unmoved)) < least:
            unmoved.found -= moved
            problem.adopt(unmoved)
            least = plainer
    for rect in viewports(as_given):
        as_given.values |= rect
        if loss(as_given) < _AS_GIVEN_LEAVES * least:
            return problem.adopt(as_given)
