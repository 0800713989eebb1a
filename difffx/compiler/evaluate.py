"""Lowered programs run on tensors, in plain PyTorch."""

import itertools
from collections.abc import Callable
from typing import Any, Protocol

import torch
from torch import Tensor

from difffx.compiler.operations import PRIMITIVES
from difffx.compiler.program import Channel, Program
from difffx.language.stages import Source
from difffx.language.tensors import constants
from difffx.language.vec import Value

_FUNCTIONS = {name: primitive.on_tensors for name, primitive in PRIMITIVES.items()}


class Inputs(Protocol):
    """What a pointwise function reads, as tensors or as symbols."""

    def width(self, source: Source) -> int: ...

    def read(self, channel: Channel) -> Value: ...

    def texel(self, texture: Source, layer: Value, row: Value, column: Value) -> Value: ...

    def lookup(self, channel: Channel, texel: Value) -> Value: ...


def evaluate(program: Program, inputs: Inputs, like: Tensor) -> dict[Any, Tensor]:
    # As tensors, because with a Python number PyTorch divides by multiplying, which rounds differently.
    numbers = [step.detail for step in program.steps if step.operation == "constant"]
    waiting = list(constants(numbers[::-1], like).unbind()) if numbers else []
    results: list[Any] = []
    for (operation, arguments, detail, _), spent in zip(program.steps, program.spent):
        values = [results[argument] for argument in arguments]
        if operation == "float":
            results.append(values[0].to(like.dtype))
        elif operation in _FUNCTIONS:
            results.append(_FUNCTIONS[operation](*values))
        elif operation == "constant":
            results.append(waiting.pop())
        elif operation == "input":
            results.append(inputs.read(detail))
        else:
            results.append((inputs.texel if operation == "texel" else inputs.lookup)(detail, *values))
        for argument in spent:
            results[argument] = None
    return {name: results[index] for name, index in program.outputs.items()}


class _Shelf:
    """Results that `torch.compile` reads as it reads any global."""

    numbers = itertools.count()


def ahead_of_time[Result](function: Callable[..., Result], *args: Any) -> Result:
    """A function of plain constants, which `torch.compile` runs once and does not trace."""
    return getattr(_Shelf, _shelve(function, *args)) if torch.compiler.is_compiling() else function(*args)


def _shelve(function: Callable[..., Any], *args: Any) -> str:
    name = f"result{next(_Shelf.numbers)}"
    setattr(_Shelf, name, function(*args))
    return name


# What `torch.compiler.assume_constant_result` does, without the slow import of the compiler.
_shelve._dynamo_marked_constant = True  # type: ignore[attr-defined]
