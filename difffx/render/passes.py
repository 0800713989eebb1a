"""A pass in plain PyTorch, at whatever points it is wanted."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from difffx.compiler.evaluate import evaluate
from difffx.compiler.program import Channel, Program
from difffx.language.stages import VARYINGS, Source
from difffx.language.vec import Vec
from difffx.render.composite import gather
from difffx.render.job import Feed
from difffx.render.pipeline import Pass

# For a source, a tensor for each of its channels, at whatever points a pass is run on.
Planes = Callable[[Source], Sequence[Tensor]]


def run_pass(code: Pass, feed: Feed, planes: Planes) -> dict[Any, Tensor]:
    inputs, like = _Tensors(feed, planes), feed.like
    if isinstance(code, Program):
        return evaluate(code, inputs, like)
    return {
        name: c.to(like.dtype) if isinstance(c, Tensor) else like.new_full((), c) for name, c in code(inputs).items()
    }


def run_vertices(vertex: Pass, feed: Feed, chosen: Tensor | None = None) -> dict[str, list[Tensor]]:
    """The channels of each output, which broadcast to `(..., V)`, or to the shape of the `chosen` indices."""

    def planes(source: Source) -> Sequence[Tensor]:
        tensor = feed.batched(source)
        if source.group != "vertex":
            return tensor[..., None, :].unbind(-1)
        return (tensor if chosen is None else tensor[chosen.clamp_max(len(tensor) - 1)]).unbind(-1)

    outputs: dict[str, list[Tensor]] = {}
    for (name, _), channel in run_pass(vertex, feed, planes).items():
        outputs.setdefault(name, []).append(channel)
    return outputs


def at_points(code: Pass, feed: Feed, pixel: Tensor, more: Planes) -> Tensor:
    """`(C, N)`: a pass at these pixels of the flattened frames. `more` gives the place and the corners."""
    frame = pixel.clamp_min(0) // (feed.size[0] * feed.size[1])

    def planes(source: Source) -> Sequence[Tensor]:
        if source.group in ("place", "corner"):
            return more(source)
        tensor = feed.get(source)
        return (tensor.T if tensor.shape[0] == 1 else gather(tensor.T, frame)).unbind(0)

    return torch.stack([channel.expand(pixel.shape) for channel in run_pass(code, feed, planes).values()])


def centres(feed: Feed, pixel: Tensor) -> tuple[Tensor, Tensor]:
    (height, width), pixel, dtype = feed.size, pixel.clamp_min(0), feed.like.dtype
    return (pixel % width).to(dtype) + 0.5, (pixel // width % height).to(dtype) + 0.5


def at_corners(feed: Feed, source: Source, pixel: Tensor, vertices: Tensor) -> list[Vec]:
    """An attribute at `(3, N)` vertices, in the frames of these pixels."""
    table = feed.get(source)
    if table.shape[0] > 1:
        vertices = vertices + pixel.clamp_min(0) // (feed.size[0] * feed.size[1]) * table.shape[1]
    return [Vec(*gather(table.flatten(0, 1).T, corner).unbind(0)) for corner in vertices.unbind(0)]


class _Tensors:
    """`Inputs` for running a pass. A corner's planes are the channels of each of the three in turn."""

    def __init__(self, feed: Feed, planes: Planes) -> None:
        self.feed, self._make = feed, planes
        self._planes: dict[Source, Sequence[Tensor]] = {}

    @property
    def passed(self) -> list[str]:
        return [s.name for s in self.feed.tensors if s.group == "corner" and s.name not in VARYINGS]

    def width(self, source: Source) -> int:
        return len(self._of(source)) // (3 if source.group == "corner" else 1)

    def read(self, channel: Channel) -> Tensor:
        return self._of(channel.source)[channel.corner * self.width(channel.source) + channel.channel]

    def texel(self, texture: Source, layer: Tensor, row: Tensor, column: Tensor) -> Tensor:
        height, width = self.feed.get(texture).shape[-2:]
        return _within(row, height).mul_(width) + _within(column, width) + layer.long() * (height * width)

    def lookup(self, channel: Channel, texel: Tensor) -> Tensor:
        return self._of(channel.source)[channel.channel].index_select(0, texel.flatten()).view(texel.shape)

    def _of(self, source: Source) -> Sequence[Tensor]:
        if source not in self._planes and source.group == "texture":
            self._planes[source] = self.feed.get(source).transpose(0, 1).flatten(1).unbind(0)
        elif source not in self._planes:
            self._planes[source] = self._make(source)
        return self._planes[source]


def _within(index: Tensor, count: int) -> Tensor:
    return index.int().clamp(0, count - 1)
