"""A fit in progress: the frames, the present values, and what has been learnt along the way."""

import copy
import itertools
import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from difffx.compiler.shader import shader_if_any
from difffx.effects.binding import as_given, first_of, texture_roles
from difffx.effects.effect import Effect
from difffx.fitting.anatomy import anatomy_of
from difffx.fitting.outcome import Progress
from difffx.fitting.unknowns import BACKGROUND, CLIP_PARAMS, Values
from difffx.fitting.view import View, lattice_step
from difffx.language.curve import Curve
from difffx.language.declarations import Param
from difffx.language.stages import Source
from difffx.language.tensors import moved_together
from difffx.media.clip import Clip, Crop

if TYPE_CHECKING:
    from difffx.fitting.guesses.cut import Cut

# A fit looks at every `step`th row and column, with the step that keeps it within these.
_FRAME_PIXELS = 2**19
_CLIP_PIXELS = 2**26
_AT_BOUND = 0.002  # of a range: a value this near its end has pressed against it


@dataclass
class Problem:
    """`values` holds every parameter but the fixed curves, on the CPU; those in `animated` have one for each frame.

    `effect` supplies the rest: the textures, the mesh and the options. `picture`, where there is one, is the
    background in place of `values[BACKGROUND]`. `weight` is 0 on the pixels to ignore. Both have the crop's size.
    `clutter` marks more such pixels in each of `frames`. `active` are the frames in which the effect is under way.
    """

    effect: Effect
    clip: Clip
    params: dict[str, Param]
    free: list[str]
    generator: torch.Generator
    report: Callable[[str], None]
    weight: Tensor | None = None
    picture: Tensor | None = None
    clutter: Tensor | None = None
    deadline: float = math.inf  # for the searches, on the clock of `time.perf_counter`
    last_deadline: float = math.inf  # for refining what they found
    bounded: frozenset[str] = frozenset()  # by ranges of the user's, which are not to be widened
    passes: list[tuple[int, int]] = field(default_factory=list)
    paths: dict[str, tuple[Curve, ...]] = field(default_factory=dict)  # of the followed values, once smoothed
    rivals: list[Values] = field(default_factory=list)
    ruled_out: list[str] = field(default_factory=list)
    cut: Cut | None = None
    is_laid_out: bool = False  # whether the clip's ends have placed a sprite that vanishes
    has_rough_mask: bool = False  # one that was recovered, and is yet to be refined
    found: frozenset[str] = frozenset()  # what is not free, but was chosen by the fit and may be refined
    recovered: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    history: list[Progress] = field(default_factory=list)
    uncertainty: dict[str, Tensor] = field(default_factory=dict)
    steps: dict[tuple[str, ...], Tensor] = field(default_factory=dict)
    objection: str = ""  # why the fit cannot be trusted, however small its error
    stopped: str = "the search left nothing to refine"

    def __post_init__(self) -> None:
        self._read(self.clip)
        self.active = list(range(len(self.times)))
        self.anatomy = anatomy_of(type(self.effect))
        self.device = first_of(self.effect.textures()).device
        self.values: Values = {name: torch.tensor(param.default) for name, param in CLIP_PARAMS.items()}
        self.animated: list[str] = []
        for name, value in self.effect.values().items():
            if name in self.free and not isinstance(value, Tensor):
                self.animated.append(name)
                times = self.times.to(self.device)
                value = as_given(name, self.params[name], value, times, times)
            if isinstance(value, Tensor):
                self.values[name] = value.detach().float()
        on_host = moved_together([*self.values.values()], torch.device("cpu"))
        self.values = {name: value.clone() for name, value in zip(self.values, on_host)}
        self.animate(*(name for name in self.free if self.params[name].animated))

    def _read(self, clip: Clip) -> None:
        self.step = lattice_step(math.prod(clip.size), min(_FRAME_PIXELS, _CLIP_PIXELS / len(clip)))
        self.clip, self.frames, self.times = clip, clip.read(self.step), torch.tensor(clip.times)
        self.is_large = self.frames.numel() > 2**17

    def animate(self, *names: str) -> None:
        """Give each frame a value of its own."""
        for name in names:
            if name not in self.animated:
                self.animated.append(name)
                self.values[name] = self.values[name].expand(len(self.times), *self.params[name].shape).clone()

    def set_free(self, *names: str) -> None:
        """Fit these as curves, although nobody asked."""
        self.free = self.free + [name for name in names if name not in self.free]
        self.animate(*names)

    def hold(self, *names: str) -> None:
        """Undo `set_free`, and keep them from being set going again."""
        self.values |= {name: self.values[name][0] for name in names if name in self.animated}
        self.free, self.animated = ([name for name in kept if name not in names] for kept in (self.free, self.animated))
        self.effect.given.add(self.effect.stage_names("rotation")[0])

    @property
    def scanned(self) -> list[str]:
        """The animated values that can be tried over their whole range in each frame. The others are followed."""
        return [name for name in self.animated if name in self.effect.own_params and not self.params[name].shape]

    @property
    def followed(self) -> list[str]:
        return [name for name in self.animated if name not in self.scanned]

    @property
    def widths(self) -> list[str]:
        """Free sizes that are compared with a cut's depth: those of an edge, and of a soft cut."""
        near = {name for names in self.anatomy.comparisons if self.cut and self.cut.value in names for name in names}
        sizes = [name for name in self.free if not self.params[name].shape and self.params[name].low == 0]
        return [name for name in sizes if name in near and name not in self.animated and not self.params[name].choice]

    @property
    def viewing(self) -> list[str]:
        """What the fit may move to bring the effect to its place: a quad's rectangle and angle, or the position and
        the rotation of the camera, or else of the object.
        """
        pairs = (
            [("camera_position", "camera_rotation"), ("position", "rotation")]
            if self.effect.mesh
            else [("rect", "rotation")]
        )
        named = [self.effect.stage_names(*pair) for pair in pairs]
        asked = [pair for pair in named if set(pair) <= set(self.free)]
        is_open = self.may_find(*itertools.chain(*named)) and all(name in self.values for name in named[0])
        return asked[0] if asked else named[0] if is_open else []

    @property
    def is_view_free(self) -> bool:
        return bool(self.viewing) and set(self.viewing) <= set(self.free)

    @property
    def is_traced(self) -> bool:
        return shader_if_any(type(self.effect)) is not None

    @property
    def is_out_of_time(self) -> bool:
        return time.perf_counter() > self.deadline

    @property
    def is_overdue(self) -> bool:
        return time.perf_counter() > self.last_deadline

    @property
    def main(self) -> str:
        """The name of the main texture."""
        return texture_roles(type(self.effect))["main"]

    def placing(self, texture: str) -> tuple[str, str]:
        """The names of a texture's tiling and offset."""
        return self.effect.names[Source("tiling", texture)], self.effect.names[Source("offset", texture)]

    def value(self, name: str) -> Tensor:
        """Its own, or that of the one that it follows."""
        return self.values[name] if name in self.values else self.value(str(self.params[name].follows))

    def starting_value(self, name: str) -> Tensor:
        """The effect's own, for one that is no curve."""
        return torch.as_tensor(self.effect.values()[name]).detach().float().cpu().clone()

    def bounds(self, name: str, present: Tensor) -> tuple[Tensor, Tensor]:
        """Its range in the shape of its `present` value, and widened to hold that."""
        low, high = (end.expand_as(present) for end in self.params[name].bounds())
        return (low, high) if self.params[name].periodic else (low.minimum(present), high.maximum(present))

    def is_on_a_bound(self, name: str) -> bool:
        """A size of 0 is a value that people choose."""
        param, value = self.params[name], self.values[name]
        if param.periodic or param.choice or name in self.animated:
            return False
        ends = [param.high, param.low] if param.low else [param.high]
        return any((value - end).abs().min() < _AT_BOUND * param.span for end in ends)

    def set_options(self, **changes: Any) -> None:
        self.effect.options = replace(self.effect.options, **changes)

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

    def branch(self) -> Problem:
        """A copy to try something on. It shares the frames, the fixed tensors, the random numbers and the history."""
        fixed = self.effect.buffers(recurse=False)
        shared = (self.clip, self.frames, self.generator, self.history, self.report, self.weight, self.clutter)
        return copy.deepcopy(self, {id(part): part for part in (*shared, self.anatomy, self.picture, *fixed)})

    def posed(self, clip: Clip) -> Problem:
        """A branch with other pixels for the same frames."""
        other = self.branch()
        other._read(clip)
        other.clutter, other.weight, other.picture, other.steps = None, None, None, {}
        return other

    def window(self, positions: list[int], box: Crop) -> Problem:
        """A branch of just these frames and this part of the crop, in which all stays where it was."""
        (x, y, width, height), size = box, torch.tensor(self.clip.size[::-1] * 2)
        part = self.posed(self.clip.select(positions, box))
        part.weight, part.picture = (
            None if image is None else image[:, y : y + height, x : x + width] for image in (self.weight, self.picture)
        )
        part.values |= {name: self.values[name][positions] for name in self.animated}
        shifted = self.values[self.rect] * size - torch.tensor([x, y, 0, 0])
        part.values[self.rect] = shifted / torch.tensor([width, height] * 2)
        part.active, part.is_large = list(range(len(positions))), self.is_large
        return part

    def excerpt(self, positions: list[int], pixels: float) -> Problem:
        """A branch of just these frames, thinned to about `pixels` in all, whose steps stay out of the history."""
        part, thinning = self.branch(), lattice_step(len(positions) * self.frames[0, 0].numel(), pixels)
        part.clip, part.times, part.step = self.clip.select(positions), self.times[positions], self.step * thinning
        part.frames = self.frames[..., ::thinning, ::thinning][positions]
        part.clutter = None if self.clutter is None else self.clutter[..., ::thinning, ::thinning][positions]
        part.values |= {name: self.values[name][positions] for name in self.animated}
        part.active, part.history, part.is_large = list(range(len(positions))), [], False
        return part

    def adopt(self, branch: Problem) -> None:
        vars(self).update(vars(branch))

    def record(self, stage: str, loss: float) -> None:
        self.history.append(Progress(stage, loss))
        self.report(stage)

    def spread(self, count: int, among: Sequence[int] | None = None) -> list[int]:
        """Up to `count` frames, evenly through the clip or through some of its frames."""
        among = range(len(self.times)) if among is None else among
        return sorted({among[int((index + 0.5) * len(among) / count)] for index in range(count)})

    def view(self, positions: Iterable[int], pixels: float = math.inf) -> View:
        """These frames, thinned to about `pixels` in all."""
        positions = list(positions)
        thinning = max(1, round(math.sqrt(len(positions) * self.frames[0, 0].numel() / pixels)))
        return View(self, positions, thinning)

    def few_frames(self, among: Sequence[int], pixels: float) -> View:
        """As many of these frames as `pixels` allows, thinned only when that would be fewer than four."""
        each = self.frames[0, 0].numel()
        count = min(max(round(pixels / each), 4), 16)
        return View(self, self.spread(count, among), lattice_step(count * each, 2.5 * pixels))

    def telling_frames(self, pixels: float) -> View:
        """Of the active ones. A mesh's change the most from one to the next, and a quad has the finest detail."""
        return (
            self.view(self.spread(8, self.active), pixels) if self.effect.mesh else self.few_frames(self.active, pixels)
        )

    def chunks(self, frame_pixels: float = math.inf, pixels: int = 2**22) -> Iterable[View]:
        """Views that cover all frames, each thinned to `frame_pixels`, about `pixels` at a time."""
        thinning = lattice_step(self.frames[0, 0].numel(), frame_pixels)
        count, total = max(1, pixels * thinning**2 // self.frames[0, 0].numel()), len(self.times)
        return (View(self, list(range(first, min(first + count, total))), thinning) for first in range(0, total, count))
