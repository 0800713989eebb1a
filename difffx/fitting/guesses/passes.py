"""A recording split into passes, each of which takes one picture to another."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from torch import Tensor

from difffx.fitting.guesses.footage import SAME, Footage, changing_pixels, distance, sampled

# A rest is a run of frames whose progress is near an end, if one of them is all but at it.
_AT_REST, _AT_END = 0.02, 0.002
_LEAST_MOVE = 0.25  # of the deepest
_FEWEST_FRAMES = 3
_FEWEST_CONSISTENT = 6  # frames before a change of settings: a mask can be found for any two or three
_MOST_COMPARED = 256  # frames of a pass, since each is compared with all before it
_NOISE_GROWTH, _CURSOR = 1.5, 0.002  # the most that a picture at rest changes: times its noise, and in mean colour
_LONGEST_REST = 16  # frames kept on either side of one pass among several
_FOREIGN_SHARE = 0.25  # a frame is a picture of its own if it has less than this of either end's pixels


class Pass(NamedTuple):
    frames: range
    merit: float


def find_passes(frames: Tensor, changing: Tensor, *, alone: bool = True) -> list[Pass]:
    """In `smoothed` frames, going by the `changing` pixels. They are `alone` if they are not part of a longer clip."""
    footage = Footage.of(frames, changing)
    if not changing.any():
        return []
    if (third := _third_picture(footage)) is None:
        found = _between_two_ends(footage, alone=alone)
        return [Pass(span, _merit(frames[span.start : span.stop], changing)) for span in found]
    passes = []
    for start, stop in ((0, third + 1), (third, len(frames))):
        part = frames[start:stop]
        own = find_passes(part, changing & changing_pixels(part, None), alone=False)
        passes += [Pass(range(start + found.start, start + found.stop), merit) for found, merit in own]
    return passes


def repeats(frames: Tensor, changing: Tensor) -> bool:
    """Whether the clip comes back to its first picture after leaving it."""
    samples = sampled(frames, changing)
    differing = (distance(samples, samples[0]) > SAME).float().mean((1, 2))
    return bool(((differing < _AT_REST) & (differing.cummax(0).values > 0.25)).any())


def _third_picture(footage: Footage) -> int | None:
    """A frame at which the clip rests, and which is no mixture of its two ends."""
    samples = sampled(footage.frames, footage.changing)
    if len(samples) < 8 or footage.colour is not None:
        return None
    whole, gone = samples[footage.whole], samples[footage.deepest]
    # Noise is no larger over three frames than over one, and a change under way is.
    single, triple = (distance(samples[lag:], samples[:-lag]).mean((1, 2)) for lag in (1, 3))
    steady = (triple < _NOISE_GROWTH * (single[:-2] + single[1:-1] + single[2:]) / 3 + _CURSOR) & (
        triple < 0.25 * distance(whole, gone).mean()
    )
    near = (0.3 * distance(whole, gone)).clamp_max(SAME)
    shares = [(distance(samples[1:-2], end) <= near).float().mean((1, 2)) for end in (whole, gone)]
    foreign = (steady & (shares[0] + shares[1] < _FOREIGN_SHARE)).tolist()
    runs = [list(run) for is_foreign, run in itertools.groupby(range(len(foreign)), foreign.__getitem__) if is_foreign]
    # A rest at the very start or end has nothing on one side of it, so the split is then made at the end next to it.
    for run in sorted((run for run in runs if len(run) > 1), key=len, reverse=True):
        middle = 1 + run[len(run) // 2]
        if run[0] > 0 and run[-1] < len(foreign) - 1:
            return middle
        inner = [end for end in (footage.whole, footage.deepest) if 0 < end < len(samples) - 1]
        if inner:
            return min(inner, key=lambda end: abs(end - middle))
    return None


def _between_two_ends(footage: Footage, *, alone: bool) -> list[range]:
    """Passes are split only where the image is whole or gone."""
    advances = footage.advances()
    progress = advances.mean(1).numpy()
    finishes = progress.max() > 0.9
    from_end = np.minimum(progress - progress.min(), progress.max() - progress if finishes else 1)
    at_rest = _AT_REST + _unrest(progress)
    resting = ndimage.binary_propagation(from_end < _AT_END + _unrest(progress), mask=from_end < at_rest)
    runs = [list(run) for rests, run in itertools.groupby(range(len(progress)), resting.__getitem__) if not rests]
    moves = [run for run in runs if np.ptp(progress[max(run[0] - 1, 0) : run[-1] + 2]) > _LEAST_MOVE * np.ptp(progress)]
    rests = [range(earlier[-1] + 1, later[0]) for earlier, later in itertools.pairwise(moves)]
    turns = [_turning_points(progress, rest) for rest in rests]
    starts, lasts = [0, *(start for _, start in turns)], [*(last for last, _ in turns), len(progress) - 1]
    if len(moves) > 1 or not alone:
        starts = [max(start, run[0] - _LONGEST_REST) if start or not alone else 0 for start, run in zip(starts, moves)]
        lasts = [min(last, run[-1] + _LONGEST_REST) for last, run in zip(lasts, moves)]
    passes = [_consistent_part(advances, progress, range(a, b + 1), run) for a, b, run in zip(starts, lasts, moves)]
    return [frames for frames in passes if len(frames) >= _FEWEST_FRAMES]


def _unrest(progress: np.ndarray) -> float:
    """How much the progress wanders while the picture is whole, as it does where scenery moves."""
    nearly_whole = progress[progress < progress.min() + 2 * _AT_REST]
    return float(np.median(nearly_whole) - progress.min()) if len(nearly_whole) >= 8 else 0.0


def _turning_points(progress: np.ndarray, rest: range) -> tuple[int, int]:
    """Where one pass ends and the next starts: the middle of the frames that are the most whole, or the most gone.

    A rest may hold both, if the clip jumps from one to the other.
    """
    is_gone = progress[rest] > (progress.min() + progress.max()) / 2
    jumps = 1 + np.flatnonzero(np.diff(is_gone))

    def middle(frames: range) -> int:
        remoteness = np.abs(progress[frames] - (progress.min() + progress.max()) / 2)
        return frames[int(np.percentile(np.flatnonzero(remoteness > remoteness.max() - 1e-3), 50, method="nearest"))]

    return (rest[jumps[0] - 1], rest[jumps[-1]]) if len(jumps) else (middle(rest), middle(rest))


def _merit(frames: Tensor, changing: Tensor) -> float:
    """The best is deep, well sampled, and cut by a mask: most pixels are whole or gone, as in a fade none is."""
    footage = Footage.of(frames, changing & changing_pixels(frames, None))
    if not footage.changing.any():
        return 0.0
    advances = footage.advances()
    progress = advances.mean(1)
    levels, under_way = len((progress * 50).round().unique()), (progress > 0.2) & (progress < 0.8)
    decided = float((advances[under_way] != 0.5).float().mean()) if under_way.any() else 0.0
    rests_whole = (progress < progress.min() + 1e-3).sum() >= 3  # only then is the intact image there to recover
    extent = float((progress.max() - progress.min()) * footage.changing.sum())
    vanishes = footage.whole < footage.deepest
    return extent * min(levels, 8) * (0.1 + decided) * (1.05 if vanishes else 1) * (1.25 if rests_whole else 1)


def _consistent_part(advances: Tensor, progress: np.ndarray, frames: range, moving: list[int]) -> range:
    """Cut a pass where the clip jumps back to loop, and an unfinished one where its settings change."""
    own = progress[frames.start : frames.stop]
    jumps = (frames.start + 1 + np.flatnonzero(np.abs(np.diff(own)) > 0.9 * np.ptp(own))).tolist()
    start = max([t for t in jumps if t <= moving[0]], default=frames.start)
    stop = min([t for t in jumps if t > moving[-1]], default=frames.stop)
    if progress[start:stop].max() > 0.9:
        return range(start, stop)
    # Under one set of settings, all pixels advance or retreat together. A wider edge or another noise does both.
    advances = advances[start:stop]
    changes = [0, *(1 + advances.diff(dim=0).any(1).nonzero()[:, 0]).tolist()]
    compared = changes[:: math.ceil(len(changes) / _MOST_COMPARED)]
    for count, index in enumerate(compared, 1):
        advance, earlier = advances[index], advances[compared[:count]]
        came_back, gave_way = (earlier == 1) & (advance < 1), advance > earlier
        if came_back.float().mean(1).minimum(gave_way.float().mean(1)).max() > 0.03:
            # Someone was at the controls, and probably began when the effect first paused.
            along = progress[start : start + index]
            pauses = [
                i for i in range(len(along) - 2) if np.ptp(along[i : i + 3]) < 1e-3 and abs(along[i] - along[0]) > 0.2
            ]
            kept = min(pauses, default=index - 1) + 1
            return range(start, start + kept if kept >= _FEWEST_CONSISTENT else stop)
    return range(start, stop)
