"""The fast tier: a job as one generated kernel, with first-order gradients."""

import dataclasses
import importlib
from typing import Any

import torch
from torch import Tensor

from difffx.render import portable
from difffx.render.job import Job
from difffx.render.kernels.launch import Fragments, Launch, Runner
from difffx.render.kernels.plan import SCREEN, Signature, plan
from difffx.render.triangles import check_faces


def run(job: Job, language: str) -> Tensor:
    runner: Any = importlib.import_module(f"difffx.render.kernels.with_{language}")
    signature = Signature.of(job)
    used = plan(signature).reads
    tensors = {name: tensor for name, tensor in _tensors(job).items() if name in used}
    wanted = frozenset(name for name, tensor in tensors.items() if tensor.requires_grad and torch.is_grad_enabled())
    return _Fused.apply(job, runner, signature, tuple(tensors), wanted, *tensors.values())


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        job: Job,
        runner: Runner,
        signature: Signature,
        names: tuple[str, ...],
        wanted: frozenset[str],
        *tensors: Tensor,
    ) -> Tensor:
        fragments: Fragments | None = None
        if surface := job.surface:
            check_faces(surface.faces, surface.screen.shape[1])
            fragments = runner.rasterize(surface, job.size)
        # A total's gradients come out of the same pass, which then never has to be repeated.
        result, gradients = Launch(plan(signature, wanted if job.total else frozenset()), job, fragments).run(runner)
        ctx.save_for_backward(*tensors)
        ctx.state = job, runner, signature, names, wanted, gradients, None if job.total else fragments
        return result

    @staticmethod
    def backward(ctx: Any, seed: Tensor) -> tuple[Tensor | None, ...]:
        job, runner, signature, names, wanted, gradients, fragments = ctx.state
        tensors = dict(zip(names, ctx.saved_tensors))
        if torch.is_grad_enabled() or not torch._C._has_storage(seed):
            gradients = _portable_gradients(job, {name: tensors[name] for name in wanted}, seed)
        elif job.total:
            gradients = {name: gradient * seed for name, gradient in gradients.items()}
        else:
            _, gradients = Launch(plan(signature, wanted), job, fragments, seed).run(runner)
        return None, None, None, None, None, *(gradients.get(name) for name in names)


def _portable_gradients(job: Job, wanted: dict[str, Tensor], seed: Tensor) -> dict[str, Tensor]:
    """For a backward pass that is itself differentiated or batched."""
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # One input may have been computed from another. Fresh views keep that path from being counted twice.
        views = {name: tensor.view_as(tensor) for name, tensor in wanted.items()}
        uniforms, images, textures = (
            {name: views.get(name, tensor) for name, tensor in group.items()}
            for group in (job.uniforms, job.images, job.textures)
        )
        surface = job.surface and dataclasses.replace(job.surface, screen=views.get(SCREEN, job.surface.screen))
        result = portable.run(
            dataclasses.replace(job, uniforms=uniforms, images=images, textures=textures, surface=surface)
        )
    if not result.requires_grad:
        return {}
    found = torch.autograd.grad(result, list(views.values()), seed, create_graph=create_graph, allow_unused=True)
    return dict(zip(views, found))


def _tensors(job: Job) -> dict[str, Tensor]:
    return job.uniforms | job.images | job.textures | ({SCREEN: job.surface.screen} if job.surface else {})
