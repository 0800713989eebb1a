"""What a fit found, how well it explains the clip, and what it leaves open."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from difffx.core.curve import Curve
from difffx.effects.effect import MESH_PLACEMENT, Effect
from difffx.fitting.clip import Clip
from difffx.render.colour import over, unpremultiply

Verdict = Literal["good", "approximate", "poor"]

_CHUNK_PIXELS = 2**22


class Estimates(NamedTuple):
    """What each frame says of an animated parameter on its own: a best value, and the range that fits as well.

    A frame that is not `determined`, such as one in which all has burnt, only bounds the value.
    """

    values: list[float]
    low: list[float]
    high: list[float]
    determined: list[bool]


class Progress(NamedTuple):
    """One step of a solver. Losses compare only within a stage."""

    stage: str
    loss: float


def keys_out_of_reach(values: Mapping[str, Tensor | Curve], start: float, end: float) -> Iterator[str]:
    """A note for each curve that goes on past the times that are played."""
    slack = 1e-6 * max(abs(start), abs(end), 1)  # keys are float32
    for name, value in values.items():
        keys = value.keys() if isinstance(value, Curve) else []
        if outside := [f"{key.time:g}" for key in keys if not start - slack <= key.time <= end + slack]:
            yield (
                f"The keys of {name} at {', '.join(outside)} s are not reached, since only {start:g} to {end:g} s is "
                'played. To play them, extend "times" in fit.json.'
            )


@dataclass(repr=False)
class Outcome:
    """`effect` is the fitted copy of the effect; `frames`, `crop` (x, y, w, h) and `times` are what it was fitted to.

    background: a colour `(3,)` or a picture `(3, H, W)`; None for a clip with alpha.
    cause: the verdict's reason in plain words; for a poor fit, the likely cause.
    metrics: the exact render's error; `frame_psnr` has it for each frame.
    uncertainty: the standard error of each fitted parameter that is not a curve, as a number or a list.
    notes: what the fit chose by itself. undetermined: what the frames do not settle.
    clip: the fitted frames, which a stored result no longer has.
    sources: the files that a stored result was read from.
    """

    effect: Effect
    frames: list[int]
    times: list[float]
    crop: tuple[int, int, int, int]
    background: Tensor | None
    verdict: Verdict
    cause: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    frame_psnr: list[float] = field(default_factory=list)
    estimates: dict[str, Estimates] = field(default_factory=dict)
    uncertainty: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    undetermined: list[str] = field(default_factory=list)
    history: list[Progress] = field(default_factory=list)
    stopped: str = ""
    command: str = ""
    clip: Clip | None = None
    sources: tuple[Path, ...] = ()

    def __repr__(self) -> str:
        return f"<{type(self.effect).__name__} fitted to {len(self.frames)} frames: {self.verdict}. {self.cause}>"

    @property
    def size(self) -> tuple[int, int]:
        return self.crop[3], self.crop[2]

    @property
    def parameters(self) -> dict[str, Any]:
        """Every parameter that is not a curve, as a number or a list."""
        unused = MESH_PLACEMENT if self.effect.mesh is None else ()
        values = self.effect.values().items()
        return {name: value.tolist() for name, value in values if isinstance(value, Tensor) and name not in unused}

    @property
    def curves(self) -> dict[str, Curve]:
        return {name: value for name, value in self.effect.values().items() if isinstance(value, Curve)}

    @torch.no_grad()
    def render(
        self, times: Sequence[float] | None = None, size: tuple[int, int] | None = None, *, transparent: bool = False
    ) -> Tensor:
        """The exact frames: RGB over the fitted background, or premultiplied RGBA without one."""
        size = size or self.size
        background = None if transparent else self.background
        if background is not None and background.ndim == 3 and background.shape[1:] != size:
            background = F.interpolate(background[None], size, mode="bilinear", antialias=True)[0]
        frames = self.effect(self.times if times is None else list(times), size=size, softness=0, edge_softness=0)
        return over(frames, background, linear=self.effect.options.get("linear", False))

    def render_chunks(
        self, times: Sequence[float] | None = None, size: tuple[int, int] | None = None, *, transparent: bool = False
    ) -> Iterator[Tensor]:
        """`render` a few frames at a time, as files store them: 8 bits, with straight alpha."""
        times, size = self.times if times is None else times, size or self.size
        count = max(1, _CHUNK_PIXELS // (size[0] * size[1]))
        for first in range(0, len(times), count):
            frames = unpremultiply(self.render(times[first : first + count], size, transparent=transparent))
            yield frames.mul_(255).add_(0.5).clamp_(0, 255).byte().cpu()
