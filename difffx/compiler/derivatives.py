"""Forward and reverse mode over lowered programs, both from the one table of derivatives."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from difffx.compiler.operations import PRIMITIVES
from difffx.compiler.program import Channel, Program, needed_for
from difffx.compiler.symbol import Symbol
from difffx.compiler.tracer import Tracer
from difffx.language.stages import Source
from difffx.language.vec import Value

SEED = Source("seed")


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


def adjoint(program: Program, wanted: Collection[Source], *, seeded: bool, with_results: bool) -> Program:
    """Reverse mode: a program that gives the `Gradient` of each wanted input that has one, and adds to the textures'.

    If `seeded`, it reads the gradient of output i as channel i of `SEED`. Otherwise the outputs are summed.
    """
    tracer = Tracer(keeps_vectors=False)
    results = tracer.replay(program)
    active = program.after(lambda step: step.operation in ("input", "lookup") and step.detail.source in wanted)
    outputs: dict[Any, Value] = {name: results[index] for name, index in program.outputs.items() if with_results}
    gradients: dict[int, Value] = {}

    def send(index: int, value: Value) -> None:
        if active[index] and value is not None:
            gradients[index] = gradients[index] + value if index in gradients else tracer.number(value)

    for place, index in enumerate(program.outputs.values()):
        send(index, tracer.input(Channel(SEED, place)) if seeded else 1.0)
    for index, (operation, arguments, detail, _) in reversed(list(enumerate(program.steps))):
        values = [results[argument] for argument in arguments]
        if index not in gradients:
            continue
        if operation == "input":
            outputs[Gradient(detail)] = gradients[index]
        elif operation == "lookup" and detail.source in wanted:
            outputs[Gradient(index)] = tracer.record("accumulate", [*values, gradients[index]], detail)
        elif operation in PRIMITIVES and (pullback := PRIMITIVES[operation].pullback):
            for argument, value in zip(arguments, pullback(gradients[index], results[index], *values)):
                send(argument, value)
    return tracer.program(outputs)


def _pullback(symbol: Symbol) -> Callable[..., tuple[Value, ...]] | None:
    return PRIMITIVES[symbol.step.operation].pullback if symbol.step.operation in PRIMITIVES else None
