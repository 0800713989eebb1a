"""Where an effect starts and stops changing the picture. It is learnt by drawing, so it holds for any effect."""

import bisect
import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from difffx.compiler.shader import shader_of
from difffx.effects.binding import Given, texture_roles
from difffx.effects.effect import Effect
from difffx.language.stages import Source
from difffx.render.draw import draw
from difffx.scene.colour import quantised
from difffx.scene.options import Backend, Options

_LARGEST_SIDE = 2048
_SAME = 0.5 / 255
_NOTCHES = 1000  # of a slider, at least
_MOMENTS = 5  # at which it is drawn, if other things move too
_FLAT = {Source("pixel", name) for name in ("uv", "colour", "screen")}


class Probe:
    """It shows every texel, and draws on an opaque sprite too, so that the answer holds for one of any shape."""

    def __init__(self, effect: Effect, size: tuple[int, int]) -> None:
        shader, self._effect, main = shader_of(type(effect)), effect, texture_roles(type(effect))["main"]
        self._reads = shader.reads
        self.is_flat = not shader.vertex and all(s in _FLAT for s in shader.reads if s.group == "pixel")
        placed = {name: each for name, each in effect.scene(0.0).material.textures.items() if name in shader.textures}
        picture, shipped = effect.textures()[main], dict[str, Tensor]()
        for name, (image, tiling, _) in placed.items():
            if name != main and self.is_flat:
                texels = torch.tensor(image.shape[1:]) * tiling.flip(0).abs().cpu()
                size = max(size[0], math.ceil(texels[0])), max(size[1], math.ceil(texels[1]))
                shipped |= {name: quantised(image, 255)} if (image[:3] != image[:1]).any() else {}
        self._texture_sets = [shipped, shipped | {main: picture[:3]}] if (picture[3:] < 1).any() else [shipped]
        size = min(size[0], _LARGEST_SIDE), min(size[1], _LARGEST_SIDE)
        self._options = Options(
            size, softness=0, wrap=effect.options.wrap, linear=effect.options.linear, filter="point"
        )

    def last_still_moment(self, times: Sequence[float]) -> float:
        """The last of the first run of `times` that all look alike. If nothing ever changes, the first."""

        def drawn(index: int) -> Tensor:
            return self._drawn([times[index]], {}, "auto", on_a_quad=not self._effect.mesh)

        first = drawn(0)
        changed = (index for index in range(1, len(times)) if not _alike(first, drawn(index)))
        return times[next(changed, 1) - 1]

    def changing_range(self, name: str, span: tuple[float, float]) -> tuple[float, float]:
        """Beyond these values of a scalar, the picture stays as it is. Where it never does, the declared end."""
        param, curves = self._effect.declared[name], self._effect.values()
        others = Source("time") in self._reads or any(n != name and not torch.is_tensor(x) for n, x in curves.items())
        times = torch.linspace(*span, _MOMENTS if others else 1).tolist()
        digits = math.ceil(math.log10(_NOTCHES / param.span))
        notches = range(*(round(end * 10**digits) for end in (param.low - param.span, param.high + param.span)))

        def drawn(notch: int) -> Tensor:
            return self._drawn(times, {name: notch / 10**digits}, "fused", on_a_quad=True)

        def settled_until(inwards: range, declared: float) -> float:
            far = drawn(inwards[0])
            if not _alike(far, drawn(inwards[len(inwards) // 7])):
                return declared
            count = bisect.bisect(inwards, False, key=lambda notch: not _alike(far, drawn(notch)))
            return inwards[count - 1] / 10**digits

        low, high = settled_until(notches, param.low), settled_until(notches[::-1], param.high)
        return (low, high) if low < high else (param.low, param.high)

    def _drawn(self, times: list[float], values: dict[str, float], backend: Backend, *, on_a_quad: bool) -> Tensor:
        frames = []
        for textures in self._texture_sets:
            scene = self._effect.scene(times, Given(values, textures))
            scene = scene.on_a_whole_quad() if on_a_quad else scene
            frames.append(draw(scene, replace(self._options, backend=backend)))
        return torch.cat(frames)


def _alike(a: Tensor, b: Tensor) -> bool:
    return not (a - b).abs_().amax() > _SAME
