"""The launch of generated kernels."""

import ctypes
import functools
import math

import torch
from torch import Tensor

from difffx.render.kernels.cpu.coverage import cover
from difffx.render.kernels.cpu.layers import recalled
from difffx.render.kernels.cpu.loops import BAND, written
from difffx.render.kernels.cpu.machine import Compiled, Processor, compiled, this_processor
from difffx.render.kernels.cpu.texels import PACKET
from difffx.render.kernels.cpu.threads import workers_for
from difffx.render.kernels.launch import Launch
from difffx.render.kernels.plan import Plan
from difffx.render.kernels.standing import columnar, standing

__all__ = ["copies", "cover", "execute"]

_TYPES = {"sums": torch.float64, "faces": torch.int64}
_WORTH_A_COPY = 8  # pixels drawn for each texel


def copies(launch: Launch) -> tuple[int, int]:
    workers = workers_for(launch.frames * math.prod(launch.size))
    return workers, workers


def execute(plan: Plan, launch: Launch, tensors: dict[str, Tensor]) -> None:
    (kernel, saved), (height, width), frames = _kernel(plan, this_processor()), launch.size, launch.frames
    assert all(x.is_cpu and x.dtype == _TYPES.get(name, torch.float32) for name, x in tensors.items())  # it sees bytes
    # No worker may add to another's pixels. Otherwise frames are shared out only where there are too few rows.
    has_own_frames = not any(source in plan.wanted and len(launch.tensors[source]) == 1 for source, _ in plan.images)
    workers = copies(launch)[0] if has_own_frames or not plan.listed else 1
    by_frames = plan.listed or (height < BAND * workers and has_own_frames)
    values = (ctypes.c_float * (len(launch.numbers) + 1))(*launch.numbers, launch.scale)
    numbers, tensors = launch.sizes(tensors) | {"numbers": ctypes.addressof(values)}, dict(tensors)
    for index, (_, channels) in enumerate(plan.textures):
        texture = tensors[f"texture{index}"]
        most = min(frames * height * width / _WORTH_A_COPY, 2**31 / channels)  # lanes count in 32 bits
        texels = texture.numel() // channels
        has_copy = channels > 1 and len(texture) < texels < most and not plan.listed
        tensors[f"interleaved{index}"] = _interleaved(texture) if has_copy else texture
        numbers[f"has_copy{index}"] = has_copy
    # Each worker has its own of these. Memory that no layer reaches is never touched.
    own = {name: x for name, x in tensors.items() if name == "sums" or ("_gradient" in name and "image" not in name)}
    vectors = math.ceil(width / kernel.width)
    if launch.covered:
        layers, tensors = launch.covered.most["longest" if plan.listed else "deepest"], tensors | launch.covered.tables
        own["stacks"] = _room(workers, 2 * layers + 3, vectors, kernel.width)
    own["scratch"] = _room(workers, layers if launch.covered else (BAND + 1) * vectors, saved, kernel.width)
    numbers |= {name: tensor.data_ptr() for name, tensor in tensors.items()}

    def arguments(worker: int) -> dict[str, int]:
        first, end = (frames * (worker + n) // workers for n in (0, 1)) if by_frames else (0, frames)
        part = {"first_row": 0 if by_frames else worker * BAND, "row_stride": BAND * (1 if by_frames else workers)}
        part |= {name: x.data_ptr() + worker * x.stride(0) * x.itemsize for name, x in own.items()}
        return numbers | part | {"first_frame": first, "end_frame": end}

    kernel(map(arguments, range(workers)))


@functools.lru_cache(maxsize=256)
def _kernel(plan: Plan, processor: Processor) -> tuple[Compiled, int]:
    """With the vectors of its scratch: for each layer of the deepest pixel on a mesh, or else for each in a band."""
    programs = [(each.steps, each.outputs) for each in (plan.pixel, plan.layer, plan.pullback) if each]
    tables = plan.tabled, plan.numbers, plan.images, plan.textures, plan.corners
    key = programs, tables, sorted(plan.wanted), sorted(plan.animated), plan.start, plan.total, plan.interleaved
    kernel = compiled(key, processor, lambda: written(plan, processor.features))
    return kernel, max(map(len, (standing(plan, across_rows=True), columnar(plan), recalled(plan))))


def _room(*shape: int) -> Tensor:
    return torch.empty(shape, dtype=torch.float32, device="cpu")


def _interleaved(texture: Tensor) -> Tensor:
    """With room after it for the end of a packet."""
    copy, last = _room(texture.numel() + PACKET), texture.movedim(1, -1)
    copy[:-PACKET].view(last.shape).copy_(last)
    return copy
