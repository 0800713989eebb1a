"""What a kernel computes: a job's passes with the compositing between them, and their adjoints."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from difffx.compiler.derivatives import adjoint
from difffx.compiler.hoist import animated_sources
from difffx.compiler.program import Channel, Program, Step, needed_for
from difffx.compiler.symbol import Symbol
from difffx.compiler.tracer import Tracer
from difffx.language.stages import Source
from difffx.language.vec import Value
from difffx.render.composite import Layering
from difffx.render.job import Job
from difffx.render.pipeline import LAYERED

CARRIED = Source("carried")  # from one layer of a pixel to the next

Widths = tuple[tuple[Source, int], ...]


def channels_of(widths: Widths) -> list[Channel]:
    return [
        Channel(source, channel, corner)
        for source, width in widths
        for corner in range(3 if source.group == "corner" else 1)
        for channel in range(width)
    ]


def sources_of(job: Job) -> list[Source]:
    """The tensors that a traced job reads."""
    programs = [code for code in (job.pixel, job.surface and job.surface.fragment) if isinstance(code, Program)]
    return [source for program in programs for source in program.reads if source.group not in ("place", "carried")]


class Signature(NamedTuple):
    """All of a job that shapes its code. Sizes and numbers of frames are not part of it."""

    pixel: Program
    fragment: Program | None
    layering: Layering | None
    widths: Widths
    total: bool
    animated: frozenset[Source]

    @classmethod
    def of(cls, job: Job, tensors: Mapping[Source, Tensor]) -> "Signature":
        widths = tuple(
            (source, tensor.shape[2 if source.group == "corner" else 1]) for source, tensor in tensors.items()
        )
        fragment, layering = job.surface[:2] if job.surface else (None, None)
        return cls(job.pixel, fragment, layering, widths, bool(job.total), animated_sources(job.feed.recipe.kind))  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Plan:
    """`pixel` runs once for each pixel. On a mesh, `layer` runs before it for each fragment from near to far, turning
    `CARRIED` from `start` into its outputs, and `pullback` runs after it from far to near.
    """

    pixel: Program
    layer: Program | None
    pullback: Program | None
    start: list[float]
    uniforms: Widths
    images: Widths
    textures: Widths
    corners: Widths
    channels: int
    total: bool
    wanted: frozenset[Source]
    animated: frozenset[Source]
    gate: int | None  # the step of `layer` without which a fragment changes nothing

    @functools.cached_property
    def saved(self) -> list[int]:
        """The channels of `CARRIED` that `pullback` needs as they were at each fragment."""
        inputs = self.pullback.inputs if self.pullback else ()
        return sorted(channel.channel for channel in inputs if channel.source == CARRIED)


@functools.lru_cache(maxsize=256)
def plan(signature: Signature, wanted: frozenset[Source] = frozenset()) -> Plan:
    """The plan that gives the job's result, or the gradients of the `wanted` tensors; for a total, both."""
    stored = {
        group: tuple(w for w in signature.widths if w[0].group == group) for group in ("image", "texture", "corner")
    }
    uniforms = tuple(entry for entry in signature.widths if entry[0].group not in stored)
    pixel, layer, pullback, start, gate = signature.pixel, None, None, [], None
    if signature.fragment and signature.layering:
        pixel, layer, gate = _composited(pixel, signature.fragment, signature.layering)
        start = signature.layering.start
    if wanted:
        layered = layer is not None and not wanted.isdisjoint(layer.reads)
        active = wanted | {CARRIED} if layered else wanted
        pixel = adjoint(pixel, active, dict(uniforms), seeded=not signature.total, with_results=signature.total)
        pullback = (
            adjoint(layer, active, dict(uniforms), seeded=True, with_results=False) if layer and layered else None
        )
    channels, (images, textures, corners) = len(signature.pixel.outputs), stored.values()
    tables = uniforms, images, textures, corners
    return Plan(
        pixel,
        layer,
        pullback,
        start,
        *tables,
        channels,
        signature.total,
        wanted,
        signature.animated,
        None if pullback else gate,
    )


def _composited(pixel: Program, fragment: Program, layering: Layering) -> tuple[Program, Program, int | None]:
    tracer = Tracer(keeps_vectors=False)
    carried = [tracer.input(Channel(CARRIED, index)) for index in range(len(layering.start))]

    def rule(step: Step, arguments: list[Symbol]) -> Value:
        is_layered = step.operation == "input" and step.detail.source == LAYERED
        return layering.end(carried)[step.detail.channel] if is_layered else tracer.copy(step, arguments)

    def outputs(program: Program) -> list[Value]:
        results = tracer.replay(program, rule)
        return [results[index] for index in program.outputs.values()]

    shaded = outputs(fragment)
    added, gate = layering.add(carried, shaded), _common_condition(shaded)
    layer = tracer.program(dict(enumerate(added)))
    kept = sorted(needed_for(tracer.steps, [tracer.number(value).index for value in added]))
    return tracer.program(dict(enumerate(outputs(pixel)))), layer, kept.index(gate) if gate in kept else None


def _common_condition(channels: list[Symbol]) -> int | None:
    """The boolean without which they are all 0, as for a discard."""

    def condition(channel: Symbol) -> int | None:
        operation = channel.step.operation
        is_gated = operation == "float" or (operation == "where" and channel.arguments[2].constant == 0)
        return channel.step.arguments[0] if is_gated else None

    first, *others = {condition(channel) for channel in channels if channel.constant != 0} or {None}
    return None if others else first
