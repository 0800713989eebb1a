"""One pass over the pixels of a batch of frames, described so that either tier can run it."""

import math
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from difffx.compiler.relax import SOFTNESS
from difffx.language.declarations import Cull
from difffx.language.stages import Source
from difffx.language.tensors import constants
from difffx.render.composite import Layering
from difffx.render.pipeline import Pass, Recipe
from difffx.render.shading import CLIP_PLANES, FRAME, PIXELS, WHOLE_FRAME
from difffx.scene.options import Options
from difffx.scene.stacks import as_stack
from difffx.scene.stage import Scene

_LEAST_SOFTNESS = 1e-12
_MESH_PARTS = {"position": "vertices", "normal": "normals", "uv": "uv", "colour": "colours"}


class Feed:
    """The tensors that passes read, each made when it is first asked for.

    Uniforms are `(B, K)`, images `(B, C, H, W)`, and corners and vertices `(B, V, K)`, where B may be 1 for all frames.
    Textures are `(N, C, h, w)`. Whoever draws puts images and corners into `tensors`, and constants into `held`.
    """

    def __init__(self, scene: Scene, options: Options, recipe: Recipe, size: tuple[int, int]) -> None:
        self.scene, self.options, self.recipe, self.size, self.like = scene, options, recipe, size, scene.like
        self.tensors: dict[Source, Tensor] = {}
        self.held: dict[Source, Tensor | list[float]] = {}  # as they were given

    def get(self, source: Source) -> Tensor:
        if source not in self.tensors and source.group == "texture":
            self.tensors[source] = self._texture(source.name)
        elif source not in self.tensors:
            self.tensors[source] = self.flattened(self.batched(source), 2 if source.group == "vertex" else 1)
        return self.tensors[source]

    def numbers(self, source: Source) -> list[float] | None:
        """Of a uniform that the host knows, and that has no gradient. A kernel takes them as arguments."""
        if source.group in ("texture", "vertex", "image", "corner"):
            return None
        held = self._held(source)
        if isinstance(held, list):
            return held
        is_plain = self._is_behind(held) and held.ndim == 1 and not held.requires_grad
        return held.tolist() if is_plain else None

    def varies(self, source: Source) -> bool:
        """Whether each frame has its own."""
        return self.numbers(source) is None and self.get(source).shape[0] > 1

    def replaced(self, tensors: dict[Source, Tensor]) -> Feed:
        feed = Feed(self.scene, self.options, self.recipe, self.size)
        feed.tensors, feed.held = self.tensors | tensors, self.held
        return feed

    def flattened(self, tensor: Tensor, trailing: int) -> Tensor:
        """Merge the leading dimensions into one: of every frame, or of 1 where all frames share the tensor."""
        leading, tail = tensor.shape[:-trailing], tensor.shape[-trailing:]
        if math.prod(leading) != 1 and leading != self.scene.batch:
            tensor = tensor.expand(*self.scene.batch, *tail)
        return tensor if tensor.ndim == trailing + 1 else tensor.reshape(-1, *tail)

    def batched(self, source: Source) -> Tensor:
        """A uniform as `(..., K)`, or a vertex's attribute as `(..., V, K)`, with its own leading dimensions."""
        held = self._held(source)
        if isinstance(held, list):
            return self.like.new_full((1,), held[0]) if len(held) == 1 else constants(held, self.like)
        return held.to(self.like.device) if self._is_behind(held) else held

    def _is_behind(self, tensor: Tensor) -> bool:
        return tensor.is_cpu and not self.like.is_cpu

    def _held(self, source: Source) -> Tensor | list[float]:
        if source not in self.held:
            self.held[source] = self._found(source)
        return self.held[source]

    def _found(self, source: Source) -> Tensor | list[float]:
        scene, like = self.scene, self.like
        if source.group == "vertex":
            mesh = scene.stage.mesh
            assert mesh is not None
            attribute = getattr(mesh, _MESH_PARTS[source.name])
            return like.new_ones(mesh.uv.shape[0], 4) if attribute is None else attribute
        if source.group in ("size", "layer"):
            *stack, _, height, width = scene.material.textures[source.name].image.shape
            if source.group == "size" or not stack:
                return [width, height] if source.group == "size" else [0]
            return torch.arange(math.prod(stack), dtype=like.dtype, device=like.device).view(*stack, 1)
        if source == SOFTNESS:
            softness = self.options.softness
            if isinstance(softness, Tensor):
                return softness.to(like)[..., None].clamp_min(_LEAST_SOFTNESS)
            return [softness]
        return self._of_frame(source) if source.group in ("frame", "scene") else scene.value(source)

    def _of_frame(self, source: Source) -> list[float]:
        (height, width), stage, samples = self.size, self.scene.stage, self.options.supersample
        step, (full_height, full_width) = stage.thinning or (1, (height // samples, width // samples))
        if source == FRAME:
            return [width, height, self.options.edge_softness * samples, 1 / step]
        if source == WHOLE_FRAME:
            # Each drawn pixel's centre falls on the centre of the pixel that it stands for.
            shift, per_step = (0.5 - 0.5 / step) * samples, samples / step
            return [shift / width, shift / height, full_width * per_step / width, full_height * per_step / height]
        if source == CLIP_PLANES:
            return list(stage.clip_planes)
        return [full_width, full_height] if source == PIXELS else [float(self.options.linear)]

    def _texture(self, name: str) -> Tensor:
        (sampling,) = [sampling for sampling in self.recipe.samplings if sampling.name == name]
        return as_stack(self.scene.material.textures[name].image, sampling.decoded, sampling.mipmaps)


class Shape(NamedTuple):
    """All that visibility depends on."""

    screen: Tensor  # (B, V, 3): x w, y w and w
    faces: Tensor
    near: float
    far: float
    cull: Cull
    edge_width: float = 0.0  # in the pixels that are drawn


class Surface(NamedTuple):
    """A mesh's triangles, whose `fragment`s are composited into `LAYERED`. Their corners are in the feed."""

    fragment: Pass
    layering: Layering
    shape: Shape


class Job(NamedTuple):
    """`pixel` gives each pixel's channels, or with `total` a term of one sum for "all" frames, or of one for each.

    A total is multiplied by `scale`. With `points`, the job is one row of so many, whatever the size of the frame. The
    result of one `of_vertices` is `(B, V, C)`.
    """

    pixel: Pass
    feed: Feed
    frames: int
    surface: Surface | None = None
    total: Literal["all", "frames"] | None = None
    scale: float = 1.0
    points: int = 0
    of_vertices: bool = False

    @property
    def size(self) -> tuple[int, int]:
        return (1, self.points) if self.points else self.feed.size
