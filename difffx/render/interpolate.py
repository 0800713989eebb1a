"""Perspective-correct texture coordinates, recomputed differentiably for each visible fragment."""

import torch

from difffx.core.vec import Value, Vec, dot

# An edge-on triangle has no area to divide by. Flooring it keeps every value and gradient finite.
_THINNEST = 1e-7


def interpolate_uv(x: Value, y: Value, screen: list[Vec], uv: list[Vec]) -> tuple[Vec, Vec, Vec]:
    """The uv at pixel position (x, y) of a triangle with these three corners, and its change along x and y."""
    # Measured from the pixel, the corners are small numbers, which keeps float32 accurate on small triangles.
    w = Vec(*[corner.z for corner in screen])
    across, down = Vec(*[corner.x for corner in screen]) - x * w, Vec(*[corner.y for corner in screen]) - y * w
    weights = _cross(across, down)
    area = weights.x + weights.y + weights.z
    per_area = 1 / torch.where(area.abs() > _THINNEST, area, _THINNEST)
    first, second = uv[1] - uv[0], uv[2] - uv[0]
    relative = (first * weights.y + second * weights.z) * per_area

    def change(of_weights: Vec) -> Vec:
        of_area = dot(of_weights, Vec(1.0, 1.0, 1.0))
        return (first * of_weights.y + second * of_weights.z - relative * of_area) * per_area

    return uv[0] + relative, change(_cross(down, w)), change(_cross(w, across))


def _cross(a: Vec, b: Vec) -> Vec:
    return a.yzx * b.zxy - a.zxy * b.yzx
