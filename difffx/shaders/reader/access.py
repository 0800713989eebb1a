"""Parts of a value, to read or to write: members, swizzles and indices."""

import re
from typing import NamedTuple

from difffx.compiler.symbol import Symbol
from difffx.shaders.reader.operators import chosen, convert
from difffx.shaders.reader.refusal import Unsupported
from difffx.shaders.reader.types import INT, Numeric, Struct, Type, Typed, items

_SWIZZLES = ("xyzw", "rgba", "stpq")
_MATRIX_ENTRIES = re.compile(r"(_m[0-3]{2})+|(_[1-4]{2})+")


class Selection(NamedTuple):
    """The positions of a whole value's parts. An index that varies gives several `options`, each with its condition."""

    type: Type
    options: list[tuple[Symbol, list[int]]]

    @classmethod
    def whole(cls, of: Type, always: Symbol) -> Selection:
        return cls(of, [(always, list(range(of.size)))])

    def read(self, whole: Typed) -> Typed:
        values = [Typed(self.type, tuple(whole.parts[place] for place in places)) for _, places in self.options]
        result = values.pop()
        for (condition, _), value in zip(self.options, values):
            result = chosen(condition, value, result)
        return result

    def written(self, whole: Typed, value: Typed) -> Typed:
        parts = list(whole.parts)
        for condition, places in self.options:
            old = Typed(self.type, tuple(parts[place] for place in places))
            for place, part in zip(places, (value if condition.constant else chosen(condition, value, old)).parts):
                parts[place] = part
        return Typed(whole.type, tuple(parts))

    def member(self, name: str) -> Selection:
        kind, picked = _member(self.type, name)
        return Selection(kind, [(condition, [places[i] for i in picked]) for condition, places in self.options])

    def item(self, index: Typed) -> Selection:
        """One out of range picks the nearest item: it may stand where a condition keeps it from mattering."""
        if (found := items(self.type)) is None:
            raise Unsupported(f"a {self.type} cannot be indexed")
        (kind, count), number = found, convert(index, INT).only
        within = number.clamp(0.0, count - 1.0)
        numbers = range(count) if number.constant is None else [int(within.constant)]
        options = [
            (condition * (within == n).float(), places[n * kind.size : (n + 1) * kind.size])
            for condition, places in self.options
            for n in numbers
        ]
        return Selection(kind, options)


def member_of(value: Typed, name: str) -> Typed:
    kind, picked = _member(value.type, name)
    return Typed(kind, tuple(value.parts[place] for place in picked))


def _member(of: Type, name: str) -> tuple[Type, list[int]]:
    picked: list[int] = []
    if isinstance(of, Struct):
        start = 0
        for field in of.fields:
            if field.name == name:
                return field.type, list(range(start, start + field.type.size))
            start += field.type.size
    elif isinstance(of, Numeric) and len(of.shape) == 2 and _MATRIX_ENTRIES.fullmatch(name):
        first = int("m" not in name)
        picked = [(int(i) - first) * of.shape[1] + int(j) - first for i, j in re.findall(r"(\d)(\d)", name)]
    elif isinstance(of, Numeric):
        picked = next(([s.index(letter) for letter in name] for s in _SWIZZLES if set(name) <= set(s)), [])
    if not isinstance(of, Numeric) or not picked or max(picked) >= of.size:
        raise Unsupported(f"a {of} has no .{name}")
    return Numeric(of.base, (len(picked),) if len(picked) > 1 else ()), picked
