"""How well `fit` recovers Percent and the jitter from OpenGL's frames, as they get worse."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from tqdm import tqdm

import difffx
from experiments.cases import case_clip, case_effect, percent_error
from experiments.common import Row, Run, experiment, panels
from reference import cases, saving
from reference.opengl import OpenGL


class Trial(NamedTuple):
    """`within` says, for each true value, whether it lies in the range that the fit states."""

    error: float
    result: difffx.Result
    within: list[bool]


class Quality(NamedTuple):
    """How a case is recorded. `noise` is the deviation of Gaussian noise on every channel."""

    noise: float = 0.0
    saved_as: Literal["png", "gif", "h264"] = "png"
    crf: int = 20
    side: int = 128
    frames: int = 12


SWEEPS = {
    "noise": {f"{noise:g}": Quality(noise=noise) for noise in (0, 0.03, 0.1, 0.3)},
    "compression": {"none": Quality(), "GIF": Quality(saved_as="gif")}
    | {f"CRF {crf}": Quality(saved_as="h264", crf=crf) for crf in (23, 33, 43)},
    "resolution": {f"{side}": Quality(side=side) for side in (256, 128, 64, 32)},
    "frames": {f"{frames}": Quality(frames=frames) for frames in (24, 12, 6, 3)},
}
SWEEP_CASES = 6
CORRECT = {"Percent": 0.005, "jitter": 0.01}


def degraded(gl: OpenGL, unknown: str, quality: Quality, seed: int, device: str) -> Trial:
    make: Any = cases.burn_case if unknown == "Percent" else cases.web_case
    case = make(seed, frames=quality.frames, size=(quality.side, quality.side))
    frames = case.draw(gl)
    if quality.noise:
        frames[:, :3] += (1 - frames[:, 3:]) * np.reshape(saving.UNITY_BLUE, (3, 1, 1))
        frames[:, :3] += np.random.default_rng(seed).normal(0, quality.noise, frames[:, :3].shape)
        frames[:, 3] = 1
    result = difffx.fit(case_effect(case).to(device), case_clip(frames, case, quality.saved_as, quality.crf))
    # At one size, so that the same frames are scored at every resolution.
    return _scored(gl, dataclasses.replace(case, size=(256, 256)), result)


def clean_web(gl: OpenGL, seed: int, device: str) -> Trial:
    case = cases.web_case(seed)
    return _scored(gl, case, difffx.fit(case_effect(case).to(device), case_clip(case.draw(gl), case)))


def clean_burn(gl: OpenGL, seed: int, device: str) -> Trial:
    case = cases.burn_case(seed)
    return _scored(gl, case, difffx.fit(case_effect(case).to(device), case_clip(case.draw(gl), case)))


def placed_burn(gl: OpenGL, seed: int, device: str) -> Trial:
    """Anywhere in the frame at any size, half of them tiled and offset too, and a third over a light colour."""
    case, rng = cases.burn_case(seed, size=(180, 320)), np.random.default_rng(seed)
    extent = rng.uniform((0.3, 0.5), (0.7, 0.9))
    placement = {"rect": [*rng.uniform(0, 1 - extent), *extent]}
    if seed % 4 >= 2:
        placement |= {"tiling": [rng.uniform(0.7, 1.6)] * 2, "offset": [*rng.random(2)]}
    placed = dataclasses.replace(case, parameters=case.parameters | placement)
    background = rng.uniform(0.65, 0.95, 3).tolist() if seed % 3 == 0 else saving.UNITY_BLUE
    clip = case_clip(placed.draw(gl), case, "h264" if seed % 2 else "gif", background=background)
    return _scored(gl, placed, difffx.fit(case_effect(case).to(device), clip))


def recorded_web(gl: OpenGL, seed: int, device: str, mipmaps: bool | str = True) -> Trial:
    """The clip's clock starts at 0, when the effect has been running for 0.2 to 1 s."""
    case = cases.web_case(seed)
    late = dataclasses.replace(case, times=case.times + np.random.default_rng(seed).uniform(0, 0.8))
    as_stamped = dataclasses.replace(case, times=case.times - case.times[0])
    clip = case_clip(late.draw(gl, samples=4, mipmaps=mipmaps), as_stamped, "h264" if seed % 2 else "gif")
    return _scored(gl, case, difffx.fit(case_effect(case).to(device), clip))


def moving_burn(gl: OpenGL, seed: int, device: str) -> Trial:
    case = cases.burn_case(seed, frames=24)
    moving = cases.moving_sprite(case, seed)
    return _scored(gl, moving, difffx.fit(case_effect(case).to(device), case_clip(moving.draw(gl), case)))


def unknown_view(gl: OpenGL, seed: int, device: str, orbit: float = 0) -> Trial:
    """A Burn on a mesh, of whose pose and camera the fit is told nothing. The camera may `orbit` by some degrees."""
    case = cases.burn_case(seed, frames=24, size=(192, 192), on_mesh=True)
    seen = cases.orbited(case, 0, orbit)
    seen.parameters["scale"] = [case.parameters["scale"][0]] * 3
    effect = case_effect(dataclasses.replace(case, parameters={})).to(device)
    return _scored(gl, seen, difffx.fit(effect, case_clip(seen.draw(gl), case)))


def orbited_web(gl: OpenGL, seed: int, device: str, orbit: tuple[float, float]) -> Trial:
    """From a camera that goes between these angles, of which the fit knows only whether it moves."""
    case = cases.web_case(seed, varied=False)
    asked: dict[str, Any] = {"free" if orbit[0] == orbit[1] else "animate": ["camera"]}
    clip = case_clip(cases.orbited(case, *orbit).draw(gl), case)
    return _scored(gl, case, difffx.fit(case_effect(case).to(device), clip, fix={"start": 0}, **asked))


def _scored(gl: OpenGL, case: cases.Case, result: difffx.Result) -> Trial:
    if case.effect == "web":
        errors = {name: result.parameters[name] - case.parameters[name] for name in ("k1", "k2", "b1")}
        within = [
            abs(math.remainder(error, math.tau)) <= result.uncertainty.get(name, 0) for name, error in errors.items()
        ]
        return Trial(cases.wave_error(case.parameters, result.parameters), result, within)
    # By time, since a GIF stores equal frames as one.
    true, found = np.interp(result.times, case.times, case.parameters["percent"]), result.estimates["percent"]
    return Trial(percent_error(gl, case, result), result, ((found.low <= true) & (true <= found.high)).tolist())


class Headline(NamedTuple):
    trial: Callable[[OpenGL, int, str], Trial]
    cases: int
    correct: float


HEADLINES = {
    "Web, clean": Headline(clean_web, 40, 0.01),
    "Burn, clean": Headline(clean_burn, 20, 0.005),
    "Burn, placed, GIF or H.264": Headline(placed_burn, 20, 0.01),
    "Web, late, multisampled, trilinear, GIF or H.264": Headline(recorded_web, 20, 0.05),
    "The same with the nearest mip level": Headline(functools.partial(recorded_web, mipmaps="nearest"), 20, 0.05),
    "Burn that moves, scales and turns": Headline(moving_burn, 10, 0.01),
    "Burn on a mesh, from an unknown view": Headline(unknown_view, 10, 0.01),
    "The same as the camera orbits by 30 degrees": Headline(functools.partial(unknown_view, orbit=30), 10, 0.01),
    "Web, from 35 degrees around": Headline(functools.partial(orbited_web, orbit=(35, 35)), 5, 0.05),
    "Web, as the camera orbits by 20 degrees": Headline(functools.partial(orbited_web, orbit=(0, 20)), 5, 0.05),
}


def headline_row(gl: OpenGL, name: str, run: Run) -> Row:
    """A fit counts only if it is within the limit and its verdict is not poor."""
    trial, count, limit = HEADLINES[name]
    seeds = run.seeds(1 if run.quick else count)
    trials = {seed: trial(gl, seed, run.device) for seed in tqdm(seeds, name, leave=False, disable=None)}
    errors, results, _ = zip(*trials.values())
    failed = {seed: t for seed, t in trials.items() if not t.error < limit or t.result.verdict == "poor"}
    keys = [len(curve.keys()) for result in results for name, curve in result.curves.items() if name == "percent"]
    return {
        "Clips": name,
        "Limit": limit,
        "Correct": f"{len(trials) - len(failed)} of {len(trials)}",
        "Median error": f"{np.median(errors):.5f}",
        "Largest": f"{max(errors):.5f}",
        "Within the stated range": f"{np.mean([each for trial in trials.values() for each in trial.within]):.0%}",
        "Keys: median, most": f"{np.median(keys):g}, {max(keys)}" if keys else "",
        "Median time": f"{np.median([result.metrics['seconds'] for result in results]):.1f} s",
        "Failed seeds": ", ".join(f"{seed} ({failure.result.verdict})" for seed, failure in failed.items()),
    }


def sweep_cells(unknown: str, trials: list[Trial]) -> Row:
    wrong = [trial.result for trial in trials if not trial.error < CORRECT[unknown]]
    return {
        f"{unknown}: correct": f"{len(trials) - len(wrong)} of {len(trials)}",
        f"{unknown}: median error": f"{np.median([trial.error for trial in trials]):.5f}",
        f"{unknown}: within the stated range": f"{np.mean([each for trial in trials for each in trial.within]):.0%}",
        f"{unknown}: wrong, yet good": sum(result.verdict == "good" for result in wrong),
    }


def plot_sweep(axes: Any, levels: dict[str, list[Trial]], limit: float) -> None:
    errors = np.maximum([[trial.error for trial in trials] for trials in levels.values()], 1e-5)
    axes.axhline(limit, color="0.6", linestyle=":")
    axes.plot(list(levels), np.median(errors, 1), color="C0")
    for place, column in enumerate(errors):
        axes.scatter(place + np.linspace(-0.1, 0.1, len(column)), column, 10, np.where(column < limit, "C0", "C3"))
    axes.set(yscale="log", ylim=(6e-6, 3))
    axes.tick_params(labelsize="small")


@experiment("recovery", __doc__)
def main(run: Run) -> None:
    sweeps = {name: dict(list(levels.items())[1:2]) if run.quick else levels for name, levels in SWEEPS.items()}
    seeds = run.seeds(1 if run.quick else SWEEP_CASES)
    qualities = dict.fromkeys(quality for levels in sweeps.values() for quality in levels.values())
    with OpenGL() as gl:
        trials = {
            (unknown, quality): [degraded(gl, unknown, quality, seed, run.device) for seed in seeds]
            for quality in tqdm(qualities, "sweeps", leave=False, disable=None)
            for unknown in CORRECT
        }
        headlines = [headline_row(gl, name, run) for name in list(HEADLINES)[: 2 if run.quick else None]]

    figure, grid = panels(len(CORRECT), len(sweeps), 2.9, 2.4)
    rows = []
    for column, (name, levels) in zip(grid.T, sweeps.items()):
        for level, quality in levels.items():
            cells = [sweep_cells(unknown, trials[unknown, quality]) for unknown in CORRECT]
            rows.append({"Varied": name, "Level": level, **cells[0], **cells[1]})
        for axes, (unknown, limit) in zip(column, CORRECT.items()):
            plot_sweep(axes, {level: trials[unknown, quality] for level, quality in levels.items()}, limit)
            axes.set(xlabel=name, ylabel=f"error in {unknown}")
            axes.label_outer()
    settings = {name: {level: q._asdict() for level, q in levels.items()} for name, levels in sweeps.items()}
    run.save({"sweep_cases": len(seeds), "correct": CORRECT, "sweeps": settings}, [headlines, rows], figure)


if __name__ == "__main__":
    main()
