"""Bilinear and trilinear sampling, written pointwise so that it runs on tensors and traces into kernels."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from difffx.core.relaxed import lerp
from difffx.core.vec import Value, Vec, dot

Wrap = Literal["repeat", "clamp", "mirror"]


class Texture(NamedTuple):
    """`fetch(layer, row, column)` reads a texel's channels from a stack of textures, or of their mip atlases."""

    fetch: Callable[[Value, Value, Value], Vec]
    layer: Value
    size: Vec  # width and height of the finest level


def mip_atlas(textures: Tensor) -> Tensor:
    """Every mip level of `(N, C, H, W)` textures, side by side along the top of one image."""
    height, width = textures.shape[-2:]
    levels, level = int(math.log2(max(height, width))) + 1, textures
    atlas = textures.new_zeros(*textures.shape[:-1], int(_level_column(width, levels, 0.5**levels)))
    for index in range(levels):
        if index:
            level = F.interpolate(level, (max(height >> index, 1), max(width >> index, 1)), mode="bilinear")
        column = int(_level_column(width, index, 0.5**index))
        atlas[..., : level.shape[-2], column : column + level.shape[-1]] = level
    return atlas


def sample(texture: Texture, texel: Vec, wrap: Wrap, level: Value = None) -> Vec:
    """The texture's channels at `texel`: x and y in texels of the finest level, from the bottom left.

    With a mip `level`, the texture must be a `mip_atlas`.
    """
    if level is None:
        return _bilinear(texture, texel, texture.size, 0.0, wrap)
    coarsest = torch.floor(torch.log2(torch.maximum(*texture.size) + 0.5))
    level = torch.minimum(level.clamp_min(0), coarsest)
    finer = torch.floor(level)
    samples = []
    for index in (finer, torch.minimum(finer + 1, coarsest)):
        shrink = 1 / torch.floor(torch.exp2(index.detach()) + 0.5)
        size = Vec(*[torch.floor(side * shrink).clamp_min(1) for side in texture.size])
        column = _level_column(texture.size.x, index, shrink)
        samples.append(_bilinear(texture, texel * (size / texture.size), size, column, wrap))
    return lerp(samples[0], samples[1], level - finer)


def mip_level(texels_along_x: Vec, texels_along_y: Vec) -> Value:
    """The level at which a step of one pixel on the screen is one texel."""
    longest = torch.maximum(dot(texels_along_x, texels_along_x), dot(texels_along_y, texels_along_y))
    return 0.5 * torch.log2(longest.clamp_min(1e-12))


def as_rgba(channels: Vec, opaque: Value) -> Vec:
    """A grey or RGB sample as the engine shows it to a shader."""
    colour = channels.rrr if len(channels.channels) == 1 else channels.rgb
    return channels if len(channels.channels) == 4 else Vec(colour, opaque)


def _level_column(width: Value, index: Value, shrink: Value) -> Value:
    start = 2 * width * (1 - shrink)
    return (math.floor(start) if isinstance(start, float) else torch.floor(start)) + index


def _bilinear(texture: Texture, texel: Vec, size: Vec, first_column: Value, wrap: Wrap) -> Vec:
    left, right, across = _neighbours(texel.x, size.x, wrap)
    below, above, upwards = _neighbours(texel.y, size.y, wrap)
    left, right = left + first_column, right + first_column
    rows = [
        lerp(texture.fetch(texture.layer, row, left), texture.fetch(texture.layer, row, right), across)
        for row in (size.y - 1 - below, size.y - 1 - above)
    ]
    return lerp(rows[0], rows[1], upwards)


def _neighbours(position: Value, count: Value, wrap: Wrap) -> tuple[Value, Value, Value]:
    """The two texels around a position along one axis, and the weight of the second."""
    first = torch.floor(position - 0.5).detach()
    weight = position - 0.5 - first
    if wrap == "clamp":
        return torch.minimum(first.clamp_min(0), count - 1), torch.minimum((first + 1).clamp_min(0), count - 1), weight
    period = count if wrap == "repeat" else 2 * count
    first = first - period * torch.floor((first + 0.5) * (1 / period))
    second = torch.where(first + 1 < period, first + 1, 0.0)
    if wrap == "mirror":
        return torch.minimum(first, period - 1 - first), torch.minimum(second, period - 1 - second), weight
    return first, second, weight
