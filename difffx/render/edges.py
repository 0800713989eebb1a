"""Soft edges on the portable tier: all `entries` at once. A CPU's kernel lists them, for any device."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from difffx.language.stages import Source
from difffx.language.vec import Vec
from difffx.render.composite import add_to, gather
from difffx.render.entries import FIELDS, Entry, Role, dimmed, softened
from difffx.render.job import Feed, Shape, Surface
from difffx.render.opaque import opaque
from difffx.render.passes import at_corners, at_points, centres
from difffx.render.shading import PLACE
from difffx.render.visibility import expand_ranges


def soften(image: Tensor, feed: Feed, surface: Surface) -> Tensor:
    """`image` is `(C, N)`: the colours of the flattened frames."""
    shape, layering = surface.shape, surface.layering
    touched, point, face, word, layer, is_in_front, deepest = _entries(shape.screen.detach(), *shape[1:], *feed.size)
    pixel = gather(touched[None], point)[0]
    corners: dict[Source, list[Vec]] = {}

    def corners_of(source: Source) -> list[Vec]:
        if source not in corners:
            corners[source] = at_corners(feed, source, pixel, gather(shape.faces.T, face))
        return corners[source]

    entry = Entry(word.to(image.dtype), Vec(*centres(feed, pixel)), corners_of)

    def planes(source: Source) -> Sequence[Tensor]:
        return (entry.place if source == PLACE else Vec(*entry.corners(source))).channels

    shaded = at_points(surface.fragment, feed, pixel, planes).unbind(0)
    fragment = [*entry.doubled(Vec(*shaded[: layering.channels])).channels, *shaded[layering.channels :]]
    shown = layering.shown(torch.where(entry.is_stacked, torch.stack(fragment), 0.0), layer, deepest)
    place = torch.arange(point.shape[0], device=point.device)
    group = torch.where(point >= 0, place - layer, -1)

    def of_group(values: Tensor) -> Vec:
        return Vec(*gather(add_to(torch.zeros_like(values), group, values), group).unbind(0))

    def previous(values: Vec) -> Vec:
        return Vec(*gather(torch.stack(values.channels), place - 1).unbind(0))

    def of_point(values: Vec) -> Vec:
        zeros = image.new_zeros(len(values.channels), touched.shape[0])
        return Vec(*add_to(zeros, point, torch.stack(values.channels)).unbind(0))

    colour, nearness = layering.alone(fragment), entry.nearness()
    change = entry.change(
        colour, of_group(shown * is_in_front), previous(colour), previous(nearness) - nearness, shape.edge_width
    )
    added = of_point(change.added - dimmed(of_group(shown), change.dimming))
    soft = torch.stack(softened(Vec(*gather(image, touched).unbind(0)), added, of_point(change.glow)).channels)
    padded = torch.cat([image, image.new_zeros(image.shape[0], 1)], 1)  # with a place for the padding to go
    return padded.scatter(1, torch.where(touched >= 0, touched, image.shape[1]).expand_as(soft), soft)[:, :-1]


@opaque(
    "Tensor screen, Tensor faces, float near, float far, str cull, float edge_width, SymInt height, SymInt width",
    1,
    5,
    1,
)
def _entries(screen: Tensor, faces: Tensor, *others: Any) -> tuple[Tensor, ...]:
    """The pixels that they change. For each entry: its place among those, its face and its fields, its place in its
    group, and whether it comes before the group's edge. And a vector as long as the longest group.
    """
    from difffx.render.kernels.cpu.coverage import cover

    *view, height, width = others
    tables = cover(Shape(screen.cpu(), faces.cpu(), *view), (height, width)).tables
    place, frame = expand_ranges(torch.zeros(len(screen), dtype=torch.int64), tables["point_counts"])
    pixel, first, count = tables["points"].unflatten(1, (-1, 3))[frame, place].long().T
    entry, point = expand_ranges(first, first + count)
    word, face = tables["entries"][frame[point], entry] >> 32, ~tables["entries"][frame[point], entry].int()
    role, closes = (word >> FIELDS[name][0] & 2 ** FIELDS[name][1] - 1 for name in ("role", "closes"))
    opens = (entry == first[point]) | (closes.roll(1) > 0)
    opening, edges = opens.nonzero()[:, 0][opens.cumsum(0) - 1], (role >= Role.SILHOUETTE).long()
    layer, is_in_front = torch.arange(len(word)) - opening, edges.cumsum(0) == (edges.cumsum(0) - edges)[opening]
    deepest = layer.new_zeros(int(layer.max()) + 1 if len(layer) else 0)
    found = frame * (height * width) + pixel, point, face, word, layer, is_in_front, deepest
    return tuple(each.to(screen.device, torch.int64, copy=True) for each in found)
