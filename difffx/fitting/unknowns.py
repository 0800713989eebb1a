"""Named values as the one vector that a search sees, in which every range runs from 0 to 1."""

from collections.abc import Collection, Mapping

import torch
from torch import Tensor

from difffx.language.declarations import Param

Values = dict[str, Tensor]
Box = Mapping[str, tuple[Tensor, Tensor]]

# Two unknowns of a clip that no effect declares: a shift of its times, and a flat colour behind it.
START, BACKGROUND = "clip.start", "clip.background"
CLIP_PARAMS = {START: Param(0.0, -10, 10), BACKGROUND: Param((0.0, 0.0, 0.0), 0, 1)}


class Unknowns:
    """`box` has each name's low and high corner, and `params` says what is periodic or a choice."""

    def __init__(self, box: Box, params: Mapping[str, Param] = {}) -> None:
        self.shapes = {name: low.shape for name, (low, _) in box.items()}
        self.low, high = (torch.cat([corners[side].flatten() for corners in box.values()]) for side in (0, 1))
        self.span = high - self.low
        self.periodic = self.marked([name for name in box if name in params and params[name].periodic])
        self.choice = self.marked([name for name in box if name in params and params[name].choice])

    def __len__(self) -> int:
        return len(self.low)

    def marked(self, names: Collection[str]) -> Tensor:
        """Which entries of the vector are theirs."""
        return torch.cat([torch.full((shape.numel(),), name in names) for name, shape in self.shapes.items()])

    def encode(self, values: Mapping[str, Tensor]) -> Tensor:
        """`(..., D)` from values that all have the same leading dimensions."""
        parts = [
            values[name].reshape(*values[name].shape[: values[name].ndim - len(shape)], -1)
            for name, shape in self.shapes.items()
        ]
        return (torch.cat(parts, -1) - self.low) / self.span

    def decode(self, points: Tensor) -> Values:
        vectors = self.low + points * self.span
        columns = torch.where(self.choice, vectors.round(), vectors).split(
            [s.numel() for s in self.shapes.values()], -1
        )
        return {
            name: part.reshape((*points.shape[:-1], *shape))
            for (name, shape), part in zip(self.shapes.items(), columns)
        }

    def confined(self, points: Tensor) -> Tensor:
        return torch.where(self.periodic, points % 1, points.clamp(0, 1))
