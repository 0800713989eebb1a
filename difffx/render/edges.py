"""Soft geometric edges, which give a gradient to the motion of silhouettes, and of lines where surfaces intersect.

Where such an edge crosses a row or column of pixels, the image steps by the difference that it makes there. That
step is replaced by a ramp around the exact crossing, which moves with the vertices. Only those pixels are worked on.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from difffx.language.intrinsics import at_least, at_most, dot, saturate
from difffx.language.stages import Source
from difffx.language.vec import Vec
from difffx.render.composite import add_to, gather, per_channel
from difffx.render.crossings import Ramps, find_crossings
from difffx.render.job import Feed, Job, Surface
from difffx.render.portable import at_points, at_vertices, centres, shade_fragments
from difffx.render.shading import PLACE, SCREEN, cross, from_pixel

_TINY = 1e-12


class _Steps(NamedTuple):
    """For each edge: how the colour jumps across it, how far inward from its outside pixel's centre, and how squarely.

    An edge's squareness to the rows and to the columns sums to 1, so between them they move it just once.
    """

    jump: Tensor
    distance: Tensor
    squareness: Tensor
    colour: Tensor  # of what the edge brings in


def soften(image: Tensor, job: Job, surface: Surface, language: str | None) -> Tensor:
    """`image` is the job's `(B, C, H, W)` frames, from either tier."""
    touched, _, soft = _softened(job.feed, surface, language)
    channels, area = image.shape[1], job.size[0] * job.size[1]
    index = (touched // area * channels + torch.arange(channels, device=image.device)[:, None]) * area + touched % area
    padded = torch.cat([image.flatten(), image.new_zeros(1)])  # with a place for the padding to go
    return padded.scatter(0, torch.where(touched >= 0, index, image.numel()).flatten(), soft.flatten())[:-1].view(
        image.shape
    )


def change_of_total(job: Job, surface: Surface, language: str | None) -> Tensor:
    """What soft edges add to a job's total."""
    touched, hard, soft = _softened(job.feed, surface, language)

    def total(colour: Tensor) -> Tensor:
        return at_points(job.pixel, job.feed, touched, lambda _: colour.unbind(0))[0]

    before, after = total(hard), total(soft)
    changes = add_to(hard.new_zeros(job.frames), touched // (job.size[0] * job.size[1]), after - before)
    return changes.sum() if job.total == "all" else changes


def _softened(feed: Feed, surface: Surface, language: str | None) -> tuple[Tensor, Tensor, Tensor]:
    """The pixels that change, with their `(C, N)` colours under hard edges and under soft ones."""
    width = feed.options.edge_softness * feed.options.supersample
    found = find_crossings(surface, feed.size, math.ceil(width / 2), language)
    fragments = shade_fragments(feed, surface, found.touched[found.owner], found.face)
    shown = surface.layering.shown(fragments, found.layer, found.deepest)
    soft = hard = add_to(shown.new_zeros(shown.shape[0], found.touched.shape[0]), found.owner, shown)
    glow = _glow(hard)
    for ramps, steps_of in ((found.silhouettes, _at_silhouettes), (found.intersections, _at_intersections)):
        whole = gather(hard, ramps.outside)
        front = add_to(torch.zeros_like(whole), ramps.hidden, gather(shown, ramps.fragment))
        steps = steps_of(feed, surface, ramps, whole, front)
        coverage = saturate((ramps.step - gather(steps.distance[None], ramps.edge)) / width + 0.5)
        change = gather(steps.jump * steps.squareness, ramps.edge) * (coverage - (ramps.step > 0).to(hard.dtype))
        soft = add_to(soft, ramps.touched, change)
        glow = add_to(glow, ramps.touched, gather(_glow(steps.colour), ramps.edge))
    # Where several edges share a pixel, their ramps can overshoot.
    opacity = at_most(at_least(soft[3:], at_most(hard[3:], 0.0)), at_least(hard[3:], 1.0))
    light = at_most(at_least(soft[:3], at_most(hard[:3], 0.0)), at_least(opacity, 0.0) + glow)
    return found.touched, hard, torch.cat([light, opacity])


def _glow(colour: Tensor) -> Tensor:
    """How much more light it has than white of its opacity would."""
    return torch.relu(colour[:3] - colour[3:])


def _at_silhouettes(feed: Feed, surface: Surface, ramps: Ramps, whole: Tensor, front: Tensor) -> _Steps:
    edges = ramps.edges
    in_row, (x, y) = edges.in_row > 0, centres(feed, edges.outside)
    line, own = torch.where(in_row, y, x), torch.where(in_row, x, y)

    def at_ends(source: Source) -> list[Tensor]:
        return [at_vertices(feed, source, edges.outside, end) for end in (edges.first, edges.second)]

    first, second = (Vec(*end.unbind(0)) for end in at_ends(SCREEN))
    before, after = (torch.where(in_row, end.y, end.x) - line * end.z for end in (first, second))
    share = (before / torch.where((before - after).abs() > 1e-9, before - after, 1.0)).clamp(0, 1)
    point = first + (second - first) * share
    point = point.xy / torch.where(edges.outside >= 0, point.z, 1.0)
    run = first.xy * second.z - second.xy * first.z

    def planes(source: Source) -> Sequence[Tensor]:
        """A triangle that is the same all over, since the real one is often edge-on here."""
        if source == PLACE:
            return point.channels
        if source == SCREEN:
            (px, py), one = point.channels, torch.ones_like(x)
            return px, py, one, px + 1, py, one, px, py + edges.facing, one
        start, end = at_ends(source)
        return (start + (end - start) * share).unbind(0) * 3

    colour = surface.layering.alone(at_points(surface.fragment, feed, edges.outside, planes))
    colour = torch.where(edges.sheets > 1, colour * (2 - _opacity(colour)), colour)
    # Where silhouettes run together, the inner one does not meet the outside pixel's colour but the outer surface.
    earlier, follows = edges.earlier, edges.earlier >= 0
    whole = whole + torch.where(follows, gather(_jump(colour, front, whole), earlier), 0.0)
    nearer = follows & (edges.earlier_is_nearer > 0)
    front = front + torch.where(nearer, (1 - _opacity(front)) * gather(colour, earlier), 0.0)
    distance = (torch.where(in_row, point.x, point.y) - own) * edges.inward
    squareness = torch.where(in_row, run.y, run.x).square() / dot(run, run).clamp_min(_TINY)
    return _Steps(_jump(colour, front, whole), distance, squareness, colour)


def _at_intersections(feed: Feed, surface: Surface, ramps: Ramps, whole: Tensor, front: Tensor) -> _Steps:
    edges = ramps.edges
    faces = (edges.nearer, edges.farther)
    nearer, farther = (surface.layering.alone(shade_fragments(feed, surface, edges.outside, face)) for face in faces)
    jump = (1 - _opacity(front)) * (_opacity(nearer) * farther - _opacity(farther) * nearer)
    apart = _nearness(feed, surface, edges.outside, faces[0]) - _nearness(feed, surface, edges.outside, faces[1])
    slope = torch.where(edges.in_row > 0, apart.x, apart.y)
    distance = -apart.z / torch.where(slope.abs() > _TINY, slope, _TINY)
    squareness = slope.square() / dot(apart.xy, apart.xy).clamp_min(_TINY**2)
    return _Steps(jump, distance.clamp(-0.5, 1.5), squareness, farther)


def _nearness(feed: Feed, surface: Surface, pixel: Tensor, face: Tensor) -> Vec:
    """How a face's 1 / depth changes along x and y, and its value at a pixel."""
    corners = [Vec(*at_vertices(feed, SCREEN, pixel, v).unbind(0)) for v in gather(surface.faces.T, face).unbind(0)]
    across, down, w = from_pixel(corners, Vec(*centres(feed, pixel)))
    weights, ones = cross(across, down), Vec(1.0, 1.0, 1.0)
    volume = dot(weights, w)
    sums = Vec(dot(cross(down, w), ones), dot(cross(w, across), ones), dot(weights, ones))
    return sums / torch.where(volume.abs() > _TINY, volume, 1.0)


def _jump(colour: Tensor, front: Tensor, whole: Tensor) -> Tensor:
    """How a pixel's `whole` colour changes when a fragment slips in behind the `front` part of its stack."""
    return (1 - _opacity(front)) * colour - _opacity(colour) * (whole - front)


def _opacity(colour: Tensor) -> Tensor:
    return per_channel(colour[3:])
