"""What lies behind the effect: a flat colour, or a picture."""

import torch
from torch import Tensor

from difffx.fitting.problem import Problem
from difffx.fitting.smoothing import median, pooled, resized
from difffx.fitting.solvers.least_squares import prefer, robust_loss
from difffx.fitting.unknowns import BACKGROUND
from difffx.fitting.view import to_float

_AMPLE = 0.5  # of the largest area


def commonest_colour(pixels: Tensor, within: float = 0.08) -> tuple[Tensor, float]:
    """The mode of `(C, N)` colours, and the share of them that lie `within` a distance of it."""
    pixels = pixels[:, :: max(1, pixels.shape[1] // 4096)]
    tried = pixels[:, :: max(1, pixels.shape[1] // 128)]
    near = torch.cdist(tried.T.contiguous(), pixels.T.contiguous(), torch.inf) < within
    members = near[near.sum(1).argmax()]
    return median(pixels.T[members]), float(members.float().mean())


def border_colour(frames: Tensor) -> tuple[Tensor, float]:
    """The `commonest_colour` around the edges of `(T, C, H, W)` frames."""
    border = torch.cat([frames[..., [0, -1], :].flatten(2), frames[..., [0, -1]].flatten(2)], 2)
    return commonest_colour(border.transpose(0, 1).flatten(1))


def most_intact(areas: Tensor) -> int:
    """From the area that each frame covers. An edge can make a pale sprite larger, so the largest is not the one."""
    ample = (areas >= _AMPLE * areas.max()).nonzero()[:, 0]
    vanishes = areas[: len(areas) // 3 + 1].mean() >= areas[-(len(areas) // 3 + 1) :].mean()
    return int(ample[0 if vanishes else -1])


def guess_background(problem: Problem) -> None:
    """For an effect that leaves most pixels alone most of the time."""
    if problem.has_alpha or not problem.may_find(BACKGROUND):
        return
    frames = to_float(problem.frames[problem.spread(9)])
    usual = frames.median(0).values
    problem.values[BACKGROUND], share = border_colour(frames)
    steady = (pooled(frames - usual, 2).abs().amax(1) < 0.08).float().mean(0) > 0.7
    other = (pooled(usual, 2) - problem.values[BACKGROUND][:, None, None]).abs().amax(0) > 0.08
    if problem.effect.mesh is not None and share < 0.9 and (steady & other).float().mean() > 0.1:
        problem.picture = resized(usual, problem.clip.size)


def refit_background(problem: Problem) -> None:
    """Solve for what shows through the fitted effect, and keep a picture only if a colour is clearly worse."""
    if problem.has_alpha or not problem.may_find(BACKGROUND):
        return
    positions = problem.spread(16)
    if problem.is_laid_out and problem.cut and problem.cut.value in problem.animated:
        # In earlier frames, whatever the fit cuts too soon would pass for background.
        depths = (problem.values[problem.cut.value] - problem.cut.whole).abs()
        positions = sorted(depths.argsort(descending=True, stable=True)[: max(len(depths) // 4, 3)].tolist())
        positions = problem.spread(9, positions)
    view = problem.view(positions)
    clear = (1 - view.coverage()).square()
    residual = view.residual()
    behind = view.background()
    assert behind is not None
    # Only frames that show the background plainly say what it is, and the median passes over a cursor.
    seen = torch.where(clear > 0.9, behind - residual, torch.nan)
    counts = (clear > 0.9).sum(0)
    if not counts.any():
        return
    picture = median(seen)
    shown = picture[:, counts[0] > 0]
    colour = commonest_colour(shown)[0]
    # The mean of what lies near the mode, because the mode of a dithered colour is only one of its inks.
    colour = shown[:, (shown - colour[:, None]).abs().amax(0) < 0.15].mean(1)
    picture = torch.where(
        counts >= min(3, len(view.positions)), picture, behind if view.picture is not None else colour[:, None, None]
    )

    losses = []
    for candidate in (None, picture):
        view.picture = candidate
        losses.append(float(robust_loss(view.residual({BACKGROUND: colour.cpu()}, cell=4))))
    if losses[1] < 0.5 * losses[0] - 1e-5:
        if problem.step == 1 or problem.picture is None:  # one read at full size is better than this one enlarged
            problem.picture = resized(picture.cpu(), problem.clip.size)
    else:
        problem.picture = view.picture = None
        prefer(view, {BACKGROUND: colour.cpu()}, 4, 0.0)
