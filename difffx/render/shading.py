"""What a shader sees, and the pointwise functions that run it on a quad or on a mesh."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar, dataclass_transform

import torch

from difffx.core.relaxed import Kept, Soft, saturate
from difffx.core.vec import Value, Vec, dot
from difffx.errors import InputError
from difffx.render.job import Inputs
from difffx.render.texture import Texture, Wrap, as_rgba, mip_level, sample

_Class = TypeVar("_Class")


class Values:
    """An effect's parameters and `time` as attributes, each a scalar or a `Vec`."""

    def __init__(self, **values: Value) -> None:
        for name, value in values.items():
            setattr(self, name, value)

    def __getattr__(self, name: str) -> Value:
        raise AttributeError(f"the effect reads p.{name}, but declares no such Param")


class Vertex(NamedTuple):
    """What a vertex function sees, in object space."""

    position: Vec
    normal: Vec
    uv: Vec


class Pixel(NamedTuple):
    """What a fragment function sees: both textures' straight RGBA samples, and the untiled uv."""

    main: Vec
    noise: Vec
    uv: Vec


VertexFunction = Callable[[Vertex, Values], Vec]
FragmentFunction = Callable[[Pixel, Values, Soft], Vec | Kept]

TEXTURES = {"_main": ("tiling", "offset"), "_noise": ("noise_tiling", "noise_offset")}


def run_fragment(fragment: FragmentFunction, pixel: Pixel, values: Values, soft: Soft) -> Kept:
    """A fragment function's result in full: RGBA, and whether it was kept."""
    result = fragment(pixel, values, soft)
    colour, kept = result if isinstance(result, Kept) else (result, 1.0)
    if not isinstance(colour, Vec) or len(colour.channels) not in (3, 4):
        raise InputError("a fragment function must return a Vec of RGB or RGBA, or discard() of one")
    return Kept(as_rgba(colour, 1.0), kept)


@dataclass_transform(frozen_default=True)
def _by_value(kind: type[_Class]) -> type[_Class]:
    """Functions that compute the same compare equal, and so share a kernel."""
    # Torch 2.11's compiler hashes a callable before it has its fields, which a dataclass's own hash cannot survive.
    kind.__hash__ = lambda self: hash((kind, *vars(self).values()))  # type: ignore[method-assign, assignment, misc]
    return dataclass(frozen=True)(kind)


@_by_value
class Shading:
    """A fragment function, with the settings that change the code around it."""

    fragment: FragmentFunction
    blend: bool
    relaxed: bool
    straight_through: bool

    def __call__(self, inputs: Inputs, main: Vec, noise: Vec, uv: Vec) -> Vec:
        soft = Soft(inputs["_softness"] if self.relaxed else 0.0, self.straight_through)
        one = inputs["_one"]  # a plain 1.0 for a missing alpha would lack a tensor's methods
        pixel = Pixel(as_rgba(main, one), as_rgba(noise, one), uv)
        colour, kept = run_fragment(self.fragment, pixel, Values(**inputs), soft)
        alpha = colour.a * kept if self.blend else kept
        return Vec(colour.rgb * alpha, alpha)


@_by_value
class Sampling:
    wrap: Wrap
    mipmaps: bool

    def __call__(self, inputs: Inputs, name: str, place: Vec, extent: Value, along_x: Vec, along_y: Vec) -> Vec:
        """Sample a texture at uv = `place / extent`, where `place` changes by `along_x` and `along_y` a pixel."""
        texture = Texture(inputs[name], inputs[f"{name}_layer"], inputs[f"{name}_size"])
        tiling, offset = (inputs[key] for key in TEXTURES[name])
        # In this order, a texture drawn at its own size is hit at its texels' centres exactly, so ties stay ties.
        texels = texture.size * tiling / extent
        level = mip_level(along_x * texels, along_y * texels) + inputs["mip_bias"] if self.mipmaps else None
        return sample(texture, place * texels + offset * texture.size, self.wrap, level)


@_by_value
class ShadeSurface:
    sampling: Sampling
    shading: Shading

    def __call__(self, inputs: Inputs, uv: Vec, along_x: Vec, along_y: Vec) -> Vec:
        main, noise = [self.sampling(inputs, name, uv, 1.0, along_x, along_y) for name in TEXTURES]
        return self.shading(inputs, main, noise, uv)


@_by_value
class SampleQuad:
    """One texture across a quad. It is a pass of its own because all frames usually share it."""

    sampling: Sampling
    name: str

    def __call__(self, inputs: Inputs) -> Vec:
        return self.sampling(inputs, self.name, *_on_quad(inputs), Vec(1.0, 0.0), Vec(0.0, 1.0))


@_by_value
class ShadeQuad:
    shading: Shading
    border: str | None  # "hard" or "soft", or None where the quad fills the frame

    def __call__(self, inputs: Inputs) -> Vec:
        place, extent = _on_quad(inputs)
        colour = self.shading(inputs, inputs["_main"], inputs["_noise"], place * (1 / extent))
        if self.border is None:
            return colour
        if self.border == "soft":
            per_pixel = 1 / inputs["_edge_softness"]
            covered = saturate(place * per_pixel + 0.5) - saturate((place - extent) * per_pixel + 0.5)
        else:
            covered = Vec(*[((p >= 0) & (p < e)).type_as(p) for p, e in zip(place.channels, extent.channels)])
        return colour * (covered.x * covered.y)


def surface_colour(inputs: Inputs) -> Vec:
    return inputs["_colour"]


@_by_value
class SquaredError:
    """Against the image "_target": premultiplied RGBA, or RGB where the colour lies over "_background"."""

    colour: Callable[[Inputs], Vec]

    def __call__(self, inputs: Inputs) -> Vec:
        colour = self.colour(inputs)
        if "_background" in inputs:
            colour = colour.rgb + (1 - colour.a) * inputs["_background"]
        difference = colour - inputs["_target"]
        return Vec(inputs.get("_weight", 1.0)) * dot(difference, difference)


def _on_quad(inputs: Inputs) -> tuple[Vec, Vec]:
    """The pixel's place on the quad, from its bottom left, and the quad's extent, both in pixels."""
    rect = inputs["rect"] * inputs["_frame"].xyxy
    extent = Vec(*[torch.clamp_min(side, 1e-6) for side in rect.zw.channels])
    return Vec(inputs["_x"] - rect.x, rect.y + rect.w - inputs["_y"]), extent
