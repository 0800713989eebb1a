"""Write frames, textures and meshes with Pillow and PyAV directly, so that the library's readers meet others' files.

Frames are what `OpenGL.draw` returns: premultiplied RGBA `(T, 4, H, W)`. A background is RGB in [0, 1].
"""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

from reference.shapes import Mesh

Colour = Sequence[float]
UNITY_BLUE = (49 / 255, 77 / 255, 121 / 255)


def to_pixels(frames: np.ndarray, background: Colour | None = None) -> np.ndarray:
    """uint8 `(T, H, W, C)`: RGB over the background, or straight RGBA without one."""
    rgb, alpha = np.split(frames.transpose(0, 2, 3, 1), [3], -1)
    if background is None:
        return _bytes(np.concatenate([rgb / np.maximum(alpha, 1e-12), alpha], -1))
    return _bytes(rgb + (1 - alpha) * np.asarray(background))


def save_texture(path: Path, texture: np.ndarray) -> None:
    image = Image.fromarray(_bytes(texture.transpose(1, 2, 0)))
    image.convert("RGB" if texture[3].min() == 1 else "RGBA").save(path, optimize=True)


def save_folder(path: Path, frames: np.ndarray, background: Colour | None = None) -> None:
    """frame_1.png onwards, unpadded, so that only a natural sort orders them."""
    path.mkdir(parents=True, exist_ok=True)
    for number, pixels in enumerate(to_pixels(frames, background), 1):
        Image.fromarray(pixels).save(path / f"frame_{number}.png")


def save_gif(path: Path, frames: np.ndarray, fps: float, background: Colour = UNITY_BLUE) -> None:
    """Dithered. GIF counts hundredths of a second, and Pillow merges equal neighbours into one longer frame."""
    images = [Image.fromarray(pixels) for pixels in to_pixels(frames, background)]
    first, *rest = (image.quantize(palette=image.quantize()) for image in images)
    delays = 10 * np.diff(np.round(np.arange(len(frames) + 1) * 100 / fps))
    first.save(path, save_all=True, append_images=rest, duration=delays.tolist(), loop=0)


def save_h264(path: Path, frames: np.ndarray, fps: float, background: Colour = UNITY_BLUE, crf: int = 20) -> None:
    """4:2:0, as a screen recorder writes it; both sides of the frame must be even."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", Fraction(fps).limit_denominator(1001), {"crf": str(crf)})
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.height, codec.width, codec.pix_fmt = frames.shape[2], frames.shape[3], "yuv420p"
        for pixels in to_pixels(frames, background):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")))
        container.mux(stream.encode())


def save_obj(path: Path, mesh: Mesh) -> None:
    """Right-handed, as the format is: x is negated and the winding reversed."""
    mirror = (-1, 1, 1)
    with path.open("w") as file:
        np.savetxt(file, mesh.vertices * mirror, "v %.9g %.9g %.9g")
        np.savetxt(file, mesh.uv, "vt %.9g %.9g")
        np.savetxt(file, mesh.normals * mirror, "vn %.9g %.9g %.9g")
        np.savetxt(file, np.repeat(mesh.faces[:, ::-1] + 1, 3, 1), "f" + " %d/%d/%d" * 3)


def _bytes(values: np.ndarray) -> np.ndarray:
    return np.round(np.clip(values, 0, 1) * 255).astype(np.uint8)
