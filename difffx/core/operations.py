"""The scalar operations that a traced program is made of: what each computes, and its derivative."""

import math
import operator
from collections.abc import Callable
from typing import NamedTuple

import torch

from difffx.core.relaxed import lerp, saturate, select
from difffx.core.vec import Value


class Operation(NamedTuple):
    """`pullback(gradient, result, *arguments)` gives a gradient, or None, for each argument."""

    arity: int
    function: Callable[..., Value]
    pullback: Callable[..., tuple[Value, ...]] | None = None


def _split(condition: Value, gradient: Value) -> tuple[Value, Value]:
    return torch.where(condition, gradient, 0.0), torch.where(condition, 0.0, gradient)


def _at_least(a: Value, b: Value) -> Value:
    return b.clamp_min(a) if isinstance(a, float) else a.clamp_min(b)


def _at_most(a: Value, b: Value) -> Value:
    return b.clamp_max(a) if isinstance(a, float) else a.clamp_max(b)


def _atan2(y: Value, x: Value) -> Value:
    return torch.atan2(y + 0 * x if isinstance(y, float) else y, x + 0 * y if isinstance(x, float) else x)


def _pow_pullback(g: Value, y: Value, a: Value, b: Value) -> tuple[Value, Value]:
    logarithm = math.log(max(a, 1e-30)) if isinstance(a, float) else a.clamp_min(1e-30).log()
    return g * b * a ** (b - 1), g * y * logarithm


OPERATIONS = {
    "add": Operation(2, operator.add, lambda g, y, a, b: (g, g)),
    "sub": Operation(2, operator.sub, lambda g, y, a, b: (g, -g)),
    "mul": Operation(2, operator.mul, lambda g, y, a, b: (g * b, g * a)),
    "div": Operation(2, operator.truediv, lambda g, y, a, b: (g * (1 / b), -(g * (1 / b)) * y)),
    "pow": Operation(2, operator.pow, _pow_pullback),
    "neg": Operation(1, operator.neg, lambda g, y, a: (-g,)),
    "abs": Operation(1, torch.abs, lambda g, y, a: (g * torch.sign(a),)),
    "floor": Operation(1, torch.floor),
    "sqrt": Operation(1, torch.sqrt, lambda g, y, a: (0.5 * g / y,)),
    "exp": Operation(1, torch.exp, lambda g, y, a: (g * y,)),
    "log": Operation(1, torch.log, lambda g, y, a: (g / a,)),
    "sin": Operation(1, torch.sin, lambda g, y, a: (g * torch.cos(a),)),
    "cos": Operation(1, torch.cos, lambda g, y, a: (-g * torch.sin(a),)),
    "atan2": Operation(2, _atan2, lambda g, y, a, b: (g * b / (a * a + b * b), -g * a / (a * a + b * b))),
    "sigmoid": Operation(1, torch.sigmoid, lambda g, y, a: (g * (y * (1 - y)),)),
    "max": Operation(2, _at_least, lambda g, y, a, b: _split(a >= b, g)),
    "min": Operation(2, _at_most, lambda g, y, a, b: _split(a <= b, g)),
    "saturate": Operation(1, saturate, lambda g, y, a: (torch.where(y == a, g, 0.0),)),
    "lerp": Operation(3, lerp, lambda g, y, a, b, t: (g * (1 - t), g * t, g * (b - a))),
    "select": Operation(3, select, lambda g, y, c, a, b: (g * (a - b), g * c, g * (1 - c))),
    "where": Operation(3, torch.where, lambda g, y, c, a, b: (None, *_split(c, g))),
    "detach": Operation(1, lambda a: a.detach()),
    "float": Operation(1, lambda condition: condition.float()),
    "lt": Operation(2, operator.lt),
    "le": Operation(2, operator.le),
    "eq": Operation(2, operator.eq),
    "and": Operation(2, operator.and_),
    "or": Operation(2, operator.or_),
    "not": Operation(1, operator.invert),
}

# These give a boolean, which only "and", "or", "not", "float" and the first argument of "where" accept.
BOOLEAN = frozenset({"lt", "le", "eq", "and", "or", "not"})
