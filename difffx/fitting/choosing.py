"""The choice among the readings of a clip, by solving them."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from torch import Tensor

from difffx.fitting.driver import settle, solve
from difffx.fitting.guesses.cut import find_cut
from difffx.fitting.guesses.tracking import plain_background, travels
from difffx.fitting.motion import fit_moving, motion_of
from difffx.fitting.problem import Problem
from difffx.fitting.readings import Asked, readings
from difffx.fitting.verdict import EXPLAINED_ENOUGH, measure
from difffx.media.clip import Clip

_MOTION_LEAVES = 0.6  # of what is unexplained


class _Solved(NamedTuple):
    explained: float
    problem: Problem

    @classmethod
    def of(cls, problem: Problem) -> _Solved:
        return cls(-math.inf if problem.objection else measure(problem, quick=True).explained, problem)

    @property
    def will_do(self) -> bool:
        return self.explained > EXPLAINED_ENOUGH or self.problem.is_out_of_time


def fitted(asked: Asked) -> Problem:
    """The best reading of the clip, solved. A sprite that plainly travels is tried as such first."""
    glance = asked.glance()
    may_move = glance.effect.mesh is None and glance.viewing and find_cut(glance) and len(glance.times) > 2
    background = plain_background(glance) if may_move else None
    if background is None:
        return _best_of(readings(asked, glance)).problem
    if glance.followed or travels(glance, background):
        moving = _held_and_followed(asked, background)
        if moving and (moving.problem.objection or moving.will_do):
            return moving.problem
        return _better(_best_of(readings(asked, glance)), moving)
    still = _best_of(readings(asked, glance))
    # Once a sprite has been seen to move, what was found while it was taken to stand still is in doubt: its passes, and
    # the places of its textures.
    is_cut_short = still.problem.followed and asked.frames is None and len(still.problem.times) < len(asked.clip)
    is_in_doubt = is_cut_short or (still.problem.followed and not measure(still.problem, quick=True).at_noise_floor)
    if still.problem.is_out_of_time or (still.will_do and not is_in_doubt):
        return still.problem
    if not still.problem.followed and len(glance.times) < len(asked.clip) and motion_of(glance, background) is None:
        return still.problem
    moving = _held_and_followed(asked, background)
    return moving.problem if is_cut_short and moving and moving.will_do else _better(still, moving)


def _held_and_followed(asked: Asked, background: Tensor) -> _Solved | None:
    problem = asked.pose(asked.clip.select(asked.frames, asked.crop))
    followed = fit_moving(problem, background, lambda clip: _best_of(_still_readings(asked, clip)).problem)
    if followed and not followed.objection:
        settle(followed)
    return _Solved.of(followed) if followed else None


def _still_readings(asked: Asked, clip: Clip) -> Iterator[Problem]:
    """Of a clip in which the sprite has been held still."""

    def pose(part: Clip) -> Problem:
        problem = asked.pose(part)
        problem.weight = problem.picture = None  # they are of the clip as it was
        problem.hold(*problem.viewing)
        return problem

    held = Asked(clip, asked.frames and slice(None), None, None, pose, is_held=True)
    return readings(held, held.glance())


def _best_of(problems: Iterable[Problem]) -> _Solved:
    """Solve them in turn, until one explains the clip."""
    solved = []
    for problem in problems:
        solve(problem)
        solved.append(_Solved.of(problem))
        if solved[-1].will_do:
            break
    return max(solved, key=lambda each: each.explained)


def _better(still: _Solved, moving: _Solved | None) -> Problem:
    """One that moves has so many more unknowns that it must do much better."""
    return (moving if moving and 1 - moving.explained < _MOTION_LEAVES * (1 - still.explained) else still).problem
