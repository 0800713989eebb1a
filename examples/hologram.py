"""A hologram that builds up from the bottom, behind tinted scan lines that drift."""

import torch

from difffx import Effect, Param, Pixel, Soft, Values, Vec, select


class Hologram(Effect):
    height = Param(0.5, 0, 1, animated=True)
    lines = Param(40.0, 10, 80)
    speed = Param(2.0, -10, 10)
    tint = Param((0.3, 0.9, 1.0), 0, 1)

    @staticmethod
    def fragment(pixel: Pixel, p: Values, soft: Soft) -> Vec:
        built = soft.less(0.8 * pixel.uv.y + 0.2 * pixel.noise.r, p.height)
        on_line = soft.greater(torch.sin(p.lines * pixel.uv.y - p.speed * p.time), 0.3)
        return Vec(select(on_line, p.tint, pixel.main.rgb), pixel.main.a * built)
