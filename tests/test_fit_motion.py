"""Sprites that move, and views that are unknown or that change."""

import dataclasses

import numpy as np
import pytest
import torch

import difffx
from experiments.cases import case_clip, case_effect, percent_error
from reference import cases


def test_a_turned_flat_quad_is_drawn_as_a_turned_mesh():
    case = cases.burn_case(70)
    given, size = (torch.from_numpy(case.main), torch.from_numpy(case.noise)), (96, 96)
    flat = difffx.Burn(*given, percent=0.4, rect=(0.25, 0.25, 0.5, 0.5), rotation=(0.0, 0.0, 30.0))
    view = {"camera_position": (0.0, 0.0, -1.0), "fov": 90.0, "rotation": (0.0, 0.0, 30.0)}
    on_a_mesh = difffx.Burn(*given, percent=0.4, mesh=difffx.quad(), **view)
    difference = (flat(0.0, size=size, softness=0) - on_a_mesh(0.0, size=size, softness=0)).abs()
    assert (difference > 0.01).float().mean() < 0.002


@pytest.mark.parametrize("seed", [3, 4, 10])
@pytest.mark.slow(but=["4"])
def test_a_sprite_that_chars_all_over_between_two_frames_is_followed(gl, seed, tmp_path):
    case = cases.burn_case(seed, frames=8, size=(64, 64))
    rects = np.linspace((0.05, 0.2, 0.55, 0.55), (0.4, 0.2, 0.55, 0.55), 8)
    sliding = dataclasses.replace(case, parameters=case.parameters | {"rect": rects})
    result = difffx.fit(case_effect(case), case_clip(sliding.draw(gl), case))
    assert result.metrics["explained"] > 0.99
    assert np.abs(result.curves["rect"](result.times[:5]).detach().numpy() - rects[:5]).max() < 0.01
    result.save(tmp_path)
    torch.testing.assert_close(difffx.load_result(tmp_path).render(), result.render())


@pytest.mark.parametrize("given", [True, False])
@pytest.mark.slow
def test_a_sprite_that_moves_scales_and_turns(gl, given, tmp_path):
    case = (cases.burn_case if given else cases.dissolve_case)(71, frames=16, size=(160, 160))
    moving = cases.moving_sprite(case, 71)
    result = difffx.fit(case_effect(case) if given else difffx.Dissolve(), case_clip(moving.draw(gl), case))
    assert {"rect", "rotation"} <= result.curves.keys()
    assert result.metrics["explained"] > (0.99 if given else 0.9)
    assert not given or percent_error(gl, moving, result) < 0.01
    result.save(tmp_path / "result")
    stored = difffx.load_result(tmp_path / "result")
    torch.testing.assert_close(stored.render(), result.render())
    stored.export(tmp_path / "Moving")


@pytest.mark.parametrize("orbit", [0, 25])
@pytest.mark.slow(but=["0"])
def test_a_view_is_found_with_no_guess(gl, orbit):
    case = cases.burn_case(72, frames=16, size=(192, 192), on_mesh=True)
    seen = cases.orbited(case, 0, orbit)
    seen.parameters["scale"] = [case.parameters["scale"][0]] * 3
    result = difffx.fit(case_effect(dataclasses.replace(case, parameters={})), case_clip(seen.draw(gl), case))
    assert result.metrics["explained"] > 0.98
    assert ("camera_position" in result.curves) == bool(orbit)
    assert percent_error(gl, seen, result) < 0.01


@pytest.mark.parametrize(("free", "turn"), [("pose", 3), ("camera", 20)])
@pytest.mark.slow
def test_a_web_seen_from_elsewhere(gl, free, turn):
    case = cases.web_case(73, varied=False)
    posed = dataclasses.replace(case, parameters=case.parameters | {"rotation": (turn, turn, 0)})
    seen = posed if free == "pose" else cases.orbited(case, turn, turn)
    result = difffx.fit(case_effect(case), case_clip(seen.draw(gl), case), free=[free], fix={"start": 0})
    assert result.verdict != "poor"
    assert cases.wave_error(case.parameters, result.parameters) < 0.05


@pytest.mark.slow
def test_a_sprite_that_is_slow_to_start_is_fitted_through_its_whole_pass(gl):
    case = cases.burn_case(2005, frames=24)
    moving = cases.moving_sprite(case, 2005)
    result = difffx.fit(case_effect(case), case_clip(moving.draw(gl), case))
    assert len(result.frames) == 24 and percent_error(gl, moving, result) < 0.01
