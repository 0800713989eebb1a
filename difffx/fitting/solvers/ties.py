"""Which errors are as good as a frame's least one."""

from typing import NamedTuple

from torch import Tensor

_ROUNDING = 0.25 * (0.5 / 255) ** 2  # what rounding to 8 bits can add, where it pushes many pixels the same way
_CHANCE = 9  # variances, in a sum of squares: white noise favours a wrong value by more once in some hundred frames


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
