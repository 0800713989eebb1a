"""A force field that glows at its rim, ripples, and is cut off at a height in the world."""

import torch

from difffx import Effect, Kept, Param, Passed, Pixel, Soft, State, Values, Vec, Vertex, discard, dot, passing, select


class Shield(Effect):
    state = State(blend="additive", cull="off")

    height = Param(0.0, -4, 4, animated=True)
    sharpness = Param(2.0, 1, 6)
    tint = Param((0.2, 0.6, 1.0), 0, 1)
    ripple = Param(0.01, 0, 0.05, free=False)

    @staticmethod
    def vertex(vertex: Vertex, p: Values) -> Passed:
        wave = torch.sin(20 * vertex.position.y - 4 * p.time)
        return passing(vertex.position + p.ripple * wave * vertex.normal, crest=0.5 + 0.5 * wave)

    @staticmethod
    def fragment(pixel: Pixel, p: Values, soft: Soft) -> Kept:
        rim = (1 - abs(dot(pixel.normal, pixel.view))).clamp(0, 1) ** p.sharpness
        above = pixel.position.y + 0.5 * pixel.noise.r - p.height
        glow = rim + 0.15 * pixel.crest + 0.6 * soft.greater(above, -0.15)
        colour = Vec(p.tint * pixel.main.rgb, glow * select(pixel.facing, 0.7, 0.25))
        return discard(colour, where=soft.greater(above, 0.0))
