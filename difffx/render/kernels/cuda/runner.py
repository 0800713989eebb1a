"""The launch of visibility and of generated kernels."""

from typing import Any

import torch
import triton
from torch import Tensor

from difffx.render.job import Job, Surface
from difffx.render.kernels.cuda import raster
from difffx.render.kernels.cuda.source import load_kernel
from difffx.render.kernels.launch import Fragments, sizes
from difffx.render.kernels.plan import Plan
from difffx.render.triangles import CULLED_SIGN, check_counts, check_faces, snap

# On a mesh a tile is one warp, so that its sums need no shared memory. Flat tiles are long runs of memory.
_MESH_TILE = {"ROWS": 4, "COLUMNS": 8, "RUN": 1, "num_warps": 1}
_FLAT_WARPS, _FLAT_RUN = 4, 8
# With more than 128 registers a thread, too few warps are resident to hide the memory. So a thread takes four pixels,
# for the widest loads, only while their steps together are fewer than this.
_STEPS_A_THREAD = 600
_SORT_BLOCK = 128  # a pixel for each thread: two spill
_SHARING_LARGE = 4096  # warps: about what an H100 runs at once
# Fused multiply-adds would round a shader differently from the portable tier, and an edge differently for the two
# triangles that share it.
_UNFUSED = {"enable_fp_fusion": False}


def copies(job: Job) -> tuple[int, int]:
    return 32, 1


def execute(plan: Plan, job: Job, tensors: dict[str, Tensor], covered: Fragments | None) -> None:
    tensors |= covered._asdict() if covered else {}
    if plan.pullback:
        tensors["saved"] = tensors["uniforms"].new_empty(len(tensors["face"]) * len(plan.saved) + 1)
    (height, width), frames = job.size, job.frames
    if job.surface:
        tile = _MESH_TILE
        tiles = triton.cdiv(height, tile["ROWS"]) * triton.cdiv(width, tile["COLUMNS"])
    else:
        pixels = next(count for count in (4, 2, 1) if count * len(plan.pixel.steps) < _STEPS_A_THREAD or count == 1)
        tile = {"ROWS": 1, "COLUMNS": 32 * _FLAT_WARPS * pixels, "RUN": _FLAT_RUN, "num_warps": _FLAT_WARPS}
        tiles = triton.cdiv(height * width, tile["COLUMNS"])
    shared = frozenset(source for source, _ in plan.images if source in plan.wanted and len(job.feed.get(source)) == 1)
    kernel = load_kernel(plan, shared).kernel
    given: dict[str, Any] = {
        **tensors,
        **sizes(plan, job, tensors),
        **tile,
        "frames": frames,
        "copies": len(tensors["sums"]),
    }
    with torch.cuda.device_of(tensors["sums"]):
        launch = kernel[(tiles * triton.cdiv(frames, tile["RUN"]),)]
        launch(**{name: given[name] for name in (*kernel.arg_names, "num_warps")}, **_UNFUSED)


def rasterize(surface: Surface, size: tuple[int, int]) -> Fragments:
    """The same fragments as `visibility.rasterize`: counted, scattered into their pixels' lists, then sorted."""
    check_faces(surface.faces, surface.screen.shape[1])
    vertices, faces = snap(surface.screen, surface.near), surface.faces.contiguous()
    view = vertices.new_tensor([surface.near, surface.far, CULLED_SIGN[surface.cull]])
    pixels, may_be_large = len(vertices) * size[0] * size[1], size[0] * size[1] > raster.LARGEST_ALONE.value
    counts = faces.new_zeros(pixels + 1, dtype=torch.int32)
    scene = vertices, faces, view, vertices.shape[1], len(faces), *size, counts[1:]
    large = faces.new_zeros(len(vertices) * len(faces) + 1)

    def for_each_triangle(start: Tensor, keys: Tensor, *, fill: bool) -> None:
        for is_large, programs in ((False, len(vertices) * len(faces)), (True, _SHARING_LARGE))[: 1 + may_be_large]:
            raster.cover[(programs,)](*scene, large, start, keys, FILL=fill, LARGE=is_large, num_warps=1, **_UNFUSED)

    with torch.cuda.device_of(vertices):
        for_each_triangle(counts, faces, fill=False)
        total, deepest = torch.stack([counts.sum(), counts.max()]).tolist()
        check_counts(total, deepest)
        start = counts.cumsum(0, dtype=torch.int32)
        keys, face = faces.new_empty(total + 1), counts.new_empty(total + 1)
        for_each_triangle(start, keys, fill=True)
        raster.sort_layers[(triton.cdiv(pixels, _SORT_BLOCK),)](
            start, keys, face, pixels, BLOCK=_SORT_BLOCK, **_UNFUSED
        )
    return Fragments(start, face)


cover = rasterize
