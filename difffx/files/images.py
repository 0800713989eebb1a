"""Still images, through Pillow."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError
from torch import Tensor

from difffx.errors import MAX_PIXELS, InputError
from difffx.files.atomic import replacing_file

# Not all that Pillow knows: some of its readers start other programs.
FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TGA")
SUFFIXES = (".png", ".jpg", ".jpeg", ".tga", ".bmp", ".webp")
# For each EXIF orientation: whether to mirror left and right, and then how many quarter turns anticlockwise.
ORIENTATIONS = {2: (True, 0), 3: (False, 2), 4: (True, 2), 5: (True, 1), 6: (False, 3), 7: (True, 3), 8: (False, 1)}


class Header(NamedTuple):
    format: str
    size: tuple[int, int]  # (H, W), upright
    channels: int
    frames: int
    orientation: tuple[bool, int]
    deep_colour: bool


def load_image(path: str | os.PathLike[str]) -> Tensor:
    """float32 `(4, H, W)` in [0, 1] with straight alpha, upright, at the file's full precision."""
    path = Path(path)
    header = read_header(path)
    with open_image(path) as image:
        samples = _deep_colour(path) if header.deep_colour else _samples(image, 4)
    planes = np.ascontiguousarray(_upright(samples, header).transpose(2, 0, 1), np.float32)
    return torch.from_numpy(planes / np.float32(np.iinfo(samples.dtype).max))


def save_image(path: str | os.PathLike[str], image: Tensor, *, bits: int = 8) -> None:
    """`(C, H, W)` with C 1, 3 or 4, uint8 or floats in [0, 1], straight alpha. A grey PNG may have 16 `bits`."""
    path = Path(path)
    if image.ndim != 3 or len(image) not in (1, 3, 4) or not image.numel():
        raise InputError(f"{path}: an image must have shape (C, H, W) with C 1, 3 or 4, not {tuple(image.shape)}")
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: an image's name must end in one of {', '.join(SUFFIXES)}")
    if bits != 8 and (bits, len(image), path.suffix.lower()) != (16, 1, ".png"):
        raise InputError(f"{path}: bits must be 8, or 16 for a grey PNG, not {bits}")
    values = image.detach().to("cpu", torch.float32) / (255 if image.dtype == torch.uint8 else 1)
    levels = (values.clamp(0, 1) * (2**bits - 1)).round().permute(1, 2, 0).squeeze(2).numpy()
    with replacing_file(path) as temporary:
        Image.fromarray(levels.astype(f"uint{bits}")).save(temporary)


def read_header(path: Path) -> Header:
    """Decodes no pixel, and refuses an image past the limit."""
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning), open_image(path) as image:
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        # PNG's own getexif decodes the image, in case the tag comes after the pixels.
        mirror, turns = ORIENTATIONS.get(Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1), (False, 0))
        return Header(
            format=image.format or "",
            size=(image.width, image.height) if turns % 2 else (image.height, image.width),
            channels=4 if image.has_transparency_data else 3,
            frames=getattr(image, "n_frames", 1) - image.info.get("default_image", 0),
            orientation=(mirror, turns),
            deep_colour=image.format == "PNG" and any(t.args in ("RGB;16B", "RGBA;16B", "LA;16B") for t in image.tile),
        )


@contextmanager
def open_image(path: Path) -> Iterator[ImageFile.ImageFile]:
    """Pillow decodes lazily, so its failures anywhere in the block become an InputError."""
    try:
        with Image.open(path, formats=FORMATS) as image:
            yield image
    except Image.DecompressionBombError:
        raise InputError(f"{path}: it has more than the limit of {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise InputError(f"{path}: it is corrupt, or not an image ({', '.join(FORMATS)})") from None
    except (OSError, EOFError, SyntaxError, ValueError) as error:
        raise InputError(f"{path}: cannot read it: {getattr(error, 'strerror', None) or error}") from error


def to_bytes(image: Image.Image, header: Header, channels: int) -> np.ndarray:
    """Upright uint8 `(H, W, channels)`."""
    samples = _samples(image, channels)
    return _upright(samples if samples.dtype == np.uint8 else np.round(samples / 257).astype(np.uint8), header)


def _samples(image: Image.Image, channels: int) -> np.ndarray:
    if not image.mode.startswith("I"):
        return np.asarray(image.convert("RGBA" if channels == 4 else "RGB"))
    # Pillow's conversion clips 16-bit grey at 255 instead of scaling it.
    grey = np.asarray(image).astype(np.uint16)
    alpha = np.where(grey == image.info.get("transparency", -1), np.uint16(0), np.uint16(65535))
    return np.stack([grey, grey, grey, alpha][:channels], -1)


def _deep_colour(path: Path) -> np.ndarray:
    import av  # Pillow keeps only the high byte of 16-bit colour

    (frame,) = av.CodecContext.create("png", "r").decode(av.Packet(path.read_bytes()))
    return frame.to_ndarray(format="rgba64le")


def _upright(samples: np.ndarray, header: Header) -> np.ndarray:
    mirror, turns = header.orientation
    return np.rot90(samples[:, ::-1] if mirror else samples, turns)
