"""An effect's textures as files that Unity samples as difffx does."""

from pathlib import Path
from typing import NamedTuple

from difffx.engines.unity.templating import write_meta
from difffx.media.images import save_image
from difffx.scene.colour import holds_exactly, srgb_to_linear
from difffx.scene.sampler import Sampling
from difffx.scene.stage import Placed


class Slot(NamedTuple):
    """deep: one channel of 16 bits. srgb: a Linear project decodes it. rounded: the file has lost precision."""

    name: str
    file: str
    sampling: Sampling
    tiling: list[float]
    offset: list[float]
    deep: bool
    srgb: bool
    rounded: bool

    @property
    def filters_decoded(self) -> bool:
        """Whether the shader has to filter it by itself in a Gamma project, in order to decode it first."""
        return self.srgb and not self.sampling.mipmaps and self.sampling.filter != "point"


def write_texture(
    path: Path, name: str, placed: Placed, sampling: Sampling, mip_bias: float, *, may_be_deep: bool
) -> Slot:
    """`name` is its property."""
    image = placed.image
    finer, grey = not holds_exactly(image, 8), bool((image[:3] == image[:1]).all() and (image[3:] == 1).all())
    deep = finer and grey and may_be_deep
    if deep:
        # No 16-bit format is decoded when it is sampled, so the file holds what the shader should see.
        save_image(path, srgb_to_linear(image[:1]) if sampling.decoded else image[:1], bits=16)
    else:
        save_image(path, image.expand(max(3, len(image)), -1, -1))
    placing = placed.tiling.tolist(), placed.offset.tolist()
    slot = Slot(name, path.name, sampling, *placing, deep, sampling.decoded and not deep, finer and not deep)
    write_meta(path, slot=slot, mip_bias=mip_bias)
    return slot
