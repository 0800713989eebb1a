"""Per-frame values reduced to the few keys that an artist would set."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from difffx.errors import InputError
from difffx.language.curve import Curve, Monotone

Numbers = Sequence[float] | np.ndarray

_TRIED_PLACES = 9
# Placing keys takes thousands of solves, so on a long clip it sees only some frames, and then those that it missed.
_MOST_SAMPLES, _MOST_ROUNDS = 256, 4


def reduce_keys(
    times: Numbers,
    values: Numbers,
    tolerance: float = 0.002,
    *,
    low: Numbers | None = None,
    high: Numbers | None = None,
    max_keys: int = 32,
    monotone: Monotone = None,
) -> Curve:
    """The smooth curve with the fewest keys found that passes within `tolerance` of every value, up to `max_keys`.

    Where a value is only known to lie between `low` and `high`, the curve may pass anywhere in that range.

    >>> times = np.linspace(0, 1, 30)
    >>> len(reduce_keys(times, 3 * times**2 - 2 * times**3).keys())
    2
    """
    times, values = np.asarray(times, float), np.asarray(values, float)
    if times.ndim != 1 or times.shape != values.shape or not len(times) or (np.diff(times) <= 0).any():
        raise InputError("times and values must both have shape (T,), and times must increase")
    low = (values if low is None else np.asarray(low, float)) - tolerance
    high = (values if high is None else np.asarray(high, float)) + tolerance
    if low.max() <= high.min():
        return Curve([float(times[0])], [float(np.clip(np.median(values), low.max(), high.min()))], monotone=monotone)
    sign = {None: 0, "increasing": 1, "decreasing": -1}[monotone]
    knots, chosen = times[[0, -1]], _telling(values)
    for _ in range(_MOST_ROUNDS):
        samples = _Samples.of(times[chosen], values[chosen], low[chosen], high[chosen], tolerance, sign)
        knots = samples.placed(knots, min(max_keys, len(chosen)))
        if len(chosen) == len(times):
            break
        samples = _Samples.of(times, values, low, high, tolerance, sign)
        missed = samples.misses(knots)[: len(times)]
        if not missed.any() or len(knots) >= max_keys:
            break
        chosen = np.union1d(chosen, np.argsort(missed)[-_MOST_SAMPLES // 4 :])
    key_values, slopes = samples.solve(knots[None])[0][0].reshape(2, -1)
    return Curve(knots.tolist(), key_values.tolist(), slopes.tolist(), monotone=monotone)


def _telling(values: np.ndarray) -> np.ndarray:
    """Which frames to place keys by: some evenly through the clip, and as many evenly along its rises and falls."""
    if len(values) <= _MOST_SAMPLES:
        return np.arange(len(values))
    travelled = np.abs(np.diff(values, prepend=values[0])).cumsum()
    moving = np.searchsorted(travelled, np.linspace(0, travelled[-1], _MOST_SAMPLES // 2))
    return np.union1d(moving, np.linspace(0, len(values) - 1, _MOST_SAMPLES // 2).round().astype(int))


@dataclass
class _Samples:
    """A weighted least-squares problem, whose weights grow wherever the curve leaves its allowed range."""

    times: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    low: np.ndarray
    high: np.ndarray
    tolerance: float
    sign: int  # of a monotone curve's slope, or 0

    @classmethod
    def of(
        cls, times: np.ndarray, values: np.ndarray, low: np.ndarray, high: np.ndarray, tolerance: float, sign: int
    ) -> _Samples:
        # Loose samples half-way between the frames keep the curve from swinging where no frame would see it.
        half_width = (high - low) / 2
        loose = np.abs(np.diff(values)) + 8 * np.maximum(half_width[1:], half_width[:-1])
        unbounded = np.full(len(loose), np.inf)
        return cls(
            np.concatenate([times, (times[1:] + times[:-1]) / 2]),
            np.concatenate([values, (values[1:] + values[:-1]) / 2]),
            1 / np.maximum(np.concatenate([half_width, loose]), 1e-9),
            np.concatenate([low, -unbounded]),
            np.concatenate([high, unbounded]),
            max(tolerance, 1e-9),
            sign,
        )

    def solve(self, knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each of `(N, K)` sets of key times: the best values and slopes, and the curve at the samples."""
        basis = hermite_basis(knots, self.times)
        weighted = basis * self.weights[:, None]
        normal = weighted.transpose(0, 2, 1) @ weighted
        normal += 1e-12 * normal.max() * np.eye(normal.shape[-1])
        solution = np.linalg.solve(normal, weighted.transpose(0, 2, 1) @ (self.targets * self.weights)[:, None])
        solution = self.sign * _rising(knots, self.sign * solution[..., 0])[..., None] if self.sign else solution
        return solution[..., 0], (basis @ solution)[..., 0]

    def misses(self, knots: np.ndarray) -> np.ndarray:
        """How far the curve passes outside each range, after pulling it back where it strays."""
        targets, weights = self.targets.copy(), self.weights.copy()
        for attempt in range(4):
            curve = self.solve(knots[None])[1][0]
            missed = np.maximum(self.low - curve, curve - self.high).clip(0)
            if not missed.any():
                return missed
            if attempt < 3:
                inner = np.clip(curve, self.low + self.tolerance, self.high - self.tolerance)
                self.targets = np.where(missed > 0, inner, self.targets)
                self.weights = np.where(missed > 0, np.maximum(self.weights * 1.5, 0.5 / self.tolerance), self.weights)
        self.targets, self.weights = targets, weights
        return missed

    def placed(self, knots: np.ndarray, most: int) -> np.ndarray:
        """Add keys until the curve passes through every range, then take out those that it can do without."""
        while self.misses(knots).max() > 0 and len(knots) < most:
            knots = self.with_another(knots)
        for index in reversed(range(1, len(knots) - 1)):
            fewer = self.tuned(np.delete(knots, index), index)
            if self.misses(fewer).max() == 0:
                knots = fewer
        return knots

    def with_another(self, knots: np.ndarray) -> np.ndarray:
        places = np.linspace(knots[:-1], knots[1:], 5 if len(knots) < 10 else 3)[1:-1].ravel()
        grown = self._best(np.sort(np.column_stack([np.tile(knots, (len(places), 1)), places]), 1))
        return self.tuned(grown, int(np.argmax(grown[:-1] != knots)))

    def tuned(self, knots: np.ndarray, around: int) -> np.ndarray:
        """Slide the keys near one of them, each in turn, to where they fit best."""
        for reach in (0.8, 0.4, 0.2, 0.1, 0.05):
            for index in range(max(around - 2, 1), min(around + 3, len(knots) - 1)):
                tried = np.tile(knots, (_TRIED_PLACES, 1))
                steps = np.linspace(-reach, reach, _TRIED_PLACES)
                tried[:, index] += steps * np.diff(knots)[np.where(steps < 0, index - 1, index)]
                knots = self._best(tried)
        return knots

    def _best(self, tried: np.ndarray) -> np.ndarray:
        costs = np.square((self.solve(tried)[1] - self.targets) * self.weights).sum(1)
        # Keys within half a frame of each other could hide any swing between them.
        crowded = np.diff(tried).min(1) < np.diff(np.sort(self.times)).min()
        return tried[np.argmin(np.where(crowded, costs + 1e6 * costs.max(), costs))]


def never_falling(values: np.ndarray) -> np.ndarray:
    """Along the last axis: half-way between the highest so far and the lowest to come."""
    return (np.maximum.accumulate(values, -1) + np.minimum.accumulate(values[..., ::-1], -1)[..., ::-1]) / 2


def _rising(knots: np.ndarray, solution: np.ndarray) -> np.ndarray:
    """The values and slopes of a nearby curve that never falls."""
    values, slopes = np.split(solution, 2, 1)
    values = never_falling(values)
    limits = np.pad(3 * np.diff(values) / np.diff(knots), ((0, 0), (1, 1)), "edge")
    return np.concatenate([values, slopes.clip(0, np.minimum(limits[:, :-1], limits[:, 1:]))], 1)


def hermite_basis(knots: np.ndarray, times: np.ndarray) -> np.ndarray:
    """`(N, T, 2 K)`: the curve at `times` is this times the keys' values, followed by their slopes."""
    sets, count = knots.shape
    segment = ((times[:, None] >= knots[:, None]).sum(2) - 1).clip(0, count - 2)
    start, span = np.take_along_axis(knots, segment, 1), np.take_along_axis(np.diff(knots), segment, 1)
    s = (times - start) / span
    ease = s * s * (3 - 2 * s)
    basis = np.zeros((sets, len(times), 2 * count))
    parts = np.stack([1 - ease, ease, span * s * (1 - s) ** 2, span * s * s * (s - 1)], 2)
    np.put_along_axis(basis, segment[..., None] + np.array([0, 1, count, count + 1]), parts, 2)
    return basis
