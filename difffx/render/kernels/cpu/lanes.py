"""A function in LLVM's IR, written with Python's operators on values that have one lane or many.

The vectors are explicit, because a compiler gives up on vectorising a loop that reads a texture or calls a sine.
"""

import itertools
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from difffx.render.kernels.scalars import Number, Update, Writer

_FLOATS = {"float": "f32", "double": "f64"}
_ON_FLOATS = {"add": "fadd", "sub": "fsub", "mul": "fmul", "sdiv": "fdiv"}
_ORDERED = {"slt": "olt", "sle": "ole", "eq": "oeq", "ne": "une"}


class Lanes(Number):
    """`count` numbers. A scalar joins any vector."""

    code: Code

    def __init__(self, code: Code, kind: str, count: int, name: str) -> None:
        super().__init__(code, kind, name)
        self.count = count

    @property
    def type(self) -> str:
        return type_of(self.kind, self.count)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __neg__(self) -> Lanes:
        return self.code.emit(self.kind, self.count, f"fneg {self}")

    def __getitem__(self, lane: Operand) -> Lanes:
        index = lane if isinstance(lane, Lanes) else f"i32 {lane}"
        return self if self.count == 1 else self.code.emit(self.kind, 1, f"extractelement {self}, {index}")

    def is_index_below(self, count: Operand) -> Lanes:
        return self.code.compare("ult", self, count)

    def where(self, if_true: Operand, if_false: Operand) -> Lanes:
        a, b = self.code.alike(if_true, if_false, at_least=self.count)
        return self.code.emit(a.kind, a.count, f"select {self}, {a}, {b}")

    def to(self, kind: str) -> Lanes:
        if (self.kind in _FLOATS) != (kind in _FLOATS):
            how = "fptosi" if self.kind in _FLOATS else "sitofp"
        elif kind in _FLOATS:
            how = "fpext" if kind == "double" else "fptrunc"
        else:
            how = "zext" if self.kind == "i1" else "sext" if int(kind[1:]) > int(self.kind[1:]) else "trunc"
        return self if kind == self.kind else self.cast(how, kind, self.count)

    def cast(self, how: str, kind: str, count: int) -> Lanes:
        return self.code.emit(kind, count, f"{how} {self} to {type_of(kind, count)}")

    def viewed(self, kind: str) -> Lanes:
        return self.cast("bitcast", kind, self.count)

    def spread(self, count: int) -> Lanes:
        if self.count >= count:
            return self
        one = self.code.emit(self.kind, 2, f"insertelement {type_of(self.kind, 2)} poison, {self}, i32 0")
        return one.shuffled(one, [0] * count)

    def shuffled(self, other: Lanes, lanes: Sequence[int]) -> Lanes:
        """The other's lanes are numbered on from its own."""
        return self.code.emit(self.kind, len(lanes), f"shufflevector {self}, {other}, {self.code.integers(lanes)}")

    def any(self) -> Lanes:
        return self._bits().differs(0)

    def all(self) -> Lanes:
        return self._bits().equals(-1)

    def first_true(self) -> Lanes:
        return self.code.call("cttz", self._bits(), fixed=["i1 true"])

    def sum(self) -> Lanes:
        zero = self.code.constant(-0.0, self.kind)
        return self.code.intrinsic(f"vector.reduce.fadd.{self.suffix}", self.kind, 1, [zero, self], "reassoc")

    def at(self, offset: Operand, kind: str = "float") -> Lanes:
        offset = self.code.constant(offset, "i64")
        return self.code.emit("ptr", offset.count, f"getelementptr {kind}, {self}, {offset}")

    def load(self, kind: str = "float", count: int = 1, mask: Lanes | None = None) -> Lanes:
        """Consecutive numbers, or one from each lane's address. Lanes outside the `mask` read as 0."""
        if mask is None and self.count == 1:
            return self.code.emit(kind, count, f"load {type_of(kind, count)}, {self}, align 4")
        zero = self.code.constant(0, kind, max(count, self.count) if mask is None else mask.count)
        mask = self.code.constant(1, "i1", self.count) if mask is None else mask
        name = f"masked.{'load' if self.count == 1 else 'gather'}.{zero.suffix}.{self.suffix}"
        return self.code.intrinsic(name, kind, zero.count, [self, "i32 4", mask, zero])

    def prefetch(self) -> None:
        """Into the second cache. Any address will do."""
        self.code.intrinsic("prefetch.p0", "void", 1, [self, "i32 0", "i32 2", "i32 1"])

    def reloaded(self, kind: str) -> Lanes:
        """From memory for certain, which is quicker than picking a lane out of a register."""
        return self.code.emit(kind, 1, f"load volatile {kind}, {self}")

    def store(self, value: Lanes, mask: Lanes | None = None) -> None:
        if mask is None:
            self.code.lines.append(f"store {value}, {self}, align 4")
        else:
            value = value.spread(mask.count)
            name = f"masked.{'store' if self.count == 1 else 'scatter'}.{value.suffix}.{self.suffix}"
            self.code.intrinsic(name, "void", 1, [value, self, "i32 4", mask])

    def update(self, how: Update, value: Lanes) -> Lanes:
        before = self.load(value.kind)
        self.store(value if how == "xchg" else before + value if how == "add" else before.at_least(value))
        return before

    def claim(self, value: Lanes) -> Lanes:
        before = self.load(value.kind)
        self.store(before.equals(0).where(value, before))
        return before

    def increase(self, by: Lanes, mask: Lanes | None = None) -> None:
        self.store(self.load(by.kind, by.count, mask) + by, mask)

    @property
    def suffix(self) -> str:
        """Of the name of an intrinsic that takes it."""
        return f"v{self.count}" * (self.count > 1) + (_FLOATS | {"ptr": "p0"}).get(self.kind, self.kind)

    def _bits(self) -> Lanes:
        return self.cast("bitcast", f"i{self.count}", 1)


Operand = Lanes | float


class Variable(NamedTuple):
    """LLVM keeps it in a register."""

    slot: Lanes
    kind: str
    width: int

    def get(self) -> Lanes:
        return self.slot.load(self.kind, self.width)

    def set(self, value: Operand) -> None:
        self.slot.store(self.slot.code.constant(value, self.kind).spread(self.width))


class Code(Writer):
    """The function `kernel`, which takes the address of its 64-bit `arguments`. `width` lanes suit the CPU."""

    def __init__(self, features: frozenset[str]) -> None:
        self.features, self.width = features, 16 if "avx512f" in features else 8
        self.arguments: dict[str, Lanes] = {}
        self.lines: list[str] = []
        self.is_loose = False  # whether the compiler may rearrange arithmetic. NaN and infinity keep their meaning.
        self._entry: list[str] = []
        self._declarations: dict[str, None] = {}
        self._numbers = itertools.count()

    def __str__(self) -> str:
        wide = f'"min-legal-vector-width"="{32 * self.width}" "prefer-vector-width"="{32 * self.width}"'
        head = f"define void @kernel(ptr %arguments) nounwind {wide} {{"
        return "\n".join([*self._declarations, head, *self._entry, *self.lines, "ret void", "}"])

    def number(self, name: str, kind: str = "i64") -> Lanes:
        if name not in self.arguments:
            with self.at_entry():
                self.arguments[name] = Lanes(self, "ptr", 1, "%arguments").at(len(self.arguments), "i64").load(kind)
        return self.arguments[name]

    def emit(self, kind: str, count: int, instruction: str) -> Lanes:
        name = f"%v{next(self._numbers)}"
        self.lines.append(instruction if kind == "void" else f"{name} = {instruction}")
        return Lanes(self, kind, count, name)

    def constant(self, value: Operand, kind: str = "float", count: int = 1) -> Lanes:
        if isinstance(value, Lanes):
            return value
        if kind in _FLOATS:
            with np.errstate(over="ignore"):
                text = "0x" + struct.pack(">d", np.float32(value) if kind == "float" else value).hex()
        else:
            text = str(bool(value)).lower() if kind == "i1" else str(int(value))
        return Lanes(self, kind, count, text if count == 1 else f"splat ({kind} {text})")

    def vector(self, value: Operand) -> Lanes:
        return self.constant(value, "float", self.width).spread(self.width)

    def integers(self, values: Sequence[int]) -> Lanes:
        return Lanes(self, "i32", len(values), f"<{', '.join(f'i32 {value}' for value in values)}>")

    def alike(self, *operands: Operand, at_least: int = 1) -> list[Lanes]:
        known = [operand for operand in operands if isinstance(operand, Lanes)]
        kind, count = known[0].kind if known else "float", max([at_least, *(each.count for each in known)])
        return [self.constant(operand, kind, count).spread(count) for operand in operands]

    def binary(self, operation: str, a: Operand, b: Operand) -> Lanes:
        a, b = self.alike(a, b)
        if a.kind in _FLOATS:
            operation = _ON_FLOATS[operation] + " reassoc contract nsz" * self.is_loose
        return self.emit(a.kind, a.count, f"{operation} {a}, {b.name}")

    def compare(self, how: str, a: Operand, b: Operand) -> Lanes:
        a, b = self.alike(a, b)
        return self.emit(
            "i1", a.count, f"{f'fcmp {_ORDERED[how]}' if a.kind in _FLOATS else f'icmp {how}'} {a}, {b.name}"
        )

    def call(self, function: str, *operands: Operand, fixed: Sequence[str] = ()) -> Lanes:
        """One of LLVM's own, whose result is like its arguments."""
        first, *others = self.alike(*operands)
        return self.intrinsic(f"{function}.{first.suffix}", first.kind, first.count, [first, *others, *fixed])

    def intrinsic(self, name: str, kind: str, count: int, arguments: Sequence[Any], flags: str = "") -> Lanes:
        types = [re.match(r"<.*?>|\w+", str(argument))[0] for argument in arguments]  # type: ignore[index]
        self._declarations[f"declare {type_of(kind, count)} @llvm.{name}({', '.join(types)})"] = None
        return self.emit(
            kind, count, f"call {flags} {type_of(kind, count)} @llvm.{name}({', '.join(map(str, arguments))})"
        )

    def variable(self, first: Lanes) -> Variable:
        variable = Variable(self.room(first.type), first.kind, first.count)
        variable.set(first)
        return variable

    def room(self, type: str) -> Lanes:
        """On the stack."""
        with self.at_entry():
            return self.emit("ptr", 1, f"alloca {type}")

    @contextmanager
    def at_entry(self) -> Iterator[None]:
        lines, self.lines = self.lines, self._entry
        yield
        self.lines = lines

    @contextmanager
    def when(self, condition: Lanes) -> Iterator[None]:
        inside, after = self._labels(2)
        self.lines += [f"br {condition}, label %{inside}, label %{after}", f"{inside}:"]
        yield
        self.lines += [f"br label %{after}", f"{after}:"]

    def either(
        self, condition: Lanes, if_true: Callable[[], list[Lanes]], if_false: Callable[[], list[Lanes]]
    ) -> list[Lanes]:
        """Only one of the two is run."""
        first, second, after = self._labels(3)
        self.lines += [f"br {condition}, label %{first}, label %{second}", f"{first}:"]
        results = [self.variable(value) for value in if_true()]
        self.lines += [f"br label %{after}", f"{second}:"]
        for result, value in zip(results, if_false(), strict=True):
            result.set(value)
        self.lines += [f"br label %{after}", f"{after}:"]
        return [result.get() for result in results]

    @contextmanager
    def as_long_as(self, condition: Callable[[], Lanes]) -> Iterator[None]:
        (top,) = self._labels(1)
        self.lines += [f"br label %{top}", f"{top}:"]
        inside, after = self._labels(2)
        self.lines += [f"br {condition()}, label %{inside}, label %{after}", f"{inside}:"]
        yield
        self.lines += [f"br label %{top}", f"{after}:"]

    def items(self, count: Lanes) -> Any:
        return self.counting(0, count)

    def _labels(self, count: int) -> list[str]:
        return [f"block{next(self._numbers)}" for _ in range(count)]


def type_of(kind: str, count: int) -> str:
    return kind if count == 1 else f"<{count} x {kind}>"
