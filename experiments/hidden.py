"""Effects with many unknowns, and random settings of them for a fit to find."""

import math
import random
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

import difffx
from difffx import Effect, Param, Pixel, Soft, Values, Vec, dot, length, select
from difffx.effects.procedural import random_main, random_noise
from difffx.fitting.smoothing import resized
from difffx.fitting.verdict import psnr

BLACK = (0.0, 0.0, 0.0)


class Ripples(Effect):
    """Rings that travel outwards, over stripes: 13 unknowns."""

    centre = Param((0.5, 0.5), 0.1, 0.9)
    rings = Param(20.0, 10, 50)
    speed = Param(2.0, -6, 6)
    duty = Param(0.0, -0.6, 0.6)
    angle = Param(0.5, 0, math.pi)
    stripes = Param(5.0, 2, 10)
    ring_colour = Param((1.0, 0.5, 0.0), 0, 1)
    stripe_colour = Param((0.0, 0.5, 1.0), 0, 1)

    @staticmethod
    def fragment(pixel: Pixel, p: Values, soft: Soft) -> Vec:
        on_ring = soft.greater(torch.sin(p.rings * length(pixel.uv - p.centre) - p.speed * p.time), p.duty)
        along = dot(pixel.uv, Vec(torch.cos(p.angle), torch.sin(p.angle)))
        return select(on_ring, p.ring_colour, p.stripe_colour * soft.less(soft.frac(p.stripes * along), 0.5))


class Badge(Effect):
    """A thin ring around a striped disc, in one still picture: 15 unknowns."""

    centre = Param((0.5, 0.5), 0.25, 0.75)
    radius = Param(0.3, 0.2, 0.4)
    width = Param(0.03, 0.01, 0.06)
    angle = Param(0.0, -1.5, 1.5)
    frequency = Param(40.0, 25, 90)
    phase = Param(0.0, -math.pi, math.pi, periodic=True)
    duty = Param(0.0, -0.7, 0.7)
    ring_colour = Param((1.0, 1.0, 1.0), 0, 1)
    stripe_colour = Param((1.0, 0.0, 0.0), 0, 1)
    grey = Param(0.5, 0, 1)

    @staticmethod
    def fragment(pixel: Pixel, p: Values, soft: Soft) -> Vec:
        away = length(pixel.uv - p.centre) - p.radius
        along = dot(pixel.uv - p.centre, Vec(torch.cos(p.angle), torch.sin(p.angle)))
        striped = soft.greater(torch.sin(p.frequency * along + p.phase), p.duty) * soft.less(away, 0.0)
        return select(soft.less(abs(away), p.width), p.ring_colour, select(striped, p.stripe_colour, p.grey))


class OlympicRings(Effect):
    """Five rings on white, in a picture twice as wide as it is high: 27 unknowns."""

    radius = Param(0.25, 0.1, 0.5)
    width = Param(0.04, 0.01, 0.1)

    @staticmethod
    def fragment(pixel: Pixel, p: Values, soft: Soft) -> Vec:
        colour = Vec(1.0, 1.0, 1.0)
        for ring in range(5):
            away = length((pixel.uv - getattr(p, f"centre{ring}")) * Vec(2.0, 1.0)) - p.radius
            colour = select(soft.less(abs(away), p.width), getattr(p, f"colour{ring}"), colour)
        return colour


for _ring in range(5):
    OlympicRings.declare({f"centre{_ring}": Param((0.5, 0.5), 0, 1), f"colour{_ring}": Param((0.5, 0.5, 0.5), 0, 1)})


class Hidden(NamedTuple):
    """`effect` has its defaults, and `truth` the values that drew the clip, where they are known.

    It `is_chaotic`, as a hash is, if values that are off by 1e-5 of their ranges already fall short of 45 dB.
    """

    effect: Effect
    clip: difffx.Clip
    truth: dict[str, Tensor]
    is_chaotic: bool = False


def random_values(effect: Effect, generator: torch.Generator) -> dict[str, Tensor]:
    """Anywhere in their ranges but the outer twentieths."""
    return {
        name: torch.lerp(*param.bounds(), 0.05 + 0.9 * torch.rand(param.shape, generator=generator))
        for name, param in effect.own_params.items()
        if effect.is_free(name) and not param.animated
    }


def procedural(seed: int) -> Hidden:
    kind, times = [(Ripples, torch.arange(8) / 8), (Badge, torch.zeros(1))][seed % 2]
    truth = random_values(kind(), torch.Generator().manual_seed(seed))
    return Hidden(kind(), _clip(kind(values=truth), times, (96, 96)), truth)


def olympic_rings(picture: Path) -> Hidden:
    image = difffx.load_image(picture)
    image = image[:3] * image[3:] + 1 - image[3:] if len(image) == 4 else image
    return Hidden(OlympicRings(), difffx.Clip.from_frames(resized(image, (80, 160)).clamp(0, 1)[None]), {})


def transition(shader: Path, seed: int) -> Hidden:
    """Random pictures, random uniforms, and a progress that eases from 0 to 1 in a random way."""
    kind, generator = difffx.load_shader(shader), torch.Generator().manual_seed(seed)
    textures = {
        name: random_main((96, 128), generator) * random_noise((96, 128), generator)[:1].lerp(torch.ones(()), 0.5)
        for name in kind.declared_textures
    }
    textures = {name: image[:3] for name, image in textures.items()}
    truth = random_values(kind(), generator)
    progress = difffx.Curve(
        [0.0, 0.5, 1.0], [0.0, 0.3 + 0.4 * float(torch.rand((), generator=generator)), 1.0], monotone="increasing"
    )
    times = torch.linspace(0, 1, 16)
    values = truth | {"progress": progress(times).detach()}
    nudged = {
        name: value + 1e-5 * kind.declared[name].span * (value < 1 if name == "progress" else 1)
        for name, value in values.items()
    }
    clip, near = (_clip(kind(textures=textures, values=each), times, (96, 128)) for each in (values, nudged))
    is_chaotic = psnr(float((clip.read() / 255 - near.read() / 255).square().mean())) < 45
    return Hidden(kind(textures=textures), clip, truth, is_chaotic)


def transitions(folder: Path, first_seed: int) -> Iterator[Hidden]:
    """Each of the shaders there that has a uniform to hide, with a seed of its own."""
    paths = [path for path in sorted(folder.rglob("*.glsl")) if re.search(rb"uniform (float|vec)", path.read_bytes())]
    random.Random(first_seed).shuffle(paths)
    return (transition(path, seed) for seed, path in enumerate(paths, first_seed))


def worst_error(hidden: Hidden, found: dict[str, Tensor]) -> float:
    """The largest error of any unknown, as a share of its range."""
    errors = []
    for name, true in hidden.truth.items():
        param = hidden.effect.declared[name]
        share = (torch.as_tensor(found[name]) - true) / param.span
        errors.append(float((share - share.round() * param.periodic).abs().max()))
    return max(errors, default=math.nan)


def _clip(effect: Effect, times: Tensor, size: tuple[int, int]) -> difffx.Clip:
    frames = effect(times, size=size, softness=0, background=BLACK).detach().clamp(0, 1)
    return difffx.Clip.from_frames(frames, times=times.tolist())
