"""The buffers that a generated kernel reads and writes, in either language."""

import importlib
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from difffx.language.stages import Source
from difffx.render.job import Job, Surface
from difffx.render.kernels.plan import Plan


class Fragments(NamedTuple):
    """Pixel i of the flattened frames shows `face[start[i] : start[i + 1]]`, from near to far. Both are int32."""

    start: Tensor
    face: Tensor


class Runner(Protocol):
    """What `cpu.runner` and `cuda.runner` provide."""

    def rasterize(self, surface: Surface, size: tuple[int, int]) -> Fragments:
        """The same as `visibility.rasterize` finds."""

    def cover(self, surface: Surface, size: tuple[int, int]) -> Any:
        """Visibility, in the form that `execute` takes."""

    def copies(self, job: Job) -> tuple[int, int]:
        """How many copies of the sums, and of the scattered gradients, keep the writers out of each other's way."""

    def execute(self, plan: Plan, job: Job, tensors: dict[str, Tensor], covered: Any) -> None: ...


def runner_for(language: str) -> Runner:
    return importlib.import_module(f"difffx.render.kernels.{language}.runner")


def sizes(plan: Plan, job: Job, tensors: dict[str, Tensor]) -> dict[str, int]:
    """What a kernel needs to know of the shapes. Each tensor with frames has the index of its `last`."""
    found = {"height": job.size[0], "width": job.size[1]}
    found |= {f"{name}_last": len(tensor) - 1 for name, tensor in tensors.items()}
    for index in range(len(plan.textures)):
        found[f"height{index}"], found[f"width{index}"] = tensors[f"texture{index}"].shape[-2:]
    return found | ({"vertices": job.surface.screen.shape[1]} if job.surface else {})


@dataclass
class Launch:
    plan: Plan
    job: Job
    covered: Any
    seed: Tensor | None = None

    def run(self, runner: Runner) -> tuple[Tensor, dict[Source, Tensor]]:
        """The job's result, where the plan gives it, and the gradients that the plan wants."""
        plan, job, feed, frames = self.plan, self.job, self.job.feed, self.job.frames
        sum_copies, scatter_copies = runner.copies(job)
        columns = [feed.get(source).expand(frames, -1) for source, _ in plan.uniforms]
        uniforms = torch.cat(columns, 1) if columns else feed.like.new_zeros(frames, 0)
        sums = uniforms.new_zeros(sum_copies, frames, uniforms.shape[1] + 1, dtype=torch.float64)
        arguments = {"uniforms": uniforms, "sums": sums}
        direct: dict[Source, Tensor] = {}
        scattered: dict[Source, Tensor] = {}
        if self.seed is not None:
            arguments["seed"] = self.seed
        elif not plan.total:
            arguments["result"] = uniforms.new_empty(frames, plan.channels, *job.size)
        for kind, widths in (("image", plan.images), ("texture", plan.textures), ("corner", plan.corners)):
            for index, (source, _) in enumerate(widths):
                tensor = arguments[f"{kind}{index}"] = feed.get(source)
                if source in plan.wanted:
                    copies = () if kind == "image" else (scatter_copies,)
                    gradient = arguments[f"{kind}{index}_gradient"] = uniforms.new_zeros(*copies, *tensor.shape)
                    (scattered if copies else direct)[source] = gradient
        arguments |= {"faces": job.surface.faces} if job.surface else {}
        runner.execute(
            plan, job, {key: tensor.detach().contiguous() for key, tensor in arguments.items()}, self.covered
        )

        gradients = direct | {source: copies.sum(0) for source, copies in scattered.items()}
        result = arguments.get("result")
        if result is None:
            *columns, total = sums.sum(0).float().split([width for _, width in plan.uniforms] + [1], 1)
            for (source, _), column in zip(plan.uniforms, columns):
                if source in plan.wanted:
                    gradients[source] = column.sum_to_size(feed.get(source).shape)
            result = total.sum() if job.total == "all" else total[:, 0]
        return result, gradients
