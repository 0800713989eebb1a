"""Conversions and operators on typed values."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from difffx.compiler.symbol import Symbol
from difffx.language.intrinsics import saturate, select
from difffx.shaders.reader.refusal import Unsupported
from difffx.shaders.reader.scalars import LARGEST_WHOLE, divide, marked, truncated
from difffx.shaders.reader.types import BOOL, Numeric, Opaque, Type, Typed, scalar_types

_RANKS = ("bool", "int", "float")
# Of an overload's argument, so that any change of shape outweighs all changes of base.
_BASE_COST, SPREAD_COST, _CUT_COST = 1, 100, 10_000
_BITWISE = {"&": operator.and_, "|": operator.or_, "^": operator.xor, "<<": operator.lshift, ">>": operator.rshift}


def conversion_cost(source: Type, target: Type) -> int | None:
    """None where there is no implicit one."""
    if isinstance(source, Opaque) and isinstance(target, Opaque):
        return 0
    if not isinstance(source, Numeric) or not isinstance(target, Numeric):
        return 0 if str(source) == str(target) else None
    if _picked(source, target.shape) is None:
        return None
    reshaping = 0 if source.shape == target.shape else _CUT_COST if source.shape else SPREAD_COST
    return reshaping + _BASE_COST * (source.base != target.base)


def convert(value: Typed, target: Type, *, explicit: bool = False) -> Typed:
    source = value.type
    if source == target or (isinstance(source, Opaque) and isinstance(target, Opaque) and source.name != "void"):
        return value
    if isinstance(source, Numeric) and isinstance(target, Numeric):
        if (picked := _picked(source, target.shape)) is not None:
            return Typed(target, tuple(_as_base(value.parts[index], source.base, target.base) for index in picked))
    elif explicit and not isinstance(source, Opaque) and source.size == 1:
        return assembled([value] * target.size, target)
    elif explicit or str(source) == str(target):
        return assembled([value], target)
    raise Unsupported(f"a {source} cannot become a {target}")


def assembled(values: Sequence[Typed], target: Type) -> Typed:
    """From all their scalars in turn, of which the last value may have some to spare."""
    given = [pair for value in values for pair in zip(value.parts, scalar_types(value.type))]
    if len(given) < target.size or (values and len(given) - len(values[-1].parts) >= max(target.size, 1)):
        raise Unsupported(f"a {target} has {target.size} components, and {len(given)} are given")
    parts = (convert(Typed(kind, (part,)), wanted).only for (part, kind), wanted in zip(given, scalar_types(target)))
    return Typed(target, tuple(parts))


def common_type(values: Sequence[Typed], least: str = "bool") -> Numeric:
    """A scalar is spread, and as in HLSL a longer vector is cut."""
    for value in values:
        if not isinstance(value.type, Numeric):
            raise Unsupported(f"there is no arithmetic on a {value.type}")
    base = max([least, *(value.type.base for value in values)], key=_RANKS.index)
    return Numeric(base, min((value.type.shape for value in values if value.type.shape), default=()))


def each(function: Callable[..., Any], *values: Typed, least: str = "float", gives: str | None = None) -> Typed:
    """A function of scalars, on each component."""
    common = common_type(values, least)
    results = map(function, *(convert(value, common).parts for value in values))
    return Typed(Numeric(gives or common.base, common.shape), tuple(map(values[0].only.tracer.number, results)))


def chosen(condition: Symbol, if_true: Typed, if_false: Typed) -> Typed:
    """Of two values of one type."""
    if isinstance(if_true.type, Opaque) and if_true.only != if_false.only:
        raise Unsupported("which texture is read cannot depend on a condition")
    pairs = zip(if_true.parts, if_false.parts)
    return Typed(if_true.type, tuple(a if a is b or isinstance(a, str) else select(condition, a, b) for a, b in pairs))


def unary(sign: str, value: Typed) -> Typed:
    if sign == "!":
        return each(lambda x: 1 - x, as_conditions(value), least="bool")
    return each({"+": lambda x: x, "-": operator.neg, "~": lambda x: -1 - x}[sign], value, least="int")


def binary(sign: str, left: Typed, right: Typed) -> Typed:
    """Component by component."""
    base = common_type([left, right]).base
    if sign in ("&&", "||", "^^") or (base == "bool" and sign in ("&", "|", "^", "==", "!=")):
        return each(_LOGIC[sign], as_conditions(left), as_conditions(right), least="bool")
    if sign in _COMPARISONS:
        hard, soft = _COMPARISONS[sign]
        return each(soft if base == "float" else hard, left, right, least="int", gives="bool")
    if sign in _BITWISE:
        return each(lambda a, b: _bitwise(sign, a, b), left, right, least="int")
    if sign in "/%":
        return each(lambda a, b: _divided(sign, a, b, base == "float"), left, right, least="int")
    return each({"+": operator.add, "-": operator.sub, "*": operator.mul}[sign], left, right, least="int")


def all_equal(left: Typed, right: Typed) -> Typed:
    """GLSL's `==`, on any type."""
    if left.type.size != right.type.size:
        raise Unsupported(f"a {left.type} cannot be compared with a {right.type}")
    scalars = ([Typed(kind, (part,)) for part, kind in zip(v.parts, scalar_types(v.type))] for v in (left, right))
    return Typed(BOOL, (left.only.tracer.every(binary("==", a, b).only for a, b in zip(*scalars)),))


def clamped(colour: Typed) -> Typed:
    """As a frame buffer takes it."""
    return each(saturate, colour)


def as_conditions(value: Typed) -> Typed:
    return convert(value, Numeric("bool", common_type([value]).shape))


def _picked(source: Numeric, shape: tuple[int, ...]) -> Sequence[int] | None:
    size = Numeric(source.base, shape).size
    if source.size == 1:
        return [0] * size
    if len(source.shape) == len(shape) == 2:
        fits = all(wanted <= had for wanted, had in zip(shape, source.shape))
        return [i * source.shape[1] + j for i in range(shape[0]) for j in range(shape[1])] if fits else None
    return range(size) if size == source.size or (size < source.size and len(shape) < 2) else None


def _as_base(x: Symbol, source: str, target: str) -> Symbol:
    if target == "bool" and source != "bool":
        return x.tracer.number(x != 0)
    return truncated(x) if (source, target) == ("float", "int") else x


def _divided(sign: str, a: Symbol, b: Symbol, is_float: bool) -> Symbol:
    if sign == "/" and is_float:
        return divide(a, b)
    quotient = truncated(divide(a, b), relaxed=is_float)
    return quotient if sign == "/" else a - b * quotient


def _bitwise(sign: str, a: Symbol, b: Symbol) -> Any:
    """On values that vary, only what arithmetic can do: shifts, and masks."""
    if (
        a.constant is not None
        and b.constant is not None
        and 0 <= b.constant < (32 if sign in "<<>>" else LARGEST_WHOLE)
    ):
        if abs(result := _BITWISE[sign](int(a.constant), int(b.constant))) <= LARGEST_WHOLE:
            return result
    elif sign == ">>":
        return (a / 2.0**b).floor()
    elif sign == "<<" and (a.constant == 1 or (b.constant or 0) in range(1, 9)):
        return a * 2.0**b
    elif sign == "&" and (mask := b.constant if a.constant is None else a.constant) is not None and mask >= 0:
        x = a if a.constant is None else b
        bits = [2**place for place in range(int(mask).bit_length()) if int(mask) >> place & 1]
        return sum(x % (2 * bit) - x % bit for bit in bits)
    raise Unsupported(f"the operator {sign} needs 32-bit integers here, and there are only floats")


def _differ(a: Symbol, b: Symbol) -> Symbol:
    return a * (1 - b) + (1 - a) * b


_LOGIC: dict[str, Callable[[Symbol, Symbol], Symbol]] = {
    **dict.fromkeys(("&&", "&"), operator.mul),
    **dict.fromkeys(("||", "|"), lambda a, b: a.tracer.some([a, b])),
    **dict.fromkeys(("^^", "^", "!="), _differ),
    "==": lambda a, b: 1 - _differ(a, b),
}
# Between whole numbers, and between floats.
_COMPARISONS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "<": (operator.lt, lambda a, b: marked("less", a, b)),
    ">": (operator.gt, lambda a, b: marked("less", b, a)),
    "<=": (operator.le, lambda a, b: marked("less_equal", a, b)),
    ">=": (operator.ge, lambda a, b: marked("less_equal", b, a)),
    "==": (operator.eq, operator.eq),
    "!=": (operator.ne, operator.ne),
}
