"""`scalars` in Triton. Each lane of a warp takes its own item, and idles in the branches that only others take."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from difffx.render.kernels.scalars import FLOATS, Number, Update, Writer

_TYPES = {"float": "tl.float32", "double": "tl.float64", "i1": "tl.int1", "i32": "tl.int32", "i64": "tl.int64"}
_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "and": "&", "or": "|", "xor": "^", "shl": "<<", "ashr": ">>"}
_FUNCTIONS = {"fabs": "abs", "fmuladd": "fma"}
_NO_FRACTION = 1.5 * 2**52  # adding it rounds a double to a whole number
_COMPARISONS = {"slt": "<", "sle": "<=", "eq": "==", "ne": "!="}


class Thread(Number):
    code: Threads

    def __neg__(self) -> Thread:
        return self * -1

    def where(self, if_true: Thread | float, if_false: Thread | float) -> Thread:
        a, b = self.code.alike(if_true, if_false)
        return self.code.emit(a.kind, f"tl.where({self.name}, {a.name}, {b.name})")

    def to(self, kind: str) -> Thread:
        return self if kind == self.kind else self.code.emit(kind, f"{self.name}.to({_TYPES[kind]})")

    def viewed(self, kind: str) -> Thread:
        return self.code.emit(kind, f"{self.name}.to({_TYPES[kind]}, bitcast=True)")

    def at(self, offset: Thread | int, kind: str) -> Thread:
        return self.code.emit("ptr", f"{self.name} + {self.code.constant(offset, 'i64').name}")

    def load(self, kind: str) -> Thread:
        return self.code.emit(kind, f"tl.load({self.name}, mask={self.code.mask}, other=0)")

    def store(self, value: Thread) -> None:
        self.code.write(f"tl.store({self.name}, {value.name}, mask={self.code.mask})")

    def update(self, how: Update, value: Thread) -> Thread:
        arguments = f"{self.name}, {value.name}, mask={self.code.mask}"
        return self.code.emit(value.kind, f"tl.atomic_{how}({arguments}, sem='relaxed')")

    def claim(self, value: Thread) -> Thread:
        """Triton's has no mask, so an idle lane puts a 0 over a 0, and needs an address that is sound."""
        stored = Thread(self.code, "i1", self.code.mask).where(value, 0)
        zero = self.code.constant(0, value.kind)
        return self.code.emit(value.kind, f"tl.atomic_cas({self.name}, {zero.name}, {stored.name}, sem='relaxed')")


class _Variable(NamedTuple):
    held: Thread

    def get(self) -> Thread:
        return self.held.code.emit(self.held.kind, self.held.name)

    def set(self, value: Thread | float) -> None:
        code, name = self.held.code, self.held.name
        code.write(f"{name} = tl.where({code.mask}, {code.constant(value, self.held.kind).name}, {name})")


class Statements:
    """Without loops or branches, on values of any shape."""

    shape = "[]"

    def __init__(self) -> None:
        self.lines, self._depth, self._numbers = list[str](), 1, itertools.count()

    def write(self, line: str) -> None:
        self.lines.append("    " * self._depth + line)

    def emit(self, kind: str, expression: str) -> Thread:
        value = Thread(self, kind, f"v{next(self._numbers)}")
        self.write(f"{value.name} = {expression}")
        return value

    def constant(self, value: Thread | float, kind: str) -> Thread:
        if isinstance(value, Thread):
            return value
        literal = float(value) if kind in FLOATS else int(bool(value) if kind == "i1" else value)
        return self.emit(kind, f"tl.full({self.shape}, {literal!r}, {_TYPES[kind]})")

    def alike(self, *operands: Thread | float) -> list[Thread]:
        kind = next((operand.kind for operand in operands if isinstance(operand, Thread)), "float")
        return [self.constant(operand, kind) for operand in operands]

    def binary(self, operation: str, *operands: Thread | float) -> Thread:
        a, b = self.alike(*operands)
        if operation == "sdiv" and a.kind not in FLOATS:  # an idle lane may hold a 0
            return self.emit(a.kind, f"{a.name} // tl.maximum({b.name}, 1)")
        return self.emit(a.kind, f"{a.name} {_OPERATORS.get(operation, '/')} {b.name}")

    def compare(self, how: str, *operands: Thread | float) -> Thread:
        a, b = self.alike(*operands)
        return self.emit("i1", f"{a.name} {_COMPARISONS[how]} {b.name}")

    def call(self, function: str, *operands: Thread | float) -> Thread:
        """One of LLVM's own, by its name there."""
        given = self.alike(*operands)
        if function == "roundeven":
            return given[0] + _NO_FRACTION - _NO_FRACTION
        return self.emit(given[0].kind, f"tl.{_FUNCTIONS.get(function, function)}({', '.join(x.name for x in given)})")


class Threads(Statements, Writer):
    """The function `name`. Each `frame` has as many programs as the argument "programs" says, of LANES lanes each.

    Its other `arguments` are addresses and 64-bit words.
    """

    shape = "[LANES]"

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name, self.arguments = name, dict[str, Thread]()
        self._entry = list[str]()
        self.mask = self.constant(True, "i1").name
        self._programs, program = self.number("programs"), self.emit("i64", "tl.program_id(0) + lanes * 0")
        self.frame = program / self._programs
        self._first = self.emit("i64", f"{(program % self._programs).name} * LANES + lanes")

    def __str__(self) -> str:
        words = [name for name, value in self.arguments.items() if value.kind != "ptr"]
        parameters = [f"{name}: tl.int64" if name in words else name for name in self.arguments]
        head = [
            "import triton\nimport triton.language as tl\n",
            f"@triton.jit(do_not_specialize={[*self.arguments]})",
            f"def {self.name}({', '.join(parameters)}, LANES: tl.constexpr):",
            "    lanes = tl.arange(0, LANES).to(tl.int64)",
        ]
        return "\n".join([*head, *self._entry, *self.lines, ""])

    def number(self, name: str, kind: str = "i64") -> Thread:
        if name not in self.arguments:
            self.arguments[name] = Thread(self, kind, name if kind == "ptr" else f"{name}_lanes")
            if kind != "ptr":
                self._entry.append(f"    {name}_lanes = ({name} + lanes * 0).to({_TYPES[kind]}, bitcast=True)")
        return self.arguments[name]

    def variable(self, first: Thread) -> _Variable:
        return _Variable(self.emit(first.kind, first.name))

    @contextmanager
    def when(self, condition: Thread) -> Iterator[None]:
        with self._block("if", self.emit("i1", f"{self.mask} & {condition.name}")):
            yield

    @contextmanager
    def as_long_as(self, condition: Callable[[], Thread]) -> Iterator[None]:
        going = self.emit("i1", f"{self.mask} & {condition().name}")
        with self._block("while", going):
            yield
            self.write(f"{going.name} = {going.name} & {condition().name}")

    def items(self, count: Any) -> Any:
        return self.counting(self._first, count, self.emit("i64", f"{self._programs.name} * LANES"))

    @contextmanager
    def _block(self, keyword: str, mask: Thread) -> Iterator[None]:
        self.write(f"{keyword} tl.max({mask.name}.to(tl.int32)) > 0:")
        outer, self.mask, self._depth = self.mask, mask.name, self._depth + 1
        yield
        self.mask, self._depth = outer, self._depth - 1
