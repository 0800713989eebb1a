"""Front-to-back compositing: one fragment at a time for kernels, and a whole sorted list at once for tensors.

Relaxed discards are not independent. Were the threshold a little off, it would be off for all layers alike, so a
fragment that is kept by `k` adds only what exceeds the most that any before it was kept by, and shares the rest with
them. A hundred layers that are each nearly discarded are then together nearly discarded.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from difffx.errors import MAX_LAYERS
from difffx.language.intrinsics import at_least
from difffx.language.vec import Value, Vec, as_value

_LEAST_KEPT = 1e-12


class Layering(NamedTuple):
    """A fragment is the light that it adds, then `opacities` (1, or one for each channel), then what is kept of it.

    Unless `correlated`, the last is multiplied in, and is no channel of its own. A composited colour never has it.
    """

    opacities: int
    correlated: bool

    @property
    def channels(self) -> int:
        return 3 + self.opacities

    @property
    def start(self) -> list[float]:
        """What is carried from layer to layer: colour, what is seen through those kept, and the most kept."""
        return [0.0] * (self.channels + 1) if self.correlated else [0.0] * 3 + [1.0] * self.opacities

    def add(self, carried: list[Value], fragment: list[Value]) -> list[Value]:
        end = self.channels
        seen, opacity = as_value(carried[3:end]), as_value(fragment[3:end])
        if not self.correlated:
            return list(Vec(Vec(*carried[:3]) + Vec(*fragment[:3]) * seen, seen * (1 - opacity)))
        shared, fresh, most = _split(fragment[end], carried[end])
        shown = shared * seen + fresh
        return list(Vec(Vec(*carried[:3]) + Vec(*fragment[:3]) * shown, seen + fresh - opacity * shown, most))

    def end(self, carried: list[Value]) -> list[Value]:
        most = carried[self.channels] if self.correlated else 1.0
        return [*carried[:3], *(most - seen for seen in carried[3 : self.channels])]

    def alone(self, fragment: list[Value]) -> Vec:
        """Its colour with nothing in front of it."""
        return Vec(*fragment[:-1]) * fragment[-1] if self.correlated else Vec(*fragment)

    def shown(self, fragments: Tensor, layer: Tensor, deepest: Tensor) -> Tensor:
        """What each of `(C, N)` sorted fragments adds to its pixel. `deepest` is as long as the deepest stack."""
        colour, opacity = fragments[: self.channels], fragments[3 : self.channels]
        # Doubling strides cover a stack in a logarithmic number of steps. A soft edge adds two layers to one.
        layers = MAX_LAYERS + 2 if torch.compiler.is_compiling() else deepest.shape[0]
        reaches = [2**power for power in range(max(layers - 2, 0).bit_length())]
        if not self.correlated:
            seen = _before(1 - opacity, layer, 1, 1.0, at=0)
            for reach in reaches:
                seen = seen * _before(seen, layer, reach, 1.0)
            return colour * _per_channel(seen)
        most = _before(fragments[-1:], layer, 1, 0.0, at=0)
        for reach in reaches:
            most = at_least(_before(most, layer, reach, 0.0), most)
        shared, fresh, _ = _split(fragments[-1:], most)
        # Each layer multiplies what is seen by a gain, and adds to it.
        gain, seen = (_before(part, layer, 1, 0.0, at=0) for part in (1 - opacity * shared, fresh * (1 - opacity)))
        for reach in reaches:
            seen, gain = seen + gain * _before(seen, layer, reach, 0.0), gain * _before(gain, layer, reach, 1.0)
        return colour * _per_channel(shared * seen + fresh)


def _per_channel(opacity: Tensor) -> Tensor:
    """Opacities, as a factor for a whole colour."""
    return opacity if opacity.shape[0] == 1 else torch.cat([opacity, opacity])


def add_to(totals: Tensor, index: Tensor, values: Tensor) -> Tensor:
    """Add `(..., N)` values to the entries of `totals` along its last dimension. An index of -1 is padding."""
    return totals.scatter_add(-1, index.clamp_min(0).expand_as(values), torch.where(index >= 0, values, 0.0))


def gather(table: Tensor, index: Tensor) -> Tensor:
    """`table[:, index]`, by the route that is fastest in both directions. An index of -1 is padding."""
    return table.gather(1, index.clamp_min(0).expand(table.shape[0], -1))


def _split(kept: Value, most: Value) -> tuple[Value, Value, Value]:
    """The share of the earlier layers' coverage that a fragment has too, what it has beyond, and the new most."""
    # By multiplying, since a CPU would branch on a choice, and guess wrong half the time.
    exceeds = (kept > most).type_as(kept)
    fresh = exceeds * (kept - most)
    return exceeds + (1 - exceeds) * kept * (1 / (most + _LEAST_KEPT)), fresh, most + fresh


def _before(values: Tensor, layer: Tensor, reach: int, otherwise: float, at: int | None = None) -> Tensor:
    """The values of the fragments `reach` places nearer, for those deeper than `at`, which is by default `reach`."""
    if torch.compiler.is_compiling():  # which cannot roll a length that depends on the data
        nearer = gather(values, torch.arange(values.shape[1], device=values.device) - reach)
    else:
        nearer = values.roll(reach, 1)
    return torch.where(layer > (reach if at is None else at), nearer, otherwise)
