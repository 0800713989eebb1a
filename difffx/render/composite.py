"""Front-to-back compositing of a sorted list of fragments."""

import torch
from torch import Tensor

from difffx.errors import MAX_LAYERS


def transmittance(alpha: Tensor, layer: Tensor, deepest: Tensor) -> Tensor:
    """How much of each fragment shows through those in front of it. `deepest` is as long as the deepest stack."""
    through = torch.where(layer > 0, 1 - _earlier(alpha, 1), 1.0)
    for reach in _reaches(deepest, skipped=1):
        through = through * torch.where(layer > reach, _earlier(through, reach), 1.0)
    return through


def running_total(contribution: Tensor, layer: Tensor, deepest: Tensor) -> Tensor:
    """`(C, N)` contributions, each summed with those in front of it."""
    for reach in _reaches(deepest, skipped=0):
        contribution = contribution + torch.where(layer >= reach, _earlier(contribution, reach), 0.0)
    return contribution


def add_to_pixels(image: Tensor, pixel: Tensor, values: Tensor) -> Tensor:
    """Add `(C, N)` values to a `(C, pixels)` image. A pixel of -1 is padding."""
    return image.index_add(1, pixel.clamp_min(0), torch.where(pixel >= 0, values, 0.0))


def _reaches(deepest: Tensor, skipped: int) -> list[int]:
    """Doubling strides, which cover a stack in a logarithmic number of steps."""
    layers = MAX_LAYERS if torch.compiler.is_compiling() else deepest.shape[0]
    return [2**step for step in range(MAX_LAYERS.bit_length()) if 2**step < layers - skipped]


def _earlier(values: Tensor, reach: int) -> Tensor:
    return values.index_select(-1, (torch.arange(values.shape[-1], device=values.device) - reach).clamp_min(0))
