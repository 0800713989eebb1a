"""The fast tier: a job as one generated kernel, with first-order gradients."""

from typing import Any

import torch
from torch import Tensor

from difffx.language.stages import Source
from difffx.render import portable
from difffx.render.job import Job
from difffx.render.kernels.launch import Launch, Runner, runner_for
from difffx.render.kernels.plan import Signature, plan, sources_of


def run(job: Job, language: str) -> Tensor:
    tensors = {source: job.feed.get(source) for source in sources_of(job)}
    wanted = frozenset(source for source, tensor in tensors.items() if tensor.requires_grad and torch.is_grad_enabled())
    return _Fused.apply(job, runner_for(language), Signature.of(job, tensors), wanted, *tensors.values())


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, job: Job, runner: Runner, signature: Signature, wanted: frozenset[Source], *tensors: Tensor
    ) -> Tensor:
        surface = job.surface
        covered = runner.cover(surface, job.size) if surface else None
        # A total's gradients come out of the same pass, which then never has to be repeated.
        result, gradients = Launch(plan(signature, wanted if job.total else frozenset()), job, covered).run(runner)
        # Saved, so that PyTorch raises if one is edited before the backward pass reads it.
        ctx.save_for_backward(surface.faces if surface else None, *tensors)
        ctx.state = job, runner, signature, wanted, gradients, None if job.total else covered
        return result

    @staticmethod
    def backward(ctx: Any, seed: Tensor) -> tuple[Tensor | None, ...]:
        job, runner, signature, wanted, gradients, covered = ctx.state
        tensors = dict(zip(dict(signature.widths), ctx.saved_tensors[1:]))
        if torch.is_grad_enabled() or not torch._C._has_storage(seed):
            gradients = _portable_gradients(job, {source: tensors[source] for source in wanted}, seed)
        elif job.total:
            gradients = {source: gradient * seed for source, gradient in gradients.items()}
        else:
            _, gradients = Launch(plan(signature, wanted), job, covered, seed).run(runner)
        return None, None, None, None, *(gradients.get(source) for source in tensors)


def _portable_gradients(job: Job, wanted: dict[Source, Tensor], seed: Tensor) -> dict[Source, Tensor]:
    """For a backward pass that is itself differentiated or batched."""
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # One input may have been computed from another. Fresh views keep that path from being counted twice.
        views = {source: tensor.view_as(tensor) for source, tensor in wanted.items()}
        result = portable.run(job._replace(feed=job.feed.replaced(views)))
    if not result.requires_grad:
        return {}
    found = torch.autograd.grad(result, list(views.values()), seed, create_graph=create_graph, allow_unused=True)
    return dict(zip(views, found))
