"""Clips as people record them: compressed, placed, looping and cluttered, with textures or without."""

import dataclasses

import numpy as np
import pytest
import torch

import difffx
from experiments import front_page
from experiments.cases import case_clip, case_effect, percent_error
from experiments.recordings import RECORDINGS, blurred_psnr, fit_recording
from reference import cases, saving, textures
from reference.make_data import DATA

EDGE = {"edge_width": 0.08, "feather": 0.0, "sweep": 0.0, "channel": 0, "invert": 0}


def dissolve(seed, percent, **parameters):
    case = cases.dissolve_case(seed, frames=len(percent), size=(144, 160))
    return dataclasses.replace(case, parameters=case.parameters | EDGE | {"percent": np.array(percent)} | parameters)


def covering(fitted, truth):
    """The intersection over the union of two boxes."""
    (x, y, w, h), (u, v, s, t) = fitted, truth
    shared = max(min(x + w, u + s) - max(x, u), 0) * max(min(y + h, v + t) - max(y, v), 0)
    return shared / (w * h + s * t - shared)


@pytest.mark.parametrize(
    ("saved_as", "placement"),
    [
        ("gif", {"rect": (0.1, 0.2, 0.4, 0.7)}),
        ("h264", {"rect": (0.4, 0.1, 0.5, 0.8), "tiling": (1.4, 1.4), "offset": (0.3, 0.8)}),
    ],
)
@pytest.mark.slow(but=["gif-placement0"])
def test_a_placed_burn(gl, saved_as, placement):
    case = cases.burn_case(50, size=(180, 320))
    placed = dataclasses.replace(case, parameters=case.parameters | placement)
    result = difffx.fit(case_effect(case), case_clip(placed.draw(gl), case, saved_as))
    assert result.verdict != "poor"
    assert percent_error(gl, placed, result) < 0.01


@pytest.mark.parametrize("seed", [0, 1, 2])
@pytest.mark.slow
def test_every_part_of_a_dissolve(gl, seed):
    case = cases.dissolve_case(seed, frames=20)
    result = difffx.fit(case_effect(case), case_clip(case.draw(gl), case, "rgba"))
    assert result.metrics["blurred_psnr"] > 45
    assert percent_error(gl, case, result) < 0.01
    for name in ("edge_width", "feather", "sweep", "channel", "invert", "noise_tiling"):
        assert result.parameters[name] == pytest.approx(case.parameters[name], abs=0.02), name


@pytest.mark.slow
def test_a_hard_edge_stays_hard_through_compression(gl):
    case = dissolve(51, np.linspace(-0.1, 1, 16), edge_width=0.0)
    result = difffx.fit(case_effect(case), case_clip(case.draw(gl, supersampling=2), case, "h264"))
    assert (result.parameters["feather"], result.parameters["edge_width"]) == (0, 0)


@pytest.mark.parametrize(
    ("percent", "first", "last"),
    [
        (np.r_[np.linspace(0.5, 1, 6), np.linspace(1, -0.1, 14), [-0.1] * 4], (3, 8), (18, 23)),  # half-way, then back
        (np.tile(np.linspace(-0.1, 1, 14), 2), (0, 2), (11, 13)),  # a loop
        (np.r_[[-0.1] * 3, np.linspace(0, 0.5, 12)], (0, 0), (14, 14)),  # never finishes
    ],
)
@pytest.mark.slow(but=["percent0-first0-last0"])
def test_the_pass_and_the_region_with_no_textures(gl, percent, first, last):
    case = dissolve(52, percent, rect=(0.3, 0.1, 0.6, 0.6))
    frames = case.draw(gl)
    for index, frame in enumerate(frames):
        frame[:, 130:138, 4 * index : 4 * index + 6] = 1  # a slider
    result = difffx.fit(difffx.Dissolve(), case_clip(frames, case, "png"))
    assert first[0] <= result.frames[0] <= first[1]
    assert last[0] <= result.frames[-1] <= last[1]
    assert covering(result.crop, (48, 14, 96, 86)) > 0.6
    assert result.metrics["explained"] > 0.9
    assert "monotone remapping" in result.undetermined[0]


@pytest.mark.slow
def test_a_recovered_mask_generalises_and_plays_without_steps(gl):
    case = dissolve(53, np.linspace(0, 0.9, 56))
    frames = case.draw(gl)
    dozen = case_clip(frames, case, "png").select(range(0, 56, 5))
    result = difffx.fit(difffx.Dissolve(), dozen, frames=slice(0, 12), crop=(0, 0, 160, 144))
    played, truth = result.render(case.times.tolist()), case_clip(frames, case, "png").read() / 255
    held_nearest = truth[(np.arange(56) / 5).round().astype(int) * 5]
    assert blurred_psnr(played, truth) > blurred_psnr(held_nearest, truth) + 5.5, (
        "a flipbook has over three times the error"
    )
    ours, true = (
        alpha.mean((1, 2)).diff()
        for alpha in (result.render(case.times.tolist(), transparent=True)[:, 3], torch.from_numpy(frames[:, 3]))
    )
    assert (ours - true).abs().max() < 0.35 * true.abs().max()


def test_a_background_picture_and_a_cursor(gl):
    case = cases.burn_case(54, frames=20, size=(128, 128))
    picture = torch.from_numpy(textures.noise(np.random.default_rng(0), (128, 128))[:3])
    frames = difffx.over(torch.from_numpy(case.draw(gl)), picture)
    for index, frame in enumerate(frames):
        frame[:, 60:70, 5 * index : 5 * index + 7] = 1
    result = difffx.fit(case_effect(case), difffx.Clip.from_frames(frames, fps=25))
    assert result.background.ndim == 3
    assert percent_error(gl, case, result) < 0.01


def test_ignored_pixels_do_not_count(gl):
    case = cases.burn_case(55, frames=20, size=(128, 128))
    frames, mask = difffx.over(torch.from_numpy(case.draw(gl)), (0.2, 0.3, 0.4)), torch.zeros(128, 128)
    mask[:40] = 1
    frames[:, :, :40] = torch.rand(20, 3, 1, 1, generator=torch.Generator().manual_seed(0))
    result = difffx.fit(case_effect(case), difffx.Clip.from_frames(frames, fps=25), ignore=mask)
    assert result.verdict == "good"
    assert percent_error(gl, case, result) < 0.005


@pytest.mark.slow
def test_a_linear_project(gl):
    case = cases.burn_case(56, frames=20)
    frames = difffx.over(torch.from_numpy(case.draw(gl, linear=True)), (0.2, 0.3, 0.4), linear=True)
    effect = difffx.Burn(torch.from_numpy(case.main), torch.from_numpy(case.noise), linear=True)
    result = difffx.fit(effect, difffx.Clip.from_frames(frames, fps=25))
    determined = np.array(result.estimates["percent"].determined)
    assert result.verdict == "good"
    assert np.abs(result.estimates["percent"].values - case.parameters["percent"])[determined].max() < 0.005


@pytest.mark.parametrize(("name", "score"), [("defold-logo", 38.5), ("godot-blend", 45.5), ("cocos-ablation", 37)])
@pytest.mark.slow
def test_public_recordings(shared, name, score):
    result = fit_recording(shared / "recordings", name, guided=True)
    scored = [position for position, frame in enumerate(result.frames) if frame in RECORDINGS[name].scored]
    assert result.verdict != "poor"
    assert blurred_psnr(result.render()[scored], result.clip.read()[scored] / 255) >= score
    assert result.parameters["feather"] == 0


@pytest.mark.parametrize(
    ("name", "score", "overlap"),
    [("cocos-ablation", 42, 0.87), ("godot-ablaze", 55, 0.75), ("unity-sphere", 40, 0.88)],
)
@pytest.mark.slow
def test_public_recordings_from_the_file_alone(shared, name, score, overlap):
    result = fit_recording(shared / "recordings", name, guided=False)
    assert result.metrics["explained"] > 0.985
    assert result.metrics["blurred_psnr"] > score
    assert covering(result.crop, RECORDINGS[name].crop) > overlap


@pytest.mark.parametrize(
    ("name", "under_way"), [("cocos-fox", range(2, 13)), ("cocos-album", range(22, 34)), ("godot-scenes", None)]
)
@pytest.mark.slow
def test_a_whole_pass_of_public_recordings_with_several(shared, name, under_way):
    result = fit_recording(shared / "recordings", name, guided=False)
    assert result.verdict != "poor" and len(result.passes) > 1
    assert (result.frames[0], result.frames[-1] + 1) in result.passes
    assert set(under_way or ()) <= set(result.frames)
    assert result.metrics["blurred_psnr"] > 36
    assert len(result.curves["percent"].keys()) <= 8


def test_one_picture_wiped_to_another_and_on_to_a_colour():
    rng = np.random.default_rng(0)
    first, second = (torch.from_numpy(textures.noise(rng, (48, 64))[:3]) * share for share in (1, 0.5))
    across = torch.linspace(0, 1, 64)
    steps = [0] * 4 + np.linspace(0, 1.01, 10).tolist() + [1.01] * 4
    frames = [torch.where(across < step, second, first) for step in steps]
    frames += [torch.where(1 - across < step, 1.0, second) for step in steps]
    result = difffx.fit(difffx.Dissolve(), difffx.Clip.from_frames(torch.stack(frames)))
    assert len(result.passes) == 2 and result.passes[0][0] <= 4 and 14 <= result.passes[0][1] <= 23
    assert result.metrics["psnr"] > 45
    assert len(result.curves["percent"].keys()) <= 8


def test_a_cursor_and_a_counter_enter_neither_the_sprite_nor_the_score(gl):
    case = dissolve(57, np.r_[[-0.1] * 5, np.linspace(-0.1, 1, 12), [1] * 3])
    clean = case_clip(case.draw(gl), case).read()
    frames = clean.clone()
    for index, frame in enumerate(frames):
        frame[:, 60:70, 30 + 6 * index : 37 + 6 * index] = 255
        frame[:, 2:8, 2 : 4 + index] = 255
    result = difffx.fit(difffx.Dissolve(), difffx.Clip.from_frames(frames), frames=slice(None), crop=(0, 0, 160, 144))
    assert (result.render()[0] - clean[0] / 255)[:, 10:].abs().max() < 0.1
    assert result.effect.main[3, :10, :30].max() == 0
    assert any("left out of the score" in note for note in result.notes)
    assert result.metrics["blurred_psnr"] > blurred_psnr(clean / 255, frames / 255) + 6


@pytest.mark.slow
def test_a_dark_sprite_over_a_dark_background_stays_opaque():
    sprite = torch.zeros(4, 64, 64)
    sprite[:, 8:56, 8:56], sprite[:3, 20:44, 20:44] = 1, 0.03
    noise = torch.from_numpy(textures.noise(np.random.default_rng(1), (64, 64)))
    effect = difffx.Dissolve(sprite, noise, percent=difffx.Curve([0, 1], [-0.2, 1.05]), edge_width=0.05)
    frames = effect(torch.linspace(0, 1, 16), size=(64, 64), softness=0, background=(0.02, 0.02, 0.02)).detach()
    result = difffx.fit(difffx.Dissolve(), difffx.Clip.from_frames(frames), crop=(0, 0, 64, 64))
    assert result.effect.main[3, 20:44, 20:44].min() == 1
    assert result.effect.main[3, :6].max() == 0


def test_a_recovered_mask_has_grain_beyond_its_sprite(gl):
    case = dissolve(59, np.linspace(-0.1, 1, 8), rect=(0.25, 0.25, 0.5, 0.5))
    result = difffx.fit(difffx.Dissolve(), case_clip(case.draw(gl), case, "rgba"), crop=(0, 0, 160, 144))
    (mask,), inside = result.effect.noise, result.effect.main[3] > 0.5
    slopes = torch.gradient(mask)
    assert result.recovered == ["main", "noise"] and result.metrics["explained"] > 0.9
    for slope in slopes:  # a streak is flat along one axis
        assert 0.5 < slope[:30].abs().mean() / slope[inside].abs().mean() < 2


@pytest.mark.slow
def test_three_painted_key_frames_are_enough(gl):
    case = dissolve(58, [-0.2, 0.5, 1.1])
    frames = case_clip(case.draw(gl), case).read()
    result = difffx.fit(difffx.Dissolve(), difffx.Clip.from_frames(frames, times=[0, 0.4, 1.5]))
    assert (result.frames, result.times) == ([0, 1, 2], [0, 0.4, 1.5])
    assert result.verdict != "poor" and result.metrics["blurred_psnr"] > 40
    opacity = result.render([0, 0.2, 0.4, 0.7, 1.5], transparent=True)[:, 3].mean((1, 2))
    assert opacity.diff().max() < 0


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow(but=["0"])
def test_an_edge_that_chars_to_the_backgrounds_colour(gl, seed):
    main, noise = (difffx.load_image(DATA / "burn" / name).numpy() for name in ("main.png", "noise.png"))
    percent = np.r_[-0.2, -0.2, np.linspace(-0.05, 1, 13), 1]
    frames = gl.draw("dissolve", main, noise, np.arange(16) / 10, percent=percent, size=(96, 96), **front_page.EDGE)
    clip = difffx.Clip.from_frames(saving.to_pixels(frames, (0.09, 0.09, 0.12)))
    assert difffx.fit(difffx.Dissolve(), clip, seed=seed).metrics["explained"] > 0.99
