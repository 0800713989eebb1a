"""The fast tier on CUDA: visibility, and the launch of generated kernels."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from difffx.render.job import Job
from difffx.render.kernels.launch import Fragments
from difffx.render.kernels.plan import Plan
from difffx.render.kernels.source import load_kernel
from difffx.render.triangles import Triangles, check_counts

# On a mesh a tile is one warp, so that its sums need no shared memory. Flat tiles are long runs of memory.
_MESH_TILE = {"ROWS": 8, "COLUMNS": 16, "RUN": 1, "num_warps": 1}
_FLAT_TILE = {"ROWS": 1, "COLUMNS": 1024, "RUN": 8, "num_warps": 4}
_SORT_BLOCK = 256


def copies(job: Job) -> tuple[int, int]:
    return 32, 1


def execute(plan: Plan, job: Job, arguments: dict[str, Tensor]) -> None:
    (height, width), frames = job.size, job.frames
    sizes: dict[str, Any] = {"frames": frames, "copies": len(arguments["sums"]), "height": height, "width": width}
    for index, (name, _) in enumerate(plan.images):
        sizes[f"last{index}"] = len(job.images[name]) - 1
    for index, (name, _) in enumerate(plan.textures):
        sizes[f"height{index}"], sizes[f"width{index}"] = job.textures[name].shape[-2:]
    if plan.fragment:
        tile = _MESH_TILE
        tiles = triton.cdiv(height, tile["ROWS"]) * triton.cdiv(width, tile["COLUMNS"])
        sizes["vertices"] = len(arguments["uv"])
    else:
        tile = _FLAT_TILE
        tiles = triton.cdiv(height * width, tile["COLUMNS"])
    if plan.pullback:
        sizes["front"] = torch.empty_like(arguments["face"], dtype=torch.float32)
    shared = frozenset(name for name, image in job.images.items() if name in plan.wanted and len(image) == 1)
    kernel = load_kernel(plan, "triton", shared).kernel
    with torch.cuda.device_of(arguments["sums"]):
        kernel[(tiles * triton.cdiv(frames, tile["RUN"]),)](**arguments, **sizes, **tile)


def rasterize(triangles: Triangles, size: tuple[int, int], near: float, far: float) -> Fragments:
    """The same fragments as `visibility.rasterize`: counted, scattered into their pixels' lists, then sorted."""
    planes, bounds = triangles.planes.contiguous(), triangles.bounds.contiguous()
    frames, faces = planes.shape[:2]
    pixels = frames * size[0] * size[1]
    counts = bounds.new_zeros(pixels + 1)
    scene = (planes, bounds, planes.new_tensor([1 / near, 1 / far]), faces, *size, counts[1:])
    with torch.cuda.device_of(planes):
        cover[(frames * faces,)](*scene, counts, planes, FILL=False, num_warps=1)
        total, deepest = torch.stack([counts.sum(), counts.max()]).tolist()
        check_counts(total, deepest)
        start = counts.cumsum(0, dtype=torch.int32)
        keys, face = bounds.new_empty(total + 1, dtype=torch.int64), bounds.new_empty(total + 1)
        cover[(frames * faces,)](*scene, start, keys, FILL=True, num_warps=1)
        sort_layers[(triton.cdiv(pixels, _SORT_BLOCK),)](start, keys, face, pixels, BLOCK=_SORT_BLOCK)
    return Fragments(start, face[:total])


@triton.jit
def _inside(edge: tl.tensor, x: tl.tensor, y: tl.tensor) -> tl.tensor:
    a, b = tl.load(edge), tl.load(edge + 1)
    value = a * x + (b * y + tl.load(edge + 2))
    return tl.where(value == 0, tl.where(a == 0, b, a), value) > 0


@triton.jit
def cover(
    planes: tl.tensor,
    bounds: tl.tensor,
    limits: tl.tensor,
    faces: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    counts: tl.tensor,
    start: tl.tensor,
    keys: tl.tensor,
    FILL: tl.constexpr,
) -> None:
    """One program for each triangle. It counts its pixels up, or counts them down again to claim a slot in each."""
    triangle = tl.program_id(0).to(tl.int64)
    plane = planes + 12 * triangle
    left, top = tl.load(bounds + 4 * triangle), tl.load(bounds + 4 * triangle + 1)
    right, bottom = tl.load(bounds + 4 * triangle + 2), tl.load(bounds + 4 * triangle + 3)
    lane = tl.arange(0, 64)
    while top < bottom:
        first = left
        while first < right:
            row, column = top + lane // 8, first + lane % 8
            x, y = column.to(tl.float64), row.to(tl.float64)
            nearness = tl.load(plane + 9) * x + (tl.load(plane + 10) * y + tl.load(plane + 11))
            covered = (row < bottom) & (column < right) & (nearness <= tl.load(limits))
            covered &= (nearness >= tl.load(limits + 1)) & _inside(plane, x, y)
            covered &= _inside(plane + 3, x, y) & _inside(plane + 6, x, y)
            pixel = (triangle // faces * height + row) * width + column
            if FILL:
                slot = tl.atomic_add(counts + pixel, -1, mask=covered, sem="relaxed") - 1
                depth = 0x7FFFFFFF - nearness.to(tl.float32).to(tl.int32, bitcast=True)
                key = (depth.to(tl.int64) << 32) + triangle % faces
                tl.store(keys + tl.load(start + pixel, mask=covered, other=0) + slot, key, mask=covered)
            else:
                tl.atomic_add(counts + pixel, 1, mask=covered, sem="relaxed")
            first += 8
        top += 8


@triton.jit(do_not_specialize=["pixels"])
def sort_layers(start: tl.tensor, keys: tl.tensor, face: tl.tensor, pixels: tl.tensor, BLOCK: tl.constexpr) -> None:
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
