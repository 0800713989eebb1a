"""All that soft edges need to know of visibility, as one opaque step."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from difffx.render.intersections import Intersections, find_intersections
from difffx.render.job import Surface
from difffx.render.kernels.launch import Fragments, runner_for
from difffx.render.opaque import opaque
from difffx.render.silhouettes import Silhouettes, find_silhouettes
from difffx.render.triangles import Triangles, set_up
from difffx.render.visibility import Stacks, expand_ranges, stacks


class Ramps(NamedTuple):
    """Edges of one kind, and their links to the touched pixels and to the fragments of those."""

    edges: Any
    outside: Tensor  # for each edge, its outside pixel among the touched ones
    # For each pixel of each ramp: its edge, its place among the touched ones, and its steps from the outside pixel.
    edge: Tensor
    touched: Tensor
    step: Tensor
    # For each fragment that is in front of an edge at its outside pixel.
    hidden: Tensor
    fragment: Tensor


class Crossings(NamedTuple):
    """`touched` are the pixels that any ramp reaches, and the next four are their `Stacks`."""

    touched: Tensor
    owner: Tensor
    face: Tensor
    layer: Tensor
    deepest: Tensor
    silhouettes: Ramps
    intersections: Ramps


_EDGES = (len(Silhouettes._fields), len(Intersections._fields))


def find_crossings(surface: Surface, size: tuple[int, int], reach: int, language: str | None) -> Crossings:
    """A ramp spans `reach` pixels on either side of its edge. With a `language`, its kernels do the dense part."""
    view = (surface.near, surface.far, surface.cull)
    found = _crossings(surface.screen.detach(), surface.faces, *size, *view, reach, language or "")
    first, second = found[5 : 11 + _EDGES[0]], found[11 + _EDGES[0] :]
    return Crossings(
        found[0], found[1], found[2], found[3], found[4],
        Ramps(Silhouettes(*first[:-6]), *first[-6:]),
        Ramps(Intersections(*second[:-6]), *second[-6:]),
    )  # fmt: skip


@opaque(
    "Tensor screen, Tensor faces, SymInt height, SymInt width, float near, float far, str cull, "
    "SymInt reach, str language",
    *(1, 3, 1, _EDGES[0] + 1, 3, 2, _EDGES[1] + 1, 3, 2),
)
def _crossings(
    screen: Tensor,
    faces: Tensor,
    height: int,
    width: int,
    near: float,
    far: float,
    cull: Any,
    reach: int,
    language: str,
) -> tuple[Tensor, ...]:
    size, triangles = (height, width), set_up(screen, faces, height, width, near, cull)
    if language:
        fragments = runner_for(language).rasterize(Surface(None, None, screen, faces, near, far, cull), size)  # type: ignore[arg-type]
    else:
        fragments = _fragments(triangles, size, near, far)
    kinds: list[tuple[Silhouettes | Intersections, Tensor]]
    kinds = [find_silhouettes(triangles, screen, faces, size, near), find_intersections(triangles, fragments, size)]
    ramps = [_ramp_pixels(edges, size, reach) for edges, _ in kinds]
    touched = torch.cat([pixel for _, pixel, _ in ramps]).unique()
    found = stacks(triangles, height, width, near, far, at=touched)
    results = [touched, *found[:4]]
    for (edges, nearness), (edge, pixel, step) in zip(kinds, ramps):
        outside = torch.searchsorted(touched, edges.outside)
        results += [
            *edges,
            outside,
            edge,
            torch.searchsorted(touched, pixel),
            step,
            *_in_front(found, outside, nearness),
        ]
    return tuple(result.clone() for result in results)  # an operator's results may not be views of each other


def _fragments(triangles: Triangles, size: tuple[int, int], near: float, far: float) -> Fragments:
    found = stacks(triangles, *size, near, far)
    pixels = torch.arange(len(triangles.planes) * size[0] * size[1] + 1, device=found.owner.device)
    return Fragments(torch.searchsorted(found.owner, pixels), found.face)


def _ramp_pixels(edges: Any, size: tuple[int, int], reach: int) -> tuple[Tensor, Tensor, Tensor]:
    (height, width), in_row = size, edges.in_row > 0
    steps = torch.arange(1 - reach, reach + 1, device=in_row.device)
    at = torch.where(in_row, edges.outside % width, edges.outside // width % height) + steps[:, None] * edges.inward
    step, edge = ((at >= 0) & (at < torch.where(in_row, width, height))).nonzero().T
    stride = edges.inward * torch.where(in_row, 1, width)
    return edge, edges.outside[edge] + steps[step] * stride[edge], steps[step]


def _in_front(found: Stacks, outside: Tensor, nearness: Tensor) -> tuple[Tensor, Tensor]:
    fragment, edge = expand_ranges(*(torch.searchsorted(found.owner, outside, right=side) for side in (False, True)))
    nearer = found.nearness[fragment] > nearness[edge]
    return edge[nearer], fragment[nearer]
