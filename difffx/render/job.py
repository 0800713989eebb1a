"""One pass over the pixels of a batch of frames, described so that either tier can run it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from torch import Tensor

from difffx.core.vec import Value, Vec
from difffx.render.triangles import Cull

Backend = Literal["auto", "portable", "fused", "triton"]

# A pointwise function's view of a job: "_x" and "_y" (the pixel's centre, from the top left), each uniform and
# image by name, and for each texture a function of (layer, row, column).
Inputs = dict[str, Value]


@dataclass(frozen=True)
class Surface:
    """A mesh to draw. Its composited premultiplied colour becomes the input "_colour" of the job's function.

    `shade(inputs, uv, uv_along_x, uv_along_y)` gives a fragment's premultiplied colour.
    """

    shade: Callable[[Inputs, Vec, Vec, Vec], Vec]
    screen: Tensor  # (B, V, 3), as `camera.project` gives it
    uv: Tensor
    faces: Tensor
    near: float
    far: float
    cull: Cull


@dataclass(frozen=True)
class Job:
    """`function` gives each pixel's channels, or with `total` a term of one sum for "all" frames, or one for each.

    Functions must be hashable and compare equal when they compute the same, since kernels are cached by them.
    Uniforms are `(B, K)` and images `(B, C, H, W)`, where B may be 1 for all frames; textures are `(N, C, h, w)`.
    """

    function: Callable[[Inputs], Vec]
    size: tuple[int, int]
    uniforms: dict[str, Tensor]
    images: dict[str, Tensor] = field(default_factory=dict)
    textures: dict[str, Tensor] = field(default_factory=dict)
    surface: Surface | None = None
    total: Literal["all", "frames"] | None = None

    @property
    def frames(self) -> int:
        batched = [*self.uniforms.values(), *self.images.values(), *([self.surface.screen] if self.surface else [])]
        return max([tensor.shape[0] for tensor in batched])


def as_value(channels: list[Value] | tuple[Value, ...]) -> Value:
    """A uniform as functions see it: a scalar, or a `Vec`."""
    return channels[0] if len(channels) == 1 else Vec(*channels)
