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

# In pixels. Below the first, a job is over before its kernel could be compiled. A step of a loop has many to share that
# with, unless its arithmetic is less than the handling of its arguments.
_WORTH_A_KERNEL, _WORTH_A_KERNEL_IN_A_LOOP = 2**20, 2**15
_TRIANGLE = 4  # pixels: on the portable tier, one takes the memory of so many
# In scalar steps. Compiling grows faster than they do.
_LONGEST_KERNEL = {"cpu": 24_000, "cuda": 8000}


def choose(backend: Backend, like: Tensor, pixels: int, triangles: int = 0, *, in_a_loop: bool) -> str | None:
    """The language of the kernels, or None for the portable tier, which takes whatever they could not do as well."""
    is_small = pixels + _TRIANGLE * triangles < (_WORTH_A_KERNEL_IN_A_LOOP if in_a_loop else _WORTH_A_KERNEL)
    if not is_eager() or backend == "portable" or (backend == "auto" and is_small):
        return None
    language = "cuda" if backend == "triton" or like.is_cuda else "cpu"
    supported = like.dtype == torch.float32 and like.device.type in ("cpu", "cuda")
    return language if supported and not torch.are_deterministic_algorithms_enabled() and _installed(language) else None


def run(job: Job, language: str | None) -> Tensor:
    """`(B, C, H, W)`, or the job's total."""
    code = job.surface.fragment if job.surface else job.pixel
    compiles = language and isinstance(code, Program) and len(code.steps) <= _LONGEST_KERNEL[language]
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
    # Triton builds its launcher with the system's compiler.
    has_compiler = "CC" in os.environ or any(map(shutil.which, ("gcc", "clang")))
    return language == "cpu" or (has_compiler and importlib.util.find_spec("triton") is not None)
