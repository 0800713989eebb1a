"""A pointwise loss as a program."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from difffx.compiler.program import Program, Step
from difffx.compiler.symbol import Symbol, Untraceable
from difffx.compiler.tracer import Tracer, rewritten
from difffx.language.stages import Source
from difffx.language.vec import Value

Pointwise = Callable[[Value, Value], Value]

DRAWN, WANTED = Source("pixel", "drawn"), Source("pixel", "wanted")


class Loss(NamedTuple):
    """`program` gives the "loss" of one channel. It reads its `constants`, so changing one needs no new kernel."""

    program: Program
    constants: dict[Source, float]


def squared_error(drawn: Value, wanted: Value) -> Value:
    return (drawn - wanted).square()


def traced_loss(function: Pointwise) -> Loss | None:
    """Traced on each call, since a closure's numbers may have changed. None if it can only be run on tensors."""
    return _squared_error() if function is squared_error else _traced(function)


@functools.cache
def _squared_error() -> Loss | None:
    return _traced(squared_error)


def _traced(function: Pointwise) -> Loss | None:
    tracer = Tracer(keeps_vectors=True)
    try:
        program = tracer.program({"loss": function(tracer.input(DRAWN), tracer.input(WANTED))})
    except Untraceable:
        return None
    constants: dict[Source, float] = {}

    def rule(tracer: Tracer, step: Step, arguments: list[Symbol]) -> Value:
        if step.operation != "constant" or step.detail in (0, 1):
            return tracer.copy(step, arguments)
        source = Source("constant", str(len(constants)))
        constants[source] = step.detail
        return tracer.input(source)

    return Loss(rewritten(program, rule), constants)
