"""The languages' own functions of numbers, under the names of both. Those of textures are in `preludes/`."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from difffx.compiler.symbol import Symbol
from difffx.language.intrinsics import at_least, at_most, lerp, saturate, select, sigmoid, where
from difffx.shaders.reader.matrices import determinant, transposed
from difffx.shaders.reader.operators import as_conditions, binary, common_type, convert, each, unary
from difffx.shaders.reader.scalars import (
    divide,
    exponential,
    logarithm,
    marked,
    modulo,
    power,
    root,
    truncated,
    two_to_the,
)
from difffx.shaders.reader.types import Numeric, Typed, vector

Builtin = Callable[..., Typed]


def _cosine_of(sine: Symbol) -> Symbol:
    return root(1 - sine * sine)


def _sign(x: Symbol) -> Symbol:
    return marked("less", 0.0, x) - marked("less", x, 0.0)


def _smoothstep(low: Symbol, high: Symbol, x: Symbol) -> Symbol:
    return marked("less", low, x) if low is high else marked("smoothstep", low, high, x)


def _clamp(x: Symbol, low: Symbol, high: Symbol) -> Symbol:
    return saturate(x) if (low.constant, high.constant) == (0, 1) else at_most(at_least(x, low), high)


def decoded(x: Symbol) -> Symbol:
    """From sRGB to linear light."""
    return where(x <= 0.04045, x / 12.92, ((at_least(x, 0.04045) + 0.055) / 1.055) ** 2.4)


def _encoded(x: Symbol) -> Symbol:
    return where(x <= 0.0031308, x * 12.92, 1.055 * at_least(x, 0.0031308) ** (1 / 2.4) - 0.055)


def _slope(name: str) -> Callable[[Symbol], Symbol]:
    return lambda x: x.tracer.apply(name, x)


_ON_FLOATS: dict[str, Callable[..., Any]] = {
    "sin": lambda x: x.sin(),
    "cos": lambda x: x.cos(),
    "tan": lambda x: divide(x.sin(), x.cos()),
    "asin": lambda x: x.atan2(_cosine_of(x)),
    "acos": lambda x: _cosine_of(x).atan2(x),
    "atan atan2": lambda y, x=1.0: y.atan2(x),
    "sinh": lambda x: 0.5 * (exponential(x) - exponential(-x)),
    "cosh": lambda x: 0.5 * (exponential(x) + exponential(-x)),
    "tanh": lambda x: 2 * sigmoid(2 * x) - 1,
    "asinh": lambda x: logarithm(x + root(x * x + 1)),
    "acosh": lambda x: logarithm(x + root(x * x - 1)),
    "atanh": lambda x: 0.5 * logarithm(divide(1 + x, 1 - x)),
    "radians": lambda x: x * (math.pi / 180),
    "degrees": lambda x: x * (180 / math.pi),
    "pow": power,
    "exp": exponential,
    "exp2": two_to_the,
    "ldexp": lambda x, exponent: x * two_to_the(exponent),
    "log": logarithm,
    "log2": lambda x: logarithm(x) / math.log(2),
    "log10": lambda x: logarithm(x) / math.log(10),
    "sqrt": root,
    "rsqrt inversesqrt": lambda x: divide(1.0, root(x)),
    "rcp": lambda x: divide(1.0, x),
    "floor": lambda x: marked("floor", x),
    "ceil": lambda x: -marked("floor", -x),
    "round roundEven": lambda x: marked("round", x),
    "trunc": truncated,
    "frac fract": lambda x: marked("frac", x),
    "mod": modulo,
    "fmod": lambda x, y: x - y * truncated(divide(x, y)),
    "step": lambda edge, x: marked("less_equal", edge, x),
    "smoothstep": _smoothstep,
    "saturate": lambda x: saturate(x),
    "lerp": lambda start, end, weight: lerp(start, end, weight),
    "mad fma": lambda a, b, c: a * b + c,
    "ddx ddx_fine ddx_coarse dFdx dFdxFine dFdxCoarse": _slope("ddx"),
    "ddy ddy_fine ddy_coarse dFdy dFdyFine dFdyCoarse": _slope("ddy"),
    "fwidth fwidthFine fwidthCoarse": lambda x: abs(_slope("ddx")(x)) + abs(_slope("ddy")(x)),
    "matrixCompMult": operator.mul,
    "dx_decoded": decoded,
    "dx_encoded": _encoded,
}
# These keep whole numbers whole.
_ON_NUMBERS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "sign": _sign,
    "min": lambda a, b: a.minimum(b),
    "max": lambda a, b: a.maximum(b),
    "clamp": _clamp,
}
_COMPARING = {
    "lessThan": "<",
    "lessThanEqual": "<=",
    "greaterThan": ">",
    "greaterThanEqual": ">=",
    "equal": "==",
    "notEqual": "!=",
}


def _dot(a: Typed, b: Typed) -> Typed:
    return vector([sum(each(operator.mul, a, b).parts)])


def _length(a: Typed) -> Typed:
    return each(abs, a) if a.type.size == 1 else vector([_dot(a, a).only.sqrt()])


def _normalize(a: Typed) -> Typed:
    scale = divide(1.0, _length(a).only)
    return each(lambda x: x * scale, a)


def _cross(a: Typed, b: Typed) -> Typed:
    (ax, ay, az), (bx, by, bz) = (convert(value, Numeric("float", (3,))).parts for value in (a, b))
    return vector([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx])


def _reflect(incident: Typed, normal: Typed) -> Typed:
    twice = 2 * _dot(normal, incident).only
    return each(lambda i, n: i - twice * n, incident, normal)


def _refract(incident: Typed, normal: Typed, ratio: Typed) -> Typed:
    along, eta = _dot(normal, incident).only, ratio.only
    left = 1 - eta * eta * (1 - along * along)
    passes = marked("less_equal", 0.0, left)
    return each(lambda i, n: passes * (eta * i - (eta * along + root(left)) * n), incident, normal)


def _faceforward(normal: Typed, incident: Typed, reference: Typed) -> Typed:
    faces = marked("less", _dot(reference, incident).only, 0.0)
    return each(lambda n: select(faces, n, -n), normal)


def _mix(start: Typed, end: Typed, weight: Typed) -> Typed:
    if common_type([weight]).base == "bool":
        return each(lambda a, b, condition: select(condition, b, a), start, end, weight, least="bool")
    return each(lerp, start, end, weight)


def _outer_product(column: Typed, row: Typed) -> Typed:
    parts = tuple(r * c for r in row.parts for c in column.parts)
    return Typed(Numeric("float", (len(row.parts), len(column.parts))), parts)


def _never(value: Typed) -> Typed:
    return each(lambda x: 0.0, value, gives="bool")


BUILTINS: dict[str, Builtin] = {
    **{name: functools.partial(each, f) for names, f in _ON_FLOATS.items() for name in names.split()},
    **{name: functools.partial(each, f, least="int") for name, f in _ON_NUMBERS.items()},
    **{name: functools.partial(binary, sign) for name, sign in _COMPARING.items()},
    "dot": _dot,
    "length": _length,
    "distance": lambda a, b: _length(each(operator.sub, a, b)),
    "normalize": _normalize,
    "cross": _cross,
    "reflect": _reflect,
    "refract": _refract,
    "faceforward": _faceforward,
    "mix": _mix,
    "transpose": transposed,
    "determinant": determinant,
    "outerProduct": _outer_product,
    "not": functools.partial(unary, "!"),
    "any": lambda value: vector([value.only.tracer.some(as_conditions(value).parts)], "bool"),
    "all": lambda value: vector([value.only.tracer.every(as_conditions(value).parts)], "bool"),
    "isnan": _never,
    "isinf": _never,
}
