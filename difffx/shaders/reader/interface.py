"""What imported code reads from outside: uniforms as parameters and textures, and the stage by `dx_` functions."""

import dataclasses
import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from difffx.compiler.symbol import Symbol
from difffx.effects.origin import Kind
from difffx.errors import InputError
from difffx.language.declarations import Param, Texture
from difffx.language.intrinsics import where
from difffx.language.stages import ATTRIBUTES, SCENE, VARYINGS, Source
from difffx.language.vec import Vec, channels_of
from difffx.shaders.reader.builtins import Builtin, decoded
from difffx.shaders.reader.interpreter import Uniform
from difffx.shaders.reader.operators import assembled, convert
from difffx.shaders.reader.refusal import Unsupported
from difffx.shaders.reader.scalars import Scalars
from difffx.shaders.reader.types import NOTHING, Numeric, Opaque, Typed, scalar_types, vector

Numbers = tuple[float, ...]

_MOST_COMPONENTS = 256  # of one uniform
_SCALAR_REACH, _VECTOR_REACH = 4, 2  # times the default, where a shader states no range
_WIDTHS = {"time": {"": 1}, "vertex": ATTRIBUTES, "pixel": VARYINGS, "scene": SCENE}
_PICTURE = re.compile(r"[iu]?sampler(2D(_\w+)?|ExternalOES)?|Texture2D(_\w+)?")


class Property(NamedTuple):
    """A value that a material holds. One that `is_srgb` is decoded for the code, where linear light is drawn."""

    kind: Kind
    default: Numbers
    span: tuple[float, float] | None = None
    is_srgb: bool = False
    is_table: bool = False  # an array, a matrix or a struct, which is neither fitted nor exported

    def param(self, *, free: bool) -> Param:
        is_whole, largest = self.kind in ("int", "bool"), max(map(abs, self.default))
        if self.span and self.span[0] != self.span[1]:
            low, high = sorted(self.span)
        elif self.kind in ("colour", "bool"):
            low, high = 0.0, max(largest, 1.0)
        elif len(self.default) > 1:
            low, high = -max(_VECTOR_REACH * largest, 1.0), max(_VECTOR_REACH * largest, 1.0)
        else:
            low, high = sorted((0.0, _SCALAR_REACH * self.default[0])) if largest else (-1.0, 1.0)
        default = self.default if len(self.default) > 1 else self.default[0]
        return Param(default, low, high, free=free and not is_whole and not self.is_table, choice=is_whole)


class Slot(NamedTuple):
    """A texture. If it is `top_down`, v is 0 along its top. If it `is_light`, the code always gets it decoded."""

    texture: Texture
    top_down: bool = False
    is_light: bool = False


class Interface:
    """An engine's subclass says what its uniforms mean. `values` replace defaults, and those `held` are constants."""

    scalars: Scalars
    always_linear = False

    def __init__(self, values: Mapping[str, Numbers]) -> None:
        self.values = values
        self.held: set[str] = set()
        self.properties: dict[str, Property] = {}
        self.slots: dict[str, Slot] = {}
        self.lighting: dict[str, Param] = {}
        self.notes: list[tuple[str, tuple[Symbol, ...]]] = []  # each holds if any of its symbols counts, or it has none
        self._samplers: dict[str, Texture] = {}

    def described(self, uniform: Uniform) -> Property | Slot | Typed:
        """For one that no property declares; or else what it stands for."""
        if isinstance(uniform.type, Opaque):
            return Slot(Texture())
        kinds = scalar_types(uniform.type)
        if len(kinds) > _MOST_COMPONENTS or not all(isinstance(kind, Numeric) for kind in kinds):
            raise Unsupported(f"the uniform {uniform.name} holds textures, or over {_MOST_COMPONENTS} numbers")
        default = constants_of(uniform.initial) if uniform.initial else (0.0,) * len(kinds)
        base: Kind = kinds[0].base  # type: ignore[assignment, union-attr]
        is_table = not isinstance(uniform.type, Numeric) or len(uniform.type.shape) > 1
        return Property("vector" if base == "float" and len(kinds) > 1 else base, default, is_table=is_table)

    def declare(self, name: str, described: Property | Slot) -> None:
        if isinstance(described, Slot):
            self.slots[name] = described
            return
        given = tuple(self.values.get(name, ()))
        if not all(map(math.isfinite, (*given, *described.default, *(described.span or ())))):
            raise InputError(f"the value of {name} is not a finite number")
        # A range that is only a guess holds both the shader's default and the material's value.
        spans = [described._replace(default=d).param(free=False) for d in (described.default, given) if d]
        span = described.span or (min(p.low for p in spans), max(p.high for p in spans))
        self.properties[name] = described._replace(
            default=(given + described.default[len(given) :])[: len(described.default)], span=span
        )

    def uniform(self, uniform: Uniform) -> Typed:
        name, kind = uniform.name, uniform.type
        if isinstance(kind, Opaque) and not _PICTURE.fullmatch(kind.name):
            return Typed(kind, (name,))
        if name not in self.properties and name not in self.slots:
            if isinstance(described := self.described(uniform), Typed):
                return described
            self.declare(name, described)
        if isinstance(kind, Opaque):
            return Typed(kind, (name,))
        if name not in self.properties:
            raise Unsupported(f"{name} is a texture, and the code takes it for a {kind}")
        return self._fitted(self.value(name), uniform)

    def read(self, source: Source, width: int) -> Typed:
        return vector(channels_of(self.scalars.input(source, width)))

    def note(self, text: str, *about: Symbol) -> None:
        self.notes.append((text, tuple(symbol for symbol in about if symbol.constant is None)))

    @property
    def builtins(self) -> dict[str, Builtin]:
        return {
            "dx_input": lambda group, name: self.read(Source(group.only, name.only), _WIDTHS[group.only][name.only]),
            "dx_sample": self._sample,
            "dx_size": lambda texture: self.read(Source("size", self._picture(texture)), 2),
            "dx_sampled_by": self._sampled_by,
            "dx_light": self._light,
            "dx_noted": self._noted,
        }

    def value(self, name: str) -> Typed:
        """That of a property."""
        if name not in self.properties:
            raise Unsupported(f"there is no property {name}")
        described = self.properties[name]
        if name in self.held:
            value = vector(map(self.scalars.number, described.default))
        else:
            value = self.read(Source("value", name), len(described.default))
        if not described.is_srgb:
            return value
        is_linear = self.scalars.one if self.always_linear else self.read(Source("scene", "linear"), 1).only
        return vector([*(where(is_linear > 0, decoded(x), x) for x in value.parts[:3]), *value.parts[3:]])

    def _fitted(self, value: Typed, uniform: Uniform) -> Typed:
        """A property need not have its variable's type."""
        kind, described = uniform.type, self.properties[uniform.name]
        if described.kind == "float" and isinstance(kind, Numeric) and kind.base != "float":
            self.properties[uniform.name] = described._replace(kind="int")
        if len(value.parts) == 1 and isinstance(kind, Numeric):
            return convert(value, kind)
        return assembled([value, *[vector([self.scalars.zero])] * (kind.size - len(value.parts))], kind)

    def _picture(self, texture: Typed) -> str:
        if texture.only not in self.slots or not _PICTURE.fullmatch(texture.type.name):
            what = "a cube map" if "cube" in texture.type.name.lower() else f"a {texture.type}"
            raise Unsupported(f"{texture.only} is {what}, and only 2D textures can be read")
        return texture.only

    def _sample(self, texture: Typed, uv: Typed, level: Typed | None = None) -> Typed:
        name, (u, v) = self._picture(texture), uv.parts
        slot, scalars = self.slots[name], self.scalars
        arguments = [scalars.gather(Vec(u, 1 - v if slot.top_down else v)), *([level.only] if level else [])]
        rgba = scalars.split(scalars.record("sample_level" if level else "sample", arguments, name, 4), 4).channels
        if slot.is_light:
            is_decoded = self.read(Source("scene", "linear"), 1).only > 0
            rgba = (*(where(is_decoded, x, decoded(x)) for x in rgba[:3]), rgba[3])
        return vector(rgba)

    def _sampled_by(self, texture: Typed, sampler: Typed) -> Typed:
        """Unity takes the settings of a sampler from its name, unless that is a texture's."""
        name, words = self._picture(texture), sampler.only.lower()
        own = self.slots[name].texture
        if other := self.slots.get(sampler.only.removeprefix("sampler")):
            wanted = dataclasses.replace(own, wrap=other.texture.wrap, filter=other.texture.filter)
        else:
            if len({wrap for wrap in ("clamp", "repeat", "mirror") if wrap in words}) > 1 or "once" in words:
                raise Unsupported(f"the sampler {sampler.only} wraps in two ways, and a texture has one")
            wrap = next((wrap for wrap in ("clamp", "repeat", "mirror") if wrap in words), own.wrap)
            filters = {"point": "point", "trilinear": "trilinear", "linear": "bilinear"}
            chosen = next((filter for word, filter in filters.items() if word in words), own.filter)
            wanted = dataclasses.replace(own, wrap=wrap, filter=chosen)  # type: ignore[arg-type]
        if self._samplers.setdefault(name, wanted) != wanted:
            raise Unsupported(f"{name} is read through two samplers that differ, and a texture has one")
        self.slots[name] = self.slots[name]._replace(texture=wanted)
        return texture

    def _light(self, name: Typed, default: Typed, span: Typed) -> Typed:
        own = name.only
        while own in self.properties:
            own += "_"
        low, high = constants_of(span)
        self.lighting[own] = Param(self.values.get(own, constants_of(default)), low, high, free=False)
        return self.read(Source("value", own), len(default.parts))

    def _noted(self, text: Typed, value: Typed = NOTHING) -> Typed:
        self.note(text.only, *(value.parts if value is not NOTHING else ()))
        return value


def constants_of(value: Typed) -> Numbers:
    if any(part.constant is None for part in value.parts):
        raise Unsupported("a uniform's default must be a constant")
    return tuple(float(f"{part.constant:.7g}") for part in value.parts)  # as it was written, before float32
