"""The search for the parameters that move vertices. It draws nothing.

Points of the surface that survive in a frame are moved by the vertex function and projected; with the right
parameters, every one of them lands on that frame's foreground.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from difffx.compiler.shader import shader_if_any
from difffx.fitting.smoothing import grown
from difffx.fitting.unknowns import Values
from difffx.fitting.view import View
from difffx.render.draw import draw, moved_vertices
from difffx.render.shading import SCREEN
from difffx.scene.options import Options
from difffx.scene.stage import Scene

_POINTS = 48
_UV_SIZE = 192
# Distances count up to this share of the frame's height, so that a point in the wrong place costs little more
# than a near miss.
_FARTHEST = 1 / 64


def foreground(view: View) -> Tensor:
    """`(T, H, W)`: where a frame differs from the background."""
    background = view.background()
    contrast = view.target[:, 3] if background is None else (view.target - background).abs().amax(1)
    return contrast > 0.3 * contrast.flatten()[::7].cpu().quantile(0.999).clamp(0.1, 0.6)


def reprojection_cost(view: View) -> Callable[[Values], Tensor]:
    """The mean distance from the projected points to the foreground, for a batch of candidates."""
    distances, scene, options = _signed_distances(view), view.scene(), view.options()
    corners, shares, alive = _surviving_points(view, scene)
    height, width = view.size
    first_pixel = torch.arange(len(distances), device=view.problem.device)[:, None] * distances[0].numel()

    def cost(candidates: Values) -> Tensor:
        tried = view.scene({name: value[:, None] for name, value in candidates.items()})
        # Vertices move, not points: between its vertices a mesh stays straight however the function bends.
        moved = moved_vertices(tried, options, SCREEN.name, corners)
        x, y, w = [(channel * shares).unflatten(-1, (3, -1)).sum(-2) for channel in moved]
        per_depth = 1 / w.clamp_min(1e-3)
        column, row = (x * per_depth + 1).clamp_(0, width + 1).int(), (y * per_depth + 1).clamp_(0, height + 1).int()
        return (distances.take(first_pixel + (row * (width + 2) + column)) * alive).mean((-2, -1))

    return cost


def _signed_distances(view: View) -> Tensor:
    """With a border for the points that leave the frame, which cost what a point typically does."""
    farthest = max(round(_FARTHEST * view.size[0]), 2)
    near = foreground(view)
    # Within a thread, the middle is a little better than the rim.
    distances = -0.25 * F.avg_pool2d(near.float(), 3, 1, 1)
    for _ in range(farthest):
        distances += ~near / farthest
        near = grown(near, 1)
    if view.weight is not None:
        distances = torch.where(view.weight > 0, distances, 0.3)
    return F.pad(distances, (1, 1, 1, 1), value=0.3)


def _opacity_by_uv(view: View, scene: Scene) -> Tensor:
    """`(T, S, S)`. All of it may survive, unless the uv alone decides."""
    kind = scene.material.kind
    shader = shader_if_any(kind)
    by_uv = shader and all(s.name == "uv" for s in shader.fragment.reads if s.group in ("pixel", "passed"))
    if not by_uv or kind.state.blend not in (True, False):
        return scene.like.new_ones(len(view.positions), _UV_SIZE, _UV_SIZE)
    options = Options((_UV_SIZE, _UV_SIZE), softness=0, wrap=view.options().wrap)
    return draw(scene.on_a_whole_quad(), options)[:, 3]


def _surviving_points(view: View, scene: Scene) -> tuple[Tensor, Tensor, Tensor]:
    """For each frame: `(T, 3 M)` vertices and their shares in M points that are drawn, and whether there are any."""
    mesh, generator, device = scene.stage.mesh, view.problem.generator, view.problem.device
    assert mesh
    opacity = _opacity_by_uv(view, scene)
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
