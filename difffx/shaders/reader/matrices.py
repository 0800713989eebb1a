"""Linear algebra that remembers its products, so that undoing a transform gives back the very value that went in.

A vertex function ends in clip space, and the renderer wants object space. This is how a vertex is seen not to move.
"""

from typing import Any

from difffx.shaders.reader.operators import convert, each
from difffx.shaders.reader.refusal import Unsupported
from difffx.shaders.reader.scalars import divide
from difffx.shaders.reader.types import Numeric, Typed, vector

Rows = list[list[Any]]
_Key = tuple[int, ...]


class Matrices:
    """In HLSL's terms. GLSL lists columns, so its `a * b` is `product(b, a)`."""

    def __init__(self) -> None:
        self._factors: dict[_Key, tuple[Typed, Typed]] = {}
        self._inverses: set[frozenset[_Key]] = set()

    def product(self, a: Typed, b: Typed) -> Typed:
        if not a.type.shape or not b.type.shape:
            return each(lambda x, y: x * y, a, b)
        if len(a.type.shape) == 2 and len(b.type.shape) == 1 and (undone := self._regrouped(a, b)):
            return undone
        left, right = (_rows(a), _rows(b) if len(b.type.shape) == 2 else [[part] for part in b.parts])
        if len(a.type.shape) == len(b.type.shape) == 2 and len(left[0]) != len(right):
            raise Unsupported(f"a {a.type} cannot multiply a {b.type}")
        parts = tuple(sum(x * y for x, y in zip(row, column)) for row in left for column in zip(*right))
        result = Typed(Numeric("float", a.type.shape[:-1] + b.type.shape[1:]), parts)
        if len(a.type.shape) == 2 and _key(result) not in (_key(a), _key(b)):
            self._factors.setdefault(_key(result), (a, b))
        return result

    def inverse(self, matrix: Typed) -> Typed:
        rows = _square(matrix)
        scale, span = divide(1.0, _determinant(rows)), range(len(rows))
        inverted = [[_cofactor(rows, j, i) * scale for j in span] for i in span]
        if [entry.constant for entry in rows[-1]] == [*[0] * span[-1], 1]:  # it is affine, and stays so
            inverted[-1] = rows[-1]
        result = Typed(matrix.type, tuple(entry for row in inverted for entry in row))
        self._inverses.add(frozenset({_key(matrix), _key(result)}))
        return result

    def _regrouped(self, matrix: Typed, point: Typed) -> Typed | None:
        if matrix.type.shape != point.type.shape * 2:
            return None
        applied, before = self._factors.get(_key(point), (None, None))
        if applied and frozenset({_key(matrix), _key(applied)}) in self._inverses:
            return before
        outer, inner = self._factors.get(_key(matrix), (None, None))
        return outer and inner and self.product(outer, self.product(inner, point))


def transposed(matrix: Typed) -> Typed:
    parts = tuple(part for column in zip(*_rows(matrix)) for part in column)
    return Typed(Numeric(matrix.type.base, matrix.type.shape[::-1]), parts)


def determinant(matrix: Typed) -> Typed:
    return vector([_determinant(_square(matrix))])


def from_diagonal(value: Typed, target: Numeric) -> Typed:
    """GLSL's matrix from a scalar, or from a matrix of another size."""
    tracer, given = value.only.tracer, _rows(value) if value.type.shape else []
    diagonal = tracer.one if given else convert(value, Numeric("float")).only
    places = [(i, j) for i in range(target.shape[0]) for j in range(target.shape[1])]
    parts = (
        given[i][j] if i < len(given) and j < len(given[i]) else diagonal if i == j else tracer.zero for i, j in places
    )
    return Typed(target, tuple(parts))


def _key(value: Typed) -> _Key:
    return tuple(part.index for part in value.parts)


def _rows(value: Typed) -> Rows:
    width = value.type.shape[-1]
    return [list(value.parts[start : start + width]) for start in range(0, len(value.parts), width)]


def _square(matrix: Typed) -> Rows:
    if len(matrix.type.shape) != 2 or len(set(matrix.type.shape)) != 1:
        raise Unsupported(f"a {matrix.type} is not a square matrix")
    return _rows(matrix)


def _cofactor(rows: Rows, i: int, j: int) -> Any:
    minor = _determinant([row[:j] + row[j + 1 :] for index, row in enumerate(rows) if index != i])
    return -minor if (i + j) % 2 else minor


def _determinant(rows: Rows) -> Any:
    return sum(entry * _cofactor(rows, 0, j) for j, entry in enumerate(rows[0])) if rows else 1.0
