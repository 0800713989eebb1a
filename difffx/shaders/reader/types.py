"""A shader's types, and its values. Every value is flat: its scalars, in the order in which they are indexed."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple


@dataclass(frozen=True)
class Numeric:
    """`base` is "bool", "int" or "float". A matrix is a list of vectors: rows in HLSL, and columns in GLSL."""

    base: str
    shape: tuple[int, ...] = ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        return self.base + "x".join(map(str, self.shape))


@dataclass(frozen=True)
class Array:
    element: Type
    length: int

    @property
    def size(self) -> int:
        return self.element.size * self.length

    def __str__(self) -> str:
        return f"{self.element}[{self.length}]"


class Field(NamedTuple):
    name: str
    type: Type
    semantic: str = ""


@dataclass(frozen=True)
class Struct:
    name: str
    fields: tuple[Field, ...]

    @property
    def size(self) -> int:
        return sum(field.type.size for field in self.fields)

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Opaque:
    """A texture, a sampler or a string, whose one part is its name or text."""

    name: str
    size = 1

    def __str__(self) -> str:
        return self.name


Type = Numeric | Array | Struct | Opaque

BOOL, INT, FLOAT = Numeric("bool"), Numeric("int"), Numeric("float")
VOID, STRING = Opaque("void"), Opaque("string")


@dataclass(frozen=True, eq=False)
class Typed:
    """Numeric parts are scalar symbols. A bool is a condition: 0 or 1, and between the two once relaxed."""

    type: Any
    parts: tuple[Any, ...]

    @property
    def only(self) -> Any:
        return self.parts[0]

    def is_same(self, other: Typed) -> bool:
        """As far as the shorter goes."""
        return all(ours is theirs for ours, theirs in zip(self.parts, other.parts))


NOTHING = Typed(VOID, ("",))


def vector(parts: Any, base: str = "float") -> Typed:
    """Or a scalar, of one part."""
    parts = tuple(parts)
    return Typed(Numeric(base, (len(parts),) if len(parts) > 1 else ()), parts)


def scalar_types(of: Type) -> list[Type]:
    """That of each part."""
    if isinstance(of, Struct):
        return [scalar for field in of.fields for scalar in scalar_types(field.type)]
    if isinstance(of, Array):
        return scalar_types(of.element) * of.length
    return [Numeric(of.base)] * of.size if isinstance(of, Numeric) else [of]


def items(of: Type) -> tuple[Type, int] | None:
    """What an index picks, and of how many."""
    if isinstance(of, Array):
        return of.element, of.length
    return (Numeric(of.base, of.shape[1:]), of.shape[0]) if isinstance(of, Numeric) and of.shape else None
