"""The launch of generated kernels."""

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from difffx.render.job import Job, Surface
from difffx.render.kernels.cpu.loops import BAND
from difffx.render.kernels.cpu.machine import compiled, this_processor
from difffx.render.kernels.cpu.texels import PACKET
from difffx.render.kernels.cpu.threads import in_parallel, workers_for
from difffx.render.kernels.launch import Fragments, sizes
from difffx.render.kernels.plan import Plan

if TYPE_CHECKING:
    from difffx.render.kernels.cpu.coverage import Spans

_TYPES = {"sums": torch.float64, "faces": torch.int64}
_WORTH_A_COPY = 8  # pixels drawn for each texel


def cover(surface: Surface, size: tuple[int, int]) -> "Spans":
    from difffx.render.kernels.cpu.coverage import Spans  # a flat effect has no need of Numba, which is slow to import

    return Spans(surface, size)


def rasterize(surface: Surface, size: tuple[int, int]) -> Fragments:
    return cover(surface, size).fragments()


def copies(job: Job) -> tuple[int, int]:
    workers = workers_for(job.frames * math.prod(job.size))
    return workers, workers


def execute(plan: Plan, job: Job, tensors: dict[str, Tensor], covered: "Spans | None") -> None:
    kernel, workers, (height, width) = compiled(plan, this_processor()), len(tensors["sums"]), job.size
    assert all(x.is_cpu and x.dtype == _TYPES.get(name, torch.float32) for name, x in tensors.items())  # it sees bytes
    numbers, vectors = sizes(plan, job, tensors), math.ceil(width / kernel.width)
    for index, (_, channels) in enumerate(plan.textures):
        texture = tensors[f"texture{index}"]
        most = min(job.frames * height * width / _WORTH_A_COPY, 2**31 / channels)  # lanes count in 32 bits
        has_copy = channels > 1 and 1 < texture[0, 0].numel() <= texture[:, 0].numel() < most
        tensors[f"interleaved{index}"] = _interleaved(texture) if has_copy else texture
        numbers[f"has_copy{index}"] = has_copy
    # Each worker has its own of these. Memory that no layer reaches is never touched.
    own = {name: tensor for name, tensor in tensors.items() if name.endswith("_gradient") and "image" not in name}
    own |= {"sums": tensors["sums"]}
    own["scratch"] = _room(workers, covered.deepest if covered else BAND * vectors, kernel.saved, kernel.width)
    if covered:
        tensors["rows"] = torch.from_numpy(covered.addresses())
        own["stacks"] = _room(workers, 2 * covered.deepest + 3, vectors, kernel.width)
    numbers |= {name: tensor.data_ptr() for name, tensor in tensors.items()}
    # Frames are shared out only where there are too few rows, and no worker would add to another's pixels.
    by_frames = height < BAND * workers and not any(source in plan.wanted for source, _ in plan.images)

    def work(worker: int) -> None:
        first, end = (job.frames * (worker + n) // workers for n in (0, 1)) if by_frames else (0, job.frames)
        part = {"first_row": 0 if by_frames else worker * BAND, "row_stride": BAND * (1 if by_frames else workers)}
        part |= {name: x.data_ptr() + worker * x.stride(0) * x.itemsize for name, x in own.items()}
        kernel(numbers | part | {"first_frame": first, "end_frame": end})

    in_parallel(work, workers)


def _room(*shape: int) -> Tensor:
    return torch.empty(shape, dtype=torch.float32, device="cpu")


def _interleaved(texture: Tensor) -> Tensor:
    """With room after it for the end of a packet."""
    copy, last = _room(texture.numel() + PACKET), texture.movedim(1, -1)
    copy[:-PACKET].view(last.shape).copy_(last)
    return copy
