"""How an effect declares its parameters and its render state."""

from dataclasses import dataclass

import torch
from torch import Tensor

from difffx.errors import InputError
from difffx.render.triangles import Cull


@dataclass(frozen=True)
class Param:
    """A scalar or vector parameter. A scalar may also be given as a `Curve` over time.

    low, high: the range that a fit searches; it limits nothing else.
    free: whether it is trained and fitted unless the user says otherwise.
    animated: whether a fit gives it a curve, and not one value for all frames.
    periodic: whether `high` is the same as `low`, as for an angle.
    choice: whether it is a whole number that picks among alternatives.
    colour: whether it is premultiplied RGBA, whose alpha a fit keeps at most 1 however bright its range.
    follows: another parameter, whose value it shares until it is given one of its own.
    """

    default: float | tuple[float, ...]
    low: float
    high: float
    free: bool = True
    animated: bool = False
    periodic: bool = False
    choice: bool = False
    colour: bool = False
    follows: str | None = None

    def __post_init__(self) -> None:
        if not self.low < self.high:
            raise InputError(f"a Param needs low < high, not {self.low} and {self.high}")
        if self.animated and self.shape:
            raise InputError("only a scalar Param can be animated")

    @property
    def span(self) -> float:
        return self.high - self.low

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.default),) if isinstance(self.default, tuple) else ()

    def bounds(self) -> tuple[Tensor, Tensor]:
        """The lowest and highest value of each component."""
        low, high = torch.full(self.shape, float(self.low)), torch.full(self.shape, float(self.high))
        if self.colour:
            high[3:] = 1
        return low, high

    def as_tensor(self, name: str, value: object, like: Tensor) -> Tensor:
        """`value` as `(..., *shape)` on the device of `like`."""
        tensor = value.to(like.device) if isinstance(value, Tensor) else _new_tensor(value, like)
        if self.shape and tensor.shape[-1:] != self.shape:
            raise InputError(f"{name} must have shape (..., {self.shape[0]}), not {tuple(tensor.shape)}")
        return tensor


@dataclass(frozen=True)
class State:
    """How fragments reach the screen. Without `blend`, every fragment that is not discarded is opaque."""

    blend: bool = True
    cull: Cull = "back"
    depth_write: bool = False


OPAQUE = State(blend=False, depth_write=True)


def _new_tensor(value: object, like: Tensor) -> Tensor:
    return torch.tensor(value, dtype=torch.promote_types(like.dtype, torch.float32), device=like.device)
