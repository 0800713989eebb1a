"""A web that shakes at a steady rate: its phase is t + K1 x z + B1, where the built-in one's grows with t x z."""

import torch

from difffx import Param, Values, Vec, Vertex, Web


class SteadyWeb(Web):
    k1 = Param(0.5, 0, 2)

    @staticmethod
    def vertex(vertex: Vertex, p: Values) -> Vec:
        t = p.time
        x, y, z = (vertex.position + t * p.growth * vertex.normal).channels
        x = x + t * p.flip * vertex.normal.x
        return Vec(x, y + p.lift - p.k2 * torch.sin(t + p.k1 * x * z + p.b1), z)

    @staticmethod
    def canonical(values: dict[str, float]) -> dict[str, float]:
        return values  # with t in the phase, -K1 is another wave
