"""Soft geometric edges, which give the motion of a silhouette a gradient.

Where a silhouette crosses a row or column of pixels, the image steps by the difference that the surface makes
there. That step is replaced by a ramp around the exact crossing, which moves with the vertices.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from difffx.core.vec import Vec
from difffx.render.composite import add_to_pixels
from difffx.render.job import Surface
from difffx.render.opaque import opaque
from difffx.render.triangles import SUBPIXELS, set_up, snap
from difffx.render.visibility import depth_order, expand_ranges, inverse_depth


@opaque("Tensor screen, Tensor faces, Tensor pixel, Tensor face, SymInt height, SymInt width, float near, str cull", 9)
def find_crossings(
    screen: Tensor, faces: Tensor, pixel: Tensor, face: Tensor, height: int, width: int, near: float, cull: str
) -> tuple[Tensor, ...]:
    """Each place where a silhouette passes between two pixels. `pixel` and `face` are `rasterize`'s.

    Returns the pixel just outside the surface; the edge's two vertices; whether it is steep, and so crosses a row;
    which way the surface lies along that row or column (1 or -1); how many sheets end there (2 at a fold); the
    last of the outside pixel's fragments that lies in front of the edge, or -1; the crossing that lies between this
    one and the outside pixel, or -1; and whether that one is nearer to the camera.
    """
    triangles = set_up(screen, faces, height, width, near, cull)
    x, y, w, scale = (c.flatten() for c in snap(screen, near))
    count = screen.shape[1]
    left, top, right, bottom = triangles.bounds.unbind(-1)
    frame, drawn = ((right >= left) & (bottom >= top) & (right + bottom > 0)).nonzero().T
    ends = [(faces[drawn].roll(-shift, 1) + frame[:, None] * count).flatten() for shift in (1, 2)]
    a, b, _ = triangles.planes[frame, drawn, :3].flatten(0, 1).T
    steep = a.abs() >= b.abs()

    # Edges are welded by where they land, so that a uv seam is no silhouette. Triangles on opposite sides of an
    # edge cancel, which leaves borders and folds.
    place = _ranks(_ranks((x.long() << 32) + y.long()) * len(screen) + torch.arange(len(x), device=x.device) // count)
    edge = _ranks(torch.minimum(*(place[end] for end in ends)) * len(x) + torch.maximum(*(place[end] for end in ends)))
    sides = torch.zeros_like(edge).index_add(0, edge, torch.where(steep, a, b).sign().long())
    one_of = torch.zeros_like(edge).scatter_reduce(0, edge, torch.arange(len(edge), device=x.device), "amax")
    chosen = one_of[sides != 0]
    chosen = chosen[(w[ends[0][chosen]] == 1) & (w[ends[1][chosen]] == 1)]
    first, second, steep, sides = ends[0][chosen], ends[1][chosen], steep[chosen], sides[edge[chosen]]

    along, across = (
        [torch.where(steep, p[end], q[end]) / SUBPIXELS for end in (first, second)] for p, q in ((y, x), (x, y))
    )
    lines = torch.where(steep, height, width)
    line, of = expand_ranges(
        *(f(*along).ceil().clamp_min(0).minimum(lines).long() for f in (torch.minimum, torch.maximum))
    )
    first, second, steep, sides = first[of], second[of], steep[of], sides[of]
    share = (line - along[0][of]) / (along[1] - along[0])[of]
    step = across[0][of] + (line - along[0][of]) * (across[1] - across[0])[of] / (along[1] - along[0])[of]
    outside = step.ceil().long() - (sides > 0).long()
    row, column = torch.where(steep, line, outside), torch.where(steep, outside, line)
    outside_pixel = (first // count * height + row) * width + column

    pixel, face = pixel[pixel >= 0], face[pixel >= 0]
    triangle = pixel // (height * width) * len(faces) + face
    order = depth_order(pixel, inverse_depth(triangles, triangle, pixel % width, pixel // width % height))
    nearness = scale[first].lerp(scale[second], share)
    in_front = torch.searchsorted(order, depth_order(outside_pixel, nearness)) - 1
    in_front = torch.where(torch.cat([pixel, pixel.new_full((1,), -1)])[in_front] == outside_pixel, in_front, -1)

    gap = 4 * outside_pixel + 2 * steep + (sides > 0)
    seen = ((row >= 0) & (row < height) & (column >= 0) & (column < width)).nonzero()[:, 0]
    seen = seen[(gap + 0.5 * (step - outside).abs())[seen].argsort(stable=True)]
    earlier = torch.arange(len(seen), device=x.device) - 1
    earlier = torch.where(gap[seen] == gap[seen].roll(1), earlier, -1)
    found = (outside_pixel, first % count, second % count, steep.long(), sides.sign(), sides.abs(), in_front)
    return *(column[seen] for column in found), earlier, (nearness[seen].roll(1) > nearness[seen]).long()


def soften(
    image: Tensor,
    size: tuple[int, int],
    surface: Surface,
    fragments: tuple[Tensor, Tensor],
    fronts: Tensor,
    shade: Callable[[Tensor, Vec, Vec, Vec], Tensor],
) -> Tensor:
    """Soften the silhouettes of a `(4, pixels)` image.

    `fronts` is `(4, N)`: each fragment composited with those in front of it. `shade(frame, uv, ...)` gives colours.
    """
    height, width = size
    outside, first, second, steep, inward, sheets, in_front, earlier, earlier_is_nearer = find_crossings(
        surface.screen.detach(), surface.faces, *fragments, height, width, surface.near, surface.cull
    )
    real, steep, outside = outside >= 0, steep > 0, outside.clamp_min(0)
    frame, row, column = outside // (height * width), outside // width % height, outside % width
    line, place = torch.where(steep, row, column) + 0.5, torch.where(steep, column, row)
    ends = [Vec(*surface.screen[frame, end].unbind(1)) for end in (first, second)]
    off_line = [torch.where(steep, end.y, end.x) - line * end.z for end in ends]
    gap = off_line[0] - off_line[1]
    share = (off_line[0] / torch.where(gap.abs() > 1e-9, gap, 1.0)).clamp(0, 1)
    point = ends[0] + (ends[1] - ends[0]) * share
    crossing = torch.where(steep, point.x, point.y) / torch.where(real, point.z, 1.0)
    uv = Vec(*(surface.uv[first] + (surface.uv[second] - surface.uv[first]) * share[:, None]).unbind(1))

    colour = shade(frame, uv, 0 * uv, 0 * uv)
    colour = torch.where(sheets > 1, colour * (2 - colour[3]), colour)
    front = torch.cat([fronts.new_zeros(4, 1), fronts], 1)[:, in_front + 1]
    whole = image[:, outside]
    # Where silhouettes run together, the inner one does not meet the outside pixel's colour but the outer surface.
    whole = whole + torch.where(earlier >= 0, _jump(colour, front, whole)[:, earlier], 0.0)
    front = front + torch.where((earlier >= 0) & (earlier_is_nearer > 0), (1 - front[3]) * colour[:, earlier], 0.0)
    jump = _jump(colour, front, whole)

    reach = math.ceil(surface.edge_softness / 2)
    for steps in range(1 - reach, reach + 1):
        at = place + steps * inward
        coverage = ((at + 0.5 - crossing) * inward / surface.edge_softness + 0.5).clamp(0, 1)
        within = real & (at >= 0) & (at < torch.where(steep, width, height))
        pixel = torch.where(within, outside + steps * inward * torch.where(steep, 1, width), -1)
        image = add_to_pixels(image, pixel, jump * (coverage - float(steps > 0)))
    return image


def _jump(colour: Tensor, front: Tensor, whole: Tensor) -> Tensor:
    """How a pixel's `whole` colour changes when a fragment slips in behind the `front` part of its stack."""
    return (1 - front[3]) * colour - colour[3] * (whole - front)


def _ranks(keys: Tensor) -> Tensor:
    return keys.unique(return_inverse=True)[1]
