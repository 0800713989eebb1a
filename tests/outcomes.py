"""Results of fits that never ran, for tests of what is made from a result."""

import math

import torch

from difffx import Burn, Curve, Web
from difffx.fitting.outcome import Estimates, Outcome, Progress
from difffx.media.clip import Clip
from reference.cases import burn_case, web_case

HISTORY = [Progress("search", 0.02 / (1 + step)) for step in range(12)]
HISTORY += [Progress("refine", 1e-5 + 1e-3 * 0.4**step) for step in range(9)]


def burn_outcome(frames=24, size=(256, 256), background=(0.1, 0.12, 0.2), error=0.0, **keywords):
    """Its clip runs `error` ahead of its fit."""
    times = [index / 12 for index in range(frames)]
    effect = Burn(*textures_of(burn_case(1)), percent=Curve([0, 0.8, 2], [error, 0.4, 1], [0.2, 0.5, 0.3]), **keywords)
    behind = None if background is None else torch.as_tensor(background)
    outcome = with_clip(effect, times, size, behind)
    values = effect.percent(times).tolist()
    effect.set(percent=Curve([0, 0.8, 2], [0, 0.4 - error, 1], [0.2, 0.5, 0.3]))
    known = [value < 0.85 for value in values]
    high = [value + 0.02 if settled else math.inf for value, settled in zip(values, known)]
    outcome.estimates = {"percent": Estimates(values, [value - 0.02 for value in values], high, known)}
    outcome.undetermined = ["percent after 1.7 s, when all has burnt"]
    return outcome


def web_outcome(frames=24, size=(256, 256), **keywords):
    effect = Web(*textures_of(web_case(1)), k1=0.3, k2=0.4, b1=-2.0, **keywords)
    outcome = with_clip(effect, torch.linspace(0.2, 4.8, frames).tolist(), size, torch.tensor([0.19, 0.3, 0.47]))
    outcome.uncertainty = {"k1": 1.2e-4, "k2": 3.4e-4, "b1": 0.0021}
    return outcome


def with_clip(effect, times, size, background):
    outcome = Outcome(
        effect,
        list(range(len(times))),
        times,
        (0, 0, size[1], size[0]),
        background,
        "good",
        cause="What remains is no more than the clip's own noise.",
        metrics={"psnr": 48.2, "blurred_psnr": 55.1, "noise_floor_psnr": 49, "explained": 0.998, "seconds": 1.4},
        frame_psnr=[48 + 3 * math.sin(time * 3) for time in times],
        notes=["The background is the colour of the frame's border."],
        history=HISTORY,
        stopped="the loss stopped falling",
        command="difffx fit burn clip.gif --main-tex main.png --noise-tex noise.png --out fit",
    )
    outcome.clip = Clip.from_frames(torch.cat(list(outcome.render_chunks())), times=times)
    return outcome


def textures_of(case):
    return [torch.as_tensor(texture, dtype=torch.float32) for texture in (case.main, case.noise)]
