"""Polygons cut into triangles that cover just what the polygon does."""

import mapbox_earcut
import numpy as np


def triangulate(polygons: np.ndarray) -> np.ndarray:
    """For `(N, K, 3)` corners, `(N, K - 2, 3)` indices into each polygon's own, wound as it is.

    A convex polygon becomes a fan from its first corner.
    """
    count, sides, _ = polygons.shape
    triangles = np.tile([(0, corner, corner + 1) for corner in range(1, sides - 1)], (count, 1, 1))
    spokes = polygons[:, 1:] - polygons[:, :1]
    blades = np.cross(spokes[:, :-1], spokes[:, 1:])
    normals = blades.sum(1)
    # A fan covers its polygon unless one of its triangles faces backwards.
    for index in np.flatnonzero(((blades * normals[:, None]).sum(2) < 0).any(1)):
        axis = np.abs(normals[index]).argmax()
        flat = np.ascontiguousarray(polygons[index][:, [(axis + 1) % 3, (axis + 2) % 3]])
        ears = mapbox_earcut.triangulate_float64(flat, np.array([sides], np.uint32)).reshape(-1, 3)
        a, b, c = polygons[index][ears].transpose(1, 0, 2)
        backwards = np.cross(b - a, c - a) @ normals[index] < 0
        triangles[index] = 0  # corners in a straight line need fewer triangles, and the spare ones have no area
        triangles[index, : len(ears)] = np.where(backwards[:, None], ears[:, ::-1], ears)
    return triangles
