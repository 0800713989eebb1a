"""A fit in progress: the frames, the present values, and cheap views through which solvers compare the two."""

import copy
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from difffx.compiler.loss import squared_error
from difffx.effects.binding import Given, first_of
from difffx.effects.effect import Effect
from difffx.fitting.outcome import Progress
from difffx.fitting.smoothing import pooled
from difffx.language.curve import Curve
from difffx.language.declarations import Param
from difffx.language.intrinsics import at_most
from difffx.language.vec import Value
from difffx.media.clip import Clip
from difffx.render.draw import Goal, draw, mean_loss
from difffx.scene.colour import over, premultiply
from difffx.scene.options import Backend, Options
from difffx.scene.stage import Scene, Thinning

Values = dict[str, Tensor]

# Two unknowns of a clip that no effect declares: a shift of its times, and a flat colour behind it.
START, BACKGROUND = "clip.start", "clip.background"
CLIP_PARAMS = {START: Param(0.0, -10, 10), BACKGROUND: Param((0.0, 0.0, 0.0), 0, 1)}

# A fit looks at every `step`th row and column, with the step that keeps it within these.
_FRAME_PIXELS = 2**19
_CLIP_PIXELS = 2**26


def lattice_step(pixels: float, budget: float) -> int:
    """An odd step, because an even one would see the same phase of an ordered dither at every pixel."""
    return 1 if pixels <= budget else math.ceil(math.sqrt(pixels / budget)) | 1


def to_float(frames: Tensor) -> Tensor:
    """A clip's bytes as premultiplied floats."""
    return premultiply(frames.float().div_(255))


@dataclass
class Problem:
    """`values` holds every parameter but the fixed curves, on the CPU; those in `animated` have one for each frame.

    `effect` supplies the rest: the textures, the mesh and the options. `picture`, where there is one, is the
    background in place of `values[BACKGROUND]`. `weight` is 0 on the pixels to ignore. Both have the crop's size.
    """

    effect: Effect
    clip: Clip
    params: dict[str, Param]
    free: list[str]
    generator: torch.Generator
    report: Callable[[str], None]
    weight: Tensor | None = None
    picture: Tensor | None = None
    recovered: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    history: list[Progress] = field(default_factory=list)
    uncertainty: dict[str, Tensor] = field(default_factory=dict)
    steps: dict[tuple[str, ...], Tensor] = field(default_factory=dict)
    objection: str = ""  # why the fit cannot be trusted, however small its error
    stopped: str = "the search left nothing to refine"

    def __post_init__(self) -> None:
        self.step = lattice_step(math.prod(self.clip.size), min(_FRAME_PIXELS, _CLIP_PIXELS / len(self.clip)))
        self.frames = self.clip.read(self.step)
        self.times = torch.tensor(self.clip.times)
        self.device = first_of(self.effect.textures()).device
        self.values: Values = {name: torch.tensor(param.default) for name, param in CLIP_PARAMS.items()}
        self.animated: list[str] = []
        for name, value in self.effect.values().items():
            if name in self.free and (isinstance(value, Curve) or self.params[name].animated):
                self.animated.append(name)
                value = (
                    value.expand(len(self.times)) if isinstance(value, Tensor) else value(self.times.to(self.device))
                )
            if isinstance(value, Tensor):
                self.values[name] = value.detach().float().cpu().clone()

    @property
    def has_alpha(self) -> bool:
        return self.frames.shape[1] == 4

    @property
    def background(self) -> Tensor | None:
        if self.has_alpha:
            return None
        return self.values[BACKGROUND] if self.picture is None else self.picture

    @property
    def rect(self) -> str:
        """The name of the stage's, which the effect's own may have taken."""
        return self.effect.stage_names("rect")[0]

    @property
    def placing_textures(self) -> list[str]:
        """The parameters that move a texture on a quad."""
        sources = self.effect.sources.items()
        return [self.rect, *(name for name, source in sources if source.group in ("tiling", "offset"))]

    def may_find(self, *names: str) -> bool:
        """Whether the fit may choose these itself: the user freed them, or said nothing of them."""
        return all(name in self.free or name not in self.effect.given for name in names)

    def propose(self, values: Mapping[str, Tensor]) -> None:
        """Take those of these values that the user has not fixed."""
        self.values |= {name: value for name, value in values.items() if self.may_find(name)}

    def branch(self) -> "Problem":
        """A copy to try something on. It shares the frames, the fixed tensors, the random numbers and the history."""
        fixed = self.effect.buffers(recurse=False)
        shared = (self.clip, self.frames, self.generator, self.history, self.report, self.weight, *fixed)
        return copy.deepcopy(self, {id(part): part for part in shared})

    def adopt(self, branch: "Problem") -> None:
        vars(self).update(vars(branch))

    def record(self, stage: str, loss: float) -> None:
        self.history.append(Progress(stage, loss))
        self.report(stage)

    def spread(self, count: int, among: Sequence[int] | None = None) -> list[int]:
        """Up to `count` frames, evenly through the clip or through some of its frames."""
        among = range(len(self.times)) if among is None else among
        return sorted({among[int((index + 0.5) * len(among) / count)] for index in range(count)})

    def view(self, positions: Iterable[int], pixels: float = math.inf) -> "View":
        """These frames, thinned to about `pixels` in all."""
        positions = list(positions)
        thinning = max(1, round(math.sqrt(len(positions) * self.frames[0, 0].numel() / pixels)))
        return View(self, positions, thinning)

    def few_frames(self, among: Sequence[int], pixels: float) -> "View":
        """As many of these frames as `pixels` allows, thinned only when that would be fewer than four."""
        each = self.frames[0, 0].numel()
        count = min(max(round(pixels / each), 4), 16)
        return View(self, self.spread(count, among), lattice_step(count * each, 2.5 * pixels))

    def chunks(self, frame_pixels: float = math.inf, pixels: int = 2**22) -> Iterable["View"]:
        """Views that cover all frames, each thinned to `frame_pixels`, about `pixels` at a time."""
        thinning = lattice_step(self.frames[0, 0].numel(), frame_pixels)
        count, total = max(1, pixels * thinning**2 // self.frames[0, 0].numel()), len(self.times)
        return (View(self, list(range(first, min(first + count, total))), thinning) for first in range(0, total, count))


class View:
    """Some frames on a lattice of pixels. Methods take changes to the problem's values.

    A change may have leading dimensions `(N, 1)`, for N candidates at once; an animated one has this view's frames.
    """

    def __init__(self, problem: Problem, positions: list[int], thinning: int) -> None:
        self.problem, self.positions, self.step = problem, positions, problem.step * thinning
        self.target = to_float(problem.frames[..., ::thinning, ::thinning][positions].to(problem.device))
        self.size = (self.target.shape[-2], self.target.shape[-1])
        self.weight, self.picture = (
            None if image is None else image[..., :: self.step, :: self.step].to(problem.device).contiguous()
            for image in (problem.weight, problem.picture)
        )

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
        time = problem.times[self.positions] + values.pop(START)
        del values[BACKGROUND]
        scene = problem.effect.scene(time, Given(values, {}))
        thinning = Thinning(self.step, problem.clip.size) if self.step > 1 else None
        return scene._replace(stage=scene.stage._replace(thinning=thinning))

    def options(self, softness: float = 0.0, straight_through: bool = False) -> Options:
        options = self.problem.effect.options
        # A fit draws hundreds of times, so a kernel pays for itself on far smaller frames than one call would.
        usual: Backend = "fused" if self.problem.frames.numel() > 2**17 else "portable"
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
        return changes.get(BACKGROUND, self.problem.values[BACKGROUND]).to(self.problem.device)[..., None, None]

    def coverage(self, changes: Mapping[str, Tensor] = {}) -> Tensor:
        """`(..., T, 1, H, W)`: from 0 where the background is left alone, to 1."""
        drawn, state = draw(self.scene(changes), self.options()), self.problem.effect.state
        if state.blend == "multiplied":
            return 1 - drawn.amin(-3, keepdim=True)
        return drawn.amax(-3, keepdim=True).clamp_max(1) if state.adds_light else drawn[..., 3:, :, :]

    def render(self, changes: Mapping[str, Tensor] = {}, softness: float = 0.0) -> Tensor:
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
