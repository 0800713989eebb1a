"""The fast tier on a CPU: visibility, and the launch of generated kernels, on all cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor

from difffx.render.job import Job, Surface
from difffx.render.kernels import raster_numba
from difffx.render.kernels.launch import Fragments
from difffx.render.kernels.plan import Plan
from difffx.render.kernels.source import load_kernel
from difffx.render.triangles import CULLED_SIGN, check_counts, snap

# Each worker scatters into its own copy of a gradient, so more of them would cost more than they gain.
_MOST_WORKERS = 32


def copies(job: Job) -> tuple[int, int]:
    workers = min(torch.get_num_threads(), _MOST_WORKERS)
    return workers, workers


def execute(plan: Plan, job: Job, arguments: dict[str, Tensor]) -> None:
    module = load_kernel(plan, "numba")
    arrays = {name: tensor.numpy() for name, tensor in arguments.items()}
    private = [name for name in arrays if name == "sums" or (name.endswith("_gradient") and "image" not in name)]
    workers = len(arrays["sums"])

    def work(worker: int) -> None:
        scratch = np.empty(module.SLOTS * module.TILE, np.float32)
        own = arrays | {name: arrays[name][worker] for name in private}
        if plan.pullback:  # a row's worth, which stays in cache
            own["saved"] = np.empty(module.SAVED * np.diff(arrays["start"][:: job.size[1]]).max(), np.float32)
        module.kernel(worker, workers, *job.size, scratch, **own | _flat_textures(own, len(plan.textures)))

    _in_parallel(work, workers)


def _flat_textures(arrays: dict[str, np.ndarray], count: int) -> dict[str, Any]:
    """So that a texel's place is worked out once for all its channels."""
    flat: dict[str, Any] = {name: array.reshape(-1) for name, array in arrays.items() if name.startswith("texture")}
    for index in range(count):
        flat[f"height{index}"], flat[f"width{index}"] = arrays[f"texture{index}"].shape[-2:]
    return flat


def rasterize(surface: Surface, size: tuple[int, int]) -> Fragments:
    """The same fragments as `visibility.rasterize`."""
    vertices, faces = snap(surface.screen, surface.near).numpy(), surface.faces.contiguous().numpy()
    view = (float(surface.near), float(surface.far), float(CULLED_SIGN[surface.cull]))
    frames, start = len(vertices), torch.empty(len(vertices) * size[0] * size[1] + 1, dtype=torch.int32)
    per_pixel, workers = start.numpy()[:-1].reshape(frames, *size), min(torch.get_num_threads(), frames)
    totals = np.zeros((frames, 2), np.int64)
    _in_parallel(lambda worker: raster_numba.count(worker, workers, vertices, faces, view, per_pixel, totals), workers)
    firsts = np.concatenate([[0], totals[:, 0].cumsum()])
    check_counts(int(firsts[-1]), int(totals[:, 1].max()))
    start[-1], face = int(firsts[-1]), np.empty(firsts[-1], np.int32)
    _in_parallel(
        lambda worker: raster_numba.fill(worker, workers, vertices, faces, view, per_pixel, firsts, face), workers
    )
    return Fragments(start, torch.from_numpy(face))


def _in_parallel(work: Callable[[int], Any], workers: int) -> None:
    # Plain threads, made anew each time, survive the fork of a DataLoader, which Numba's own pool does not.
    with ThreadPoolExecutor(workers) as pool:
        others = [pool.submit(work, worker) for worker in range(1, workers)]
        work(0)
        for other in others:
            other.result()
