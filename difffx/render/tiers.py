"""The choice between the portable tier and the fused one."""

import functools
import importlib.util
import os
import shutil

import torch
from torch import Tensor
from torch.autograd import forward_ad

from difffx.compiler.program import Program
from difffx.render import fused, portable
from difffx.render.job import Job
from difffx.scene.options import Backend

# Below this many pixels, a job is over before a kernel could be loaded.
_WORTH_A_KERNEL = 2**20
# In scalar steps. Compiling takes about 20 s at 5,000, and grows faster than they do.
_LONGEST_KERNEL = 8000


def choose(backend: Backend, pixels: int, like: Tensor) -> str | None:
    """The language of the kernels, or None for the portable tier, which takes whatever they could not do as well."""
    if not is_eager() or backend == "portable" or (backend == "auto" and pixels < _WORTH_A_KERNEL):
        return None
    language = "triton" if backend == "triton" or like.is_cuda else "numba"
    supported = like.dtype == torch.float32 and like.device.type in ("cpu", "cuda")
    return language if supported and not torch.are_deterministic_algorithms_enabled() and _installed(language) else None


def run(job: Job, language: str | None) -> Tensor:
    """`(B, C, H, W)`, or the job's total."""
    code = job.surface.fragment if job.surface else job.pixel
    compiles = isinstance(code, Program) and len(code.steps) <= _LONGEST_KERNEL
    if language is None or not compiles or (job.total == "frames" and torch.is_grad_enabled()):
        return portable.run(job)
    return fused.run(job, language)


def is_eager() -> bool:
    """Whether tensors are plain values, and not being traced, batched or given tangents."""
    return (
        not torch.compiler.is_compiling()
        and not torch._C._are_functorch_transforms_active()
        and forward_ad._current_level < 0
    )


@functools.cache
def _installed(language: str) -> bool:
    # Numba brings its own compiler, but Triton builds its launcher with the system's.
    has_compiler = language == "numba" or "CC" in os.environ or any(map(shutil.which, ("gcc", "clang")))
    return has_compiler and importlib.util.find_spec(language) is not None
