"""What a clip of something vanishing shows, read from its pixels alone: its two end states, and its progress."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from scipy.sparse import csgraph
from torch import Tensor

from difffx.fitting.guesses.backdrop import commonest_colour
from difffx.fitting.problem import to_float
from difffx.fitting.smoothing import pooled

# Frames are averaged over cells of this side first, which takes out most of the dither.
CELL = 2
SAME = 0.1  # colours closer than this in every channel count as the same

_SAMPLES = 4096
_MOST_FRAMES = 256


def smoothed(frames: Tensor) -> Tensor:
    return torch.cat([pooled(to_float(some), CELL) for some in frames.split(16)])


def distance(a: Tensor, b: Tensor) -> Tensor:
    """Between `(..., C, H, W)` images, at each pixel."""
    return (a - b).abs_().amax(-3)


def changing_pixels(frames: Tensor, weight: Tensor | None) -> Tensor:
    spread = distance(frames.amax(0), frames.amin(0))
    if weight is not None:
        spread *= weight
    return spread > (0.3 * spread.max()).clamp(0.03, 1.5 * SAME)


def bridged(mask: np.ndarray) -> np.ndarray:
    """Grown until parts that belong together, such as the letters of a word, touch."""
    return ndimage.maximum_filter(mask, 2 * round(0.02 * max(mask.shape)) + 1)


@dataclass
class Footage:
    """`frames` are `smoothed`. `whole` and `deepest` are the least and the most vanished of them.

    `gone` is the image with nothing left: the deepest frame, or a flat `colour` if the clip never rests there.
    """

    frames: Tensor
    changing: Tensor
    whole: int
    deepest: int
    colour: Tensor | None

    @classmethod
    def of(cls, frames: Tensor, changing: Tensor) -> "Footage":
        if not changing.any():
            return cls(frames, changing, 0, len(frames) - 1, None)
        picked = np.unique(np.linspace(0, len(frames) - 1, _MOST_FRAMES).round().astype(int))
        colour = torch.zeros(4) if frames.shape[1] == 4 else _surrounding_colour(frames[0], changing)
        whole, deepest, colour = _ends(_sample(frames, changing)[picked], colour)
        return cls(frames, changing, int(picked[whole]), int(picked[deepest]), colour)

    @property
    def gone(self) -> Tensor:
        deepest = self.frames[self.deepest]
        return deepest if self.colour is None else self.colour[:, None, None].expand_as(deepest)

    def reversed(self) -> "Footage":
        return Footage(self.frames, self.changing, self.deepest, self.whole, None)

    def progress(self) -> Tensor:
        """For each frame, from 0 where it is whole to 1 where all has gone."""
        return self.advances().mean(1) if self.changing.any() else torch.zeros(len(self.frames))

    def advances(self) -> Tensor:
        """`(T, N)`: the progress of some of the changing pixels."""
        parts = (_sample(images, self.changing) for images in (self.frames, self.frames[self.whole], self.gone))
        return _advance(*parts)[:, 0]

    def vanishing_order(self) -> tuple[Tensor, Tensor]:
        """For each pixel, the progress at which it vanishes, and whether it shows that."""
        progress, order = self.progress().sort()
        shares = progress.diff(append=progress.new_ones(1)) / 2 + progress.diff(prepend=progress.new_zeros(1)) / 2
        whole = self.frames[self.whole]
        lasts = sum(
            share * (1 - _advance(self.frames[i], whole, self.gone)) for i, share in zip(order, shares) if share
        )
        return torch.zeros_like(whole[0]) + lasts, self.changing & (distance(whole, self.gone) > SAME)

    def subject(self) -> Tensor:
        """The pixels of the thing that vanishes, with the parts of it that never get to."""
        whole = self.frames[self.whole]
        if self.colour is None:
            return self.changing
        stands_out = ((distance(whole, self.gone) > SAME) | self.changing).numpy()
        return torch.from_numpy(
            stands_out & ndimage.binary_propagation(self.changing.numpy(), mask=bridged(stands_out))
        )


def _advance(frames: Tensor, whole: Tensor, gone: Tensor) -> Tensor:
    """0 where a pixel is whole, 1 where it has gone, and a half in an edge."""
    near = (0.4 * distance(whole, gone)).clamp(0.5 * SAME, 1.5 * SAME)
    return ((distance(frames, whole) > near).float() + (distance(frames, gone) < near)) / 2


def _sample(images: Tensor, where: Tensor) -> Tensor:
    """Some of the marked pixels, as images of one row."""
    index = where.flatten().nonzero()[:, 0]
    index = index[torch.linspace(0, len(index) - 1, min(len(index), _SAMPLES)).long()]
    return images.flatten(-2)[..., None, index]


def _surrounding_colour(frame: Tensor, changing: Tensor) -> Tensor | None:
    ring = torch.from_numpy(ndimage.binary_dilation(changing.numpy(), iterations=4)) & ~changing
    if ring.sum() < 16:
        return None
    # Near an unfinished effect lies as much sprite as background, so the frame's border has a say as well.
    border = torch.ones_like(changing)
    border[1:-1, 1:-1] = False
    for pixels in (border & ~changing, ring):
        if pixels.any():
            colour = commonest_colour(frame[:, pixels])[0]
            if (distance(frame, colour[:, None, None])[ring] < SAME).float().mean() > 0.35:
                return colour
    return None


def _ends(samples: Tensor, colour: Tensor | None) -> tuple[int, int, Tensor | None]:
    """The whole frame, the deepest one, and the flat colour behind the effect, given a guess at that colour.

    Frames lie along a path from whole to gone, which their minimum spanning tree follows through any loop.
    """
    apart = torch.cdist(samples.flatten(1), samples.flatten(1), 1).double()
    along = torch.from_numpy(csgraph.shortest_path(csgraph.minimum_spanning_tree(apart.numpy() + 1e-6), directed=False))
    resting = (apart < 0.01 * apart.max()).sum(1) >= 3
    if colour is not None:
        bare = (distance(samples, colour[:, None, None]) < SAME).float().mean((1, 2))
        depth = bare.max() - bare.min()
        if depth > (0.3 if resting[bare.argmax()] else 0.1) or len(colour) == 4:
            # An edge spreads before any hole opens, so of the frames without holes, the whole one lies far from the
            # deepest in looks, and farthest from any hole in time.
            intact = bare <= bare.min() + 0.03 * depth
            remoteness = along[bare.argmax()] * intact
            apart_in_time = ndimage.distance_transform_cdt(intact.numpy()) * np.where(resting, 4, 1)
            whole = np.argmax(np.where(remoteness >= 0.8 * remoteness.max(), apart_in_time, -1))
            deepest = torch.where(bare >= bare.max() - 0.01, along[whole], -1).argmax()
            finished = resting[deepest] and bare[deepest] > 0.9 and len(colour) == 3
            return int(whole), int(deepest), None if finished else colour
    # A looping clip visits each end more than once; the first visit says which state the clip begins with.
    ends = divmod(int(along.argmax()), len(along))
    first, last = sorted(ends, key=lambda end: int((along[end] <= 0.1 * along.max()).int().argmax()))
    (first_colour, first_share), (flat, last_share) = (commonest_colour(samples[end, :, 0]) for end in (first, last))
    if colour is None and first_share > 0.98 > last_share:  # it appears out of a flat colour
        first, last, flat, last_share = last, first, first_colour, first_share
    return first, last, flat if last_share > 0.9 and not resting[last] else None
