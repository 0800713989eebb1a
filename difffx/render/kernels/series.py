"""The sine as a series in the precision of its argument, for both languages, and what other series share with it."""

import math
from fractions import Fraction

import numpy as np

from difffx.render.kernels.scalars import Number

_PI = Fraction("3.14159265358979323846264338327950288419716939937510")


def polynomial[N: Number](x: N, coefficients: list[float]) -> N:
    total = x.code.constant(coefficients[-1], x.kind)
    for coefficient in coefficients[-2::-1]:
        total = x.code.call("fmuladd", total, x, coefficient)
    return total


def terms(x: Number, of_floats: int, of_doubles: int) -> range:
    return range(of_floats if x.kind == "float" else of_doubles)


def less[N: Number](x: N, times: N, unit: Fraction) -> N:
    """`x - times * unit`, with the unit in two parts, since the difference is far smaller than either."""
    high = float(np.float32(unit)) if x.kind == "float" else float(unit)
    return x.code.call("fma", times, -float(unit - Fraction(high)), x.code.call("fma", times, -high, x))


def nearest[N: Number](x: N) -> N:
    return x.code.call("roundeven", x)


def clamped[N: Number](x: N, low: float, high: float) -> N:
    """In this form each choice is one instruction, and NaN stays."""
    lowered = (x > high).where(high, x)
    return (lowered < low).where(low, lowered)


def wave[N: Number](x: N, lead: float) -> N:
    """The sine of an angle that is `lead` half turns on."""
    halves = nearest(x.code.call("fmuladd", x, 1 / math.pi, lead))
    angle = clamped(less(x, halves - lead if lead else halves, _PI), -2, 2)
    sine = angle * polynomial(angle * angle, [(-1) ** n / math.factorial(2 * n + 1) for n in terms(x, 6, 10)])
    return (nearest(halves * 0.5) * 2).equals(halves).where(sine, -sine)
