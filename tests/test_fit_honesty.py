"""A fit is right, or says that it may not be."""

import dataclasses
import json
import shlex

import numpy as np
import pytest
import torch

import difffx
from difffx.cli.main import execute
from difffx.scene.colour import srgb_to_linear
from experiments import recovery
from experiments.cases import case_clip, case_effect, percent_error
from reference import cases


def fitted(shared, name, tmp_path, monkeypatch):
    """The exit status of the command that a folder states, its result, and the truth."""
    truth = json.loads((shared / "hard" / name / "truth.json").read_text())
    monkeypatch.chdir(shared / "hard" / name)
    return execute([*shlex.split(truth["command"])[1:], "--out", str(tmp_path)]), difffx.load_result(tmp_path), truth


@pytest.mark.parametrize("name", ["decimal-names", "linear-colour", "other-band", "shifted-sprite", "small-sprite"])
@pytest.mark.slow(but=["small-sprite"])
def test_hard_burns(shared, name, tmp_path, monkeypatch):
    status, result, truth = fitted(shared, name, tmp_path, monkeypatch)
    true, found = np.array(truth["percent"])[result.frames], result.estimates["percent"]
    assert status == 0
    assert ((found.low <= true + 1e-6) & (true - 1e-6 <= found.high)).mean() >= 0.9
    errors = np.abs(result.curves["percent"](result.times).detach().numpy() - true)
    assert errors[np.array(found.determined)].max(initial=0) < 0.01
    assert name == "small-sprite" or errors[np.array(truth["determined"])[result.frames]].max() < 0.01


@pytest.mark.parametrize("name", ["fast-jitter", "nearest-mip"])
@pytest.mark.slow
def test_hard_webs(shared, name, tmp_path, monkeypatch):
    status, result, truth = fitted(shared, name, tmp_path, monkeypatch)
    assert status == 0
    assert cases.wave_error(truth, result.parameters) < 0.05


def test_a_ball_that_only_moves_is_no_dissolve():
    rows, columns = torch.meshgrid(torch.arange(64), torch.arange(96), indexing="ij")
    balls = torch.stack([(rows - 32) ** 2 + (columns - 16 - 5 * index) ** 2 < 100 for index in range(12)])
    frames = torch.where(balls[:, None], torch.tensor([0.9, 0.4, 0.1])[:, None, None], 0.2)
    result = difffx.fit(difffx.Dissolve(), difffx.Clip.from_frames(frames))
    assert result.verdict == "poor" and "Nothing dissolves" in result.cause


def test_linear_colour_is_found(gl):
    case = cases.burn_case(90, frames=12, size=(96, 96))
    frames = difffx.over(torch.from_numpy(case.draw(gl, linear=True)), (0.2, 0.3, 0.4), linear=True)
    result = difffx.fit(case_effect(case), difffx.Clip.from_frames(frames, times=case.times.tolist()))
    found = result.estimates["percent"]
    assert (result.verdict, result.effect.options.linear) == ("good", True)
    assert np.abs(found.values - case.parameters["percent"])[np.array(found.determined)].max() < 0.005


def test_a_noise_that_was_read_through_another_transfer_curve(gl):
    case = cases.burn_case(91, frames=12, size=(96, 96))
    decoded = dataclasses.replace(case, noise=srgb_to_linear(torch.from_numpy(case.noise)).numpy())
    result = difffx.fit(case_effect(case), case_clip(decoded.draw(gl), case))
    assert any("decoded from sRGB" in note for note in result.notes)
    assert percent_error(gl, decoded, result) < 0.005


@pytest.mark.parametrize("noise", [0.03, 0.1])
@pytest.mark.slow(but=["0.03"])
def test_noise_averages_out(gl, noise):
    trial = recovery.degraded(gl, "Percent", recovery.Quality(noise=noise), 2, "cpu")
    assert trial.error < 0.002 and all(trial.within)
    assert len(trial.result.curves["percent"].keys()) <= 5
    assert trial.result.metrics["noise_floor_psnr"] == pytest.approx(trial.result.metrics["blurred_psnr"], abs=1)


@pytest.mark.slow
def test_a_clip_that_drowns_in_noise_says_so(gl):
    result = recovery.degraded(gl, "Percent", recovery.Quality(noise=0.3), 1, "cpu").result
    assert result.verdict == "poor" and "noise hides" in result.cause


@pytest.mark.slow
def test_the_stated_ranges_hold_the_truth(gl):
    qualities = [
        recovery.Quality(noise=0.05),
        recovery.Quality(saved_as="gif"),
        recovery.Quality(saved_as="h264", crf=28),
    ]
    trials = [recovery.degraded(gl, "Percent", quality, 92 + index, "cpu") for index, quality in enumerate(qualities)]
    assert np.mean([inside for trial in trials for inside in trial.within]) >= 0.9
    noisy = trials[0].result.estimates["percent"]
    assert np.median(np.subtract(noisy.high, noisy.low)) < 0.1


def test_grain_that_the_effect_draws_is_not_the_clips_noise():
    class Grain(difffx.Effect):
        level = difffx.Param(0.5, 0, 1)

        @staticmethod
        def fragment(pixel, p, soft):
            return p.level + 0.02 * torch.sin(9 * pixel.uv.x + 40 * p.time) + 0 * pixel.main.rgb

    times = np.linspace(0, 1, 8).tolist()
    frames = Grain(level=0.3)(times, size=(32, 32), background=(0.0, 0.0, 0.0)).detach()
    assert difffx.fit(Grain(), difffx.Clip.from_frames(frames, times=times)).metrics["noise_floor_psnr"] > 55
