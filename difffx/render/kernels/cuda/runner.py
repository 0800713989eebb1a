"""The launch of generated kernels."""

from typing import Any

import torch
import triton
from torch import Tensor

from difffx.render.kernels.cuda.coverage import cover
from difffx.render.kernels.cuda.loading import UNFUSED
from difffx.render.kernels.cuda.source import Kernel, load_kernel
from difffx.render.kernels.launch import Launch
from difffx.render.kernels.plan import Plan

__all__ = ["copies", "cover", "execute"]

# On a mesh a tile is one warp, so that its sums need no shared memory. Flat tiles are long runs of memory.
_MESH_TILE = {"ROWS": 4, "COLUMNS": 8, "num_warps": 1}
_FLAT_WARPS, _FLAT_RUN = 4, 32
_FILLING = 2048  # programs that keep an H100 busy: with fewer, each takes a shorter run of frames
# With more registers than these, too few warps are resident to hide the memory. Up to this bulk a kernel fits in them,
# so a thread of a lighter one takes several pixels, for wider loads.
_MOST_REGISTERS, _BULK_A_THREAD = 128, 1450


def copies(launch: Launch) -> tuple[int, int]:
    return 32, 1


def execute(plan: Plan, launch: Launch, tensors: dict[str, Tensor]) -> None:
    shared = frozenset(
        source for source, _ in plan.images if source in plan.wanted and len(launch.tensors[source]) == 1
    )
    kernel = load_kernel(plan, shared)
    given: dict[str, Any] = launch.sizes(tensors) | tensors
    given |= {f"number{index}": number for index, number in enumerate(launch.numbers)}
    given |= {"frames": launch.frames, "copies": copies(launch)[0], "scale": launch.scale}
    if covered := launch.covered:
        given |= covered.tables | {"most_entries": covered.most["entries"]}
        layers = launch.frames * covered.most["entries"] if plan.listed else covered.most["fragments"]
        given["saved"] = launch.like.new_empty(layers * len(plan.saved) + 1)
    tile, tiles, given["run"] = _tiling(plan, launch, kernel)
    arguments = [given[name] for name in kernel.function.arg_names if name not in tile]
    if tiles:
        with torch.cuda.device_of(launch.like):
            kernel.function[(tiles * triton.cdiv(launch.frames, given["run"]),)](*arguments, **tile, **UNFUSED)


def _tiling(plan: Plan, launch: Launch, kernel: Kernel) -> tuple[dict[str, int], int, int]:
    """The shape of a tile, how many a frame has, and through how many frames a program takes one."""
    (height, width), rows, columns = launch.size, _MESH_TILE["ROWS"], _MESH_TILE["COLUMNS"]
    if launch.covered and plan.listed:
        return _MESH_TILE, triton.cdiv(launch.covered.most["points"], rows * columns), 1
    if launch.covered:
        # Left to itself, the assembler would spill to reach 96.
        limit = {"maxnreg": _MOST_REGISTERS} if kernel.bulk < _BULK_A_THREAD else {}
        return _MESH_TILE | limit, triton.cdiv(height, rows) * triton.cdiv(width, columns), 1
    pixels = 1 if plan.interleaved else next((count for count in (4, 2) if count * kernel.bulk < _BULK_A_THREAD), 1)
    columns = 32 * _FLAT_WARPS * pixels
    tiles = triton.cdiv(height * width, columns)
    stands_still = all(len(launch.tensors[source]) == 1 for source in kernel.standing_on)
    run = min(max(launch.frames * tiles // _FILLING, 1), _FLAT_RUN) if stands_still else 1
    return {"ROWS": 1, "COLUMNS": columns, "num_warps": _FLAT_WARPS}, tiles, run
