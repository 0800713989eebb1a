"""When a browser shows each frame of a GIF, an APNG or a WebP."""

from collections.abc import Sequence

import numpy as np

# In seconds. Browsers take a delay this short for one that was never set.
_UNSET, _USUAL = 0.01, 0.1


def played_times(delays: Sequence[float] | np.ndarray) -> list[float]:
    """From the delay after each frame but the last."""
    played = np.where(np.round(delays, 6) <= _UNSET, _USUAL, delays)
    return np.cumsum([0, *played]).round(9).tolist()
