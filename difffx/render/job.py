"""One pass over the pixels of a batch of frames, described so that either tier can run it."""

import math
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from difffx.compiler.relax import SOFTNESS
from difffx.language.declarations import Cull
from difffx.language.stages import Source
from difffx.render.composite import Layering
from difffx.render.pipeline import NORMAL_TO_WORLD, TO_SCREEN, TO_WORLD, Pass, Recipe
from difffx.render.shading import FRAME, TURN, VIEWPORT, WHOLE_FRAME
from difffx.scene.camera import lens, matrix_row, normal_to_world, object_to_screen, object_to_world
from difffx.scene.options import Options
from difffx.scene.stacks import as_stack
from difffx.scene.stage import Scene

_LEAST_SOFTNESS = 1e-12
_MESH_PARTS = {"position": "vertices", "normal": "normals", "uv": "uv", "colour": "colours"}


class Feed:
    """The tensors that passes read, each made when it is first asked for.

    Uniforms are `(B, K)`, images `(B, C, H, W)` and corners `(B, V, K)`, where B may be 1 for all frames. Textures are
    `(N, C, h, w)`. Images and corners are put into `tensors` by whoever draws them.
    """

    def __init__(self, scene: Scene, options: Options, recipe: Recipe, size: tuple[int, int]) -> None:
        self.scene, self.options, self.recipe, self.size, self.like = scene, options, recipe, size, scene.time
        self.tensors: dict[Source, Tensor] = {}

    def get(self, source: Source) -> Tensor:
        if source not in self.tensors:
            is_texture = source.group == "texture"
            self.tensors[source] = self._texture(source.name) if is_texture else self.flattened(self.batched(source), 1)
        return self.tensors[source]

    def replaced(self, tensors: dict[Source, Tensor]) -> "Feed":
        feed = Feed(self.scene, self.options, self.recipe, self.size)
        feed.tensors = self.tensors | tensors
        return feed

    def flattened(self, tensor: Tensor, trailing: int) -> Tensor:
        """Merge the leading dimensions into one: of every frame, or of 1 where all frames share the tensor."""
        tail = tensor.shape[-trailing:]
        shared = math.prod(tensor.shape[:-trailing]) == 1
        return (tensor if shared else tensor.expand(*self.scene.batch, *tail)).reshape(-1, *tail)

    def batched(self, source: Source) -> Tensor:
        """A uniform as `(..., K)`, or a vertex's attribute as `(..., V, K)`, with its own leading dimensions."""
        scene, stage = self.scene, self.scene.stage
        if source.group == "vertex":
            attribute = getattr(stage.mesh, _MESH_PARTS[source.name])
            return self.like.new_ones(1, 4) if attribute is None else attribute
        if source.group in ("size", "layer"):
            *stack, _, height, width = scene.material.textures[source.name].image.shape
            if source.group == "size":
                return self.like.new_tensor([width, height])
            return torch.arange(math.prod(stack), dtype=self.like.dtype, device=self.like.device).view(*stack, 1)
        if source == SOFTNESS:
            softness = self.options.softness
            if isinstance(softness, Tensor):
                return softness.to(self.like)[..., None].clamp_min(_LEAST_SOFTNESS)
            return self.like.new_full((1,), softness)
        if source == TO_SCREEN:
            return object_to_screen(stage, self.batched(VIEWPORT), self.size).flatten(-2)
        if source in (TO_WORLD, NORMAL_TO_WORLD):
            return (object_to_world if source == TO_WORLD else normal_to_world)(stage).flatten(-2)
        if source.group == "scene":
            return self._of_scene(source.name)
        return self._of_frame(source) if source.group == "frame" else scene.value(source)

    def _of_scene(self, name: str) -> Tensor:
        stage = self.scene.stage
        if name in ("screen", "viewport"):
            pixels = self.like.new_tensor(self._whole_size[::-1])
            return pixels if name == "screen" and stage.mesh is None else pixels * stage.rect[..., 2:]
        if name == "linear":
            return self.like.new_full((1,), float(self.options.linear))
        return lens(stage) if name == "lens" else matrix_row(stage, name)

    @property
    def _whole_size(self) -> tuple[int, int]:
        """Before thinning and supersampling."""
        thinning, samples = self.scene.stage.thinning, self.options.supersample
        return thinning.size if thinning else (self.size[0] // samples, self.size[1] // samples)

    def _of_frame(self, source: Source) -> Tensor:
        (height, width), stage, samples = self.size, self.scene.stage, self.options.supersample
        step, (full_height, full_width) = stage.thinning.step if stage.thinning else 1, self._whole_size
        if source == FRAME:
            return self.like.new_tensor([width, height, self.options.edge_softness * samples, 1 / step])
        if source == TURN:
            angle = stage.rotation[..., 2:].deg2rad()
            return torch.cat([angle.cos() - 1, angle.sin()], -1)
        if source == VIEWPORT and step == 1:
            return stage.rect
        # Each drawn pixel's centre falls on the centre of the pixel that it stands for.
        shift, per_step = (0.5 - 0.5 / step) * samples, samples / step
        whole = self.like.new_tensor(
            [shift / width, shift / height, full_width * per_step / width, full_height * per_step / height]
        )
        return (
            whole
            if source == WHOLE_FRAME
            else stage.rect * whole[2:].repeat(2) + torch.nn.functional.pad(whole[:2], (0, 2))
        )

    def _texture(self, name: str) -> Tensor:
        (sampling,) = [sampling for sampling in self.recipe.samplings if sampling.name == name]
        return as_stack(self.scene.material.textures[name].image, sampling.decoded, sampling.mipmaps)


class Surface(NamedTuple):
    """A mesh's triangles, whose `fragment`s are composited into `LAYERED`. Their corners are in the feed."""

    fragment: Pass
    layering: Layering
    screen: Tensor  # (B, V, 3): x w, y w and w
    faces: Tensor
    near: float
    far: float
    cull: Cull


class Job(NamedTuple):
    """`pixel` gives each pixel's channels, or with `total` a term of one sum for "all" frames, or of one for each."""

    pixel: Pass
    feed: Feed
    frames: int
    surface: Surface | None = None
    total: Literal["all", "frames"] | None = None

    @property
    def size(self) -> tuple[int, int]:
        return self.feed.size
