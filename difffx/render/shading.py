"""What a shader sees on a quad, on a mesh and at a vertex. It is pointwise, so it runs on tensors and on symbols."""

import math
from collections.abc import Collection, Mapping
from functools import cached_property

import torch

from difffx.compiler.derivatives import derivative
from difffx.compiler.evaluate import Inputs
from difffx.compiler.program import Channel
from difffx.errors import InputError
from difffx.language.intrinsics import at_least, ddx, normalize, saturate
from difffx.language.stages import Context, Definition, Source
from difffx.language.vec import Symbolic, Value, Vec, as_value, map_channels
from difffx.scene.camera import Affine, focal_length, posed, to_screen
from difffx.scene.sampler import Sampling, Texels, as_rgba, mip_level, sample

PLACE = Source("place")  # the pixel's centre, from the top left
SCREEN = Source("corner", "screen")
# The width and the height, the width of soft edges, and the share of a drawn pixel that one of the whole frame is.
FRAME = Source("frame", "size")
WHOLE_FRAME = Source("frame", "whole")  # its rectangle in the drawn frame
PIXELS = Source("frame", "pixels")  # the width and the height before thinning and supersampling
CLIP_PLANES = Source("frame", "planes")
LINEAR = Source("scene", "linear")

# An edge-on triangle has no area to divide by. Flooring it keeps every value and gradient finite.
_THINNEST = 1e-7
_NARROWEST_QUAD = 1e-6  # pixels


class Shading(Context):
    """At a vertex; its subclasses are at a pixel."""

    keeps_ties = False

    def __init__(
        self, kind: type[Definition], samplings: Mapping[str, Sampling], inputs: Inputs, passed: Collection[str] = ()
    ) -> None:
        self.kind, self.samplings, self.inputs, self.passed = kind, samplings, inputs, passed

    def vector(self, source: Source, corner: int = 0) -> Vec:
        return Vec(*[self.inputs.read(Channel(source, index, corner)) for index in range(self.inputs.width(source))])

    def read(self, source: Source) -> Value:
        if source.group in ("pixel", "passed"):
            return self.varying(source.name)
        if source.group == "scene" and source != LINEAR:
            return self._of_scene(source.name)
        return self._rgba(self.vector(source)) if source.group == "image" else as_value(self.vector(source))

    def stage(self, name: str) -> Value:
        return self.read(Source("stage", name))

    def viewport(self) -> Vec:
        """The rectangle of the quad, or of the camera's view, in the pixels that are drawn."""
        rect, whole = self.stage("rect"), self.vector(WHOLE_FRAME)
        return Vec(rect.xy * whole.zw + whole.xy, rect.zw * whole.zw) * self.vector(FRAME).xyxy

    def to_world(self) -> Affine:
        return posed(self.stage("position"), self.stage("rotation"), self.stage("scale"))

    def normal_to_world(self, normal: Vec) -> Vec:
        return normalize(posed(self.stage("position"), self.stage("rotation")).linear(normal / self.stage("scale")))

    def to_screen(self) -> Affine:
        return to_screen(self.to_world(), self._camera(), focal_length(self.stage("fov")), self.viewport())

    def varying(self, name: str) -> Value:
        raise InputError(f"a vertex function has no {name!r}")

    def slope(self, value: Value, upwards: bool) -> Value:
        raise InputError("a vertex function has no screen derivatives")

    def level(self, texture: str, uv: Vec) -> Value:
        return None

    def sample(self, texture: str, uv: Vec, level: Value = None) -> Vec:
        sampling, table = self.samplings[texture], Source("texture", texture)
        layer = self.read(Source("layer", texture))

        def fetch(row: Value, column: Value) -> Vec:
            texel = self.inputs.texel(table, layer, row, column)
            return Vec(*[self.inputs.lookup(Channel(table, index), texel) for index in range(sampling.channels)])

        texels = Texels(fetch, self.read(Source("size", texture)), sampling, self.keeps_ties)
        if sampling.mipmaps:
            level = self.level(texture, self._computed(uv)) if level is None else self._computed(level)
        return self._rgba(sample(texels, self._computed(uv), level))

    def _camera(self) -> Affine:
        return posed(self.stage("camera_position"), self.stage("camera_rotation"))

    def _of_scene(self, name: str) -> Vec:
        if name in ("screen", "viewport"):
            return self.vector(PIXELS) * self.stage("rect").zw
        if name == "lens":
            return Vec(focal_length(self.stage("fov")), self.vector(CLIP_PLANES))
        return (self._camera() if name.startswith("camera") else self.to_world()).row("xyz".index(name[-1]))

    def _computed(self, value: Value) -> Value:
        """A plain number would lack a tensor's methods."""
        zero = torch.zeros_like(self.vector(FRAME).x)
        return map_channels(lambda x: zero + x if isinstance(x, int | float) else x, value)

    def _rgba(self, channels: Vec) -> Vec:
        return as_rgba(channels, self._computed(1.0))


class _AtPixel(Shading):
    def uv_at(self, place: Vec) -> Vec:
        raise NotImplementedError

    def slope(self, value: Value, upwards: bool) -> Value:
        along = self.inputs.read(Channel(PLACE, int(upwards)))
        scale = self.vector(FRAME).w * (-1 if upwards else 1)
        return map_channels(lambda x: derivative(x, along) * scale, value)

    def level(self, texture: str, uv: Vec) -> Value:
        if not isinstance(uv.x, Symbolic):
            ddx(uv)  # which says why it cannot be had
        return self._level(texture, self.slope(uv, False), self.slope(uv, True))

    def own_sample(self, texture: str) -> Vec:
        """For an effect that cannot be traced, and so has no derivatives: by differences across the pixel."""
        uv, place, level = self.tiled(texture, self.varying("uv")), self.vector(PLACE), None
        if self.samplings[texture].mipmaps:
            steps = [self.uv_at(place + half) - self.uv_at(place - half) for half in (Vec(0.5, 0.0), Vec(0.0, 0.5))]
            scale = self.read(Source("tiling", texture)) * self.vector(FRAME).w
            level = self._level(texture, steps[0] * scale, steps[1] * scale)
        return self.sample(texture, uv, level)

    def _level(self, texture: str, along_x: Vec, along_y: Vec) -> Value:
        size = self.read(Source("size", texture))
        return mip_level(along_x * size, along_y * size) + self.stage("mip_bias")


class OnQuad(_AtPixel):
    """As on Unity's Quad, seen squarely."""

    keeps_ties = True

    def uv_at(self, place: Vec) -> Vec:
        return _across(self.viewport(), self._upright(place))

    def varying(self, name: str) -> Value:
        if name == "uv":
            return self.uv_at(self.vector(PLACE))
        if name == "screen":
            return _across(self.vector(WHOLE_FRAME) * self.vector(FRAME).xyxy, self.vector(PLACE))
        if name == "position":
            return self._computed(Vec(self.varying("uv") - 0.5, 0.0))
        return self._computed(
            {"facing": 1.0, "depth": 1.0, "colour": Vec(1.0, 1.0, 1.0, 1.0)}.get(name, Vec(0.0, 0.0, -1.0))
        )

    def coverage(self, soft: bool) -> Value:
        place, extent = _within(self.viewport(), self._upright(self.vector(PLACE)))
        if soft:
            per_pixel = 1 / self.vector(FRAME).z
            covered = saturate(place * per_pixel + 0.5) - saturate((place - extent) * per_pixel + 0.5)
        else:
            covered = Vec(*[((p >= 0) & (p < e)).type_as(p) for p, e in zip(place, extent)])
        return covered.x * covered.y

    def _upright(self, place: Vec) -> Vec:
        return place

    def _of_scene(self, name: str) -> Vec:
        return self.vector(PIXELS) if name == "screen" else super()._of_scene(name)


class OnTurnedQuad(OnQuad):
    """About its centre, anticlockwise."""

    def _upright(self, place: Vec) -> Vec:
        rect, angle = self.viewport(), self.stage("rotation").z * (math.pi / 180)
        away = place - (rect.xy + 0.5 * rect.zw)
        # At an angle of 0, not a bit changes.
        return place + (away * (torch.cos(angle) - 1) + Vec(-away.y, away.x) * torch.sin(angle))


class OnMesh(_AtPixel):
    """Each varying is interpolated in perspective, and differentiably, from the triangle's three corners."""

    def uv_at(self, place: Vec) -> Vec:
        return self._interpolated("uv", self._weights(place))

    def varying(self, name: str) -> Value:
        if name == "screen":
            return _across(self.viewport(), self.vector(PLACE))
        if name == "facing":
            area = self._own_weights.x + self._own_weights.y + self._own_weights.z
            return (area > 0).type_as(area)
        if name == "depth":
            return self._interpolated(SCREEN.name, self._own_weights).z
        if name == "view":
            return normalize(self.stage("camera_position") - self.varying("position"))
        value = self._interpolated(name, self._own_weights)
        return normalize(value) if name == "normal" else as_value(value)

    @cached_property
    def _own_weights(self) -> Vec:
        return self._weights(self.vector(PLACE))

    def _weights(self, place: Vec) -> Vec:
        across, down, _ = from_pixel([self.vector(SCREEN, corner) for corner in range(3)], place)
        return cross(across, down)

    def _interpolated(self, name: str, weights: Vec) -> Vec:
        area = weights.x + weights.y + weights.z
        per_area = 1 / torch.where(abs(area) > _THINNEST, area, _THINNEST)
        first, second, third = (self.vector(Source("corner", name), corner) for corner in range(3))
        return first + ((second - first) * weights.y + (third - first) * weights.z) * per_area


def from_pixel(corners: list[Vec], place: Vec) -> tuple[Vec, Vec, Vec]:
    """The corners' x w, y w and w. Measured from a pixel they are small numbers, which keeps float32 accurate."""
    x, y, w = (Vec(*column) for column in zip(*[corner.channels for corner in corners]))
    return x - place.x * w, y - place.y * w, w


def cross(a: Vec, b: Vec) -> Vec:
    return a.yzx * b.zxy - a.zxy * b.yzx


def _within(rect: Vec, place: Vec) -> tuple[Vec, Vec]:
    """A place in a rectangle, from its bottom left, and the rectangle's extent."""
    return Vec(place.x - rect.x, rect.y + rect.w - place.y), at_least(rect.zw, _NARROWEST_QUAD)


def _across(rect: Vec, place: Vec) -> Vec:
    within, extent = _within(rect, place)
    return within * (1 / extent)
