"""The truth is only worth having if it is right: check it against arithmetic, and against clips drawn elsewhere."""

import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.interpolate import CubicHermiteSpline

from reference import cases, make_data, saving, shapes, textures

WHITE = np.ones((4, 1, 1), np.float32)


def texture(path):
    return np.asarray(Image.open(path).convert("RGBA"), np.float32).transpose(2, 0, 1) / 255


def folder(path):
    return np.stack([texture(path / f"frame_{n + 1}.png") for n in range(len(list(path.iterdir())))])


def differing(first, second):
    return np.abs(first - second).max(1) > 3 / 255


def centre(frame):
    rows, columns = np.nonzero(frame[3])
    return columns.mean() + 0.5, rows.mean() + 0.5


def test_imports_neither_the_library_nor_torch():
    code = "import sys, reference.make_data, reference.worker; sys.exit(bool({'torch', 'difffx'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[1]).returncode == 0


def test_burn_agrees_with_the_shared_clip(gl, shared):
    clip = shared / "clips/burn-rgba"
    truth, frames = json.loads((clip / "truth.json").read_text()), folder(clip / "frames")
    frames[:, :3] *= frames[:, 3:]
    main, noise = texture(clip / "main.png"), texture(clip / "noise.png")
    drawn = gl.draw("burn", main, noise, truth["times"], size=frames.shape[2:], percent=truth["percent"])
    assert differing(drawn, frames).sum() <= 1e-4 * (frames[:, 3] > 0).sum()


@pytest.mark.parametrize("name", ["web", "web-wide"])
def test_web_agrees_with_the_shared_clips(gl, shared, name):
    clip = shared / "clips" / name
    truth, frames = json.loads((clip / "truth.json").read_text()), folder(clip / "frames")
    drawn = gl.draw(
        "web",
        texture(clip / "main.png"),
        texture(clip / "noise.png"),
        truth["start"] + np.arange(len(frames)) / 5,
        size=frames.shape[2:],
        background=frames[0, :3, 0, 0],
        camera_position=truth["scene"].get("position", (0, 1, -10)),
        fov=truth["scene"].get("fov", 60),
        **{key: truth[key] for key in ("k1", "k2", "b1")},
    )
    assert differing(drawn, frames).sum() <= 1e-3 * differing(frames, frames[:1, :, :1, :1]).sum()


@pytest.mark.parametrize("case", [make_data.burning_map(), make_data.thrown_web()], ids=lambda case: case.effect)
def test_committed_data_is_what_the_script_draws(gl, case):
    clip = make_data.DATA / case.effect
    truth, frames = json.loads((clip / "truth.json").read_text()), folder(clip / "frames")
    # Pillow's releases differ in the odd pixel of a thick line, so the frames are held against the stored textures.
    stored = {name: texture(clip / f"{name}.png") for name in ("main", "noise")}
    assert all(np.abs(image - getattr(case, name)).mean() < 2e-4 for name, image in stored.items())
    drawn = dataclasses.replace(case, **stored).draw(gl, background=np.divide(truth["background"], 255))
    assert differing(drawn, frames).mean() < 2e-4
    assert {name: truth[name] for name in case.parameters} == {k: pytest.approx(v) for k, v in case.parameters.items()}


def test_dissolve_follows_its_formula(gl):
    case = cases.dissolve_case(0, frames=5)
    rng = np.random.default_rng(0)
    main, noise = textures.sprite(rng, (32, 32)), textures.noise(rng, (32, 32))
    edges = {f"edge{i}": case.parameters[f"edge{i}"] for i in range(4)}
    v, u = np.meshgrid(1 - (np.arange(32) + 0.5) / 32, (np.arange(32) + 0.5) / 32, indexing="ij")
    gradients = [0.5 + (u - 0.5) * np.cos(1) + (v - 0.5) * np.sin(1), np.sqrt(2) * np.hypot(u - 0.3, v - 0.6)]
    look = {"percent": 0.4, "edge_width": 0.2, "feather": 0.05, "channel": 2, "invert": 1, "sweep": 0.3}
    drawn = gl.draw(
        "dissolve", main, noise, [0, 1], radial=[0, 1], sweep_angle=1, sweep_center=(0.3, 0.6), **look, **edges
    )
    for frame, gradient in zip(drawn, gradients):
        d = 0.7 * (1 - noise[2]) + 0.3 * gradient - 0.4
        e = np.stack([np.interp(d / 0.2, np.arange(4) / 3, stops) for stops in zip(*edges.values())]) * (d < 0.2)
        s = np.clip(d / 0.05, 0, 1)
        alpha = main[3:] * s * s * (3 - 2 * s)
        expected = np.concatenate([np.clip(main[:3] * (1 - e[3]) + e[:3], 0, 1) * alpha, alpha])
        np.testing.assert_allclose(frame, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("wrap", "expected"), [("repeat", [0, 1, 0, 1]), ("clamp", [0, 1, 1, 1]), ("mirror", [0, 1, 1, 0])]
)
def test_wrap(gl, wrap, expected):
    frame = gl.draw("burn", [[[0.0, 1.0]]], WHITE, [0], size=(1, 4), tiling=(2, 1), wrap=wrap)
    np.testing.assert_allclose(frame[0, 0, 0], expected, atol=1e-5)


def test_rect_counts_from_the_top_left(gl):
    expected = np.zeros((8, 8))
    expected[1:3, 2:6] = 1
    frame = gl.draw("burn", WHITE, WHITE, [0], size=(8, 8), rect=(2 / 8, 1 / 8, 4 / 8, 2 / 8))
    np.testing.assert_array_equal(frame[0, 3], expected)


@pytest.mark.parametrize("option", [{"samples": 4}, {"supersampling": 2}])
def test_antialiasing_covers_half_a_pixel(gl, option):
    frame = gl.draw("burn", WHITE, WHITE, [0], size=(1, 2), rect=(0, 0, 0.75, 1), **option)
    np.testing.assert_allclose(frame[0, 3, 0], [1, 0.5], atol=1e-6)


def test_mipmaps_average_what_bilinear_skips(gl):
    lines = np.tile(np.float32([1, 0, 0, 0]), (1, 16, 4))
    assert gl.draw("burn", lines, WHITE, [0], size=(4, 4))[0, 0].max() == pytest.approx(0, abs=1e-5)
    np.testing.assert_allclose(gl.draw("burn", lines, WHITE, [0], size=(4, 4), mipmaps=True)[0, 0], 0.25, atol=1e-3)


def test_linear_colour_decodes_before_filtering(gl):
    frame = gl.draw("burn", [[[0.5, 1.0]]], WHITE, [0], size=(1, 1), linear=True)
    assert frame[0, 0, 0, 0] == pytest.approx((0.21404 + 1) / 2, abs=1e-4)


def test_space_is_unitys(gl):
    def draw(**scene):
        scene = {"camera_position": (0, 0, -4), "fov": 90, "mesh": shapes.quad()} | scene
        return gl.draw("burn", WHITE, WHITE, [0], size=(64, 64), **scene)[0]

    assert centre(draw(position=(1, 2, 0))) == (40, 16)
    assert centre(draw(camera_rotation=(0, 10, 0)))[0] < 28  # turning right moves the scene left
    assert centre(draw(camera_rotation=(10, 0, 0)))[1] < 28  # pitching down moves it up
    assert not draw(rotation=(0, 180, 0)).any()
    assert draw(scale=(-1, 1, 1)).any()
    # Z turns +x to +y, X turns that to +z, and Y turns that to +x; no other order leaves this ball on the right.
    ball = shapes.sphere()
    ball = ball._replace(vertices=ball.vertices + np.float32([2, 0, 0]))
    assert centre(draw(mesh=ball, rotation=(90, 90, 90))) == pytest.approx((48, 32), abs=0.5)


def test_translucent_layers_blend_in_depth_order(gl):
    quad = shapes.quad()
    near_first = shapes.Mesh(
        np.concatenate([quad.vertices, quad.vertices + np.float32([0, 0, 1])]),
        np.concatenate([quad.faces, quad.faces + 4]),
        np.repeat([[0.25, 0.5], [0.75, 0.5]], 4, 0),
        np.tile(quad.normals, (2, 1)),
    )
    red_and_green = np.float32([[1, 0, 0, 0.5], [0, 1, 0, 0.5]]).T[:, None]
    frame = gl.draw("burn", red_and_green, WHITE, [0], size=(1, 1), mesh=near_first, position=(0.1, 1, 0))
    np.testing.assert_allclose(frame.ravel(), [0.5, 0.25, 0, 0.75], atol=1e-5)


@pytest.mark.parametrize("mesh", [shapes.quad(), shapes.sphere(), shapes.torus(), shapes.cylinder()])
def test_faces_wind_with_their_normals(mesh):
    a, b, c = mesh.vertices[mesh.faces].transpose(1, 0, 2)
    assert ((np.cross(b - a, c - a) * mesh.normals[mesh.faces].mean(1)).sum(1) > 0).all()


@pytest.mark.parametrize("channels", [3, 4])
def test_error_in_the_worker_is_the_mean_square(gl, channels):
    case = cases.web_case(0, frames=3, size=(48, 64), varied=False)
    target = case.draw(gl)[:, :channels]
    gl.set_target(target)
    other = gl.draw("web", case.main, case.noise, case.times, size=case.size)[:, :channels]
    error = gl.error("web", case.main, case.noise, case.times, size=case.size)
    assert error == pytest.approx(np.mean((other - target) ** 2), rel=1e-4)
    assert error > 0


def test_a_texture_changed_in_place_is_uploaded_again(gl):
    main = WHITE.copy()
    gl.draw("burn", main, WHITE, [0])
    main[0] = 0.25
    assert gl.draw("burn", main, WHITE, [0])[0, 0, 0, 0] == 0.25


def test_a_misspelt_parameter_is_refused(gl):
    with pytest.raises(TypeError, match="precent"):
        gl.draw("burn", WHITE, WHITE, [0], precent=0.5)


def test_random_curves_stay_in_range_and_some_fall_back():
    times, falling = np.linspace(0, 2, 101), 0
    for seed in range(30):
        keys = cases.random_keys(np.random.default_rng(seed), 2)
        values = cases.hermite(keys, times)
        np.testing.assert_allclose(values, CubicHermiteSpline(*np.transpose(keys))(times), atol=1e-12)
        assert len(keys) in (3, 4) and values.min() >= 0 and values.max() <= 1 + 1e-12
        falling += np.diff(values).min() < 0
    assert 0 < falling < 30


def test_equivalent_jitters_have_no_wave_error():
    jitter = {"k1": 0.2, "k2": 0.3, "b1": 1}
    assert cases.wave_error(jitter, {"k1": -0.2, "k2": 0.3, "b1": np.pi - 1}) < 1e-12
    assert cases.wave_error(jitter, jitter | {"k2": 0.33}) == pytest.approx(0.1 / np.sqrt(2), rel=0.02)


def test_saved_textures_are_exact(tmp_path):
    sprite = textures.sprite(np.random.default_rng(0), (20, 30))
    saving.save_texture(tmp_path / "sprite.png", sprite)
    np.testing.assert_array_equal(texture(tmp_path / "sprite.png"), sprite)
