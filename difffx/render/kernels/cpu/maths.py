"""The primitives of a lowered program, on lanes.

An elementary function is a series in the precision of its argument. In doubles it rounds to the same float as the
portable tier's, which is what a hash or a comparison needs. In floats it is a few last bits off, and takes fewer terms.
"""

import math
import operator
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from difffx.render.kernels.cpu.lanes import Lanes, Operand
from difffx.render.kernels.series import clamped, less, nearest, polynomial, terms, wave

_LOG_2 = Fraction("0.69314718055994530941723212145817656807550013436026")
_FLATTEST = 40  # halvings: a sigmoid ends here, so that products of them do not go subnormal
# Within 2e-7 of 2**x around 0, with two terms fewer than the series takes.
_TWO_TO_THE = np.polynomial.Chebyshev.interpolate(np.exp2, 5, (-0.5, 0.5)).convert(kind=np.polynomial.Polynomial).coef


def _two_to_the(whole: Lanes) -> Lanes:
    """Adding a power of two leaves a whole number in the last bits, from where it is shifted into the exponent."""
    integers, digits, bias = ("i32", 23, 127) if whole.kind == "float" else ("i64", 52, 1023)
    return ((whole + (2**digits + bias)).viewed(integers) << digits).viewed(whole.kind)


def _exp(x: Lanes) -> Lanes:
    x = clamped(x.to("double"), -120, 120)
    whole = nearest(x * (1 / math.log(2)))
    return polynomial(less(x, whole, _LOG_2), [1 / math.factorial(n) for n in range(13)]) * _two_to_the(whole)


def _log(x: Lanes) -> Lanes:
    x = x.to("double")
    # The whole power of two that leaves it between 0.71 and 1.41.
    exponent = (x.viewed("i64") - int(np.float64(math.sqrt(0.5)).view(np.int64))) >> 52
    rest = (x.viewed("i64") - (exponent << 52)).viewed("double")
    ratio = (rest - 1) / (rest + 1)
    series = ratio * polynomial(ratio * ratio, [2 / (2 * n + 1) for n in range(10)])
    usual = x.code.call("fmuladd", exponent.to("i32").to("double"), math.log(2), series)
    return (x > 0).where((x < math.inf).where(usual, x), x.equals(0).where(-math.inf, x * 0 + math.nan))


def _power(base: Lanes, exponent: Lanes) -> Lanes:
    """Of a positive base: `lower` has dealt with the others."""
    is_one = exponent.equals(0) | base.equals(1)
    return is_one.where(1.0, _exp(exponent.to("double") * _log(base)))


def _atan2(y: Lanes, x: Lanes) -> Lanes:
    is_steep = abs(x) < abs(y)
    small, large = is_steep.where(abs(x), abs(y)), is_steep.where(abs(y), abs(x))
    # The series is about 0 or about an eighth of a turn, whichever is nearer.
    is_far = small > large * math.tan(math.pi / 8)
    ratio = is_far.where(small - large, small) / is_far.where(small + large, large)
    angle = ratio * polynomial(ratio * ratio, [(-1) ** n / (2 * n + 1) for n in terms(x, 8, 18)])
    angle = is_far.where(angle + math.pi / 4, angle)
    angle = is_steep.where(math.pi / 2 - angle, angle)
    return x.code.call("copysign", (x < 0).where(math.pi - angle, angle), y)


def _logistic(x: Lanes) -> Lanes:
    power = clamped(computed("mul", [x, x.code.constant(-1 / math.log(2))], exactly=False), -_FLATTEST, _FLATTEST)
    whole = nearest(power)
    return 1 / x.code.call("fmuladd", polynomial(power - whole, [1.0, *_TWO_TO_THE[1:]]), _two_to_the(whole), 1)


def _extreme(a: Lanes, b: Lanes, second_wins: Lanes) -> Lanes:
    return (second_wins | b.differs(b)).where(b, a)


_ELEMENTARY: dict[str, Callable[..., Lanes]] = {
    "sin": lambda x: wave(x, 0),
    "cos": lambda x: wave(x, 0.5),
    "atan2": _atan2,
}
_OTHERS: dict[str, Callable[..., Lanes]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs", "lt", "le")},
    "div": operator.truediv,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "eq": Lanes.equals,
    "where": Lanes.where,
    "float": lambda condition: condition.where(1.0, 0.0),
    "detach": lambda x: x,
    "frozen": lambda x: x,
    "floor": lambda x: x.code.call("floor", x),
    "sqrt": lambda x: x.code.call("sqrt", x),
    "exp": lambda x: _exp(x).to("float"),
    "log": lambda x: _log(x).to("float"),
    "pow": lambda base, exponent: _power(base, exponent).to("float"),
    "logistic": _logistic,
    "saturate": lambda x: clamped(x, 0, 1),
    "max": lambda a, b: _extreme(a, b, a < b),
    "min": lambda a, b: _extreme(a, b, a > b),
}


def computed(operation: str, arguments: list[Lanes], *, exactly: bool) -> Lanes:
    """Unless `exactly`, its last bits may differ from the portable tier's."""
    code = arguments[0].code
    code.is_loose = not exactly and operation in ("add", "sub", "mul")
    if operation in _ELEMENTARY:
        result = _ELEMENTARY[operation](*(x.to("double" if exactly else "float") for x in arguments)).to("float")
    else:
        result = _OTHERS[operation](*arguments)
    code.is_loose = False
    return result


def smaller(a: Lanes, b: Operand) -> Lanes:
    return a.code.call("smin", a, b)


def larger(a: Lanes, b: Operand) -> Lanes:
    return a.code.call("smax", a, b)
