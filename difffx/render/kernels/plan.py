"""What a kernel computes: a job's functions as traced programs, with their adjoints."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from difffx.core.adjoint import adjoint
from difffx.core.program import Program
from difffx.core.tracing import Tracer
from difffx.core.vec import Value, Vec
from difffx.render.interpolate import interpolate_uv
from difffx.render.job import Inputs, Job, as_value

SCREEN = "_screen"

Widths = tuple[tuple[str, int], ...]


class Signature(NamedTuple):
    """All of a job that shapes its code. Sizes and numbers of frames are not part of it."""

    function: Callable[[Inputs], Vec]
    shade: Callable[[Inputs, Vec, Vec, Vec], Vec] | None
    uniforms: Widths
    images: Widths
    textures: Widths
    total: bool

    @classmethod
    def of(cls, job: Job) -> "Signature":
        uniforms, images, textures = (
            tuple((name, tensor.shape[1]) for name, tensor in group.items())
            for group in (job.uniforms, job.images, job.textures)
        )
        return cls(
            job.function, job.surface.shade if job.surface else None, uniforms, images, textures, bool(job.total)
        )


@dataclass(frozen=True, eq=False)
class Plan:
    """`pixel` runs once for each pixel; on a mesh `fragment` runs before it for each layer, and `pullback` after.

    Channel 2 of the tensor "rect" is the programs' input "rect.2". Only the tensors that are read are listed.
    """

    pixel: Program
    fragment: Program | None
    pullback: Program | None
    uniforms: Widths
    images: Widths
    textures: Widths
    channels: int
    total: bool
    wanted: frozenset[str]

    @property
    def reads(self) -> set[str]:
        return {name for name, _ in self.uniforms + self.images + self.textures} | {SCREEN}


def channel_names(widths: Widths) -> list[str]:
    return [f"{name}.{channel}" for name, width in widths for channel in range(width)]


@functools.lru_cache(maxsize=256)
def plan(signature: Signature, wanted: frozenset[str] = frozenset()) -> Plan:
    """The plan that gives the job's result, and the gradients of the `wanted` tensors."""
    tracer, inputs = _symbols(signature)
    result = signature.function(inputs | {"_colour": _vector(tracer, "_colour", 4)})
    pixel, fragment, pullback = _program(tracer, result), None, None
    if signature.shade:
        screen, uv = _vector(tracer, SCREEN, 9).channels, _vector(tracer, "_uv", 6).channels
        corners = [Vec(*screen[i : i + 3]) for i in (0, 3, 6)], [Vec(*uv[i : i + 2]) for i in (0, 2, 4)]
        fragment = _program(tracer, signature.shade(inputs, *interpolate_uv(inputs["_x"], inputs["_y"], *corners)))
    reads = {name.rpartition(".")[0] for name in pixel.reads | (fragment.reads if fragment else set())}
    uniforms, images, textures = (
        tuple(entry for entry in group if entry[0] in reads)
        for group in (signature.uniforms, signature.images, signature.textures)
    )
    if wanted:
        widths = (*uniforms, *images, *textures, (SCREEN, 9))
        channels = frozenset(channel_names(tuple(entry for entry in widths if entry[0] in wanted)))
        pixel = adjoint(pixel, channels.union(channel_names((("_colour", 4),))), seeded=not signature.total)
        pullback = adjoint(fragment, channels, seeded=True) if fragment else None
    return Plan(pixel, fragment, pullback, uniforms, images, textures, len(result.channels), signature.total, wanted)


def _symbols(signature: Signature) -> tuple[Tracer, Inputs]:
    tracer = Tracer()

    def fetcher(name: str, width: int) -> Callable[..., Vec]:
        return lambda *indices: Vec(*[tracer.table(table)(*indices) for table in channel_names(((name, width),))])

    inputs: dict[str, Value] = {"_x": tracer.input("_x"), "_y": tracer.input("_y")}
    inputs.update({name: as_value(_vector(tracer, name, width).channels) for name, width in signature.uniforms})
    inputs.update({name: _vector(tracer, name, width) for name, width in signature.images})
    inputs.update({name: fetcher(name, width) for name, width in signature.textures})
    return tracer, inputs


def _vector(tracer: Tracer, name: str, width: int) -> Vec:
    return Vec(*map(tracer.input, channel_names(((name, width),))))


def _program(tracer: Tracer, result: Vec) -> Program:
    return tracer.program({str(index): channel for index, channel in enumerate(result.channels)})
