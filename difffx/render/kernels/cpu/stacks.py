"""The layers of a vector of pixels: sorted from near to far out of their row's spans, or listed for soft edges."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from difffx.compiler.program import Channel
from difffx.render.entries import ENTRY
from difffx.render.kernels.cpu.lanes import Code, Lanes
from difffx.render.kernels.visibility.workspace import TABLES, Table


class Layer(NamedTuple):
    """A lane that has no more has a face of -1."""

    faces: Lanes
    inputs: dict[Channel, Lanes]


class Entries:
    """Of these `points`, of which the frame has `count`."""

    def __init__(self, code: Code, frame: Lanes, points: Lanes, count: Lanes) -> None:
        self.inside, listed = points < count, Table(code, frame, "points", TABLES["points"])
        self.pixel, self._first, self._count = (listed.at((points, n)).load("i32", mask=self.inside) for n in range(3))
        self.depth = code.intrinsic(f"vector.reduce.smax.{self._count.suffix}", "i32", 1, [self._count]).to("i64")
        self._entries = Table(code, frame, "entries", TABLES["entries"])

    def at(self, layer: Lanes) -> Layer:
        halves, is_live = self._entries.at(layer), layer.to("i32") < self._count
        low, high = (halves.at(2 * self._first + half, "i32").load("i32", mask=is_live) for half in range(2))
        return Layer(~low, {Channel(ENTRY): high.to("float")})


class Stacks:
    """It works in "stacks": a row of depths, and then for each layer a row of faces and one of 1 / depth.

    A row is a whole number of vectors. A vector has one depth.
    """

    def __init__(self, code: Code, frame: Lanes, row: Lanes) -> None:
        self.code, self.length = code, (code.number("width") + code.width - 1) & -code.width
        with code.counting(0, self.length, code.width) as column:
            self._depth(column).store(code.constant(0, "i32"))
        rows, spans, depths = (Table(code, frame, name, TABLES[name]) for name in ("rows", "spans", "depths"))
        with code.counting(*rows.row(row)) as span:
            face, start, stop, _ = (number.to("i32") for number in spans.row(span))
            slope, base = depths.row(span)
            with code.counting(start & -code.width, stop, code.width) as column:
                columns = code.integers(range(code.width)) + column
                covers = (columns - start).is_index_below(stop - start)
                nearness = (slope * columns.to("double") + base).to("float")
                self._insert(column, covers.where(face, -1), covers.where(nearness, -1.0))

    def at(self, column: Lanes) -> tuple[Lanes, Callable[[Lanes], Layer]]:
        """How many layers a vector has, and each of them."""
        return self._count(column), functools.partial(self._layer, column)

    def _count(self, column: Lanes) -> Lanes:
        return self._depth(column).load("i32").to("i64")

    def _layer(self, column: Lanes, layer: Lanes) -> Layer:
        return Layer(self._places(column, layer)[0].load("i32", self.code.width), {})

    def _insert(self, column: Lanes, *fragment: Lanes) -> None:
        """Behind those that are as near, which came earlier. What it displaces moves back by one."""
        code, depth = self.code, self._count(column)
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
