"""PyTorch's functions, spelt in the operations of a program."""

import math
from collections.abc import Callable

import torch

from difffx.language import intrinsics
from difffx.language.intrinsics import at_least, at_most, saturate, sigmoid
from difffx.language.vec import Value

# Those that are one operation, by PyTorch's name for it.
OPERATIONS = {
    **{name: name for name in ("add", "sub", "mul", "div", "pow", "neg", "abs", "floor", "ceil", "sign", "sqrt")},
    **{name: name for name in ("exp", "log", "sin", "cos", "atan2", "sigmoid", "lerp", "where", "detach")},
    **{name: name for name in ("lt", "le", "eq")},
    "arctan2": "atan2",
    "round": "nearest",
    "maximum": "max",
    "minimum": "min",
    "max": "max",
    "min": "min",
    "logical_and": "and",
    "logical_or": "or",
    "logical_not": "not",
}


def _clamp(x: Value, min: Value = None, max: Value = None) -> Value:
    if isinstance(min, int | float) and isinstance(max, int | float) and (min, max) == (0, 1):
        return saturate(x)
    x = x if min is None else at_least(x, min)
    return x if max is None else at_most(x, max)


def _trunc(x: Value) -> Value:
    return torch.where(x < 0, torch.ceil(x), torch.floor(x))


def _remainder(a: Value, b: Value) -> Value:
    return intrinsics.frac(a) if isinstance(b, int | float) and b == 1 else a - b * torch.floor(a / b)


def _huber(a: Value, b: Value, delta: float) -> Value:
    apart = abs(a - b)
    return torch.where(apart < delta, 0.5 * apart * apart, delta * (apart - 0.5 * delta))


def _loss(function: Callable[..., Value], *settings: str) -> Callable[..., Value]:
    """One of `torch.nn.functional`'s, whose mean is taken in any case."""

    def pointwise(a: Value, b: Value, reduction: str = "mean", **others: Value) -> Value:
        given = [others.pop(name, 1.0) for name in settings]
        if reduction == "sum" or any(value is not None for value in others.values()):
            raise TypeError("it is not pointwise")
        return function(a, b, *given)

    return pointwise


COMPOSITES: dict[str, Callable[..., Value]] = {
    "gt": lambda a, b: b < a,
    "ge": lambda a, b: b <= a,
    "ne": lambda a, b: ~(a == b),
    "clamp": _clamp,
    "clip": _clamp,
    "clamp_min": lambda x, min: _clamp(x, min=min),
    "clamp_max": lambda x, max: _clamp(x, max=max),
    "relu": lambda x, inplace=False: torch.where(x > 0, x, 0.0),
    "trunc": _trunc,
    "frac": lambda x: x - _trunc(x),
    "remainder": _remainder,
    "fmod": lambda a, b: a - b * _trunc(a / b),
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / torch.sqrt(x),
    "exp2": lambda x: torch.exp(x * math.log(2)),
    "log2": lambda x: torch.log(x) * (1 / math.log(2)),
    "log1p": lambda x: torch.log(1 + x),
    "tan": lambda x: torch.sin(x) / torch.cos(x),
    "atan": lambda x: x.atan2(1.0),
    "asin": lambda x: torch.atan2(x, torch.sqrt(1 - x * x)),
    "acos": lambda x: torch.atan2(torch.sqrt(1 - x * x), x),
    "tanh": lambda x: 2 * sigmoid(2 * x) - 1,
    "hypot": lambda a, b: torch.sqrt(a * a + b * b),
    "float": lambda x: x.tracer.number(x),
    "type_as": lambda x, other: x.float(),
    "zeros_like": lambda x: x.tracer.number(0.0),
    "ones_like": lambda x: x.tracer.number(1.0),
    "l1_loss": _loss(lambda a, b: abs(a - b)),
    "mse_loss": _loss(lambda a, b: (a - b) ** 2),
    "huber_loss": _loss(_huber, "delta"),
    "smooth_l1_loss": _loss(lambda a, b, beta: _huber(a, b, beta) / beta if beta else abs(a - b), "beta"),
}
