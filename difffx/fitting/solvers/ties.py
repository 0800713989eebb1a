"""Which errors are as good as a frame's least one."""

from typing import NamedTuple

import torch
from torch import Tensor

from difffx.fitting.problem import Problem
from difffx.fitting.smoothing import pooled

_ROUNDING = 0.25 * (0.5 / 255) ** 2  # what rounding to 8 bits can add, where it pushes many pixels the same way
_CHANCE = 9  # variances, in a sum of squares: white noise favours a wrong value by more once in some hundred frames
_CELLS = (1, 4)  # a codec's errors are weak at the first of these scales, and dither at the second
_MEDIAN_SQUARE = 0.455  # of a normal variable


class Ties(NamedTuple):
    """A value fits as well as the best while its error is within `slack`, and a `share` of the best's.

    The `noise` in that error has no part in the share, since it averages out over a frame.
    """

    share: float
    slack: float = 0.0
    noise: float = 0.0

    def among(self, errors: Tensor, least: Tensor) -> Tensor:
        return errors <= least + self.share * (least - self.noise).clamp_min(0) + self.slack + _ROUNDING

    def despite(self, variance: float, count: int, kept: float = 1.0) -> Ties:
        """With white noise in each of a frame's `count` numbers, of which the error has `kept` this much."""
        return Ties(self.share, self.slack + _CHANCE * variance / count, kept * variance)


def white_noise(problem: Problem) -> float:
    """The variance of that part of the fit's errors which is independent from one pixel to the next."""
    residual = problem.few_frames(problem.active, 2**18).residual()
    cells = [cell for cell in _CELLS if 2 * cell <= min(residual.shape[-2:])]
    return float(torch.stack([_variance(pooled(residual, c)) * c**2 for c in cells]).min()) if cells else 0.0


def _variance(images: Tensor) -> Tensor:
    """From the finest detail, which is little but noise in most places."""
    squares = images.diff(dim=-1)[..., ::2].diff(dim=-2)[..., ::2, :].square_().flatten()
    return squares.nan_to_num_(0, 0).median() / (4 * _MEDIAN_SQUARE)
