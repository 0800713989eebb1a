"""Which triangles cover which pixels, in order of depth. Discrete, and without a gradient."""

import torch
from torch import Tensor

from difffx.render.opaque import opaque
from difffx.render.triangles import Triangles, check_counts, set_up


@opaque("Tensor screen, Tensor faces, SymInt height, SymInt width, float near, float far, str cull", 3, 1)
def rasterize(
    screen: Tensor, faces: Tensor, height: int, width: int, near: float, far: float, cull: str
) -> tuple[Tensor, ...]:
    """The fragments of `(B, V, 3)` screen vertices, by pixel of the flattened frames and then from near to far.

    Each has its pixel, its face and the number of those in front of it. A last vector is as long as the deepest stack,
    so that a trace can know that number as a shape.
    """
    triangles = set_up(screen, faces, height, width, near, cull)
    triangle, row, start, stop = _spans(triangles, width)
    column, span = expand_ranges(start, stop)
    pixel = ((triangle // len(faces) * height + row) * width)[span] + column
    a, b, c = triangles.planes.flatten(0, 1)[triangle, 3].T
    nearness = a[span] * column + (b * row + c)[span]

    within = ((nearness <= 1 / near) & (nearness >= 1 / far)).nonzero()[:, 0]
    # Positive floats order as their bits do.
    order = within[((pixel << 32) - nearness.float().view(torch.int32))[within].argsort(stable=True)]
    pixel = pixel[order]
    counts = pixel.unique_consecutive(return_counts=True)[1]
    layers = int(counts.max()) if len(counts) else 0
    check_counts(len(pixel), layers)
    return pixel, (triangle % len(faces))[span[order]], expand_ranges(0 * counts, counts)[0], pixel.new_zeros(layers)


def expand_ranges(starts: Tensor, stops: Tensor) -> tuple[Tensor, Tensor]:
    """Every integer of each range, and the index of the range that it came from."""
    counts = (stops - starts).clamp_min(0).long()
    source = torch.repeat_interleave(counts)
    return torch.arange(len(source), device=source.device) + (starts - (counts.cumsum(0) - counts))[source], source


def _spans(triangles: Triangles, width: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each row of each triangle, with the columns at which it starts and stops."""
    left, top, right, bottom = triangles.bounds.flatten(0, 1).unbind(1)
    row, triangle = expand_ranges(top, bottom)
    a, b, c = triangles.planes.flatten(0, 1)[triangle, :3].unbind(2)
    at_first_column = b * row[:, None] + c
    # Neighbours compute the same crossing, which starts the span of one and stops that of the other.
    crossing = (-at_first_column / a).ceil().clamp(0, width)
    outside = (a == 0) & ((at_first_column < 0) | ((at_first_column == 0) & (b <= 0)))
    start = torch.where(a > 0, crossing, 0).amax(1).maximum(left[triangle])
    stop = torch.where(a < 0, crossing, torch.where(outside, 0, width)).amin(1).minimum(right[triangle])
    return triangle, row, start.long(), stop.long()
