"""Textures made ready for sampling: stacked, decoded and mipmapped."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

from difffx.scene.colour import srgb_to_linear
from difffx.scene.sampler import mip_atlas

_MOST_KEPT = 16  # enough for every texture of a shader, with and without mipmaps
_BAND = 512  # rows decoded at once, since each step of the decoding takes a copy

# Each entry holds its texture too, so that no other can come by its id.
_kept: ContextVar[dict[tuple[int, bool, bool], tuple[Tensor, Tensor]] | None] = ContextVar("kept", default=None)


@contextmanager
def unchanging_textures() -> Iterator[None]:
    """A promise that only textures that want a gradient are edited in place, so the others are made ready once."""
    token = _kept.set({})
    try:
        yield
    finally:
        _kept.reset(token)


def as_stack(texture: Tensor, linear: bool, mipmaps: bool) -> Tensor:
    """`(..., C, h, w)` as `(N, C, h, w)`, or as the mip atlases of those."""
    kept = None if torch.compiler.is_compiling() or texture.requires_grad else _kept.get()
    if kept is None:
        return _stack(texture, linear, mipmaps)
    key = id(texture), linear, mipmaps
    kept[key] = entry = kept.pop(key, None) or (texture, _stack(texture, linear, mipmaps))
    if len(kept) > _MOST_KEPT:
        del kept[next(iter(kept))]
    return entry[1]


def _stack(texture: Tensor, linear: bool, mipmaps: bool) -> Tensor:
    stack = texture.reshape(-1, *texture.shape[-3:])
    if linear:
        stack = torch.cat([srgb_to_linear(band) for band in stack.split(_BAND, -2)], -2)
    return mip_atlas(stack) if mipmaps else stack
