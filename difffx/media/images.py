"""Still images. Pillow reads most, and `studio` and `photoshop` the rest."""

import importlib
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

import numpy as np
import torch
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError
from torch import Tensor

from difffx.errors import MAX_PIXELS, InputError
from difffx.files.atomic import replacing_file
from difffx.files.suffixes import WRITTEN_STILL_SUFFIXES
from difffx.media.stills import Header, too_large

# Not all that Pillow knows: some of its readers start other programs. TGA comes last, since it has no signature.
_PILLOW_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "DDS", "TGA")
_OTHER_READERS = {"TIFF": "studio", "EXR": "studio", "PSD": "photoshop"}
_SIGNATURES = dict.fromkeys((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), "TIFF") | {b"v/1\1": "EXR", b"8BPS": "PSD"}


def load_image(path: str | os.PathLike[str]) -> Tensor:
    """float32 `(4, H, W)` in [0, 1] with straight alpha, upright, at the file's full precision."""
    path = Path(path)
    header = read_header(path)
    samples = _upright(_deep_colour(path) if header.deep_colour else _stored(path, header, header.channels), header)
    planes = np.ones((4, *header.size), np.float32)
    np.divide(samples.transpose(2, 0, 1), np.float32(_white(samples)), out=planes[: samples.shape[2]])
    return torch.from_numpy(planes)


def save_image(path: str | os.PathLike[str], image: Tensor, *, bits: int = 8) -> None:
    """`(C, H, W)` with C 1, 3 or 4, uint8 or floats in [0, 1], straight alpha. A grey PNG may have 16 `bits`."""
    path = Path(path)
    if image.ndim != 3 or len(image) not in (1, 3, 4) or not image.numel():
        raise InputError(f"{path}: an image must have shape (C, H, W) with C 1, 3 or 4, not {tuple(image.shape)}")
    if path.suffix.lower() not in WRITTEN_STILL_SUFFIXES:
        raise InputError(f"{path}: an image's name must end in one of {', '.join(WRITTEN_STILL_SUFFIXES)}")
    if bits != 8 and (bits, len(image), path.suffix.lower()) != (16, 1, ".png"):
        raise InputError(f"{path}: bits must be 8, or 16 for a grey PNG, not {bits}")
    levels, scale = np.empty((*image.shape[1:], len(image)), f"uint{bits}"), 255 if image.dtype == torch.uint8 else 1
    for channel, plane in enumerate(image.detach()):  # one at a time, since a texture may be huge
        levels[..., channel] = (plane.to("cpu", torch.float32) / scale).clamp_(0, 1).mul_(2**bits - 1).round_()
    with replacing_file(path) as temporary:
        Image.fromarray(levels[..., 0] if len(image) == 1 else levels).save(temporary)


def read_header(path: Path) -> Header:
    """Decodes no pixel, and refuses an image past the limit. The content decides the format, not the name."""
    with _reading(path), path.open("rb") as file:
        kind = _SIGNATURES.get(file.read(4))
    return _reader(kind).read_header(path, kind) if kind else _pillow_header(path)


def read_frame(path: Path, header: Header, channels: int, page: int = 0) -> np.ndarray:
    """Upright uint8 `(H, W, channels)`."""
    return _bytes(_stored(path, header, channels, page), header, channels)


def to_bytes(image: Image.Image, header: Header, channels: int) -> np.ndarray:
    """`read_frame` of an image that is open."""
    return _bytes(_samples(image, channels), header, channels)


@contextmanager
def open_image(path: Path) -> Iterator[ImageFile.ImageFile]:
    """Pillow decodes lazily, so its failures anywhere in the block become an InputError."""
    with _reading(path), Image.open(path, formats=_PILLOW_FORMATS) as image:
        yield image


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError:
        raise too_large(path) from None
    except UnidentifiedImageError:
        known = ", ".join((*_PILLOW_FORMATS, *_OTHER_READERS))
        raise InputError(f"{path}: it is corrupt, or not an image ({known})") from None
    except (OSError, EOFError, SyntaxError, ValueError, NotImplementedError) as error:
        raise InputError(f"{path}: cannot read it: {getattr(error, 'strerror', None) or error}") from error


def _reader(kind: str) -> ModuleType:
    return importlib.import_module(f"difffx.media.{_OTHER_READERS[kind]}")  # each is slow to load


def _pillow_header(path: Path) -> Header:
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning), open_image(path) as image:
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        return Header(
            format=image.format or "",
            stored_size=(image.height, image.width),
            channels=4 if image.has_transparency_data else 3,
            frames=getattr(image, "n_frames", 1) - image.info.get("default_image", 0),
            # PNG's own getexif decodes the image, in case the tag comes after the pixels.
            exif_orientation=Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1),
            deep_colour=image.format == "PNG" and any(t.args in ("RGB;16B", "RGBA;16B", "LA;16B") for t in image.tile),
        )


def _stored(path: Path, header: Header, channels: int, page: int = 0) -> np.ndarray:
    if header.format in _OTHER_READERS:
        return _reader(header.format).samples(path, header, page)
    with open_image(path) as image:
        return _samples(image, channels)


def _bytes(samples: np.ndarray, header: Header, channels: int) -> np.ndarray:
    if samples.dtype != np.uint8:
        samples = np.round(samples * np.float32(255 / _white(samples))).astype(np.uint8)
    if samples.shape[2] < channels:
        samples = np.pad(samples, ((0, 0), (0, 0), (0, 1)), constant_values=255)
    return _upright(samples[..., :channels], header)


def _white(samples: np.ndarray) -> int:
    return 1 if samples.dtype.kind == "f" else np.iinfo(samples.dtype).max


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
