"""The choice among the readings of a clip, by solving them."""

import math
from collections.abc import Iterable, Iterator

from difffx.fitting.driver import settle, solve
from difffx.fitting.guesses.cut import find_cut
from difffx.fitting.guesses.tracking import plain_background, travels
from difffx.fitting.motion import fit_moving
from difffx.fitting.problem import Problem
from difffx.fitting.readings import Asked, readings
from difffx.fitting.verdict import EXPLAINED_ENOUGH, measure
from difffx.media.clip import Clip

_MOTION_LEAVES = 0.6  # of what is unexplained


def fitted(asked: Asked) -> Problem:
    """The best reading of the clip, solved. A sprite that plainly travels is tried as such first."""
    glance = asked.glance()
    may_move = glance.effect.mesh is None and glance.viewing and find_cut(glance) and len(glance.times) > 2
    background = plain_background(glance) if may_move else None
    if background is None:
        return _best_of(readings(asked, glance))

    def still() -> Problem:
        return _best_of(readings(asked, glance))

    def moving() -> Problem | None:
        problem = asked.pose(asked.clip.select(asked.frames, asked.crop))
        followed = fit_moving(problem, background, lambda clip: _best_of(_still_readings(asked, clip)))
        if followed and not followed.objection:
            settle(followed)
        return followed

    if glance.followed or travels(glance, background):
        first = moving()
        return first if first and (first.objection or _explained(first) > EXPLAINED_ENOUGH) else _better(still(), first)
    first = still()
    return first if _explained(first) > EXPLAINED_ENOUGH or first.is_out_of_time else _better(first, moving())


def _still_readings(asked: Asked, clip: Clip) -> Iterator[Problem]:
    """Of a clip in which the sprite has been held still."""

    def pose(part: Clip) -> Problem:
        problem = asked.pose(part)
        problem.weight = problem.picture = None  # they are of the clip as it was
        problem.hold(*problem.viewing)
        return problem

    held = Asked(clip, asked.frames and slice(None), None, None, pose)
    return readings(held, held.glance())


def _best_of(problems: Iterable[Problem]) -> Problem:
    """Solve them in turn, until one explains the clip."""
    solved = []
    for problem in problems:
        solve(problem)
        solved.append((_explained(problem), problem))
        if solved[-1][0] > EXPLAINED_ENOUGH or problem.is_out_of_time:
            break
    return max(solved, key=lambda pair: pair[0])[1]


def _better(still: Problem, moving: Problem | None) -> Problem:
    """One that moves has so many more unknowns that it must do much better."""
    return moving if moving and 1 - _explained(moving) < _MOTION_LEAVES * (1 - _explained(still)) else still


def _explained(problem: Problem) -> float:
    return -math.inf if problem.objection else measure(problem, quick=True).explained
