"""A recovered mask, improved texel by texel."""

import torch
from scipy import ndimage
from torch import Tensor

from difffx.fitting.smoothing import resized
from difffx.fitting.solvers.descent import descend
from difffx.fitting.view import View
from difffx.scene.colour import quantised_mask

_SMOOTHNESS = 0.1  # the penalty on the first mask's bending, as a share of its error
_TEXEL_RATE = 0.003
_FARTHEST = 0.24  # that a texel may jump: across the widest edge
_SPREADS = (0.8, 2.0, 5.0)  # pixels over which a texel's height is judged
_ROUGHNESS_PAYS = 1.15  # times the error that a rougher mask must remove, where its detail may be noise


def refine_mask(view: View, name: str, names: list[str], *, is_noisy: bool) -> None:
    """Gradient descent with a penalty on bending, which also trains the named values."""
    problem = view.problem
    _rescan(view, name, _ROUGHNESS_PAYS if is_noisy else 1)
    mask = problem.effect.free(name).textures()[name]

    def bending() -> Tensor:
        parts = (mask.diff(2, 1), mask.diff(2, 2), 1.4 * mask.diff(1, 1).diff(1, 2))
        return torch.stack([part.square().sum() for part in parts]).sum()

    # A mask that starts rough has a rough noise behind it, and a clip that fits badly cannot be trusted with detail.
    weight = _SMOOTHNESS * float(view.error() / bending().clamp_min(1e-9))
    # Relaxed frames would reward a mask that is steep at each frame's contour and flat between: one that steps.
    descend(
        view,
        names,
        {mask: _TEXEL_RATE},
        penalty=lambda: weight * bending(),
        steps=120,
        softness=(0.01, 0.005),
        straight_through=True,
    )
    problem.effect.fix(**{name: quantised_mask(mask)})


def _rescan(view: View, name: str, allowance: float) -> None:
    """Try every height for each pixel, since a ramp with dark and bright bands traps a descent in the wrong one."""
    effect = view.problem.effect
    mask, shifts, errors = effect.textures()[name], torch.linspace(-_FARTHEST, _FARTHEST, 25), []
    for shift in shifts.tolist():
        effect.set(**{name: mask + shift})
        errors.append(view.residual().square_().sum((0, 1)))
    costs, distances, tried = torch.stack(errors).cpu().numpy(), shifts.abs()[:, None, None], []
    for spread in _SPREADS:
        pooled = torch.from_numpy(ndimage.gaussian_filter(costs, (0, spread, spread)))
        best = shifts[(pooled * (1 + 4 * distances) + 0.02 * distances).argmin(0)].numpy()
        best = ndimage.gaussian_filter(ndimage.median_filter(best, 3), 0.9 * spread)
        shifted = (mask + resized(torch.from_numpy(best)[None], mask.shape[1:]).to(mask.device)).clamp(0, 1)
        effect.set(**{name: shifted})
        tried.append((float(view.error()), shifted))
    least = min(error for error, _ in tried)
    effect.set(**{name: [shifted for error, shifted in tried if error <= allowance * least][-1]})
