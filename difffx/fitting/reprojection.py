"""The search for the parameters that move vertices. It draws nothing.

Points of the surface that survive in a frame are moved by the vertex function and projected; with the right
parameters, every one of them lands on that frame's foreground.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from difffx.core.vec import Vec
from difffx.effects.drawing import describe
from difffx.fitting.evolve import Candidates
from difffx.fitting.problem import View
from difffx.render import scene
from difffx.render.shading import Vertex

_POINTS = 48
_UV_SIZE = 192
# Distances count up to this share of the frame's height, so that a point in the wrong place costs little more
# than a near miss.
_FARTHEST = 1 / 64


def foreground(view: View) -> Tensor:
    """`(T, H, W)`: where a frame differs from the background."""
    background = view.keywords({}, 0)[1]
    contrast = view.target[:, 3] if background is None else (view.target - background).abs().amax(1)
    return contrast > 0.3 * contrast.flatten()[::7].quantile(0.999).clamp(0.1, 0.6)


def reprojection_cost(view: View) -> Callable[[Candidates], Tensor]:
    """The mean distance from the projected points to the foreground, for a batch of candidates."""
    effect = view.problem.effect
    distances = _signed_distances(view)
    described = _described(view, {})
    corners, shares, alive = _surviving_points(view, described)
    mesh = described.mesh
    assert mesh
    vertex = Vertex(*[Vec(*part[corners].unbind(-1)) for part in (mesh.vertices, mesh.normals, mesh.uv)])
    height, width = view.size
    first_pixel = torch.arange(len(distances), device=effect.main.device)[:, None] * distances[0].numel()

    def cost(candidates: Candidates) -> Tensor:
        values = _described(view, {name: value[:, None] for name, value in candidates.items()}).values
        # Vertices move, not points: between its vertices a mesh stays straight however the function bends.
        moved = scene.screen_vertices(described.shader, values, vertex, view.size)
        x, y, w = [(channel * shares).unflatten(-1, (3, -1)).sum(-2) for channel in moved]
        per_depth = 1 / w.clamp_min(1e-3)
        column, row = (x * per_depth + 1).clamp_(0, width + 1).int(), (y * per_depth + 1).clamp_(0, height + 1).int()
        return (distances.take(first_pixel + (row * (width + 2) + column)) * alive).mean((-2, -1))

    return cost


def _described(view: View, changes: Candidates) -> scene.Scene:
    effect = view.problem.effect
    return describe(type(effect), effect.main, effect.noise, **effect.keywords(view.keywords(changes, 0)[0]))[0]


def _signed_distances(view: View) -> Tensor:
    """With a border for the points that leave the frame, which cost what a point typically does."""
    farthest = max(round(_FARTHEST * view.size[0]), 2)
    near = foreground(view)
    # Within a thread, the middle is a little better than the rim.
    distances = -0.25 * F.avg_pool2d(near.float(), 3, 1, 1)
    for _ in range(farthest):
        distances += ~near / farthest
        grown = F.pad(near, (1, 1, 1, 1))
        grown = grown[:, :-2] | grown[:, 1:-1] | grown[:, 2:]
        near = grown[..., :-2] | grown[..., 1:-1] | grown[..., 2:]
    if view.weight is not None:
        distances = torch.where(view.weight > 0, distances, 0.3)
    return F.pad(distances, (1, 1, 1, 1), value=0.3)


def _surviving_points(view: View, described: scene.Scene) -> tuple[Tensor, Tensor, Tensor]:
    """For each frame: `(T, 3 M)` vertices and their shares in M points that are drawn, and whether there are any."""
    mesh, generator, device = described.mesh, view.problem.generator, view.problem.device
    assert mesh
    whole_quad = described.values | {"rect": described.main.new_tensor([0, 0, 1, 1])}
    options = scene.Options((_UV_SIZE, _UV_SIZE), softness=0, wrap=view.problem.effect.options.get("wrap", "repeat"))
    opacity = scene.draw(described._replace(mesh=None, values=whole_quad), options)[:, 3]
    # Points well inside what survives are the ones that filtering and a small error in time leave alone.
    opacity = F.avg_pool2d(opacity, 3, 1, 1, count_include_pad=False) ** 8

    a, b, c = mesh.vertices[mesh.faces].unbind(1)
    areas = torch.linalg.cross(b - a, c - a).norm(dim=1).cpu() + 1e-12
    corners = mesh.faces[torch.multinomial(areas, 2**15, replacement=True, generator=generator).to(device)]
    shares = -torch.rand(len(corners), 3, generator=generator).clamp_min(1e-9).log().to(device)
    shares /= shares.sum(1, keepdim=True)
    u, v = (((mesh.uv[corners] * shares[..., None]).sum(1) % 1) * _UV_SIZE).long().clamp_max(_UV_SIZE - 1).T
    chances = opacity[:, _UV_SIZE - 1 - v, u]
    picked = torch.multinomial(chances.cpu() + 1e-12, _POINTS, generator=generator).to(device)
    return corners[picked].mT.flatten(1), shares[picked].mT.flatten(1), (chances.gather(1, picked) > 1e-6).float()
