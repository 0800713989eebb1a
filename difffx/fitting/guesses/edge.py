"""First guesses for Dissolve's sweep and edge, close enough for Levenberg-Marquardt to finish."""

import itertools
import math
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from difffx.effects.dissolve import Dissolve, field, ramp
from difffx.effects.effect import Effect
from difffx.fitting.guesses.footage import CELL, Footage
from difffx.fitting.problem import Problem, Values, View
from difffx.fitting.solvers.evolve import evolve
from difffx.language import stages
from difffx.language.soft import Soft
from difffx.language.vec import Vec
from difffx.render.draw import draw
from difffx.scene.colour import unpremultiply

STOPS = ("edge0", "edge1", "edge2", "edge3")

_WIDTHS = (0.015, 0.03, 0.05, 0.08, 0.12, 0.17, 0.24, 0.35)
_SAMPLES = 12_000


class _Depth(Dissolve):
    """Draws how far each pixel is from vanishing, and its uv."""

    @staticmethod
    def fragment(pixel: stages.Pixel, p: stages.Values, soft: Soft) -> Vec:
        return Vec(field(pixel, p) - p.percent, pixel.uv)


def guess_sweep(problem: Problem, footage: Footage) -> None:
    """Add a linear or a radial gradient, if the order in which pixels vanish clearly holds one beside the noise."""
    order, shown = footage.vanishing_order()
    rows, columns = shown.nonzero()[:: max(1, int(shown.sum()) // 4000)].T
    if len(rows) < 32:
        return
    drawn = _drawn(_Depth, problem.view([0]), {"sweep": torch.zeros(())})[0].cpu()
    order, noise, uv = (
        order[rows, columns],
        drawn[0, rows * CELL, columns * CELL],
        drawn[1:3, rows * CELL, columns * CELL].T,
    )

    def regress(*terms: Tensor) -> tuple[Tensor, Tensor]:
        design = torch.stack(torch.broadcast_tensors(*terms, torch.ones(())), -1)
        gains = torch.linalg.solve(design.mT @ design + 1e-4 * torch.eye(len(terms) + 1), design.mT @ order[:, None])
        return ((design @ gains)[..., 0] - order).square().mean(-1), gains[..., 0]

    def radial(centre: Tensor) -> tuple[Tensor, Tensor]:
        error, gains = regress(noise, math.sqrt(2) * (uv - centre[..., None, :]).norm(dim=-1))
        return torch.where(gains[..., 1] > 0, error, torch.inf), gains

    box = {"centre": (torch.full((2,), -0.25), torch.full((2,), 1.25))}
    found, _ = evolve(
        lambda tried: radial(tried["centre"])[0],
        box,
        {"centre": torch.full((2,), 0.5)},
        problem.generator,
        samples=64,
        survivors=2,
        generations=10,
        batch=64,
    )
    (plain, _), (linear_error, linear), (radial_error, gains) = (
        regress(noise),
        regress(noise, *uv.T),
        radial(found["centre"][0]),
    )
    if min(linear_error, radial_error) > 0.75 * plain:
        return
    if radial_error < 0.85 * linear_error:
        strength, shape = gains[1], {"radial": torch.ones(()), "sweep_center": found["centre"][0]}
    else:
        strength, gains, shape = linear[1:3].norm(), linear, {"sweep_angle": torch.atan2(linear[2], linear[1])}
    problem.propose(shape | {"sweep": strength / (strength + gains[0].clamp_min(0))})


def guess_edge(view: View) -> None:
    """Try edges of many widths around the present cut. For each, the frames are linear in the ramp's colours."""
    problem = view.problem
    sprite = _drawn(Effect, view, {})
    background = view.background()
    depth = _drawn(_Depth, view, {})[:, 0]
    near = (sprite[:, 3] > 0.5) & (depth.abs() < _WIDTHS[-1])
    near = (near if view.weight is None else near & (view.weight > 0)).nonzero()
    if len(near) < 64:
        return
    frame, row, column = near[torch.randint(len(near), (_SAMPLES,), generator=problem.generator)].T
    behind = torch.zeros_like(view.target) if background is None else background.expand_as(view.target)
    colour, target, behind = (
        image[frame, :, row, column].cpu() for image in (unpremultiply(sprite), view.target, behind)
    )
    depth = depth[frame, row, column].cpu()

    tried = []
    widths = _WIDTHS if problem.may_find("edge_width") else (float(problem.values["edge_width"]),)
    for width, before in itertools.product(widths, (0.0, 0.15, 0.3, 0.5, 0.75, 1.0)):
        feathers = (0.0, width / 2, width) if problem.may_find("feather") else (float(problem.values["feather"]),)
        for feather in feathers:
            shift = before * max(width, feather) * problem.may_find("percent")
            error, stops = _best_colours(depth + shift, width, feather, colour, target, behind)
            # A feather is the less usual explanation, and a wide edge the less simple one.
            tried.append((error * (1.1 if feather else 1) * (1 + 0.1 * width), width, feather, shift, stops))
    _, width, feather, shift, stops = min(tried, key=lambda trial: trial[0])
    problem.propose(dict(zip(STOPS, stops), edge_width=torch.tensor(width), feather=torch.tensor(feather)))
    if shift:
        problem.values["percent"] -= shift


def _best_colours(
    depth: Tensor, width: float, feather: float, colour: Tensor, target: Tensor, behind: Tensor
) -> tuple[float, Tensor]:
    colours = {name: Vec(*row) for name, row in zip(STOPS, torch.eye(4))}
    basis: Any = SimpleNamespace(stop1=torch.tensor(1 / 3), stop2=torch.tensor(2 / 3), **colours)
    alpha = (colour[:, 3] * Soft().smoothstep(0.0, feather, depth))[:, None]
    shares = torch.stack(ramp(depth / max(width, 1e-6), basis).channels, 1) * (depth < width)[:, None] * alpha
    residual = target[:, :3] - alpha * colour[:, :3] - (1 - alpha) * behind[:, :3]
    # Each stop adds its rgb and takes away its alpha's worth of the sprite.
    effects = torch.cat([torch.eye(3).expand(len(depth), 3, 3), -colour[:, :3, None]], 2)
    design = (shares[:, None, :, None] * effects[:, :, None]).reshape(-1, 16)
    normal = design.T @ design
    stops = torch.linalg.solve(
        normal + (1e-3 * normal.trace() / 16 + 1e-6) * torch.eye(16), design.T @ residual.flatten()
    )
    stops = stops.view(4, 4).clamp(*Dissolve.declared["edge0"].bounds())
    error = (design @ stops.flatten() - residual.flatten()).square().sum()
    return float(error + (target[:, 3:] - alpha).square().sum()), stops


def _drawn(kind: type[Effect], view: View, changes: Values) -> Tensor:
    """The view as another effect draws it, with the same textures in the same places."""
    scene = view.scene(changes)
    options = replace(view.options(), backend="portable", linear=False)
    textures = {name: scene.material.textures[name] for name in kind.declared_textures}
    return draw(scene._replace(material=scene.material._replace(kind=kind, textures=textures)), options)
