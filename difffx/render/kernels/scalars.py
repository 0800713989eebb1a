"""Machine numbers under Python's operators, which write a kernel as they are used. Each language has its subclasses."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Literal, Protocol, Self

FLOATS = ("float", "double")

Update = Literal["add", "max", "xchg"]


class Number(ABC):
    """Of one `kind`: "float", "double", "i1", "i32", "i64" or "ptr". A Python number beside it takes that kind."""

    def __init__(self, code: Any, kind: str, name: str) -> None:
        self.code, self.kind, self.name = code, kind, name

    def __add__(self, other: Self | float) -> Self:
        return self.code.binary("add", self, other)

    def __sub__(self, other: Self | float) -> Self:
        return self.code.binary("sub", self, other)

    def __rsub__(self, other: float) -> Self:
        return self.code.binary("sub", other, self)

    def __mul__(self, other: Self | float) -> Self:
        return self.code.binary("mul", self, other)

    def __truediv__(self, other: Self | float) -> Self:
        """Integers are cut towards 0."""
        return self.code.binary("sdiv", self, other)

    def __rtruediv__(self, other: float) -> Self:
        return self.code.binary("sdiv", other, self)

    def __mod__(self, other: Self | float) -> Self:
        return self - self / other * other

    def __and__(self, other: Self | float) -> Self:
        return self.code.binary("and", self, other)

    def __or__(self, other: Self | float) -> Self:
        return self.code.binary("or", self, other)

    def __xor__(self, other: Self | float) -> Self:
        return self.code.binary("xor", self, other)

    def __lshift__(self, bits: Self | int) -> Self:
        return self.code.binary("shl", self, bits)

    def __rshift__(self, bits: Self | int) -> Self:
        return self.code.binary("ashr", self, bits)

    def __invert__(self) -> Self:
        return self ^ -1

    def __abs__(self) -> Self:
        return self.code.call("fabs", self) if self.kind in FLOATS else self.at_least(0 - self)

    def __lt__(self, other: Self | float) -> Self:
        return self.code.compare("slt", self, other)

    def __le__(self, other: Self | float) -> Self:
        return self.code.compare("sle", self, other)

    def __gt__(self, other: Self | float) -> Self:
        return self.code.compare("slt", other, self)

    def __ge__(self, other: Self | float) -> Self:
        return self.code.compare("sle", other, self)

    __radd__, __rmul__ = __add__, __mul__

    def equals(self, other: Self | float) -> Self:
        return self.code.compare("eq", self, other)

    def differs(self, other: Self | float) -> Self:
        return self.code.compare("ne", self, other)

    def at_least(self, low: Self | float) -> Self:
        """NaN becomes `low`."""
        return (self > low).where(self, low)

    def at_most(self, high: Self | float) -> Self:
        return (self < high).where(self, high)

    def floor(self) -> Self:
        return self.code.call("floor", self)

    def ceil(self) -> Self:
        return self.code.call("ceil", self)

    @abstractmethod
    def __neg__(self) -> Self: ...

    @abstractmethod
    def where(self, if_true: Self | float, if_false: Self | float) -> Self:
        """One of the two must have a kind, or both are floats."""

    @abstractmethod
    def to(self, kind: str) -> Self:
        """A float must be within the range of the integers that it is cut to. True is 1."""

    @abstractmethod
    def viewed(self, kind: str) -> Self: ...

    @abstractmethod
    def at(self, offset: Self | int, kind: str) -> Self:
        """The address so many numbers past this one."""

    @abstractmethod
    def load(self, kind: str) -> Self: ...

    @abstractmethod
    def store(self, value: Self) -> None: ...

    @abstractmethod
    def update(self, how: Update, value: Self) -> Self:
        """What was at this address before. No other item comes between."""

    @abstractmethod
    def claim(self, value: Self) -> Self:
        """The same, but it stores the value only over a 0."""


class Variable(Protocol):
    """What changes in a loop or a branch."""

    def get(self) -> Any: ...

    def set(self, value: Any) -> None: ...


class Writer(ABC):
    """A kernel in the making. What is computed within a loop or a branch is not there after it."""

    @abstractmethod
    def number(self, name: str, kind: str = "i64") -> Any:
        """An argument."""

    @abstractmethod
    def constant(self, value: Any, kind: str) -> Any:
        """A value that is no Python number stays as it is."""

    @abstractmethod
    def variable(self, first: Any) -> Variable: ...

    @abstractmethod
    def when(self, condition: Any) -> AbstractContextManager[None]: ...

    @abstractmethod
    def as_long_as(self, condition: Callable[[], Any]) -> AbstractContextManager[None]: ...

    @abstractmethod
    def items(self, count: Any) -> AbstractContextManager[Any]:
        """A loop whose turns may be taken in any order, or all at once."""

    def address(self, name: str) -> Any:
        return self.number(name, "ptr")

    @contextmanager
    def counting(self, start: Any, stop: Any, step: Any = 1) -> Iterator[Any]:
        counter = self.variable(self.constant(start, "i64"))
        with self.as_long_as(lambda: counter.get() < stop):
            yield (index := counter.get())
            counter.set(index + step)


def as_word(argument: float) -> int:
    """A kernel takes a double as its bits."""
    return struct.unpack("q", struct.pack("d", argument))[0] if isinstance(argument, float) else argument
