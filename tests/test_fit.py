"""Known answers, recovered from frames that OpenGL drew."""

import dataclasses
import math

import numpy as np
import pytest
import torch

import difffx
from difffx.language import keys
from difffx.scene import stacks
from examples.hologram import Hologram
from examples.steady_web import SteadyWeb
from experiments.cases import case_clip, case_effect, percent_error
from reference import cases
from reference.make_data import DATA

HELD = {"start": 0}


def changed(case, **parameters):
    return dataclasses.replace(case, parameters=case.parameters | parameters)


def own_clip(effect, times, size, background=(0.1, 0.2, 0.3)):
    frames = difffx.over(effect(times, size=size, softness=0), background)
    return difffx.Clip.from_frames(frames.detach(), times=times)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.slow(but=["1"])
def test_percent(gl, seed):
    case = cases.burn_case(seed)
    result = difffx.fit(case_effect(case), case_clip(case.draw(gl), case, "rgba" if seed % 2 else "png"))
    assert result.verdict == "good"
    assert percent_error(gl, case, result) < 0.005
    assert len(result.curves["percent"].keys()) <= 8


def test_a_curve_that_falls_back_is_one_pass(gl):
    case = cases.burn_case(20)
    case = dataclasses.replace(case, noise=case.noise * np.float32(0.85))  # all has burnt before the end
    case = changed(case, percent=cases.hermite(cases.random_keys(np.random.default_rng(1), 1.56, True), case.times))
    result = difffx.fit(case_effect(case), case_clip(case.draw(gl), case))
    assert result.frames == list(range(40))
    assert percent_error(gl, case, result) < 0.005
    assert not result.estimates["percent"].determined[-1]
    assert "only bound percent" in result.undetermined[0]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.slow(but=["1"])
def test_jitter(gl, seed):
    case = cases.web_case(seed)
    effect = case_effect(case)
    result = difffx.fit(effect, case_clip(case.draw(gl), case))
    assert result.verdict == "good"
    assert cases.wave_error(case.parameters, result.parameters) < 0.01
    assert -math.pi < result.parameters["b1"] <= math.pi
    assert result.times == case.times.tolist()
    assert result.uncertainty["k1"] < 1e-3
    assert result.history and "converged" in result.stopped
    assert effect.k1.item() == pytest.approx(0.1), "the effect that was passed in is left alone"


def test_jitter_of_a_web_that_lies_on_its_side(gl):
    case = changed(cases.web_case(1, varied=False), rotation=(0, 0, 50))
    effect = case_effect(case)
    result = difffx.fit(effect, case_clip(case.draw(gl), case), fix=HELD)
    assert cases.wave_error(case.parameters, result.parameters) < 0.01
    assert [step.stage for step in result.history].count("search by reprojection") == 1


def test_a_wider_range_and_a_fixed_parameter(gl):
    case = changed(cases.web_case(30, varied=False), k1=1.4, k2=0.3)
    clip = case_clip(case.draw(gl), case)
    result = difffx.fit(case_effect(case), clip, ranges={"k1": (0, 2)}, fix=HELD | {"k2": 0.3})
    assert cases.wave_error(case.parameters, result.parameters) < 0.01
    assert result.parameters["k2"] == pytest.approx(0.3, abs=1e-7)


@pytest.mark.slow
def test_freed_constants(gl):
    case = changed(cases.burn_case(31), band=1.6, fade=0.5)
    result = difffx.fit(case_effect(case), case_clip(case.draw(gl), case), free=["band", "fade"])
    assert [result.parameters["band"], result.parameters["fade"]] == pytest.approx([1.6, 0.5], abs=0.01)
    case = changed(cases.web_case(31, varied=False), lift=0.4)
    result = difffx.fit(case_effect(case), case_clip(case.draw(gl), case), free=["lift"], fix=HELD)
    assert result.parameters["lift"] == pytest.approx(0.4, abs=0.01)


@pytest.mark.parametrize(
    ("free", "truth"),
    [
        ("camera", {"camera_position": (0.8, 1.5, -11.0), "camera_rotation": (2, -3, 0), "fov": 56}),
        ("pose", {"position": (0.5, -0.4, 0.3), "rotation": (0, 6, 4)}),
    ],
)
@pytest.mark.slow
def test_a_freed_camera_or_pose(gl, free, truth):
    case = cases.web_case(32, varied=False)
    result = difffx.fit(case_effect(case), case_clip(changed(case, **truth).draw(gl), case), free=[free], fix=HELD)
    assert result.verdict != "poor"
    assert cases.wave_error(case.parameters, result.parameters) < 0.05


@pytest.mark.slow
def test_a_freed_threshold_curve(gl):
    case = cases.web_case(33, varied=False)
    truth = 0.72 + 0.06 * np.sin(case.times)
    clip = case_clip(changed(case, threshold=truth).draw(gl), case)
    result = difffx.fit(case_effect(case), clip, free=["threshold"], fix=HELD)
    determined = np.array(result.estimates["threshold"].determined)
    assert determined.sum() > 12
    assert np.abs(result.curves["threshold"](result.times).detach().numpy() - truth)[determined].max() < 0.005


@pytest.mark.parametrize(("seed", "saved_as"), [(40, "h264"), (41, "gif")])
@pytest.mark.slow
def test_a_late_start_with_multisampling_and_mipmaps(gl, seed, saved_as):
    case = cases.web_case(seed)
    late = dataclasses.replace(case, times=case.times + 0.45)
    clip = case_clip(
        late.draw(gl, samples=4, mipmaps=True), dataclasses.replace(case, times=case.times - 0.2), saved_as
    )
    result = difffx.fit(case_effect(case), clip)
    assert result.verdict != "poor"
    assert cases.wave_error(case.parameters, result.parameters) < 0.05
    assert result.times[0] == pytest.approx(0.65, abs=0.01)
    assert result.effect.options.mipmaps


@pytest.mark.slow
def test_a_crop_is_either_the_cameras_view_or_a_part_of_it(gl):
    case = cases.web_case(34, varied=False)
    frames = case.draw(gl)
    on_a_desktop = np.pad(frames, ((0, 0), (0, 0), (30, 10), (50, 0)))
    for pixels, crop in ((frames, (20, 40, 200, 190)), (on_a_desktop, (50, 30, 256, 256))):
        result = difffx.fit(case_effect(case), case_clip(pixels, case), crop=crop, fix=HELD)
        assert result.crop == crop
        assert cases.wave_error(case.parameters, result.parameters) < 0.01


def test_burn_on_a_mesh(gl):
    case = cases.burn_case(2, on_mesh=True)
    result = difffx.fit(case_effect(case), case_clip(case.draw(gl), case))
    assert result.verdict == "good"
    assert percent_error(gl, case, result) < 0.005


def test_the_same_seed_gives_the_same_fit(gl):
    case = cases.web_case(1, frames=8)
    clip = case_clip(case.draw(gl), case)
    first, second = (difffx.fit(case_effect(case), clip, seed=7) for _ in range(2))
    assert (first.parameters, first.history) == (second.parameters, second.history)


def test_the_users_loss_and_optimizer_decide_the_answer(gl):
    case = cases.burn_case(3, frames=6, size=(64, 64))
    case = changed(case, percent=np.linspace(0.3, 0.55, 6))
    effect, clip = case_effect(case), case_clip(case.draw(gl), case, "rgba")

    def a_tenth_less_opaque(frames, reference):
        return (frames[:, 3].mean((1, 2)) - 0.9 * reference[:, 3].mean((1, 2))).square().mean()

    result = difffx.fit(effect, clip, loss=a_tenth_less_opaque, optimizer=torch.optim.RMSprop, frames=slice(0, 6))
    opacity = result.render()[:, 3].sum((1, 2)) / (result.clip.read()[:, 3].sum((1, 2)) / 255)
    assert opacity.tolist() == pytest.approx([0.9] * 6, abs=0.03)
    assert result.history[-1].stage == "RMSprop"


@pytest.mark.slow
def test_a_freed_texture_is_trained(gl):
    case = cases.burn_case(4, frames=8, size=(64, 64))
    clip, dimmed = case_clip(case.draw(gl), case, "rgba"), case_effect(case)
    dimmed.main[:3] *= 0.8
    held, freed = (difffx.fit(dimmed, clip, free=free).metrics["psnr"] for free in ([], ["main"]))
    assert freed > held + 10


@pytest.mark.slow
def test_plain_adam_converges_from_a_nearby_start(gl):
    web, burn = cases.web_case(0, frames=6, varied=False), cases.burn_case(0, frames=12)
    k1, k2, b1 = (web.parameters[name] for name in ("k1", "k2", "b1"))
    times, values, slopes = np.float32(burn.keys).T
    effects = (
        case_effect(web).set(k1=k1 + 0.005, k2=k2 * 1.1, b1=b1 + 0.1),
        case_effect(burn).set(percent=difffx.Curve(times, values + 0.05, slopes)),
    )
    for case, effect in zip((web, burn), effects):
        target, optimizer = torch.from_numpy(case.draw(gl)), torch.optim.Adam(effect.parameters(), 0.005)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 150)
        for _ in range(150):
            optimizer.zero_grad()
            effect.mse(case.times.tolist(), target, softness=0.005, backend="fused").backward()
            optimizer.step()
            schedule.step()
    assert (
        cases.wave_error(web.parameters, {name: value.item() for name, value in effects[0].named_parameters()}) < 0.01
    )
    assert (
        np.abs(effects[1].percent(burn.times.tolist()).detach().numpy() - burn.parameters["percent"])[2:-3].max()
        < 0.005
    )


def test_a_users_vertex_effect():
    case, truth = cases.web_case(35), {"k1": 1.3, "k2": 0.45, "b1": -1.0}
    textures = torch.from_numpy(case.main), torch.from_numpy(case.noise)
    result = difffx.fit(SteadyWeb(*textures), own_clip(SteadyWeb(*textures, **truth), case.times.tolist(), (192, 192)))
    assert {name: result.parameters[name] for name in truth} == pytest.approx(truth, abs=0.005)


@pytest.mark.slow
def test_a_users_fragment_effect():
    case, truth = cases.dissolve_case(36), {"lines": 61.0, "speed": -4.5}
    textures, height = (torch.from_numpy(case.main), torch.from_numpy(case.noise)), difffx.Curve([0, 1.56], [0.1, 0.9])
    drawn = Hologram(*textures, height=height, tint=(0.9, 0.2, 0.6), **truth)
    result = difffx.fit(Hologram(*textures), own_clip(drawn, case.times.tolist(), (128, 128)))
    assert {name: result.parameters[name] for name in truth} == pytest.approx(truth, abs=0.05)
    assert result.parameters["tint"] == pytest.approx([0.9, 0.2, 0.6], abs=0.01)
    torch.testing.assert_close(
        result.curves["height"](result.times)[4:-4], height(result.times)[4:-4], atol=0.005, rtol=0
    )


@pytest.mark.parametrize("wrong", ["noise", "dissolve's noise", "main", "effect", "camera", "still", "empty"])
@pytest.mark.slow(but=["still", "empty"])
def test_wrong_inputs_are_poor_with_the_likely_cause(gl, wrong):
    burn, other, web = cases.burn_case(0), cases.burn_case(1), cases.web_case(0, frames=12, varied=False)
    burning, webbing = case_clip(burn.draw(gl), burn), case_clip(web.draw(gl), web)
    main, noise, wrong_noise = map(torch.from_numpy, (burn.main, burn.noise, other.noise))
    still = burning.read()[:1].expand(8, -1, -1, -1)
    effect, clip, cause = {
        "noise": (difffx.Burn(main, wrong_noise), burning, "noise texture does not match"),
        "dissolve's noise": (difffx.Dissolve(main, wrong_noise), burning, "noise texture does not match"),
        "main": (difffx.Burn(torch.from_numpy(web.main), noise), burning, "main texture"),
        "effect": (difffx.Dissolve(), webbing, "another effect"),
        "camera": (case_effect(web).set(camera_position=(3.0, 1.0, -14.0)), webbing, "camera"),
        "still": (difffx.Burn(main, noise), difffx.Clip.from_frames(still), "Nothing happens"),
        "empty": (case_effect(web), difffx.Clip.from_frames(0 * still), "Nothing happens"),
    }[wrong]
    result = difffx.fit(effect, clip)
    assert (result.verdict, cause in result.cause) == ("poor", True), result.cause


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"free": ["k9"]}, "no parameter 'k9'"),
        ({"free": ["band"], "fix": {"band": 2}}, "both free and fixed"),
        ({"free": ["camera"]}, "without a mesh"),
        ({"animate": ["noise"]}, "only a parameter"),
        ({"budget": 0}, "positive"),
        ({"ranges": {"percent": (1, 0)}}, "low < high"),
        ({"fix": {"background": (255, 0, 0)}}, "from 0 to 1"),
        ({"ignore": torch.zeros(3, 3)}, "the clip's size"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(difffx.InputError, match=message):
        difffx.fit(difffx.Burn(), difffx.Clip.from_frames(torch.rand(2, 3, 8, 8)), **options)


@pytest.mark.parametrize("shape", [(1, 3, 16, 16), (2, 4, 1, 1), (3, 3, 2, 40), (5, 3, 24, 24)])
@pytest.mark.parametrize("effect", [difffx.Burn, difffx.Dissolve, difffx.Web])
@pytest.mark.slow(but=["Burn-shape0", "Dissolve-shape0", "Burn-shape1", "Dissolve-shape1"])
def test_tiny_clips_of_noise_give_a_finite_answer(shape, effect):
    torch.manual_seed(0)
    textures = (torch.rand(4, 8, 8), torch.rand(3, 8, 8)) if shape[0] % 2 else ()
    result = difffx.fit(effect(*textures), difffx.Clip.from_frames(torch.rand(shape)))
    assert result.render().isfinite().all()
    assert all(map(math.isfinite, result.metrics.values()))


def test_a_long_clip_of_held_frames_is_solved_on_a_few_of_them(monkeypatch):
    main, noise = (difffx.load_image(DATA / "burn" / name) for name in ("main.png", "noise.png"))
    percent = ((torch.arange(3000) - 1400) / 60).clamp(0, 1)
    frames = difffx.over(difffx.functional.burn(main, noise, percent, size=(16, 16), softness=0), (0.2, 0.3, 0.4))
    sizes, eigh, solve = [], torch.linalg.eigh, keys._Samples.solve
    monkeypatch.setattr(torch.linalg, "eigh", lambda matrix: sizes.append(len(matrix)) or eigh(matrix))

    def watched(samples, knots):
        sizes.append(len(samples.times) // 2 if len(knots) > 1 else 0)
        return solve(samples, knots)

    monkeypatch.setattr(keys._Samples, "solve", watched)
    result = difffx.fit(difffx.Burn(main, noise), difffx.Clip.from_frames(frames))
    assert result.verdict == "good" and max(sizes) <= 512
    assert (result.curves["percent"](result.times) - percent)[1415:1445].abs().max() < 0.01


def test_a_fit_decodes_a_texture_once_and_copies_it_once(monkeypatch):
    main, noise = (difffx.load_image(DATA / "burn" / name) for name in ("main.png", "noise.png"))
    effect, prepared, stack = difffx.Burn(main, noise, linear=True), [], stacks._stack
    monkeypatch.setattr(
        stacks, "_stack", lambda texture, *how: prepared.append((texture.data_ptr(), *how)) or stack(texture, *how)
    )
    result = difffx.fit(effect, own_clip(difffx.Burn(main, noise, percent=0.4), [0.0], (48, 48)))
    assert prepared.count((effect.noise.data_ptr(), True, False)) == 1
    assert result.effect.noise.data_ptr() != effect.noise.data_ptr()
