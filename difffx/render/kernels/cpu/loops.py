"""The kernel of a plan. Workers take turns at bands of rows, and each band stays in the cache across the frames."""

import functools
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from difffx.compiler.derivatives import SEED, Gradient
from difffx.compiler.program import Channel, needed_for
from difffx.render.kernels.cpu.evaluation import Evaluation
from difffx.render.kernels.cpu.frame import Frame
from difffx.render.kernels.cpu.lanes import Code, Lanes
from difffx.render.kernels.cpu.layers import Layers
from difffx.render.kernels.cpu.maths import larger, smaller
from difffx.render.kernels.cpu.stacks import Entries, Stacks
from difffx.render.kernels.plan import Plan
from difffx.render.kernels.standing import columnar, standing
from difffx.render.pipeline import TARGET
from difffx.render.shading import PLACE

BAND = 8  # rows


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
            with self._columns():
                self._keep(pixel.branch(), self.columnar, self.band + BAND)
            with code.counting(self.band, smaller(self.band + BAND, self.height)) as self.row:
                frame.learn({Channel(PLACE, 1): self.row.to("float") + 0.5})
                with code.when(is_new), self._columns():
                    self._keep(self._recall(pixel.branch(), self.columnar, self.band + BAND), self.standing, self.row)
                stacks = Stacks(code, index, self.row) if plan.layer else None
                with self._columns():
                    self._recall(self._recall(pixel, self.columnar, self.band + BAND), self.standing, self.row)
                    layers = Layers(frame, *stacks.at(self.column)) if stacks else None
                    is_whole = self.column + code.width <= self.width
                    _pixels(frame, layers, self.row * self.width + self.column, self.inside, is_whole)
                frame.set_sums_aside()
            frame.hand_in_sums()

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
    def _columns(self) -> Iterator[None]:
        with self.code.counting(0, self.width, self.code.width) as self.column:
            columns = self.code.integers(range(self.code.width)) + self.column.to("i32")
            self.inside = columns < self.width.to("i32")
            self.frame.known[Channel(PLACE, 0)] = columns.to("float") + 0.5
            yield
        del self.frame.known[Channel(PLACE, 0)]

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
            _pixels(frame, Layers(frame, entries.depth, entries.at), entries.pixel.to("i64"), entries.inside, None)
        frame.hand_in_sums()


def _pixels(frame: Frame, layers: Layers | None, pixel: Lanes, inside: Lanes, is_whole: Lanes | None) -> None:
    """`pixel` is each lane's place in the frame, or the first's if the others follow it."""
    code, plan, in_image = frame.code, frame.plan, _addressing(frame, pixel)
    known = frame.known | (layers.composite() if layers else {})
    images = {source: (f"image{number}", width) for number, (source, width) in enumerate(plan.images)}
    images[SEED] = "seed", plan.channels

    def within_the_frame(access: Callable[[Lanes | None], list[Lanes]]) -> list[Lanes]:
        if is_whole is None or plan.interleaved or "avx512f" in code.features:  # only there is a mask free
            return access(inside)
        return code.either(is_whole, lambda: access(None), lambda: access(inside))

    def read(channel: Channel) -> Lanes:
        if channel in known:
            return known[channel]
        place = in_image(*images[channel.source], channel.channel)
        if place.count == 1 and channel.source in (TARGET, SEED):  # a band is too short for the CPU to see it coming
            place.at(images[channel.source][1] * code.number("height") * code.number("width")).prefetch()
        return within_the_frame(lambda mask: [place.load(count=code.width, mask=mask)])[0]

    def write(mask: Lanes | None) -> list[Lanes]:
        for name, value in outputs.items():
            if not isinstance(name, Gradient) and not plan.total:
                in_image("result", plan.channels, name).store(code.vector(value), mask)
            elif isinstance(name, Gradient) and isinstance(name.of, Channel) and name.of.source in images:
                in_image(*images[name.of.source], name.of.channel, "_gradient").increase(code.vector(value), mask)
        return []

    outputs = frame.outputs(frame.passes[plan.pixel], read, inside)
    within_the_frame(write)
    if layers and plan.pullback:
        layers.pull_back(outputs)


def _addressing(frame: Frame, pixel: Lanes) -> Callable[..., Lanes]:
    code = frame.code
    area = code.number("height") * code.number("width")

    def in_image(name: str, channels: int, channel: int, suffix: str = "") -> Lanes:
        if not frame.plan.interleaved:
            return code.address(name + suffix).at((frame.of(name) * channels + channel) * area).at(pixel)
        first = code.address(name + suffix).at((frame.of(name) * area + pixel) * channels + channel)
        return first.at(code.integers(range(0, code.width * channels, channels)))

    return in_image
