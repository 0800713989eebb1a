"""Meshes as numpy arrays, in Unity's space: left-handed, y up, and a face is clockwise seen from its front."""

from typing import NamedTuple

import numpy as np


class Mesh(NamedTuple):
    vertices: np.ndarray
    faces: np.ndarray
    uv: np.ndarray
    normals: np.ndarray


def quad() -> Mesh:
    """A unit square that faces -z."""
    u, v, faces = _grid(1, 1)
    return _mesh([u - 0.5, v - 0.5, 0 * u], faces, u, v, [0 * u, 0 * u, 0 * u - 1])


def sphere(segments: int = 24, rings: int = 16, radius: float = 0.5) -> Mesh:
    """Latitude and longitude. The seam is at -x; u = 0.25 faces -z and u = 0.75 faces +z."""
    u, v, faces = _grid(segments, rings)
    ring = np.where(v < 1, np.sin(np.pi * v), 0)
    normals = _around(u, ring, -np.cos(np.pi * v))
    has_area = np.ones((rings, segments, 2), bool)
    has_area[0, :, 0] = has_area[-1, :, 1] = False
    return _mesh(radius * normals, faces[has_area.ravel()], u, v, normals)


def torus(segments: int = 32, sides: int = 12, radius: float = 0.4, thickness: float = 0.15) -> Mesh:
    """A ring about y. It is not convex, so it hides parts of itself even with back faces culled."""
    u, v, faces = _grid(segments, sides)
    outwards, up = -np.cos(2 * np.pi * (v % 1)), -np.sin(2 * np.pi * (v % 1))
    return _mesh(_around(u, radius + thickness * outwards, thickness * up), faces, u, v, _around(u, outwards, up))


def cylinder(segments: int = 24, rings: int = 8, radius: float = 0.5, height: float = 1.0) -> Mesh:
    """A tube about y, open at both ends."""
    u, v, faces = _grid(segments, rings)
    return _mesh(_around(u, radius, height * (v - 0.5)), faces, u, v, _around(u, 1, 0 * v))


def _around(u: np.ndarray, distance: np.ndarray | float, y: np.ndarray) -> np.ndarray:
    angle = 2 * np.pi * (u % 1)  # both sides of the seam get the very same point
    return np.stack([-distance * np.cos(angle), y, -distance * np.sin(angle)])


def _grid(columns: int, rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    v, u = np.mgrid[: rows + 1, : columns + 1]
    index = v * (columns + 1) + u
    low_left, low_right, up_left, up_right = index[:-1, :-1], index[:-1, 1:], index[1:, :-1], index[1:, 1:]
    faces = np.stack([low_left, up_left, low_right, low_right, up_left, up_right], -1).reshape(-1, 3)
    return u.ravel() / columns, v.ravel() / rows, faces


def _mesh(
    vertices: np.ndarray | list, faces: np.ndarray, u: np.ndarray, v: np.ndarray, normals: np.ndarray | list
) -> Mesh:
    vertices, uv, normals = (np.stack(list(rows), 1).astype(np.float32) for rows in (vertices, [u, v], normals))
    return Mesh(vertices, faces.astype(np.int64), uv, normals)
