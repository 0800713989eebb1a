"""Images with their finest detail averaged away, and with it dither and ringing."""

import functools
import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

_BLUR = 1.5  # pixels: enough to remove dither
KEPT_BY_BLUR = 1 / (4 * math.pi * _BLUR**2)  # of the variance of white noise
_REACH = round(4 * _BLUR)
_NOISE_CELLS = (1, 4)  # a codec's errors are weak at the first of these scales, and dither at the second
_MEDIAN_SQUARE = 0.455  # of a normal variable
_BLOCK = 32  # rows of a blurred image in one product: fewer skip more zeros, but each product has its own cost


def pooled(images: Tensor, cell: int) -> Tensor:
    """The means of cells of `cell` by `cell` pixels."""
    cell = min(cell, *images.shape[-2:])
    if cell == 1:
        return images
    height, width = (side // cell * cell for side in images.shape[-2:])
    rows = images[..., 0:height:cell, :width].clone()
    for row in range(1, cell):
        rows += images[..., row:height:cell, :width]
    return sum((rows[..., column::cell] for column in range(1, cell)), rows[..., ::cell]) * (1 / cell**2)


def median(images: Tensor) -> Tensor:
    """Along the first dimension, passing over NaN. PyTorch's own raises in CUDA's deterministic mode."""
    if images.is_cpu:
        return images.nanmedian(0).values
    middle = (images.isnan().logical_not_().sum(0, keepdim=True) - 1).clamp_min(0) // 2
    return images.sort(0).values.gather(0, middle)[0]


def white_noise(images: Tensor) -> Tensor:
    """The variance of what is independent from one pixel to the next, from the detail that most places have."""

    def variance(cell: int) -> Tensor:
        detail = pooled(images, cell).diff(dim=-1)[..., ::2].diff(dim=-2)[..., ::2, :]
        return detail.square_().nan_to_num_(0, 0).median() * (cell**2 / (4 * _MEDIAN_SQUARE))

    found = [variance(cell) for cell in _NOISE_CELLS if 2 * cell <= min(images.shape[-2:])]
    return torch.stack(found).min() if found else images.new_zeros(())


def grown(marked: Tensor, pixels: int) -> Tensor:
    """Boolean images, with their marks spread this far each way."""
    for _ in range(pixels):
        padded = F.pad(marked, (1, 1, 1, 1))
        rows = padded[..., :-2, :] | padded[..., 1:-1, :] | padded[..., 2:, :]
        marked = rows[..., :-2] | rows[..., 1:-1] | rows[..., 2:]
    return marked


def resized(image: Tensor, size: Sequence[int]) -> Tensor:
    return F.interpolate(image[None], tuple(size), mode="bilinear", antialias=True)[0]


def blurred(images: Tensor) -> Tensor:
    """A Gaussian blur at every second row and column, which is all that it leaves room for."""
    rows = torch.cat([weights @ images[..., near, :] for near, weights in _blur(images.shape[-2], images.device)], -2)
    return torch.cat([rows[..., near] @ weights.T for near, weights in _blur(images.shape[-1], images.device)], -1)


@functools.lru_cache(maxsize=16)
def _blur(side: int, device: torch.device) -> list[tuple[slice, Tensor]]:
    """The blocks of a banded matrix, each with the columns that it spans. It is quicker than a convolution."""
    offsets = torch.arange(side) - (torch.arange(0, side, 2)[:, None] + 0.5)
    weights = torch.exp(-0.5 * (offsets / _BLUR).square()) * (offsets.abs() < _REACH)
    blocks = (weights / weights.sum(1, keepdim=True)).to(device).split(_BLOCK)
    spans = [slice(max(first - _REACH, 0), first + 2 * _BLOCK + _REACH) for first in range(0, side, 2 * _BLOCK)]
    return [(near, block[:, near].contiguous()) for near, block in zip(spans, blocks)]
