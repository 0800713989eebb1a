"""From where a mesh is seen, found from one frame's silhouette and colours with no guess."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from difffx.fitting.guesses.cut import Cut
from difffx.fitting.guesses.reprojection import foreground
from difffx.fitting.problem import Problem
from difffx.fitting.smoothing import pooled
from difffx.fitting.solvers.evolve import climb, distinct, scattered
from difffx.fitting.solvers.least_squares import Stage, refine, robust_loss
from difffx.fitting.solvers.scan import scan_view
from difffx.fitting.unknowns import Unknowns, Values
from difffx.fitting.view import View
from difffx.media.clip import Crop
from difffx.render.draw import moved_vertices
from difffx.scene.camera import euler_angles, rotation_matrix

_SIDES = 384  # tried all around the mesh
_OUTLINE_PIXELS, _COLOUR_PIXELS = 80**2, 128**2
_SHAPES = 256  # settings of the values that move vertices, tried from the best side
_NO_SILHOUETTE = 0.95  # of the frame
_FINALISTS = 4
_CONVINCING = 0.5  # of the loss of an empty frame
_MARGIN = 0.25  # of the silhouette, around it: the search looks at no more of the frame
_USUAL_TILT = torch.tensor([60.0, 180.0, 15.0])  # pitch, yaw and roll: half of the sides are as a game would show them
_SPREADS_TO_RADIUS = 1.4  # as for a ball
_TRIANGLES_AT_ONCE = 2**19


def search_view(problem: Problem, names: list[str], positions: list[int], also: list[str]) -> bool:
    """`names` are the position and the rotation of the camera, or of the object, and are taken to be the same in all
    of these frames. What `also` shapes the mesh is searched with them. Returns whether the view is convincing.
    """
    seen = foreground(problem.view(positions)).any(0).cpu()
    if not 0 < seen.float().mean() < _NO_SILHOUETTE:
        return False
    window = problem.window(positions, _around(seen, problem))
    window.animated = window.scanned
    window.values |= {name: window.values[name][0] for name in problem.followed}
    outline, colours = (window.view(window.active, len(positions) * n) for n in (_OUTLINE_PIXELS, _COLOUR_PIXELS))
    orbit = _Orbit(outline, names, also)
    shares = 2 * scattered(torch.full((3,), 0.5), _SIDES, problem.generator, near_start=False) - 1
    angles = shares * torch.where(torch.arange(_SIDES)[:, None] % 2 == 0, _USUAL_TILT, torch.tensor([90, 180, 180]))
    angles[0] = orbit.present_angles
    points = orbit.framed(angles.deg2rad())

    def cost(tried: Tensor, view: View, cell: int) -> Tensor:
        parts = tried.split(max(_TRIANGLES_AT_ONCE // len(orbit.faces) // len(positions), 1))
        # Not a robust loss, which would rather draw nothing than draw it from the wrong side.
        return torch.cat(
            [view.residual(orbit.values(part), cell=cell).abs_().mean((1, 2, 3, 4)).cpu() for part in parts]
        )

    more = 2 if also else 1
    points = points[cost(points, outline, 5).argsort(stable=True)[: 24 * more]]
    points, _ = climb(lambda tried: cost(tried, outline, 5), points, 0.12, 12, problem.generator)
    points = points[distinct(points[:, :3], 0.15)[: _FINALISTS * more]]
    points, _ = climb(lambda tried: cost(tried, colours, 2), points, 0.04, 14, problem.generator)
    if also:  # they were only nudged while the view was far out
        shapes = scattered(points[0, 6:], _SHAPES, problem.generator, near_start=False)
        reshaped = orbit.aligned(torch.cat([points[0, :6].expand(_SHAPES, -1), shapes], 1))
        reshaped = reshaped[cost(reshaped, colours, 3).argsort(stable=True)[: 2 * _FINALISTS]]
        points, _ = climb(
            lambda tried: cost(tried, colours, 2), torch.cat([points[:2], reshaped]), 0.03, 10, problem.generator
        )

    def refined(values: Values) -> tuple[float, Values]:
        trial = window.branch()
        trial.values |= {name: value.clone() for name, value in values.items() if name in names + also}
        view = trial.view(trial.active, len(positions) * _COLOUR_PIXELS)
        scan_view(view, halvings=4)
        losses = [refine(view, names + also + trial.scanned, Stage(0.0, cell, 8)) for cell in (4, 2)]
        return losses[-1], trial.values

    best = orbit.values(points[: 2 * more])
    tried = [refined({name: best[name][index, 0] for name in names + also}) for index in range(len(best[names[0]]))]
    loss, found = min([(float(robust_loss(colours.residual(cell=2))), window.values), *tried], key=lambda pair: pair[0])
    # The side from which a mesh looks much the same is the likeliest mistake.
    turned = min(orbit.half_turned(found), key=lambda values: float(robust_loss(colours.residual(values, cell=2))))
    loss, found = min((loss, found), refined(turned), key=lambda pair: pair[0])
    problem.values |= {name: found[name].expand_as(problem.values[name]).clone() for name in names + also}
    problem.view(positions, 1).commit({name: found[name] for name in problem.scanned})
    problem.record("search for the view", loss)
    behind = colours.background()
    return loss < _CONVINCING * float(robust_loss(pooled(colours.target - (0 if behind is None else behind), 2)))


def _around(seen: Tensor, problem: Problem) -> Crop:
    rows, columns = (seen.any(axis).nonzero()[[0, -1], 0] * problem.step for axis in (1, 0))
    margin = round(_MARGIN * float(max(rows.diff(), columns.diff()))) + problem.step
    (top, bottom), (left, right) = (
        (max(int(first) - margin, 0), min(int(last) + margin, side))
        for (first, last), side in zip((rows, columns), problem.clip.size)
    )
    return left, top, right - left, bottom - top


def overlap(problem: Problem, *positions: int) -> float:
    """Between the clip's foreground and the effect's, roughly, in these frames: from 0 to 1."""
    view, cut = problem.view(positions, len(positions) * 2**14), _scanned_cut(problem)
    intact = {cut.value: torch.tensor([float(cut.whole)])} if cut and len(positions) == 1 else {}
    seen, drawn = (pooled(covered, 12) > 0.02 for covered in (foreground(view).float(), view.coverage(intact)[:, 0]))
    return float((seen & drawn).sum() / (seen | drawn).sum().clamp_min(1))


def _scanned_cut(problem: Problem) -> Cut | None:
    return problem.cut if problem.cut and problem.cut.value in problem.scanned else None


class _Orbit:
    """A point has the camera's Euler angles in radians, and where the mesh's centre is in its view: across and up, in
    shares of the mesh's radius, and the logarithm of its depth. Any other unknowns follow.
    """

    def __init__(self, view: View, names: list[str], also: list[str]) -> None:
        self.view, self.names, scene = view, names[:2], view.scene()
        self.stage, self.seen = scene.stage, foreground(view).float()
        present, self.moves_object = view.values(), view.problem.effect.sources[names[0]].name == "position"
        box = {name: view.problem.bounds(name, present[name]) for name in also}
        self.others = Unknowns(box, view.problem.params) if also else None
        self.other_start = self.others.encode(present) if self.others else torch.zeros(0)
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
        rect, size = self.stage.rect.view(4).cpu(), torch.tensor(view.size[::-1])
        height = 2 * math.tan(math.radians(float(self.stage.fov) / 2))  # of the view, at a depth of 1
        self.middle, self.per_pixel = (
            (rect[:2] + rect[2:] / 2) * size,
            height / (size[1] * rect[3]) * torch.tensor([1, -1]),
        )
        cut = _scanned_cut(view.problem)
        self.intact = {cut.value: torch.tensor([float(cut.whole)])} if cut else {}

    def values(self, points: Tensor) -> Values:
        turn = rotation_matrix(points[:, :3].rad2deg())
        ahead = self.radius * torch.cat([points[:, 3:5], points[:, 5:6].exp()], 1)
        position = self.centre - (turn @ ahead[..., None])[..., 0]
        if self.moves_object:  # which makes the opposite move
            camera, own = (rotation_matrix(x.view(3).cpu()) for x in (self.stage.camera_rotation, self.stage.rotation))
            turn = camera @ turn.mT
            position = (
                self.stage.camera_position.view(3).cpu()
                + (turn @ (self.stage.position.view(3).cpu() - position)[..., None])[..., 0]
            )
            turn = turn @ own
        found = {self.names[0]: position, self.names[1]: euler_angles(turn)}
        found |= self.others.decode(self.others.confined(points[:, 6:])) if self.others else {}
        return self.intact | {name: value[:, None] for name, value in found.items()}

    def half_turned(self, values: Values) -> Iterator[Values]:
        """About each of the mesh's own axes, through its centre."""
        (position, rotation), stage = (values[name] for name in self.names), self.stage
        own = rotation_matrix(stage.rotation.view(3).cpu())
        for turn in own @ rotation_matrix(180 * torch.eye(3)) @ own.mT:
            if self.moves_object:
                now = rotation_matrix(rotation) @ own.mT
                lever = self.centre - stage.position.view(3).cpu()
                moved = position + now @ (lever - turn @ lever), now @ turn @ own
            else:
                moved = self.centre + turn @ (position - self.centre), turn @ rotation_matrix(rotation)
            yield values | {self.names[0]: moved[0], self.names[1]: euler_angles(moved[1])}

    def framed(self, angles: Tensor) -> Tensor:
        """Points at these angles, at which the mesh is as large as the silhouette and in its place."""
        centre, spread = _moments(self.seen[:1])
        depth = 1 / (_SPREADS_TO_RADIUS * spread * self.per_pixel[0])
        start = torch.cat([((centre - self.middle) * self.per_pixel * depth)[0], depth.log()[0], self.other_start])
        return self.aligned(self.aligned(torch.cat([angles, start.expand(len(angles), -1)], 1)))

    def aligned(self, points: Tensor) -> Tensor:
        """Moved until the first frame's silhouette has the centre and the spread of the clip's."""
        first = self.view.problem.view([0], _OUTLINE_PIXELS)
        parts = points.split(max(_TRIANGLES_AT_ONCE // len(self.faces), 1))
        own_centre, own_spread = _moments(torch.cat([first.coverage(self.values(part))[:, 0, 0] for part in parts]))
        centre, spread = _moments(self.seen[:1])
        growth = (spread / own_spread).clamp(0.05, 4)
        shift = ((centre - self.middle) / growth - (own_centre - self.middle)) * self.per_pixel * points[:, 5:6].exp()
        return torch.cat([points[:, :3], points[:, 3:5] + shift, points[:, 5:6] - growth.log(), points[:, 6:]], 1)


def _moments(covered: Tensor) -> tuple[Tensor, Tensor]:
    """The `(N, 2)` centres of `(N, H, W)` silhouettes, and their `(N, 1)` spreads."""
    centres, variances = [], []
    for profile in (covered.sum(1).cpu(), covered.sum(2).cpu()):
        places, shares = torch.arange(profile.shape[1]) + 0.5, (profile + 1e-6) / (profile + 1e-6).sum(1, keepdim=True)
        centres.append(shares @ places)
        variances.append(shares @ places.square() - centres[-1].square())
    return torch.stack(centres, 1), torch.stack(variances, 1).sum(1, keepdim=True).clamp_min(0.1).sqrt()
