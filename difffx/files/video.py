"""The decoder for GIF, APNG, MP4, MOV and WebM, through FFmpeg."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import Interpolation, VideoReformatter

from difffx.errors import MAX_FRAMES, MAX_PIXELS, InputError
from difffx.fitting.clip import check_limits

# Playlists and concat scripts name other files and URLs: allow no such format, and no way to open anything.
SELF_CONTAINED = {"format_whitelist": "gif,apng,mov,matroska", "protocol_whitelist": "none"}
# By default swscale repeats chroma samples and rounds down, which costs a level or two.
ACCURATE = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
# WebM keeps alpha in a side stream, which FFmpeg's own decoders ignore.
ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
# A frame may be shown this many before the key frame that it is stored after, so a seek aims early.
REORDERING = 16


class Video:
    """Opening one reads the packets' timestamps, checks the limits, and only then decodes the first frame."""

    def __init__(self, path: Path, promised_frames: int = 0) -> None:
        self.name, self.path = str(path), path.absolute()
        with self._open() as (container, stream):
            coded_size = stream.codec_context.height, stream.codec_context.width
            if not all(coded_size):
                raise InputError(f"{self.name}: it is corrupt, or past the limit of {MAX_PIXELS:,} pixels")
            check_limits(self.name, max(stream.frames, 1), coded_size)
            self.stamps = self._read_stamps(container, stream, promised_frames)
            self.count = len(self.stamps)
            check_limits(self.name, self.count, coded_size)
            tick = stream.time_base or 1
            self.times: Sequence[float] | None = [float((stamp - self.stamps[0]) * tick) for stamp in self.stamps]
        first = next(self._frames([0]))
        self.turns = round(first.rotation / 90) % 4
        self.size = (first.width, first.height) if self.turns % 2 else (first.height, first.width)
        self.channels = 4 if first.format.has_palette or any(c.is_alpha for c in first.format.components) else 3

    def decode(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        reformatter = VideoReformatter()  # follows each frame's colour matrix and range
        for index, frame in zip(indices, self._frames(indices)):
            # A clip stores planes, and FFmpeg writes them much faster than NumPy could pull them apart.
            rgb = reformatter.reformat(frame, format="gbrap" if self.channels == 4 else "gbrp", interpolation=ACCURATE)
            green, blue, red, *alpha = (
                np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[: rgb.height, : rgb.width]  # type: ignore[call-overload]
                for plane in rgb.planes
            )
            pixels = np.rot90(np.stack([red, green, blue, *alpha]).transpose(1, 2, 0), self.turns)
            if pixels.shape[:2] != self.size:
                raise InputError(f"{self.name}: the size changes at frame {index}, to {frame.width} x {frame.height}")
            yield pixels

    @contextmanager
    def _open(self) -> Iterator[tuple[InputContainer, av.VideoStream]]:
        try:
            with (
                self.path.open("rb") as file,
                av.open(
                    file,
                    "r",
                    options={"max_pixels": str(2 * MAX_PIXELS)},  # probing decodes a frame; rows may be padded
                    container_options=SELF_CONTAINED | {"default_fps": "10"},  # APNG's delay of 0, like GIF's
                    metadata_errors="replace",
                ) as container,
            ):
                stream = container.streams.best("video")
                if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                    raise InputError(f"{self.name}: it holds no video that can be decoded")
                yield container, stream
        except av.FFmpegError as error:
            cause = "it is cut short, corrupt, or not a GIF, APNG, MP4, MOV or WebM"
            raise InputError(f"{self.name}: {cause} ({error.strerror})") from error
        except OSError as error:
            raise InputError(f"{self.name}: cannot read it: {error.strerror}") from error

    def _read_stamps(self, container: InputContainer, stream: av.VideoStream, promised_frames: int) -> list[int]:
        stamps, end, damaged = [], 0.0, False
        for packet in container.demux():
            if packet.pts is None or packet.time_base is None:
                continue
            end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if packet.stream.index == stream.index and not packet.is_discard:  # an edit list may hide frames
                stamps.append(packet.pts)
                damaged |= packet.is_corrupt
                if len(stamps) > MAX_FRAMES + 1:
                    return stamps
        # FFmpeg plays what there is of a file that was cut short, but a fit to part of a clip would mislead.
        if container.format.name == "gif":
            stamps = stamps[: stream.frames]  # a trailing comment makes a packet of its own
            damaged |= not self._has_gif_trailer()
        elif container.duration:
            longest_frame = np.diff(sorted(stamps)).max(initial=0) * float(stream.time_base or 0)
            damaged |= end + 2 * longest_frame < 0.95 * container.duration / av.time_base
        if damaged or len(stamps) < promised_frames:
            raise InputError(f"{self.name}: it is cut short or damaged; {len(stamps)} frames are left of it")
        return sorted(set(stamps))

    def _has_gif_trailer(self) -> bool:
        with self.path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 256))  # some writers pad the end
            return b"\0;" in file.read()

    def _frames(self, indices: Sequence[int]) -> Iterator[av.VideoFrame]:
        with self._open() as (container, stream):
            # Each frame of an animation is drawn over all before it, whatever FFmpeg marks as a key frame.
            if indices[0] > REORDERING and container.format.name not in ("gif", "apng"):
                container.seek(self.stamps[indices[0] - REORDERING], stream=stream)
            codec = stream.codec_context
            if {key.lower(): value for key, value in stream.metadata.items()}.get("alpha_mode") == "1":
                codec = av.CodecContext.create(ALPHA_DECODERS.get(codec.name, codec.name), "r")  # type: ignore[assignment]
            codec.thread_type = "AUTO"
            frames = (frame for packet in container.demux(stream) for frame in codec.decode(packet))
            frame = next(frames, None)
            for index in indices:
                while frame is not None and (frame.pts or 0) < self.stamps[index]:
                    frame = next(frames, None)
                # Only VP8 has packets that are never shown; the frame after one stands in for it.
                if frame is None or frame.is_corrupt or (frame.pts != self.stamps[index] and stream.name != "vp8"):
                    raise InputError(f"{self.name}: frame {index} is corrupt")
                yield frame
