"""Forward and reverse mode over lowered programs, both from the one table of derivatives."""

import itertools
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

from difffx.compiler.operations import PRIMITIVES
from difffx.compiler.program import Channel, Program, needed_for
from difffx.compiler.symbol import Symbol
from difffx.compiler.tracer import Tracer
from difffx.language.stages import Source
from difffx.language.vec import Value

SEED = Source("seed")
_READING = ("input", "lookup")


class Gradient(NamedTuple):
    """The name of an adjoint's output: the gradient of an input, or the step that adds to a texture's."""

    of: Channel | int


def derivative(result: Value, along: Symbol) -> Value:
    """Forward mode: how `result` changes with the input `along`, as more steps of the same trace."""
    tracer: Tracer = along.tracer
    result = tracer.number(result)
    tangents: dict[int, Value] = {along.index: 1.0}
    for index in sorted(needed_for(tracer.steps, [result.index])):
        symbol = tracer.symbols[index]
        moving = [(place, tangents[a]) for place, a in enumerate(symbol.step.arguments) if a in tangents]
        if moving and symbol.step.operation == "detach":
            tangents[index] = tracer.number(moving[0][1]).detach()
        elif moving and (pullback := _pullback(symbol)):
            # Between scalars, a derivative carries a tangent forwards just as it carries a gradient back.
            tangents[index] = sum(pullback(tracer.number(t), symbol, *symbol.arguments)[place] for place, t in moving)
    return tracer.number(tangents.get(result.index, 0.0))


def adjoint(
    program: Program, wanted: Collection[Source], uniforms: Collection[Source], *, seeded: bool, with_results: bool
) -> Program:
    """Reverse mode: a program that gives the `Gradient` of each wanted input that has one, and adds to the textures'.

    If `seeded`, it reads the gradient of output i as channel i of `SEED`. Otherwise the outputs are summed.
    """
    tracer = Tracer(keeps_vectors=False)
    results = tracer.replay(program)
    active = program.after(lambda step: step.operation in _READING and step.detail.source in wanted)
    varies = program.after(lambda step: step.operation in _READING and step.detail.source not in uniforms)
    outputs: dict[Any, Value] = {name: results[index] for name, index in program.outputs.items() if with_results}

    def send(gradients: dict[int, Value], index: int, value: Value) -> None:
        if active[index] and value is not None:
            gradients[index] = gradients[index] + value if index in gradients else tracer.number(value)

    def pull_back(gradients: dict[int, Value], steps: Iterable[int]) -> dict[int, Value]:
        """What is left are the gradients of inputs, of lookups, and of the steps that are not among these."""
        for index in sorted(steps, reverse=True):
            operation, arguments, _, _ = program.steps[index]
            if index in gradients and operation not in _READING:
                gradient, values = gradients.pop(index), [results[argument] for argument in arguments]
                pullback = operation in PRIMITIVES and PRIMITIVES[operation].pullback
                for argument, value in zip(arguments, pullback(gradient, results[index], *values) if pullback else ()):
                    send(gradients, argument, value)
        return gradients

    seeds: dict[int, Value] = {}
    for place, index in enumerate(program.outputs.values()):
        send(seeds, index, tracer.input(Channel(SEED, place)) if seeded else 1.0)
    totals: dict[int, Value] = {}
    for index, gradient in pull_back(seeds, itertools.compress(range(len(varies)), varies)).items():
        # Through uniforms alone the slope is uniform too, so a kernel works it out once and not at every pixel.
        slopes = pull_back({index: tracer.number(1.0)}, () if varies[index] else needed_for(program.steps, [index]))
        for source, slope in slopes.items():
            send(totals, source, gradient * slope)
    for index, total in totals.items():
        operation, arguments, detail, _ = program.steps[index]
        if operation == "input":
            outputs[Gradient(detail)] = total
        elif detail.source in wanted:
            outputs[Gradient(index)] = tracer.record("accumulate", [*(results[a] for a in arguments), total], detail)
    return tracer.program(outputs)


def _pullback(symbol: Symbol) -> Callable[..., tuple[Value, ...]] | None:
    return PRIMITIVES[symbol.step.operation].pullback if symbol.step.operation in PRIMITIVES else None
