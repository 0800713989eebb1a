"""Object space to the screen, by Unity's conventions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from difffx.language.curve import Curve
from difffx.language.intrinsics import dot
from difffx.language.vec import Value, Vec


@dataclass(frozen=True, eq=False)
class Camera:
    """A perspective camera that looks along +z until rotated. Angles are in degrees, and `fov` is vertical.

    `position` and `rotation` are `(..., 3)` and `fov` is `(...)`. Tensors get gradients, and curves move.
    """

    position: Tensor | Sequence[Any] | Curve = (0.0, 1.0, -10.0)
    rotation: Tensor | Sequence[Any] | Curve = (0.0, 0.0, 0.0)
    fov: Tensor | float | Curve = 60.0
    near: float = 0.3
    far: float = 1000.0


class Affine(NamedTuple):
    """From one space to another. It is pointwise, so that a kernel can work it out."""

    rows: list[Vec]
    shift: Vec

    def linear(self, direction: Vec) -> Vec:
        return Vec(*[dot(row, direction) for row in self.rows])

    def __call__(self, point: Vec) -> Vec:
        return self.linear(point) + self.shift

    def row(self, axis: int) -> Vec:
        return Vec(self.rows[axis], self.shift.channels[axis])


def posed(position: Vec, degrees: Vec, scale: Value = 1.0) -> Affine:
    """From the space of an object, or of a camera, to the world."""
    return Affine([row * scale for row in _rotation(degrees)], position)


def to_screen(own: Affine, camera: Affine, focal: Value, viewport: Vec) -> Affine:
    """From object space to `(x w, y w, w)`: x and y in pixels from the top left, as `viewport` is, and w depth."""
    to_view = Affine(_transposed(camera.rows), camera.shift)
    columns = [to_view.linear(column) for column in (*_transposed(own.rows), own.shift - camera.shift)]
    right, up, depth = _transposed(columns)
    centre, reach = viewport.xy + viewport.zw * 0.5, viewport.w * 0.5 * focal
    rows = [right * reach + depth * centre.x, depth * centre.y - up * reach, depth]
    return Affine([row.xyz for row in rows], Vec(*[row.w for row in rows]))


def focal_length(fov: Value) -> Value:
    """In half heights of the view."""
    half = fov * (math.pi / 360)
    return torch.cos(half) / torch.sin(half)


def rotation_matrix(degrees: Tensor) -> Tensor:
    """`(..., 3)` Euler angles as a `(..., 3, 3)` matrix."""
    rows = _rotation(Vec(*degrees.unbind(-1)))
    return torch.stack([entry for row in rows for entry in row], -1).unflatten(-1, (3, 3))


def euler_angles(matrix: Tensor) -> Tensor:
    """The inverse of `rotation_matrix`."""
    x = torch.asin(-matrix[..., 1, 2].clamp(-1, 1))
    y, z = torch.atan2(matrix[..., 0, 2], matrix[..., 2, 2]), torch.atan2(matrix[..., 1, 0], matrix[..., 1, 1])
    return torch.stack([x, y, z], -1).rad2deg()


def _rotation(degrees: Vec) -> list[Vec]:
    """About z, then x, then y."""
    radians: Value = degrees * (math.pi / 180)
    (sx, sy, sz), (cx, cy, cz) = map(torch.sin, radians.channels), map(torch.cos, radians.channels)
    return [
        Vec(cy * cz + sy * sx * sz, sy * sx * cz - cy * sz, sy * cx),
        Vec(cx * sz, cx * cz, -sx),
        Vec(cy * sx * sz - sy * cz, sy * sz + cy * sx * cz, cy * cx),
    ]


def _transposed(rows: list[Vec]) -> list[Vec]:
    return [Vec(*column) for column in zip(*[row.channels for row in rows])]
