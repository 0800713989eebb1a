"""Which triangles cover which pixels, in order of depth. Discrete, and without a gradient."""

import torch
from torch import Tensor

from difffx.render.opaque import opaque
from difffx.render.triangles import Triangles, check_counts, set_up


def expand_ranges(starts: Tensor, stops: Tensor) -> tuple[Tensor, Tensor]:
    """Every integer of each range, and the index of the range that it came from."""
    counts = (stops - starts).clamp_min(0).long()
    owner = torch.repeat_interleave(counts)
    return torch.arange(len(owner), device=owner.device) + (starts - (counts.cumsum(0) - counts))[owner], owner


def depth_order(pixel: Tensor, inverse_depth: Tensor) -> Tensor:
    """A key that sorts by pixel, then from near to far: positive floats order as their bits do."""
    return (pixel << 32) - inverse_depth.float().view(torch.int32)


def inverse_depth(triangles: Triangles, triangle: Tensor, column: Tensor, row: Tensor) -> Tensor:
    a, b, c = triangles.planes.flatten(0, 1)[:, 3].T
    return a[triangle] * column + (b[triangle] * row + c[triangle])


@opaque("Tensor screen, Tensor faces, SymInt height, SymInt width, float near, float far, str cull", 3, 1)
def rasterize(
    screen: Tensor, faces: Tensor, height: int, width: int, near: float, far: float, cull: str
) -> tuple[Tensor, ...]:
    """Every fragment of `(B, V, 3)` screen vertices, sorted by pixel and then from near to far.

    Returns each fragment's pixel (an index into the flattened frames), face, and layer (how many lie in front of
    it), and a vector as long as the deepest stack.
    """
    triangles = set_up(screen, faces, height, width, near, cull)
    left, top, right, bottom = triangles.bounds.flatten(0, 1).unbind(1)
    row, triangle = expand_ranges(top, bottom)
    a, b, c = triangles.planes.flatten(0, 1)[triangle, :3].unbind(2)
    at_first_column = b * row[:, None] + c
    # Neighbours compute the same crossing, which starts the span of one and stops that of the other.
    crossing = (-at_first_column / a).ceil().clamp(0, width)
    outside = (a == 0) & ((at_first_column < 0) | ((at_first_column == 0) & (b <= 0)))
    start = torch.where(a > 0, crossing, 0).amax(1).maximum(left[triangle])
    stop = torch.where(a < 0, crossing, torch.where(outside, 0, width)).amin(1).minimum(right[triangle])
    column, span = expand_ranges(start.long(), stop.long())
    row, triangle = row[span], triangle[span]

    nearness = inverse_depth(triangles, triangle, column, row)
    pixel = (triangle // len(faces) * height + row) * width + column
    within = ((nearness <= 1 / near) & (nearness >= 1 / far)).nonzero()[:, 0]
    order = within[depth_order(pixel, nearness)[within].argsort(stable=True)]
    pixel, face = pixel[order], triangle[order] % len(faces)
    counts = pixel.unique_consecutive(return_counts=True)[1]
    layers = int(counts.max()) if len(counts) else 0
    check_counts(len(pixel), layers)
    return pixel, face, expand_ranges(0 * counts, counts)[0], pixel.new_zeros(layers)
