"""Levenberg-Marquardt from many starts in one batch, through a relaxed render that hardens as it goes."""

import math
from collections.abc import Collection

import torch
from torch import Tensor

from difffx.fitting.sample import Sample, Softness
from difffx.fitting.solvers.least_squares import cauchy, cauchy_weights
from difffx.fitting.unknowns import Unknowns, Values

HARD = 1e-4  # a softness that draws as the exact shader does, and needs no kernel of its own
_SLOPES_AT_ONCE = 2**22  # numbers, which then stay in the cache until they have been multiplied
_DAMPINGS = torch.tensor([0.1, 1.0, 10.0])  # tried at once, times the last one that worked


class Newton:
    """Candidates are `(N, D)` points of `unknowns`, among which an animated value has an entry for each frame."""

    def __init__(self, sample: Sample, unknowns: Unknowns) -> None:
        self.sample, self.unknowns, problem = sample, unknowns, sample.view.problem
        self.smooth = [name for name in unknowns.shapes if not problem.params[name].choice]
        entries = torch.arange(len(unknowns)).split([shape.numel() for shape in unknowns.shapes.values()])
        own, frames = dict(zip(unknowns.shapes, entries)), len(sample.target)
        places = [own[n].view(frames, -1) if n in problem.animated else own[n].expand(frames, -1) for n in self.smooth]
        # `(T, K, D)`: from a frame's slopes to those along the unknowns.
        self.spread = unknowns.span.diag()[torch.cat(places, 1) if places else torch.zeros(frames, 0, dtype=torch.long)]

    def changes(self, points: Tensor) -> Values:
        animated, decoded = self.sample.view.problem.animated, self.unknowns.decode(points)
        return {name: x if name in animated else x.unsqueeze(points.ndim - 1) for name, x in decoded.items()}

    def costs(self, points: Tensor, softness: Softness = HARD) -> Tensor:
        return self._frame_costs(self._residuals(points, softness)).cpu().mean(-1)

    def frame_costs(self, points: Tensor) -> Tensor:
        """`(N, T)`, of the exact render."""
        return self._frame_costs(self._residuals(points, HARD)).cpu()

    def improved(self, points: Tensor, softnesses: Tensor, only: Collection[str] | None = None) -> Tensor:
        """After one iteration for each row of `softnesses`, `(I, N)`. What is not among `only` is held."""
        moving = ~self.unknowns.choice & self.unknowns.marked(self.smooth if only is None else only)
        damping, everyone = torch.full((len(points),), 3e-3), torch.arange(len(points))
        for softness in softnesses[..., None] if moving.any() else ():
            if self.sample.view.problem.is_out_of_time:
                break
            residuals = self._residuals(points, softness)
            normal, gradient = self._linearised(points, softness, residuals)
            free = moving & (
                self.unknowns.periodic | ~(((points <= 0) & (gradient > 0)) | ((points >= 1) & (gradient < 0)))
            )
            dampings = _DAMPINGS[:, None] * damping
            trials = self.unknowns.confined(points + _steps(normal, gradient, free, dampings))
            costs = [self._frame_costs(residuals)[None], self._frame_costs(self._residuals(trials, softness))]
            present, tried = torch.cat(costs).cpu().mean(-1).split([1, len(trials)])
            least, best = tried.min(0)
            better = least < present[0]
            points = torch.where(better[:, None], trials[best, everyone], points)
            damping = torch.where(better, dampings[best, everyone], 100 * damping).clamp(1e-4, 1e2)
        return points

    def _residuals(self, points: Tensor, softness: Softness) -> Tensor:
        return self.sample.drawn(self.changes(points), softness).sub_(self.sample.target)

    def _frame_costs(self, residuals: Tensor) -> Tensor:
        losses = cauchy(residuals.square().sum(-2, keepdim=True)).mul_(self.sample.weight)
        return (losses.mean((-2, -1)) / residuals.shape[-2]).nan_to_num(math.inf)

    def _linearised(self, points: Tensor, softness: Tensor, residuals: Tensor) -> tuple[Tensor, Tensor]:
        roots = (self.sample.weight * cauchy_weights(residuals.square().sum(-2, keepdim=True))).sqrt_()
        count, normals, gradients = max(1, _SLOPES_AT_ONCE // (residuals[0].numel() * self.spread.shape[1])), [], []
        for some, soft, root, residual in zip(*(x.split(count) for x in (points, softness, roots, residuals))):
            slopes = self.sample.slopes(self.changes(some), soft, self.smooth, root).flatten(-2)
            normals.append(slopes @ slopes.mT)
            gradients.append((residual * root).flatten(-2)[..., None, :] @ slopes.mT)
        both = torch.cat([torch.cat(normals), torch.cat(gradients)], -2).cpu().nan_to_num(0, 0, 0)
        normal, gradient = both[..., :-1, :], both[..., -1:, :]
        return (self.spread.mT @ normal @ self.spread).sum(1), (gradient @ self.spread).sum((1, 2))


def annealed(first: Tensor, last: float, iterations: int) -> Tensor:
    """`(iterations, N)` softnesses that fall from each candidate's `first` by the same factor at every step."""
    return first * (last / first) ** torch.linspace(0, 1, iterations)[:, None]


def _steps(normal: Tensor, gradient: Tensor, free: Tensor, dampings: Tensor) -> Tensor:
    normal, gradient = (normal * (free[:, None] & free[..., None])).double(), (gradient * free).double()
    curvature = normal.diagonal(0, 1, 2)
    # The floor keeps a value that hardly shows from being thrown across its range.
    curvature = curvature + 0.03 * curvature.sqrt().mean(1, keepdim=True).square() + 1e-9
    damped = normal + torch.diag_embed(dampings[..., None] * curvature)
    return -torch.linalg.solve_ex(damped, gradient.expand(len(dampings), -1, -1)).result.float().nan_to_num(0, 0, 0)
