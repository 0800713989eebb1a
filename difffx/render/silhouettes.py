"""Where silhouettes pass between pixels. Discrete, and without a gradient."""

from typing import NamedTuple

import torch
from torch import Tensor

from difffx.render.triangles import SUBPIXELS, Triangles, snap
from difffx.render.visibility import expand_ranges


class Silhouettes(NamedTuple):
    """One entry for each place where a silhouette crosses a row of pixels, or a column."""

    outside: Tensor  # the pixel just off the surface, in the flattened frames
    in_row: Tensor
    inward: Tensor  # 1 or -1: which way the surface lies along the row or column
    first: Tensor  # the edge's vertices
    second: Tensor
    facing: Tensor  # 1 or -1: of a triangle that has the edge
    sheets: Tensor  # how many end here: 1 at a border, 2 at a fold
    earlier: Tensor  # another crossing between this one and the outside pixel, or -1
    earlier_is_nearer: Tensor


def find_silhouettes(
    triangles: Triangles, screen: Tensor, faces: Tensor, size: tuple[int, int], near: float
) -> tuple[Silhouettes, Tensor]:
    """With each one's 1 / depth."""
    (height, width), count = size, screen.shape[1]
    x, y, w, nearness = (c.flatten() for c in snap(screen, near).unbind(-1))
    ends, in_row, sides, facing = _silhouette_edges(triangles, faces, x, y, w)
    along, across = (torch.where(in_row, p[ends], q[ends]) / SUBPIXELS for p, q in ((y, x), (x, y)))
    first_line, last_line = along.sort(0).values.ceil().clamp_min(0).minimum(torch.where(in_row, height, width)).long()
    line, edge = expand_ranges(first_line, last_line)
    ends, in_row, sides, along, across = (part[..., edge] for part in (ends, in_row, sides, along, across))
    place = across[0] + (line - along[0]) * (across[1] - across[0]) / (along[1] - along[0])
    outside = place.ceil().long() - (sides > 0).long()
    row, column = torch.where(in_row, line, outside), torch.where(in_row, outside, line)
    pixel = (ends[0] // count * height + row) * width + column

    gap = 4 * pixel + 2 * in_row + (sides > 0)
    seen = ((row >= 0) & (row < height) & (column >= 0) & (column < width)).nonzero()[:, 0]
    seen = seen[(gap + 0.5 * (place - outside).abs())[seen].argsort(stable=True)]
    nearness = nearness[ends[0]].lerp(nearness[ends[1]], (line - along[0]) / (along[1] - along[0]))
    pixel, ends, in_row, sides, gap, nearness, facing = (
        part[..., seen] for part in (pixel, ends, in_row, sides, gap, nearness, facing[edge])
    )
    earlier = torch.where(gap == gap.roll(1), torch.arange(len(gap), device=gap.device) - 1, -1)
    is_nearer = (nearness.roll(1) > nearness).long()
    first, second = ends[0] % count, ends[1] % count
    found = Silhouettes(pixel, in_row.long(), sides.sign(), first, second, facing, sides.abs(), earlier, is_nearer)
    return found, nearness


def _silhouette_edges(triangles: Triangles, faces: Tensor, x: Tensor, y: Tensor, w: Tensor) -> tuple[Tensor, ...]:
    """Each once for rows and once for columns: its `(2, N)` vertices, which of the two, its sheets signed by side,
    and the facing of one of its triangles.

    Edges are welded by where they land, so a uv seam is no silhouette. Triangles on opposite sides of an edge
    cancel, which leaves borders and folds.
    """
    frames = len(triangles.bounds)
    count = len(x) // frames
    frame, drawn = (triangles.bounds[..., 2:].sum(-1) > 0).nonzero().T
    ends = torch.stack([(faces[drawn].roll(-shift, 1) + frame[:, None] * count).flatten() for shift in (1, 2)])
    a, b, _ = triangles.planes[frame, drawn, :3].flatten(0, 1).T
    spot = _ranks(_ranks((x.long() << 32) + y.long()) * frames + torch.arange(len(x), device=x.device) // count)
    edge = _ranks(spot[ends].amin(0) * len(x) + spot[ends].amax(0))
    sides = edge.new_zeros(2, len(edge)).index_add(1, edge, torch.stack([b, a]).sign().long())
    one_of_each = torch.zeros_like(edge).scatter_reduce(0, edge, torch.arange(len(edge), device=x.device), "amax")
    unclipped = (w[ends[:, one_of_each]] == 1).all(0)  # an edge that crosses the near plane stays hard
    in_row, chosen = ((sides != 0) & unclipped).nonzero().T
    return (
        ends[:, one_of_each[chosen]],
        in_row > 0,
        sides[in_row, chosen],
        triangles.facing[frame, drawn][one_of_each[chosen] // 3],
    )


def _ranks(keys: Tensor) -> Tensor:
    return keys.unique(return_inverse=True)[1]
