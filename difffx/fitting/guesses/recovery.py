"""Textures recovered from the clip itself, where the user has none."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

from difffx.fitting.guesses.footage import SAME, Footage, distance
from difffx.fitting.guesses.layout import on_quad
from difffx.fitting.problem import Problem, View, to_float
from difffx.fitting.smoothing import resized
from difffx.fitting.solvers.descent import descend
from difffx.fitting.verdict import measure
from difffx.scene.colour import unpremultiply

_MOST_LEVELS = 16
_SMOOTHNESS = 0.2  # the penalty on the first mask's bending, as a share of its error


def still_image(problem: Problem, footage: Footage, position: int) -> Tensor:
    """One of the clip's resting states at full size: the median of the frames that show it."""
    frames = footage.frames
    alike = [index for index, frame in enumerate(frames) if distance(frame, frames[position]).max() < 2 * SAME]
    return to_float(problem.clip.select(problem.spread(5, alike)).read()).median(0).values


def recover_main(problem: Problem, footage: Footage) -> None:
    """The whole frame, cut out of its background."""
    image = unpremultiply(still_image(problem, footage, footage.whole))
    if not problem.has_alpha:
        subject = F.max_pool2d(footage.subject()[None].float(), 3, 1, 1)
        alpha = resized(subject, problem.clip.size)
        background = problem.background
        assert background is not None
        background = background if background.ndim == 3 else background[:, None, None]
        # Near its outline the sprite ends where the background's colour begins; inside, it may have that colour.
        inside = resized(-F.max_pool2d(-footage.subject()[None].float(), 3, 1, 1), problem.clip.size) > 0.99
        contrast = distance(image, background)[None]
        nearby = F.max_pool2d(contrast, 3, 1, 1).clamp_min(SAME)
        alpha = torch.where(inside, 1.0, (alpha > 0.5) * (contrast > 0.6 * SAME) * (contrast / nearby))
        image = torch.cat([(background + (image - background) / alpha.clamp_min(0.05)).clamp(0, 1), alpha])
    _install(problem, "main", quantised(image, 255))


def recover_mask(problem: Problem, footage: Footage) -> None:
    """A field whose contours are the frames' holes, and the curve that goes with it.

    Between two frames' contours the field runs in proportion to the distance from each, so that it has no steps.
    """
    progress = footage.progress()
    frames, step = problem.frames, problem.step
    whole = to_float(frames[footage.whole])
    gone = to_float(frames[footage.deepest]) if footage.colour is None else footage.colour[:, None, None]
    size = whole.shape[1:]
    contrast = distance(whole, gone) * (resized(footage.subject()[None].float(), size)[0] > 0.5)
    # The faint fringe of an outline seems gone long before it is, so it takes the value of the pixels beside it.
    shown = (contrast > SAME) & (contrast > 0.5 * F.max_pool2d(contrast[None], 3, 1, 1)[0])
    if not shown.any():
        return
    if ((progress > 0.02) & (progress < progress.max() - 0.02)).sum() < 2:
        problem.objection = "Fewer than two frames show the effect under way, and a mask can be made to fit any such."
    near = (0.5 * distance(whole, gone)).clamp_max(2 * SAME)
    _, first_of_each = np.unique((progress * 3 * _MOST_LEVELS).round().numpy(), return_index=True)
    picked = problem.spread(_MOST_LEVELS, first_of_each.tolist())
    holes = torch.stack([distance(to_float(frames[position]), gone) < near for position in picked])
    # Counting the frames in which a pixel remains nests the holes, whatever noise does to single frames.
    nearest = ndimage.distance_transform_edt(~shown.numpy(), return_distances=False, return_indices=True)
    remains = (~holes).sum(0).numpy()[tuple(nearest)]
    if measure(problem, quick=True).flickers:  # otherwise a speck of one pixel is real
        remains = ndimage.median_filter(remains, 3)
    shares = np.sort(holes[:, shown].float().mean(1).numpy())
    levels = _level(torch.from_numpy(shares)).numpy() + 1e-4 * np.arange(len(shares))
    mask = torch.from_numpy(ndimage.gaussian_filter(_between_contours(remains, levels, shown.numpy()), 0.7)).float()

    channels = mask[None] if "channel" in problem.params else torch.stack([mask, mask / 2, mask / 4])
    _install(problem, "noise", channels.clamp(0, 1))
    crop = torch.tensor(problem.clip.size[::-1]) / step
    texels = torch.tensor(size[::-1])
    corner = (0.5 - 0.5 / step) / texels
    shift = torch.stack([corner[0], 1 - corner[1] - crop[1] / texels[1]])
    problem.values["noise_tiling"], problem.values["noise_offset"] = on_quad(
        crop / texels, shift, problem.values["rect"]
    )


def refine_textures(view: View, names: list[str]) -> None:
    """Gradient descent on the recovered mask, with a penalty on its bending."""
    problem = view.problem
    _rescan_mask(view)
    effect = problem.effect.free("noise")

    def bending() -> Tensor:
        mask = effect.noise
        parts = (mask.diff(2, 1), mask.diff(2, 2), 1.4 * mask.diff(1, 1).diff(1, 2))
        return torch.stack([part.square().sum() for part in parts]).sum()

    # A mask that starts rough has a rough noise behind it, and a clip that fits badly cannot be trusted with detail.
    weight = _SMOOTHNESS * float(view.error() / bending().clamp_min(1e-9))

    # Relaxed frames would reward a mask that is steep at each frame's contour and flat between: one that steps.
    descend(
        view,
        names,
        {effect.noise: 0.003},
        penalty=lambda: weight * bending(),
        steps=120,
        softness=(0.01, 0.005),
        straight_through=True,
    )
    effect.fix(noise=quantised(effect.noise, 65535 if len(effect.noise) == 1 else 255))


def _rescan_mask(view: View) -> None:
    """Try every height for each pixel, since a ramp with dark and bright bands traps a descent in the wrong one."""
    effect = view.problem.effect
    mask, shifts = effect.noise, torch.linspace(-0.24, 0.24, 25)
    errors = []
    for shift in shifts.tolist():
        effect.set(noise=mask + shift)
        errors.append(view.residual().square().sum((0, 1)).cpu())
    costs = torch.from_numpy(ndimage.gaussian_filter(torch.stack(errors).numpy(), (0, 0.8, 0.8)))
    best = shifts[(costs * (1 + 4 * shifts.abs()[:, None, None]) + 0.02 * shifts.abs()[:, None, None]).argmin(0)]
    best = torch.from_numpy(ndimage.gaussian_filter(ndimage.median_filter(best.numpy(), 3), 0.7))
    effect.set(noise=(mask + resized(best[None], mask.shape[1:]).to(mask.device)).clamp(0, 1))


def quantised(image: Tensor, levels: int) -> Tensor:
    """As a file will store it, so that what is scored is what is saved."""
    return (image.detach().clamp(0, 1) * levels).round() / levels


def _install(problem: Problem, name: str, texture: Tensor) -> None:
    problem.effect.set(**{name: texture.to(problem.device)})
    problem.recovered.append(name)
    problem.notes.append(f"the {name} texture was recovered from the clip")


def _level(share_gone: Tensor) -> Tensor:
    """Any rising map would do. This one gives the mask the bell-shaped histogram of a real noise."""
    return 0.5 + 0.15 * torch.special.ndtri(share_gone.clamp(0.005, 0.995))


def _between_contours(remains: np.ndarray, levels: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """`remains` counts the contours below each pixel, and `levels` are their heights."""
    count = len(levels)
    down, up = np.full(remains.shape, np.inf), np.full(remains.shape, np.inf)
    for index in range(count):
        hole = remains <= index
        if hole.any() and not hole.all():
            down = np.where(remains == index + 1, ndimage.distance_transform_edt(~hole) - 0.5, down)
            up = np.where(remains == index, ndimage.distance_transform_edt(hole) - 0.5, up)
    both = np.isfinite(down + up) & shown
    # A peak or a pit has only one contour nearby, and curves away from it at the usual slope.
    reach = 2 * np.median((down + up)[both]) if both.any() else 0.02 * max(remains.shape)
    down, up = (np.where(np.isfinite(a), a, reach) for a in (down, up))
    down, up = np.minimum(down, np.maximum(reach, up)), np.minimum(up, np.maximum(reach, down))
    heights = np.concatenate([[levels[0] - 0.1], levels, [min(levels[-1] + 0.3, 1.0)]])
    return heights[remains] + (heights[remains + 1] - heights[remains]) * down / (down + up)
