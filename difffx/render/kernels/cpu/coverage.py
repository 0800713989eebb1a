"""The launch of visibility on a CPU. Workers take turns at the frames."""

import functools
import math

import torch
from torch import Tensor

from difffx.render.job import Shape
from difffx.render.kernels.cpu import raster
from difffx.render.kernels.cpu.machine import Compiled, Processor, compiled, this_processor
from difffx.render.kernels.cpu.threads import workers_for
from difffx.render.kernels.visibility.room import EDGE_TABLES, Covered, length_of, numbers_of, with_room
from difffx.render.kernels.visibility.workspace import DTYPES, TABLES

_TRIANGLE = 16  # pixels: what setting one up costs
_TABLES = ("tally", "vertices", "start", "keys", "found_spans", "found_depths", "spans", "depths", "rows")
_KEPT = ("tally", "spans", "depths", "rows", "points", "entries")  # a worker uses each of the others for all its frames


def cover(shape: Shape, size: tuple[int, int]) -> Covered:
    screen, faces = shape.screen.detach().contiguous(), shape.faces.contiguous()
    frames, soft = len(screen), shape.edge_width > 0
    kernel = _kernel(this_processor(), "double" if screen.dtype == torch.float64 else "float", soft)
    workers = min(workers_for(frames * (math.prod(size) + _TRIANGLE * len(faces))), frames)

    def attempt(sizes: dict[str, int]) -> dict[str, Tensor]:
        def table(name: str) -> Tensor:
            length = length_of(name, sizes) + (name == "start")
            return screen.new_empty(frames if name in _KEPT else workers, length, dtype=DTYPES[TABLES[name].kind])

        tables = {name: table(name) for name in (*_TABLES, *EDGE_TABLES * soft)}
        kept = {name: tables.pop(name) for name in _KEPT if name in tables}
        numbers = numbers_of(shape, sizes) | {"frames": frames, "workers": workers}
        numbers |= {f"{name}_stride": 0 for name in (*tables, "faces")} | {"faces": faces.data_ptr()}
        for name, tensor in (kept | {"screen": screen}).items():
            numbers |= {name: tensor.data_ptr(), f"{name}_stride": tensor[0].numel()}
        kernel(
            numbers | {name: x[worker].data_ptr() for name, x in tables.items()} | {"first_frame": worker}
            for worker in range(workers)
        )
        return kept

    return with_room(shape, size, attempt)


@functools.cache
def _kernel(processor: Processor, precision: str, soft: bool) -> Compiled:
    return compiled(
        ("visibility", precision, soft), processor, lambda: raster.written(processor.features, precision, soft)
    )
