"""The Jacobian of a view's residual, by secants through the render.

Each step is sized to change the frames by a fraction of what is still wrong with them. Unlike a derivative, such a
secant sees silhouettes and hard cuts move, and an edge-on triangle cannot blow it up.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from difffx.fitting.unknowns import Values
from difffx.fitting.view import View
from difffx.language.tensors import moved_together

_SHARE_OF_ERROR = 0.1
_ATTEMPTS = 4  # at the size of a step
_FIRST_STEP, _LONGEST_STEP = 0.004, 0.04  # of a parameter's range


class Linearisation(NamedTuple):
    """Over the unknowns as one vector. `steps` has a secant step in each row; `gradients` has a row for each frame."""

    normal: Tensor
    gradients: Tensor
    steps: Tensor


def as_vector(values: Values, names: Sequence[str]) -> Tensor:
    return torch.cat([values[name].flatten() for name in names]).double()


def as_values(vector: Tensor, like: Values, names: Sequence[str]) -> Values:
    parts = vector.float().split([like[name].numel() for name in names])
    return {name: part.view(like[name].shape) for name, part in zip(names, parts)}


def groups(view: View, names: Sequence[str]) -> list[tuple[str, ...]]:
    """Values whose steps are taken together. On a quad most go alone, so that they resample no texture."""
    problem = view.problem
    placing = problem.placing_textures
    shared = tuple(n for n in names if n not in problem.animated and (problem.effect.mesh or n in placing))
    followed = tuple(n for n in names if n in problem.animated and n not in problem.scanned)
    return [*filter(None, (shared, followed)), *((name,) for name in names if name not in shared + followed)]


def linearise(
    view: View,
    grouped: list[tuple[str, ...]],
    values: Values,
    residual: Tensor,
    root_weight: Tensor,
    softness: float,
    cell: int,
) -> Linearisation:
    frames, weighted = len(residual), (residual * root_weight).flatten(1)
    wanted = max(_SHARE_OF_ERROR * float(weighted.square().sum()), 1e-8 * weighted.numel())
    columns, blocks, places, count = [], [], [], 0
    changes_by = functools.partial(_changes, view, values, softness, cell, root_weight)
    for group, (steps, changes) in _secants(view, grouped, wanted, changes_by).items():
        columns.append(changes)
        # An animated value touches only its own frame, so one column holds the secants of all of them.
        animated = group[0] in view.problem.animated
        parts = steps.split([math.prod(view.problem.params[name].shape) for name in group], 1)
        blocks.append(torch.cat([torch.block_diag(*[part] * frames) for part in parts], 1) if animated else steps)
        own = count + torch.arange(len(blocks[-1]))
        places.append(own.view(frames, -1) if animated else own.expand(frames, -1))
        count += len(own)
    jacobian = torch.cat([*columns, weighted[None]]).transpose(0, 1)
    products = (jacobian @ jacobian.mT).cpu().double()
    spread = torch.eye(count, dtype=torch.float64)[torch.cat(places, 1)]
    normal = (spread.mT @ products[:, :-1, :-1] @ spread).sum(0)
    return Linearisation(normal, (products[:, -1:, :-1] @ spread)[:, 0], torch.block_diag(*blocks).double())


def _secants(
    view: View, grouped: list[tuple[str, ...]], wanted: float, changes_by: Callable[[tuple[str, ...], Tensor], Tensor]
) -> dict[tuple[str, ...], tuple[Tensor, Tensor]]:
    """Each group's steps and their changes, tried until those are of about the `wanted` size."""
    shown: dict[tuple[str, ...], tuple[Tensor, Tensor]] = {}
    blank, pending = shown.copy(), grouped
    for _ in range(_ATTEMPTS):
        tried = [(steps := _steps(view, group), changes_by(group, steps)) for group in pending]
        products = moved_together([x.flatten(1) @ x.flatten(1).T for _, x in tried], torch.device("cpu"))
        for group, secant, own in zip(pending, tried, products):
            # Along a hard edge a step moves either whole pixels or none, and one that moves none says nothing.
            (shown if own.diagonal().all() else blank)[group] = secant
        pending = [group for group, own in zip(pending, products) if not _adapt(view, group, own, wanted)]
    return {group: shown.get(group) or blank[group] for group in grouped}


def _spans(view: View, group: tuple[str, ...]) -> Tensor:
    params = view.problem.params
    return torch.cat([torch.full(params[name].shape, float(params[name].span)).flatten() for name in group])


def _steps(view: View, group: tuple[str, ...]) -> Tensor:
    return view.problem.steps.setdefault(group, _FIRST_STEP * _spans(view, group).diag())


def _changes(
    view: View, values: Values, softness: float, cell: int, root_weight: Tensor, group: tuple[str, ...], steps: Tensor
) -> Tensor:
    shapes = [view.problem.params[name].shape for name in group]
    changes = []
    for some in steps.split(max(1, 2**21 // view.target[:, 0].numel())):
        offsets = torch.cat([some, -some]).split([shape[0] if shape else 1 for shape in shapes], 1)
        shifted = {name: values[name] + by.reshape(-1, 1, *shape) for name, by, shape in zip(group, offsets, shapes)}
        ahead, behind = view.residual(values | shifted, softness, cell).chunk(2)
        changes.append(ahead.sub_(behind).mul_(0.5))
    return torch.cat(changes).mul_(root_weight).flatten(2)


def _adapt(view: View, group: tuple[str, ...], products: Tensor, wanted: float) -> bool:
    """Resize the group's steps by the `products` of their changes, and say whether they were about right.

    The steps also turn to lie along and across the loss's valleys. A step along an axis flips pixels that a step
    along a valley would not, which makes the valley look steep and the solver crawl.
    """
    spans = _spans(view, group)
    energies, directions = torch.linalg.eigh(products)
    turned = directions.T @ _steps(view, group)
    lengths = (turned / spans).norm(dim=1)
    growth = ((wanted / energies.clamp_min(1e-20)) ** 0.6).clamp(1 / 8, 8)
    growth = growth.clamp(1e-6 / lengths, _LONGEST_STEP / lengths)
    view.problem.steps[group] = turned * growth[:, None]
    return bool(((growth < 5) & (growth > 1 / 5)).all())
