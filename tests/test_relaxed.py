import pytest
import torch

import difffx
from difffx import Soft, Vec
from difffx.compiler.shader import shader_of
from difffx.compiler.symbol import Untraceable

X = torch.tensor([0.2, 0.5, 0.8])


@pytest.mark.parametrize(
    ("comparison", "expected"),
    [("less", [1, 0, 0]), ("less_equal", [1, 1, 0]), ("greater", [0, 0, 1]), ("greater_equal", [0, 1, 1])],
)
def test_comparisons(comparison, expected):
    assert getattr(Soft(0), comparison)(X, 0.5).tolist() == expected
    sign = -1 if comparison.startswith("less") else 1
    torch.testing.assert_close(getattr(Soft(0.1), comparison)(X, 0.5), torch.sigmoid(sign * (X - 0.5) / 0.1))
    x = X.clone().requires_grad_()
    straight, relaxed = (getattr(Soft(0.1, through), comparison)(x, 0.5) for through in (True, False))
    assert straight.tolist() == expected
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x)[0] for y in (straight, relaxed)))


def test_shader_functions_at_softness_zero():
    exact = Soft(0)
    assert exact.step(0.5, X).tolist() == [0, 1, 1]
    assert exact.clip(Vec(X, X, X), X - 0.5).kept.tolist() == [0, 1, 1]
    assert exact.smoothstep(0.5, 0.5, X).tolist() == [0, 0, 1]
    torch.testing.assert_close(exact.smoothstep(0.0, 0.8, X), torch.tensor([0.15625, 0.68359375, 1.0]))
    low, high = exact.greater(X, 0.3), exact.less(X, 0.7)
    assert difffx.logical_and(low, high).tolist() == [0, 1, 0]
    assert difffx.logical_or(difffx.logical_not(low), difffx.logical_not(high)).tolist() == [1, 0, 1]
    assert difffx.discard(difffx.discard(Vec(X, X, X), 1 - low), 1 - high).kept.tolist() == [0, 1, 0]


def test_relaxed_cuts_have_gradients_where_exact_ones_have_none():
    x = torch.tensor([-0.05, 1.05], requires_grad=True)
    for y in (Soft(0.1).saturate(x), Soft(0.5).smoothstep(0.5, 0.5, x)):
        assert (torch.autograd.grad(y.sum(), x)[0] > 0.1).all()
    torch.testing.assert_close(Soft(1e-4).saturate(3 * X - 1), (3 * X - 1).clamp(0, 1))


def test_vectors():
    v = Vec(Vec(1.0, 2.0), X)
    assert v.yx.channels == (2.0, 1.0)
    torch.testing.assert_close(torch.sin(X * v).b, torch.sin(X * X))
    with pytest.raises(ValueError, match="2 and 3 channels"):
        v + v.xy


@pytest.mark.parametrize("softness", [0.0, 0.001])
def test_a_traced_effect_draws_what_its_function_computes(softness):
    def colour(x, soft):
        jumps = soft.sign(x - 0.45) + soft.floor(3.1 * x) + soft.frac(2.3 * x) + soft.round(1.7 * x)
        return Vec(jumps, x.float() + (x > 0.4).float(), (2 * x).type_as(x))

    kind = type("T", (difffx.Effect,), {"fragment": staticmethod(lambda pixel, p, soft: colour(pixel.main.r, soft))})
    drawn = kind(X.view(1, 1, 3))(softness=softness)[:3, 0]
    torch.testing.assert_close(drawn, torch.stack(colour(X, Soft(0)).channels))


def test_the_floor_and_the_frac_of_one_number_jump_together():
    def fragment(pixel, p, soft):
        x = 3 * pixel.uv.x
        return Vec(soft.floor(x) ** 2 + soft.frac(x) * (2 * soft.floor(x) + 1)).rrr  # lines that join at each jump

    effect = type("T", (difffx.Effect,), {"fragment": staticmethod(fragment)})(size=(1, 300))
    assert (effect(softness=0.02) - effect(softness=0)).abs().max() < 0.04


def test_ties_in_the_effects():
    noise = (torch.arange(35) / 255).view(1, 5, 7)
    for backend in ("portable", "fused"):
        options = {"softness": 0, "backend": backend, "size": (5, 7)}
        alpha = difffx.functional.burn(None, noise, noise[0, 1, 3], **options)[3].flatten()
        assert (alpha == 0).sum() == 11
        assert ((alpha > 0) & (alpha < 1)).sum() == 10
        assert (difffx.functional.dissolve(None, noise, noise[0, 1, 3], **options)[3] == 0).sum() == 11
    at_threshold = torch.full((1, 3, 3), 0.7)
    assert difffx.functional.web(None, at_threshold, 0.0, softness=0)[3].any()


@pytest.mark.parametrize(
    ("fragment", "message"),
    [
        (lambda pixel, p, soft: torch.erf(pixel.main), "'erf' has no form"),
        (lambda pixel, p, soft: pixel.main if p.time > 1 else pixel.noise, "use select"),
        (lambda pixel, p, soft: pixel.main * torch.ones(1), "declare a Param"),
    ],
)
def test_what_cannot_be_traced_is_named(fragment, message):
    with pytest.raises(Untraceable, match=message):
        shader_of(type("Odd", (difffx.Effect,), {"fragment": staticmethod(fragment)}))
