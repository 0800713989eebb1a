"""The buffers that a generated kernel reads and writes, in either language."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from difffx.render.job import Job, Surface
from difffx.render.kernels.plan import SCREEN, Plan


class Fragments(NamedTuple):
    """Pixel i of the flattened frames shows `face[start[i] : start[i + 1]]`, from near to far. Both are int32."""

    start: Tensor
    face: Tensor


class Runner(Protocol):
    """What `with_numba` and `with_triton` provide."""

    def rasterize(self, surface: Surface, size: tuple[int, int]) -> Fragments: ...

    def copies(self, job: Job) -> tuple[int, int]:
        """How many copies of the sums, and of the scattered gradients, keep the writers out of each other's way."""

    def execute(self, plan: Plan, job: Job, arguments: dict[str, Tensor]) -> None: ...


@dataclass
class Launch:
    plan: Plan
    job: Job
    fragments: Fragments | None
    seed: Tensor | None = None

    def run(self, runner: Runner) -> tuple[Tensor, dict[str, Tensor]]:
        """The job's result, where the plan gives it, and the gradients that the plan wants."""
        plan, job, frames = self.plan, self.job, self.job.frames
        sum_copies, scatter_copies = runner.copies(job)
        uniforms = torch.cat([job.uniforms[name].expand(frames, -1) for name, _ in plan.uniforms], 1)
        sums = uniforms.new_zeros(sum_copies, frames, uniforms.shape[1] + 1, dtype=torch.float64)
        arguments, direct, scattered = {"uniforms": uniforms, "sums": sums}, {}, {}
        if self.seed is not None:
            arguments["seed"] = self.seed
        elif not plan.total:
            arguments["result"] = uniforms.new_empty(frames, plan.channels, *job.size)
        for index, (name, _) in enumerate(plan.images):
            arguments[f"image{index}"] = job.images[name]
            if name in plan.wanted:
                arguments[f"image{index}_gradient"] = direct[name] = uniforms.new_zeros(job.images[name].shape)
        tables = [(f"texture{index}", name, job.textures[name]) for index, (name, _) in enumerate(plan.textures)]
        if job.surface and self.fragments:
            tables.append(("screen", SCREEN, job.surface.screen))
            arguments |= {"uv": job.surface.uv, "faces": job.surface.faces, **self.fragments._asdict()}
        for key, name, table in tables:
            arguments[key] = table
            if name in plan.wanted:
                arguments[f"{key}_gradient"] = scattered[name] = uniforms.new_zeros(scatter_copies, *table.shape)
        runner.execute(plan, job, {key: tensor.detach().contiguous() for key, tensor in arguments.items()})

        gradients = direct | {name: copies.sum(0) for name, copies in scattered.items()}
        *columns, total = sums.sum(0).float().split([width for _, width in plan.uniforms] + [1], 1)
        for (name, _), column in zip(plan.uniforms, columns):
            if name in plan.wanted:
                gradients[name] = column.sum_to_size(job.uniforms[name].shape)
        return arguments.get("result", total.sum() if job.total == "all" else total[:, 0]), gradients
