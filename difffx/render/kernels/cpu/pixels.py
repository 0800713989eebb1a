"""A vector of pixels: what it reads from the images, and what it writes to them."""

import functools
from typing import Any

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
        code, image = self.code, self.code.address(name + suffix)
        if not self.plan.interleaved:
            return image.at((self.frame.of(name) * channels + channel) * self.area).at(self.pixel)
        first = image.at((self.frame.of(name) * self.area + self.pixel) * channels + channel)
        return first.at(code.integers(range(0, code.width * channels, channels)))


class PixelsInARow(Pixels):
    """Masks are slow without AVX-512. A vector that `is_whole` has none, and the row's `last` is read from a copy."""

    def __init__(self, frame: Frame, pixel: Lanes, inside: Lanes, is_whole: Lanes, last: dict[Channel, Lanes]) -> None:
        super().__init__(frame, pixel, inside)
        self.is_whole, self.last = is_whole, last

    def _load(self, channel: Channel) -> Lanes:
        name, channels = self.images[channel.source]
        place = self._in_image(name, channels, channel.channel)
        if channel.source in (TARGET, SEED):  # a band is too short for the CPU to see the next frame coming
            place.at(self.area * channels).prefetch()
        return self.is_whole.where(place, self.last[channel]).load(count=self.code.width)

    def _store(self, outputs: dict[Any, Lanes], mask: Lanes | None) -> list[Lanes]:
        return self.code.either(self.is_whole, *[functools.partial(super()._store, outputs, m) for m in (None, mask)])
