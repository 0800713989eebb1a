"""Write frames as a GIF, an MP4, a flipbook sheet or a folder of PNGs."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from PIL import GifImagePlugin, Image, PngImagePlugin
from torch import Tensor

from difffx.errors import MAX_PIXELS, InputError
from difffx.files.atomic import replacing_file, replacing_files
from difffx.files.guard import Guard, check_folder_name
from difffx.media.clip import DEFAULT_FPS, check_limits, check_times
from difffx.media.images import open_image

SIGNATURE = "difffx"  # inside each file, which is how a later render knows that it may replace it
GIF_SHORTEST_DELAY = 2  # hundredths of a second; players stretch a shorter delay to a tenth
GIF_TRANSPARENT = 255
MP4_TICKS = 90_000


def write_frames(
    path: str | os.PathLike[str],
    chunks: Iterable[Tensor],
    times: Sequence[float],
    *,
    grid: tuple[int, int] | None = None,
    guard: Guard = Guard(),
) -> tuple[int, int] | None:
    """Write uint8 `(n, C, H, W)` chunks with straight alpha, one frame for each of `times`, as the suffix says.

    For a `.png` sheet, returns its (columns, rows).
    """
    path, times = Path(path), [float(time) for time in times]
    suffix = path.suffix.lower()
    if suffix in (".png", ".gif", ".mp4"):
        guard.check([path], _is_signed)
    else:
        check_folder_name(path, "frames can be written to a .gif, an .mp4, a .png sheet or a folder")
    if grid is not None and suffix != ".png":
        raise InputError(f"grid: it applies to a .png sheet, not to {path}")
    check_limits(str(path), len(times), (1, 1))
    frames = _frames(path, chunks, len(times))
    if suffix == ".png":
        return _write_sheet(path, frames, len(times), grid)
    if suffix == ".gif":
        _write_gif(path, frames, _ticks(times, 100))
    elif suffix == ".mp4":
        _write_mp4(path, frames, _ticks(times, MP4_TICKS))
    else:
        _write_folder(path, frames, len(times), guard)
    return None


def _frames(path: Path, chunks: Iterable[Tensor], count: int) -> Iterator[np.ndarray]:
    """Each as `(H, W, 3 or 4)`."""
    seen, shape = 0, None
    for chunk in chunks:
        shape = shape or chunk.shape[1:]
        if chunk.dtype != torch.uint8 or chunk.ndim != 4 or chunk.shape[1:] != shape or shape[0] not in (1, 3, 4):
            found = f"{chunk.dtype} {tuple(chunk.shape)}"
            raise InputError(f"{path}: frames must be uint8 (n, C, H, W) of one size, with C 1, 3 or 4, not {found}")
        check_limits(str(path), count, (shape[1], shape[2]))
        seen += len(chunk)
        if seen > count:
            break
        yield from chunk.cpu().expand(-1, max(3, shape[0]), -1, -1).permute(0, 2, 3, 1).contiguous().numpy()
    if seen != count:
        raise InputError(f"{path}: there are {count} times, but {'more' if seen > count else seen} frames")


def _ticks(times: list[float], per_second: int) -> list[int]:
    """When each frame starts, and when the last ends. Rounding these, not the delays, keeps errors from adding up."""
    check_times(times)
    last_delay = times[-1] - times[-2] if len(times) > 1 else 1 / DEFAULT_FPS
    return [round((time - times[0]) * per_second) for time in [*times, times[-1] + last_delay]]


def _write_gif(path: Path, frames: Iterator[np.ndarray], ticks: list[int]) -> None:
    shown = [0]
    for index in range(1, len(ticks) - 1):
        if ticks[index] - ticks[shown[-1]] >= GIF_SHORTEST_DELAY:
            shown.append(index)
    delays = {i: max(GIF_SHORTEST_DELAY, ticks[j] - ticks[i]) for i, j in zip(shown, [*shown[1:], -1])}
    if max(delays.values()) > 0xFFFF:
        raise InputError(f"{path}: a GIF cannot hold a frame for more than 655 seconds")
    # Frame by frame: Pillow's save_all keeps every frame in memory, and merges equal ones.
    with replacing_file(path) as temporary, temporary.open("wb") as file:
        for index, frame in enumerate(frames):
            if index not in delays:
                continue
            image = _quantize(frame)
            if index == 0:
                file.writelines(GifImagePlugin.getheader(image.copy(), info={"loop": 0, "comment": SIGNATURE})[0])
            # A frame with holes must be cleared away, or the next would show it through its own.
            holes = {"transparency": GIF_TRANSPARENT, "disposal": 2} if frame.shape[2] == 4 else {}
            file.writelines(
                GifImagePlugin.getdata(image, (0, 0), duration=10 * delays[index], include_color_table=True, **holes)
            )
        file.write(b";")


def _quantize(frame: np.ndarray) -> Image.Image:
    """A palette for each frame, undithered, with one entry kept for transparency."""
    hidden = frame[..., 3:] < 128 if frame.shape[2] == 4 else np.zeros((*frame.shape[:2], 1), bool)
    image = Image.fromarray(frame[..., :3] * ~hidden).quantize(GIF_TRANSPARENT)
    image.putpalette([*(image.getpalette() or []), *bytes(768)][:768])
    image.paste(GIF_TRANSPARENT, mask=Image.fromarray(hidden[..., 0]))
    return image


def _write_mp4(path: Path, frames: Iterator[np.ndarray], ticks: list[int]) -> None:
    import av
    from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter

    durations = dict(zip(ticks, np.diff(ticks).tolist()))
    if min(np.diff(ticks)) < 1:
        raise InputError(f"{path}: an MP4 cannot hold more than {MP4_TICKS:,} frames a second")
    with replacing_file(path) as temporary, temporary.open("wb") as file, av.open(file, "w", "mp4") as container:
        container.metadata["encoding_tool"] = SIGNATURE  # unlike a comment, a converted copy does not inherit it
        rate = Fraction(len(durations) * MP4_TICKS, ticks[-1]).limit_denominator(1001)
        # Without B-frames packets leave in the order shown, so each can carry its true duration.
        stream = container.add_stream("libx264", rate, {"crf": "16", "preset": "fast", "bf": "0"})
        assert isinstance(stream, av.VideoStream)
        codec, reformatter = stream.codec_context, VideoReformatter()
        codec.pix_fmt, codec.time_base = "yuv420p", Fraction(1, MP4_TICKS)
        codec.colorspace = codec.color_primaries = codec.color_trc = 1  # BT.709
        codec.color_range = ColorRange.MPEG

        def encode(picture: av.VideoFrame | None) -> None:
            for packet in stream.encode(picture):
                packet.duration = durations[packet.pts or 0]
                container.mux(packet)

        for index, frame in enumerate(frames):
            picture = reformatter.reformat(
                av.VideoFrame.from_ndarray(_opaque_and_even(frame), "rgb24"),
                format="yuv420p",
                dst_colorspace=Colorspace.ITU709,
                dst_color_range=ColorRange.MPEG,
                interpolation=Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INP,
            )
            if index == 0:
                codec.width, codec.height = picture.width, picture.height
            picture.pts, picture.time_base = ticks[index], Fraction(1, MP4_TICKS)
            try:
                encode(picture)
            except av.FFmpegError as error:
                raise InputError(
                    f"{path}: cannot encode {picture.width} x {picture.height}: {error.strerror}"
                ) from error
        encode(None)


def _opaque_and_even(frame: np.ndarray) -> np.ndarray:
    """Over black, with the last row or column repeated: the H.264 that plays everywhere has no alpha or odd sizes."""
    if frame.shape[2] == 4:
        frame = ((frame[..., :3].astype(np.uint16) * frame[..., 3:] + 127) // 255).astype(np.uint8)
    return np.pad(frame, ((0, frame.shape[0] % 2), (0, frame.shape[1] % 2), (0, 0)), "edge")


def _write_sheet(path: Path, frames: Iterator[np.ndarray], count: int, grid: tuple[int, int] | None) -> tuple[int, int]:
    columns, rows = grid or _grid_for(count)
    if min(columns, rows) < 1 or columns * rows < count:
        raise InputError(f"grid {columns}x{rows}: it has too few cells for {count} frames")
    first = next(frames)
    height, width, channels = first.shape
    if columns * width * rows * height > MAX_PIXELS:
        size = f"{columns * width} x {rows * height}"
        raise InputError(f"{path}: a sheet of {size} is more than the limit of {MAX_PIXELS:,} pixels")
    with replacing_file(path) as temporary:
        sheet = Image.new(
            "RGB" if channels == 3 and columns * rows == count else "RGBA", (columns * width, rows * height)
        )
        for index, frame in enumerate(chain([first], frames)):
            sheet.paste(Image.fromarray(frame), (index % columns * width, index // columns * height))
        sheet.save(temporary, pnginfo=_png_signature())
    return columns, rows


def _grid_for(count: int) -> tuple[int, int]:
    """The squarest grid with no cell to spare, unless that is over three times as wide as it is high."""
    side = math.ceil(math.sqrt(count))
    columns = next((n for n in range(side, math.isqrt(3 * count) + 1) if count % n == 0), side)
    return columns, math.ceil(count / columns)


def _write_folder(folder: Path, frames: Iterator[np.ndarray], count: int, guard: Guard) -> None:
    names = [f"frame_{index:05d}.png" for index in range(count)]
    guard.check([folder / name for name in names], _is_signed)
    with replacing_files(folder, guard.removable(folder.glob(f"frame_{'[0-9]' * 5}.png"), _is_signed)) as staging:
        for index, frame in enumerate(frames):
            Image.fromarray(frame).save(staging / names[index], pnginfo=_png_signature(), compress_level=3)


def _png_signature() -> PngImagePlugin.PngInfo:
    info = PngImagePlugin.PngInfo()
    info.add_text("Software", SIGNATURE)
    return info


def _is_signed(path: Path) -> bool:
    try:
        if path.suffix.lower() == ".mp4":
            from difffx.media.video import open_video

            with open_video(path) as (container, _):
                return container.metadata.get("encoder") == SIGNATURE
        with open_image(path) as image:
            return image.info.get("Software") == SIGNATURE or image.info.get("comment") == SIGNATURE.encode()
    except InputError:
        return False
