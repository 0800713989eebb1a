"""The kernel of a plan. Workers take turns at bands of rows, and each band stays in the cache across the frames."""

import functools
import operator
from collections.abc import Iterator
from contextlib import contextmanager

from difffx.compiler.derivatives import SEED, Gradient
from difffx.compiler.program import Channel, needed_for
from difffx.render.kernels.cpu.frame import Frame
from difffx.render.kernels.cpu.lanes import Code, Lanes
from difffx.render.kernels.cpu.layers import Layers
from difffx.render.kernels.cpu.maths import larger, smaller
from difffx.render.kernels.cpu.reuse import recalled, standing
from difffx.render.kernels.cpu.stacks import Stacks
from difffx.render.kernels.plan import Plan
from difffx.render.shading import PLACE

BAND = 8  # rows


class Kernel:
    """Its scratch has `saved` vectors: for each layer of the deepest pixel on a mesh, or else for each in a band."""

    def __init__(self, plan: Plan, features: frozenset[str]) -> None:
        self.plan, self.code, self.standing = plan, Code(features), standing(plan) if plan.layer is None else []
        code, self.saved = self.code, len(self.standing) + len(recalled(plan))
        self.height, self.width = code.number("height"), code.number("width")
        with (
            code.counting(code.number("first_row"), self.height, code.number("row_stride")) as self.band,
            code.counting(code.number("first_frame"), code.number("end_frame")) as index,
        ):
            self.frame = Frame(code, plan, index)
            is_new = self._has_moved()
            with code.counting(self.band, smaller(self.band + BAND, self.height)) as self.row:
                self.frame.learn({Channel(PLACE, 1): self.row.to("float") + 0.5})
                with code.when(is_new), self._columns():
                    values = self.frame.passes[plan.pixel].branch().run(self.standing, self.frame.known.__getitem__)
                    for place, value in zip(self._standing_places(), values):
                        place.store(value)
                stacks = Stacks(code, index * self.height + self.row) if plan.layer else None
                with self._columns():
                    self._pixels(Layers(self.frame, stacks, self.column) if stacks else None)
            self.frame.hand_in_sums()

    def _has_moved(self) -> Lanes:
        """Whether what stands still as a rule is new in this frame."""
        frame, steps, first = self.frame, self.plan.pixel.steps, self.code.number("first_frame")
        inputs = {
            steps[index].detail for index in needed_for(steps, self.standing) if steps[index].operation == "input"
        }
        before = larger(frame.index - 1, first)
        changes = [frame.known[c].differs(frame.uniform(c, before)) for c in frame.uniforms if c in inputs]
        return functools.reduce(operator.or_, changes, frame.index.equals(first))

    @contextmanager
    def _columns(self) -> Iterator[None]:
        with self.code.counting(0, self.width, self.code.width) as self.column:
            columns = self.code.integers(range(self.code.width)) + self.column.to("i32")
            self.inside = columns < self.width.to("i32")
            self.frame.known[Channel(PLACE, 0)] = columns.to("float") + 0.5
            yield

    def _standing_places(self) -> list[Lanes]:
        own = self.code.address("scratch").at(
            (self.column * BAND + (self.row - self.band) * self.code.width) * self.saved
        )
        return [own.at(place * self.code.width) for place in range(len(self.standing))]

    def _pixels(self, layers: Layers | None) -> None:
        code, plan, frame, pixel = self.code, self.plan, self.frame, self.frame.passes[self.plan.pixel]
        known = frame.known | (layers.composite() if layers else {})
        pixel.results |= {index: at.load(count=code.width) for index, at in zip(self.standing, self._standing_places())}
        images = {source: (f"image{number}", width) for number, (source, width) in enumerate(plan.images)}
        images[SEED] = "seed", plan.channels

        def read(channel: Channel) -> Lanes:
            if channel in known:
                return known[channel]
            return self._in_image(*images[channel.source], channel.channel).load(mask=self.inside)

        outputs = frame.outputs(pixel, read, self.inside)
        for name, value in outputs.items():
            if not isinstance(name, Gradient) and not plan.total:
                self._in_image("result", plan.channels, name).store(value, self.inside)
            elif isinstance(name, Gradient) and isinstance(name.of, Channel) and name.of.source in images:
                image, width = images[name.of.source]
                self._in_image(f"{image}_gradient", width, name.of.channel).increase(code.vector(value), self.inside)
        if layers and plan.pullback:
            layers.pull_back(outputs)

    def _in_image(self, name: str, channels: int, channel: int) -> Lanes:
        plane = self.frame.of(name) * channels + channel
        return self.code.address(name).at((plane * self.height + self.row) * self.width + self.column)
