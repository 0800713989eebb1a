"""Textures recovered from the clip itself, where the user has none."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

from difffx.fitting.guesses.cut import Cut, response
from difffx.fitting.guesses.footage import BEGUN, SAME, Footage, distance
from difffx.fitting.problem import Problem
from difffx.fitting.smoothing import resized
from difffx.fitting.verdict import measure
from difffx.fitting.view import to_float
from difffx.scene.colour import quantised, unpremultiply

_MOST_LEVELS = 16
_SEEMING_GONE = 0.4  # so a pixel may come back after two frames, and after three it is a cursor
_CALIBRATED_VALUES, _CALIBRATED_PIXELS = 129, 2**14  # shares between these are interpolated
_ALL_BUT_GONE = 0.05  # of a pixel's opacity when it is whole
_DETAIL = 0.015  # of the area that a mask has for each pixel of its longest contour: finer detail is taken for noise


def on_quad(scale: Tensor, shift: Tensor, rect: Tensor) -> tuple[Tensor, Tensor]:
    """The tiling and offset that make a texture's uv `scale * uv + shift` of the crop's, for a quad at `rect`."""
    return scale * rect[2:], shift + scale * torch.stack([rect[0], 1 - rect[1] - rect[3]])


def still_image(problem: Problem, footage: Footage, position: int) -> Tensor:
    """One of the clip's resting states at full size: the median of the frames that show it."""
    frames = footage.frames
    alike = [index for index, frame in enumerate(frames) if distance(frame, frames[position]).max() < 2 * SAME]
    return to_float(problem.clip.select(problem.spread(5, alike)).read()).median(0).values


def recover_main(problem: Problem, footage: Footage) -> None:
    """The whole frame, cut out of its background."""
    image = unpremultiply(still_image(problem, footage, footage.whole))
    if not problem.has_alpha:
        subject, faintest = footage.subject()[None].float(), footage.faintest()
        alpha = resized(F.max_pool2d(subject, 3, 1, 1), problem.clip.size)
        background = problem.background
        assert background is not None
        background = background if background.ndim == 3 else background[:, None, None]
        # Near its outline the sprite ends where the background's colour begins; inside, it may have that colour.
        inside = resized(-F.max_pool2d(-subject, 3, 1, 1), problem.clip.size) > 0.99
        contrast = distance(image, background)[None]
        nearby = F.max_pool2d(contrast, 3, 1, 1).clamp_min(faintest)
        alpha = torch.where(inside, 1.0, (alpha > 0.5) * (contrast > 0.6 * faintest) * (contrast / nearby))
        image = torch.cat([(background + (image - background) / alpha.clamp_min(0.05)).clamp(0, 1), alpha])
    _install(problem, problem.main, quantised(image, 255))


def recover_mask(problem: Problem, cut: Cut, footage: Footage) -> None:
    """A field whose contours are the frames' holes, and the curve that goes with it.

    Between two frames' contours the field runs in proportion to the distance from each, so that it has no steps.
    """
    progress = footage.progress()
    frames = problem.frames
    whole = to_float(frames[footage.whole])
    gone = to_float(frames[footage.deepest]) if footage.colour is None else footage.colour[:, None, None]
    size = whole.shape[1:]
    contrast = distance(whole, gone) * (resized(footage.subject()[None].float(), size)[0] > 0.5)
    # The faint fringe of an outline seems gone long before it is, so it takes the value of the pixels beside it.
    shown = (contrast > SAME) & (contrast > 0.5 * F.max_pool2d(contrast[None], 3, 1, 1)[0])
    if not shown.any():
        return
    if ((progress > BEGUN) & (progress < progress.max() - BEGUN)).sum() < 1:
        problem.objection = "No frame shows the effect under way: one picture is cut to another."
    _, first_of_each = np.unique((_level(progress) * 5 * _MOST_LEVELS).round().numpy(), return_index=True)
    picked = sorted(problem.spread(_MOST_LEVELS, first_of_each.tolist()), key=progress.tolist().__getitem__)
    votes = torch.stack([_stays(to_float(frames[position]), whole, gone) for position in picked]) * shown
    if measure(problem, quick=True).flickers:  # otherwise a speck of one pixel is real
        spread = _smoothing((votes > 0).numpy(), shown.numpy())
        votes = torch.from_numpy(
            ndimage.gaussian_filter((votes * contrast.clamp_max(0.5)).numpy(), (0, spread, spread))
        )
    nearest = ndimage.distance_transform_edt(~shown.numpy(), return_distances=False, return_indices=True)
    remains = _frames_lasted(votes > 0).numpy()[tuple(nearest)]
    shares = np.bincount(remains[shown.numpy()], minlength=len(picked) + 1).cumsum()[:-1] / int(shown.sum())
    levels = _level(torch.from_numpy(shares).float()).numpy() + 1e-4 * np.arange(len(shares))
    mask = torch.from_numpy(ndimage.gaussian_filter(_between_contours(remains, levels, shown.numpy()), 0.7)).float()

    _install_mask(problem, cut, mask.clamp(0, 1))
    if cut.value in problem.scanned:
        shares_gone = np.interp(progress.numpy(), progress[picked].numpy(), shares)
        contours = _values_leaving(problem, cut, shares_gone, shown)
        problem.values[cut.value] = torch.where(progress > BEGUN, contours, cut.whole)


def _values_leaving(problem: Problem, cut: Cut, shares_gone: np.ndarray, shown: Tensor) -> Tensor:
    """Each frame's own contour. A scan would rather cut a dark edge away, and only in some frames."""
    param, view = problem.params[cut.value], problem.view([0], _CALIBRATED_PIXELS)
    values = torch.linspace(cut.whole, param.low + param.high - cut.whole, _CALIBRATED_VALUES)
    hard = {name: torch.zeros(()) for name in problem.widths}
    thinning = view.step // problem.step
    covered = view.coverage(hard | {cut.value: values[:, None]})[:, 0, 0].cpu()[:, shown[::thinning, ::thinning]]
    gone = (covered <= _ALL_BUT_GONE * covered[0]).float().mean(1).nan_to_num().cummax(0).values.numpy()
    return torch.from_numpy(np.interp(shares_gone.clip(gone[0] + 1e-6, gone[-1] - 1e-6), gone, values)).float()


def _frames_lasted(stays: Tensor) -> Tensor:
    """The one moment of vanishing that agrees best with each pixel's frames, which nests the holes.

    Seeming gone counts for less than being there, since an edge may pass through the background's colour.
    """
    agreement = torch.where(stays, 1.0, -_SEEMING_GONE).cumsum(0)
    return F.pad(agreement, (0, 0, 0, 0, 1, 0)).argmax(0)


def _stays(frame: Tensor, whole: Tensor, gone: Tensor) -> Tensor:
    """From -1 where a pixel has plainly gone, to 1. One that fades has gone half-way, and one in an edge has not."""
    seen, full = frame - gone, whole - gone
    opacity = (seen * full).sum(0) / full.square().sum(0).clamp_min(1e-6)
    fades = distance(seen, opacity.clamp(0, 1) * full) < 0.6 * SAME
    near = 0.5 * distance(whole, gone).clamp_min(1e-3)
    return (distance(frame, gone) / torch.where(fades, near, near.clamp_max(2 * SAME)) - 1).clamp(-1, 1)


def _smoothing(stays: np.ndarray, shown: np.ndarray) -> float:
    """In pixels: a small share of the mask's features, which are as large as the frame in a wipe."""
    inside = ndimage.binary_erosion(shown, iterations=2)
    solid = ndimage.uniform_filter(stays.astype(np.float32), (1, 3, 3)) > 0.5
    outlines = (solid != ndimage.minimum_filter(solid, (1, 3, 3))) & inside
    return float(np.clip(_DETAIL * (inside & ~solid.all(0)).sum() / max(outlines.sum((1, 2)).max(), 1), 0.5, 5))


def _install_mask(problem: Problem, cut: Cut, lasting: Tensor) -> None:
    """`lasting` has a texel for each pixel of the lattice."""
    assert cut.mask
    reads, (tiling, offset), rect = response(problem, cut), problem.placing(cut.mask), problem.values[problem.rect]
    mask, read = lasting if reads.lasting.sum() > 0 else 1 - lasting, reads.lasting.abs() > 0.005
    if read[3] or (reads.shows & ~read)[:3].any():  # a channel that only tints starts as an ember's would
        shares = torch.where(read, 1, torch.tensor([1, 0.5, 0.25, 1]))[: 4 if read[3] else 3]
        mask = mask * shares[:, None, None]
    texels = torch.tensor(lasting.shape[::-1])
    scale, corner = torch.tensor(problem.clip.size[::-1]) / problem.step / texels, (0.5 - 0.5 / problem.step) / texels
    scale, shift = on_quad(scale, torch.stack([corner[0], 1 - corner[1] - scale[1]]), rect)
    mask = mask.view(-1, *lasting.shape)
    if tiling in problem.anatomy.read:
        problem.values[tiling], problem.values[offset] = scale, shift
    else:  # the effect reads it across the quad
        theta = torch.tensor([[scale[0], 0, 2 * shift[0] + scale[0] - 1], [0, scale[1], 1 - 2 * shift[1] - scale[1]]])
        grid = F.affine_grid(theta[None], [1, *mask.shape], align_corners=False)
        mask = F.grid_sample(mask[None], grid, padding_mode="border", align_corners=False)[0]
    _install(problem, cut.mask, mask)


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
