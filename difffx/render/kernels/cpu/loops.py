"""The kernel of a plan. Workers take turns at bands of rows, and each band stays in the cache across the frames."""

import functools
import operator
from collections.abc import Iterator
from contextlib import contextmanager

from difffx.compiler.program import Channel, needed_for
from difffx.render.kernels.cpu.evaluation import Evaluation
from difffx.render.kernels.cpu.frame import Frame
from difffx.render.kernels.cpu.lanes import Code, Lanes
from difffx.render.kernels.cpu.layers import Layers
from difffx.render.kernels.cpu.maths import larger, smaller
from difffx.render.kernels.cpu.pixels import Pixels, PixelsInARow, Stretch
from difffx.render.kernels.cpu.stacks import Entries, Stacks
from difffx.render.kernels.plan import Plan
from difffx.render.kernels.standing import columnar, standing, waves
from difffx.render.shading import PLACE

BAND = 8  # rows
_STRETCH = 8  # vectors


def written(plan: Plan, features: frozenset[str]) -> Code:
    code = Code(features)
    if plan.listed:
        _points(code, plan)
    else:
        _Bands(code, plan)
    return code


class _Bands:
    def __init__(self, code: Code, plan: Plan) -> None:
        self.plan, self.code, self.standing = plan, code, standing(plan, across_rows=True)
        self.columnar = columnar(plan)
        self.height, self.width = code.number("height"), code.number("width")
        with (
            code.counting(code.number("first_row"), self.height, code.number("row_stride")) as self.band,
            code.counting(code.number("first_frame"), code.number("end_frame")) as index,
        ):
            self.frame = frame = Frame(code, plan, index)
            is_new, pixel = self._has_moved(), frame.passes[plan.pixel]
            with self._columns(0, self.width):
                self._keep(pixel.branch(), self.columnar, self.band + BAND)
            with code.counting(self.band, smaller(self.band + BAND, self.height)) as self.row:
                frame.learn({Channel(PLACE, 1): self.row.to("float") + 0.5})
                with code.when(is_new), self._columns(0, self.width):
                    self._keep(self._recall(pixel.branch(), self.columnar, self.band + BAND), self.standing, self.row)
                self._row(Stacks(code, index, self.row) if plan.layer else None)
                frame.set_sums_aside()
            frame.hand_in_sums()

    def _row(self, stacks: Stacks | None) -> None:
        """A stretch at a time, with a loop for each of the waves and one for the rest."""
        code, frame, longest = self.code, self.frame, _STRETCH * self.code.width
        row, rest = self.row * self.width, self.width & -code.width
        copies = Pixels(frame, row + rest, self._within(rest)[1]).copied()
        column = code.variable(code.constant(0, "i64"))
        with code.as_long_as(lambda: column.get() < self.width):
            first, kept = column.get(), dict[int, Lanes]()
            end = (first < rest).where(smaller(first + longest, rest), self.width)
            stretch = Stretch(row + first, first < rest, copies)
            for wave in waves(self.plan, {*self.standing, *self.columnar}):
                with self._vectors(first, end, stretch, kept) as (pixels, evaluation):
                    for step, value in zip(wave, evaluation.run(wave, pixels.read)):
                        kept[step] = code.room(f"[{longest} x float], align 64")
                        kept[step].at(self.column - first).store(value)
            with self._vectors(first, end, stretch, kept) as (pixels, evaluation):
                pixels.finish(evaluation, Layers(frame, *stacks.at(self.column)) if stacks else None)
            column.set(end)

    @contextmanager
    def _vectors(
        self, first: Lanes, end: Lanes, stretch: Stretch, kept: dict[int, Lanes]
    ) -> Iterator[tuple[Pixels, Evaluation]]:
        """Each with all that has been computed for it."""
        frame, width = self.frame, self.code.width
        with self._columns(first, end):
            evaluation = self._recall(frame.passes[self.plan.pixel].branch(), self.columnar, self.band + BAND)
            self._recall(evaluation, self.standing, self.row)
            along = self.column - first
            evaluation.results |= {step: room.at(along).load(count=width) for step, room in kept.items()}
            if self.plan.interleaved:
                yield Pixels(frame, stretch.pixel + along, self.inside), evaluation
            else:
                yield PixelsInARow(frame, stretch, along, self.inside), evaluation

    def _has_moved(self) -> Lanes:
        """Whether what stands still as a rule is new in this frame."""
        frame, steps, first = self.frame, self.plan.pixel.steps, self.code.number("first_frame")
        inputs = {
            steps[index].detail for index in needed_for(steps, self.standing) if steps[index].operation == "input"
        }
        before = larger(frame.index - 1, first)
        changes = [frame.known[c].differs(frame.from_table(c, before)) for c in frame.tabled if c in inputs]
        return functools.reduce(operator.or_, changes, frame.index.equals(first))

    @contextmanager
    def _columns(self, first: Lanes | int, end: Lanes) -> Iterator[None]:
        with self.code.counting(first, end, self.code.width) as self.column:
            columns, self.inside = self._within(self.column)
            self.frame.known[Channel(PLACE, 0)] = columns.to("float") + 0.5
            yield
        del self.frame.known[Channel(PLACE, 0)]

    def _within(self, first: Lanes) -> tuple[Lanes, Lanes]:
        """A vector's columns, and which of them the row has."""
        columns = self.code.integers(range(self.code.width)) + first.to("i32")
        return columns, columns < self.width.to("i32")

    def _keep(self, evaluation: Evaluation, steps: list[int], row: Lanes) -> None:
        for place, value in zip(self._places(row), evaluation.run(steps, self.frame.known.__getitem__)):
            place.store(value)

    def _recall(self, evaluation: Evaluation, steps: list[int], row: Lanes) -> Evaluation:
        evaluation.results |= {step: at.load(count=self.code.width) for step, at in zip(steps, self._places(row))}
        return evaluation

    def _places(self, row: Lanes) -> list[Lanes]:
        """In the scratch, which has a row for what stands still in each of the band's, and then one for all of them."""
        count, width = max(len(self.standing), len(self.columnar)), self.code.width
        first = ((row - self.band) * ((self.width + width - 1) & -width) + self.column) * count
        return [self.code.address("scratch").at(first + place * width) for place in range(count)]


def _points(code: Code, plan: Plan) -> None:
    with code.counting(code.number("first_frame"), code.number("end_frame")) as index:
        frame, width = Frame(code, plan, index), code.number("width").to("i32")
        count = code.address("point_counts").at(index * code.number("point_counts_stride"), "i64").load("i64")
        with code.counting(0, count, code.width) as first:
            entries = Entries(code, index, code.integers(range(code.width)).to("i64") + first, count)
            for axis, place in enumerate((entries.pixel % width, entries.pixel / width)):
                frame.known[Channel(PLACE, axis)] = place.to("float") + 0.5
            pixels = Pixels(frame, entries.pixel.to("i64"), entries.inside)
            pixels.finish(frame.passes[plan.pixel], Layers(frame, entries.depth, entries.at))
        frame.hand_in_sums()
