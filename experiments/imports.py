"""Import every shader in a folder, compare it with an independent drawing, and try its gradient.

GLSL is compared with OpenGL, and ShaderLab with glslang where a small stand-in for Unity's includes is enough.
"""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
import torch
from torch import Tensor

import difffx
from difffx.files.suffixes import GLSL_SUFFIXES
from experiments.common import Run, experiment, panels, show
from reference import foreign, textures
from reference.opengl import GlslTexture, OpenGL

SIZE, TIME = (72, 96), 1.3
STAGE = {"scale": (3.0, 3.0, 3.0), "rotation": (20.0, 30.0, 0.0), "camera_position": (0.5, 0.3, -4.0)}
SOFTNESS = 0.01
FAITHFUL = 0.01  # the most that a tenth of that softness may change a picture, on average
LEVELS = 3  # of 255, by which a pixel may differ
MATCHING = 0.99  # of the pixels
NUDGE = 0.03  # of a parameter's range
SHARES = (0.27, 0.43, 0.68)  # of an animated parameter's range, at which it is tried


class Trial(NamedTuple):
    """`matching` is a share of the pixels. None is where there is nothing to compare, or nothing moves."""

    name: str
    refusal: str = ""
    seconds: float = 0.0
    matching: float | None = None
    usable: bool | None = None
    usable_exactly: bool | None = None
    blurring: float = 0.0  # the mean change that a small softness makes
    picture: Tensor | None = None


@experiment("imports", __doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(run: Run, folder: Path) -> None:
    files = sorted(file for file in folder.rglob("*") if file.suffix in (".shader", ".gdshader", *GLSL_SUFFIXES))
    if not files:
        raise click.UsageError(f"{folder} holds no shader")
    with OpenGL() as gl:
        trials = [
            try_shader(gl, file, file.relative_to(folder).as_posix(), run) for file in files[: 3 if run.quick else None]
        ]
    imported = [trial for trial in trials if not trial.refusal]
    figure, grid = panels(-(-min(len(imported), 96) // 12) or 1, 12, 1.2, 1.0)
    for axes, trial in zip(grid.flat, [*imported, *[None] * grid.size]):
        show(axes, trial.picture) if trial else axes.set_axis_off()
    run.save({"size": SIZE}, [[summary(trials)], [row(trial) for trial in trials]], figure)


def summary(trials: list[Trial]) -> dict[str, object]:
    def count(outcomes: list[bool | None]) -> str:
        return f"{outcomes.count(True)} of {len(outcomes) - outcomes.count(None)}"

    return {
        "Import": count([not trial.refusal for trial in trials]),
        "Match": count([None if trial.matching is None else trial.matching >= MATCHING for trial in trials]),
        "Usable gradient": count([trial.usable for trial in trials]),
        "Without relaxing": count([trial.usable_exactly for trial in trials]),
        "Relaxed like exact": count([None if trial.refusal else trial.blurring < FAITHFUL for trial in trials]),
        "Median time": f"{1000 * np.median([trial.seconds for trial in trials]):.0f} ms",
    }


def row(trial: Trial) -> dict[str, object]:
    matching = "" if trial.matching is None else f"{trial.matching:.1%}"
    usable = {True: "yes", False: "no", None: ""}[trial.usable]
    return {
        "Shader": trial.name,
        "Matching pixels": matching,
        "Usable": usable,
        "Blurring": f"{trial.blurring:.3f}",
        "Refusal": trial.refusal,
    }


def try_shader(gl: OpenGL, file: Path, name: str, run: Run) -> Trial:
    began = time.perf_counter()
    try:
        kind = difffx.load_shader(file)
    except difffx.InputError as error:
        return Trial(name, str(error).replace(str(file), file.name), time.perf_counter() - began)
    seconds, rng = time.perf_counter() - began, np.random.default_rng(run.seed)
    images = {name: torch.from_numpy(textures.noise(rng, (64, 64))) for name in kind.declared_textures}
    effect = kind(textures=images, size=SIZE).to(run.device)
    if effect.mesh and not kind.presets.mesh:
        effect.set(**dict(zip(kind.stage_names(*STAGE), STAGE.values())))
    animated = {name: param for name, param in kind.own_params.items() if param.animated}
    settings = [
        {name: p.low + share * p.span for name, p in animated.items()} for share in SHARES[: 3 if animated else 1]
    ]
    with torch.no_grad():
        pictures = [_drawn(effect, values).cpu() for values in settings]
        blurring = max(
            float((_drawn(effect, v, SOFTNESS / 10).cpu() - exact).abs().mean()) for v, exact in zip(settings, pictures)
        )
    shares = [_matching(gl, file, effect, values, picture) for values, picture in zip(settings, pictures)]
    matching = None if None in shares else float(np.mean(shares))  # type: ignore[arg-type]
    usable = (_points_the_way(effect, settings, softness) for softness in (SOFTNESS, 0.0))
    return Trial(name, "", seconds, matching, *usable, blurring, pictures[len(pictures) // 2])


def _drawn(effect: difffx.Effect, values: Mapping[str, Any], softness: float = 0.0) -> Tensor:
    own = {name: value for name, value in values.items() if name != "the time"}
    frames = effect(values.get("the time", TIME), values=own, softness=softness, background=foreign.BACKGROUND)
    return frames.clamp_max(1)


def _matching(
    gl: OpenGL, file: Path, effect: difffx.Effect, changes: Mapping[str, float], ours: Tensor
) -> float | None:
    """None if the other side cannot draw it."""
    origin, text = effect.origin, file.read_text("utf-8", "replace").replace("\ufeff", "")
    values = {name: effect.declared[name].default for name in effect.own_params} | origin.held | dict(changes)
    given = {
        name: GlslTexture(image.cpu().numpy(), effect.declared_textures[name].wrap or "repeat")
        for name, image in effect.textures().items()
    }
    try:
        if origin.engine == "glsl":
            theirs = foreign.draw_glsl(gl, text, given, values, TIME, SIZE)
        elif origin.engine == "unity" and origin.passes[0].endswith("imported") and not origin.kept["keywords"]:
            theirs = foreign.draw_shaderlab(gl, text, given, values, TIME, SIZE, STAGE if effect.mesh else None)
        else:
            return None
    except RuntimeError, LookupError, StopIteration:
        return None
    return float((np.abs(ours.numpy() - theirs).max(0) <= LEVELS / 255).mean())


def _points_the_way(effect: difffx.Effect, settings: list[dict[str, float]], softness: float) -> bool | None:
    """Whether the gradient of the error against an exact frame a little way off leads there, from both sides.

    That is for the animated parameter, or else for the first free scalar that changes the picture, or else the time.
    """
    scalars = {name: param for name, param in effect.own_params.items() if param.free and not param.shape}
    tried = {name: scalars[name] for name in settings[0]} or scalars | {"the time": difffx.Param(TIME, 0, 1)}
    for name, param in tried.items():
        leads = []
        for nudge in (-NUDGE * param.span, NUDGE * param.span):
            start = torch.tensor([setting.get(name, param.default) for setting in settings], requires_grad=True)
            with torch.no_grad():
                here, target = (_drawn(effect, {name: value}) for value in (start, start + nudge))
            if (here - target).abs().max() > LEVELS / 255:
                error = (_drawn(effect, {name: start}, softness) - target).square().mean()
                (slope,) = torch.autograd.grad(error, start, allow_unused=True) if error.requires_grad else (None,)
                leads.append(slope is not None and bool(slope.sum() * nudge < 0))
        if leads:
            return all(leads)
    return None


if __name__ == "__main__":
    main()
