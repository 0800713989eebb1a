"""The frames that a report shows: few and small enough, whatever the clip."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from difffx.core.curve import Curve
from difffx.fitting.outcome import Outcome
from difffx.render.colour import over, premultiply
from difffx.render.scene import Options

GAIN = 4
MOST_FRAMES = 48
LONGEST_SIDE = 400

_HEAT_STOPS = {0: (14, 16, 28), 70: (112, 36, 128), 160: (236, 98, 58), 255: (255, 244, 184)}
_HEAT = np.stack([np.interp(np.arange(256) * GAIN, list(_HEAT_STOPS), c) for c in zip(*_HEAT_STOPS.values())], 1)
_SQUARE = 8


class Preview(NamedTuple):
    """`strips` is uint8 `(T, H, W, 3)`: `panels` side by side, of every `step`th pixel of the frames at `positions`."""

    panels: list[str]
    strips: np.ndarray
    positions: list[int]
    times: list[float]
    step: int


@torch.no_grad()
def preview(outcome: Outcome) -> Preview:
    count = len(outcome.times)
    positions = np.linspace(0, count - 1, min(count, MOST_FRAMES)).round().astype(int).tolist()
    times = [outcome.times[position] for position in positions]
    step = math.ceil(max(outcome.size) / LONGEST_SIDE)
    fit = _render_every(outcome, times, step).cpu().mul(255).add_(0.5).clamp_(0, 255).byte()
    panels = {"Fit": _visible(fit)}
    if outcome.clip is not None:
        reference = outcome.clip.select(positions).read(step)
        if reference.shape[1] == 4:
            reference = premultiply(reference / 255).mul_(255).add_(0.5).byte()
        shared = min(reference.shape[1], fit.shape[1])
        a, b = reference[:, :shared], fit[:, :shared]
        error = (torch.maximum(a, b) - torch.minimum(a, b)).amax(1).numpy()
        heat = _HEAT.astype(np.uint8).take(error, 0)
        panels = {"Reference": _visible(reference), **panels, f"Difference x {GAIN}": heat}
    gutter = np.full((len(times), fit.shape[2], math.ceil(fit.shape[3] / 100), 3), 255, np.uint8)
    strips = np.concatenate([part for panel in panels.values() for part in (gutter, panel)][1:], 2)
    return Preview(list(panels), strips, positions, times, step)


def _render_every(outcome: Outcome, times: list[float], step: int) -> Tensor:
    """Every `step`th row and column of the exact frames, without drawing the others."""
    if step == 1:
        return outcome.render(times)
    effect, options = outcome.effect, Options(**outcome.effect.options)
    size = tuple(math.ceil(side / step) for side in outcome.size)
    values = effect.values()
    rect, bias = (value(times) if isinstance(value, Curve) else value for value in (values["rect"], values["mip_bias"]))
    # Move the picture so that each small pixel's centre falls on the centre of the pixel that it stands for.
    full, small = (rect.new_tensor(sides[::-1] * 2) for sides in (outcome.size, size))
    rect = (rect * full + rect.new_tensor([1, 1, 0, 0]) * (step - 1) / 2) / (small * step)
    frames = effect(
        times,
        size=size,
        softness=0,
        rect=rect,
        mip_bias=bias - math.log2(step * options.supersample),
        edge_softness=options.edge_softness / step,
        supersample=1,
    )
    background = outcome.background
    if background is not None and background.ndim == 3:
        background = background[:, ::step, ::step]
    return over(frames, background, linear=options.linear)


def _visible(frames: Tensor) -> np.ndarray:
    """uint8 `(T, C, H, W)` as `(T, H, W, 3)`, with premultiplied RGBA over a chequerboard."""
    if frames.shape[1] == 4:
        rows, columns = (torch.arange(side, dtype=torch.int16) // _SQUARE for side in frames.shape[2:])
        board = 88 + 20 * ((rows[:, None] + columns) % 2)
        frames = (frames[:, :3] + (255 - frames[:, 3:]) * board // 255).clamp_max_(255).byte()
    return torch.stack(frames.unbind(1), -1).numpy()
