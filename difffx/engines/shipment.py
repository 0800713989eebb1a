"""All that an engine's files are written from."""

import functools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from difffx.compiler.shader import Shader, shader_of
from difffx.effects.binding import texture_roles
from difffx.effects.effect import Effect
from difffx.engines.keys import played
from difffx.engines.names import MIP_BIAS, PLACING, TIME, Renames
from difffx.engines.pictures import Picture, as_sprite, picture_of
from difffx.engines.probe import Probe
from difffx.engines.sprites import for_a_sprite
from difffx.fitting.filling import seamless_tile
from difffx.language.curve import Key
from difffx.language.stages import ATTRIBUTES, Source
from difffx.render.draw import moved_vertices
from difffx.render.pipeline import OBJECT_POSITION
from difffx.scene.stage import Scene

Target = Literal["mesh", "sprite", "ui"]

_MOMENTS_FOR_BOUNDS = 64
_MARGIN = 1.25  # of the bounds: for the moments between those, and for edits to the material
_OPAQUE_SHARE = 0.995  # of a recovered picture, from which it is a whole screen and not a sprite


@dataclass(frozen=True)
class Shipment:
    """`size` is the fitted frames' `(H, W)`, and `recovered` names the textures that came from the clip."""

    name: str
    effect: Effect
    target: Target
    times: Sequence[float]
    size: tuple[int, int]
    renames: Renames
    recovered: Collection[str]

    @property
    def kind(self) -> type[Effect]:
        return type(self.effect)

    @property
    def is_flat(self) -> bool:
        """Whether the main texture belongs to a sprite or an image, and not to the material."""
        return self.target != "mesh"

    @property
    def has_prepass(self) -> bool:
        """Whether its opaque pixels must write their depth first, since no engine sorts a mesh's triangles."""
        state = self.kind.state
        return not self.is_flat and state.blend in (True, "premultiplied") and not state.depth_write

    @property
    def main(self) -> str:
        return texture_roles(self.kind)["main"]

    @functools.cached_property
    def probe(self) -> Probe:
        return Probe(self.effect, self.size)

    @functools.cached_property
    def span(self) -> tuple[float, float]:
        """What is played: from the last frame before anything happens."""
        return self.probe.last_still_moment(self.times), self.times[-1]

    @functools.cached_property
    def scene(self) -> Scene:
        return self.effect.scene(self.span[0])

    @functools.cached_property
    def curves(self) -> dict[Source, list[list[Key]]]:
        return played(self.effect, self.span)

    @property
    def quad_size(self) -> tuple[float, float]:
        """In the fitted frames' pixels, width first. What was fitted on a mesh has the shape of its texture."""
        if self.effect.mesh:
            height, width = self.scene.material.textures[self.main].image.shape[1:]
            return width, height
        across, down = self.scene.stage.rect[2:].abs().tolist()
        return max(across * self.size[1], 1), max(down * self.size[0], 1)

    @functools.cached_property
    def shader(self) -> Shader:
        shader = shader_of(self.kind)
        if not self.is_flat:
            return shader
        return for_a_sprite(shader, self.main, self.scene, self.curves, self.pictures[self.main].sampling.wrap)

    @property
    def attributes(self) -> dict[str, int]:
        """The widths of those that the vertex function reads."""
        reads = self.shader.vertex.reads if self.shader.vertex else ()
        return {name: width for name, width in ATTRIBUTES.items() if Source("vertex", name) in reads}

    @functools.cached_property
    def pictures(self) -> dict[str, Picture]:
        """The main texture, and each other that the shader has a use for."""
        shader = shader_of(self.kind)
        used = {self.main, *shader.textures, *(s.name for s in shader.reads if s.group in (*PLACING, "size"))}
        # A user's own shader may read the main texture, in all its channels.
        pictures = {
            name: picture_of(self.effect, self.scene, name, may_be_deep=name != self.main)
            for name in self.kind.declared_textures
            if name in used
        }
        # The two sides of what was recovered do not meet, and would bleed into each other when it is enlarged.
        for name in pictures.keys() & self.recovered:
            pictures[name] = pictures[name]._replace(sampling=pictures[name].sampling._replace(wrap="clamp"))
        if self.is_flat:
            is_placed = Source("tiling", self.main) in shader.reads
            bias = self.scene.stage.mip_bias.item()
            pictures[self.main] = as_sprite(pictures[self.main], self.quad_size, bias, is_placed=is_placed)
        return pictures

    @functools.cached_property
    def tiles(self) -> dict[str, Picture]:
        """For each recovered mask that is a noise."""
        masks = {
            name: picture for name, picture in self.pictures.items() if name in self.recovered and name != self.main
        }
        return {
            name: mask._replace(image=tile, sampling=mask.sampling._replace(wrap="repeat"))
            for name, mask in masks.items()
            if (tile := seamless_tile(mask.image)) is not None
        }

    @functools.cached_property
    def withheld(self) -> set[str]:
        """The pictures of a transition, which only stood for whatever the game will show."""
        origin, textures = self.kind.origin, self.effect.textures()
        if origin and origin.engine == "glsl" and {"from", "to"} <= textures.keys():
            return {"from", "to"}
        is_screen = self.main in self.recovered and not (textures[self.main][3:] < 1).float().mean() > 1 - _OPAQUE_SHARE
        return {self.main} if is_screen else set()

    def slides(self, source: Source) -> bool:
        """Whether it is a texture whose tiling or offset is a curve."""
        return source.group == "texture" and any(source._replace(group=group) in self.curves for group in PLACING)

    @property
    def has_mip_bias(self) -> bool:
        is_set = MIP_BIAS in self.curves or bool(self.scene.stage.mip_bias)
        return is_set and any(picture.sampling.mipmaps for picture in self.pictures.values())

    @property
    def sources(self) -> list[Source]:
        """What a material holds: the textures, the effect's own parameters, and whatever else the shader reads."""
        reads = self.shader.reads | ({MIP_BIAS} if self.has_mip_bias else set())
        values = [source for source in (TIME, *self.kind.names) if source.group == "value" or source in reads]
        return [*(Source("texture", name) for name in self.pictures), *values]

    def bounds(self) -> tuple[Tensor, Tensor]:
        """The centre and half the size of a box that holds the mesh all through its motion. Engines cull by it."""
        assert self.effect.mesh
        low, high = self.effect.mesh.vertices.aminmax(dim=0)
        for time in np.linspace(*self.span, _MOMENTS_FOR_BOUNDS if self.effect.moves_vertices() else 0).tolist():
            moved = moved_vertices(self.effect.scene(time), self.effect.options, OBJECT_POSITION)
            vertices = torch.stack(torch.broadcast_tensors(*moved), -1).view(-1, 3).nan_to_num(0, 0, 0)
            low, high = low.minimum(vertices.amin(0)), high.maximum(vertices.amax(0))
        return (low + high) / 2, (high - low) / 2 * _MARGIN

    def notes_on_curves(self, played: Collection[Source]) -> Iterator[str]:
        if left := [self.kind.names[s] for s in self.curves if s.group == "stage" and s not in played]:
            yield f"The curve of {', '.join(left)} has no counterpart in the engine, and is not played."

    def notes_on_pictures(self) -> Iterator[str]:
        if self.withheld:
            wanted = " and ".join(sorted(self.withheld))
            yield f"It is a transition, so no picture comes with it: give it your own as its {wanted} texture."
        for name in self.tiles:
            yield f"{self.name}_{name}_tile.png is a seamless {name} of the same character, for any other tiling."
        for name, picture in self.pictures.items():
            if picture.rounded and name != self.main and name not in self.withheld:
                yield f"The {name} texture is in colour, so it was rounded to 8 bits, and edges may move by a little."
