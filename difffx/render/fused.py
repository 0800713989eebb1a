"""The fast tier: a job as one generated kernel, with first-order gradients."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from difffx.compiler.hoist import animated_sources
from difffx.compiler.program import Program
from difffx.language.stages import Source
from difffx.render import portable
from difffx.render.job import Job
from difffx.render.kernels.launch import Launch, Runner, runner_for
from difffx.render.kernels.plan import Signature, plans
from difffx.render.shading import FRAME, SCREEN


def run(job: Job, language: str) -> Tensor:
    """Its passes must be programs."""
    feed, surface, tensors, numbers = job.feed, job.surface, dict[Source, Tensor](), dict[Source, list[float]]()
    fragment: Any = surface and surface.fragment
    soft_edges = surface is not None and surface.shape.edge_width > 0
    for source in _sources(job.pixel, fragment, soft_edges):
        if known := feed.numbers(source):
            numbers[source] = known
        else:
            tensors[source] = feed.get(source)
    signature = Signature(
        job.pixel,  # type: ignore[arg-type]
        tuple([(source, x.shape[2 if source.group in ("corner", "vertex") else 1]) for source, x in tensors.items()]),
        tuple([(source, len(known)) for source, known in numbers.items()]),
        animated_sources(feed.recipe.kind),
        bool(job.total),
        job.of_vertices,
        fragment,
        surface and surface.layering,
        soft_edges,
    )
    wanted = frozenset([source for source, x in tensors.items() if x.requires_grad] if torch.is_grad_enabled() else ())
    # A total's gradients come out of the same pass, which then never has to be repeated.
    first = plans(signature, wanted if job.total else frozenset())
    flat = [float(number) for known in numbers.values() for number in known]
    launch = Launch(first, job.frames, job.size, feed.like, tensors, flat, job.scale, surface and surface.shape)
    return _Fused.apply(job, runner_for(language), launch, signature, wanted, *tensors.values())


@functools.lru_cache(maxsize=256)
def _sources(pixel: Program, fragment: Program | None, soft_edges: bool) -> tuple[Source, ...]:
    read = [*pixel.reads, *(fragment.reads if fragment else ()), *(SCREEN, FRAME) * soft_edges]
    return tuple(source for source in dict.fromkeys(read) if source.group not in ("place", "carried"))


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        job: Job,
        runner: Runner,
        launch: Launch,
        signature: Signature,
        wanted: frozenset[Source],
        *tensors: Tensor,
    ) -> Tensor:
        launch.covered = runner.cover(launch.shape, job.size) if launch.shape else None
        result = launch.run(runner)
        # Saved, so that PyTorch raises if one is edited before the backward pass reads it.
        ctx.save_for_backward(launch.shape and launch.shape.faces, *tensors)
        ctx.state = job, runner, launch, signature, wanted
        if not job.total:
            return result
        ctx.sums, launch.covered = result, None
        return (result[-1, -1] if job.total == "all" else result[:-1, -1]).detach()  # a view could not be edited

    @staticmethod
    def backward(ctx: Any, seed: Tensor) -> tuple[Tensor | None, ...]:
        job, runner, launch, signature, wanted = ctx.state
        tensors = dict(zip(launch.tensors, ctx.saved_tensors[1:]))
        if is_differentiated(seed):
            gradients = portable_gradients(
                lambda views: portable.run(job._replace(feed=job.feed.replaced(views))),
                {source: tensors[source] for source in wanted},
                seed,
            )
        elif job.total:
            gradients = launch.gradients(ctx.sums, seed)
        else:
            launch = dataclasses.replace(launch, plans=plans(signature, wanted))
            gradients = launch.gradients(launch.run(runner, seed))
        return None, None, None, None, None, *[gradients.get(source) for source in tensors]


def is_differentiated(seed: Tensor) -> bool:
    """Whether a backward pass is itself differentiated or batched, which a kernel's cannot be."""
    return torch.is_grad_enabled() or not torch._C._has_storage(seed)


def portable_gradients(
    function: Callable[[dict[Source, Tensor]], Tensor], wanted: dict[Source, Tensor], seed: Tensor
) -> dict[Source, Tensor]:
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # One input may have been computed from another. Fresh views keep that path from being counted twice.
        views = {source: tensor.view_as(tensor) for source, tensor in wanted.items()}
        result = function(views)
    if not result.requires_grad:
        return {}
    found = torch.autograd.grad(result, list(views.values()), seed, create_graph=create_graph, allow_unused=True)
    return dict(zip(views, found))
