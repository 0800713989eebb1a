"""Front-to-back compositing of a sorted list of fragments."""

import torch
from torch import Tensor

from difffx.errors import MAX_LAYERS


def transmittance(alpha: Tensor, layer: Tensor, deepest: Tensor) -> Tensor:
    """How much of each fragment shows through those in front of it. `deepest` is as long as the deepest stack."""
    layers = MAX_LAYERS if torch.compiler.is_compiling() else deepest.shape[0]
    through, reach = torch.where(layer > 0, 1 - _earlier(alpha, 1), 1.0), 1
    while reach < layers - 1:  # doubling strides cover a stack in a logarithmic number of steps
        through, reach = through * torch.where(layer > reach, _earlier(through, reach), 1.0), 2 * reach
    return through


def add_to(totals: Tensor, index: Tensor, values: Tensor) -> Tensor:
    """Add `(..., N)` values to the entries of `totals` along its last dimension. An index of -1 is padding."""
    return totals.scatter_add(-1, index.clamp_min(0).expand_as(values), torch.where(index >= 0, values, 0.0))


def _earlier(values: Tensor, reach: int) -> Tensor:
    return values.gather(0, (torch.arange(values.shape[0], device=values.device) - reach).clamp_min(0))
