"""Control flow without jumps. Both sides of a branch run, each on its own copy of the variables, and then merge."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from difffx.compiler.symbol import Symbol
from difffx.shaders.reader.operators import chosen
from difffx.shaders.reader.scalars import Scalars
from difffx.shaders.reader.types import Typed


@dataclass(eq=False)
class Variable:
    """A global has an `initial` value, which is worked out only if it is asked for."""

    name: str
    initial: Callable[[], Typed] | None = None


Memory = dict[Variable, Typed]


@dataclass
class _Target:
    """Where a `kind` of statement leads. `staying` is the condition that none has been taken."""

    kind: str
    depth: int
    staying: Symbol
    arrivals: list[tuple[Symbol, Memory]] = field(default_factory=list)


class Flow:
    """An early exit sets the memory aside until its target. So what follows it sees no merged values, and a loop's
    counter is still a constant after `if (done) break;`.
    """

    def __init__(self, scalars: Scalars) -> None:
        self.scalars = scalars
        self.memory: Memory = {}
        self.is_reached = True
        self._guards: list[Symbol] = []
        self._targets = [_Target("discard", 0, scalars.one)]

    @property
    def kept(self) -> Symbol:
        return self._targets[0].staying

    def aside(self) -> Flow:
        """A copy, in which code can be tried."""
        flow = Flow(self.scalars)
        flow.memory = dict(self.memory)
        return flow

    def load(self, variable: Variable, memory: Memory | None = None) -> Typed:
        value = (self.memory if memory is None else memory).get(variable)
        return value or variable.initial()  # type: ignore[misc]

    def branch[T](self, condition: Symbol, then: Callable[[], T], otherwise: Callable[[], T]) -> tuple[Any, Any]:
        """The results of the two, and None for one that a constant condition rules out."""
        if condition.constant is not None:
            return (then(), None) if condition.constant else (None, otherwise())
        before, was_reached = dict(self.memory), self.is_reached
        first = self._guarded(condition, then)
        after, goes_on = self.memory, self.is_reached
        self.memory, self.is_reached = before, was_reached
        # Where the first side has left, its exit already comes before any of the second's.
        second = self._guarded(1 - condition if goes_on else self.scalars.one, otherwise)
        if goes_on:
            self._arrive(condition, after)
        return first, second

    def leave(self, kind: str) -> bool:
        """False if nothing encloses such a statement."""
        passed: list[Symbol] = []
        for target in reversed(self._targets):
            if target.kind == kind:
                condition = self.scalars.every([*self._guards[target.depth :], *passed])
                target.arrivals.append((condition, dict(self.memory)))
                target.staying, self.is_reached = target.staying * (1 - condition), False
                return True
            passed.append(target.staying)
        return False

    def leave_if(self, condition: Symbol, kind: str) -> None:
        self.branch(condition, lambda: self.leave(kind), lambda: None)

    @contextmanager
    def target(self, kind: str) -> Iterator[_Target]:
        """The end of the block is where that kind of statement leads."""
        target = _Target(kind, len(self._guards), self.scalars.one)
        self._targets.append(target)
        yield target
        self._targets.pop()
        for condition, memory in reversed(target.arrivals):
            self._arrive(condition, memory)

    def _guarded[T](self, condition: Symbol, run: Callable[[], T]) -> T:
        self._guards.append(condition)
        result = run()
        self._guards.pop()
        return result

    def _arrive(self, condition: Symbol, other: Memory) -> None:
        """Where the condition holds, the memory is the other one."""
        if not self.is_reached:
            self.memory, self.is_reached = other, True
            return
        merged = {}
        for variable in other | self.memory:
            if variable.initial or (variable in other and variable in self.memory):
                theirs, ours = self.load(variable, other), self.load(variable)
                merged[variable] = ours if theirs is ours else chosen(condition, theirs, ours)
        self.memory = merged
