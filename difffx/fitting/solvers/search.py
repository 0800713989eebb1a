"""The search among many unknowns of a fragment function.

Many starts descend together. The best then hops: the few parameters that place one feature, a ring or a stripe, are
searched over their whole ranges while the rest are held, and the best few descend again.
"""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from difffx.fitting.problem import Problem
from difffx.fitting.sample import sample_of
from difffx.fitting.solvers.evolve import distinct, evolve, scattered
from difffx.fitting.solvers.newton import HARD, Newton, annealed
from difffx.fitting.solvers.scan import scan_finely
from difffx.fitting.solvers.screens import ColourBlindScreen, Screen
from difffx.fitting.unknowns import Unknowns, Values
from difffx.fitting.view import View

_FRAMES = 4
_SCREENING_POINTS, _DESCENT_POINTS, _JUDGING_POINTS = 640, 3072, 16384  # in all frames together
_STARTS, _FINALISTS = 48, 6
_SOFTEST, _LAST_SOFTNESS = 0.15, 0.003
_LARGEST_FEATURE = 7  # unknowns: more cannot be hit upon together
_SCREENED_PIXELS, _PIXELS_AT_ONCE = 2**22, 2**18
_LEVELS, _MANY_LEVELS = 7, 41  # of an animated value, tried in each frame for each candidate
_EASING = 0.2  # of a range: how far an eased curve strays from an even rise
_SAME = 0.01  # of every range: descents this near each other will end alike
_NEARBY, _FINE_LEVELS, _NEAR = 64, 25, 0.04  # steps, values of each frame, and how far both reach, of a range
_GAIN = 0.97  # a hop that leaves more of the cost than this has found nothing new
_PROMISING = 0.03  # of the cost at the start: an optimum this near the best may be a rival, once it is refined
_EXPLAINED = 1e-5  # a cost that rounding to 8 bits nearly reaches


def explore(
    problem: Problem,
    names: Sequence[str],
    *,
    patience: int,
    afresh: bool = False,
    thorough: bool = False,
    starts: Callable[[View], Values] | None = None,
    positions: list[int] | None = None,
) -> None:
    """Improve the named values, until `patience` rounds of all the features find nothing.

    It is `thorough` about an animated value, for where that and another only show as their product.
    """
    if afresh:
        for name in set(names) - set(problem.animated):
            problem.values[name] = torch.lerp(
                *problem.params[name].bounds(), torch.rand(problem.params[name].shape, generator=problem.generator)
            )
    search = _Search(problem, names, positions or _some_frames(problem), thorough)
    search.start(starts(search.view) if starts else {})
    stale = 0
    for turn, feature in enumerate(itertools.cycle(search.features)):
        enough = min(patience, 1) if search.cost < _EXPLAINED else patience
        if stale >= enough * len(search.features) or problem.is_out_of_time:
            break
        before = search.cost
        search.hop(feature if turn < len(search.features) else search.varied(feature))
        stale = 0 if search.cost < _GAIN * before - 0.1 * _EXPLAINED else stale + 1
    search.sharpen()
    search.leave_rivals()
    if thorough:
        scan_finely(problem)


def sharpen(problem: Problem, names: Sequence[str], positions: list[int]) -> None:
    """Only the end of `explore`, which many frames can afford."""
    _Search(problem, names, positions).sharpen()


def _some_frames(problem: Problem) -> list[int]:
    """At uneven intervals, since at even ones a periodic motion has aliases."""
    places = (torch.arange(_FRAMES) + torch.rand(_FRAMES, generator=problem.generator)) / _FRAMES
    return sorted({problem.active[int(place * len(problem.active))] for place in places})


class _Search:
    def __init__(self, problem: Problem, names: Sequence[str], positions: list[int], thorough: bool = False) -> None:
        self.thorough, self.levels = thorough, _MANY_LEVELS if thorough else _LEVELS
        self.problem, self.generator, self.view = problem, problem.generator, problem.view(positions, 2**18)
        values = self.view.values()
        self.box = {name: problem.bounds(name, values[name]) for name in names}
        self.unknowns = Unknowns(self.box, problem.params)
        self.shared = [name for name in names if name not in problem.animated]
        self.colours = [name for name in self.shared if name in problem.anatomy.colours]
        self.features = self._features()
        self.judge = self._solver(_JUDGING_POINTS)
        self.best = self.unknowns.encode(values)
        self.cost = self.first_cost = float(self.judge.costs(self.best[None]))
        self.optima = [self.best[None]]

    def start(self, guesses: Values) -> None:
        """From these `(N, ...)` values, or from all over the ranges."""
        if guesses:
            self._descend(self._with(guesses), softest=_LAST_SOFTNESS * 3, points=4 * _DESCENT_POINTS)
        else:
            points = scattered(self.best, _STARTS, self.generator, near_start=True)
            self._descend(torch.where(self.unknowns.marked(self.shared), points, self.best))

    def hop(self, feature: list[str]) -> None:
        present, frames = self.unknowns.decode(self.best), len(self.view.positions)
        sample = sample_of(self.view, _SCREENING_POINTS // frames)
        levels, softness = self._levels(present), 0.02 * float(self._random()) ** 2 + HARD
        if self.thorough and levels:
            screen = Screen(sample, levels, softness, {})
        else:  # Any colours will do, so long as they differ: those in hand may have faded a misplaced feature away.
            painted = {name: self._random(*present[name].shape) for name in self.colours}
            screen = ColourBlindScreen(sample, levels, softness, painted)
        unknowns = Unknowns({name: self.box[name] for name in feature}, self.problem.params)
        pixels = sample.target[:, 0].numel() * (_LEVELS if screen.levels else 1)
        found, _ = evolve(
            screen.costs,
            unknowns,
            present,
            self.generator,
            samples=min(
                max(_SCREENED_PIXELS // pixels // (1 if self.problem.effect.mesh is None else 8), 32),
                8 ** (max(len(unknowns), 2) + 1),
            ),
            survivors=12,
            generations=8 if len(unknowns) > 1 else 2,
            batch=max(_PIXELS_AT_ONCE * _LEVELS // (pixels * self.levels), 1),
            near_start=True,
        )
        found = {name: value[:_FINALISTS] for name, value in found.items()}
        self._descend(self._with(found | screen.best_levels(found)))

    def varied(self, feature: list[str]) -> list[str]:
        """All of it, or a part: features share parameters, such as a width, which may be right already."""
        if self._random() < 0.4:
            return feature
        return [name for name in feature if self._random() < 0.6] or [feature[int(self._random() * len(feature))]]

    def sharpen(self) -> None:
        """Along a valley that the softness of the descents has blurred, for as long as that pays."""
        before = math.inf
        while _EXPLAINED < self.cost < _GAIN * before and not self.problem.is_out_of_time:
            before, solver = self.cost, self._solver(_JUDGING_POINTS)
            firsts = _LAST_SOFTNESS * torch.tensor([0.3, 1.0, 3.0])
            self._keep_best(solver.improved(self.best.expand(len(firsts), -1), annealed(firsts, 2 * HARD, 8)))
            if self.cost > _EXPLAINED and self.features and not self.problem.is_laid_out:
                nearby = self._nearby()
                self._keep_best(nearby)
                self._keep_best(solver.improved(nearby, torch.full((4, len(nearby)), 2 * HARD)))

    def _nearby(self) -> Tensor:
        """The best of small steps, after each of which every frame has its animated value tried finely. The two often
        trade off along a valley that is too narrow and too rough for a descent.
        """
        solver, placing = self._solver(_DESCENT_POINTS), self.unknowns.marked(set(self.shared) - set(self.colours))
        steps = (2 * self._random(_NEARBY, len(self.best)) - 1) * self._random(_NEARBY, len(self.best)) ** 2
        points = self.unknowns.confined(self.best + _NEAR * steps * placing)
        for name in set(self.problem.scanned) & self.box.keys():
            own = self.unknowns.marked([name])
            for reach in (_NEAR, _NEAR / _FINE_LEVELS * 2):
                tried = self.unknowns.confined(
                    points + torch.linspace(-reach, reach, _FINE_LEVELS)[:, None, None] * own
                )
                best = torch.stack([solver.frame_costs(some) for some in tried]).argmin(0, keepdim=True)
                points[:, own] = tried[..., own].gather(0, best)[0]
        return points[solver.costs(points).argsort(stable=True)[: _FINALISTS // 2]]

    def leave_rivals(self) -> None:
        optima = torch.cat(self.optima)
        costs = torch.cat([self.judge.costs(some) for some in optima.split(16)])
        close = int((costs < self.cost + max(0.5 * self.cost, _PROMISING * self.first_cost)).sum())
        optima = torch.cat([self.best[None], optima[costs.argsort()][:close]])
        others = (
            distinct(optima[:, self.unknowns.marked(set(self.shared) - set(self.colours))], 0.05)[1:4]
            if self.features
            else []
        )
        decoded = [self.unknowns.decode(optima[index]) for index in others]
        self.problem.rivals += [{name: values[name] for name in self.shared} for values in decoded]

    def _with(self, changes: Values) -> Tensor:
        count, present = len(next(iter(changes.values()))), self.unknowns.decode(self.best)
        return self.unknowns.encode({name: x.expand(count, *x.shape) for name, x in present.items()} | changes)

    def _descend(self, starts: Tensor, softest: float = _SOFTEST, points: int = _DESCENT_POINTS) -> None:
        solver = self._solver(points)
        first = _LAST_SOFTNESS * (softest / _LAST_SOFTNESS) ** self._random(len(starts))
        starts = self._solver(_DESCENT_POINTS).improved(
            starts, annealed(first / 4, _LAST_SOFTNESS, 1), only=self.colours
        )
        schedule = annealed(first, _LAST_SOFTNESS, 9)
        for rows, count in ((slice(3), 2 * _FINALISTS), (slice(3, 6), _FINALISTS), (slice(6, 9), _FINALISTS // 2)):
            order = solver.costs(starts, _LAST_SOFTNESS).argsort(stable=True)
            kept = order[distinct(starts[order], _SAME)[:count]]
            starts, schedule = starts[kept], schedule[:, kept]
            starts = solver.improved(starts, schedule[rows])
        self.optima.append(starts)
        self._keep_best(starts)

    def _keep_best(self, candidates: Tensor) -> None:
        least, best = self.judge.costs(candidates).min(0)
        if least < self.cost:
            self.best, self.cost = candidates[best], float(least)
            self._commit(self.unknowns.decode(self.best))
        self.problem.record("search by rendering", self.cost)

    def _commit(self, values: Values) -> None:
        """The other frames' animated values move as these do, as when an edge has grown to one side of a cut."""
        problem, before = self.problem, self.view.values()
        self.view.commit({name: values[name] for name in self.shared})
        for name in values.keys() - set(self.shared):
            present, shifts = problem.values[name], values[name] - before[name]
            moved = present + shifts.median()
            if problem.has_rough_mask and name in problem.scanned:  # no scan will follow, so the shift must suit each
                order = before[name].argsort()
                between = present + torch.from_numpy(np.interp(present, before[name][order], shifts[order])).float()
                whole = problem.view(range(len(present)), _PIXELS_AT_ONCE)
                errors = [whole.error({name: each}, per_frame=True).cpu() for each in (between, moved)]
                moved = torch.where(errors[0] < errors[1], between, moved)
            problem.values[name] = moved.clamp(*problem.bounds(name, present))
        self.view.commit(values)

    def _features(self) -> list[list[str]]:
        placing = [name for name in self.shared if name not in self.colours]
        groups = [group.intersection(placing) for group in self.problem.anatomy.features]
        groups = [group for group in groups if self.unknowns.marked(group).sum() <= _LARGEST_FEATURE]
        groups = list(dict.fromkeys([*groups, *(frozenset({name}) for name in placing)]))
        return [sorted(group) for group in groups if group and not any(group < other for other in groups)]

    def _levels(self, present: Values) -> Values:
        """`(levels, T)` for an animated value: across its range, around where it is, or around an even rise."""
        for name in self.problem.scanned:
            if name in present:
                (low, high), across = self.box[name], torch.linspace(-1, 1, self.levels)[:, None]
                shifted = across + (2 * self._random(len(low)) - 1) / self.levels
                if self._random() < 0.5:
                    shares = 0.5 + 0.5 * (1 - 1 / self.levels) * shifted
                elif self.thorough:
                    shares = torch.tensor(self.view.positions) / max(len(self.problem.times) - 1, 1) + _EASING * shifted
                else:
                    shares = (present[name] - low) / (high - low) + 0.2 * self._random() ** 2 * across
                return {name: torch.lerp(low, high, shares.clamp(0, 1))}
        return {}

    def _solver(self, points: int) -> Newton:
        return Newton(sample_of(self.view, points // min(len(self.view.positions), _FRAMES)), self.unknowns)

    def _random(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator)
