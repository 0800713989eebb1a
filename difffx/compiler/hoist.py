"""The pass that takes out of a flat shader the samples that stand still, so that all frames can share them."""

from collections.abc import Collection
from typing import NamedTuple

from difffx.compiler.program import Program, Step
from difffx.compiler.shader import Tracing, once_for_each_kind
from difffx.compiler.symbol import Symbol
from difffx.compiler.tracer import Tracer
from difffx.language.stages import Definition, Source
from difffx.language.vec import Value

_MOST_STILLS = 8  # each is an image to store and to read, which for a blur's many taps costs more than it saves


class Still(NamedTuple):
    """`program` gives "rgba", a sample of `texture`. It `is_own` if that is at the pixel's tiled uv."""

    texture: str
    program: Program
    is_own: bool


@once_for_each_kind
def animated_sources(kind: type[Definition]) -> frozenset[Source]:
    """Those that are expected to differ between frames."""
    return frozenset([Source("time"), *(kind.sources[name] for name, param in kind.declared.items() if param.animated)])


def hoist(
    fragment: Program, kind: type[Definition], mipmapped: Collection[str], left: Collection[Source] = ()
) -> tuple[Program, dict[Source, Still]]:
    """The rest of the program, and the images that it reads in place of those samples. Some are `left` in it."""
    moving = animated_sources(kind)
    moves = fragment.after(lambda step: step.operation == "input" and step.detail in moving)
    # An image has no screen derivative.
    differentiated = fragment.feeding({"ddx", "ddy", *(["sample"] if fragment.textures & set(mipmapped) else [])})
    hoisted = [
        index
        for index, step in enumerate(fragment.steps)
        if step.operation in ("sample", "sample_level") and not moves[index] and index not in differentiated
    ][:_MOST_STILLS]

    tracer = Tracer(keeps_vectors=True)
    whole, tracing = tracer.replay(fragment), Tracing(kind, tracer, {})
    stills: dict[Source, Still] = {}
    images = {}
    for number, index in enumerate(hoisted):
        step, image = fragment.steps[index], Source("image", f"still{number}")
        is_own = whole[index] is tracer.gather(tracing.own_sample(step.detail))
        stills[image], images[step] = Still(step.detail, tracer.program({"rgba": whole[index]}), is_own), image

    def rule(step: Step, arguments: list[Symbol]) -> Value:
        return (
            tracer.input(images[step], 4)
            if step in images and images[step] not in left
            else tracer.copy(step, arguments)
        )

    results = tracer.replay(fragment, rule)
    rest = tracer.program({name: results[index] for name, index in fragment.outputs.items()})
    return rest, {image: still for image, still in stills.items() if image in rest.reads}
