"""Seeded random scenes with known answers, for tests and experiments.

case = web_case(seed=3)
frames = case.draw(gl)
saving.save_gif(path, frames, case.fps)
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from reference import shapes, textures
from reference.opengl import OpenGL

Keys = list[tuple[float, float, float]]  # time, value and slope


@dataclass(frozen=True)
class Case:
    effect: str
    main: np.ndarray
    noise: np.ndarray
    times: np.ndarray
    fps: float
    size: tuple[int, int]
    parameters: dict[str, Any]
    mesh: shapes.Mesh | None = None
    keys: Keys = field(default_factory=list)

    def draw(self, gl: OpenGL, **overrides: Any) -> np.ndarray:
        options = {"size": self.size, "mesh": self.mesh} | self.parameters | overrides
        return gl.draw(self.effect, self.main, self.noise, self.times, **options)


def burn_case(seed: int, *, frames: int = 40, size: tuple[int, int] | None = None, on_mesh: bool = False) -> Case:
    rng = np.random.default_rng([seed, 0])
    main, noise = textures.sprite(rng, random_size(rng)), textures.ember_noise(rng, random_size(rng))
    return _vanishing_case("burn", rng, main, noise, {}, frames, size, on_mesh)


def dissolve_case(seed: int, *, frames: int = 40, size: tuple[int, int] | None = None, on_mesh: bool = False) -> Case:
    rng = np.random.default_rng([seed, 1])
    main, noise = textures.sprite(rng, random_size(rng)), textures.noise(rng, random_size(rng))
    return _vanishing_case("dissolve", rng, main, noise, random_dissolve(rng), frames, size, on_mesh)


def web_case(seed: int, *, frames: int = 24, size: tuple[int, int] | None = None, varied: bool = True) -> Case:
    """From t = 0.2 to 4.8. Unless `varied`, it is the default sphere and camera at 256 x 256."""
    rng = np.random.default_rng([seed, 2])
    main, noise = textures.spider_web(rng)
    parameters, mesh, natural_size = random_jitter(rng), shapes.sphere(), (256, 256)
    if varied:
        parameters, mesh, natural_size = parameters | random_camera(rng), random_sphere(rng), random_size(rng, 192, 320)
    times = np.linspace(0.2, 4.8, frames)
    return Case("web", main, noise, times, (frames - 1) / 4.6, size or natural_size, parameters, mesh)


def moving_sprite(case: Case, seed: int) -> Case:
    """A flat case's sprite as it drifts, grows or shrinks, and turns: Unity's Quad, squarely before the camera."""
    rng, progress = np.random.default_rng([seed, 3]), case.times[:, None] / case.times[-1]
    start, end = rng.uniform((-3, -0.5, 0), (3, 2.5, 0), (2, 3))
    sizes, angles = rng.uniform(4, 6, 2), rng.uniform(-1, 1, 2) * (20, 60)
    pose = {
        "position": start + (end - start) * progress * progress * (3 - 2 * progress),
        "scale": np.interp(progress, [0, 1], sizes) * (1, 1, 1),
        "rotation": np.interp(progress, [0, 1], angles) * (0, 0, 1),
    }
    return replace(case, parameters=case.parameters | pose, mesh=shapes.quad(), size=(200, 260))


def orbited(case: Case, start: float, end: float) -> Case:
    """A mesh's case from a camera that goes around it, between two angles in degrees from the default one."""
    angles = np.linspace(start, end, len(case.times))[:, None]
    position = np.sin(np.radians(angles)) * (-10, 0, 0) + np.cos(np.radians(angles)) * (0, 0, -10) + (0, 1, 0)
    camera = {"camera_position": position, "camera_rotation": angles * (0, 1, 0), "fov": 60}
    return replace(case, parameters=case.parameters | camera)


def random_keys(rng: Generator, duration: float, falls_back: bool | None = None) -> Keys:
    """Three or four keys from 0 to 1, whose curve stays within that range. By default one in three falls back."""
    if rng.random() < 1 / 3 if falls_back is None else falls_back:
        peak = rng.uniform(0.45, 0.65)
        fractions, values = [0, rng.uniform(0.25, 0.4), rng.uniform(0.55, 0.7), 1], [0, peak, peak - 0.25, 1]
    else:
        count = int(rng.integers(3, 5))
        fractions, values = (np.cumsum([0, *rng.uniform(1, 2, count - 1)]).tolist() for _ in range(2))
    times, heights = np.divide(fractions, fractions[-1]) * duration, np.divide(values, values[-1])
    # A slope below three times either neighbouring secant keeps a Hermite segment monotone.
    secants = np.pad(np.diff(heights) / np.diff(times), 1, "edge")
    slopes = np.minimum(secants[:-1], secants[1:]).clip(0) * rng.uniform(0, 1.5, len(times))
    return list(zip(times.tolist(), heights.tolist(), slopes.tolist()))


def hermite(keys: Keys, times: np.ndarray) -> np.ndarray:
    """Unity's AnimationCurve with unweighted, unbroken tangents."""
    knots, values, slopes = np.transpose(keys)
    times = np.clip(times, knots[0], knots[-1])
    left = np.clip(np.searchsorted(knots, times) - 1, 0, len(knots) - 2)
    span = knots[left + 1] - knots[left]
    s = (times - knots[left]) / span
    bend = span * s * (1 - s) * ((1 - s) * slopes[left] - s * slopes[left + 1])
    return values[left] + (values[left + 1] - values[left]) * s * s * (3 - 2 * s) + bend


def random_jitter(rng: Generator) -> dict[str, Any]:
    return {"k1": rng.uniform(0.03, 0.6), "k2": rng.uniform(0.1, 0.8), "b1": rng.uniform(-np.pi, np.pi)}


def wave_error(true: dict[str, Any], fitted: dict[str, Any]) -> float:
    """The RMS difference of K2 sin(K1 s + B1) over s in [-60, 60], relative to the true K2. Under 0.01 is correct."""
    s = np.linspace(-60, 60, 2401)
    first, second = (float(j["k2"]) * np.sin(float(j["k1"]) * s + float(j["b1"])) for j in (true, fitted))
    return float(np.sqrt(np.mean((first - second) ** 2)) / true["k2"])


def random_dissolve(rng: Generator) -> dict[str, Any]:
    opacities = np.sort(rng.uniform(0.2, 1, 4))[::-1]
    return {
        "edge_width": rng.uniform(0.04, 0.2),
        "feather": rng.choice([0, rng.uniform(0.01, 0.08)]).item(),
        "channel": int(rng.integers(4)),
        "invert": int(rng.integers(2)),
        "sweep": rng.choice([0, rng.uniform(0.2, 0.7)]).item(),
        "radial": int(rng.integers(2)),
        "sweep_angle": rng.uniform(-np.pi, np.pi),
        "sweep_center": rng.uniform(0.3, 0.7, 2).tolist(),
        "noise_tiling": rng.uniform(0.5, 2, 2).tolist(),
        "noise_offset": rng.random(2).tolist(),
        **{f"edge{i}": [*(rng.uniform(0, 1.3, 3) * a).tolist(), a] for i, a in enumerate(opacities.tolist())},
    }


def random_size(rng: Generator, low: int = 96, high: int = 256) -> tuple[int, int]:
    """Even on both sides, which H.264 needs."""
    height, width = 2 * rng.integers(low // 2, high // 2 + 1, 2)
    return int(height), int(width)


def random_camera(rng: Generator) -> dict[str, Any]:
    """Near the default camera, and turned roughly towards the web."""
    x, y, z = rng.uniform((-3, -1, -15), (3, 4, -9)).tolist()
    towards = np.degrees([np.arctan2(y - 1, np.hypot(x, z)), np.arctan2(-x, -z), 0])
    rotation = (towards + rng.uniform(-4, 4, 3)).tolist()
    return {"camera_position": [x, y, z], "camera_rotation": rotation, "fov": rng.uniform(40, 70)}


def random_pose(rng: Generator) -> dict[str, Any]:
    """Makes a mesh of unit size fill much of the default camera's view."""
    return {
        "position": rng.uniform((-1, 0, -1), (1, 2, 1)).tolist(),
        "rotation": rng.uniform(-180, 180, 3).tolist(),
        "scale": rng.uniform(5, 7, 3).tolist(),
    }


def random_sphere(rng: Generator) -> shapes.Mesh:
    segments, rings = [(16, 12), (24, 16), (32, 20), (48, 32)][rng.integers(4)]
    return shapes.sphere(segments, rings)


def random_mesh(rng: Generator) -> shapes.Mesh:
    return [random_sphere(rng), shapes.torus(), shapes.cylinder()][rng.integers(3)]


def _vanishing_case(
    effect: str,
    rng: Generator,
    main: np.ndarray,
    noise: np.ndarray,
    parameters: dict[str, Any],
    frames: int,
    size: tuple[int, int] | None,
    on_mesh: bool,
) -> Case:
    fps = 25
    times = np.arange(frames) / fps
    keys = random_keys(rng, times[-1])
    natural_size, mesh = random_size(rng), random_mesh(rng) if on_mesh else None
    parameters = parameters | {"percent": hermite(keys, times)}
    if on_mesh:
        parameters |= random_camera(rng) | random_pose(rng)
    return Case(effect, main, noise, times, fps, size or natural_size, parameters, mesh, keys)
