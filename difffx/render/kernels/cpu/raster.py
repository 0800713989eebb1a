"""Visibility on a CPU: `triangles.snap`, `triangles.set_up` and `visibility.stacks` as loops over one frame."""

import numpy as np
from numpy import ndarray

from difffx.render.kernels.cpu.jit import helper, kernel
from difffx.render.kernels.cpu.stacks import SPAN
from difffx.render.triangles import LARGEST_EXACT, SUBPIXELS

View = tuple[float, float, float]  # near, far, and the sign of the area that is culled


@helper
def _snap(screen: ndarray, near: float, vertices: ndarray) -> None:
    for index in range(len(screen)):
        w: float = np.float64(screen[index, 2])
        x, y = (screen[index, 0] - 0.5 * w) * SUBPIXELS, (screen[index, 1] - 0.5 * w) * SUBPIXELS
        scale = 1.0
        if w >= near and abs(x) < LARGEST_EXACT * w and abs(y) < LARGEST_EXACT * w:
            x, y, w, scale = np.rint(x * (1 / w)), np.rint(y * (1 / w)), 1.0, 1 / w
        vertices[index, 0], vertices[index, 1], vertices[index, 2], vertices[index, 3] = x, y, w, scale


@helper
def _set_up(vertices: ndarray, faces: ndarray, face: int, view: View, plane: ndarray) -> tuple[float, ...]:
    """Fill in a triangle's planes, and return its bounds, which are empty if it is not drawn."""
    left = top = np.inf
    right = bottom = -np.inf
    area, too_near = 0.0, 0
    plane[3, 0] = plane[3, 1] = plane[3, 2] = 0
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
        x, y = (x / SUBPIXELS, y / SUBPIXELS) if w == 1 else (x / (w * SUBPIXELS), y / (w * SUBPIXELS))
        left, right, top, bottom = min(left, x), max(right, x), min(top, y), max(bottom, y)
    # Most triangles of a fine mesh lie between the centres of the pixels.
    if not too_near and (np.ceil(left) > right or np.ceil(top) > bottom):
        return 0.0, 0.0, 0.0, 0.0
    if area == 0 or np.sign(area) == view[2] or not np.isfinite(area) or too_near == 3:
        return 0.0, 0.0, 0.0, 0.0
    for term in range(3):
        plane[3, term] /= area
        for edge in range(3):
            plane[edge, term] *= np.sign(area)
    if too_near:
        return 0.0, 0.0, np.inf, np.inf
    return max(np.ceil(left), 0.0), max(np.ceil(top), 0.0), np.floor(right) + 1, np.floor(bottom) + 1


@helper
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


@kernel
def spans(screen: ndarray, faces: ndarray, view: View, width: int, rows: ndarray) -> ndarray:
    """By row, and then by face. Each of `rows` is given the place of its first, and the end of its last."""
    plane, height, count = np.empty((4, 3)), len(rows), 0
    found, row_of = np.empty(len(faces) + 64 * height, SPAN), np.empty(len(faces) + 64 * height, np.int32)
    rows[:], vertices = 0, np.empty((len(screen), 4))
    _snap(screen, view[0], vertices)
    for face in range(len(faces)):
        left, top, right, bottom = _set_up(vertices, faces, face, view, plane)
        if count + height > len(found):
            found, row_of = np.concatenate((found, found)), np.concatenate((row_of, row_of))
        for row in range(int(min(top, height)), int(max(min(bottom, height), 0))):
            start, stop = _span(plane, row, left, min(right, width), view)
            if start < stop:
                span = found[count]
                span.slope, span.base = plane[3, 0], plane[3, 1] * row + plane[3, 2]
                span.face, span.start, span.stop, row_of[count] = face, start, stop, row
                rows[row, 0] += 1
                count += 1
    in_order, first = np.empty(count, SPAN), 0
    for row in range(height):
        rows[row, 0], rows[row, 1], first = first, first, first + rows[row, 0]
    for index in range(count):
        in_order[rows[row_of[index], 1]] = found[index]
        rows[row_of[index], 1] += 1
    return in_order


@kernel
def count_layers(spans: ndarray, rows: ndarray, layers: ndarray) -> None:
    """Of each pixel."""
    for row in range(len(rows)):
        for span in spans[rows[row, 0] : rows[row, 1]]:
            for column in range(span.start, span.stop):
                layers[row, column] += 1


@kernel
def sort_layers(spans: ndarray, rows: ndarray, starts: ndarray, faces: ndarray) -> None:
    """Insert each fragment into its pixel's list by depth. `starts` has a place for each pixel, and one more."""
    width = (len(starts) - 1) // len(rows)
    for row in range(len(rows)):
        firsts = starts[row * width : (row + 1) * width + 1]
        ends, depths = firsts.copy(), np.empty(firsts[-1] - firsts[0], np.float32)
        for span in spans[rows[row, 0] : rows[row, 1]]:
            for column in range(span.start, span.stop):
                nearness, at = np.float32(span.slope * column + span.base), ends[column]
                ends[column] = at + 1
                while at > firsts[column] and depths[at - 1 - firsts[0]] < nearness:
                    depths[at - firsts[0]], faces[at] = depths[at - 1 - firsts[0]], faces[at - 1]
                    at -= 1
                depths[at - firsts[0]], faces[at] = nearness, span.face
