"""The operations that programs are made of. Each primitive has its value and its derivative here, for both tiers."""

import inspect
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from difffx.language.intrinsics import DEFINITIONS, sign
from difffx.language.vec import Value


class Primitive(NamedTuple):
    """`pullback(gradient, result, *arguments)` gives a gradient, or None, for each argument."""

    arity: int
    on_tensors: Callable[..., Tensor]
    on_numbers: Callable[..., Value]
    pullback: Callable[..., tuple[Value, ...]] | None = None


def _rounded_once(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """In float64, as in the kernels. Libraries differ in float32's last bit, and a hash magnifies that."""

    def precise(*args: Tensor) -> Tensor:
        if args[0].is_mps:  # it has no float64
            return function(*args)
        return function(*[arg.double() for arg in args]).to(args[0].dtype)

    return precise


def _split(condition: Value, gradient: Value) -> tuple[Value, Value]:
    return torch.where(condition, gradient, 0.0), torch.where(condition, 0.0, gradient)


def _to_the_greater(g: Value, a: Value, b: Value) -> tuple[Value, Value]:
    """A tie shares it, as in PyTorch."""
    share = torch.where(a == b, 0.5 * g, g)
    return torch.where(a < b, 0.0, share), torch.where(a > b, 0.0, share)


def _saturated(x: Tensor) -> Tensor:
    clamped = x.detach().clamp(0, 1)
    return torch.where(clamped == x, x, clamped)


def _same(x: Value) -> Value:
    return x


PRIMITIVES = {
    "add": Primitive(2, torch.add, np.add, lambda g, y, a, b: (g, g)),
    "sub": Primitive(2, torch.sub, np.subtract, lambda g, y, a, b: (g, -g)),
    "mul": Primitive(2, torch.mul, np.multiply, lambda g, y, a, b: (g * b, g * a)),
    "div": Primitive(2, torch.div, np.divide, lambda g, y, a, b: (g * (1 / b), -(g * (1 / b)) * y)),
    "neg": Primitive(1, torch.neg, np.negative, lambda g, y, a: (-g,)),
    "abs": Primitive(1, torch.abs, np.abs, lambda g, y, a: (g * sign(a),)),
    "floor": Primitive(1, lambda a: a.detach().floor(), np.floor),
    "sqrt": Primitive(1, _rounded_once(torch.sqrt), np.sqrt, lambda g, y, a: (0.5 * g / y,)),
    "exp": Primitive(1, _rounded_once(torch.exp), np.exp, lambda g, y, a: (g * y,)),
    "log": Primitive(1, _rounded_once(torch.log), np.log, lambda g, y, a: (g / a,)),
    "sin": Primitive(1, _rounded_once(torch.sin), np.sin, lambda g, y, a: (g * torch.cos(a),)),
    "cos": Primitive(1, _rounded_once(torch.cos), np.cos, lambda g, y, a: (-g * torch.sin(a),)),
    "pow": Primitive(2, _rounded_once(torch.pow), np.power, lambda g, y, a, b: (g * b * (y / a), g * y * torch.log(a))),
    "atan2": Primitive(
        2,
        _rounded_once(torch.atan2),
        np.arctan2,
        lambda g, y, a, b: (g * b / (a * a + b * b), -g * a / (a * a + b * b)),
    ),
    # A sigmoid that is fast, and whose last bits may differ between the tiers.
    "logistic": Primitive(1, torch.sigmoid, lambda a: 1 / (1 + np.exp(-a)), lambda g, y, a: (g * (y * (1 - y)),)),
    "max": Primitive(2, torch.maximum, np.maximum, lambda g, y, a, b: _to_the_greater(g, a, b)),
    "min": Primitive(2, torch.minimum, np.minimum, lambda g, y, a, b: _to_the_greater(g, b, a)),
    # One mask, where its definition's two would spill a kernel's registers.
    "saturate": Primitive(1, _saturated, lambda a: np.clip(a, 0, 1), lambda g, y, a: (torch.where(y == a, g, 0.0),)),
    "where": Primitive(3, torch.where, np.where, lambda g, y, c, a, b: (None, *_split(c, g))),
    # Neither has a gradient. What is detached still changes across the screen, and what is frozen does not.
    "detach": Primitive(1, torch.detach, _same),
    "frozen": Primitive(1, torch.detach, _same),
    "float": Primitive(1, _same, _same),  # whoever runs it knows the dtype
    "lt": Primitive(2, torch.lt, operator.lt),
    "le": Primitive(2, torch.le, operator.le),
    "eq": Primitive(2, torch.eq, operator.eq),
    "and": Primitive(2, torch.logical_and, np.logical_and),
    "or": Primitive(2, torch.logical_or, np.logical_or),
    "not": Primitive(1, torch.logical_not, np.logical_not),
}

# These give a boolean, and these take that many as their first arguments. All else is numbers.
BOOLEAN = frozenset({"lt", "le", "eq", "and", "or", "not"})
CONDITIONS = {"and": 2, "or": 2, "not": 1, "where": 1, "float": 1}

# What the author asked to have relaxed, with the method of `Soft` that does it.
MARKED = {
    f"soft_{method}": method
    for method in ("less", "less_equal", "smoothstep", "saturate", "floor", "frac", "round", "sign", "instead")
}
REDUCING = frozenset({"dot", "length"})

ARITY = (
    {name: primitive.arity for name, primitive in PRIMITIVES.items()}
    | {name: len(inspect.signature(definition).parameters) for name, definition in DEFINITIONS.items()}
    | dict.fromkeys([*MARKED, "ddx", "ddy", "swizzle", "sample"], 1)
    | {
        "soft_less": 2,
        "soft_less_equal": 2,
        "soft_instead": 2,
        "soft_smoothstep": 3,
        "sample_level": 2,
        "input": 0,
        "constant": 0,
    }
)
