"""The tables in which one frame's visibility is worked out, as a kernel sees them."""

from typing import Any, NamedTuple

import torch

from difffx.errors import MAX_LAYERS
from difffx.render.kernels.scalars import FLOATS, Number, Update, Writer


class Layout(NamedTuple):
    """A table has `width` numbers in each of as many rows as the size of the name `rows`."""

    kind: str
    width: int
    rows: str
    starts_empty: bool = False


# The `tally` counts these. Those that are sizes too may be counted past their size, and the work is then done again.
COUNTS = ("fragments", "pieces", "pairs", "ramps", "entries", "points", "longest", "deepest", "strays")

TABLES = {
    "faces": Layout("i64", 3, "faces"),
    "tally": Layout("i64", 1, "counts", True),
    "vertices": Layout("double", 4, "vertices"),
    # Pixel i shows `keys[start[i] : start[i + 1]]`, from near to far.
    "start": Layout("i32", 1, "pixels", True),
    "keys": Layout("i64", 1, "fragments", True),
    # CUDA's pieces of triangles are a face and a number. A CPU's are spans: as they are found, and then by row.
    "slices": Layout("i32", 2, "pieces"),
    "found_spans": Layout("i32", 4, "pieces"),
    "found_depths": Layout("double", 2, "pieces"),
    "spans": Layout("i32", 4, "pieces"),
    "depths": Layout("double", 2, "pieces"),
    "rows": Layout("i32", 2, "height", True),
    # For soft edges. The first two are hash tables.
    "edges": Layout("i64", 1, "edges", True),
    "pairs": Layout("i64", 1, "pairs", True),
    "sheets": Layout("i32", 2, "edges", True),
    "ramps": Layout("i64", 8, "ramps"),
    "last_ramps": Layout("i32", 1, "pixels", True),
    "points": Layout("i32", 3, "ramps"),
    "entries": Layout("i64", 1, "entries"),
}

DTYPES = {"i32": torch.int32, "i64": torch.int64, "double": torch.float64}

_LOW_HALF = 2**32 - 1
_GOLDEN = 0x9E3779B97F4A7C15 - 2**64


class Table:
    """What is read from it is 64 bits wide. An index is a row, or a row and a column."""

    def __init__(self, code: Writer, frame: Number, name: str, layout: Layout) -> None:
        self.code, self.frame, self.name, self.layout = code, frame, name, layout

    def __getitem__(self, index: Any) -> Any:
        return self._widened(self.at(index).load(self.layout.kind))

    def __setitem__(self, index: Any, value: Any) -> None:
        self.at(index).store(self._narrowed(value))

    def row(self, index: Any) -> list[Any]:
        return [self[index, column] for column in range(self.layout.width)]

    def set_row(self, index: Any, *values: Any) -> None:
        for column, value in zip(range(self.layout.width), values, strict=True):
            self[index, column] = value

    def update(self, how: Update, index: Any, value: Any) -> Any:
        return self._widened(self.at(index).update(how, self._narrowed(value)))

    def slot_of(self, key: Number) -> Any:
        """In a hash table that has room. It is taken if it is new. No key is 0."""
        size = self.code.number(f"{self.layout.rows}_size")
        slot = self.code.variable((((mixed(key) >> 33) & 2**31 - 1) * size) >> 31)

        def is_anothers() -> Number:
            held = self.at(slot.get()).claim(key)
            return held.differs(0) & held.differs(key)

        with self.code.as_long_as(is_anothers):
            slot.set((slot.get() + 1 < size).where(slot.get() + 1, 0))
        return slot.get()

    def at(self, index: Any) -> Any:
        row, column = index if isinstance(index, tuple) else (index, 0)
        first = self.frame * self.code.number(f"{self.name}_stride")
        return self.code.address(self.name).at(first + (row * self.layout.width + column), self.layout.kind)

    def _widened(self, value: Number) -> Number:
        return value.to("double" if value.kind in FLOATS else "i64")

    def _narrowed(self, value: Any) -> Number:
        return self.code.constant(value, self.layout.kind).to(self.layout.kind)


class Workspace:
    """`precision` is the kind of the screen's numbers."""

    def __init__(self, code: Writer, frame: Number, precision: str = "float") -> None:
        self.code, self.frame = code, frame
        self._layouts = TABLES | {"screen": Layout(precision, 3, "vertices")}
        self.height, self.width = self.size("height"), self.size("width")
        self.near, self.far = code.number("near", "double"), code.number("far", "double")

    def __getitem__(self, name: str) -> Table:
        return Table(self.code, self.frame, name, self._layouts[name])

    def size(self, name: str) -> Any:
        return self.code.number(f"{name}_size")

    def integer(self, value: Any) -> Any:
        return self.code.constant(value, "i64")

    def take(self, count: str, rows: Any = 1) -> Any:
        """The first of so many rows, which may be past the end of their table."""
        return self["tally"].update("add", COUNTS.index(count), rows)

    def report(self, count: str, value: Any) -> None:
        """The greatest is kept."""
        self["tally"].update("max", COUNTS.index(count), value)

    def taken(self, count: str) -> Any:
        return self["tally"][COUNTS.index(count)].at_most(self.size(count))

    def stack(self, pixel: Number) -> tuple[Any, Any]:
        """Its first key, and how many it has. It has none if they do not fit."""
        first, end = self["start"][pixel], self["start"][pixel + 1]
        fits = (first >= 0) & (first <= end) & (end <= self.size("fragments")) & (end - first <= MAX_LAYERS)
        return first, fits.where(end - first, 0)

    def insert(self, pixel: Number, key: Number) -> None:
        """Into the pixel's stack. Each slot keeps the greater key, and the lesser goes on to the next."""
        code, (first, layers) = self.code, self.stack(pixel)
        slot, in_hand = code.variable(first), code.variable(key)
        with code.as_long_as(lambda: in_hand.get().differs(0) & (slot.get() < first + layers)):
            in_hand.set(self["keys"].update("max", slot.get(), in_hand.get()).at_most(in_hand.get()))
            slot.set(slot.get() + 1)


def packed(high: Any, face: Any) -> Any:
    """Of two with the same high half, the earlier face has the greater word."""
    return (high << 32) | (~face & _LOW_HALF)


def face_of(word: Any) -> Any:
    return ~word & _LOW_HALF


def key_of(nearness: Number, face: Any) -> Any:
    """A fragment, by its 1 / depth. Positive floats order as their bits do."""
    return packed(abs(nearness).to("float").viewed("i32").to("i64"), face)


def mixed(word: Any) -> Any:
    """One to one, but with little else of it left."""
    word = word * _GOLDEN
    return (word ^ ((word >> 32) & _LOW_HALF)) * _GOLDEN
