"""`fit`: from an effect and a clip to an outcome."""

import copy
import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from difffx.effects.effect import Effect
from difffx.errors import InputError
from difffx.fitting.choosing import fitted
from difffx.fitting.conclusion import conclude
from difffx.fitting.outcome import Estimates, Outcome
from difffx.fitting.problem import Problem
from difffx.fitting.readings import Asked
from difffx.fitting.request import (
    by_known_names,
    cropped,
    held_values,
    prepared,
    searched_ranges,
    vector_curves,
    weight_of,
)
from difffx.fitting.solvers.descent import Loss, MakeOptimizer, descend
from difffx.fitting.solvers.scan import final_scan
from difffx.language.tensors import plain_defaults
from difffx.media.clip import Clip, Frames
from difffx.scene.stacks import unchanging_textures

_TEXTURE_RATE, _VERTEX_RATE = 0.03, 0.002
_KEY_RATE = 0.002  # of a parameter's range
_LEAST_OVERTIME = 10  # seconds


@torch.no_grad()
@plain_defaults()
@unchanging_textures()
def fit(
    effect: Effect,
    clip: Clip,
    *,
    loss: Loss | None = None,
    optimizer: MakeOptimizer | None = None,
    steps: int = 150,
    free: Iterable[str] = (),
    fix: Mapping[str, Any] = {},
    animate: Iterable[str] = (),
    ranges: Mapping[str, tuple[float, float]] = {},
    frames: Frames | None = None,
    crop: Sequence[int] | None = None,
    ignore: Tensor | None = None,
    budget: float | None = None,
    seed: int = 0,
    progress: Callable[[str], None] | None = None,
) -> Outcome:
    """Fit a copy of `effect` to `clip`. Its free parameters need no starting values.

    loss: `loss(frames, reference)`, minimised by gradient descent from where the built-in fit ends.
    optimizer, steps: for that descent, by default Adam. It also trains free textures, vertices and vectors' curves.
    free, fix: further parameters to fit, and values to hold. Besides the effect's own, there are "start", a shift
        of the clip's times, and "background"; `free` also takes "camera" and "pose".
    animate: parameters to fit as curves, or "camera" or "pose".
    ranges: other ranges to search than the declared ones.
    frames, crop: the part of the clip to fit. They are found where they are not given.
    ignore: an image of the clip's size, bright on the pixels to leave out.
    budget: seconds after which no further search is begun. Refining what was found may take as long again, or 10 s.
    progress: called with the name of the present stage, at each of its steps.
    """
    began, generator = time.perf_counter(), torch.Generator().manual_seed(seed)
    if budget is not None and not 0 < budget < math.inf:
        raise InputError(f"budget: it must be a positive number of seconds, not {budget:g}")
    deadline = began + (budget or math.inf)
    fix = by_known_names(type(effect), fix)
    effect, free = prepared(effect, free, fix, animate)
    params, weight = searched_ranges(effect, ranges), weight_of(ignore, clip)
    held, picture = held_values(fix, clip)
    notes = [f"left out of the shader: {what}" for what in effect.origin.left_out] if effect.origin else []

    def pose(part: Clip) -> Problem:
        problem = Problem(
            copy.deepcopy(effect, {id(tensor): tensor for tensor in effect.buffers(recurse=False)}),
            part,
            params,
            free,
            generator,
            progress or (lambda stage: None),
            cropped(weight, clip, part),
            cropped(picture, clip, part),
            deadline=deadline,
            last_deadline=deadline + max(deadline - began, _LEAST_OVERTIME),
            bounded=frozenset(by_known_names(type(effect), ranges)),
            notes=clip.notes + notes,
        )
        problem.values |= held
        return problem

    problem = fitted(Asked(clip, frames, crop, weight, pose))
    estimates = final_scan(problem)
    trained = _learning_rates(problem)
    if loss or optimizer or trained:
        descend(
            problem.view(range(len(problem.times)), 2**22),
            problem.free,
            trained,
            loss=loss,
            optimizer=optimizer,
            steps=steps,
        )
        estimates = {name: _recentred(found, problem.values[name]) for name, found in estimates.items()}
    outcome = conclude(problem, estimates)
    outcome.metrics["seconds"] = time.perf_counter() - began
    return outcome


def _learning_rates(problem: Problem) -> dict[Tensor, float]:
    """For what only gradient descent can fit."""
    effect = problem.effect
    rates = dict.fromkeys(effect.textures().values(), _TEXTURE_RATE)
    rates |= dict.fromkeys(vars(effect.mesh).values(), _VERTEX_RATE) if effect.mesh else {}
    for name, curve in vector_curves(effect).items():
        if name not in problem.animated:
            rates |= dict.fromkeys(curve.parameters(), _KEY_RATE * problem.params[name].span)
    return {tensor: rate for tensor, rate in rates.items() if tensor is not None and tensor.requires_grad}


def _recentred(found: Estimates, values: Tensor) -> Estimates:
    shift = (values.numpy() - found.values) * found.determined
    best, low, high = ((shift + column).tolist() for column in (found.values, found.low, found.high))
    return Estimates(best, low, high, found.determined)
