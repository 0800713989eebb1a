"""A curve's value at a time. A column of keys is a tensor `(..., K)`, or for a kernel a list of K symbols."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from difffx.language.intrinsics import at_least, saturate
from difffx.language.vec import Value

UNWEIGHTED = 1 / 3

_SHORTEST = 1e-9  # seconds


class Columns(NamedTuple):
    """Slopes that are None follow from the values, and weights that are None are `UNWEIGHTED`."""

    times: Any
    values: Any
    in_slopes: Any
    out_slopes: Any
    stepped: Any
    in_weights: Any
    out_weights: Any


def played(keys: Columns, sign: int, time: Value) -> Value:
    """`sign` is 1 for a curve that never falls, -1 for one that never rises, and otherwise 0."""
    times, values = unfolded(keys.times, 1), unfolded(keys.values, sign) if sign else keys.values
    at_start, at_end = _segment(times, time)
    # From the last key on, the segment has no span, so its slopes drop out.
    began, origin = at_start(times), at_start(values)
    span, rise = at_end(times) - began, at_end(values) - origin
    length = torch.where(span > 0, span, 1.0)
    if keys.in_slopes is None:
        arriving = (at_end(keys.values) - at_start(keys.values)) / length
        leaving = arriving if keys.out_slopes is None else at_start(keys.out_slopes)
    else:
        arriving = at_end(keys.in_slopes)
        leaving = at_start(keys.in_slopes if keys.out_slopes is None else keys.out_slopes)
    if sign:
        leaving, arriving = (monotone_slope(slope, rise, span, sign) for slope in (leaving, arriving))
    along = saturate((time - began) / length)
    first = second = UNWEIGHTED
    if keys.in_weights is not None:
        first, second = at_start(keys.out_weights), at_end(keys.in_weights)
        along = _invert_bezier(along, first, 1 - second)
    moved = _bezier(along, first * span * leaving, rise - second * span * arriving, rise)
    return origin + torch.where(at_start(keys.stepped) > 0, 0.0, moved)


def unfolded(column: Any, sign: int) -> Any:
    """Turn each step against the `sign` into one with it: unlike a running maximum, this leaves each key a gradient."""
    if isinstance(column, Tensor):
        return column + 2 * sign * torch.relu(-sign * column.diff(prepend=column[..., :1])).cumsum(-1)
    against: list[Value] = [torch.relu(sign * (before - after)) for before, after in itertools.pairwise(column)]
    return [key + 2 * sign * so_far for key, so_far in zip(column, itertools.accumulate(against, initial=0))]


def monotone_slope(slope: Value, rise: Value, span: Value, sign: int) -> Value:
    """A cubic is monotone while both its slopes lie between 0 and three times its secant (Fritsch and Carlson)."""
    return sign * torch.minimum(at_least(sign * slope, 0.0), 3 * sign * rise / at_least(span, _SHORTEST))


def _segment(times: Any, time: Value) -> list[Callable[[Any], Value]]:
    """What picks a column's entry for the last key that the time has reached, or the first; and for the next."""
    if not isinstance(times, Tensor):

        def chosen(column: list[Value]) -> Value:
            value = column[0]
            for key, entry in zip(times[1:], column[1:]):
                value = torch.where(time >= key, entry, value)
            return value

        return [chosen, lambda column: chosen([*column[1:], column[-1]])]
    start = ((time[..., None] >= times).sum(-1, keepdim=True) - 1).clamp_min(0)
    end = (start + 1).clamp_max(times.shape[-1] - 1)

    def at(column: Tensor, key: Tensor) -> Tensor:
        column, key = torch.broadcast_tensors(column, key)
        return column.gather(-1, key[..., :1])[..., 0]

    return [lambda column: at(column, start), lambda column: at(column, end)]


def _bezier(u: Value, first: Value, second: Value, end: Value) -> Value:
    """The cubic Bezier with control points 0, `first`, `second` and `end`."""
    return 3 * u * (1 - u) * ((1 - u) * first + u * second) + u * u * u * end


def _invert_bezier(x: Value, first: Value, second: Value) -> Value:
    u: Value = 0.5
    for halving in range(2, 26):
        u = u + torch.sign((x - _bezier(u, first, second, 1.0)).detach()) * 0.5**halving
    for _ in range(2):  # Newton steps from the root carry its first and second derivatives
        slope = 3 * ((1 - u) ** 2 * first + 2 * u * (1 - u) * (second - first) + u * u * (1 - second))
        u = u + (x - _bezier(u, first, second, 1.0)) / at_least(slope, 1e-4)
    return u
