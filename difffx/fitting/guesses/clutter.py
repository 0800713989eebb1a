"""Cursors, counters and scenery: what changes where the effect has not yet come, or has long passed."""

import itertools

import torch
from torch import Tensor
from torch.nn import functional as F

from difffx.fitting.guesses.cut import Cut
from difffx.fitting.guesses.footage import SAME, distance
from difffx.fitting.problem import Problem
from difffx.fitting.smoothing import grown, median, resized
from difffx.fitting.unknowns import BACKGROUND
from difffx.fitting.verdict import measure
from difffx.fitting.view import View
from difffx.scene.colour import quantised

_MARGIN = 0.04  # of the animated value's range: a pixel this near its cut belongs to the effect
_UNTOUCHED = 0.01
# What stands out: in colour, beyond the ghosts that a codec leaves, and in times the usual deviation.
_FAINTEST_SCENERY, _FAINTEST_CURSOR, _ABOVE_NOISE = 0.04, 0.25, 5
_USUAL_FRAMES = 15
# More than this share of the pixels, or of all the change, is not clutter but an effect that the fit has missed.
_MOST_PIXELS, _MOST_CHANGE = 0.3, 0.25


def set_clutter_aside(problem: Problem, cut: Cut, *, only_beside: bool = False) -> None:
    """Mark it in `problem.clutter`, and take it out of a sprite or a background that was read from the clip.

    Until the effect's edge is known, it can be told `only_beside` the sprite.
    """
    problem.clutter = None
    if cut.value not in problem.scanned:
        return
    view = problem.view(problem.spread(_USUAL_FRAMES))
    states, residual = _states(view, cut, only_beside)[0], -view.residual()
    usual = [median(torch.where(state, residual, torch.nan)).nan_to_num_() for state in states]
    settled = states[0] | states[1]
    if not settled.any():
        return
    noise = float(_deviation(residual, states, usual)[settled][::7].median())
    has_scenery = problem.main in problem.recovered or problem.picture is not None
    threshold = max(_FAINTEST_SCENERY if has_scenery else _FAINTEST_CURSOR, _ABOVE_NOISE * noise)
    if problem.picture is None:  # a counter's digit may be there more often than not
        usual[1] *= ~((_deviation(residual, states, usual) > threshold) & states[1]).any(0)
    whole, gone, unusual, strange = _marked(problem, cut, only_beside, usual, threshold)
    if not only_beside:
        # What has been there ever since the cut, or right up to it, is the effect's: an edge, or a layer behind.
        order = (problem.values[cut.value] - cut.whole).abs().argsort(stable=True)
        strange &= (
            (gone & _seen_before(gone & ~strange, order))
            | (whole & _seen_before(whole & ~strange, order.flip(0)))
            | gone.all(0)
        )
    clutter = grown(strange, 2) & (whole | gone)
    _correct(problem, torch.stack([whole, gone]) & ~(clutter | unusual), threshold)
    before, share = measure(problem, quick=True), float(clutter.count_nonzero() / clutter.numel())
    problem.clutter = clutter if 0 < share < _MOST_PIXELS else None
    if before.blurred - measure(problem, quick=True).blurred > _MOST_CHANGE * before.change:
        problem.clutter = None


def _marked(problem: Problem, cut: Cut, only_beside: bool, usual: list[Tensor], threshold: float) -> Tensor:
    """`(4, T, 1, h, w)`: what is safely whole, safely gone, not as it usually is, and not as in its other state."""
    marks = []
    for view in problem.chunks():
        states, others = _states(view, cut, only_beside)
        unusual = (_deviation(-view.residual(), states, usual) > threshold) & (states[0] | states[1])
        # A pixel that is in its other state has been cut at the wrong time, which is the fit's own error.
        marks.append(
            torch.stack([*states, unusual, unusual & (distance(view.target, others)[:, None] > SAME / 2)]).cpu()
        )
    return torch.cat(marks, 1)


def _seen_before(marked: Tensor, order: Tensor) -> Tensor:
    """Whether each pixel was marked in this frame or in an earlier one of the `order`."""
    seen = marked.clone()
    for earlier, later in itertools.pairwise(order.tolist()):
        seen[later] |= seen[earlier]
    return seen


def _states(view: View, cut: Cut, only_beside: bool) -> tuple[tuple[Tensor, Tensor], Tensor]:
    """Where each frame is safely whole and where safely gone, and what it would show in the other of those states."""
    param, present = view.problem.params[cut.value], view.values()[cut.value]
    if only_beside:
        beside = (view.coverage({cut.value: torch.tensor([float(cut.whole)])}) < _UNTOUCHED).expand(
            len(present), -1, -1, -1
        )
        return (torch.zeros_like(beside), beside), torch.full((1, 1, 1), torch.inf, device=beside.device)
    onwards = _MARGIN * param.span * (1 if cut.whole == param.low else -1)
    gone = view.coverage({cut.value: present - onwards}) < _UNTOUCHED
    intact = view.render({cut.value: torch.tensor([float(cut.whole)])})
    whole = ~gone & (distance(view.render({cut.value: present + onwards}), intact)[:, None] < _UNTOUCHED)
    behind = view.background()
    return (whole, gone), torch.where(gone, intact, 0.0 if behind is None else behind)


def _deviation(residual: Tensor, states: tuple[Tensor, Tensor], usual: list[Tensor]) -> Tensor:
    deviations = sum(state * (residual - typical) for state, typical in zip(states, usual))
    assert isinstance(deviations, Tensor)
    return _averaged(deviations).abs_().amax(1, keepdim=True)


def _averaged(images: Tensor) -> Tensor:
    """Over 3 x 3 pixels."""
    padded = F.pad(images, (1, 1, 1, 1))
    rows = padded[..., :-2, :] + padded[..., 1:-1, :] + padded[..., 2:, :]
    return (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]).div_(9)


def _correct(problem: Problem, clear: Tensor, threshold: float) -> None:
    """To the mean of all the frames that show it clearly. A lattice has too little detail for any but gross errors."""
    corrections = torch.zeros(2, *problem.frames.shape[1:])
    for view in problem.chunks():
        residual = view.residual().cpu()
        for total, marked in zip(corrections, clear):
            total -= (residual * marked[view.positions]).sum(0)
    corrections /= clear.sum(1).clamp_min(1)
    if problem.step > 1:
        corrections = corrections * grown(_averaged(corrections).abs().amax(1, keepdim=True) > threshold, 1)
    to_sprite, to_background = (resized(image[:3], problem.clip.size) for image in corrections)
    if problem.main in problem.recovered and not problem.anatomy.reads_time:
        sprite = problem.effect.textures()[problem.main].clone()
        sprite[:3] += to_sprite.to(sprite.device) * (sprite[3:] > 0.9)
        problem.effect.set(**{problem.main: quantised(sprite, 255)})
    if problem.picture is not None and problem.may_find(BACKGROUND):
        problem.picture = (problem.picture + to_background).clamp(0, 1)
