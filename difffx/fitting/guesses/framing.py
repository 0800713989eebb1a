"""Where and when in a recording the effect is: its region, and its passes."""

import math

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from difffx.fitting.guesses.footage import (
    CELL,
    SAME,
    Footage,
    bounding_box,
    bridged,
    changing_pixels,
    distance,
    smoothed,
)
from difffx.fitting.guesses.passes import Pass, find_passes, repeats
from difffx.fitting.smoothing import pooled
from difffx.fitting.view import lattice_step
from difffx.media.clip import Clip, Crop

_SURVEYED_FRAME, _SURVEYED_CLIP = 2**19, 2**25  # pixels
_TRAIL = 0.3  # of a region's changes, the most that may lie outside what differs between its ends


class Survey:
    """A coarse look at all the frames of a clip. `weight`, of its size, is 0 on the pixels to ignore."""

    def __init__(self, clip: Clip, weight: Tensor | None, *, whole_frame: bool) -> None:
        self.clip, self.whole_frame = clip, whole_frame
        self.step = lattice_step(math.prod(clip.size), min(_SURVEYED_FRAME, _SURVEYED_CLIP / len(clip)))
        self.weight = None if weight is None else pooled(weight[0, :: self.step, :: self.step], CELL) == 1
        self.frames = torch.cat([smoothed(chunk) for _, chunk in clip.chunks(self.step)])
        self.changing = changing_pixels(self.frames, self.weight)
        if self.changing.any() and not whole_frame:
            self.changing = _main_part(self.changing, distance(self.frames, self.frames[0]) > SAME)

    def passes(self) -> list[Pass]:
        return find_passes(self.frames, self.changing)

    def repeats(self) -> bool:
        return bool(self.changing.any()) and repeats(self.frames, self.changing)

    def region(self, chosen: range, worth_cropping: float) -> Crop | None:
        """Around what changes in these frames, unless that is more than a share of the whole."""
        frames = self.frames[chosen.start : chosen.stop]
        footage = Footage.of(frames, self.changing & changing_pixels(frames, self.weight))
        # What differs between the two ends leaves out a cursor that wandered through in between.
        between_ends = footage.changing & (distance(frames[footage.whole], frames[footage.deepest]) > SAME / 2)
        if not between_ends.any():
            return None
        main, everything = _main_part(between_ends, between_ends[None]), footage.changing
        changes = (distance(frames, frames.median(0).values) > SAME).sum(0) * everything
        left, top, right, bottom = bounding_box(main)
        footage.changing = main if changes[top:bottom, left:right].sum() > (1 - _TRAIL) * changes.sum() else everything
        return _padded_box(footage.subject(), self.step * CELL, self.clip.size, worth_cropping)


def _main_part(changing: Tensor, differing: Tensor) -> Tensor:
    """The connected part that changes the most pixels at one time: not a cursor's trail, a counter or a slider."""
    labels, count = ndimage.label(bridged(changing.numpy()))
    areas = [np.bincount(labels[(frame & changing).numpy()], minlength=count + 1) for frame in differing]
    return changing & torch.from_numpy(labels == np.max(areas, 0).argmax())


def _padded_box(mask: Tensor, cell: int, size: tuple[int, int], worth_cropping: float) -> Crop:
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
