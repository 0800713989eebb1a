"""Visibility on a CPU: `triangles.set_up` and `visibility.stacks` as loops. Workers take turns at the frames."""

import numba
import numpy as np
from numpy import ndarray

from difffx.render.kernels.cache import cached_kernel
from difffx.render.triangles import SUBPIXELS

View = tuple[float, float, float]  # near, far, and the sign of the area that is culled

# No fast maths: neighbouring triangles must compute the same crossings to the last bit.
_kernel = cached_kernel()
_helper = numba.njit(error_model="numpy", forceinline=True, _nrt=False)  # type: ignore[call-overload]


@_helper
def _set_up(vertices: ndarray, faces: ndarray, face: int, view: View, plane: ndarray) -> tuple[float, ...]:
    """Fill in a triangle's planes, and return its bounds, which are empty if it is not drawn."""
    left = top = np.inf
    right = bottom = -np.inf
    area, too_near = 0.0, 0
    plane[3, :] = 0
    for edge in range(3):
        own, first, second = faces[face, edge], faces[face, (edge + 1) % 3], faces[face, (edge + 2) % 3]
        x, y, w, scale = vertices[own, 0], vertices[own, 1], vertices[own, 2], vertices[own, 3]
        x1, y1, w1 = vertices[first, 0], vertices[first, 1], vertices[first, 2]
        x2, y2, w2 = vertices[second, 0], vertices[second, 1], vertices[second, 2]
        plane[edge, 0], plane[edge, 1] = (y1 * w2 - y2 * w1) * SUBPIXELS, (w1 * x2 - w2 * x1) * SUBPIXELS
        plane[edge, 2] = x1 * y2 - x2 * y1
        area += plane[edge, 2] * w
        for term in range(3):
            plane[3, term] += plane[edge, term] * scale
        too_near += w < view[0] * scale
        left, right = min(left, x / (w * SUBPIXELS)), max(right, x / (w * SUBPIXELS))
        top, bottom = min(top, y / (w * SUBPIXELS)), max(bottom, y / (w * SUBPIXELS))
    if area == 0 or np.sign(area) == view[2] or not np.isfinite(area) or too_near == 3:
        return 0.0, 0.0, 0.0, 0.0
    for term in range(3):
        plane[3, term] /= area
        for edge in range(3):
            plane[edge, term] *= np.sign(area)
    if too_near:
        return 0.0, 0.0, np.inf, np.inf
    return max(np.ceil(left), 0.0), max(np.ceil(top), 0.0), np.floor(right) + 1, np.floor(bottom) + 1


@_helper
def _span(plane: ndarray, row: int, start: float, stop: float, view: View) -> tuple[int, int]:
    """The columns of one row, between `start` and `stop`, that a triangle covers between the clip planes."""
    for edge in range(3):
        a, b = plane[edge, 0], plane[edge, 1]
        at_first_column = b * row + plane[edge, 2]
        if a > 0:
            start = max(start, np.ceil(-at_first_column / a))
        elif a < 0:
            stop = min(stop, np.ceil(-at_first_column / a))
        elif at_first_column < 0 or (at_first_column == 0 and b <= 0):
            return 0, 0
    slope, base = plane[3, 0], plane[3, 1] * row + plane[3, 2]
    while start < stop and not 1 / view[1] <= slope * start + base <= 1 / view[0]:
        start += 1
    while start < stop and not 1 / view[1] <= slope * (stop - 1) + base <= 1 / view[0]:
        stop -= 1
    return (int(start), int(stop)) if start < stop else (0, 0)


@_kernel
def count(
    worker: int, workers: int, vertices: ndarray, faces: ndarray, view: View, counts: ndarray, totals: ndarray
) -> None:
    """Count each pixel's fragments, and each frame's total and deepest stack."""
    plane, (height, width) = np.empty((4, 3)), counts.shape[1:]
    for frame in range(worker, len(vertices), workers):
        own, changes = vertices[frame], counts[frame]
        changes[:] = 0
        for face in range(len(faces)):
            left, top, right, bottom = _set_up(own, faces, face, view, plane)
            for row in range(int(min(top, height)), int(max(min(bottom, height), 0))):
                start, stop = _span(plane, row, left, min(right, width), view)
                changes[row, start] += 1
                if stop < width:
                    changes[row, stop] -= 1
        total = deepest = 0
        for row in range(height):
            layers = 0
            for column in range(width):
                layers += changes[row, column]
                changes[row, column] = layers
                total, deepest = total + layers, max(deepest, layers)
        totals[frame, 0], totals[frame, 1] = total, deepest


@_kernel
def fill(
    worker: int,
    workers: int,
    vertices: ndarray,
    faces: ndarray,
    view: View,
    starts: ndarray,
    firsts: ndarray,
    found: ndarray,
) -> None:
    """Turn the counts into starts, and insert each fragment into its pixel's list by depth."""
    plane, (height, width) = np.empty((4, 3)), starts.shape[1:]
    ends = np.empty((height, width), np.int32)
    for frame in range(worker, len(vertices), workers):
        own, first = vertices[frame], firsts[frame]
        running, depths = first, np.empty(firsts[frame + 1] - first, np.float32)
        for row in range(height):
            for column in range(width):
                layers = starts[frame, row, column]
                starts[frame, row, column] = ends[row, column] = running
                running += layers
        for face in range(len(faces)):
            left, top, right, bottom = _set_up(own, faces, face, view, plane)
            for row in range(int(min(top, height)), int(max(min(bottom, height), 0))):
                start, stop = _span(plane, row, left, min(right, width), view)
                slope, base = plane[3, 0], plane[3, 1] * row + plane[3, 2]
                for column in range(start, stop):
                    nearness, at = np.float32(slope * column + base), ends[row, column]
                    ends[row, column] = at + 1
                    while at > starts[frame, row, column] and depths[at - 1 - first] < nearness:
                        depths[at - first], found[at] = depths[at - 1 - first], found[at - 1]
                        at -= 1
                    depths[at - first], found[at] = nearness, face
