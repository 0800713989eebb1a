"""Object space to the screen, by Unity's conventions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from difffx.language.curve import Curve
from difffx.language.intrinsics import dot
from difffx.language.vec import Value, Vec
from difffx.scene.stage import Stage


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


def rotation_matrix(degrees: Tensor) -> Tensor:
    """`(..., 3)` Euler angles, applied about z, then x, then y, as a `(..., 3, 3)` matrix."""
    radians = degrees * (math.pi / 180)
    (sx, sy, sz), (cx, cy, cz) = radians.sin().unbind(-1), radians.cos().unbind(-1)
    rows = (
        (cy * cz + sy * sx * sz, sy * sx * cz - cy * sz, sy * cx),
        (cx * sz, cx * cz, -sx),
        (cy * sx * sz - sy * cz, sy * sz + cy * sx * cz, cy * cx),
    )
    return torch.stack([entry for row in rows for entry in row], -1).unflatten(-1, (3, 3))


def euler_angles(matrix: Tensor) -> Tensor:
    """The inverse of `rotation_matrix`."""
    x = torch.asin(-matrix[..., 1, 2].clamp(-1, 1))
    y, z = torch.atan2(matrix[..., 0, 2], matrix[..., 2, 2]), torch.atan2(matrix[..., 1, 0], matrix[..., 1, 1])
    return torch.stack([x, y, z], -1).rad2deg()


def object_to_world(stage: Stage) -> Tensor:
    """`(..., 3, 4)`."""
    return _affine(rotation_matrix(stage.rotation) * stage.scale[..., None, :], stage.position[..., None])


def matrix_row(stage: Stage, name: str) -> Tensor:
    """`(..., 4)`: one of "world_x" to "camera_z", which take the object's space or the camera's to the world."""
    camera = name.startswith("camera")
    rows = (
        _affine(rotation_matrix(stage.camera_rotation), stage.camera_position[..., None])
        if camera
        else object_to_world(stage)
    )
    return rows[..., "xyz".index(name[-1]), :]


def lens(stage: Stage) -> Tensor:
    """`(..., 3)`: the focal length in half heights of the view, and the clip planes."""
    focal = 1 / torch.tan(stage.fov * (math.pi / 360))
    return torch.cat([focal, *[torch.full_like(focal, plane) for plane in stage.clip_planes]], -1)


def normal_to_world(stage: Stage) -> Tensor:
    """`(..., 3, 4)`, up to length."""
    return _affine(rotation_matrix(stage.rotation) / stage.scale[..., None, :], 0 * stage.position[..., None])


def object_to_screen(stage: Stage, viewport: Tensor, size: tuple[int, int]) -> Tensor:
    """The `(..., 3, 4)` matrix from object space to `(x w, y w, w)`: x and y in pixels from the top left, w depth."""
    to_view = rotation_matrix(stage.camera_rotation).mT
    linear = _multiply(to_view, rotation_matrix(stage.rotation) * stage.scale[..., None, :])
    shift = _multiply(to_view, (stage.position - stage.camera_position)[..., None])
    right, up, depth = _affine(linear, shift).unbind(-2)
    left, top, width, height = viewport[..., None].unbind(-2)
    focal = height * size[0] / 2 / torch.tan(stage.fov * (math.pi / 360))
    x = focal * right + (left + width / 2) * size[1] * depth
    y = (top + height / 2) * size[0] * depth - focal * up
    return torch.stack(torch.broadcast_tensors(x, y, depth), -2)


def transformed(matrix: Vec, point: Vec) -> Vec:
    """Apply one of these matrices, given as its twelve entries."""
    entries: tuple[Value, ...] = matrix.channels
    return Vec(*[dot(Vec(*entries[row : row + 3]), point) + entries[row + 3] for row in (0, 4, 8)])


def _affine(linear: Tensor, shift: Tensor) -> Tensor:
    linear, shift = torch.broadcast_tensors(linear, shift)
    return torch.cat([linear, shift[..., :1]], -1)


def _multiply(a: Tensor, b: Tensor) -> Tensor:
    # A matrix product would lose precision under autocast and TF32.
    return (a[..., None] * b[..., None, :, :]).sum(-2)
