"""A vector of pixels: what it reads from the images, and what it writes to them."""

import functools
from typing import Any, NamedTuple

from difffx.compiler.derivatives import SEED, Gradient
from difffx.compiler.program import Channel
from difffx.render.kernels.cpu.evaluation import Evaluation
from difffx.render.kernels.cpu.frame import Frame
from difffx.render.kernels.cpu.lanes import Lanes
from difffx.render.kernels.cpu.layers import Layers
from difffx.render.pipeline import TARGET


class Pixels:
    """`pixel` is each lane's place in the frame, or the first's if the others follow it."""

    def __init__(self, frame: Frame, pixel: Lanes, inside: Lanes) -> None:
        self.code, self.plan, self.frame, self.pixel, self.inside = frame.code, frame.plan, frame, pixel, inside
        self.known, self.area = dict(frame.known), frame.code.number("height") * frame.code.number("width")
        self.images = {source: (f"image{number}", width) for number, (source, width) in enumerate(self.plan.images)}
        self.images[SEED] = "seed", self.plan.channels

    def read(self, channel: Channel) -> Lanes:
        return self.known[channel] if channel in self.known else self._load(channel)

    def finish(self, evaluation: Evaluation, layers: Layers | None) -> None:
        self.known |= layers.composite() if layers else {}
        outputs = self.frame.outputs(evaluation, self.read, self.inside)
        self._store(outputs, self.inside)
        if layers and self.plan.pullback:
            layers.pull_back(outputs)

    def copied(self) -> dict[Channel, Lanes]:
        """The address of a whole vector for each channel that it reads."""
        channels = [channel for channel in self.plan.pixel.inputs if channel.source in self.images]
        return {channel: self.code.variable(self._load(channel)).slot for channel in channels}

    def _load(self, channel: Channel) -> Lanes:
        return self._in_image(*self.images[channel.source], channel.channel).load(mask=self.inside)

    def _store(self, outputs: dict[Any, Lanes], mask: Lanes | None) -> list[Lanes]:
        for name, value in outputs.items():
            if not isinstance(name, Gradient) and not self.plan.total:
                self._in_image("result", self.plan.channels, name).store(self.code.vector(value), mask)
            elif isinstance(name, Gradient) and isinstance(name.of, Channel) and name.of.source in self.images:
                place = self._in_image(*self.images[name.of.source], name.of.channel, "_gradient")
                place.increase(self.code.vector(value), mask)
        return []

    def _in_image(self, name: str, channels: int, channel: int, suffix: str = "") -> Lanes:
        if not self.plan.interleaved:
            return self._plane(name, channels, channel, suffix).at(self.pixel)
        first = self.code.address(name + suffix).at((self.frame.of(name) * self.area + self.pixel) * channels + channel)
        return first.at(self.code.integers(range(0, self.code.width * channels, channels)))

    def _plane(self, name: str, channels: int, channel: int, suffix: str = "") -> Lanes:
        return self.code.address(name + suffix).at((self.frame.of(name) * channels + channel) * self.area)


class Stretch(NamedTuple):
    """Of a row, from a `pixel` on: whole vectors, or else the part of one at its end, which is read from `copies`."""

    pixel: Lanes
    is_whole: Lanes
    copies: dict[Channel, Lanes]


class PixelsInARow(Pixels):
    """So far `along` a stretch. It does without masks, which are slow on most CPUs."""

    def __init__(self, frame: Frame, stretch: Stretch, along: Lanes, inside: Lanes) -> None:
        super().__init__(frame, stretch.pixel + along, inside)
        self.stretch, self.along = stretch, along

    def _load(self, channel: Channel) -> Lanes:
        (name, channels), stretch = self.images[channel.source], self.stretch
        first = self._plane(name, channels, channel.channel).at(stretch.pixel)
        place = stretch.is_whole.where(first, stretch.copies[channel]).at(self.along)
        if channel.source in (TARGET, SEED):  # a band is too short for the CPU to see the next frame coming
            place.at(self.area * channels).prefetch()
        return place.load(count=self.code.width)

    def _store(self, outputs: dict[Any, Lanes], mask: Lanes | None) -> list[Lanes]:
        ways = [functools.partial(super()._store, outputs, each) for each in (None, mask)]
        return self.code.either(self.stretch.is_whole, *ways)
