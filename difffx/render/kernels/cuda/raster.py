"""Visibility on CUDA: `triangles.set_up` and `visibility.stacks` as kernels."""

import triton
import triton.language as tl
from triton.language import tensor

from difffx.render import triangles

SUBPIXELS = tl.constexpr(triangles.SUBPIXELS)
LARGEST_ALONE = tl.constexpr(2**14)  # pixels in the bounds of a triangle that one warp draws: 256 steps
SLICES = tl.constexpr(64)  # of a larger one, which take turns at bands of rows


@triton.jit
def _corner(vertices: tensor, index: tensor) -> tl.tuple:
    at = vertices + 4 * tl.load(index)
    return tl.load(at), tl.load(at + 1), tl.load(at + 2), tl.load(at + 3)


@triton.jit
def _edge(p: tl.tuple, q: tl.tuple) -> tl.tuple:
    return (p[1] * q[2] - q[1] * p[2]) * SUBPIXELS, (p[2] * q[0] - q[2] * p[0]) * SUBPIXELS, p[0] * q[1] - q[0] * p[1]


@triton.jit
def _inside(edge: tl.tuple, sign: tensor, x: tensor, y: tensor) -> tensor:
    value = edge[0] * x + (edge[1] * y + edge[2])
    return tl.where(value == 0, tl.where(edge[0] == 0, edge[1], edge[0]), value) * sign > 0


@triton.jit
def _extent(p: tensor, q: tensor, r: tensor, limit: tensor, unbounded: tensor) -> tl.tuple:
    low = tl.where(unbounded, 0, tl.ceil(tl.minimum(tl.minimum(p, q), r) / SUBPIXELS))
    high = tl.where(unbounded, limit, tl.floor(tl.maximum(tl.maximum(p, q), r) / SUBPIXELS) + 1)
    return tl.minimum(tl.maximum(low, 0), limit).to(tl.int32), tl.minimum(tl.maximum(high, 0), limit).to(tl.int32)


@triton.jit(do_not_specialize=["vertex_count", "face_count", "height", "width"])
def cover(
    vertices: tensor,
    faces: tensor,
    view: tensor,
    vertex_count: tensor,
    face_count: tensor,
    height: tensor,
    width: tensor,
    counts: tensor,
    large: tensor,
    start: tensor,
    keys: tensor,
    FILL: tl.constexpr,
    LARGE: tl.constexpr,
) -> None:
    """Count each triangle's pixels up, or count them down again to claim a slot in each.

    It has one program for each triangle, which only lists a large one in `large`, after their number. With `LARGE`,
    the programs share out the slices of those.
    """
    scene = (vertices, faces, view, vertex_count, face_count, height, width)
    item = tl.program_id(0).to(tl.int64)
    if LARGE:
        while item < tl.load(large) * SLICES:
            _cover(
                scene,
                tl.load(large + 1 + item // SLICES),
                (item % SLICES).to(tl.int32),
                counts,
                large,
                start,
                keys,
                FILL,
                True,
            )
            item += tl.num_programs(0)
    else:
        _cover(scene, item, 0, counts, large, start, keys, FILL, False)


@triton.jit
def _cover(
    scene: tl.tuple,
    triangle: tensor,
    part: tensor,
    counts: tensor,
    large: tensor,
    start: tensor,
    keys: tensor,
    FILL: tl.constexpr,
    LARGE: tl.constexpr,
) -> None:
    vertices, faces, view, vertex_count, face_count, height, width = scene
    frame, face = triangle // face_count, triangle % face_count
    near, far = tl.load(view), tl.load(view + 1)
    own = vertices + 4 * frame * vertex_count
    p, q, r = _corner(own, faces + 3 * face), _corner(own, faces + 3 * face + 1), _corner(own, faces + 3 * face + 2)
    first, second, third = _edge(q, r), _edge(r, p), _edge(p, q)
    area = first[2] * p[2] + second[2] * q[2] + third[2] * r[2]
    sign = tl.where(area > 0, 1.0, -1.0).to(tl.float64)
    too_near = (p[2] < near * p[3]).to(tl.int32) + (q[2] < near * q[3]).to(tl.int32) + (r[2] < near * r[3]).to(tl.int32)
    left, right = _extent(p[0] / p[2], q[0] / q[2], r[0] / r[2], width, too_near > 0)
    top, bottom = _extent(p[1] / p[2], q[1] / q[2], r[1] / r[2], height, too_near > 0)
    drawn = (tl.abs(area) > 0) & (area - area == 0) & (sign != tl.load(view + 2)) & (too_near < 3)
    bottom = tl.where(drawn, bottom, top)
    if LARGE:
        top += 8 * part
    elif (bottom - top) * (right - left) > LARGEST_ALONE:
        bottom = top
        if not FILL:
            tl.store(large + 1 + tl.atomic_add(large, 1, sem="relaxed"), triangle)
    slope_x = (first[0] * p[3] + second[0] * q[3] + third[0] * r[3]) / area
    slope_y = (first[1] * p[3] + second[1] * q[3] + third[1] * r[3]) / area
    base = (first[2] * p[3] + second[2] * q[3] + third[2] * r[3]) / area
    lane = tl.arange(0, 64)
    while top < bottom:
        tile = left
        while tile < right:
            row, column = top + lane // 8, tile + lane % 8
            x, y = column.to(tl.float64), row.to(tl.float64)
            nearness = slope_x * x + (slope_y * y + base)
            covered = (row < bottom) & (column < right) & (nearness <= 1 / near) & (nearness >= 1 / far)
            covered &= _inside(first, sign, x, y) & _inside(second, sign, x, y) & _inside(third, sign, x, y)
            pixel = (frame * height + row) * width + column
            if FILL:
                slot = tl.atomic_add(counts + pixel, -1, mask=covered, sem="relaxed") - 1
                depth = 0x7FFFFFFF - nearness.to(tl.float32).to(tl.int32, bitcast=True)
                key = (depth.to(tl.int64) << 32) + face
                tl.store(keys + tl.load(start + pixel, mask=covered, other=0) + slot, key, mask=covered)
            else:
                tl.atomic_add(counts + pixel, 1, mask=covered, sem="relaxed")
            tile += 8
        top += 8 * (SLICES if LARGE else 1)


@triton.jit(do_not_specialize=["pixels"])
def sort_layers(start: tensor, keys: tensor, face: tensor, pixels: tensor, BLOCK: tl.constexpr) -> None:
    """Stacks are shallow, so each fragment finds its place by counting those in front of it."""
    pixel = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    first = tl.load(start + pixel, mask=pixel < pixels, other=0)
    layers = tl.load(start + pixel + 1, mask=pixel < pixels, other=0) - first
    deepest = tl.max(layers)
    layer = 0
    while layer < deepest:
        key = tl.load(keys + first + layer, mask=layer < layers, other=0)
        in_front = tl.zeros([BLOCK], tl.int32)
        other = 0
        while other < deepest:
            rival = tl.load(keys + first + other, mask=other < layers, other=0)
            in_front += ((other < layers) & (rival < key)).to(tl.int32)
            other += 1
        tl.store(face + first + in_front, key.to(tl.int32), mask=layer < layers)
        layer += 1
