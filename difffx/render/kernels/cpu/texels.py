"""Reading a texture from many lanes at once. A gather is the slowest way, so it comes last."""

import functools
from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple

from difffx.render.kernels.cpu.lanes import Lanes
from difffx.render.kernels.cpu.maths import larger, smaller

PACKET = 4  # floats: a texel, at the most


class Table(NamedTuple):
    """The planes of one texture and of its gradient, and its texels `interleaved`, if it `has_copy` of that kind."""

    planes: list[Lanes]
    gradients: list[Lanes]
    interleaved: Lanes
    has_copy: Lanes
    height: Lanes  # these two are 32-bit
    width: Lanes

    def place(self, row: Lanes, column: Lanes) -> Lanes:
        """Within a plane, whatever they are."""
        return (_within(row, self.height) * self.width + _within(column, self.width)).spread(row.code.width)

    def read(self, indices: Sequence[Lanes], channels: Sequence[int]) -> list[Lanes]:
        """Each channel at each index. Two indices are as a rule neighbours in a row."""
        code, planes, size = self.width.code, [self.planes[c] for c in channels], self.height * self.width
        gathered = functools.partial(self._scattered, indices, channels)
        if "avx2" not in code.features:
            return gathered()
        # Where the lanes run along one row, two registers hold all that they want.
        centre = (indices[0][0] + indices[-1][code.width - 1] + 1) >> 1
        first = larger(smaller(centre - code.width, size - 2 * code.width), 0)
        places = [index - first for index in indices]

        def permuted() -> list[Lanes]:
            halves = [[plane.at(first + skip).load(count=code.width) for skip in (0, code.width)] for plane in planes]
            return [_picked(low, high, place) for low, high in halves for place in places]

        is_possible = (places[0] | places[-1]).is_index_below(2 * code.width).all() & (size >= 2 * code.width)
        return code.either(is_possible, permuted, gathered)

    def accumulate(self, index: Lanes, amounts: dict[int, Lanes], live: Lanes) -> None:
        """To each channel's gradient. Lanes may share a texel, so they take turns."""
        code = index.code
        places, *parts = (code.variable(x).slot for x in (index, *(live.where(x, 0.0) for x in amounts.values())))
        with code.counting(0, code.width) as lane:
            place = places.at(lane, "i32").load("i32")
            for channel, part in zip(amounts, parts):
                self.gradients[channel].at(place).increase(part.at(lane).load())

    def _gathered(self, indices: Sequence[Lanes], channels: Sequence[int]) -> list[Lanes]:
        return [self.planes[channel].at(index).load() for channel in channels for index in indices]

    def _scattered(self, indices: Sequence[Lanes], channels: Sequence[int]) -> list[Lanes]:
        """One load brings a lane all of a texel's channels, or else one channel of both neighbours."""
        size, gathered = self.height * self.width, functools.partial(self._gathered, indices, channels)

        def whole() -> list[Lanes]:
            texels = [_runs(self.interleaved, index * len(self.planes), PACKET) for index in indices]
            return [texel[channel] for channel in channels for texel in texels]

        if len(channels) > 1:
            return size.code.either(self.has_copy, whole, gathered)
        if len(indices) == 1:
            return gathered()
        first = smaller(smaller(*indices), size - 2)
        places = [index - first for index in indices]

        def paired() -> list[Lanes]:
            pair = _runs(self.planes[channels[0]], first, 2)
            return [place.equals(0).where(*pair) for place in places]

        # The texture may wrap between them.
        return size.code.either((places[0] | places[1]).is_index_below(2).all() & (size > 1), paired, gathered)


def _within(index: Lanes, count: Lanes) -> Lanes:
    last = (count - 1).to("float")
    positive = (index > 0).where(index, 0.0)
    return (positive < last).where(positive, last).to("i32")


def _picked(low: Lanes, high: Lanes, place: Lanes) -> Lanes:
    """Each lane's own out of two vectors."""
    code = low.code
    if "avx512f" in code.features:
        return code.intrinsic("x86.avx512.vpermi2var.ps.512", "float", code.width, [low, place, high])
    low, high = (code.intrinsic("x86.avx2.permps", "float", code.width, [half, place]) for half in (low, high))
    return (place < code.width).where(low, high)


def _runs(table: Lanes, firsts: Lanes, length: int) -> list[Lanes]:
    """Each lane's run of 2 or 4 numbers, as a vector for each place in the run.

    A shuffle within groups of four lanes is the quickest, so each run is loaded into the group where it ends up.
    """
    code, stored, together = table.code, table.code.variable(firsts).slot, 4 // length
    runs = [table.at(stored.at(lane, "i32").reloaded("i32")).load(count=length) for lane in range(code.width)]
    groups = range(0, code.width, 4)
    parts = [_joined([run for g in groups for run in runs[g + n : g + n + together]]) for n in range(0, 4, together)]
    for _ in range(length.bit_length() - 1):
        evens = [group + skip + other for group in groups for other in (0, code.width) for skip in (0, 2)]
        pairs = list(batched(parts, 2, strict=True))
        parts = [a.shuffled(b, [lane + odd for lane in evens]) for odd in (0, 1) for a, b in pairs]
    return parts


def _joined(parts: list[Lanes]) -> Lanes:
    return (
        parts[0]
        if len(parts) == 1
        else _joined([a.shuffled(b, range(2 * a.count)) for a, b in batched(parts, 2, strict=True)])
    )
