"""What a vertex function and a fragment function see, and what they return."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

from difffx.errors import InputError
from difffx.language.declarations import Param, State, Texture
from difffx.language.intrinsics import logical_and, logical_not
from difffx.language.vec import Value, Vec, channels_of

# With their widths.
ATTRIBUTES = {"position": 3, "normal": 3, "uv": 2, "colour": 4}
VARYINGS = {"uv": 2, "normal": 3, "position": 3, "view": 3, "screen": 2, "colour": 4, "facing": 1, "depth": 1}
# What only imported shaders read. The first six are the rows of the object's and the camera's matrices. "screen" is
# the pixels across `pixel.screen`, "viewport" those of the quad or the camera's view, "lens" the focal length in half
# heights and the clip planes, and "linear" that option.
SCENE = {f"{of}_{axis}": 4 for of in ("world", "camera") for axis in "xyz"}
SCENE |= {"screen": 2, "viewport": 2, "lens": 3, "linear": 1}
_MOST_PASSED = 4  # channels of one value, as in a shader

Group = Literal[
    # What a shader reads: its own parameters, the stage's, those of each texture, and what varies.
    "value", "stage", "tiling", "offset", "time", "vertex", "pixel", "passed", "scene", "size",
    # What the passes and the renderer add.
    "softness", "frame", "entry", "layer", "constant", "texture", "image", "corner", "place", "carried",
    "seed",
]  # fmt: skip


class Source(NamedTuple):
    """Where a value comes from."""

    group: Group
    name: str = ""


class Definition(Protocol):
    """What an effect's class says. `sources` has, for each name in `declared`, whose parameter it is."""

    state: ClassVar[State]
    declared: ClassVar[dict[str, Param]]
    sources: ClassVar[dict[str, Source]]
    declared_textures: ClassVar[dict[str, Texture]]
    stored_shader: ClassVar[Any]

    @staticmethod
    def vertex(vertex: Vertex, p: Values) -> Vec | Passed: ...

    @staticmethod
    def fragment(pixel: Pixel, p: Values, soft: Any) -> Vec | Kept: ...

    @classmethod
    def moves_vertices(cls) -> bool: ...


class Context:
    """Whatever runs a function: a trace, or a renderer. `passed` names what the vertex function passed on."""

    kind: type[Definition]
    passed: Collection[str] = ()

    def read(self, source: Source) -> Value:
        raise NotImplementedError

    def sample(self, texture: str, uv: Vec, level: Value = None) -> Vec:
        raise NotImplementedError

    def tiled(self, texture: str, uv: Vec) -> Vec:
        return uv * self.read(Source("tiling", texture)) + self.read(Source("offset", texture))

    def own_sample(self, texture: str) -> Vec:
        """At the pixel's tiled uv."""
        return self.sample(texture, self.tiled(texture, self.read(Source("pixel", "uv"))))


class Sampler:
    """A texture, as `p.NAME`."""

    def __init__(self, context: Context, name: str) -> None:
        self._context, self._name = context, name

    def sample(self, uv: Vec, level: Value = None) -> Vec:
        """Straight RGBA at any `uv`. Without a mip `level`, a fragment works it out and a vertex takes the finest."""
        if len(channels_of(uv)) != 2 or isinstance(level, Vec):
            raise InputError(f"p.{self._name}.sample takes a Vec of two channels, and a scalar level if any")
        return self._context.sample(self._name, uv, level)

    def tiled(self, uv: Vec) -> Vec:
        """`uv * tiling + offset`, with this texture's own."""
        return self._context.tiled(self._name, uv)


class Values:
    """An effect's parameters and `time`, each a scalar or a `Vec`, and its textures, as attributes."""

    def __init__(self, context: Context) -> None:
        self.__context = context

    def __getattr__(self, name: str) -> Value:
        context = self.__context
        source = context.kind.sources.get(name, Source("time") if name == "time" else None)
        if name in context.kind.declared_textures and not (source and source.group == "value"):
            return Sampler(context, name)
        if source is None:
            raise AttributeError(f"the effect reads p.{name}, but declares no such Param or Texture")
        return context.read(source)


class Vertex:
    """What a vertex function sees: `position` and `normal` in object space, `uv`, and RGBA `colour`."""

    def __init__(self, context: Context) -> None:
        self.__context = context

    def __getattr__(self, name: str) -> Vec:
        if name not in ATTRIBUTES:
            raise AttributeError(f"the effect reads vertex.{name}, and there are only {', '.join(ATTRIBUTES)}")
        return self.__context.read(Source("vertex", name))


class Pixel:
    """What a fragment function sees.

    uv: untiled. colour: the vertices' RGBA. screen: 0 to 1 across the view, from its bottom left.
    position, normal, view: in world space; the last two have length 1, and `view` points at the camera.
    facing: 1 on a front face, and 0 on a back face. depth: how far it is in front of the camera, which on a quad is 1.
    Any other name is a value that the vertex function passed on, or a texture's sample at its tiled uv.
    """

    def __init__(self, context: Context) -> None:
        self.__context = context

    def __getattr__(self, name: str) -> Value:
        context = self.__context
        if name in VARYINGS or name in context.passed:
            return context.read(Source("pixel" if name in VARYINGS else "passed", name))
        if name not in context.kind.declared_textures:
            known = ", ".join([*VARYINGS, *context.passed, *context.kind.declared_textures])
            raise AttributeError(f"the effect reads pixel.{name}, and there are only {known}")
        return context.own_sample(name)


class Kept(NamedTuple):
    """A fragment's colour, with the condition that it was not discarded."""

    colour: Vec
    kept: Value


def discard(colour: Vec | Kept, where: Value) -> Kept:
    """What a fragment function returns in order to drop its fragment where a condition holds."""
    if isinstance(colour, Kept):
        return Kept(colour.colour, logical_and(colour.kept, logical_not(where)))
    return Kept(colour, logical_not(where))


class Passed(NamedTuple):
    """A vertex's position, with the values that it passes on."""

    position: Vec
    values: Mapping[str, Value]


def passing(position: Vec, /, **values: Value) -> Passed:
    """What a vertex function returns in order to pass values on. Each is interpolated, and read as `pixel.NAME`.

    `uv`, `colour` and an object-space `normal` replace the mesh's own.
    """
    for name, value in values.items():
        width = len(channels_of(value))
        if name in VARYINGS and name not in ("uv", "colour", "normal"):
            raise InputError(f"a vertex function cannot pass on {name!r}, since every pixel has its own")
        if width != ATTRIBUTES.get(name, min(width, _MOST_PASSED)):
            raise InputError(f"a vertex function cannot pass on {width} channels as {name!r}")
    return Passed(position, values)


def run_vertex(context: Context) -> dict[str, Value]:
    """The vertex function's "position", and whatever it passes on."""
    result = context.kind.vertex(Vertex(context), Values(context))
    position, values = result if isinstance(result, Passed) else (result, {})
    if len(channels_of(position)) != 3:
        raise InputError("a vertex function must return a Vec of three channels, or passing() of one")
    return {"position": position, **values}


def run_fragment(context: Context, soft: Any) -> dict[str, Value]:
    """The fragment function's straight "rgb" and "alpha", and whether it was "kept"."""
    result = context.kind.fragment(Pixel(context), Values(context), soft)
    colour, kept = result if isinstance(result, Kept) else (result, 1.0)
    if len(channels_of(colour)) not in (3, 4) or isinstance(kept, Vec):
        raise InputError(
            "a fragment function must return a Vec of RGB or RGBA, or discard() of one where a scalar holds"
        )
    return {"rgb": colour.rgb, "alpha": Vec(colour, 1.0).a, "kept": kept}
