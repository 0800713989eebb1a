"""The decoder for videos, GIF and APNG, through FFmpeg."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BufferedReader
from itertools import islice
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from difffx.errors import MAX_FRAMES, MAX_PIXELS, InputError
from difffx.files.suffixes import VIDEO_CONTAINERS
from difffx.media.clip import Decoder, check_limits
from difffx.media.delays import played_times
from difffx.media.display import Display, deinterlaced

# Playlists and concat scripts name other files and URLs: allow no such format, and no way to open anything.
SELF_CONTAINED = {"format_whitelist": ",".join(VIDEO_CONTAINERS), "protocol_whitelist": "none"}
ANIMATIONS = ("gif", "apng")
# These stamp every frame and can seek to it. In the other containers, frames are found by decoding and counting.
INDEXED = ("mov", "matroska")
# WebM keeps alpha in a side stream, which FFmpeg's own decoders ignore.
ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
# A frame may be shown this many before the key frame that it is stored after, so a seek aims early.
REORDERING = 16


@contextmanager
def open_video(path: Path, name: str | None = None) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """FFmpeg's failures anywhere in the block become an InputError."""
    name = name or str(path)
    try:
        with path.open("rb") as file, _container(file) as container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                raise InputError(f"{name}: it holds no video that can be decoded")
            yield container, stream
    except av.FFmpegError as error:
        cause = "it is cut short, corrupt, or not a GIF, an APNG or a video that holds its own frames"
        raise InputError(f"{name}: {cause} ({error.strerror})") from error
    except OSError as error:
        raise InputError(f"{name}: cannot read it: {error.strerror}") from error


def _container(file: BufferedReader) -> InputContainer:
    # APNG's delay of 0, like GIF's. PyAV warns of an option that the format has no use for.
    delay = {"default_fps": "10"} if file.peek().startswith(b"\x89PNG") else {}
    limit = {"max_pixels": str(2 * MAX_PIXELS)}  # probing decodes a frame; rows may be padded
    return av.open(file, "r", options=limit, container_options=SELF_CONTAINED | delay)


class Video(Decoder):
    """Opening one reads the packets' timestamps, checks the limits, and only then decodes."""

    def __init__(self, path: Path, promised_frames: int = 0) -> None:
        self.name, self.paths = str(path), [path.absolute()]
        with open_video(path) as (container, stream):
            self.container = container.format.name.partition(",")[0]
            coded_size = stream.codec_context.height, stream.codec_context.width
            if not all(coded_size):
                raise InputError(f"{self.name}: it is corrupt, or past the limit of {MAX_PIXELS:,} pixels")
            # An AVI counts the ticks of its clock as frames.
            check_limits(self.name, 1 if self.container == "avi" else max(stream.frames, 1), coded_size)
            self.stamps = self._read_stamps(container, stream, promised_frames)
            check_limits(self.name, len(self.stamps), coded_size)
            tick, rate = stream.time_base or 1, stream.guessed_rate
            # An animation's is only a hint for printing, which browsers pass over.
            aspect = 1 if self.container in ANIMATIONS else stream.sample_aspect_ratio or 1
        times = [float((stamp - self.stamps[0]) * tick) for stamp in self.stamps]
        if self.container in ANIMATIONS:
            times = played_times(np.diff(times))
        elif self.container not in INDEXED:
            times = self._counted_times(times, float(rate or 0))
        self.times, self.count = times, len(times)
        self.display = Display.of(self.name, next(self._frames([0])), float(aspect))
        self.size, self.channels = self.display.size, self.display.channels

    def decode(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        return self.display.show(self.name, zip(indices, self._frames(indices)))

    def _read_stamps(self, container: InputContainer, stream: av.VideoStream, promised_frames: int) -> list[int]:
        stamps, end, damaged = [], 0.0, False
        for packet in container.demux():
            # An AVI knows only when each frame is decoded, which keeps the same pace.
            stamp = packet.dts if self.container == "avi" or packet.pts is None else packet.pts
            if stamp is None or packet.time_base is None:
                continue
            end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
            if packet.stream_index == stream.index and not packet.is_discard:  # an edit list may hide frames
                stamps.append(stamp)
                damaged |= packet.is_corrupt
                if len(stamps) > MAX_FRAMES + 1:
                    return stamps
        # FFmpeg plays what there is of a file that was cut short, but a fit to part of a clip would mislead.
        tick = float(stream.time_base or 0)
        promised_end = stream.frames * tick if self.container == "avi" else (container.duration or 0) / av.time_base
        if self.container == "gif":
            stamps = stamps[: stream.frames]  # a trailing comment makes a packet of its own
            damaged |= not self._has_gif_trailer()
        else:
            damaged |= end + 2 * np.diff(sorted(stamps)).max(initial=0) * tick < 0.95 * promised_end
        if damaged or len(stamps) < promised_frames:
            raise InputError(f"{self.name}: it is cut short or damaged; {len(stamps)} frames are left of it")
        return sorted(set(stamps))

    def _has_gif_trailer(self) -> bool:
        with self.paths[0].open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 256))  # some writers pad the end
            return b"\0;" in file.read()

    def _counted_times(self, of_packets: list[float], rate: float) -> list[float]:
        """A packet may hold a field, a repeat or no stamp, so only decoding tells how many frames there are."""
        with open_video(self.paths[0], self.name) as (container, stream):
            shown = [frame.time for frame in islice(_decoded(container, stream), MAX_FRAMES + 1)]
        check_limits(self.name, len(shown), (1, 1))
        if self.container == "avi" and len(shown) == len(of_packets):
            return of_packets
        times = np.array(shown, float)  # NaN where a frame has none
        if np.isfinite(times).all() and (np.diff(times) > 0).all():
            return (times - times[0]).round(9).tolist()
        if not rate:
            raise InputError(f"{self.name}: it states neither its frames' times nor a frame rate")
        return [index / rate for index in range(len(shown))]

    def _frames(self, indices: Sequence[int]) -> Iterator[av.VideoFrame]:
        with open_video(self.paths[0], self.name) as (container, stream):
            indexed = self.container in INDEXED
            if indexed and indices[0] > REORDERING:
                container.seek(self.stamps[indices[0] - REORDERING], stream=stream)
            frames = enumerate(deinterlaced(_decoded(container, stream)))
            placed = ((frame.pts or 0 if indexed else count, frame) for count, frame in frames)
            place, frame = next(placed, (0, None))
            for index in indices:
                wanted = self.stamps[index] if indexed else index
                while frame is not None and place < wanted:
                    place, frame = next(placed, (0, None))
                # Only VP8 has packets that are never shown; the frame after one stands in for it.
                if frame is None or frame.is_corrupt or (place != wanted and stream.name != "vp8"):
                    raise InputError(f"{self.name}: frame {index} is corrupt")
                yield frame


def _decoded(container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    codec = stream.codec_context
    if {key.lower(): value for key, value in stream.metadata.items()}.get("alpha_mode") == "1":
        codec = av.CodecContext.create(ALPHA_DECODERS.get(codec.name, codec.name), "r")  # type: ignore[assignment]
    codec.thread_type = "AUTO"
    for packet in container.demux(stream):
        for frame in codec.decode(packet):
            frame.time_base = stream.time_base
            yield frame
