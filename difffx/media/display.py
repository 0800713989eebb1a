"""A video's frames as a player shows them: progressive, in RGB, with square pixels and the right way round."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import av
import av.filter
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from difffx.errors import InputError
from difffx.media.clip import check_limits, on_all_cores

# By default swscale repeats chroma samples and rounds down, which costs a level or two.
_ACCURATE = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
# By their codes in H.273. Each player squeezes these into its screen's range in a way of its own.
_HDR_TRANSFERS = {16: "PQ", 18: "HLG"}
_SQUARE_ENOUGH = 0.5  # degrees off a quarter turn


class Display(NamedTuple):
    """A frame of `stored_size` is stretched to `width`, mirrored left to right, and then turned anticlockwise."""

    stored_size: tuple[int, int]
    width: int
    mirrored: bool
    turns: int
    channels: int

    @classmethod
    def of(cls, name: str, first: av.VideoFrame, pixel_aspect: float) -> Display:
        if transfer := _HDR_TRANSFERS.get(first.color_trc):
            raise InputError(
                f"{name}: it is HDR video ({transfer}), whose colours are not the shader's; record it with HDR off, "
                "or convert it to SDR"
            )
        width = max(1, round(first.width * pixel_aspect))
        check_limits(name, 1, (first.height, width))
        channels = 4 if first.format.has_palette or any(c.is_alpha for c in first.format.components) else 3
        return cls((first.height, first.width), width, *_orientation(name, first), channels)

    @property
    def size(self) -> tuple[int, int]:
        return (self.width, self.stored_size[0]) if self.turns % 2 else (self.stored_size[0], self.width)

    def show(self, name: str, numbered: Iterable[tuple[int, av.VideoFrame]]) -> Iterator[np.ndarray]:
        """Each as uint8 `(H, W, channels)`."""
        return on_all_cores(lambda each: self._shown(name, *each), numbered)

    def _shown(self, name: str, index: int, frame: av.VideoFrame) -> np.ndarray:
        if (frame.height, frame.width) != self.stored_size:
            raise InputError(f"{name}: the size changes at frame {index}, to {frame.width} x {frame.height}")
        # A clip stores planes, and FFmpeg writes them much faster than NumPy could pull them apart.
        layout = "gbrap" if self.channels == 4 else "gbrp"
        rgb = VideoReformatter().reformat(frame, self.width, format=layout, interpolation=_ACCURATE, threads=1)
        green, blue, red, *alpha = (
            np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[: rgb.height, : rgb.width]  # type: ignore[call-overload]
            for plane in rgb.planes
        )
        pixels = np.stack([red, green, blue, *alpha]).transpose(1, 2, 0)
        return np.rot90(pixels[:, ::-1] if self.mirrored else pixels, self.turns)


def deinterlaced(frames: Iterator[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    """One for each frame, showing the moment of its first field."""
    for frame in frames:
        if frame.interlaced_frame:
            yield from _filtered(frame, frames)
        else:
            yield frame


def _filtered(first: av.VideoFrame, rest: Iterator[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    graph = av.filter.Graph()
    source = graph.add_buffer(width=first.width, height=first.height, format=first.format, time_base=first.time_base)
    graph.link_nodes(
        source, graph.add("bwdif", "mode=send_frame:deint=interlaced"), graph.add("buffersink")
    ).configure()
    stamps: deque[int | None] = deque()
    for frame in chain([first], rest, [None]):
        stamps.append(frame.pts if frame else None)
        graph.push(frame)
        with suppress(av.BlockingIOError, av.EOFError):  # it has no more for now, or no more at all
            while isinstance(whole := graph.pull(), av.VideoFrame):
                whole.pts = stamps.popleft()  # the filter counts time in fields
                yield whole


def _orientation(name: str, frame: av.VideoFrame) -> tuple[bool, int]:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, 0
    # The stored x axis is shown along (a, b), and the y axis along (c, d), with y downwards.
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    degrees = math.degrees(math.atan2(c, d))
    if abs(math.remainder(degrees, 90)) > _SQUARE_ENOUGH:
        raise InputError(f"{name}: it is shown turned by {degrees:.0f} degrees, and only quarter turns can be read")
    return a * d < b * c, round(degrees / 90) % 4
