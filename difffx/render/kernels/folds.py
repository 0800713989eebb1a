"""A mesh's pixel as a fold: one program for each of its layers, which hands `CARRIED` on, and one for its end."""

from typing import NamedTuple

import torch

from difffx.compiler.program import Channel, Program, needed_for
from difffx.compiler.symbol import Symbol
from difffx.compiler.tracer import Tracer
from difffx.language.stages import Source
from difffx.language.vec import Value, Vec, as_value, channels_of
from difffx.render.composite import Layering
from difffx.render.entries import ENTRY, Entry, dimmed, softened
from difffx.render.pipeline import LAYERED
from difffx.render.shading import FRAME, PLACE

CARRIED = Source("carried")


class Fold(NamedTuple):
    pixel: Program
    layer: Program
    start: list[float]
    gate: int | None  # the step of `layer` without which a fragment changes nothing


def of_fragments(pixel: Program, fragment: Program, layering: Layering) -> Fold:
    tracer = Tracer(keeps_vectors=False)
    carried = [tracer.input(Channel(CARRIED, index)) for index in range(len(layering.start))]
    shaded = _outputs(tracer, fragment, {})
    added, gate = layering.add(carried, shaded), _common_condition(shaded)
    kept = sorted(needed_for(tracer.steps, [tracer.number(value).index for value in added]))
    end = _outputs(tracer, pixel, _as_layered(layering.end(carried)))
    return Fold(
        _program(tracer, end), _program(tracer, added), layering.start, kept.index(gate) if gate in kept else None
    )


def of_entries(pixel: Program, fragment: Program, layering: Layering, widths: dict[Source, int], whole: bool) -> Fold:
    """For a pixel on a soft edge. Unless `whole`, it gives what the soft edge adds to what `of_fragments` gives."""
    tracer, start = Tracer(keeps_vectors=False), list[float]()

    def carrying(values: list[float]) -> Vec:
        start.extend(values)
        return Vec(*[tracer.input(Channel(CARRIED, index)) for index in range(len(start) - len(values), len(start))])

    def vector(source: Source, width: int, corner: int = 0) -> Vec:
        return Vec(*[tracer.input(Channel(source, index, corner)) for index in range(width)])

    stack = carrying(layering.start)
    counts = layering.channels, layering.opacities, 3, layering.channels, 3
    added, dimming, glow, previous, previous_nearness = (carrying([0.0] * count) for count in counts)
    entry = Entry(
        tracer.input(Channel(ENTRY)),
        vector(PLACE, 2),
        lambda source: [vector(source, widths[source], corner) for corner in range(3)],
    )
    given = {Channel(PLACE, index): value for index, value in enumerate(entry.place)}
    for source in (source for source in fragment.reads if source.group == "corner"):
        for corner, values in enumerate(entry.corners(source)):
            given |= {Channel(source, index, corner): value for index, value in enumerate(values)}
    shaded = _outputs(tracer, fragment, given)
    shaded[: layering.channels] = entry.doubled(Vec(*shaded[: layering.channels]))
    colour, nearness, so_far = layering.alone(shaded), entry.nearness(), Vec(*layering.end(list(stack)))
    change = entry.change(colour, so_far, previous, previous_nearness - nearness, tracer.input(Channel(FRAME, 2)))
    deeper = layering.add(list(stack), [torch.where(entry.is_stacked, channel, 0.0) for channel in shaded])
    dims = as_value(dimming) + change.dimming
    at_close = [torch.where(entry.closes, channel, 0.0) for channel in channels_of(dims)]
    layer = Vec(
        *[torch.where(entry.closes, fresh, channel) for fresh, channel in zip(layering.start, deeper)],
        added + change.added - dimmed(Vec(*layering.end(deeper)), as_value(at_close)),
        *[torch.where(entry.closes, 0.0, channel) for channel in channels_of(dims)],
        glow + change.glow,
        colour,
        nearness,
    )
    soft, hard = (_outputs(tracer, pixel, _as_layered(list(each))) for each in (softened(so_far, added, glow), so_far))
    end = soft if whole else [after - before for after, before in zip(soft, hard)]
    return Fold(_program(tracer, end), _program(tracer, list(layer)), start, None)


def _as_layered(colour: list[Value]) -> dict[Channel, Value]:
    return {Channel(LAYERED, index): channel for index, channel in enumerate(colour)}


def _outputs(tracer: Tracer, program: Program, given: dict[Channel, Value]) -> list[Value]:
    results = tracer.replay(program, tracer.substituting(given))
    return [results[index] for index in program.outputs.values()]


def _program(tracer: Tracer, outputs: list[Value]) -> Program:
    return tracer.program(dict(enumerate(outputs)))


def _common_condition(channels: list[Symbol]) -> int | None:
    """The boolean without which they are all 0, as for a discard."""

    def condition(channel: Symbol) -> int | None:
        operation = channel.step.operation
        is_gated = operation == "float" or (operation == "where" and channel.arguments[2].constant == 0)
        return channel.step.arguments[0] if is_gated else None

    first, *others = {condition(channel) for channel in channels if channel.constant != 0} or {None}
    return None if others else first
