"""Recording what is done to symbols, as a `Program`. Every pass is such a recording of another program's steps."""

import functools
import numbers
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from difffx.compiler.operations import ARITY, BOOLEAN, CONDITIONS, PRIMITIVES, REDUCING
from difffx.compiler.program import Program, Step, needed_for
from difffx.compiler.simplify import simplified
from difffx.compiler.symbol import Symbol, Untraceable
from difffx.language.intrinsics import DEFINITIONS
from difffx.language.vec import Value, Vec, as_value, channels_of, map_channels

Rule = Callable[[Step, list[Symbol]], Value]


class Tracer:
    """The same step is recorded only once. Unless it `keeps_vectors`, what it records is lowered."""

    def __init__(self, *, keeps_vectors: bool) -> None:
        self.keeps_vectors = keeps_vectors
        self.steps: list[Step] = []
        self.symbols: list[Symbol] = []
        self.names: dict[int, str] = {}
        self._known: dict[Step, Symbol] = {}

    def record(self, operation: str, arguments: Sequence[Symbol] = (), detail: Any = None, width: int = 1) -> Symbol:
        step = Step(operation, tuple(argument.index for argument in arguments), detail, width)
        if step not in self._known:
            self._known[step] = Symbol(self, len(self.steps), step)
            self.steps.append(step)
            self.symbols.append(self._known[step])
        return self._known[step]

    def input(self, detail: Any, width: int = 1) -> Value:
        return as_value(self.split(self.record("input", (), detail, width), width))

    def apply(self, operation: str, *args: Value) -> Value:
        """Any operation without a detail, on symbols, numbers or vectors of them."""
        if len(args) != ARITY[operation]:
            raise Untraceable(f"the operation {operation!r} with {len(args)} arguments has no form in a shader")
        if self.keeps_vectors and operation in (*REDUCING, "normalize"):
            vectors = [self.gather(arg) for arg in args]
            result = self.record(operation, vectors, width=1 if operation in REDUCING else self._common_width(vectors))
            return (
                self.split(result, result.step.width) if isinstance(args[0], Vec) and result.step.width > 1 else result
            )
        if any(isinstance(arg, Vec) for arg in args):
            if operation in (*REDUCING, "normalize"):
                return DEFINITIONS[operation](*args)
            return map_channels(functools.partial(self.apply, operation), *args)
        conditions = CONDITIONS.get(operation, 0)
        symbols = [*map(self._condition, args[:conditions]), *map(self.number, args[conditions:])]
        if operation in PRIMITIVES and all(symbol.constant is not None for symbol in symbols):
            with np.errstate(all="ignore"):
                return self.number(float(PRIMITIVES[operation].on_numbers(*[np.float64(s.constant) for s in symbols])))
        width = self._common_width(symbols)
        if (simpler := simplified(operation, symbols)) is not None:
            return self._widened(simpler, width)
        if not self.keeps_vectors and operation in DEFINITIONS and operation not in PRIMITIVES:
            return DEFINITIONS[operation](*symbols)
        return self.record(operation, symbols, width=width)

    def number(self, value: Value) -> Symbol:
        """A symbol that is not a boolean."""
        if isinstance(value, Symbol):
            return self.record("float", [value], width=value.step.width) if value.step.operation in BOOLEAN else value
        if not isinstance(value, numbers.Real):
            raise Untraceable(f"a {type(value).__name__} from outside has no form in a shader: declare a Param")
        return self.record("constant", (), float(value))

    def gather(self, value: Value) -> Symbol:
        """A vector's channels as one symbol."""
        parts: list[Symbol] = []
        for vector, run in groupby(map(self.number, channels_of(value)), _vector_behind):
            channels = list(run)
            picked = [index for channel in channels for index in channel.step.detail] if vector is not None else []
            parts += channels if vector is None else [self.swizzle(self.symbols[vector], tuple(picked))]
        return parts[0] if len(parts) == 1 else self.record("join", parts, width=sum(p.step.width for p in parts))

    def split(self, value: Value, width: int) -> Vec:
        whole = self.number(value)
        if whole.step.width == 1:
            return Vec(*[whole] * width)
        if whole.step.operation == "join":
            return Vec(*[self.split(part, part.step.width) for part in whole.arguments])
        return Vec(*[self.swizzle(whole, (channel,)) for channel in range(width)])

    def swizzle(self, vector: Symbol, picked: tuple[int, ...]) -> Symbol:
        if vector.step.operation == "swizzle":
            return self.swizzle(vector.arguments[0], tuple(vector.step.detail[index] for index in picked))
        whole = picked == tuple(range(vector.step.width))
        return vector if whole else self.record("swizzle", [vector], picked, len(picked))

    def name(self, value: Value, name: str) -> None:
        """The first name stays. That of a condition goes to the boolean that it came from."""
        symbol = value if isinstance(value, Symbol) else self.gather(value)
        self.names.setdefault(symbol.step.arguments[0] if symbol.step.operation == "float" else symbol.index, name)

    def copy(self, step: Step, arguments: list[Symbol]) -> Value:
        """The rule that changes nothing."""
        if step.operation == "join":
            return self.record("join", list(map(self.number, arguments)), width=step.width)
        if step.detail is None:
            return self.apply(step.operation, *arguments)
        numbers = arguments if step.operation in ("lookup", "accumulate") else list(map(self.number, arguments))
        return self.record(step.operation, numbers, step.detail, step.width)

    def substituting(self, given: Mapping[Any, Value]) -> Rule:
        """The rule that puts values in the place of some inputs."""
        return lambda step, arguments: (
            given[step.detail] if step.operation == "input" and step.detail in given else self.copy(step, arguments)
        )

    def replay(self, program: Program, rule: Rule | None = None) -> list[Symbol]:
        """The result of every step, as `rule` makes it from the step and its arguments."""
        results: list[Symbol] = []
        for index, step in enumerate(program.steps):
            result = (rule or self.copy)(step, [results[argument] for argument in step.arguments])
            results.append(result if isinstance(result, Symbol) else self.gather(result))
            if index in program.names:
                self.name(results[-1], program.names[index])
        return results

    def program(self, outputs: Mapping[Any, Value]) -> Program:
        """The steps that `outputs` need."""
        results = {name: self.gather(value).index for name, value in outputs.items()}
        moved = {old: new for new, old in enumerate(sorted(needed_for(self.steps, results.values())))}
        steps = [
            self.steps[old]._replace(arguments=tuple(moved[a] for a in self.steps[old].arguments)) for old in moved
        ]
        names = {moved[index]: name for index, name in self.names.items() if index in moved}
        return Program(steps, {name: moved[index] for name, index in results.items()}, names)

    def _condition(self, value: Value) -> Symbol:
        symbol = value if isinstance(value, Symbol) else self.number(value)
        if symbol.step.operation == "float":
            return symbol.arguments[0]
        return symbol if symbol.step.operation in BOOLEAN or symbol.constant is not None else symbol != 0

    def _widened(self, value: Value, width: int) -> Symbol:
        symbol = value if isinstance(value, Symbol) else self.number(value)
        return symbol if symbol.step.width == width else self.gather(Vec(*[symbol] * width))

    def _common_width(self, symbols: Sequence[Symbol]) -> int:
        widths = {symbol.step.width for symbol in symbols} - {1}
        if len(widths) > 1:
            raise ValueError(f"cannot combine vectors of {' and '.join(map(str, sorted(widths)))} channels")
        return max(widths, default=1)


def rewritten(program: Program, rule: Callable[[Tracer, Step, list[Symbol]], Value]) -> Program:
    """A shader's program, with each step as `rule` makes it."""
    tracer = Tracer(keeps_vectors=True)
    results = tracer.replay(program, functools.partial(rule, tracer))
    return tracer.program({name: results[index] for name, index in program.outputs.items()})


def _vector_behind(channel: Symbol) -> int | None:
    return channel.step.arguments[0] if channel.step.operation == "swizzle" else None
