"""Soft geometric edges, which give the motion of a silhouette a gradient.

Where a silhouette crosses a row or column of pixels, the image steps by the difference that the surface makes
there. That step is replaced by a ramp around the exact crossing, which moves with the vertices.
"""

import math

import torch
from torch import Tensor

from difffx.core.vec import Vec, dot
from difffx.render.composite import add_to, transmittance
from difffx.render.job import Job, Surface
from difffx.render.portable import shade, shade_fragments
from difffx.render.silhouettes import Crossings, find_crossings


def soften(image: Tensor, job: Job, surface: Surface, ramp_width: float) -> Tensor:
    """`image` is the job's `(B, 4, H, W)` frames, from either tier."""
    height, width = job.size
    found = find_crossings(
        surface.screen.detach(), surface.faces, height, width, surface.near, surface.far, surface.cull
    )
    crossings, (owner, face, layer, in_front, deepest) = Crossings(*found[:8]), found[8:]
    real, in_row, outside = crossings.outside >= 0, crossings.in_row > 0, crossings.outside.clamp_min(0)
    frame, row, column = outside // (height * width), outside // width % height, outside % width
    position, uv, squareness = _on_edges(surface, crossings, frame, torch.where(in_row, row, column) + 0.5)

    behind_edges = shade_fragments(job, surface, outside[owner], face)
    shown = behind_edges * transmittance(behind_edges[3], layer, deepest)
    colour = shade(job, surface, frame, uv, 0 * uv, 0 * uv)
    colour = torch.where(crossings.sheets > 1, colour * (2 - colour[3]), colour)
    whole, front = (add_to(torch.zeros_like(colour), owner, part) for part in (shown, shown * (in_front > 0)))
    # Where silhouettes run together, the inner one does not meet the outside pixel's colour but the outer surface.
    earlier, follows = crossings.earlier, crossings.earlier >= 0
    whole = whole + torch.where(follows, _jump(colour, front, whole)[:, earlier], 0.0)
    front = front + torch.where(follows & (crossings.earlier_is_nearer > 0), (1 - front[3]) * colour[:, earlier], 0.0)

    reach = math.ceil(ramp_width / 2)
    steps = torch.arange(1 - reach, reach + 1, device=image.device)[:, None]
    at = torch.where(in_row, column, row) + steps * crossings.inward
    coverage = ((at + 0.5 - position) * crossings.inward / ramp_width + 0.5).clamp(0, 1)
    change = (_jump(colour, front, whole) * squareness)[:, None] * (coverage - (steps > 0).to(image.dtype))
    pixel = (outside + steps * crossings.inward * torch.where(in_row, 1, width)) % (height * width)
    index = (frame * 4 + torch.arange(4, device=image.device)[:, None, None]) * (height * width) + pixel
    within = real & (at >= 0) & (at < torch.where(in_row, width, height))
    return add_to(image.flatten(), torch.where(within, index, -1).flatten(), change.flatten()).view(image.shape)


def _on_edges(surface: Surface, crossings: Crossings, frame: Tensor, line: Tensor) -> tuple[Tensor, Vec, Tensor]:
    """Where along its row or column each edge crosses it, the uv there, and how squarely it crosses.

    An edge's squareness to the rows and to the columns sums to 1, so between them they move it just once.
    """
    in_row = crossings.in_row > 0
    first, second = (Vec(*surface.screen[frame, end].unbind(1)) for end in (crossings.first, crossings.second))
    before, after = (torch.where(in_row, end.y, end.x) - line * end.z for end in (first, second))
    share = (before / torch.where((before - after).abs() > 1e-9, before - after, 1.0)).clamp(0, 1)
    point = first + (second - first) * share
    uv = torch.lerp(surface.uv[crossings.first], surface.uv[crossings.second], share[:, None])
    run = first.xy * second.z - second.xy * first.z
    squareness = torch.where(in_row, run.y, run.x).square() / dot(run, run).clamp_min(1e-12)
    position = torch.where(in_row, point.x, point.y) / torch.where(crossings.outside >= 0, point.z, 1.0)
    return position, Vec(*uv.unbind(1)), squareness


def _jump(colour: Tensor, front: Tensor, whole: Tensor) -> Tensor:
    """How a pixel's `whole` colour changes when a fragment slips in behind the `front` part of its stack."""
    return (1 - front[3]) * colour - colour[3] * (whole - front)
