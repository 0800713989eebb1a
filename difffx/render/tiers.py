"""The choice between the portable tier and the fused one."""

import functools
import importlib
import math
import warnings

import torch
from torch import Tensor
from torch.autograd import forward_ad

from difffx.compiler.program import Program
from difffx.render import fused, portable
from difffx.render.job import Job
from difffx.scene.options import Backend

# In pixels. Below the first, a job is over before its kernel could be compiled. A step of a loop has many to share that
# with, unless its arithmetic is less than the handling of its arguments. On a GPU, that is less than the portable
# tier's launches at any size.
_WORTH_A_KERNEL, _WORTH_A_KERNEL_IN_A_LOOP = 2**20, 2**15
_TRIANGLE = 4  # pixels: on the portable tier, one takes the memory of so many
# In scalar steps. Compiling grows faster than they do.
_LONGEST_KERNEL = {"cpu": 24_000, "cuda": 8000}
# Steps times pixels, which the portable tier keeps for its gradients. Past this, a CPU compiles however long it takes.
_MOST_KEPT = 2**29


def choose(backend: Backend, like: Tensor, pixels: int, triangles: int = 0, *, in_a_loop: bool) -> str | None:
    """The language of the kernels, or None for the portable tier, which takes whatever they could not do as well."""
    least = _WORTH_A_KERNEL if not in_a_loop else 0 if like.is_cuda else _WORTH_A_KERNEL_IN_A_LOOP
    is_small = pixels + _TRIANGLE * triangles < least
    if not is_eager() or backend == "portable" or (backend == "auto" and is_small):
        return None
    if like.dtype != torch.float32 or not (like.is_cpu or like.is_cuda):
        return None
    if like.is_cpu and backend != "triton":
        return "cpu"
    # Atomic sums come in no fixed order.
    return "cuda" if not torch.are_deterministic_algorithms_enabled() and _triton_works(like.device) else None


def for_curves(backend: Backend, like: Tensor) -> str | None:
    """The language in which they are played. They are too small to count on a CPU, unless kernels are asked for."""
    return choose(backend, like, 0, in_a_loop=torch.is_grad_enabled())


def run(job: Job, language: str | None) -> Tensor:
    """`(B, C, H, W)`, or the job's total."""
    if language is None or not _compiles(job, language) or (job.total == "frames" and torch.is_grad_enabled()):
        return portable.run(job)
    return fused.run(job, language)


def _compiles(job: Job, language: str) -> bool:
    code = job.surface.fragment if job.surface else job.pixel
    if not isinstance(code, Program):
        return False
    would_not_fit = torch.is_grad_enabled() and len(code.steps) * job.frames * math.prod(job.size) > _MOST_KEPT
    return len(code.steps) <= _LONGEST_KERNEL[language] or (would_not_fit and language == "cpu")


def is_eager() -> bool:
    """Whether tensors are plain values, and not being traced, batched or given tangents."""
    return (
        not torch.compiler.is_compiling()
        and not torch._C._are_functorch_transforms_active()
        and forward_ad._current_level < 0
    )


@functools.cache
def _triton_works(device: torch.device) -> bool:
    try:
        importlib.import_module("difffx.render.kernels.cuda.probe").launch(device)
    except Exception as error:  # each cause has its own kind: no package, no C compiler, no Python.h, an old card
        cause = (str(error).strip() or repr(error)).splitlines()[0]
        warnings.warn(
            f"Triton does not work on {device} ({cause}), so difffx draws in plain PyTorch, which is slower",
            stacklevel=1,
        )
        return False
    return True
