"""The merged picture of a PSD, through psd-tools. Pillow would lose its depth, and leave white in its transparency."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from psd_tools import PSDImage
from psd_tools.constants import ColorMode
from psd_tools.psd.header import FileHeader

from difffx.errors import MAX_PIXELS, InputError
from difffx.media.stills import Header, rgba_order, too_large, unreadable
from difffx.scene.colour import linear_to_srgb

_ROUNDING = 1.5 / 255


def read_header(path: Path, kind: str) -> Header:
    with _reading(path), path.open("rb") as file:
        head = FileHeader.read(file)
    if head.width * head.height > MAX_PIXELS:
        raise too_large(path)
    if head.color_mode not in (ColorMode.RGB, ColorMode.GRAYSCALE):
        raise InputError(f"{path}: its colour mode is {head.color_mode.name}; save it as RGB")
    return Header(kind, (head.height, head.width), len(_order(head)), 1, 1)


def samples(path: Path, header: Header, page: int) -> np.ndarray:
    """`(H, W, 3 or 4)` floats from 0 to 1, with straight alpha."""
    with _reading(path):
        document = PSDImage.open(path)
        pixels = document.numpy()[..., _order(document)] if document.has_preview() else None
    if pixels is None:
        raise InputError(f"{path}: it holds only its layers; save it with Maximize Compatibility, or as a PNG")
    colour, alpha = pixels[..., :3], pixels[..., 3:]
    # psd-tools takes out the white that Photoshop puts behind. Less than none is left where there was none.
    if alpha.size and (colour * alpha).min() < -_ROUNDING:
        colour[:] = np.where(alpha > 0, colour * alpha + 1 - alpha, colour)
    if document.depth == 32:  # it holds linear light
        pixels = linear_to_srgb(torch.from_numpy(pixels).permute(2, 0, 1)).permute(1, 2, 0).numpy()
    return pixels.clip(0, 1)


def _order(head: FileHeader | PSDImage) -> list[int]:
    return rgba_order(3 if head.color_mode == ColorMode.RGB else 1, head.channels)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a malformed file can fail in any way
        raise unreadable(path, error) from error
