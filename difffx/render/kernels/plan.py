"""What a kernel computes: a job's passes with the compositing between them, and their adjoints."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

from difffx.compiler.derivatives import Gradient, adjoint
from difffx.compiler.operations import PRIMITIVES
from difffx.compiler.program import Channel, Program, needed_for
from difffx.language.stages import Source
from difffx.render.composite import Layering
from difffx.render.kernels import folds
from difffx.render.kernels.folds import CARRIED, Fold

Widths = tuple[tuple[Source, int], ...]

TOTAL = 0  # the name of a total's output

# Whatever is stored, or reaches one of these, is rounded just as on the portable tier, since a comparison or a hash may
# hang on its last bit. A kernel may rearrange the rest, which is most of a gradient.
_EXACTING = PRIMITIVES.keys() - {"add", "sub", "mul", "neg", "where", "logistic", "detach", "frozen"}
_STORED_AS = {"image": "image", "vertex": "image", "texture": "texture", "corner": "corner"}


def channels_of(widths: Widths) -> list[Channel]:
    return [
        Channel(source, channel, corner)
        for source, width in widths
        for corner in range(3 if source.group == "corner" else 1)
        for channel in range(width)
    ]


class Signature(NamedTuple):
    """All of a job that shapes its code. Sizes and numbers of frames are not part of it.

    `numbers` are the uniforms that are arguments, and `widths` all the tensors. The channels of `interleaved` images,
    and of their result, come last.
    """

    pixel: Program
    widths: Widths
    numbers: Widths = ()
    animated: frozenset[Source] = frozenset()
    total: bool = False
    interleaved: bool = False
    fragment: Program | None = None
    layering: Layering | None = None
    soft_edges: bool = False


@dataclass(frozen=True, eq=False)
class Plan:
    """`pixel` runs once for each pixel. On a mesh, `layer` runs before it for each fragment from near to far, turning
    `CARRIED` from `start` into its outputs, and `pullback` runs after it from far to near.

    A plan that is `listed` runs only on the pixels of soft edges, with their entries for layers. It follows the usual
    one, and replaces that one's result, or adds to its sums and gradients.
    """

    pixel: Program
    layer: Program | None
    pullback: Program | None
    start: list[float]
    gate: int | None
    tabled: Widths
    numbers: Widths
    images: Widths
    textures: Widths
    corners: Widths
    channels: int
    total: bool
    wanted: frozenset[Source]
    animated: frozenset[Source]
    interleaved: bool
    listed: bool

    @functools.cached_property
    def uniforms(self) -> Widths:
        return self.tabled + self.numbers

    @functools.cached_property
    def sums(self) -> list[Gradient | int]:
        """The columns of the table of sums. The total's is there in any case."""
        return [*(Gradient(channel) for channel in channels_of(self.tabled) if channel.source in self.wanted), TOTAL]

    @functools.cached_property
    def saved(self) -> list[int]:
        """The channels of `CARRIED` that `pullback` needs as they were at each fragment."""
        inputs = self.pullback.inputs if self.pullback else ()
        return sorted(channel.channel for channel in inputs if channel.source == CARRIED)

    def exact(self, program: Program) -> set[int]:
        """The steps of one of its programs that must round as the portable tier's do."""
        values = [index for name, index in program.outputs.items() if not isinstance(name, Gradient)]
        only_summed = self.total and (program is self.pixel or not self.pixel.feeding(_EXACTING))
        return program.feeding(_EXACTING) | (set() if only_summed else needed_for(program.steps, values))


@functools.lru_cache(maxsize=256)
def plans(signature: Signature, wanted: frozenset[Source] = frozenset()) -> tuple[Plan, ...]:
    """Those that in turn give the job's result, or the gradients of the `wanted` tensors; for a total, both."""
    if not signature.fragment or not signature.layering:
        return (_plan(signature, wanted, None),)
    passes = signature.pixel, signature.fragment, signature.layering
    usual = _plan(signature, wanted, folds.of_fragments(*passes))
    if not signature.soft_edges:
        return (usual,)
    edges = folds.of_entries(*passes, dict(signature.widths), whole=not wanted and not signature.total)
    return usual, _plan(signature, wanted, edges, listed=True)


def _plan(signature: Signature, wanted: frozenset[Source], fold: Fold | None, listed: bool = False) -> Plan:
    tabled, images, textures, corners = (
        tuple(entry for entry in signature.widths if _STORED_AS.get(entry[0].group) == kind)
        for kind in (None, "image", "texture", "corner")
    )
    (pixel, layer, start, gate), pullback = fold or (signature.pixel, None, [], None), None
    if wanted:
        layered, uniforms = layer is not None and not wanted.isdisjoint(layer.reads), dict(tabled + signature.numbers)
        active = wanted | {CARRIED} if layered else wanted
        pixel = adjoint(pixel, active, uniforms, seeded=not signature.total, with_results=signature.total)
        pullback = adjoint(layer, active, uniforms, seeded=True, with_results=False) if layer and layered else None
    channels = len(signature.pixel.outputs)
    return Plan(
        pixel, layer, pullback, start, None if pullback else gate, tabled, signature.numbers, images, textures, corners,
        channels, signature.total, wanted, signature.animated, signature.interleaved, listed,
    )  # fmt: skip
