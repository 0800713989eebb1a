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
_MESH_TILE = {"ROWS": 8, "COLUMNS": 16, "RUN": 1, "num_warps": 1}
_FLAT_TILE = {"ROWS": 1, "COLUMNS": 1024, "RUN": 8, "num_warps": 4}
_SORT_BLOCK = 256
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
        tile = _FLAT_TILE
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
    pixels = len(vertices) * size[0] * size[1]
    counts = faces.new_zeros(pixels + 1, dtype=torch.int32)
    scene, launch = (
        (vertices, faces, view, vertices.shape[1], len(faces), *size, counts[1:]),
        (len(vertices) * len(faces),),
    )
    options = {"num_warps": 1, **_UNFUSED}
    with torch.cuda.device_of(vertices):
        raster.cover[launch](*scene, counts, faces, FILL=False, **options)
        total, deepest = torch.stack([counts.sum(), counts.max()]).tolist()
        check_counts(total, deepest)
        start = counts.cumsum(0, dtype=torch.int32)
        keys, face = faces.new_empty(total + 1), counts.new_empty(total + 1)
        raster.cover[launch](*scene, start, keys, FILL=True, **options)
        raster.sort_layers[(triton.cdiv(pixels, _SORT_BLOCK),)](start, keys, face, pixels, BLOCK=_SORT_BLOCK)
    return Fragments(start, face)


cover = rasterize
