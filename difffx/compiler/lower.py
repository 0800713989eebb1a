"""The pass that spells a shader's program out in scalar primitives, which is what both tiers run."""

import math
from collections.abc import Callable
from typing import Protocol

import torch

from difffx.compiler.program import Program
from difffx.compiler.tracer import Tracer
from difffx.language.intrinsics import frac
from difffx.language.stages import Source
from difffx.language.vec import Value, Vec, as_value, channels_of, map_channels

_VAST = 1e30  # beyond this a power, or its slope, may overflow a float32


class Surroundings(Protocol):
    """What a renderer supplies."""

    def read(self, source: Source) -> Value: ...

    def sample(self, texture: str, uv: Vec, level: Value = None) -> Vec: ...

    def slope(self, value: Value, upwards: bool) -> Value: ...


def lower(program: Program, tracer: Tracer, surroundings: Surroundings) -> dict[str, Value]:
    """The outputs of a program without marks, as symbols of a lowering `tracer`."""
    results: list[Value] = []
    for operation, arguments, detail, _ in program.steps:
        values = [results[argument] for argument in arguments]
        match operation:
            case "constant":
                result: Value = tracer.number(detail)
            case "input":
                result = surroundings.read(detail)
            case "sample" | "sample_level":
                result = surroundings.sample(detail, *values)
            case "ddx" | "ddy":
                result = surroundings.slope(values[0], upwards=operation == "ddy")
            case "join":
                result = Vec(*values)
            case "swizzle":
                result = as_value(channels_of(values[0])[index] for index in detail)
            case _ if operation in _GUARDED:
                result = map_channels(_GUARDED[operation], *values)
            case _:
                result = tracer.apply(operation, *values)
        results.append(result)
    return {name: results[index] for name, index in program.outputs.items()}


# These keep each value as it is, and give a gradient of 0 where the true one is infinite or undefined. A single such
# pixel would otherwise turn every sum of gradients into NaN, even from the side of a `where` that is not taken.


def _held(condition: Value, x: Value) -> Value:
    return x if x.constant is not None else torch.where(condition, x.detach(), x)


def _on_positives(function: Callable[[Value], Value], at_zero: float) -> Callable[[Value], Value]:
    return lambda x: torch.where(x > 0, function(torch.where(x > 0, x, 1.0)), torch.where(x == 0, at_zero, math.nan))


def _power(base: Value, exponent: Value) -> Value:
    size, bound = torch.where(abs(base) > 0, abs(base), 1.0), _VAST ** (1 / exponent)
    is_vast = torch.where(exponent < 0, size < bound, size > bound)
    size = _held(is_vast, size) ** _held(is_vast, exponent)
    negative = torch.where(frac(exponent) == 0, torch.where(frac(0.5 * exponent) == 0, size, -size), math.nan)
    at_zero = torch.where(
        exponent > 0, torch.where(exponent == 1, base, 0.0), torch.where(exponent == 0, 1.0, math.inf)
    )
    return torch.where(base > 0, size, torch.where(base < 0, negative, torch.where(base == 0, at_zero, math.nan)))


def _angle(y: Value, x: Value) -> Value:
    at_origin = x * x + y * y == 0
    return torch.atan2(torch.where(at_origin, 0.0, y), torch.where(at_origin, 1.0, x))


_GUARDED: dict[str, Callable[..., Value]] = {
    "sqrt": _on_positives(torch.sqrt, 0.0),
    "log": _on_positives(torch.log, -math.inf),
    "exp": lambda x: torch.exp(_held(x > math.log(_VAST), x)),
    "pow": _power,
    "atan2": _angle,
}
