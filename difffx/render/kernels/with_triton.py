"""The fast tier on CUDA: visibility, and the launch of generated kernels."""

from typing import Any

import torch
import triton
from torch import Tensor

from difffx.render.job import Job, Surface
from difffx.render.kernels.launch import Fragments
from difffx.render.kernels.plan import Plan
from difffx.render.kernels.raster_triton import cover, sort_layers
from difffx.render.kernels.source import load_kernel
from difffx.render.triangles import CULLED_SIGN, check_counts, snap

# On a mesh a tile is one warp, so that its sums need no shared memory. Flat tiles are long runs of memory.
_MESH_TILE = {"ROWS": 8, "COLUMNS": 16, "RUN": 1, "num_warps": 1}
_FLAT_TILE = {"ROWS": 1, "COLUMNS": 1024, "RUN": 8, "num_warps": 4}
_SORT_BLOCK = 256
# Fused multiply-adds would round a shader differently from the portable tier, and an edge differently for the two
# triangles that share it.
_UNFUSED = {"enable_fp_fusion": False}


def copies(job: Job) -> tuple[int, int]:
    return 32, 1


def execute(plan: Plan, job: Job, arguments: dict[str, Tensor]) -> None:
    if plan.pullback:
        arguments["saved"] = arguments["uniforms"].new_empty(len(arguments["face"]) * len(plan.saved) + 1)
    (height, width), frames = job.size, job.frames
    sizes: dict[str, Any] = {"frames": frames, "copies": len(arguments["sums"]), "height": height, "width": width}
    for name in (
        f"{kind}{i}" for kind, of in (("image", plan.images), ("corner", plan.corners)) for i in range(len(of))
    ):
        sizes[f"{name}_last"] = len(arguments[name]) - 1
    for index in range(len(plan.textures)):
        sizes[f"height{index}"], sizes[f"width{index}"] = arguments[f"texture{index}"].shape[-2:]
    if job.surface:
        tile = _MESH_TILE
        tiles = triton.cdiv(height, tile["ROWS"]) * triton.cdiv(width, tile["COLUMNS"])
        sizes["vertices"] = job.surface.screen.shape[1]
    else:
        tile = _FLAT_TILE
        tiles = triton.cdiv(height * width, tile["COLUMNS"])
    shared = frozenset(source for source, _ in plan.images if source in plan.wanted and len(job.feed.get(source)) == 1)
    kernel = load_kernel(plan, "triton", shared).kernel
    with torch.cuda.device_of(arguments["sums"]):
        kernel[(tiles * triton.cdiv(frames, tile["RUN"]),)](**arguments, **sizes, **tile, **_UNFUSED)


def rasterize(surface: Surface, size: tuple[int, int]) -> Fragments:
    """The same fragments as `visibility.rasterize`: counted, scattered into their pixels' lists, then sorted."""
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
        cover[launch](*scene, counts, faces, FILL=False, **options)
        total, deepest = torch.stack([counts.sum(), counts.max()]).tolist()
        check_counts(total, deepest)
        start = counts.cumsum(0, dtype=torch.int32)
        keys, face = faces.new_empty(total + 1), counts.new_empty(total + 1)
        cover[launch](*scene, start, keys, FILL=True, **options)
        sort_layers[(triton.cdiv(pixels, _SORT_BLOCK),)](start, keys, face, pixels, BLOCK=_SORT_BLOCK)
    return Fragments(start, face)
