"""Textures made ready for sampling: stacked, decoded and mipmapped."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

from difffx.scene.colour import srgb_to_linear
from difffx.scene.sampler import mip_atlas

_MOST_KEPT = 16  # enough for every texture of a shader, with and without mipmaps, and its samples
_BAND = 512  # rows decoded at once, since each step of the decoding takes a copy

# Each entry holds its texture too, so that no other can come by its id.
_kept: ContextVar[dict[tuple[int, Hashable], tuple[Tensor, Tensor]] | None] = ContextVar("kept", default=None)


@contextmanager
def unchanging_textures() -> Iterator[None]:
    """A promise that only textures that want a gradient are edited in place, so the others are made ready once."""
    token = _kept.set({})
    try:
        yield
    finally:
        _kept.reset(token)


def remembered(texture: Tensor, key: Hashable, make: Callable[[], Tensor]) -> Tensor:
    """What is made from a texture, which under that promise is made once for each `key`."""
    kept = None if torch.compiler.is_compiling() or texture.requires_grad else _kept.get()
    if kept is None:
        return make()
    kept[id(texture), key] = entry = kept.pop((id(texture), key), None) or (texture, make())
    if len(kept) > _MOST_KEPT:
        del kept[next(iter(kept))]
    return entry[1]


def as_stack(texture: Tensor, linear: bool, mipmaps: bool) -> Tensor:
    """`(..., C, h, w)` as `(N, C, h, w)`, or as the mip atlases of those."""
    return remembered(texture, (linear, mipmaps), lambda: _stack(texture, linear, mipmaps))


def _stack(texture: Tensor, linear: bool, mipmaps: bool) -> Tensor:
    stack = texture.reshape(-1, *texture.shape[-3:])
    if linear:
        stack = torch.cat([srgb_to_linear(band) for band in stack.split(_BAND, -2)], -2)
    return mip_atlas(stack) if mipmaps else stack
