"""Web: a sphere that swells, turns inside out and shakes, while its threads wear away."""

import math

import torch

from difffx.effects.effect import Effect
from difffx.language.declarations import Param, State
from difffx.language.soft import Soft
from difffx.language.stages import Kept, Pixel, Values, Vertex, discard
from difffx.language.vec import Vec


class Web(Effect):
    """The jitter is `k1` (frequency), `k2` (amplitude) and `b1` (phase). Far faces show through near holes."""

    state = State(blend=False, cull="off", depth_write=True)

    k1 = Param(0.1, 0, 1)
    k2 = Param(0.1, 0, 1)
    b1 = Param(1.0, -math.pi, math.pi, periodic=True)
    growth = Param(1.0, 0, 3, free=False)
    flip = Param(-3.0, -6, 0, free=False)
    lift = Param(1.0, -3, 3, free=False)
    threshold = Param(0.7, 0, 1, free=False, animated=True)
    threshold_rate = Param(0.05, -0.25, 0.25, free=False)

    @staticmethod
    def vertex(vertex: Vertex, p: Values) -> Vec:
        t = p.time
        x, y, z = (vertex.position + t * p.growth * vertex.normal).channels
        x = x + t * p.flip * vertex.normal.x
        jitter = p.k2 * torch.sin(t * p.k1 * x * z + p.b1)
        return Vec(x, y + p.lift - jitter, z)

    @staticmethod
    def fragment(pixel: Pixel, p: Values, soft: Soft) -> Kept:
        worn = soft.less(pixel.noise.r, p.threshold + p.threshold_rate * p.time)
        return discard(pixel.main.rgb, where=worn)

    @staticmethod
    def canonical(values: dict[str, float]) -> dict[str, float]:
        if not {"k1", "k2", "b1"} <= values.keys():
            return values
        k1, k2, b1 = values["k1"], values["k2"], values["b1"]
        b1 = math.pi - b1 if k1 < 0 else b1
        b1 = b1 + math.pi if k2 < 0 else b1
        return values | {"k1": abs(k1), "k2": abs(k2), "b1": math.pi - (math.pi - b1) % math.tau}
