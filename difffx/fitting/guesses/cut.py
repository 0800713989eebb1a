"""Whether an effect makes a sprite vanish as one value runs through its range, and by which texture.

It is learnt by drawing the effect, so a built-in one, a copy of it and an imported shader all answer alike.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from difffx.fitting.problem import Problem
from difffx.fitting.unknowns import Values
from difffx.fitting.view import covered
from difffx.render.draw import draw
from difffx.scene.stage import Scene

_LEVELS = 16
_PROBE_SIZE = (6, 6)
_NUDGE = 0.15  # of a texel, either way from grey


class Cut(NamedTuple):
    """All is there while `value` is at `whole`. `mask` names the texture that says what goes first, if one does."""

    value: str
    whole: float
    mask: str | None


class Response(NamedTuple):
    """To each of the mask's channels: how much longer a pixel lasts, and whether the channel shows in its colour."""

    lasting: Tensor
    shows: Tensor


def find_cut(problem: Problem) -> Cut | None:
    held = [
        name
        for name, value in problem.effect.values().items()
        if name not in problem.free and (problem.params[name].animated or not isinstance(value, Tensor))
    ]
    cuts = (
        cut_by(problem, name)
        for name in [*problem.scanned, *held]
        if name in problem.effect.own_params and not problem.params[name].shape
    )
    return next(filter(None, cuts), None)


def cut_by(problem: Problem, value: str) -> Cut | None:
    param, others = problem.params[value], sorted(problem.anatomy.textures - {problem.main})
    grey = dict.fromkeys(others, torch.full((4, 1, 1), 0.5))
    first, last = _covered(problem, _probed(problem, value, grey, {})).mean((-2, -1))[[0, -1]].tolist()
    if min(first, last) > 0.25 * max(first, last) or max(first, last) < 0.2:
        return None
    cut = Cut(value, param.low if first > last else param.high, None)
    strengths = {name: float(response(problem, cut._replace(mask=name)).lasting.abs().sum()) for name in others}
    return cut._replace(
        mask=max((name for name in others if strengths[name] > 0.02), key=strengths.__getitem__, default=None)
    )


def response(problem: Problem, cut: Cut, changes: Mapping[str, Tensor] = {}) -> Response:
    assert cut.mask
    nudged = 0.5 + _NUDGE * torch.stack([torch.eye(4), -torch.eye(4)]).view(2, 4, 1, 4, 1, 1)
    drawn = _probed(problem, cut.value, {cut.mask: nudged}, dict(changes)).expand(2, 4, -1, -1, -1, -1)
    brighter, darker = _covered(problem, drawn).mean((-3, -2, -1))
    return Response(brighter - darker, (drawn[0] - drawn[1]).abs().flatten(1).amax(1) > 0.02)


def levels(problem: Problem, value: str) -> tuple[Tensor, float]:
    """Values across the range, and a softness at which each blends into the next."""
    param = problem.params[value]
    return torch.linspace(param.low, param.high, _LEVELS), 0.5 * param.span / _LEVELS


def _probed(problem: Problem, value: str, textures: Mapping[str, Tensor], changes: Values) -> Tensor:
    """`(..., levels, 4, h, w)`: a white sprite on a quad, through the value's range."""
    across, softness = levels(problem, value)
    view = problem.view([0], 1)
    scene: Scene = view.scene(changes | {value: across})
    images = {problem.main: torch.ones(4, 1, 1), **textures}
    placed = {
        name: old._replace(image=images[name].to(scene.like)) if name in images else old
        for name, old in scene.material.textures.items()
    }
    batch = (*max((image.shape[:-4] for image in images.values() if image.ndim > 3), default=()), _LEVELS)
    scene = scene._replace(material=scene.material._replace(textures=placed), batch=batch).on_a_whole_quad()
    return draw(scene, replace(view.options(softness), size=_PROBE_SIZE, backend="portable", linear=False)).cpu()


def _covered(problem: Problem, drawn: Tensor) -> Tensor:
    return covered(drawn, problem.effect.state)[..., 0, :, :]
