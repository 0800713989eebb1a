"""TIFF and EXR, through OpenImageIO. Pillow would lose their depth."""

from pathlib import Path

import numpy as np
import OpenImageIO as oiio
import torch

from difffx.errors import MAX_FRAMES, MAX_PIXELS, InputError
from difffx.media.stills import Header, rgba_order, too_large, unreadable
from difffx.scene.colour import linear_to_srgb, unpremultiply

_ROUNDING = 1e-3  # how far past 0 or 1 a float may stray and still mean just that


def read_header(path: Path, kind: str) -> Header:
    reader = oiio.ImageInput.open(str(path), _straight_alpha())
    if not reader:
        raise unreadable(path, oiio.geterror())
    try:
        spec, pages = reader.spec_dimensions(0), 1
        if max(spec.full_width * spec.full_height, spec.width * spec.height) > MAX_PIXELS:
            raise too_large(path)
        # A TIFF's smaller pages are previews.
        while kind == "TIFF" and pages <= MAX_FRAMES and reader.spec_dimensions(pages).roi == spec.roi:
            pages += 1
        spec = reader.spec(0)
    finally:
        reader.geterror()
        reader.close()
    if "LAB" in spec.get_string_attribute("tiff:ColorSpace"):
        raise InputError(f"{path}: its colours are Lab; save it as RGB")
    channels = 4 if len(_rgba_channels(path, kind, spec)) == 4 else 3
    return Header(kind, (spec.full_height, spec.full_width), channels, pages, spec.get_int_attribute("Orientation", 1))


def samples(path: Path, header: Header, page: int) -> np.ndarray:
    """`(H, W, 3 or 4)` with straight alpha: unsigned integers, or floats from 0 to 1."""
    image = oiio.ImageBuf(str(path), page, 0, _straight_alpha())
    spec = image.spec()
    premultiplied = spec.alpha_channel >= 0 and not spec.get_int_attribute("oiio:UnassociatedAlpha")
    plain = spec.format.basetype in (oiio.UINT8, oiio.UINT16) and not premultiplied
    kind = spec.format if plain else oiio.TypeFloat
    if not image.read(page, 0, force=True, convert=kind):
        raise unreadable(path, image.geterror())
    # An EXR may store only the part of its frame that is not empty.
    pixels = image.get_pixels(kind, spec.roi_full)[..., _rgba_channels(path, header.format, spec)]
    if plain:
        return pixels
    planes = torch.from_numpy(pixels).permute(2, 0, 1)
    if planes.isnan().any():
        raise InputError(f"{path}: some of its pixels are not numbers")
    planes = unpremultiply(planes) if premultiplied else planes
    if header.format == "EXR":  # it holds linear light
        planes = linear_to_srgb(planes)
    elif not -_ROUNDING <= pixels.min() <= pixels.max() <= 1 + _ROUNDING:
        raise InputError(f"{path}: its values reach from {pixels.min():g} to {pixels.max():g}, and must lie in [0, 1]")
    return planes.clamp(0, 1).permute(1, 2, 0).numpy()


def _rgba_channels(path: Path, kind: str, spec: oiio.ImageSpec) -> list[int]:
    """Which of the file's channels are red, green and blue, and alpha if it has any."""
    names = list(spec.channelnames)
    if kind == "TIFF" or len(names) == 1:
        return rgba_order(3 if len(names) > 2 else 1, len(names))
    colours = "YYY" if set(names) == {"Y", "A"} else "RGB"
    if not set(colours) <= set(names):
        raise InputError(f"{path}: it has the channels {', '.join(names[:8])}; save it with plain R, G and B")
    return [names.index(name) for name in f"{colours}A" if name in names]


def _straight_alpha() -> oiio.ImageSpec:
    """Without it, straight colours would be premultiplied on the way in, and lose their precision."""
    settings = oiio.ImageSpec()
    settings["oiio:UnassociatedAlpha"] = 1
    return settings
