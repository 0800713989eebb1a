"""The general tier: a job in plain PyTorch, on any device, under any transform and to any order of derivative."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from difffx.compiler.evaluate import evaluate
from difffx.compiler.program import Channel, Program
from difffx.language.stages import VARYINGS, Source
from difffx.render.composite import add_to, gather
from difffx.render.job import Feed, Job, Surface
from difffx.render.pipeline import LAYERED, Pass
from difffx.render.shading import PLACE
from difffx.render.visibility import rasterize

# For a source, a tensor for each of its channels, at whatever points a pass is run on.
Planes = Callable[[Source], Sequence[Tensor]]


def run(job: Job) -> Tensor:
    (height, width), feed = job.size, job.feed
    layered = job.surface and _draw_surface(job, job.surface).view(-1, job.frames, height, width)

    def planes(source: Source) -> Sequence[Tensor]:
        if source == PLACE:
            columns, rows = (
                torch.arange(n, dtype=feed.like.dtype, device=feed.like.device) + 0.5 for n in (width, height)
            )
            return columns[None, None, :], rows[None, :, None]
        if source == LAYERED:
            return layered.unbind(0)  # type: ignore[union-attr]
        return (feed.get(source) if source.group == "image" else feed.get(source)[..., None, None]).unbind(1)

    channels = [c.expand(job.frames, height, width) for c in run_pass(job.pixel, feed, planes).values()]
    if job.total:
        return channels[0].sum() if job.total == "all" else channels[0].sum((1, 2))
    return torch.stack(channels, 1)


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
    """`(C, N)`: a pass at these pixels of the flattened frames. `more` gives the place, corners and layers."""
    (height, width), pixel = feed.size, pixel.clamp_min(0)
    frame = pixel // (height * width)

    def planes(source: Source) -> Sequence[Tensor]:
        if source.group in ("place", "corner", "carried"):
            return more(source)
        tensor = feed.get(source)
        if source.group == "image":
            return tensor.flatten(2)[frame.clamp_max(tensor.shape[0] - 1), :, pixel % (height * width)].unbind(1)
        return (tensor.T if tensor.shape[0] == 1 else gather(tensor.T, frame)).unbind(0)

    return torch.stack([channel.expand(pixel.shape) for channel in run_pass(code, feed, planes).values()])


def centres(feed: Feed, pixel: Tensor) -> tuple[Tensor, Tensor]:
    (height, width), pixel, dtype = feed.size, pixel.clamp_min(0), feed.like.dtype
    return (pixel % width).to(dtype) + 0.5, (pixel // width % height).to(dtype) + 0.5


def at_vertices(feed: Feed, source: Source, pixel: Tensor, vertex: Tensor) -> Tensor:
    """`(K, N)`: a corner's attribute at these vertices, in the frames of these pixels."""
    table = feed.get(source)
    if table.shape[0] > 1:
        vertex = vertex + pixel.clamp_min(0) // (feed.size[0] * feed.size[1]) * table.shape[1]
    return gather(table.flatten(0, 1).T, vertex)


def shade_fragments(feed: Feed, surface: Surface, pixel: Tensor, face: Tensor) -> Tensor:
    """`(C, N)` fragments of these faces at these pixels of the flattened frames."""
    corners = gather(surface.faces.T, face).unbind(0)

    def planes(source: Source) -> Sequence[Tensor]:
        if source == PLACE:
            return centres(feed, pixel)
        return [plane for corner in corners for plane in at_vertices(feed, source, pixel, corner).unbind(0)]

    return at_points(surface.fragment, feed, pixel, planes)


def run_pass(code: Pass, feed: Feed, planes: Planes) -> dict[Any, Tensor]:
    inputs, like = _Tensors(feed, planes), feed.like
    if isinstance(code, Program):
        return evaluate(code, inputs, like)
    return {
        name: c.to(like.dtype) if isinstance(c, Tensor) else like.new_full((), c) for name, c in code(inputs).items()
    }


def _draw_surface(job: Job, surface: Surface) -> Tensor:
    height, width = job.size
    pixel, face, layer, deepest = rasterize(
        surface.screen.detach(), surface.faces, height, width, surface.near, surface.far, surface.cull
    )
    shown = surface.layering.shown(shade_fragments(job.feed, surface, pixel, face), layer, deepest)
    return add_to(shown.new_zeros(shown.shape[0], job.frames * height * width), pixel, shown)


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
