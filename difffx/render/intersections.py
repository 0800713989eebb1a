"""Where surfaces that cut through each other change places between pixels. Discrete, and without a gradient."""

from typing import NamedTuple

import torch
from torch import Tensor

from difffx.render.kernels.launch import Fragments
from difffx.render.triangles import Triangles
from difffx.render.visibility import expand_ranges

# Of 1 / depth, for each pixel. Surfaces that part more slowly lie on each other as far as float32 can tell.
_LEAST_PARTING = 2e-5
_WELL_INSIDE = 1e-4  # pixels from a triangle's edges: two that share an edge also meet there, but do not cross


class Intersections(NamedTuple):
    """One entry for each place where the line in which two faces meet crosses a row of pixels, or a column."""

    outside: Tensor  # the pixel before it, in the flattened frames
    in_row: Tensor
    inward: Tensor  # 1: the places change on the way to the next pixel
    nearer: Tensor  # the two faces, as they lie at the outside pixel
    farther: Tensor


def find_intersections(
    triangles: Triangles, fragments: Fragments, size: tuple[int, int]
) -> tuple[Intersections, Tensor]:
    """With the 1 / depth beyond which a fragment at the outside pixel is in front of both faces."""
    (height, width), count = size, triangles.planes.shape[1]
    planes, bounds = triangles.planes.flatten(0, 1), triangles.bounds.flatten(0, 1)
    pair = _stacked_pairs(fragments, height * width, count)
    lows, highs = bounds[pair][..., :2].amax(0), bounds[pair][..., 2:].amin(0)
    apart = planes[pair[0], 3] - planes[pair[1], 3]
    # Nearly all pairs keep their order across the whole of the box that they share.
    at_corners = torch.stack([lows - 1, highs]) * apart[:, :2]
    changes = (at_corners.amin(0).sum(1) + apart[:, 2] < 0) & (at_corners.amax(0).sum(1) + apart[:, 2] > 0)
    chosen, axis = (changes[:, None] & (apart[:, :2] != 0)).nonzero().T  # axis 0 runs along the rows

    line, each = expand_ranges(lows[chosen, 1 - axis], highs[chosen, 1 - axis])
    chosen, axis = chosen[each], axis[each]
    slope, in_row, pair = apart[chosen, axis], axis == 0, pair[:, chosen]
    place = -(apart[chosen, 1 - axis] * line + apart[chosen, 2]) / slope
    point = torch.stack([torch.where(in_row, place, line), torch.where(in_row, line, place), torch.ones_like(place)], 1)
    both = planes[pair]
    at_point, parting = (both * point[:, None]).sum(-1), apart[chosen, :2].norm(dim=1)
    inside = (at_point[..., :3] > _WELL_INSIDE * both[..., :3, :2].norm(dim=-1)).all(2).all(0)
    outside = place.ceil() - 1
    inside &= (
        (parting > _LEAST_PARTING * at_point[0, :, 3]) & (outside >= 0) & (outside < torch.where(in_row, width, height))
    )

    row, column = torch.where(in_row, line, outside.long()), torch.where(in_row, outside.long(), line)
    pixel = (pair[0] // count * height + row) * width + column
    nearer, farther = torch.where(slope < 0, pair, pair.flip(0)) % count
    found = Intersections(*(part[inside] for part in (pixel, in_row.long(), torch.ones_like(pixel), nearer, farther)))
    # Their neighbours, which may be what covers the outside pixel, are nearer there by at most a pixel's worth.
    return found, (at_point[0, :, 3] + 2 * both[..., 3, :2].norm(dim=-1).amax(0))[inside]


def _stacked_pairs(fragments: Fragments, pixels: int, count: int) -> Tensor:
    """`(2, N)` triangles of the flattened frames, of which one lies directly behind the other on some pixel."""
    start, face = fragments
    face = face[: int(start[-1])]
    follows = torch.ones(len(face) + 1, dtype=torch.bool, device=face.device).index_put_(
        (start,), face.new_zeros((), dtype=torch.bool)
    )
    # Along a row the same pair repeats for as long as both triangles last, and once is enough.
    follows[3:-1] &= (face[3:] != face[1:-2]) | (face[2:-1] != face[:-3]) | ~follows[1:-3]
    behind = follows[:-1].nonzero()[:, 0]
    first = (torch.bucketize(behind, start[::pixels].long().contiguous(), right=True) - 1) * count
    low, high = torch.stack([face[behind - 1], face[behind]]).aminmax(dim=0)
    keys = ((first + low) * count + high).unique()
    return torch.stack([keys // count, keys // count // count * count + keys % count])
