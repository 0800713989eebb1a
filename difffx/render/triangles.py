"""Triangle set-up: the edge equations, depth planes and bounds from which pixels are covered."""

from typing import NamedTuple

import torch
from torch import Tensor

from difffx.errors import MAX_LAYERS, InputError

# Vertices snap to this grid, as on a GPU. Edge equations are then whole numbers, which float64 holds exactly, so
# triangles that share an edge or a vertex agree on every pixel.
SUBPIXELS = 256
# The sign of the area that each mode removes. A front face is clockwise on the screen, which is positive.
CULLED_SIGN = {"off": 0, "back": -1, "front": 1}
LARGEST_EXACT = 2.0**25


class Triangles(NamedTuple):
    """`planes` is float64 `(B, F, 4, 3)`: three edges, positive inside, then 1 / depth, each as `a x + b y + c` at
    the pixel in column x and row y. `bounds` is int32 `(B, F, 4)`: left, top, right and bottom, the last two
    exclusive; it is empty for a triangle that is not drawn.

    A pixel that lies exactly on an edge is inside if `a > 0`, or if `a == 0` and `b > 0`.
    """

    planes: Tensor
    bounds: Tensor


def snap(screen: Tensor, near: float) -> Tensor:
    """`(B, V, 4)`: homogeneous x, y and w, in subpixels from the first pixel's centre, and the factor that scaled them.

    w is 1 for the vertices that could be snapped, and the depth for the rest.
    """
    x, y, w = screen.detach().double().unbind(-1)
    x, y = (x - 0.5 * w) * SUBPIXELS, (y - 0.5 * w) * SUBPIXELS
    snappable = (w >= near) & (torch.maximum(x.abs(), y.abs()) < LARGEST_EXACT * w)
    scale = torch.where(snappable, 1 / w, 1.0)
    x, y = (torch.where(snappable, (c * scale).round(), c) for c in (x, y))
    return torch.stack([x, y, torch.where(snappable, 1.0, w), scale], -1)


def set_up(screen: Tensor, faces: Tensor, height: int, width: int, near: float, cull: str) -> Triangles:
    """`screen` is `(B, V, 3)`, from `to_screen`. Homogeneous edges need no clipping at the near plane."""
    check_faces(faces, screen.shape[1])
    corners = faces.T.flatten().expand(4, len(screen), -1)
    x, y, w, scale = snap(screen, near).permute(2, 0, 1).gather(2, corners).view(4, -1, 3, len(faces))
    (x1, y1, w1), (x2, y2, w2) = ([c.roll(-shift, 1) for c in (x, y, w)] for shift in (1, 2))
    a, b, c = (y1 * w2 - y2 * w1) * SUBPIXELS, (w1 * x2 - w2 * x1) * SUBPIXELS, x1 * y2 - x2 * y1
    area = (c * w).sum(1)
    edges = torch.stack([a, b, c], -1)
    inverse_depth = (edges * scale[..., None]).sum(1) / area[..., None]
    planes = torch.cat([(edges * area.sign()[:, None, :, None]).transpose(1, 2), inverse_depth[:, :, None]], 2)

    too_near = w < near * scale
    drawn = (area != 0) & (area.sign() != CULLED_SIGN[cull]) & area.isfinite() & ~too_near.all(1)
    lows, highs = [], []
    for pixels, limit in ((x / (w * SUBPIXELS), width), (y / (w * SUBPIXELS), height)):
        lows.append(torch.where(too_near.any(1), 0, pixels.amin(1).ceil().clamp(0, limit)))
        highs.append(torch.where(too_near.any(1), limit, (pixels.amax(1).floor() + 1).clamp(0, limit)))
    return Triangles(planes, torch.where(drawn[..., None], torch.stack(lows + highs, -1), 0).int())


def check_faces(faces: Tensor, vertices: int) -> None:
    if ((faces < 0) | (faces >= vertices)).any():
        raise InputError(f"faces must index the mesh's {vertices} vertices")


def check_counts(fragments: int, layers: int) -> None:
    """A layer is never dropped: what cannot be drawn whole is refused."""
    if layers > MAX_LAYERS:
        raise InputError(f"the mesh stacks {layers:,} layers on one pixel, and the limit is {MAX_LAYERS:,}")
    if fragments >= 2**31:
        raise InputError(f"these frames hold {fragments:,} fragments, and the limit is 2**31: draw fewer at a time")
