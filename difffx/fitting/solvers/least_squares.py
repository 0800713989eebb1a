"""Levenberg-Marquardt on the render, for fits with few parameters."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from difffx.fitting.problem import Problem
from difffx.fitting.solvers.secants import Linearisation, as_values, as_vector, groups, linearise
from difffx.fitting.unknowns import Values
from difffx.fitting.view import View

# A residual this large, such as a cursor's, counts half as much as it would in plain least squares.
_OUTLIER = 0.3
_UNBOUNDED = ("position", "camera_position")  # a mesh may be of any size
# What a codec or a driver leaves is shared by many pixels, so a remainder counts as only this many measurements.
# With it, nine in ten true values of lossy and noisy clips are within the stated distance.
_INDEPENDENT, _SIGMAS = 120, 2
_FINEST = 2e-4  # of a range: a driver snaps vertices and filters textures in 8 bits, the same way in every frame
_NEGLIGIBLE = 1e-6  # about what rounding to 8 bits adds to the loss


class Stage(NamedTuple):
    """`cell` is the side of the squares of pixels that are averaged before they are compared."""

    softness: float
    cell: int
    iterations: int
    enough: float = 0.02  # the share of the loss that an iteration must remove to be followed by another


def cauchy(squares: Tensor) -> Tensor:
    """A loss of squared residuals that is the same where they are small, and grows slowly where they are not."""
    return torch.log1p(squares / _OUTLIER**2).mul_(_OUTLIER**2)


def cauchy_weights(squares: Tensor) -> Tensor:
    """Those under which least squares takes the step that `cauchy` would."""
    return 1 / (1 + squares / _OUTLIER**2)


def robust_loss(residual: Tensor) -> Tensor:
    """Of `(..., T, C, H, W)` residuals, in the units of a mean squared error."""
    return cauchy(residual.square().sum(-3)).mean((-3, -2, -1)) / residual.shape[-3]


def excerpt_loss(excerpt: Problem, changes: Mapping[str, Tensor] = {}) -> float:
    """Over all its frames, in cells that average a dither away."""
    return float(robust_loss(excerpt.view(excerpt.active).residual(changes, cell=2)))


def root_weights(residual: Tensor) -> Tensor:
    return cauchy_weights(residual.square().sum(-3, keepdim=True)).sqrt_()


def refine(view: View, names: Sequence[str], stage: Stage) -> float:
    """Improve the named values in place, leave their uncertainty with the problem, and return the loss."""
    problem, values, grouped = view.problem, view.values(), groups(view, names)
    names = [name for group in grouped for name in group]
    label = f"Levenberg-Marquardt, softness {stage.softness:g}, cells of {stage.cell * view.step} px"
    residual = view.residual({}, stage.softness, stage.cell)
    loss, damping = float(robust_loss(residual)), 1e-3
    if not names or problem.is_overdue or (loss < _NEGLIGIBLE and set(names) <= problem.uncertainty.keys()):
        return loss
    problem.record(label, loss)
    problem.stopped = f"it reached the limit of {stage.iterations} iterations"
    low, high = _bounds(view, values, names)
    for _ in range(stage.iterations):
        linear = linearise(view, grouped, values, residual, root_weights(residual), stage.softness, stage.cell)
        here, before = as_vector(values, names), loss
        for _ in range(3):
            change = _damped_step(linear, damping, here <= low, here >= high)
            for stretch in (1.0, 2.0, 4.0):  # a secant across a hard edge overrates the curvature
                trial = as_values((here + stretch * change).clamp(low, high), values, names)
                trial_residual = view.residual(trial, stage.softness, stage.cell)
                trial_loss = float(robust_loss(trial_residual))
                if not trial_loss < loss:
                    break
                values, residual, loss = values | trial, trial_residual, trial_loss
            damping = max(damping / 5, 1e-5) if loss < before else max(damping * 10, 0.05)
            if loss < before:
                break
        problem.record(label, loss)
        if before - loss <= stage.enough * before + _NEGLIGIBLE or loss < _NEGLIGIBLE:
            problem.stopped = "converged: another step would not lower the error"
            break
        if problem.is_overdue:
            problem.stopped = "the budget ran out"
            break
    view.commit({name: values[name] for name in names})
    if not stage.softness:
        bars = as_values(_error_bars(linear, residual), values, names)
        problem.uncertainty |= {name: bar.clamp_min(_FINEST * problem.params[name].span) for name, bar in bars.items()}
    return loss


def _bounds(view: View, values: Values, names: Sequence[str]) -> tuple[Tensor, Tensor]:
    """Each parameter's range, widened to hold its present value."""
    low, high = {}, {}
    for name in names:
        param = view.problem.params[name]
        lowest, highest = param.bounds()
        is_unbounded = name in view.problem.effect.stage_names(*_UNBOUNDED) and name not in view.problem.bounded
        slack = torch.inf if param.periodic or is_unbounded else 0
        low[name], high[name] = values[name].minimum(lowest - slack), values[name].maximum(highest + slack)
    return as_vector(low, names), as_vector(high, names)


def _damped_step(linear: Linearisation, damping: float, at_low: Tensor, at_high: Tensor) -> Tensor:
    curvature = linear.normal.diagonal()
    damped = linear.normal + damping * curvature.clamp_min(0.05 * curvature.max() + 1e-12).diag()
    inverse = linear.steps.T @ torch.linalg.solve(
        damped, torch.cat([linear.steps, linear.gradients.sum(0)[:, None]], 1)
    )
    change = -inverse[:, -1]
    # A value that presses against its bound stays there, and the others move without it.
    held = (at_low & (change < 0)) | (at_high & (change > 0))
    return change - inverse[:, :-1][:, held] @ torch.linalg.solve(inverse[:, :-1][held][:, held], change[held])


def _error_bars(linear: Linearisation, residual: Tensor) -> Tensor:
    """How far off each value may be: by what the remainder could hide, or by how much the frames disagree."""
    ridge = 1e-9 * linear.normal.diagonal().max() + 1e-18
    response = torch.linalg.solve(linear.normal + ridge * torch.eye(len(linear.normal)), linear.steps)
    remainder = max(float(residual.square().mean()), _NEGLIGIBLE) * max(residual.numel() / _INDEPENDENT, _SIGMAS**2)
    hidden, disagreement = (linear.steps * response).sum(0) * remainder, (linear.gradients @ response).square().sum(0)
    bars = hidden.maximum(_SIGMAS**2 * disagreement).sqrt()
    # A hard edge can move by up to a step before any pixel shows it.
    return bars.maximum(linear.steps.abs().amax(0)) if residual.square().mean() < _NEGLIGIBLE else bars


def prefer(view: View, simpler: Values, cell: int, allowance: float) -> bool:
    """Adopt simpler values if they raise the loss by no more than a share of it."""
    present, proposed = (float(robust_loss(view.residual(changes, cell=cell))) for changes in ({}, simpler))
    if proposed > present * (1 + allowance) + _NEGLIGIBLE:
        return False
    view.commit(simpler)
    for name in simpler:
        view.problem.uncertainty.pop(name, None)
    return True
