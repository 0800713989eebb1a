"""Procedural textures: float32 `(4, H, W)` straight RGBA on the 8-bit grid, so that a PNG holds them exactly."""

from itertools import pairwise

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw

Size = tuple[int, int]


def fractal(rng: Generator, size: Size, cells: float = 4, roughness: float = 1.7) -> np.ndarray:
    """A tileable `(H, W)` field that spans [0, 1], with about `cells` blobs across and finer detail on them."""
    frequency = np.hypot(np.fft.fftfreq(size[0])[:, None] * size[0], np.fft.rfftfreq(size[1]) * size[1])
    amplitude = (1 + (frequency / cells) ** 2) ** (-(roughness + 0.5) / 2)
    field = np.fft.irfft2(np.fft.rfft2(rng.standard_normal(size)) * amplitude, size)
    return (field - field.min()) / np.ptp(field)


def noise(rng: Generator, size: Size = (256, 256)) -> np.ndarray:
    """Tileable, with four unrelated channels."""
    cells = rng.uniform(2, 6)
    return _texture(*(fractal(rng, size, cells) for _ in range(4)))


def ember_noise(rng: Generator, size: Size = (256, 256)) -> np.ndarray:
    """Tileable noise for Burn: r orders the burning, and the colour runs from char through red to flame."""
    heat = fractal(rng, size, rng.uniform(2, 4))
    return _texture(heat, 0.8 * heat**2.2, 0.25 * heat**4, 1)


def sprite(rng: Generator, size: Size = (256, 256)) -> np.ndarray:
    """A colourful, striped blob with a soft outline and a translucent spot."""
    x, y = _coordinates(size)
    angle, spot = rng.uniform(0, np.pi), rng.uniform(-0.4, 0.4, 2)
    stripes = 0.8 + 0.2 * (np.sin(rng.uniform(12, 30) * (x * np.cos(angle) + y * np.sin(angle))) > 0)
    outline = 0.88 + 0.08 * np.sin(rng.integers(3, 7) * np.arctan2(y, x) + rng.uniform(0, 2 * np.pi))
    alpha = np.clip((outline - (x**4 + y**4) ** 0.25) * 25, 0, 1)
    alpha *= np.where(np.hypot(x - spot[0], y - spot[1]) < 0.2, 0.5, 1)
    return _texture(*((0.25 + 0.75 * fractal(rng, size, 2, 3)) * stripes for _ in range(3)), alpha)


def parchment(rng: Generator, size: Size = (256, 256)) -> np.ndarray:
    """A torn treasure map."""
    x, y = _coordinates(size)
    inside = 0.97 - np.maximum(abs(x), abs(y)) - 0.11 * fractal(rng, size, 8, 1.3)
    age = np.clip(0.35 * fractal(rng, size, 4, 1.2) + 0.65 * np.exp(-9 * inside), 0, 1)
    paper = _mix((1.0, 0.95, 0.8), (0.66, 0.45, 0.22), age)
    land = 0.75 * fractal(rng, size, 3, 2.2) + 0.45 - np.hypot(x + 0.08, y + 0.08)
    shore = (land - 0.3) / np.hypot(*np.gradient(land)) * 256 / size[1]
    paper = _mix(paper, (0.62, 0.66, 0.38), 0.45 * np.clip(shore, 0, 1))
    coast = np.clip(1.5 - abs(shore), 0, 1) + 0.35 * np.clip(1 - abs(shore + 5), 0, 1)
    border = np.clip(1.2 - abs(np.maximum(abs(x), abs(y)) - 0.8) * 128, 0, 1)
    turn, reach = np.arctan2(y - 0.58, x - 0.58), np.hypot(x - 0.58, y - 0.58)
    compass = np.clip((0.025 / (0.15 + abs(np.sin(2 * turn)) * 0.6) - reach) * 128, 0, 1)
    paper = _mix(paper, (0.27, 0.16, 0.08), 0.85 * np.maximum.reduce([coast, border, compass]))
    trail = np.clip(1.6 - abs(y + 0.55 * x + 0.1 - 0.09 * np.sin(11 * x)) * 90, 0, 1) * (np.sin(75 * x) > 0)
    dx, dy = x - 0.24, y + 0.22
    cross = np.clip(2.5 - abs(abs(dx) - abs(dy)) * 100, 0, 1) * (np.hypot(dx, dy) < 0.1)
    paper = _mix(paper, (0.7, 0.1, 0.07), np.maximum(trail * (x > -0.45) * (x < 0.15), cross))
    return _texture(*paper, np.clip(inside * 128, 0, 1))


def spider_web(
    rng: Generator, size: Size = (512, 512), thread: float | None = None, tint: float = 0.35
) -> tuple[np.ndarray, np.ndarray]:
    """The main texture and the mask of two orb webs, which `shapes.sphere` turns towards -z and +z.

    The mask's r lies between about 0.7 and 1 on the threads, so they snap one by one as the threshold rises.
    `thread` is their width as a fraction of the texture's.
    """
    spokes, turns, oversampling = int(rng.integers(10, 15)), int(rng.integers(6, 9)), 4
    angles = 2 * np.pi * (np.arange(spokes) + rng.uniform(-0.2, 0.2, spokes) + rng.random()) / spokes
    directions = np.stack([np.cos(angles), np.sin(angles)], 1)
    strands = [np.stack([0 * direction, direction]) for direction in directions]
    radii = np.linspace(0.14, 0.92, turns * spokes + 1) + rng.uniform(-0.008, 0.008, turns * spokes + 1)
    knots = radii[:, None] * directions[np.arange(len(radii)) % spokes]
    along = np.linspace(0, 1, 9)[:, None]
    strands += [(a + (b - a) * along) * (1 - 0.22 * along * (1 - along)) for a, b in pairwise(knots)]  # each sags

    canvas = Image.new("L", (size[1] * oversampling, size[0] * oversampling))
    pen, width = ImageDraw.Draw(canvas), round((thread or rng.uniform(0.008, 0.011)) * canvas.width)
    for centre in 0.25, 0.75:
        for strand in strands:
            points = (strand * (0.235, 0.46) + (centre, 0.5)) * canvas.size
            pen.line(points.ravel().tolist(), 255, width, joint="curve")
    coverage = np.asarray(canvas.reduce(oversampling)) / 255
    mask = coverage * (0.78 + 0.22 * np.clip(1.5 * fractal(rng, size, 3, 2.5) - 0.15, 0, 1))
    silk = [1 - tint * weight * fractal(rng, size, 2, 3) for weight in (1, 0.8, 0.5)]
    return _texture(*(channel * (0.4 + 0.6 * coverage) for channel in silk), 1), _texture(mask, mask, mask, 1)


def _coordinates(size: Size) -> tuple[np.ndarray, np.ndarray]:
    x, y = np.meshgrid(*((np.arange(n) + 0.5) / n * 2 - 1 for n in size[::-1]))
    return x, y


def _mix(under: np.ndarray | tuple[float, ...], colour: tuple[float, ...], amount: np.ndarray) -> np.ndarray:
    return np.stack([a + (b - a) * amount for a, b in zip(under, colour)])


def _texture(*channels: np.ndarray | float) -> np.ndarray:
    return np.round(np.clip(np.stack(np.broadcast_arrays(*channels)), 0, 1) * 255).astype(np.float32) / 255
