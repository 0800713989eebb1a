"""Where and when in a recording the effect is: its region, and one pass of it."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from difffx.effects.effect import Effect
from difffx.fitting.guesses.footage import CELL, SAME, Footage, bridged, changing_pixels, distance, smoothed
from difffx.fitting.problem import lattice_step
from difffx.fitting.smoothing import pooled
from difffx.media.clip import Clip, Frames

# A rest is a run of frames whose progress is near an end, if one of them is all but at it.
_AT_REST, _AT_END = 0.02, 0.002
_FEWEST_FRAMES = 4
_MOST_COMPARED = 256  # frames of a pass, since each is compared with all before it


def find_effect(
    effect: Effect, clip: Clip, frames: Frames | None, crop: Sequence[int] | None, weight: Tensor | None
) -> tuple[Frames | None, Sequence[int] | None, list[str]]:
    """Whichever of `frames` and `crop` is None is chosen, and a note says how."""
    if crop is None and "rect" in effect.given:  # it is a share of the crop, which must then stay as it is
        crop = (0, 0, *clip.size[::-1])
    # A given sprite often fills the frame with its transparent margins, and a crop would only displace it.
    worth_cropping = 0.35 if "main" in effect.given else 0.85
    if frames is not None and crop is not None:
        return frames, crop, []
    given = clip.select(frames, crop)
    step = lattice_step(math.prod(given.size), min(2**19, 2**25 / len(given)))
    if weight is not None:
        x, y, width, height = crop or (0, 0, *clip.size[::-1])
        weight = pooled(weight[0, y : y + height : step, x : x + width : step], CELL) == 1
    images = torch.cat([smoothed(chunk) for _, chunk in given.chunks(step)])
    changing = changing_pixels(images, weight)
    notes: list[str] = []
    if not changing.any():
        return frames, crop, notes
    if crop is None:
        changing = _main_part(changing, distance(images, images[0]) > SAME)
    footage = Footage.of(images, changing)
    if frames is None:
        chosen = _best_pass(footage)
        frames, images = slice(chosen.start, chosen.stop), images[chosen.start : chosen.stop]
        notes.append(f"the pass is frames {clip.indices[chosen.start]}:{clip.indices[chosen[-1]] + 1}")
        footage = Footage.of(images, changing & changing_pixels(images, weight))
    if crop is None:
        # What differs between the two ends leaves out a cursor that wandered through in between.
        between_ends = footage.changing & (distance(images[footage.whole], images[footage.deepest]) > SAME / 2)
        if between_ends.any():
            footage.changing = _main_part(between_ends, between_ends[None])
            crop = _padded_box(footage.subject(), step * CELL, clip.size, worth_cropping)
            notes.append(f"the region is {clip.crop[0] + crop[0]},{clip.crop[1] + crop[1]},{crop[2]},{crop[3]}")
    return frames, crop, notes


def bounding_box(mask: Tensor) -> tuple[int, int, int, int]:
    """Left, top, right and bottom, the last two exclusive."""
    rows, columns = mask.any(1).nonzero(), mask.any(0).nonzero()
    return int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1


def _main_part(changing: Tensor, differing: Tensor) -> Tensor:
    """The connected part that changes the most pixels at one time: not a cursor's trail, a counter or a slider."""
    labels, count = ndimage.label(bridged(changing.numpy()))
    areas = [np.bincount(labels[(frame & changing).numpy()], minlength=count + 1) for frame in differing]
    return changing & torch.from_numpy(labels == np.max(areas, 0).argmax())


def _padded_box(mask: Tensor, cell: int, size: tuple[int, int], worth_cropping: float) -> tuple[int, int, int, int]:
    left, top, right, bottom = (edge * cell for edge in bounding_box(mask))
    margin = cell + round(0.02 * max(right - left, bottom - top))
    left, top, right, bottom = (
        max(left - margin, 0),
        max(top - margin, 0),
        min(right + margin, size[1]),
        min(bottom + margin, size[0]),
    )
    if (right - left) * (bottom - top) > worth_cropping * math.prod(size):
        return 0, 0, size[1], size[0]
    return left, top, right - left, bottom - top


def _best_pass(footage: Footage) -> range:
    """Passes are split only where the image is whole or gone. The deepest and best sampled one wins."""
    if not footage.changing.any():
        return range(len(footage.frames))
    advances = footage.advances()
    progress = advances.mean(1).numpy()
    finishes = progress.max() > 0.9
    from_end = np.minimum(progress - progress.min(), progress.max() - progress if finishes else 1)
    resting = ndimage.binary_propagation(from_end < _AT_END, mask=from_end < _AT_REST)
    runs = [list(run) for at_rest, run in itertools.groupby(range(len(progress)), resting.__getitem__) if not at_rest]
    moves = [run for run in runs if np.ptp(progress[max(run[0] - 1, 0) : run[-1] + 2]) > 0.1]
    turns = [
        0,
        *(_turning_point(progress, range(a[-1] + 1, b[0])) for a, b in itertools.pairwise(moves)),
        len(progress) - 1,
    ]
    passes = [
        _consistent_part(advances, progress, range(first, last + 1), run)
        for (first, last), run in zip(itertools.pairwise(turns), moves)
    ]

    def merit(frames: range) -> float:
        along = progress[frames]
        levels = len(np.unique((along * 50).round()))
        rests_whole = (along < progress.min() + 1e-3).sum() >= 3  # only then is the intact image there to recover
        return np.ptp(along) * min(levels, 10) * (1.05 if along[-1] > along[0] else 1) * (1.25 if rests_whole else 1)

    passes = [frames for frames in passes if len(frames) >= _FEWEST_FRAMES]
    return max(passes, key=merit, default=range(len(progress)))


def _turning_point(progress: np.ndarray, rest: range) -> int:
    """The middle of the frames of a rest that are the most whole, or the most gone."""
    remoteness = np.abs(progress[rest] - (progress.min() + progress.max()) / 2)
    return rest[int(np.percentile(np.flatnonzero(remoteness > remoteness.max() - 1e-3), 50, method="nearest"))]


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
            return range(start, start + min(pauses, default=index - 1) + 1)
    return range(start, stop)
