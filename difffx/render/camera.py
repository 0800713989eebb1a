"""Object space to the screen, by Unity's conventions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from difffx.core.vec import Value, Vec, dot


@dataclass(frozen=True, eq=False)
class Camera:
    """A perspective camera that looks along +z until rotated. Angles are in degrees, and `fov` is vertical.

    `position` and `rotation` are `(..., 3)` and `fov` is `(...)`; as tensors they get gradients.
    """

    position: Tensor | Sequence[float] = (0.0, 1.0, -10.0)
    rotation: Tensor | Sequence[float] = (0.0, 0.0, 0.0)
    fov: Tensor | float = 60.0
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


def object_to_screen(values: dict[str, Tensor], size: tuple[int, int]) -> Tensor:
    """The `(..., 3, 4)` matrix from object space to `(x w, y w, w)`: x and y in pixels from the top left, w the depth.

    `values` holds the object's pose, the camera, and `rect`, the part of the frame that is the camera's viewport.
    """
    to_view = rotation_matrix(values["camera_rotation"]).mT
    linear = _multiply(to_view, rotation_matrix(values["rotation"]) * values["scale"][..., None, :])
    shift = _multiply(to_view, (values["position"] - values["camera_position"])[..., None])
    linear, shift = torch.broadcast_tensors(linear, shift)
    right, up, depth = torch.cat([linear, shift[..., :1]], -1).unbind(-2)
    left, top, width, height = values["rect"][..., None].unbind(-2)
    focal = height * size[0] / 2 / torch.tan(values["fov"] * (math.pi / 360))
    x = focal * right + (left + width / 2) * size[1] * depth
    y = (top + height / 2) * size[0] * depth - focal * up
    return torch.stack(torch.broadcast_tensors(x, y, depth), -2)


def project(matrix: Vec, point: Vec) -> Vec:
    """Apply `object_to_screen`'s matrix, given as its twelve entries."""
    entries: tuple[Value, ...] = matrix.channels
    return Vec(*[dot(Vec(*entries[row : row + 3]), point) + entries[row + 3] for row in (0, 4, 8)])


def _multiply(a: Tensor, b: Tensor) -> Tensor:
    # A matrix product would lose precision under autocast and TF32.
    return (a[..., None] * b[..., None, :, :]).sum(-2)
