"""The flat effects and the Web's vertices as anyone would write them in PyTorch: the peers of the steps."""

import math

import torch
from torch import Tensor


def burn(main: Tensor, noise: Tensor, percent: Tensor, softness: float) -> Tensor:
    p, n = percent[:, None, None, None], noise[:1]
    charred = torch.sigmoid((2 * p - n) / softness)
    rgb = main[:3] * (1 + charred * (noise[:3] - 1))
    alpha = main[3:] * (1 - 0.8 * p * charred) * torch.sigmoid((n - p) / softness)
    return torch.cat([rgb * alpha, alpha], 1)


def dissolve(main: Tensor, noise: Tensor, percent: Tensor, width: Tensor, stops: Tensor, softness: float) -> Tensor:
    """Without the sweep, the feather or movable stops, all of which ours computes."""
    depth = noise[:1] - percent[:, None, None, None]
    across, stops = 3 * depth / width, stops[:, :, None, None]
    edge = stops[0] + sum((stops[i + 1] - stops[i]) * (across - i).clamp(0, 1) for i in range(3))
    edge = edge * torch.sigmoid((width - depth) / softness)
    alpha = main[3:] * torch.sigmoid(depth / softness)
    return torch.cat([(main[:3] * (1 - edge[:, 3:]) + edge[:, :3]).clamp(0, 1) * alpha, alpha], 1)


def web_clip_positions(vertices: Tensor, normals: Tensor, times: Tensor, jitter: Tensor) -> Tensor:
    """`(T, V, 4)` for the default camera and a square frame, with y down so that row 0 is the top."""
    t, (k1, k2, b1) = times[:, None], jitter
    x, z = vertices[:, 0] - 2 * t * normals[:, 0], vertices[:, 2] + t * normals[:, 2]
    y = vertices[:, 1] + t * normals[:, 1] + 1 - k2 * torch.sin(t * k1 * x * z + b1)
    depth, focal, near, far = z + 10, 1 / math.tan(math.radians(30)), 0.3, 1000
    return torch.stack([focal * x, focal * (1 - y), (depth * (far + near) - 2 * far * near) / (far - near), depth], -1)
