"""The buffers that a generated kernel reads and writes, in either language."""

import functools
import importlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

import torch
from torch import Tensor

from difffx.language.stages import Source
from difffx.render.job import Shape
from difffx.render.kernels.plan import Plan

if TYPE_CHECKING:
    from difffx.render.kernels.visibility.room import Covered


class Runner(Protocol):
    """What `cpu.runner` and `cuda.runner` provide."""

    def cover(self, shape: Shape, size: tuple[int, int]) -> Covered: ...

    def copies(self, launch: Launch) -> tuple[int, int]:
        """How many copies of the sums, and of the scattered gradients, keep the writers out of each other's way."""

    def execute(self, plan: Plan, launch: Launch, tensors: dict[str, Tensor]) -> None: ...


@functools.cache
def runner_for(language: str) -> Runner:
    return importlib.import_module(f"difffx.render.kernels.{language}.runner")


@dataclass
class Launch:
    """It runs where `like` is. `numbers` are the channels of the plans' own, and sums are multiplied by `scale`."""

    plans: tuple[Plan, ...]
    frames: int
    size: tuple[int, int]
    like: Tensor
    tensors: Mapping[Source, Tensor]
    numbers: list[float]
    scale: float = 1.0
    shape: Shape | None = None
    covered: Covered | None = None
    _scattered: dict[Source, Tensor] = field(default_factory=dict, init=False)

    def run(self, runner: Runner, seed: Tensor | None = None) -> Tensor:
        """The frames; or else the sums over all frames, in a row below those of each where they may be needed."""
        plan, frames, like = self.plans[0], self.frames, self.like
        sum_copies, scatter_copies = runner.copies(self)
        arguments = {"faces": self.shape.faces} if self.shape else {}
        if plan.tabled:
            arguments["uniforms"] = torch.cat([self.tensors[source].expand(frames, -1) for source, _ in plan.tabled], 1)
        if seed is None and not plan.total:
            shape = (self.size[1], plan.channels) if plan.interleaved else (plan.channels, *self.size)
            arguments["result"] = like.new_empty(frames, *shape)
        else:
            arguments["sums"] = like.new_zeros(sum_copies, frames, len(plan.sums), dtype=torch.float64)
            arguments |= {} if seed is None else {"seed": seed}
        for kind, widths in (("image", plan.images), ("texture", plan.textures), ("corner", plan.corners)):
            for index, (source, _) in enumerate(widths):
                tensor = arguments[f"{kind}{index}"] = self.tensors[source]
                if source in plan.wanted:
                    gradient = like.new_zeros(1 if kind == "image" else scatter_copies, *tensor.shape)
                    arguments[f"{kind}{index}_gradient"] = self._scattered[source] = gradient
        arguments = {name: tensor.contiguous() for name, tensor in arguments.items()}
        for each in self.plans:
            runner.execute(each, self, arguments)

        if "result" in arguments:
            return arguments["result"]
        self._scattered = {source: x[0] if len(x) == 1 else x.sum(0) for source, x in self._scattered.items()}
        if plan.wanted and all(len(self.tensors[source]) == 1 for source, _ in plan.tabled if source in plan.wanted):
            return arguments["sums"].sum((0, 1), dtype=like.dtype)[None]
        sums = like.new_empty(frames + 1, len(plan.sums))
        torch.sum(torch.sum(arguments["sums"], 0, dtype=sums.dtype, out=sums[:-1]), 0, out=sums[-1])
        return sums

    def gradients(self, sums: Tensor, seed: Tensor | None = None) -> dict[Source, Tensor]:
        """Of the wanted tensors, once it has run. Those of a total are multiplied by its `seed`."""
        found, first = dict(self._scattered), 0
        if seed is not None:
            found = dict(zip(found, torch._foreach_mul([*found.values()], seed * self.scale) if found else ()))
            sums = sums * seed if sums.shape[1] > 1 else sums
        for source, width in self.plans[0].tabled:
            if source in self.plans[0].wanted:
                rows = slice(-1) if len(self.tensors[source]) > 1 else slice(-1, None)
                found[source], first = sums[rows, first : first + width], first + width
        return found

    def sizes(self, tensors: dict[str, Tensor]) -> dict[str, int]:
        """What a kernel needs to know of the shapes. Each tensor with frames has the index of its `last`."""
        found = {"height": self.size[0], "width": self.size[1]}
        found |= {f"{name}_last": tensor.shape[0] - 1 for name, tensor in tensors.items()}
        for index in range(len(self.plans[0].textures)):
            found[f"height{index}"], found[f"width{index}"] = tensors[f"texture{index}"].shape[-2:]
        if self.shape and self.covered:
            found |= {f"{name}_stride": table.stride(0) for name, table in self.covered.tables.items()}
            found["vertices"] = self.shape.screen.shape[1]
        return found
