"""The general tier: a job in plain PyTorch, on any device, under any transform and to any order of derivative."""

from collections.abc import Sequence

import torch
from torch import Tensor

from difffx.language.stages import Source
from difffx.language.vec import Vec
from difffx.render.composite import add_to, gather
from difffx.render.edges import soften
from difffx.render.job import Job, Surface
from difffx.render.passes import at_corners, at_points, centres, run_pass
from difffx.render.pipeline import LAYERED
from difffx.render.shading import PLACE
from difffx.render.visibility import rasterize


def run(job: Job) -> Tensor:
    (height, width), feed = job.size, job.feed
    layered = job.surface and _draw_surface(job, job.surface).reshape(-1, job.frames, height, width)

    def planes(source: Source) -> Sequence[Tensor]:
        if source == PLACE:
            columns, rows = (
                torch.arange(n, dtype=feed.like.dtype, device=feed.like.device) + 0.5 for n in (width, height)
            )
            return columns[None, None, :], rows[None, :, None]
        if source == LAYERED:
            return layered.unbind(0)  # type: ignore[union-attr]
        if source.group == "vertex":
            return feed.get(source)[:, None].unbind(-1)
        return (feed.get(source) if source.group == "image" else feed.get(source)[..., None, None]).unbind(1)

    channels = [c.expand(job.frames, height, width) for c in run_pass(job.pixel, feed, planes).values()]
    if job.total:
        return (channels[0].sum() if job.total == "all" else channels[0].sum((1, 2))) * job.scale
    return torch.stack(channels, -1)[:, 0] if job.of_vertices else torch.stack(channels, 1)


def _draw_surface(job: Job, surface: Surface) -> Tensor:
    (height, width), feed, shape = job.size, job.feed, surface.shape
    pixel, face, layer, deepest = rasterize(
        shape.screen.detach(), shape.faces, height, width, shape.near, shape.far, shape.cull
    )
    vertices = gather(shape.faces.T, face)

    def planes(source: Source) -> Sequence[Tensor]:
        return centres(feed, pixel) if source == PLACE else Vec(*at_corners(feed, source, pixel, vertices)).channels

    shown = surface.layering.shown(at_points(surface.fragment, feed, pixel, planes), layer, deepest)
    image = add_to(shown.new_zeros(shown.shape[0], job.frames * height * width), pixel, shown)
    return soften(image, feed, surface) if shape.edge_width > 0 else image
