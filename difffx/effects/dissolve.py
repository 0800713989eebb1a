"""Dissolve: the general relative of Burn, with a coloured edge and an optional sweep."""

import math

import torch

from difffx.effects.effect import Effect
from difffx.language.declarations import Param, Texture
from difffx.language.intrinsics import dot, length, lerp, saturate
from difffx.language.soft import Soft
from difffx.language.stages import Pixel, Values
from difffx.language.vec import Value, Vec


class Dissolve(Effect):
    """Gone where a field is at most `percent`, with a ramp of four colours across `edge_width` above that.

    The field is one `channel` of the noise, mixed by `sweep` with a linear or `radial` gradient. The ramp's colours
    `edge0` to `edge3` are premultiplied RGBA, at 0, `stop1`, `stop2` and 1 from the hole outwards.
    """

    noise = Texture()  # placed by itself, where that of other effects follows the main texture

    percent = Param(0.0, -1, 1, animated=True)
    edge_width = Param(0.1, 0, 1)
    feather = Param(0.0, 0, 1)
    edge0 = Param((1.0, 0.9, 0.5, 1.0), 0, 4, colour=True)
    edge1 = Param((1.0, 0.45, 0.05, 1.0), 0, 4, colour=True)
    edge2 = Param((0.3, 0.04, 0.0, 0.8), 0, 4, colour=True)
    edge3 = Param((0.0, 0.0, 0.0, 0.0), 0, 4, colour=True)
    stop1 = Param(1 / 3, 0, 1)
    stop2 = Param(2 / 3, 0, 1)
    channel = Param(0.0, 0, 3, free=False, choice=True)
    invert = Param(0.0, 0, 1, free=False, choice=True)
    sweep = Param(0.0, 0, 1, free=False)
    radial = Param(0.0, 0, 1, free=False, choice=True)
    sweep_angle = Param(0.0, -math.pi, math.pi, free=False, periodic=True)
    sweep_center = Param((0.5, 0.5), -1, 2, free=False)

    @staticmethod
    def fragment(pixel: Pixel, p: Values, soft: Soft) -> Vec:
        c = pixel.main
        depth = field(pixel, p) - p.percent
        edge = ramp(depth * (1 / p.edge_width.clamp_min(1e-6)), p) * soft.less(depth, p.edge_width)
        rgb = saturate(c.rgb * (1 - edge.a) + edge.rgb)
        return Vec(rgb, c.a * soft.smoothstep(0.0, p.feather.clamp_min(0), depth))


def field(pixel: Pixel, p: Values) -> Value:
    """The value of `percent` at which a pixel vanishes."""
    picked = Vec(*[saturate(1 - (p.channel - index).abs()) for index in range(4)])
    noise = dot(pixel.noise, picked)
    noise = lerp(noise, 1 - noise, p.invert)
    linear = 0.5 + dot(pixel.uv - 0.5, Vec(torch.cos(p.sweep_angle), torch.sin(p.sweep_angle)))
    radial = math.sqrt(2) * length(pixel.uv - p.sweep_center)
    return lerp(noise, lerp(linear, radial, p.radial), p.sweep)


def ramp(across: Value, p: Values) -> Vec:
    colour = p.edge0
    places: tuple[Value, ...] = (0.0, p.stop1, p.stop2, 1.0)
    for start, end, stop in zip(places, places[1:], (p.edge1, p.edge2, p.edge3)):
        colour = lerp(colour, stop, saturate((across - start) * (1 / (end - start).clamp_min(1e-4))))
    return colour
