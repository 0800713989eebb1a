"""Open a clip: choose its decoder, and hold the decoders that Pillow provides."""

import glob
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from torch import Tensor

from difffx.errors import InputError
from difffx.files.suffixes import STILL_SUFFIXES, VIDEO_SUFFIXES
from difffx.media import images
from difffx.media.clip import Clip, Decoder, Frames, check_limits, on_all_cores
from difffx.media.delays import played_times
from difffx.media.numbering import numbering, without_companions
from difffx.media.stills import Header


def load_clip(
    source: str | os.PathLike[str] | Tensor | np.ndarray,
    *,
    fps: float | None = None,
    times: Sequence[float] | None = None,
    start: float = 0.0,
    grid: tuple[int, int] | None = None,
    frames: Frames | None = None,
    crop: Sequence[int] | None = None,
) -> Clip:
    """An animation, a video, a folder or glob of images, a flipbook sheet of `grid` (columns, rows), or an array.

    `fps`, or `times` for all frames of the source, replace its timestamps; without any, it plays at 30 frames a
    second. `start` is added to every time. `frames` and `crop` are those of `Clip.select`.
    """
    if isinstance(source, Tensor | np.ndarray):
        if grid is not None:
            raise InputError("grid: it applies to a flipbook sheet, not to an array")
        clip = Clip.from_frames(source, fps=fps, times=times, start=start)
    elif isinstance(source, str | os.PathLike):
        try:
            decoder = _decoder(Path(source), grid)
        except OSError as error:
            raise InputError(f"{source}: cannot read it: {error.strerror}") from error
        clip = Clip.from_decoder(decoder, fps=fps, times=times, start=start)
    else:
        raise InputError(f"a clip must be a path, a tensor or a numpy array, not {type(source).__name__}")
    return clip.select(frames, crop)


def _decoder(path: Path, grid: tuple[int, int] | None) -> Decoder:
    if grid is not None:
        return Sheet(path, *grid)
    if path.is_dir():
        return ImageSequence(str(path), path.iterdir())
    if not path.exists():
        if glob.escape(str(path)) == str(path):
            raise InputError(f"{path}: there is no such file or folder")
        return ImageSequence(str(path), map(Path, glob.iglob(str(path), recursive=True)))
    if path.suffix.lower() in VIDEO_SUFFIXES:
        return _video(path)
    if path.suffix.lower() not in STILL_SUFFIXES:
        raise InputError(
            f"{path}: a clip must be a folder, or end in one of {', '.join(VIDEO_SUFFIXES + STILL_SUFFIXES)}"
        )
    header = images.read_header(path)
    if header.frames == 1 or header.format == "MPO":  # a camera's JPEG may carry previews
        return Sheet(path, 1, 1)
    check_limits(str(path), header.frames, header.size)
    if header.format == "TIFF":
        return Pages(path, header)
    return AnimatedWebP(path, header) if header.format == "WEBP" else _video(path, header.frames)


def _video(path: Path, promised_frames: int = 0) -> Decoder:
    from difffx.media.video import Video  # FFmpeg takes a while to load, and folders do without it

    return Video(path, promised_frames)


class ImageSequence(Decoder):
    """One image a frame, in the order of their numbers."""

    def __init__(self, name: str, candidates: Iterable[Path]) -> None:
        visible = (path for path in candidates if path.suffix.lower() in STILL_SUFFIXES and path.name[0] != ".")
        paths = without_companions(path for path in visible if not path.is_dir())
        if not paths:
            raise InputError(f"{name}: no images ({', '.join(STILL_SUFFIXES)}) were found there")
        self.name, self.count, self.size = name, len(paths), images.read_header(paths[0]).size
        check_limits(name, self.count, self.size)
        headers = {path: images.read_header(path) for path in paths}
        for path, header in headers.items():
            if header.size != self.size:
                sizes = [f"{width} x {height}" for height, width in (header.size, self.size)]
                raise InputError(f"{path}: it is {sizes[0]}, but {paths[0].name} is {sizes[1]}")
        paths, self.ticks, self.times, self.doubt = numbering(paths)
        self.paths, self.headers = [path.absolute() for path in paths], [headers[path] for path in paths]
        self.channels = max(header.channels for header in self.headers)

    def decode(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        return on_all_cores(self._frame, indices)

    def _frame(self, index: int) -> np.ndarray:
        return images.read_frame(self.paths[index], self.headers[index], self.channels)


class Pages(Decoder):
    """A TIFF with a frame on each page."""

    def __init__(self, path: Path, header: Header) -> None:
        self.name, self.paths, self.header = str(path), [path.absolute()], header
        self.count, self.size, self.channels = header.frames, header.size, header.channels

    def decode(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        return (images.read_frame(self.paths[0], self.header, self.channels, index) for index in indices)


class Sheet(Decoder):
    """A flipbook: equal cells, in rows from the top left."""

    def __init__(self, path: Path, columns: int, rows: int) -> None:
        self.header = images.read_header(path)
        height, width = self.header.size
        if columns < 1 or rows < 1 or width % columns or height % rows:
            raise InputError(f"grid {columns}x{rows}: it does not divide {path}, which is {width} x {height}")
        self.name, self.paths, self.columns = str(path), [path.absolute()], columns
        self.count, self.size, self.channels = columns * rows, (height // rows, width // columns), self.header.channels

    def decode(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        sheet = images.read_frame(self.paths[0], self.header, self.channels)
        height, width = self.size
        for index in indices:
            row, column = divmod(index, self.columns)
            yield sheet[row * height : (row + 1) * height, column * width : (column + 1) * width]


class AnimatedWebP(Decoder):
    """FFmpeg does not read these."""

    def __init__(self, path: Path, header: Header) -> None:
        self.name, self.paths, self.header = str(path), [path.absolute()], header
        self.count, self.size, self.channels = header.frames, header.size, header.channels
        delays = []
        with images.open_image(path) as image:
            for index in range(self.count - 1):
                image.seek(index)
                image.load()  # only then does Pillow know the delay
                delays.append(image.info["duration"] / 1000)
        self.times = played_times(delays)

    def decode(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        with images.open_image(self.paths[0]) as image:
            for index in indices:
                image.seek(index)
                yield images.to_bytes(image, self.header, self.channels)
