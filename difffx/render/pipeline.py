"""From an effect's shader to the pointwise passes that draw it. They are made once for each `Recipe`."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from difffx.compiler.evaluate import Inputs
from difffx.compiler.hoist import Still, hoist
from difffx.compiler.loss import DRAWN, WANTED
from difffx.compiler.lower import lower
from difffx.compiler.program import Channel, Program
from difffx.compiler.relax import SOFTNESS, exact, relax, with_cuts_discarded
from difffx.compiler.shader import Shader, passed_widths, shader_if_any, shader_of, width_of
from difffx.compiler.tracer import Tracer
from difffx.language.soft import Soft
from difffx.language.stages import ATTRIBUTES, Definition, Source, run_fragment, run_vertex
from difffx.language.vec import Value, Vec
from difffx.render.composite import Layering
from difffx.render.shading import (
    CLIP_PLANES,
    FRAME,
    PIXELS,
    PLACE,
    SCREEN,
    WHOLE_FRAME,
    OnMesh,
    OnQuad,
    OnTurnedQuad,
    Shading,
)
from difffx.scene.sampler import Sampling

# A lowered program. For an effect that cannot be traced it is the function itself, which only tensors can run.
Pass = Program | Callable[[Any], Mapping[Any, Value]]

LAYERED = Source("carried", "end")  # a mesh's composited colour
TARGET, WEIGHT = Source("image", "target"), Source("image", "weight")
BACKGROUND_PICTURE, BACKGROUND_COLOUR = Source("image", "background"), Source("constant", "background")
OBJECT_POSITION = "object position"

_WIDTHS = {
    PLACE: 2,
    PIXELS: 2,
    CLIP_PLANES: 2,
    SCREEN: 3,
    FRAME: 4,
    WHOLE_FRAME: 4,
    BACKGROUND_PICTURE: 3,
    BACKGROUND_COLOUR: 3,
}
_GROUP_WIDTHS = {"layer": 1, "softness": 1, "constant": 1}


class Recipe(NamedTuple):
    """All that shapes the code. Sizes, numbers of frames and the softness are no part of it."""

    kind: type[Definition]
    samplings: tuple[Sampling, ...]
    relaxed: bool
    straight_through: bool
    on_mesh: bool
    border: Literal["hard", "soft"] | None  # of a quad; None where it fills the frame
    turned: bool
    unhoisted: tuple[Source, ...] = ()  # samples that could stand still, but have been given a place for each frame

    @property
    def shading(self) -> type[Shading]:
        return OnMesh if self.on_mesh else OnTurnedQuad if self.turned else OnQuad


class StillPass(NamedTuple):
    """It draws `image`, with its texture's channels. `is_own` as for a `Still`."""

    image: Source
    sampling: Sampling
    code: Program
    is_own: bool


class Pipeline(NamedTuple):
    """`pixel` gives each pixel's colour. On a mesh, it reads that from `fragment`'s layers, which read `vertex`."""

    pixel: Pass
    layering: Layering
    stills: tuple[StillPass, ...] = ()
    fragment: Pass | None = None
    vertex: Pass | None = None


class Scoring(NamedTuple):
    """A pixel's colour, over the `background` if there is one, is compared with `TARGET` by the `loss`."""

    loss: Program
    background: Source | None
    weighted: bool


@functools.lru_cache(maxsize=256)
def pipeline(recipe: Recipe) -> Pipeline:
    shader, blend = shader_if_any(recipe.kind), recipe.kind.state.blend
    program = shader and shader.fragment
    correlated = recipe.on_mesh and recipe.relaxed and not recipe.straight_through
    if program and correlated and blend not in (False, "premultiplied"):
        program = with_cuts_discarded(program)
    if program:
        program = _decided(program, recipe)
        correlated &= program.steps[program.outputs["kept"]].operation != "constant"
    layering = Layering(3 if blend == "multiplied" else 1, correlated)
    if not recipe.on_mesh:
        return _flat_pipeline(recipe, program, layering)
    fragment = _made(recipe, lambda inputs: _fragment(recipe, program, layering, inputs))
    needed = None
    if isinstance(fragment, Program):
        needed = (SCREEN.name, *(source.name for source in fragment.reads if source.group == "corner"))
    pixel = _traced(recipe, lambda inputs: {c: inputs.read(Channel(LAYERED, c)) for c in range(layering.channels)})
    return Pipeline(pixel, layering, (), fragment, vertex_pass(recipe, needed))


@functools.lru_cache(maxsize=256)
def vertex_pass(recipe: Recipe, needed: tuple[str, ...] | None) -> Pass:
    """Its outputs are named by a varying, or `OBJECT_POSITION`, and a channel. None asks for them all."""
    shader = shader_if_any(recipe.kind)

    def vertex(inputs: Inputs) -> dict[tuple[str, int], Value]:
        shading = Shading(recipe.kind, _by_name(recipe), inputs)
        moved = {name: shading.read(Source("vertex", name)) for name in ATTRIBUTES}
        if shader is None:
            moved |= run_vertex(shading)
        elif shader.vertex:
            moved |= lower(_decided(shader.vertex, recipe), inputs.tracer, shading)  # type: ignore[attr-defined]
        position = moved[OBJECT_POSITION] = moved["position"]
        moved[SCREEN.name], moved["position"] = shading.to_screen()(position), shading.to_world()(position)
        moved["normal"] = shading.normal_to_world(moved["normal"])
        names = moved if needed is None else needed
        return {(name, index): channel for name in names for index, channel in enumerate(Vec(moved[name]))}

    return _made(recipe, vertex)


@functools.lru_cache(maxsize=256)
def scoring_pass(pixel: Program, scoring: Scoring) -> Program:
    """Its one output is the pixel's loss, summed over the channels."""
    tracer = Tracer(keeps_vectors=False)
    results = tracer.replay(pixel)
    colour = [results[index] for index in pixel.outputs.values()]
    if scoring.background:
        colour = composited(colour, [tracer.input(Channel(scoring.background, index)) for index in range(3)])
    total = 0.0
    for index, drawn in enumerate(colour):
        compared = _Compared(tracer, {DRAWN: drawn, WANTED: tracer.input(Channel(TARGET, index))})
        total += lower(scoring.loss, tracer, compared)["loss"]  # type: ignore[arg-type]
    return tracer.program({0: total * tracer.input(Channel(WEIGHT)) if scoring.weighted else total})


def whole_pass(recipe: Recipe) -> Program:
    """A traced, flat effect's pixel, with no sample taken out of it."""
    program = _decided(shader_of(recipe.kind).fragment, recipe)
    return _traced(recipe, lambda inputs: _fragment(recipe, program, pipeline(recipe).layering, inputs))


def composited(colour: list[Value], behind: list[Value]) -> list[Value]:
    """A pass's colour, and its one opacity or three, over an RGB."""
    return list(Vec(*colour[:3]) + (1 - (Vec(*colour[3:]) if len(colour) > 4 else colour[3])) * Vec(*behind))


def _decided(program: Program, recipe: Recipe) -> Program:
    return relax(program, recipe.straight_through) if recipe.relaxed else exact(program)


def _flat_pipeline(recipe: Recipe, program: Program | None, layering: Layering) -> Pipeline:
    samplings = _by_name(recipe)
    stills: dict[Source, Still] = {}
    if program:
        program, stills = hoist(
            program, recipe.kind, [name for name in samplings if samplings[name].mipmaps], recipe.unhoisted
        )

    def still(image: Source, inputs: Any) -> dict[int, Value]:
        rgba = lower(stills[image].program, inputs.tracer, recipe.shading(recipe.kind, samplings, inputs))["rgba"]
        return dict(enumerate(rgba.channels[: widths[image]]))

    widths = {image: samplings[found.texture].channels for image, found in stills.items()}
    passes = tuple(
        StillPass(image, samplings[found.texture], _traced(recipe, functools.partial(still, image)), found.is_own)
        for image, found in stills.items()
    )
    return Pipeline(
        _made(recipe, lambda inputs: _fragment(recipe, program, layering, inputs), widths), layering, passes
    )


def _fragment(recipe: Recipe, program: Program | None, layering: Layering, inputs: Any) -> dict[int, Value]:
    shading = recipe.shading(recipe.kind, _by_name(recipe), inputs, inputs.passed)
    if program is None:
        shaded = run_fragment(shading, Soft(shading.read(SOFTNESS) if recipe.relaxed else 0.0, recipe.straight_through))
    else:
        shaded = lower(program, inputs.tracer, shading)
    rgb, alpha, kept = shaded["rgb"], shaded["alpha"], shaded["kept"]
    if isinstance(shading, OnQuad) and recipe.border:
        kept = kept * shading.coverage(soft=recipe.border == "soft")
    if layering.correlated:
        return dict(enumerate(Vec(_blended(recipe.kind.state.blend, rgb, alpha, 1.0), kept)))
    return dict(enumerate(_blended(recipe.kind.state.blend, rgb, alpha, kept)))


def _blended(blend: bool | str, rgb: Vec, alpha: Value, kept: Value) -> Vec:
    """The light that a fragment adds, and how much it hides of what lies behind."""
    covered = alpha * kept if blend else kept
    if blend == "multiplied":
        return Vec(0.0, 0.0, 0.0, (1 - rgb) * covered)
    return Vec(rgb * (kept if blend == "premultiplied" else covered), 0.0 if blend == "additive" else covered)


class _Symbols:
    """`Inputs` for tracing a pass."""

    def __init__(self, kind: type[Definition], shader: Shader | None, widths: Mapping[Source, int]) -> None:
        self.tracer, self.kind, self.widths = Tracer(keeps_vectors=False), kind, _WIDTHS | dict(widths)
        self.passed = passed_widths(shader and shader.vertex)

    def width(self, source: Source) -> int:
        if source.group == "corner" and source != SCREEN:
            return (ATTRIBUTES | self.passed)[source.name]
        return self.widths.get(source) or _GROUP_WIDTHS.get(source.group) or width_of(source, self.kind, self.passed)

    def read(self, channel: Channel) -> Value:
        return self.tracer.input(channel)

    def texel(self, texture: Source, layer: Value, row: Value, column: Value) -> Value:
        return self.tracer.record("texel", [self.tracer.number(part) for part in (layer, row, column)], texture)

    def lookup(self, channel: Channel, texel: Value) -> Value:
        return self.tracer.record("lookup", [texel], channel)


class _Compared(NamedTuple):
    """The surroundings of a loss."""

    tracer: Tracer
    channels: dict[Source, Value]

    def read(self, source: Source) -> Value:
        return self.channels[source] if source in self.channels else self.tracer.input(Channel(source))


def _traced(
    recipe: Recipe, function: Callable[[Any], Mapping[Any, Value]], widths: Mapping[Source, int] = {}
) -> Program:
    symbols = _Symbols(recipe.kind, shader_if_any(recipe.kind), widths)
    return symbols.tracer.program(function(symbols))


def _made(recipe: Recipe, function: Callable[[Any], Mapping[Any, Value]], widths: Mapping[Source, int] = {}) -> Pass:
    return function if shader_if_any(recipe.kind) is None else _traced(recipe, function, widths)


def _by_name(recipe: Recipe) -> dict[str, Sampling]:
    return {sampling.name: sampling for sampling in recipe.samplings}
