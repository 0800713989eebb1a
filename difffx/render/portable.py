"""The general tier: a job in plain PyTorch, on any device, under any transform and to any order of derivative."""

from collections.abc import Callable

import torch
from torch import Tensor

from difffx.core.vec import Value, Vec
from difffx.render.composite import add_to, transmittance
from difffx.render.interpolate import interpolate_uv
from difffx.render.job import Inputs, Job, Surface, as_value
from difffx.render.visibility import rasterize


def run(job: Job) -> Tensor:
    like = next(iter(job.uniforms.values()))
    height, width = job.size
    inputs: Inputs = {name: as_value(uniform[..., None, None].unbind(1)) for name, uniform in job.uniforms.items()}
    inputs.update({name: Vec(*image.unbind(1)) for name, image in job.images.items()})
    inputs.update({name: _fetcher(texture) for name, texture in job.textures.items()})
    inputs["_x"] = torch.arange(width, dtype=like.dtype, device=like.device)[None, None, :] + 0.5
    inputs["_y"] = torch.arange(height, dtype=like.dtype, device=like.device)[None, :, None] + 0.5
    if job.surface is not None:
        inputs["_colour"] = Vec(*_draw_surface(job, job.surface).view(4, job.frames, height, width).unbind(0))
    channels = _expanded(job.function(inputs), like, (job.frames, height, width))
    if job.total:
        return channels[0].sum() if job.total == "all" else channels[0].sum((1, 2))
    return torch.stack(channels, 1)


def shade_fragments(job: Job, surface: Surface, pixel: Tensor, face: Tensor) -> Tensor:
    """`(4, N)` premultiplied colours of these faces at these pixels of the flattened frames."""
    (height, width), screen, pixel = job.size, surface.screen, pixel.clamp_min(0)
    frame, x, y = pixel // (height * width), pixel % width, pixel // width % height
    corners = _gather(surface.faces.T, face.clamp_min(0)).unbind(0)
    positions = [Vec(*_gather(screen.flatten(0, 1).T, frame * screen.shape[1] + c).unbind(0)) for c in corners]
    uv = [Vec(*_gather(surface.uv.T, corner).unbind(0)) for corner in corners]
    return shade(
        job, surface, frame, *interpolate_uv(x.to(screen.dtype) + 0.5, y.to(screen.dtype) + 0.5, positions, uv)
    )


def shade(job: Job, surface: Surface, frame: Tensor, uv: Vec, along_x: Vec, along_y: Vec) -> Tensor:
    inputs: Inputs = {name: _fetcher(texture) for name, texture in job.textures.items()}
    for name, uniform in job.uniforms.items():
        inputs[name] = as_value((uniform.T if uniform.shape[0] == 1 else _gather(uniform.T, frame)).unbind(0))
    return torch.stack(_expanded(surface.shade(inputs, uv, along_x, along_y), surface.screen, frame.shape))


def _draw_surface(job: Job, surface: Surface) -> Tensor:
    height, width = job.size
    pixel, face, layer, deepest = rasterize(
        surface.screen.detach(), surface.faces, height, width, surface.near, surface.far, surface.cull
    )
    colour = shade_fragments(job, surface, pixel, face)
    shown = colour * transmittance(colour[3], layer, deepest)
    return add_to(surface.screen.new_zeros(4, job.frames * height * width), pixel, shown)


def _fetcher(textures: Tensor) -> Callable[[Value, Value, Value], Vec]:
    _, channels, height, width = textures.shape
    texels = textures.transpose(0, 1).reshape(channels, -1)

    def fetch(layer: Tensor, row: Tensor, column: Tensor) -> Vec:
        index = (layer.long() * height + row.long().clamp(0, height - 1)) * width + column.long().clamp(0, width - 1)
        return Vec(*_gather(texels, index.flatten()).view(channels, *index.shape).unbind(0))

    return fetch


def _gather(table: Tensor, index: Tensor) -> Tensor:
    """`table[:, index]`, by the route that is fastest in both directions."""
    return table.gather(1, index.expand(table.shape[0], -1))


def _expanded(channels: Vec, like: Tensor, shape: tuple[int, ...]) -> list[Tensor]:
    return [
        (c if isinstance(c, Tensor) else like.new_full((), c)).to(like.dtype).expand(shape) for c in channels.channels
    ]
