"""Work on all cores."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

# Each worker scatters into its own copy of a gradient, so more of them would cost more than they gain.
_MOST_WORKERS = 32
_WORTH_A_THREAD = 2**17  # pixels


def workers_for(pixels: int) -> int:
    return min(torch.get_num_threads(), _MOST_WORKERS, math.ceil(pixels / _WORTH_A_THREAD))


def in_parallel(work: Callable[[int], Any], workers: int) -> None:
    """Call it with each worker's number."""
    if workers == 1:
        return work(0)
    # Plain threads, made anew each time, survive the fork of a DataLoader, which a lasting pool does not.
    with ThreadPoolExecutor(workers) as pool:
        others = [pool.submit(work, worker) for worker in range(1, workers)]
        work(0)
        for other in others:
            other.result()
