"""Unity's AnimationCurve as a module."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from difffx.errors import InputError

Numbers = Tensor | Sequence[float]
Monotone = Literal["increasing", "decreasing"] | None

_UNWEIGHTED = 1 / 3


class Key(NamedTuple):
    """A keyframe. An infinite slope makes the segment that it faces a step; a weight of None is unweighted."""

    time: float
    value: float
    in_slope: float = 0.0
    out_slope: float = 0.0
    in_weight: float | None = None
    out_weight: float | None = None


class Curve(nn.Module):
    """A cubic through keys, with learnable `times`, `values`, `in_slopes` and `out_slopes`, constant past its ends.

    Every argument has shape `(..., K)`, and the leading dimensions broadcast against the time. Slopes default to
    those of the straight lines between the keys, and `out_slopes` to `in_slopes` where only those are given. Keys
    stay in order however they are trained, and a `monotone` curve stays monotone.

    >>> Curve([0, 2], [0, 1])(torch.tensor([0.5, 3.0])).tolist()
    [0.25, 1.0]
    """

    stepped: Tensor
    in_weights: Tensor | None
    out_weights: Tensor | None

    def __init__(
        self,
        times: Numbers,
        values: Numbers,
        in_slopes: Numbers | None = None,
        out_slopes: Numbers | None = None,
        *,
        in_weights: Numbers | None = None,
        out_weights: Numbers | None = None,
        monotone: Monotone = None,
    ) -> None:
        super().__init__()
        like = torch.as_tensor(values) * 1.0
        if like.ndim == 0 or like.shape[-1] == 0:
            raise InputError(f"values must have shape (..., K) with K >= 1, not {tuple(like.shape)}")

        def column(name: str, given: Numbers | None, default: Tensor) -> Tensor:
            tensor = default if given is None else torch.as_tensor(given, dtype=like.dtype, device=like.device)
            if tensor.shape[-1:] != like.shape[-1:]:
                raise InputError(f"{name} must have shape (..., {like.shape[-1]}), not {tuple(tensor.shape)}")
            if tensor.isnan().any() or (tensor.isinf().any() and "slopes" not in name):
                raise InputError(f"{name} must be finite")
            return tensor.detach().clone()

        times, values = column("times", times, like), column("values", values, like)
        if (times.diff() <= 0).any():
            raise InputError("times must increase from key to key")
        if monotone not in (None, "increasing", "decreasing"):
            raise InputError(f"monotone must be 'increasing', 'decreasing' or None, not {monotone!r}")
        secants = values.diff() / times.diff() if like.shape[-1] > 1 else 0 * values
        arriving = torch.cat([secants[..., :1], secants], -1)[..., : like.shape[-1]]
        leaving = torch.cat([secants, secants[..., -1:]], -1)[..., : like.shape[-1]]
        incoming = column("in_slopes", in_slopes, arriving)
        outgoing = column("out_slopes", out_slopes, leaving if in_slopes is None else incoming)
        self.times, self.values = nn.Parameter(times), nn.Parameter(values)
        # Steps are kept apart from the slopes, because an infinite parameter would poison an optimizer.
        self.register_buffer("stepped", outgoing.isinf() | incoming.isinf().roll(-1, -1))
        self.in_slopes = nn.Parameter(incoming.nan_to_num(0, 0, 0))
        self.out_slopes = nn.Parameter(outgoing.nan_to_num(0, 0, 0))
        weighted = in_weights is not None or out_weights is not None
        for name, weights in (("in_weights", in_weights), ("out_weights", out_weights)):
            self.register_buffer(name, column(name, weights, torch.full_like(like, _UNWEIGHTED)) if weighted else None)
        self.monotone = monotone

    @classmethod
    def from_keys(cls, keys: Sequence[Key], *, monotone: Monotone = None) -> "Curve":
        if not keys:
            raise InputError("a curve needs at least one key")
        times, values, in_slopes, out_slopes, *weights = zip(*(Key(*key) for key in keys))
        weighted = any(weight is not None for side in weights for weight in side)
        ins, outs = ([_UNWEIGHTED if w is None else w for w in side] if weighted else None for side in weights)
        return cls(times, values, in_slopes, out_slopes, in_weights=ins, out_weights=outs, monotone=monotone)

    def keys(self) -> list[Key]:
        """The keys of a single curve, as they are played."""
        if self.values.ndim != 1:
            raise InputError(f"keys() needs a single curve, not a batch of shape {tuple(self.values.shape[:-1])}")
        times, values, in_slopes, out_slopes = self._constrained()
        in_slopes = torch.where(self.stepped.roll(1), math.inf, in_slopes)
        out_slopes = torch.where(self.stepped, math.inf, out_slopes)
        columns = [column.tolist() for column in (times, values, in_slopes, out_slopes)]
        for side in (self.in_weights, self.out_weights):
            if side is not None:
                columns.append([None if abs(weight - _UNWEIGHTED) < 1e-7 else weight for weight in side.tolist()])
        return [Key(*row) for row in zip(*columns)]

    def forward(self, time: Tensor | Sequence[float] | float) -> Tensor:
        times, values, in_slopes, out_slopes = self._constrained()
        if not isinstance(time, Tensor):
            time = torch.tensor(time, dtype=values.dtype, device=values.device)
        count = values.shape[-1]
        start = ((time[..., None] >= times).sum(-1) - 1).clamp_min(0)
        end = (start + 1).clamp_max(count - 1)

        def at(column: Tensor, key: Tensor) -> Tensor:
            column, key = torch.broadcast_tensors(column, key[..., None])
            return column.gather(-1, key[..., :1])[..., 0]

        # From the last key on, the segment has no span, so its slopes drop out.
        span = at(times, end) - at(times, start)
        along = ((time - at(times, start)) / torch.where(span > 0, span, 1.0)).clamp(0, 1)
        first: Tensor | float = _UNWEIGHTED
        second: Tensor | float = _UNWEIGHTED
        if self.in_weights is not None and self.out_weights is not None:
            first, second = at(self.out_weights, start), at(self.in_weights, end)
            along = _invert_bezier(along, first, 1 - second)
        origin, rise = at(values, start), at(values, end) - at(values, start)
        moved = _bezier(along, first * span * at(out_slopes, start), rise - second * span * at(in_slopes, end), rise)
        return origin + torch.where(at(self.stepped, start), 0.0, moved)

    def _constrained(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        times = _unfolded(self.times)
        if self.monotone is None or times.shape[-1] == 1:
            return times, self.values, self.in_slopes, self.out_slopes
        sign = 1 if self.monotone == "increasing" else -1
        values = _unfolded(sign * self.values)
        # A cubic is monotone while both its slopes lie between 0 and three times its secant (Fritsch and Carlson).
        limit = 3 * values.diff() / times.diff().clamp_min(1e-9)
        in_slopes = (sign * self.in_slopes).clamp_min(0).minimum(torch.cat([limit[..., :1], limit], -1))
        out_slopes = (sign * self.out_slopes).clamp_min(0).minimum(torch.cat([limit, limit[..., -1:]], -1))
        return times, sign * values, sign * in_slopes, sign * out_slopes

    def extra_repr(self) -> str:
        return f"keys={self.values.shape[-1]}, monotone={self.monotone}"


def _unfolded(x: Tensor) -> Tensor:
    """Turn each fall into an equal rise: unlike a running maximum, this leaves every entry a gradient."""
    return x + 2 * torch.relu(-x.diff(prepend=x[..., :1])).cumsum(-1)


def _bezier(u: Tensor, first: Tensor, second: Tensor, end: Tensor | float) -> Tensor:
    """The cubic Bezier with control points 0, `first`, `second` and `end`."""
    return 3 * u * (1 - u) * ((1 - u) * first + u * second) + u * u * u * end


def _invert_bezier(x: Tensor, first: Tensor, second: Tensor) -> Tensor:
    u = torch.full_like(x.detach() + first, 0.5)
    for halving in range(2, 26):
        u = u + torch.sign(x.detach() - _bezier(u, first, second, 1.0)) * 0.5**halving
    for _ in range(2):  # Newton steps from the root carry its first and second derivatives
        slope = 3 * ((1 - u) ** 2 * first + 2 * u * (1 - u) * (second - first) + u * u * (1 - second))
        u = u + (x - _bezier(u, first, second, 1.0)) / slope.clamp_min(1e-4)
    return u
