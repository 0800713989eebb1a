"""Each frame's estimate of an animated value, as the curve that an artist would draw."""

import numpy as np
import torch

from difffx.fitting.outcome import Estimates
from difffx.fitting.problem import Problem
from difffx.fitting.verdict import measure
from difffx.language.curve import Curve, Monotone
from difffx.language.keys import reduce_keys
from difffx.scene.colour import quantised

_TOLERANCE = 4e-4  # of a parameter's range
_PLAIN_KEYS = 8
_TURNING_BACK = 0.005  # of the range: a smaller step back, beyond what the frames leave open, is noise
_PLAINER_COSTS = 1.2  # times the error, the most that a curve of few keys may leave


def artists_curve(problem: Problem, name: str, close: Estimates, wide: Estimates, times: list[float]) -> Curve:
    """It passes through the `close` ranges, unless that takes many keys for little. The `wide` ones hold the truth."""
    span, declared = problem.params[name].span, getattr(problem.effect.values()[name], "monotone", None)
    direction = declared or _direction(wide, _TURNING_BACK * span)
    values, low, high = _one_way(close, direction)

    def reduced(most: int) -> Curve:
        curve = reduce_keys(times, values, _TOLERANCE * span, low=low, high=high, max_keys=most, monotone=direction)
        return Curve.from_keys(curve.keys(), monotone=declared)

    def error(state: Problem, curve: Curve) -> float:
        state.values[name] = curve(times)
        measures = measure(state, among=state.spread(24, state.active))
        return measures.blurred + measures.floor

    exact = reduced(32)
    if len(exact.keys()) <= _PLAIN_KEYS:
        return exact
    plain, trial = reduced(_PLAIN_KEYS), problem.branch()
    if problem.cut and problem.cut.value == name and problem.cut.mask in problem.recovered and direction:
        _remap_mask(trial, close, plain(times).numpy())
    if error(trial, plain) > _PLAINER_COSTS * error(problem, exact):
        return exact
    problem.effect.set(**{name: trial.effect.textures()[name] for name in problem.recovered})
    return plain


def _direction(found: Estimates, margin: float) -> Monotone:
    low, high = np.array(found.low), np.array(found.high)
    rises, falls = ((np.maximum.accumulate(a) - b).max() > margin for a, b in ((-high, -low), (low, high)))
    return None if rises == falls else "increasing" if rises else "decreasing"


def _one_way(found: Estimates, direction: Monotone) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The values and their ranges, as far as a curve that never turns back can meet them."""
    values, low, high = (np.array(column) for column in found[:3])
    if direction is None:
        return values, low, high
    forwards = slice(None, None, 1 if direction == "increasing" else -1)
    floor, ceiling = (
        np.maximum.accumulate(low[forwards])[forwards],
        np.minimum.accumulate(high[forwards][::-1])[::-1][forwards],
    )
    low, high = np.minimum(floor, ceiling), np.maximum(floor, ceiling)
    return values.clip(low, high), low, high


def _remap_mask(problem: Problem, found: Estimates, played: np.ndarray) -> None:
    """A recovered mask may be bent as the curve is, so that each frame still shows its own contour."""
    assert problem.cut and problem.cut.mask
    seen = np.array(found.determined)
    levels, group = np.unique(np.array(found.values)[seen].round(3), return_inverse=True)
    if len(levels) > 1:
        mask = problem.effect.textures()[problem.cut.mask]
        shifts = np.bincount(group, played[seen]) / np.bincount(group) - levels
        shifted = mask + torch.from_numpy(np.interp(mask[0].cpu().numpy(), levels, shifts)).to(mask)
        problem.effect.set(**{problem.cut.mask: quantised(shifted, 65535 if len(mask) == 1 else 255)})
