"""A global search for the tiling and offset at which a repeating texture matches an image."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from difffx.fitting.smoothing import resized
from difffx.fitting.solvers.evolve import climb

CONVINCING = 0.8  # a correlation that chance does not reach

_GRID = 96  # offsets tried along each axis
_TILINGS = torch.arange(math.log(0.12), math.log(8), 0.05).exp()
_FINALISTS = 24


class Alignment(NamedTuple):
    """The texture's uv is `scale * uv + shift`, where uv runs over the fitted crop."""

    scale: Tensor
    shift: Tensor
    correlation: float


class Matcher:
    """Correlates textures with `(C, h, w)` values at the marked pixels, whose uv are `u` along and `v` down.

    With `detrend`, smooth gradients across the image count for nothing.
    """

    def __init__(
        self, image: Tensor, marked: Tensor, u: Tensor, v: Tensor, generator: torch.Generator, detrend: bool
    ) -> None:
        rows, columns = marked.nonzero().T
        uv = torch.stack([u[columns], v[rows]], 1)
        self.centre, self.extent = uv.mean(0), (uv.amax(0) - uv.amin(0)).clamp_min(1e-3)
        self.generator, x, y = generator, *(uv - self.centre).T
        trends = torch.stack([x * 0 + 1, x, y, x * x, y * y] if detrend else [x * 0 + 1], 1)
        whole = torch.zeros_like(image)
        whole[:, rows, columns] = _without(torch.linalg.qr(trends).Q, image[:, rows, columns])
        size = [min(side, _GRID) for side in image.shape[1:]]
        self.coarse = resized(whole, size)
        self.u, self.v = (
            resized((axis - centre)[None, None], (1, side))[0, 0]
            for axis, centre, side in zip((u, v), self.centre, size[::-1])
        )
        some = torch.randperm(len(uv), generator=generator)[:1500]
        self.uv, self.trends = uv[some] - self.centre, torch.linalg.qr(trends[some]).Q
        self.values = F.normalize(_without(self.trends, image[:, rows[some], columns[some]]).flatten(), dim=0)

    def at(self, texture: Tensor, scale: Tensor, shift: Tensor) -> Alignment:
        correlation = self._correlations(_padded(texture), scale[None], (shift + scale * self.centre)[None])
        return Alignment(scale, shift, float(correlation))

    def search(self, texture: Tensor, aspects: Sequence[float], *, signed: bool, thorough: bool = True) -> Alignment:
        """Tilings of the likely `aspects` (v over u) come first. If none convinces, a `thorough` one tries all pairs.

        Unless `signed`, an inverted texture matches too, with a negative correlation.
        """
        tilings = _TILINGS / self.extent.max()
        likely = [(u, u * aspect) for aspect in aspects for u in tilings.tolist()]
        every = [(u, v) for u in tilings.tolist() for v in tilings.tolist() if 0.25 < v / u / aspects[0] < 4]
        found = []
        for pairs in (likely, every)[: 1 + thorough]:
            scales = torch.tensor(
                [(u, sign * v) for u, v in pairs for sign in (1, -1)]
            )  # engines differ on v's direction
            found.append(self._refined(texture, *self._best_shifts(texture, scales, signed), signed))
            if abs(found[-1].correlation) > CONVINCING:
                break
        return max(found, key=lambda alignment: abs(alignment.correlation))

    def _best_shifts(self, texture: Tensor, scales: Tensor, signed: bool) -> tuple[Tensor, Tensor]:
        """For each scale, the covariance at every shift is one inverse transform. The best few go on."""
        small = resized(texture, (_GRID, _GRID)).flip(1)
        spectrum = torch.fft.rfft2(small - small.mean((1, 2), keepdim=True))
        along_v, along_u = torch.fft.fftfreq(_GRID, 1 / _GRID), torch.fft.rfftfreq(_GRID, 1 / _GRID)
        peaks = []
        for some in scales.split(128):
            columns = _waves(along_u, some[:, 0], self.u).mT
            rows = _waves(along_v, some[:, 1], self.v)
            product = sum(
                rows @ (plane.to(columns.dtype) @ columns) * waves for plane, waves in zip(self.coarse, spectrum)
            )
            covariance = torch.fft.irfft2(product, (_GRID, _GRID)).flatten(1)
            peaks.append((covariance if signed else covariance.abs()).max(1))
        strength, place = (torch.cat(part) for part in zip(*peaks))
        shifts = (torch.stack([place % _GRID, place // _GRID], 1) + 0.5) / _GRID
        best = list(_apart(strength.argsort(descending=True)[:2000], scales, shifts))
        return scales[best], shifts[best]

    def _refined(self, texture: Tensor, scales: Tensor, shifts: Tensor, signed: bool) -> Alignment:
        padded = _padded(texture)

        def decode(points: Tensor) -> tuple[Tensor, Tensor]:
            return points[:, :2] / self.extent * 2, points[:, 2:]

        def cost(points: Tensor) -> Tensor:
            correlations = self._correlations(padded, *decode(points))
            return -(correlations if signed else correlations.abs())

        points = torch.cat([scales * self.extent / 2, shifts], 1)
        points, _ = climb(cost, points, 0.01, 14, self.generator)
        points, _ = climb(cost, points[:1], 0.003, 40, self.generator)
        (scale,), (shift,) = decode(points)
        return self.at(texture, scale, shift - scale * self.centre)

    def _correlations(self, padded: Tensor, scales: Tensor, shifts: Tensor) -> Tensor:
        uv = (self.uv * scales[:, None] + shifts[:, None]) % 1
        inner = torch.tensor([1 - 2 / padded.shape[2], 2 / padded.shape[1] - 1])
        samples = F.grid_sample(padded[None], ((2 * uv - 1) * inner)[None], align_corners=False)[0]
        return F.normalize(_without(self.trends, samples).transpose(0, 1).flatten(1), dim=1, eps=1e-4) @ self.values


def _without(trends: Tensor, values: Tensor) -> Tensor:
    return values - (values @ trends) @ trends.T


def _padded(texture: Tensor) -> Tensor:
    small = resized(texture, [min(side, 384) for side in texture.shape[1:]])
    return F.pad(small, (1, 1, 1, 1), mode="circular")


def _waves(frequencies: Tensor, scales: Tensor, places: Tensor) -> Tensor:
    """The texture's Fourier basis at the image's pixels, less the waves too fine for those pixels to hold."""
    unique, inverse = scales.unique(return_inverse=True)
    cycles = unique[:, None, None] * frequencies[:, None]
    held = cycles.abs() * (places[-1] - places[0]).abs() < len(places) / 2
    return torch.polar(held.float().expand(-1, -1, len(places)), math.tau * cycles * places)[inverse]


def _apart(order: Tensor, scales: Tensor, shifts: Tensor) -> Iterator[int]:
    """The best candidates that are not neighbours of better ones."""
    for _ in range(_FINALISTS):
        if not len(order):
            return
        yield int(order[0])
        same_scale = ((scales[order] / scales[order[0]] - 1).abs() < 0.08).all(1)
        order = order[~(same_scale & ((shifts[order] - shifts[order[0]]).abs() < 0.04).all(1))]
