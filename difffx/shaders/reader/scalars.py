"""The scalar operations that imported code comes down to.

Constants are folded in float32, as a GPU would count a loop. Nothing gives NaN, since the side of a branch that is not
taken has gradients too. Where a language leaves a result undefined, it is the one that a screen would show for NaN.
"""

import math
import numbers
from collections.abc import Iterable

import numpy as np

from difffx.compiler.operations import MARKED, PRIMITIVES
from difffx.compiler.symbol import Symbol
from difffx.compiler.tracer import Tracer
from difffx.language.intrinsics import DEFINITIONS, at_least, at_most, where
from difffx.language.soft import Soft
from difffx.language.stages import Source
from difffx.language.vec import Value
from difffx.shaders.reader.refusal import Unsupported

MOST_STEPS = 100_000
LARGEST_WHOLE = 2**24  # that float32 holds exactly

_NEARLY_ZERO = 1e-18  # whose reciprocal can still be squared
_LARGEST_POWER = 80.0  # of e, within float32
_MOST_FACTORS = 8  # of a whole power that is multiplied out
_HIGHEST_DEGREE = 24  # of a product that is trusted not to overflow
_WITHIN_ONE = {"sin", "cos", "saturate", "float", "sample", "sample_level", *MARKED} - {"soft_floor", "soft_round"}
_LARGEST = float(np.finfo(np.float32).max)
_SIZES = (Source("scene", "screen"), Source("scene", "viewport"))
_EXACT = Soft(0.0)


class Scalars(Tracer):
    """Every decision on floats is marked here. The `marking` pass then chooses which of them relax."""

    def __init__(self) -> None:
        super().__init__(keeps_vectors=True)
        self._degrees: list[int] = []
        self.zero, self.one = self.number(0.0), self.number(1.0)

    def number(self, value: Value) -> Symbol:
        if isinstance(value, Symbol) or not isinstance(value, numbers.Real):
            return super().number(value)
        return self.record("constant", (), float(np.float32(min(max(float(value), -_LARGEST), _LARGEST))))

    def apply(self, operation: str, *args: Value) -> Value:
        if len(self.steps) > MOST_STEPS:
            raise Unsupported(f"with its loops unrolled, it is past the limit of {MOST_STEPS:,} operations")
        symbols = [arg if isinstance(arg, Symbol) else self.number(arg) for arg in args]
        if operation not in PRIMITIVES and all(symbol.constant is not None for symbol in symbols):
            if operation in MARKED:
                return getattr(_EXACT, MARKED[operation])(*symbols)
            return DEFINITIONS[operation](*symbols) if operation in DEFINITIONS else self.zero
        simpler = self._simpler(operation, symbols)
        if simpler is not None:
            return self.number(simpler)
        result = super().apply(operation, *symbols)
        # A fractal's orbit goes on after its `break`, and infinity there would spoil the gradient of the rest.
        if operation == "mul" and self._degree(result) > _HIGHEST_DEGREE:
            return at_least(at_most(result, 1 / _NEARLY_ZERO), -1 / _NEARLY_ZERO)
        return result

    def _degree(self, result: Symbol) -> int:
        """As a polynomial of values of ordinary size. A quotient may be huge, and counts for several."""
        for operation, arguments, _, _ in self.steps[len(self._degrees) :]:
            degrees = [self._degrees[argument] for argument in arguments]
            if operation == "mul" or (operation == "div" and self.steps[arguments[1]].operation == "where"):
                self._degrees.append(
                    min(sum(degrees) + _HIGHEST_DEGREE // 2 * (operation == "div"), 2 * _HIGHEST_DEGREE)
                )
            else:
                self._degrees.append(0 if operation in _WITHIN_ONE else max(degrees, default=operation == "input"))
        return self._degrees[result.index]

    def _simpler(self, operation: str, args: list[Symbol]) -> Value:
        """Matrices are mostly 0 and 1, and what a zero hides must not count as read."""
        first, last = args[0], args[-1]
        match operation, first.constant, last.constant:
            case ("mul", 0, _) | ("mul", _, 0):
                return 0.0
            case ("mul", -1, None) | ("sub", 0, None):
                return -last
            case "mul", None, -1:
                return -first
            case "sub", None, None if first is last:
                return 0.0
            case "neg", None, _ if first.step.operation == "neg":
                return first.arguments[0]
            case "sub", 1, None if last.step.operation == "sub" and last.arguments[0].constant == 1:
                return last.arguments[1]
            case "select", float(condition), _:
                return args[1] if condition else last
            case "select", _, _ if args[1] is last:
                return last
            case "select", _, 0:
                return first * args[1]
            case "select", _, _ if args[1].constant == 0:
                return (1 - first) * last
            case "lerp", _, 0 | 1:
                return args[int(last.constant or 0)]
            case "lerp", _, _ if _is_decision(last):  # a + (b - a) may miss b by a bit, and be compared with it
                return self.apply("select", last, args[1], first)
        return None

    def every(self, conditions: Iterable[Symbol]) -> Symbol:
        return math.prod({condition.index: condition for condition in conditions}.values(), start=self.one)

    def some(self, conditions: Iterable[Symbol]) -> Symbol:
        return 1 - self.every(1 - condition for condition in conditions)


def _is_decision(weight: Symbol) -> bool:
    if weight.step.operation == "mul":
        return all(map(_is_decision, weight.arguments))
    return weight.step.operation in ("soft_less", "soft_less_equal")


def marked(method: str, *args: Value) -> Symbol:
    return next(arg for arg in args if isinstance(arg, Symbol)).tracer.apply(f"soft_{method}", *args)


def divide(a: Value, b: Symbol) -> Symbol:
    factors = a.arguments if isinstance(a, Symbol) and a.step.operation == "mul" else []
    for factor, other in zip(factors, factors[::-1]):
        if factor is b and b.constant is None:  # as when a projection is undone
            return other
    if isinstance(a, Symbol) and a.constant == 0:
        return a
    source = (b.arguments[0] if b.step.operation == "swizzle" else b).step.detail
    is_size = isinstance(source, Source) and (source.group == "size" or source in _SIZES)
    return a / (b if is_size else where(b == 0, _NEARLY_ZERO, b))


def truncated(x: Symbol, *, relaxed: bool = True) -> Symbol:
    below = marked("floor", x) if relaxed else x.floor()
    return where((below < 0) & (below != x), below + 1, below)


def modulo(x: Symbol, y: Symbol) -> Symbol:
    return marked("frac", x) if y.constant == 1 else x - y * marked("floor", divide(x, y))


def power(base: Symbol, exponent: Symbol) -> Symbol:
    if exponent.constant in range(1, _MOST_FACTORS + 1):
        return math.prod([base] * int(exponent.constant or 0), start=base.tracer.one)
    is_negative = exponent.constant is None or exponent.constant < 0
    raised = at_least(base, 0.0) ** exponent
    return at_most(raised, 1 / _NEARLY_ZERO) if is_negative else raised


def root(x: Symbol) -> Symbol:
    return at_least(x, 0.0).sqrt()


def logarithm(x: Symbol) -> Symbol:
    return at_least(x, _NEARLY_ZERO**2).log()


def exponential(x: Symbol) -> Symbol:
    return at_most(x, _LARGEST_POWER).exp()


def two_to_the(x: Symbol) -> Symbol:
    return 2.0 ** at_most(x, _LARGEST_POWER / math.log(2))  # which is exact for whole numbers
