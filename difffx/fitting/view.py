"""Cheap views of a fit in progress, through which solvers compare it with the clip."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from torch import Tensor

from difffx.compiler.loss import squared_error
from difffx.effects.binding import Given
from difffx.fitting.smoothing import pooled
from difffx.fitting.unknowns import BACKGROUND, START, Values
from difffx.language.declarations import State
from difffx.language.intrinsics import at_most
from difffx.language.tensors import constants
from difffx.language.vec import Value
from difffx.render.draw import Goal, draw, mean_loss
from difffx.scene.colour import over, premultiply
from difffx.scene.options import Backend, Options
from difffx.scene.stage import Scene, Thinning

if TYPE_CHECKING:
    from difffx.fitting.problem import Problem


def lattice_step(pixels: float, budget: float) -> int:
    """An odd step, because an even one would see the same phase of an ordered dither at every pixel."""
    return 1 if pixels <= budget else math.ceil(math.sqrt(pixels / budget)) | 1


def to_float(frames: Tensor) -> Tensor:
    """A clip's bytes as premultiplied floats."""
    return premultiply(frames.float().div_(255))


def covered(drawn: Tensor, state: State) -> Tensor:
    """How much premultiplied `(..., 4, H, W)` frames change what lies behind them."""
    if state.blend == "multiplied":
        return 1 - drawn.amin(-3, keepdim=True)
    return drawn.amax(-3, keepdim=True).clamp_max(1) if state.adds_light else drawn[..., 3:, :, :]


class View:
    """Some frames on a lattice of pixels. Methods take changes to the problem's values.

    A change may have leading dimensions `(N, 1)`, for N candidates at once; an animated one has this view's frames.
    """

    def __init__(self, problem: Problem, positions: list[int], thinning: int) -> None:
        self.problem, self.positions, self.step = problem, positions, problem.step * thinning
        self.target = to_float(problem.frames[..., ::thinning, ::thinning][positions].to(problem.device))
        self.size = (self.target.shape[-2], self.target.shape[-1])
        self.ignoring, self.picture = (
            None if image is None else image[..., :: self.step, :: self.step].to(problem.device).contiguous()
            for image in (problem.weight, problem.picture)
        )
        self.weight = self.ignoring
        if problem.clutter is not None:
            clear = ~problem.clutter[..., ::thinning, ::thinning][positions].to(problem.device)
            self.weight = clear.float() if self.weight is None else clear * self.weight

    def values(self) -> Values:
        animated = self.problem.animated
        return {
            name: value[self.positions] if name in animated else value for name, value in self.problem.values.items()
        }

    def commit(self, changes: Mapping[str, Tensor]) -> None:
        for name, value in changes.items():
            if name in self.problem.animated:
                self.problem.values[name][self.positions] = value.detach()
            else:
                self.problem.values[name] = value.detach().clone()

    def scene(self, changes: Mapping[str, Tensor] = {}) -> Scene:
        problem, values = self.problem, self.values() | dict(changes)
        start = values.pop(START)
        time = problem.times[self.positions].to(start.device) + start
        del values[BACKGROUND]
        scene = problem.effect.scene(time, Given(values, {}))
        thinning = Thinning(self.step, problem.clip.size) if self.step > 1 else None
        return scene._replace(stage=scene.stage._replace(thinning=thinning))

    def options(self, softness: Tensor | float = 0.0, straight_through: bool = False) -> Options:
        options = self.problem.effect.options
        # A fit draws hundreds of times, so a kernel pays for itself on far smaller frames than one call would.
        usual: Backend = "fused" if self.problem.is_large else "portable"
        backend = usual if options.backend == "auto" else options.backend
        return replace(
            options,
            size=self.size,
            softness=softness,
            straight_through=straight_through,
            edge_softness=0,
            backend=backend,
        )

    def background(self, changes: Mapping[str, Tensor] = {}) -> Tensor | None:
        if self.problem.has_alpha or self.picture is not None:
            return None if self.problem.has_alpha else self.picture
        colour = changes.get(BACKGROUND, self.problem.values[BACKGROUND])
        is_plain = colour.ndim == 1 and not colour.requires_grad
        return (constants(colour.tolist(), self.target) if is_plain else colour.to(self.problem.device))[
            ..., None, None
        ]

    def coverage(self, changes: Mapping[str, Tensor] = {}, softness: Tensor | float = 0.0) -> Tensor:
        """`(..., T, 1, H, W)`: from 0 where the background is left alone, to 1."""
        return covered(draw(self.scene(changes), self.options(softness)), self.problem.effect.state)

    def render(self, changes: Mapping[str, Tensor] = {}, softness: Tensor | float = 0.0) -> Tensor:
        """What the clip would show."""
        options, background = self.options(softness), self.background(changes)
        drawn = draw(self.scene(changes), options, background)
        drawn = over(drawn, None, linear=options.linear) if background is None else drawn
        return at_most(drawn, 1.0) if self.problem.effect.state.adds_light else drawn

    def residual(self, changes: Mapping[str, Tensor] = {}, softness: float = 0.0, cell: int = 1) -> Tensor:
        difference = self.render(changes, softness).sub_(self.target)
        return pooled(difference if self.weight is None else difference.mul_(self.weight), cell)

    def error(
        self,
        changes: Mapping[str, Tensor] = {},
        softness: float = 0.0,
        *,
        straight_through: bool = False,
        per_frame: bool = False,
    ) -> Tensor:
        loss = _clipped_squared_error if self.problem.effect.state.adds_light else squared_error
        goal = Goal(loss, self.target, self.background(changes), self.weight, per_frame)
        return mean_loss(self.scene(changes), self.options(softness, straight_through), goal)


def _clipped_squared_error(drawn: Value, wanted: Value) -> Value:
    """A recording is never brighter than white."""
    return squared_error(at_most(drawn, 1.0), wanted)
