"""Of the values that fit about as well, the plainest."""

import torch
from torch import Tensor

from difffx.fitting.problem import Problem
from difffx.fitting.smoothing import pooled
from difffx.fitting.solvers.least_squares import prefer, robust_loss
from difffx.fitting.solvers.scan import scan
from difffx.fitting.view import View

# How many times worse the fit must be without a width. The anti-aliasing of a hard cut can pass for a soft one.
_GAIN_OF_A_SOFT_CUT, _GAIN_OF_AN_EDGE = 2.5, 1.5
_LOCAL_GAIN = 1.15  # or this, on just the pixels of one that anti-aliasing cannot be
_WIDE_RAMP = 5  # pixels
_PLAIN_RIM = 0.15  # how far a rim's colour must be from any mix of the sprite and what lies behind it


def without_needless_widths(problem: Problem) -> None:
    """So that a hard edge stays hard."""
    for name in sorted(problem.widths, key=lambda name: name not in problem.anatomy.opacity):
        if not problem.values[name]:
            continue
        plain, is_soft_cut = problem.branch(), name in problem.anatomy.opacity
        for other in problem.widths if is_soft_cut else ():  # the cut moves to the middle of the ramp
            plain.values[other] = (problem.values[other] - problem.values[name] / 2).clamp_min(0)
        plain.values[name] = torch.zeros(())
        scan(plain)
        present, simpler = (state.few_frames(problem.active, 2**20) for state in (problem, plain))
        losses = [float(robust_loss(view.residual(cell=4))) for view in (present, simpler)]
        needed = losses[1] > (_GAIN_OF_A_SOFT_CUT if is_soft_cut else _GAIN_OF_AN_EDGE) * losses[0] + 1e-7
        if not needed and not (_is_a_wide_ramp if is_soft_cut else _is_a_rim)(present, simpler):
            problem.adopt(plain)


def _is_a_wide_ramp(present: View, simpler: View) -> bool:
    """Wider than anti-aliasing, and better than a hard cut where it lies."""
    soft, hard = present.coverage()[:, 0], simpler.coverage()[:, 0]
    ramp, cut = (soft - hard).abs() > 0.1, hard > 0.5
    outline = ((cut.diff(dim=1)[..., 1:] | cut.diff(dim=2)[:, 1:]) & ramp[:, 1:, 1:]).sum()
    return bool(ramp.sum() * present.step > _WIDE_RAMP * outline) and _gains_where(
        pooled(ramp.float(), 2) > 0, present, simpler
    )


def _gains_where(marked: Tensor, present: View, simpler: View) -> bool:
    errors = [view.residual(cell=2).square().sum(1)[marked].sum() for view in (present, simpler)]
    return bool(errors[1] > _LOCAL_GAIN * errors[0])


def _is_a_rim(present: View, simpler: View) -> bool:
    """A thin bright line is little of the whole error, so it is judged where it lies."""
    cut, behind = present.problem.cut, present.background()
    assert cut
    images = simpler.render({cut.value: torch.tensor([float(cut.whole)])}), present.render()
    sprite, drawn = (image if behind is None else image - behind for image in images)
    opacity = (drawn * sprite).sum(1, keepdim=True) / sprite.square().sum(1, keepdim=True).clamp_min(1e-6)
    rim = (drawn - opacity.clamp(0, 1) * sprite).abs().amax(1) > _PLAIN_RIM
    return bool(rim.float().mean() > 2e-4) and _gains_where(pooled(rim.float(), 2) > 0, present, simpler)


def showing(problem: Problem, names: list[str]) -> list[str]:
    """Those that change the frames, where they now stand. The rest, such as the colours of no edge, are reset."""
    view, kept = problem.view(problem.spread(4, problem.active), 2**15), []
    here = view.render()
    for name in names:
        if name in problem.effect.own_params and name not in problem.animated:
            others = torch.stack([torch.lerp(*problem.params[name].bounds(), share) for share in (0.1, 0.5, 0.9)])
            if not (view.render({name: others[:, None]}) - here).any():
                problem.values[name] = problem.starting_value(name)
                continue
        kept.append(name)
    problem.uncertainty = {name: error for name, error in problem.uncertainty.items() if name in kept}
    return kept


def on_whole_pixels(problem: Problem) -> bool:
    """Put the quad there, if that costs little."""
    pixels = torch.tensor(problem.clip.size[::-1] * 2)
    whole_pixels = {problem.rect: (problem.values[problem.rect] * pixels).round() / pixels}
    return prefer(problem.few_frames(problem.active, 2**19), whole_pixels, 4, 0.1)


def round_placement(problem: Problem, names: list[str]) -> None:
    """Artists type round numbers."""
    view = problem.few_frames(problem.active, 2**19)
    for name in problem.placing_textures:
        if name in names and name not in problem.free and name not in problem.animated:
            prefer(view, {name: (problem.values[name] * 20).round() / 20}, 2, 0.01)
