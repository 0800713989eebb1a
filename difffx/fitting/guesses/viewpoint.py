"""From where a mesh is seen, found from one frame's silhouette and colours with no guess."""

import math

import torch
from torch import Tensor

from difffx.fitting.guesses.reprojection import foreground
from difffx.fitting.problem import Problem
from difffx.fitting.smoothing import pooled
from difffx.fitting.solvers.evolve import climb, distinct, scattered
from difffx.fitting.solvers.least_squares import Stage, refine, robust_loss
from difffx.fitting.solvers.scan import scan_view
from difffx.fitting.unknowns import Values
from difffx.fitting.view import View
from difffx.render.draw import moved_vertices
from difffx.scene.camera import euler_angles, rotation_matrix

_SIDES = 384  # tried all around the mesh
_OUTLINE_PIXELS, _COLOUR_PIXELS = 48**2, 128**2
_FINALISTS = 4
_USUAL_TILT = torch.tensor([60.0, 180.0, 15.0])  # pitch, yaw and roll: half of the sides are as a game would show them
_TRIANGLES_AT_ONCE = 2**19


def search_view(problem: Problem, names: list[str], position: int) -> None:
    """`names` are the position and the rotation of the camera, or of the object. Others are refined with them."""
    outline, colours = problem.view([position], _OUTLINE_PIXELS), problem.view([position], _COLOUR_PIXELS)
    orbit = _Orbit(outline, names)
    if not orbit.seen.any():
        return
    shares = 2 * scattered(torch.full((3,), 0.5), _SIDES, problem.generator, near_start=False) - 1
    angles = shares * torch.where(torch.arange(_SIDES)[:, None] % 2 == 0, _USUAL_TILT, torch.tensor([90, 180, 180]))
    angles[0] = orbit.present_angles
    points = orbit.framed(angles.deg2rad())

    def cost(tried: Tensor, view: View, cell: int) -> Tensor:
        parts = tried.split(max(_TRIANGLES_AT_ONCE // len(orbit.faces), 1))
        # Not a robust loss, which would rather draw nothing than draw it from the wrong side.
        return torch.cat(
            [view.residual(orbit.values(part), cell=cell).abs_().mean((1, 2, 3, 4)).cpu() for part in parts]
        )

    points = points[cost(points, outline, 2).argsort(stable=True)[:24]]
    points, _ = climb(lambda tried: cost(tried, outline, 2), points, 0.12, 12, problem.generator)
    points = points[distinct(points, 0.15)[:_FINALISTS]]
    points, _ = climb(lambda tried: cost(tried, colours, 2), points, 0.04, 14, problem.generator)
    tried = [(float(robust_loss(colours.residual(cell=2))), problem.values)]
    for point in points[:2]:
        trial = problem.branch()
        trial.values |= {
            name: value[0, 0].expand_as(trial.values[name]).clone()
            for name, value in orbit.values(point[None]).items()
            if name in names
        }
        scan_view(trial.view([position], _COLOUR_PIXELS), halvings=4)
        for cell in (4, 2):
            loss = refine(trial.view([position], _COLOUR_PIXELS), names + trial.scanned, Stage(0.0, cell, 8))
        tried.append((loss, trial.values))
    loss, problem.values = min(tried, key=lambda pair: pair[0])
    problem.record("search for the view", loss)


def overlap(problem: Problem, *positions: int) -> float:
    """Between the clip's foreground and the effect's, roughly, in these frames: from 0 to 1."""
    view, cut = problem.view(positions, len(positions) * 2**14), problem.cut
    intact = {cut.value: torch.tensor([float(cut.whole)])} if cut and len(positions) == 1 else {}
    seen, drawn = (pooled(covered, 12) > 0.02 for covered in (foreground(view).float(), view.coverage(intact)[:, 0]))
    return float((seen & drawn).sum() / (seen | drawn).sum().clamp_min(1))


class _Orbit:
    """A point has the camera's Euler angles in radians, and where the mesh's centre is in its view: across and up, in
    shares of the mesh's radius, and the logarithm of its depth.
    """

    def __init__(self, view: View, names: list[str]) -> None:
        self.view, self.names, scene = view, names[:2], view.scene()
        self.stage, self.seen = scene.stage, foreground(view).float()
        assert scene.stage.mesh
        self.faces = scene.stage.mesh.faces
        world = (
            torch.stack(torch.broadcast_tensors(*moved_vertices(scene, view.options(), "position")), -1)
            .view(-1, 3)
            .cpu()
        )
        self.centre = (world.amin(0) + world.amax(0)) / 2
        self.radius = float((world - self.centre).norm(dim=1).max().clamp_min(1e-6))
        self.present_angles = self.stage.camera_rotation.view(3).cpu()
        cut = view.problem.cut
        self.intact = {cut.value: torch.tensor([float(cut.whole)])} if cut else {}

    def values(self, points: Tensor) -> Values:
        turn = rotation_matrix(points[:, :3].rad2deg())
        ahead = self.radius * torch.cat([points[:, 3:5], points[:, 5:].exp()], 1)
        position = self.centre - (turn @ ahead[..., None])[..., 0]
        if self.view.problem.effect.sources[self.names[0]].name == "position":  # the object makes the opposite move
            camera, own = (rotation_matrix(x.view(3).cpu()) for x in (self.stage.camera_rotation, self.stage.rotation))
            turn = camera @ turn.mT
            position = (
                self.stage.camera_position.view(3).cpu()
                + (turn @ (self.stage.position.view(3).cpu() - position)[..., None])[..., 0]
            )
            turn = turn @ own
        return self.intact | {self.names[0]: position[:, None], self.names[1]: euler_angles(turn)[:, None]}

    def framed(self, angles: Tensor) -> Tensor:
        """Points at these angles, at which the mesh is as large as the silhouette and in its place."""
        tangent = math.tan(math.radians(float(self.stage.fov) / 2))
        points = torch.cat([angles, torch.tensor([0, 0, math.log(1 + 1.5 / tangent)]).expand(len(angles), 3)], 1)
        centre, spread = _moments(self.seen)
        per_pixel = 2 * tangent / (self.view.size[0] * float(self.stage.rect.view(4)[3]))
        middle = (self.stage.rect.view(4)[:2] + self.stage.rect.view(4)[2:] / 2).cpu() * torch.tensor(
            self.view.size[::-1]
        )
        for _ in range(2):
            parts = points.split(max(_TRIANGLES_AT_ONCE // len(self.faces), 1))
            own_centre, own_spread = _moments(
                torch.cat([self.view.coverage(self.values(part))[:, 0, 0] for part in parts])
            )
            growth = (spread / own_spread).clamp(0.05, 4)
            flip = per_pixel * torch.tensor([1, -1])
            points[:, 3:5] += ((centre - middle) / growth - (own_centre - middle)) * flip * points[:, 5:].exp()
            points[:, 5:] -= growth.log()
        return points


def _moments(covered: Tensor) -> tuple[Tensor, Tensor]:
    """The `(N, 2)` centres of `(N, H, W)` silhouettes, and their `(N, 1)` spreads."""
    centres, variances = [], []
    for profile in (covered.sum(1).cpu(), covered.sum(2).cpu()):
        places, shares = torch.arange(profile.shape[1]) + 0.5, (profile + 1e-6) / (profile + 1e-6).sum(1, keepdim=True)
        centres.append(shares @ places)
        variances.append(shares @ places.square() - centres[-1].square())
    return torch.stack(centres, 1), torch.stack(variances, 1).sum(1, keepdim=True).clamp_min(0.1).sqrt()
