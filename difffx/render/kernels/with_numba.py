"""The fast tier on a CPU: visibility, and the launch of generated kernels, on all cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from difffx.render.job import Job
from difffx.render.kernels.launch import Fragments
from difffx.render.kernels.plan import Plan
from difffx.render.kernels.source import load_kernel
from difffx.render.triangles import Triangles, check_counts

# Each worker scatters into its own copy of a gradient, so more of them would cost more than they gain.
_MOST_WORKERS = 32

_compiled = numba.njit(nogil=True, cache=True, error_model="numpy")


def copies(job: Job) -> tuple[int, int]:
    workers = min(torch.get_num_threads(), _MOST_WORKERS)
    return workers, workers


def execute(plan: Plan, job: Job, arguments: dict[str, Tensor]) -> None:
    module = load_kernel(plan, "numba")
    arrays = {name: tensor.numpy() for name, tensor in arguments.items()}
    if plan.pullback:
        arrays["front"] = np.empty(len(arrays["face"]), np.float32)
    private = [name for name in arrays if name == "sums" or (name.endswith("_gradient") and "image" not in name)]
    workers = len(arrays["sums"])

    def work(worker: int) -> None:
        scratch = np.empty(4 * (1 + len(plan.images)) * module.TILE, np.float32)
        own = arrays | {name: arrays[name][worker] for name in private}
        module.kernel(worker, workers, *job.size, scratch, **own)

    _in_parallel(work, workers)


def rasterize(triangles: Triangles, size: tuple[int, int], near: float, far: float) -> Fragments:
    """The same fragments as `visibility.rasterize`."""
    planes, bounds = triangles.planes.contiguous().numpy(), triangles.bounds.contiguous().numpy()
    frames = len(planes)
    workers = min(torch.get_num_threads(), frames)
    start = torch.empty(frames * size[0] * size[1] + 1, dtype=torch.int32)
    per_frame, totals = start.numpy()[:-1].reshape(frames, *size), np.zeros((frames, 2), np.int64)
    scene = (planes, bounds, 1 / near, 1 / far, per_frame)
    _in_parallel(lambda worker: _count(worker, workers, *scene, totals), workers)
    check_counts(int(totals[:, 0].sum()), int(totals[:, 1].max()))
    firsts = np.concatenate([[0], totals[:, 0].cumsum()])
    start[-1] = int(firsts[-1])
    face = torch.empty(int(firsts[-1]), dtype=torch.int32)
    _in_parallel(lambda worker: _fill(worker, workers, *scene, firsts, face.numpy()), workers)
    return Fragments(start, face)


def _in_parallel(work: Callable[[int], Any], workers: int) -> None:
    # Plain threads, made anew each time, survive the fork of a DataLoader, which Numba's own pool does not.
    with ThreadPoolExecutor(workers) as pool:
        others = [pool.submit(work, worker) for worker in range(1, workers)]
        work(0)
        for other in others:
            other.result()


@numba.njit(error_model="numpy", inline="always")
def _span(plane: np.ndarray, row: int, left: int, right: int, nearest: float, farthest: float) -> tuple[int, int]:
    """The columns of one row that a triangle covers between the clip planes."""
    start, stop = float(left), float(right)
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
    while start < stop and not farthest <= slope * start + base <= nearest:
        start += 1
    while start < stop and not farthest <= slope * (stop - 1) + base <= nearest:
        stop -= 1
    return (int(start), int(stop)) if start < stop else (0, 0)


@_compiled
def _count(
    worker: int,
    workers: int,
    planes: np.ndarray,
    bounds: np.ndarray,
    nearest: float,
    farthest: float,
    counts: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Count each pixel's fragments, and each frame's total and deepest stack."""
    for frame in range(worker, len(planes), workers):
        changes = counts[frame]
        changes[:] = 0
        for triangle in range(planes.shape[1]):
            left, top, right, bottom = bounds[frame, triangle]
            plane = planes[frame, triangle]
            for row in range(top, bottom):
                start, stop = _span(plane, row, left, right, nearest, farthest)
                changes[row, start] += 1
                if stop < changes.shape[1]:
                    changes[row, stop] -= 1
        total = deepest = 0
        for row in range(changes.shape[0]):
            count = 0
            for column in range(changes.shape[1]):
                count += changes[row, column]
                changes[row, column] = count
                total += count
                deepest = max(deepest, count)
        totals[frame, 0], totals[frame, 1] = total, deepest


@_compiled
def _fill(
    worker: int,
    workers: int,
    planes: np.ndarray,
    bounds: np.ndarray,
    nearest: float,
    farthest: float,
    starts: np.ndarray,
    firsts: np.ndarray,
    face: np.ndarray,
) -> None:
    """Turn the counts into starts, and insert each fragment into its pixel's list by depth."""
    ends = np.empty(starts.shape[1:], np.int32)
    for frame in range(worker, len(planes), workers):
        first = running = firsts[frame]
        depths = np.empty(firsts[frame + 1] - first, np.float32)
        for row in range(ends.shape[0]):
            for column in range(ends.shape[1]):
                count = starts[frame, row, column]
                starts[frame, row, column] = ends[row, column] = running
                running += count
        for triangle in range(planes.shape[1]):
            left, top, right, bottom = bounds[frame, triangle]
            plane = planes[frame, triangle]
            for row in range(top, bottom):
                start, stop = _span(plane, row, left, right, nearest, farthest)
                slope, base = plane[3, 0], plane[3, 1] * row + plane[3, 2]
                for column in range(start, stop):
                    nearness = np.float32(slope * column + base)
                    at = ends[row, column]
                    ends[row, column] = at + 1
                    while at > starts[frame, row, column] and depths[at - 1 - first] < nearness:
                        depths[at - first], face[at] = depths[at - 1 - first], face[at - 1]
                        at -= 1
                    depths[at - first], face[at] = nearness, triangle
