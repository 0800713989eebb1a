"""The triangles that cover each pixel of one row, sorted from near to far out of the row's spans."""

import numpy as np

from difffx.render.kernels.cpu.lanes import Code, Lanes

# The columns of one row that a triangle covers, where its 1 / depth is `slope * column + base`.
SPAN = np.dtype([("slope", "f8"), ("base", "f8"), ("face", "i4"), ("start", "i4"), ("stop", "i4")], align=True)
_KINDS = {"f8": "double", "i4": "i32"}


class Stacks:
    """It works in "stacks": a row of depths, and then for each layer a row of faces and one of 1 / depth.

    A row is a whole number of vectors. A vector has one depth, and a face of -1 in each lane that has no more.
    """

    def __init__(self, code: Code, row: Lanes) -> None:
        """`row` counts through all frames."""
        self.code, self.length = code, (code.number("width") + code.width - 1) & -code.width
        with code.counting(0, self.length, code.width) as column:
            self._depth(column).store(code.constant(0, "i32"))
        first, end = (code.address("rows").at(2 * row + skip, "i64").load("i64") for skip in (0, 1))
        with code.counting(first, end, SPAN.itemsize) as address:
            record = address.cast("inttoptr", "ptr", 1)
            span = {name: record.at(at, "i8").load(_KINDS[kind.str[1:]]) for name, (kind, at) in SPAN.fields.items()}  # type: ignore[union-attr, misc]
            with code.counting(span["start"] & -code.width, span["stop"], code.width) as column:
                columns = code.integers(range(code.width)) + column
                covers = (columns - span["start"]).is_index_below(span["stop"] - span["start"])
                nearness = (span["slope"] * columns.to("double") + span["base"]).to("float")
                self._insert(column, covers.where(span["face"], -1), covers.where(nearness, -1.0))

    def depth(self, column: Lanes) -> Lanes:
        return self._depth(column).load("i32").to("i64")

    def faces(self, column: Lanes, layer: Lanes) -> Lanes:
        return self._places(column, layer)[0].load("i32", self.code.width)

    def _insert(self, column: Lanes, *fragment: Lanes) -> None:
        """Behind those that are as near, which came earlier. What it displaces moves back by one."""
        code, depth = self.code, self.depth(column)
        in_hand = [code.variable(part) for part in fragment]
        with code.counting(0, depth) as layer:
            places = self._places(column, layer)
            there = [place.load(part.kind, code.width) for place, part in zip(places, fragment)]
            swaps = fragment[1] > there[1]
            for place, held, present in zip(places, in_hand, there):
                place.store(swaps.where(held.get(), present))
                held.set(swaps.where(present, held.get()))
        for place, held in zip(self._places(column, depth), in_hand):
            place.store(held.get())
        self._depth(column).store((in_hand[0].get() > -1).any().where(depth + 1, depth).to("i32"))

    def _depth(self, column: Lanes) -> Lanes:
        return self.code.address("stacks").at(column)

    def _places(self, column: Lanes, layer: Lanes) -> list[Lanes]:
        return [self._depth(column).at((2 * layer + row) * self.length) for row in (1, 2)]
