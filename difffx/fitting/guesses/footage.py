"""What a clip of something vanishing shows, read from its pixels alone: its two end states, and its progress."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from scipy.sparse import csgraph
from torch import Tensor

from difffx.fitting.guesses.backdrop import commonest_colour
from difffx.fitting.problem import Problem
from difffx.fitting.smoothing import pooled
from difffx.fitting.view import to_float

# Frames are averaged over cells of this side first, which takes out most of the dither.
CELL = 2
SAME = 0.1  # colours closer than this in every channel count as the same
BEGUN = 0.02  # of the progress: within this of either end, a frame is at rest

_SAMPLES = 4096
_SPECK = 0.02  # of the largest part
_LEAP = 3  # times as far, for frames that are not neighbours: a pale sprite looks more like gone than like charred
_FAINT = 0.02  # the least difference that is more than rounding
_TOUCHING = 0.15  # of the outline of what changes, the most that a mere neighbour shares
_MARGIN = 0.05  # of the frame: with this much of a plain background showing around it, a picture is a sprite
_SWEPT = 0.3  # of a hole
_MOST_FRAMES = 256
_FLAT = 0.85  # the share of one colour that makes a picture a plain background, with a panel or a button on it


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


def bounding_box(mask: Tensor) -> tuple[int, int, int, int]:
    """Left, top, right and bottom, the last two exclusive."""
    rows, columns = mask.any(1).nonzero(), mask.any(0).nonzero()
    return int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1


def footage_of(problem: Problem) -> Footage:
    frames = smoothed(problem.frames)
    weight = None if problem.weight is None else pooled(problem.weight[0, :: problem.step, :: problem.step], CELL) == 1
    footage = Footage.of(frames, changing_pixels(frames, weight))
    if footage.changing.any() and (own := footage.changing & footage.subject()).any():
        footage.changing = own
    return footage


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
    def of(cls, frames: Tensor, changing: Tensor) -> Footage:
        if not changing.any():
            return cls(frames, changing, 0, len(frames) - 1, None)
        picked = np.unique(np.linspace(0, len(frames) - 1, _MOST_FRAMES).round().astype(int))
        colour = torch.zeros(4) if frames.shape[1] == 4 else _surrounding_colour(frames[0], changing)
        whole, deepest, colour = _ends(sampled(frames, changing)[picked.tolist()], colour)
        return cls(frames, changing, int(picked[whole]), int(picked[deepest]), colour)

    @property
    def gone(self) -> Tensor:
        deepest = self.frames[self.deepest]
        return deepest if self.colour is None else self.colour[:, None, None].expand_as(deepest)

    def reversed(self) -> Footage:
        return Footage(self.frames, self.changing, self.deepest, self.whole, None)

    def progress(self) -> Tensor:
        """For each frame, from 0 where it is whole to 1 where all has gone."""
        return self.advances().mean(1) if self.changing.any() else torch.zeros(len(self.frames))

    def advances(self) -> Tensor:
        """`(T, N)`: the progress of some of the changing pixels."""
        parts = (sampled(images, self.changing) for images in (self.frames, self.frames[self.whole], self.gone))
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
        """The pixels of the thing that vanishes, with its faint parts and those that never get to go."""
        changing, apart = self.changing.numpy(), distance(self.frames[self.whole], self.gone).numpy()
        faintest = self.faintest()
        faint = ndimage.binary_opening(apart > faintest)
        # What is the same at both ends is a button that was pressed, unless the sprite lies all around it.
        between_ends = changing & (distance(self.frames[self.whole], self.frames[self.deepest]) > faintest).numpy()
        between_ends = (
            ndimage.binary_propagation(ndimage.binary_opening(between_ends), mask=between_ends)
            if ndimage.binary_opening(between_ends).any()
            else between_ends
        )
        changing = (
            changing & ndimage.binary_fill_holes(ndimage.binary_dilation(between_ends))
            if between_ends.any()
            else changing
        )
        changing = _without_specks(changing | _swept_holes(between_ends, changing))
        if self.colour is None:
            closed = ndimage.binary_fill_holes(bridged(changing))
            border = np.concatenate([changing[0], changing[-1], changing[:, 0], changing[:, -1]])
            is_plain = commonest_colour(self.gone.flatten(1))[1] > _FLAT
            has_margin = is_plain and ndimage.binary_fill_holes(changing | faint).mean() < 1 - _MARGIN
            if closed.mean() > _FLAT and border.mean() > 0.3 and not has_margin:  # one picture in place of another
                return torch.ones_like(self.changing)
            return torch.from_numpy(ndimage.binary_propagation(changing, mask=changing | (faint & closed)))
        remains = (distance(self.frames[self.deepest], self.gone) > SAME).numpy()
        subject = ndimage.binary_propagation(changing, mask=changing | (faint & ~remains))
        outline = ndimage.binary_dilation(subject) & ~subject
        if (outline & remains).sum() > _TOUCHING * outline.sum() or (
            subject & remains
        ).sum() > _TOUCHING * subject.sum():
            stands_out = (apart > SAME) | subject
            subject = stands_out & ndimage.binary_propagation(subject, mask=bridged(stands_out))
        return torch.from_numpy(subject)

    def faintest(self) -> float:
        """The least difference from the background that is not noise."""
        apart = distance(self.frames[self.whole], self.gone)[torch.from_numpy(~bridged(self.changing.numpy()))]
        noise = apart[apart < SAME][:: max(1, len(apart) // _SAMPLES)]
        return min(max(1.5 * float(noise.quantile(0.9)), _FAINT), SAME) if len(noise) > 16 else SAME / 2


def _swept_holes(outline: np.ndarray, changing: np.ndarray) -> np.ndarray:
    """A part of the background's colour is known from a real hole by the edge that passes over it."""
    labels, count = ndimage.label(ndimage.binary_fill_holes(outline) & ~outline)
    shares = ndimage.mean(changing, labels, np.arange(1, count + 1)) if count else []
    return np.r_[False, np.greater(shares, _SWEPT)][labels]


def _without_specks(marked: np.ndarray) -> np.ndarray:
    """Without what is both tiny and far from the rest, such as a cursor."""
    labels, _ = ndimage.label(bridged(marked))
    areas = np.bincount(labels[marked], minlength=labels.max() + 1)
    return marked & (areas >= _SPECK * areas.max())[labels]


def _advance(frames: Tensor, whole: Tensor, gone: Tensor) -> Tensor:
    """0 where a pixel is whole, 1 where it has gone, and a half in an edge."""
    near = (0.4 * distance(whole, gone)).clamp(0.5 * SAME, 1.5 * SAME)
    return ((distance(frames, whole) > near).float() + (distance(frames, gone) < near)) / 2


def sampled(images: Tensor, where: Tensor) -> Tensor:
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
    order = np.arange(len(apart))
    lengths = apart.numpy() * np.where(abs(order - order[:, None]) == 1, 1, _LEAP) + 1e-6
    along = torch.from_numpy(csgraph.shortest_path(csgraph.minimum_spanning_tree(lengths), directed=False))
    resting = (apart < 0.01 * apart.max()).sum(1) >= 3
    if colour is not None:
        bare = (distance(samples, colour[:, None, None]) < SAME).float().mean((1, 2))
        depth = bare.max() - bare.min()
        if depth > (0.3 if resting[bare.argmax()] else 0.1) or len(colour) == 4:
            # An edge spreads before any hole opens, so of the frames without holes, the whole one lies far from the
            # deepest in looks, and farthest from any hole in time.
            # A sprite may be much like its background, so a hole is only what is as near that as the noise allows.
            away = distance(samples, colour[:, None, None])
            deep = away[bare.argmax()]
            holes = (away < (2 * deep[deep < SAME].median()).clamp(_FAINT, SAME)).float().mean((1, 2))
            intact = holes <= holes.min() + 0.03 * (holes.max() - holes.min())
            remoteness = along[bare.argmax()] * intact
            apart_in_time = ndimage.distance_transform_cdt(intact.numpy()) * np.where(resting, 4, 1)
            whole = np.argmax(np.where(remoteness >= 0.8 * remoteness.max(), apart_in_time, -1))
            deepest = torch.where(bare >= bare.max() - 0.01, along[whole], -1).argmax()
            finished = resting[deepest] and bare[deepest] > 0.9 and len(colour) == 3
            return int(whole), int(deepest), None if finished else colour
    # A looping clip visits each end more than once; the first visit says which state the clip begins with.
    ends = _farthest_apart(apart, along, resting)
    first, last = sorted(ends, key=lambda end: int((apart[end] <= 0.1 * apart.max()).int().argmax()))
    (first_colour, first_share), (flat, last_share) = (commonest_colour(samples[end, :, 0]) for end in (first, last))
    if colour is None and first_share > max(last_share + 0.01, _FLAT):  # it appears out of a flat colour
        first, last, flat, last_share = last, first, first_colour, first_share
    return first, last, flat if last_share > 0.9 and not resting[last] else None


def _farthest_apart(apart: Tensor, along: Tensor, resting: Tensor) -> tuple[int, int]:
    """Two frames, of those at which the clip rests if they will do. With several masks, no one path holds them all."""
    outer = resting.clone()
    outer[[0, -1]] = True
    for pairs in (apart * resting * resting[:, None], apart * outer * outer[:, None], apart * resting):
        if pairs.max() > 0.8 * apart.max():
            return divmod(int(pairs.argmax()), len(apart))
    return divmod(int(along.argmax()), len(along))
