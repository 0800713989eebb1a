"""The tier, and so the size of the batch, never changes a picture or a gradient."""

import random

import pytest
import torch
from scenes import kernels_run

import difffx
from difffx import Param, Vec
from difffx.compiler.operations import ARITY
from difffx.compiler.shader import shader_of

# Few and round, so that ties, zeros and the borders of domains are common.
LEVELS = [-2.0, -1.0, -0.5, 0.0, 0.0, 0.25, 0.5, 1.0, 1.0, 2.0, 3.0]

OPERATIONS = [
    *[lambda p, soft, a, b, c, f=f: f(a) for f in (torch.neg, torch.abs, torch.floor, torch.ceil, torch.round)],
    *[lambda p, soft, a, b, c, f=f: f(a) for f in (torch.sign, torch.sqrt, torch.exp, torch.log, torch.sin, torch.cos)],
    *[lambda p, soft, a, b, c, f=f: f(a) for f in (torch.sigmoid, torch.tanh, torch.relu, difffx.saturate)],
    *[lambda p, soft, a, b, c, f=f: f(a) for f in (difffx.ddx, difffx.ddy, torch.detach, torch.frac)],
    *[lambda p, soft, a, b, c, f=f: f(a, b) for f in (torch.add, torch.sub, torch.mul, torch.div, torch.pow)],
    *[lambda p, soft, a, b, c, f=f: f(a, b) for f in (torch.maximum, torch.minimum, torch.atan2, torch.remainder)],
    *[lambda p, soft, a, b, c, f=f: f(a, b, c) for f in (difffx.lerp, difffx.select, torch.clamp)],
    *[lambda p, soft, a, b, c, f=f: getattr(soft, f)(a) for f in ("floor", "frac", "round", "sign", "saturate")],
    lambda p, soft, a, b, c: soft.instead(a, b),
    *[lambda p, soft, a, b, c, f=f: getattr(soft, f)(a, b) for f in ("less", "step")],
    lambda p, soft, a, b, c: soft.smoothstep(a, b, c),
    lambda p, soft, a, b, c: a % 1,
    lambda p, soft, a, b, c: torch.where((a < b) & ~(b <= c) | (a == c), a, b) + (a > c).float(),
    lambda p, soft, a, b, c: difffx.dot(difffx.normalize(Vec(a, b)), Vec(b, c)) + difffx.length(Vec(a, c)),
    lambda p, soft, a, b, c: p.main.sample(Vec(a, b)).r + p.noise.sample(Vec(b, c), a).g,
]
PROGRAMS = 8


def random_effect(seed):
    """Each has its share of all operations, and a few more. A result that is not finite is left out of the picture."""

    def fragment(pixel, p, soft):
        rng = random.Random(seed)
        pool = [*pixel.main.rgb, *pixel.noise.rgb, *p.gains, pixel.uv.x]
        leaves = len(pool)
        for operation in OPERATIONS[seed::PROGRAMS] + rng.sample(OPERATIONS, 4):
            result = operation(p, soft, *(rng.choice(pool[:leaves] if rng.random() < 0.6 else pool) for _ in range(3)))
            pool.append(torch.where(abs(result) < 1e4, result, 0.0))
        return Vec(*(sum(pool[leaves + channel :: 3]) for channel in range(3)))

    return type(
        "Random", (difffx.Effect,), {"gains": Param((0.0, 1.0, 0.5), -2, 2), "fragment": staticmethod(fragment)}
    )


def frames_and_gradients(kind, backend, **options):
    generator = torch.Generator().manual_seed(0)
    images = torch.tensor(LEVELS)[torch.randint(len(LEVELS), (2, 3, 16, 16), generator=generator)]
    effect = kind(*images).free("main", "noise")
    frames = effect(backend=backend, **options)
    seed = torch.rand(frames.shape, generator=generator)
    return frames, *torch.autograd.grad(frames, list(effect.parameters()), seed, materialize_grads=True)


def test_the_programs_cover_every_operation():
    used = {step.operation for seed in range(PROGRAMS) for step in shader_of(random_effect(seed)).fragment.steps}
    assert ARITY.keys() - used == {"logistic", "frozen", "smoothstep"}, "these come only from the passes"


@pytest.mark.parametrize("seed", range(PROGRAMS))
@pytest.mark.parametrize("softness", [0, 0.1])
def test_both_tiers_agree(seed, softness):
    kind, options = random_effect(seed), {"softness": softness, "straight_through": seed % 3 == 0}
    with kernels_run():
        fused = frames_and_gradients(kind, "fused", **options)
    portable = frames_and_gradients(kind, "portable", **options)
    torch.testing.assert_close(fused[0], portable[0], atol=1e-5 * bool(softness), rtol=1e-5 * bool(softness))
    for ours, theirs in zip(fused[1:], portable[1:]):
        assert torch.equal(ours.isfinite(), theirs.isfinite())
        ours, theirs = ours.nan_to_num(0, 0, 0), theirs.nan_to_num(0, 0, 0)
        torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-4 * float(theirs.abs().max()) + 1e-6)


class Edges(difffx.Effect):
    gain, power = Param(0.0, -1, 1), Param(0.5, 0, 2)

    @staticmethod
    def fragment(pixel, p, soft):
        c = pixel.main.r
        hashed = (torch.sin(difffx.dot(pixel.uv + p.time, Vec(12.9898, 78.233))) * 43758.5453) % 1
        return Vec(torch.maximum(c, c + p.gain), (c * 0) ** p.power + (c * p.gain).sqrt(), hashed)


def test_ties_zero_to_a_power_and_a_hash_across_the_change_of_tier():
    effect = Edges(torch.rand(1, 8, 8), size=(512, 512))
    small = effect(torch.arange(3.0))
    with kernels_run():
        large = effect(torch.arange(4.0))
    assert torch.equal(small, large[:3])
    for frames in small, large:
        gradients = torch.autograd.grad(frames[:, :2].sum(1).mean(), [effect.gain, effect.power])
        assert [gradient.item() for gradient in gradients] == pytest.approx([0.5, 0])


class Overflowing(difffx.Effect):
    gain, power = Param(1.0, 0, 2), Param(30.0, -40, 40)

    @staticmethod
    def fragment(pixel, p, soft):
        x = pixel.main.r * p.gain
        return difffx.saturate(Vec(1 / (1 + torch.exp(x * 4)), x**30 + x**p.power, (x / 1e4) ** -p.power))


@pytest.mark.parametrize("backend", ["portable", "fused"])
def test_a_pixel_that_overflows_and_is_then_clamped_adds_nothing_to_a_gradient(backend):
    def gradients(*levels):
        effect = Overflowing(torch.tensor([[levels]]), filter="point")
        return torch.stack(torch.autograd.grad(effect(backend=backend).sum(), [effect.gain, effect.power]))

    assert gradients(0.9).all()
    torch.testing.assert_close(gradients(0.9, 80.0), gradients(0.9))
