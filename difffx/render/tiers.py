"""The choice between the portable tier and the fused one."""

import functools
import importlib.util
import os
import shutil

import torch
from torch import Tensor
from torch.autograd import forward_ad

from difffx.core.tracing import Untraceable
from difffx.render import fused, portable
from difffx.render.job import Backend, Job

# Below this many pixels, a job is over before a kernel could be loaded.
_WORTH_A_KERNEL = 2**20


def choose(backend: Backend, pixels: int) -> Backend:
    if backend != "auto":
        return backend
    return "fused" if pixels >= _WORTH_A_KERNEL else "portable"


def run(job: Job, backend: Backend) -> Tensor:
    """`(B, C, H, W)`, or the job's total. The fused tier steps aside wherever it could not give the same."""
    if not is_eager():
        return portable.run(job)
    backend = choose(backend, job.frames * job.size[0] * job.size[1])
    like = next(iter(job.uniforms.values()))
    language = "triton" if backend == "triton" or like.is_cuda else "numba"
    if backend == "portable" or not _fusable(job, like) or not _installed(language):
        return portable.run(job)
    try:
        return fused.run(job, language)
    except Untraceable:
        return portable.run(job)


def is_eager() -> bool:
    """Whether tensors are plain values, and not being traced, batched or given tangents."""
    return (
        not torch.compiler.is_compiling()
        and not torch._C._are_functorch_transforms_active()
        and forward_ad._current_level < 0
    )


def _fusable(job: Job, like: Tensor) -> bool:
    return (
        like.dtype == torch.float32
        and like.device.type in ("cpu", "cuda")
        and not torch.are_deterministic_algorithms_enabled()
        and not (job.total == "frames" and torch.is_grad_enabled())
        and not (job.surface and job.surface.uv.requires_grad)
    )


@functools.cache
def _installed(language: str) -> bool:
    # Numba brings its own compiler, but Triton builds its launcher with the system's.
    has_compiler = language == "numba" or "CC" in os.environ or any(map(shutil.which, ("gcc", "clang")))
    return has_compiler and importlib.util.find_spec(language) is not None
