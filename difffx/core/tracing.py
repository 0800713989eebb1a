"""Turning plain PyTorch into a `Program`, by running it on `torch.fx` symbols."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import fx

from difffx.core.operations import BOOLEAN, OPERATIONS
from difffx.core.program import Program, Step
from difffx.core.relaxed import saturate
from difffx.core.vec import Value, Vec
from difffx.errors import InputError


class Untraceable(InputError):
    """A function used something that has no form in a shader or a kernel."""


def _clamp(x: Value, min: Value = None, max: Value = None) -> Value:
    if isinstance(min, int | float) and isinstance(max, int | float) and (min, max) == (0, 1):
        return saturate(x)
    x = x if min is None else x.maximum(min)
    return x if max is None else x.minimum(max)


def _trunc(x: Value) -> Value:
    return torch.where(x < 0, torch.ceil(x), torch.floor(x))


_SYNONYMS = {
    "truediv": "div",
    "maximum": "max",
    "minimum": "min",
    "and_": "and",
    "or_": "or",
    "invert": "not",
    "logical_and": "and",
    "logical_or": "or",
    "logical_not": "not",
}

_MIRRORED = {"gt": "lt", "ge": "le"}

# PyTorch functions that are spelt out in the operations of a program.
_COMPOSITES: dict[str, Callable[..., Value]] = {
    "ne": lambda a, b: ~(a == b),
    "clamp": _clamp,
    "clip": _clamp,
    "clamp_min": lambda x, min: _clamp(x, min=min),
    "clamp_max": lambda x, max: _clamp(x, max=max),
    "relu": lambda x, inplace=False: torch.where(x > 0, x, 0.0),
    "sign": lambda x: (x > 0).float() - (x < 0).float(),
    "ceil": lambda x: -torch.floor(-x),
    "trunc": _trunc,
    "frac": lambda x: x - _trunc(x),
    "mod": lambda a, b: a - b * torch.floor(a / b),
    "remainder": lambda a, b: a % b,
    "fmod": lambda a, b: a - b * _trunc(a / b),
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / torch.sqrt(x),
    "exp2": lambda x: torch.exp(x * math.log(2)),
    "log2": lambda x: torch.log(x) * (1 / math.log(2)),
    "tan": lambda x: torch.sin(x) / torch.cos(x),
    "tanh": lambda x: 2 * torch.sigmoid(2 * x) - 1,
    "hypot": lambda a, b: torch.sqrt(a * a + b * b),
    "type_as": lambda x, other: x.float(),
    "zeros_like": lambda x: 0 * x.detach(),
    "ones_like": lambda x: 0 * x.detach() + 1,
}


class Tracer(fx.proxy.GraphAppendingTracer):
    """Records each operation on its symbols as a step. The same step is recorded only once."""

    def __init__(self) -> None:
        super().__init__(fx.Graph())
        self.steps: list[Step] = []
        self._symbols: dict[Step, fx.Proxy] = {}

    def input(self, name: str) -> fx.Proxy:
        return self._record(Step("input", (), name))

    def table(self, name: str) -> Callable[..., fx.Proxy]:
        return lambda *indices: self._record(Step("lookup", tuple(map(self.number, indices)), name))

    def accumulate(self, table: str, *indices_and_gradient: Value) -> fx.Proxy:
        return self._record(Step("accumulate", tuple(map(self.number, indices_and_gradient)), table))

    def number(self, value: Value) -> int:
        """The step that holds `value` as a number."""
        if isinstance(value, fx.proxy.Attribute):
            raise Untraceable(f"the tensor attribute {value.attr!r} has no form in a shader")
        if isinstance(value, fx.Proxy):
            index = value.node.meta["step"]
            return self.number(self._record(Step("float", (index,)))) if self._is_boolean(value) else index
        if not isinstance(value, int | float):
            raise Untraceable(f"a {type(value).__name__} from outside has no form in a shader: declare a Param")
        return self.number(self._record(Step("constant", (), float(value))))

    def program(self, outputs: Mapping[str, Value]) -> Program:
        """The steps that `outputs` need."""
        return self.program_of_steps({name: self.number(value) for name, value in outputs.items()})

    def program_of_steps(self, outputs: Mapping[str, int]) -> Program:
        needed = set(outputs.values())
        for index in reversed(range(len(self.steps))):
            if index in needed:
                needed.update(self.steps[index].arguments)
        moved = {old: new for new, old in enumerate(sorted(needed))}
        steps = [
            self.steps[old]._replace(arguments=tuple(moved[a] for a in self.steps[old].arguments)) for old in moved
        ]
        return Program(tuple(steps), tuple((name, moved[index]) for name, index in outputs.items()))

    def create_proxy(self, kind: str, target: Any, args: Any, kwargs: Any, *_: Any, **__: Any) -> Any:
        if any(isinstance(arg, Vec) for arg in args):
            return NotImplemented
        name = target if isinstance(target, str) else target.__name__
        operation = _SYNONYMS.get(name, name)
        if operation in _MIRRORED:
            operation, args = _MIRRORED[operation], args[::-1]
        if operation in _COMPOSITES:
            return _COMPOSITES[operation](*args, **kwargs)
        if operation not in OPERATIONS or kwargs or len(args) != OPERATIONS[operation].arity:
            raise Untraceable(f"the operation {name!r} has no form in a shader")
        if operation == "float":
            return self._symbols[self.steps[self.number(args[0])]]
        shortcut = _shortcut(operation, *args)
        if shortcut is not None:
            return shortcut
        conditions = {"and": 2, "or": 2, "not": 1, "where": 1}.get(operation, 0)
        arguments = [*map(self._condition, args[:conditions]), *map(self.number, args[conditions:])]
        return self._record(Step(operation, tuple(arguments)))

    def to_bool(self, symbol: fx.Proxy) -> bool:
        raise Untraceable("a Python 'if' on a tensor has no form in a shader: use select()")

    def _is_boolean(self, symbol: fx.Proxy) -> bool:
        return self.steps[symbol.node.meta["step"]].operation in BOOLEAN

    def _condition(self, symbol: fx.Proxy) -> int:
        return (symbol if self._is_boolean(symbol) else symbol != 0).node.meta["step"]  # type: ignore[union-attr]

    def _record(self, step: Step) -> fx.Proxy:
        if step not in self._symbols:
            node = self.graph.placeholder(f"step_{len(self.steps)}")
            node.meta["step"] = len(self.steps)
            self.steps.append(step)
            self._symbols[step] = fx.Proxy(node, self)
        return self._symbols[step]


def _shortcut(operation: str, *args: Value) -> Value:
    """The result of an operation that a constant argument makes trivial, or None."""
    left, right = (arg if isinstance(arg, int | float) else None for arg in (args[0], args[-1]))
    if (operation, right) in (("add", 0), ("sub", 0), ("mul", 1), ("div", 1), ("pow", 1)):
        return args[0].float()
    if (operation, left) in (("add", 0), ("mul", 1)):
        return args[1].float()
    return args[0] * args[0] if (operation, right) == ("pow", 2) else None
