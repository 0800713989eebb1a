"""An effect's textures as files that Unity samples as difffx does."""

from pathlib import Path
from typing import NamedTuple

from torch import Tensor

from difffx.files.images import save_image
from difffx.render.colour import holds_exactly, srgb_to_linear
from difffx.render.scene import Options
from difffx.unity.templating import write_meta


class Storage(NamedTuple):
    """deep: one channel of 16 bits. srgb: a Linear project decodes it. rounded: the file has lost precision."""

    deep: bool
    srgb: bool
    rounded: bool


def write_texture(path: Path, texture: Tensor, options: Options, mip_bias: float, *, may_be_deep: bool) -> Storage:
    finer = not holds_exactly(texture.float(), 8)
    grey = bool((texture[:3] == texture[:1]).all() and (texture[3:] == 1).all())
    deep = may_be_deep and finer and grey
    if deep:
        # No 16-bit format is decoded when it is sampled, so the file holds what the shader should see.
        save_image(path, srgb_to_linear(texture[:1]) if options.linear else texture[:1], bits=16)
    else:
        save_image(path, texture.expand(max(3, len(texture)), -1, -1))
    storage = Storage(deep, srgb=options.linear and not deep, rounded=finer and not deep)
    write_meta(path, storage=storage, options=options, mip_bias=mip_bias)
    return storage
