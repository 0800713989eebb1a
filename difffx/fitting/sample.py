"""A few thousand pixels of a view, at which many candidates are drawn at once, with their Jacobians."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from difffx.compiler.program import Channel
from difffx.fitting.unknowns import Values
from difffx.fitting.view import View, covered
from difffx.render.points import Direction, Points, colours_at, slopes_at
from difffx.scene.colour import premultiply, srgb_to_linear, unpremultiply
from difffx.scene.options import Options
from difffx.scene.stage import Scene

Softness = Tensor | float

_FOCUS = 0.6  # the share of the points that go where the present error is
_SECANT = 0.004  # of a parameter's range


class Sample:
    """A lattice, with slopes by secants: for a mesh, and for an effect that cannot be traced.

    Changes are as a `View` takes them. `target` is `(T, C, P)`, and `weight` multiplies each point's squared error.
    """

    def __init__(self, view: View, picked: Tensor | slice = slice(None)) -> None:
        self.view, self.picked, self.target = view, picked, view.target.flatten(2)[..., picked]
        self.weight = (
            torch.ones_like(self.target[:1, :1]) if view.weight is None else view.weight.flatten(-2)[..., picked]
        )

    def drawn(self, changes: Values, softness: Softness) -> Tensor:
        """`(..., T, C, P)`."""
        return self.view.render(changes, softness).flatten(-2)[..., self.picked]

    def coverage(self, changes: Values, softness: Softness) -> Tensor:
        """`(..., T, P)`."""
        return self.view.coverage(changes, softness).flatten(-3)[..., self.picked]

    def slopes(self, changes: Values, softness: Softness, names: Sequence[str], weight: Tensor) -> Tensor:
        """`(N, T, K, C, P)`: along each of the names' K components, times `weight`."""
        here, columns = self.drawn(changes, softness), []
        for name in names:
            param = self.view.problem.params[name]
            step = _SECANT * param.span
            axes = torch.eye(math.prod(param.shape)).view(-1, 1, 1, *param.shape)
            columns.append((self.drawn(changes | {name: changes[name] + step * axes}, softness) - here) / step)
        return (torch.cat(columns) * weight).movedim(0, 2)


class _Scattered(Sample):
    """Any pixels of a quad, with slopes by forward mode."""

    def __init__(self, view: View, picked: Tensor) -> None:
        super().__init__(view, picked)
        problem = view.problem

        def at_points(image: Tensor) -> Tensor:
            image = image.expand(*image.shape[:-2], *view.size).flatten(-2)[..., None, picked]
            return (premultiply(srgb_to_linear(unpremultiply(image))) if problem.effect.options.linear else image)[
                ..., 0, :
            ]

        places = torch.stack([picked % view.size[1], picked // view.size[1]]) * view.step + 0.5
        background = view.background()
        self.target = at_points(view.target)
        self.points = Points(places, None if background is None else at_points(background))

    def drawn(self, changes: Values, softness: Softness) -> Tensor:
        return colours_at(self.points, *self._drawing(changes, softness))

    def coverage(self, changes: Values, softness: Softness) -> Tensor:
        drawn = colours_at(self.points._replace(background=None), *self._drawing(changes, softness))
        return covered(drawn[..., None], self.view.problem.effect.state).flatten(-3)

    def slopes(self, changes: Values, softness: Softness, names: Sequence[str], weight: Tensor) -> Tensor:
        along = tuple(direction for name in names for direction in self._directions(name))
        slopes = slopes_at(self.points, *self._drawing(changes, softness), along, weight)
        return super().slopes(changes, softness, names, weight) if slopes is None else slopes

    def _drawing(self, changes: Values, softness: Softness) -> tuple[Scene, Options]:
        scene, options = (
            self.view.scene(changes),
            replace(self.view.options(softness), size=self.view.problem.clip.size),
        )
        if self.view.problem.effect.options.backend == "auto":  # a search draws far more than the clip holds
            options = replace(options, backend="fused")
        return scene._replace(stage=scene.stage._replace(thinning=None)), options

    def _directions(self, name: str) -> list[Direction]:
        problem = self.view.problem
        followers = [n for n, param in problem.params.items() if param.follows == name and n not in problem.values]
        sources = [problem.effect.sources[n] for n in (name, *followers)]
        return [tuple(Channel(s, index) for s in sources) for index in range(math.prod(problem.params[name].shape))]


def sample_of(view: View, count: int) -> Sample:
    """About `count` pixels of each frame, weighted so that their error stands for the whole view's."""
    problem = view.problem
    if problem.effect.mesh or not problem.is_traced:
        return Sample(problem.view(view.positions, count * len(view.positions)))
    error = view.residual().square_().sum((0, 1)).sqrt_().flatten().nan_to_num_(1, 1).cpu() + 1e-6
    chances = _FOCUS * error / error.sum() + (1 - _FOCUS) / len(error)
    picked = torch.multinomial(chances, count, replacement=True, generator=problem.generator)
    sample = sample_at(view, picked)
    sample.weight = sample.weight / (len(error) * chances[picked]).to(problem.device)
    return sample


def sample_at(view: View, picked: Tensor) -> Sample:
    """At these places in a quad's flattened frames."""
    return (_Scattered if view.problem.is_traced else Sample)(view, picked.to(view.problem.device))
