"""The first derivative of a program, as another program."""

import functools
from collections.abc import Mapping

from difffx.core.operations import OPERATIONS
from difffx.core.program import Program
from difffx.core.tracing import Tracer
from difffx.core.vec import Value


def seed(output: str) -> str:
    """The name of the adjoint's input that holds the gradient with respect to `output`."""
    return f"seed:{output}"


def gradient(name: str) -> str:
    """The name of the adjoint's output that holds the gradient with respect to the input `name`."""
    return f"gradient:{name}"


@functools.lru_cache(maxsize=256)
def adjoint(program: Program, wanted: frozenset[str], *, seeded: bool) -> Program:
    """A program with the outputs of `program` and the gradients of the `wanted` inputs and tables.

    The gradient of an input is an output, absent where it is always zero; a table's is accumulated in place.
    Unless `seeded`, it is the gradient of the sum of the outputs.
    """
    tracer = Tracer()
    symbols: Mapping[str, Value] = {
        str(step.detail): (tracer.input if step.operation == "input" else tracer.table)(str(step.detail))
        for step in program.steps
        if step.operation in ("input", "lookup")
    }
    results, active = program.results(symbols), program.depends_on(wanted)
    outputs = {name: results[index] for name, index in program.outputs}
    gradients: dict[int, Value] = {}

    def send(index: int, value: Value) -> None:
        if active[index] and value is not None:
            gradients[index] = gradients[index] + value if index in gradients else value

    for name, index in program.outputs:
        send(index, tracer.input(seed(name)) if seeded else 1.0)
    for index, (operation, arguments, detail) in reversed(list(enumerate(program.steps))):
        if index not in gradients:
            continue
        values = [results[argument] for argument in arguments]
        if operation == "input":
            outputs[gradient(str(detail))] = gradients[index]
        elif operation == "lookup":
            if detail in wanted:
                outputs[f"accumulate:{index}"] = tracer.accumulate(str(detail), *values, gradients[index])
        elif pullback := OPERATIONS[operation].pullback:
            for argument, value in zip(arguments, pullback(gradients[index], results[index], *values)):
                send(argument, value)
    return tracer.program(outputs)
