"""How well the exact render explains the clip, judged against the clip's own noise."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from difffx.fitting.outcome import Verdict
from difffx.fitting.problem import Problem
from difffx.fitting.smoothing import KEPT_BY_BLUR, blurred, grown, white_noise

# The share of the clip's changing pattern that a fit must explain to be following the effect.
# Where vertices move, the outline alone explains much, even with every thread in the wrong place.
_FOLLOWED, _FOLLOWED_IN_MOTION = 0.65, 0.85
EXPLAINED_ENOUGH = 0.9  # for no other search, or reading of the clip, to be tried

_STILL = 0.04  # a blurred pixel that changes less than this between frames shows only noise
_SIGMAS = 4  # and so does one within so many deviations of a heavy noise
ROUNDING = (1 / 255) ** 2 / 12  # the mean square that 8 bits leave
_FRAMES_AT_ONCE = 16
_MOST_DECOMPOSED = 256  # frames, since the work grows with their cube


class Measures(NamedTuple):
    """Mean squares, all but `errors` taken after the blur.

    change: the clip's variance over time. pattern: what is left of that after the best plain cross-fade, which any
    wrong texture could imitate. floor: the clip's noise.
    """

    errors: list[float]
    blurred: float
    change: float
    pattern: float
    floor: float
    changing_share: float
    needed: float

    @property
    def explained(self) -> float:
        return 1 - self.blurred / self._to_explain

    @property
    def is_drowned(self) -> bool:
        """Whether the noise alone leaves more than any fit may."""
        return self.flickers and self.floor > (1 - self.needed) * self._to_explain

    @property
    def _to_explain(self) -> float:
        return max(self.pattern, 0.05 * self.change, ROUNDING)

    @property
    def at_noise_floor(self) -> bool:
        # The second term is what a driver's own rounding moves: a few pixels in a thousand along the edges.
        return self.blurred <= 3 * self.floor + 0.001 * self.pattern and self.explained > 0.9

    @property
    def is_lossy(self) -> bool:
        """Whether more is left than a lossless file of the fit would leave."""
        return self.blurred > 4 * ROUNDING

    @property
    def flickers(self) -> bool:
        return self.floor > ROUNDING

    @property
    def is_still(self) -> bool:
        return len(self.errors) > 1 and self.changing_share < 2e-4

    @property
    def verdict(self) -> Verdict:
        if self.is_still or self.explained < self.needed:
            return "poor"
        return "good" if self.at_noise_floor else "approximate"

    def metrics(self) -> dict[str, float]:
        mse = sum(self.errors) / len(self.errors)
        decibels = {"psnr": psnr(mse), "blurred_psnr": psnr(self.blurred), "noise_floor_psnr": psnr(self.floor)}
        return {"mse": mse, **decibels, "explained": self.explained}


def psnr(mse: float) -> float:
    return -10 * math.log10(max(mse, 1e-10))


def measure(problem: Problem, quick: bool = False, among: Sequence[int] | None = None) -> Measures:
    """Over all frames, or `quick`ly over a few, or thinly over those that it is `among`."""
    among = problem.spread(8) if quick else among
    views = problem.chunks() if among is None else [problem.view(among, 2**16 * max(len(among), 8))]
    errors, residuals, targets, whites = [], [], [], []
    for view in views:
        residual = view.residual()
        errors.append(torch.linalg.vector_norm(residual.flatten(1), dim=1).square() / residual[0].numel())
        residuals.append(blurred(residual))
        whites.append(white_noise(residual[-1] - residual[0]))
        # In place of clutter goes what the fit draws there, which changes no more than the effect does.
        shown = view.target if problem.clutter is None else view.render().sub_(residual)
        targets.append(blurred(shown if view.ignoring is None else shown * view.ignoring))
    frames, left = torch.cat(targets), torch.cat(residuals)
    changing_share = ((frames.amax(0) - frames.amin(0)).amax(0) > 2 * _STILL).float().mean()
    # A lone frame has no time to vary over, so its pattern is its variation in space.
    varying = (frames - (frames.mean(0) if len(frames) > 1 else frames.mean((2, 3), keepdim=True))).flatten(1)
    change = varying.square().mean()
    pattern = (change - _cross_fade(varying)).clamp_min(0) if len(frames) > 2 else change
    flicker = _flicker(frames, left, torch.stack(whites).max())
    means = torch.stack([left.square_().mean(), change, pattern, flicker, changing_share])
    *each, missed, in_all, patterned, noise, share = torch.cat([*errors, means]).tolist()  # a GPU waits for each copy
    needed = _FOLLOWED_IN_MOTION if problem.effect.moves_vertices() else _FOLLOWED
    return Measures(each, missed, in_all, patterned, max(noise, ROUNDING), share, needed)


def _flicker(frames: Tensor, residuals: Tensor, white: Tensor) -> Tensor:
    """The variance of the noise, from the pixels that stand still between one frame and the next.

    What the fit changes there as well, such as a glitch's grain, is the effect's. A step between two frames has
    `white` noise of this variance before the blur.
    """
    noise, moving = [], (_SIGMAS**2 * KEPT_BY_BLUR * white).clamp_min(_STILL**2)
    for first in range(0, len(frames) - 1, _FRAMES_AT_ONCE):
        steps, missed = (images[first : first + _FRAMES_AT_ONCE + 1].diff(dim=0) for images in (frames, residuals))
        drawn, steps = missed.add_(steps).square_(), steps.square_()
        still = ~grown(steps.amax(1, keepdim=True) >= moving, 2)  # the blur spreads real changes
        noise.append(
            steps.sub_(drawn).mul_(still).sum((1, 2, 3)).clamp_min(0) / (still.sum((1, 2, 3)) + 1) / steps.shape[1] / 2
        )
    return torch.cat(noise).mean() if noise else frames.new_zeros(())


def _cross_fade(varying: Tensor) -> Tensor:
    """How much of the mean square of `(T, N)` frames one picture explains, at a strength of its own in each."""
    some = varying[:: math.ceil(len(varying) / _MOST_DECOMPOSED)]
    strengths = torch.linalg.eigh((some @ some.T).cpu().double()).eigenvectors[:, -1]
    picture = F.normalize(strengths.float().to(some.device) @ some, dim=0)
    return (varying @ picture).square().sum() / varying.numel()
