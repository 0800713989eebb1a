"""An imported shader relaxes by itself, and stays the same picture."""

import pickle

import pytest
import torch
from imports import IRIS, noises, shadertoy, unity, written

import difffx

SIZE = (3, 1500)


def slope_of_mean(effect, at):
    """By the relaxed gradient, and by the exact frames."""
    value = torch.tensor(at, requires_grad=True)
    (slope,) = torch.autograd.grad(effect(t=value)[0].mean(), value)
    after, before = (effect(t=at + step, softness=0)[0].mean() for step in (0.02, -0.02))
    return slope.item(), (after - before).item() / 0.04


@pytest.mark.parametrize(
    "body",
    [
        "if (uv.x < t) c.r = 1.;",
        "c.r = uv.x >= t ? .2 : .9;",
        "c.r = step(uv.x, t);",
        "c.r = 1.; if (uv.x > t) discard;",
        "c.r = smoothstep(t, t, uv.x);",
        "c.r = .2 * floor(2.1 * uv.x + t);",
        "c.r = fract(.9 * uv.x + t);",
        "c.r = .2 * float(int(uv.x + t) == 1);",
        "c.r = mod(1.5 * uv.x + 2. * t, 1.3) > .9 ? 1. : 0.;",
        "c.r = .5 + .5 * sign(uv.x - t);",
        "c.r = .1 * ceil(uv.x - t) + .3 * round(uv.x * t * 2.);",
        "c.r = .2; if (uv.x < t) return; c.r = .7; if (uv.x < 2. * t) return; c.r = 1.;",
        "for (int i = 1; i < 4; i++) { if (uv.x < t * float(i) / 2.) break; c.r += .3; }",
        "c.r = float((uv.x < t) == (uv.x < 1.7 * t));",
        # What is decided is tested again, or weighs something that is undefined on the other side.
        "float m = step(uv.x, t); if (m == 1.) c.r = 1.;",
        "float m = step(uv.x, t); if (m > 0.) c.r = 1.;",
        "if (smoothstep(t, t, uv.x) < 1.) c.r = 1.;",
        "c.r = uv.x < t ? .5 + sqrt(t - uv.x) * .2 : 0.;",
        "if (uv.x > t) c.r = .5; else c.r = .1 / max(t - uv.x, 0.) + 1.;",
        "float d = 1e9; if (uv.x < t) d = .2; c.r = d;",
    ],
)
def test_each_decision_has_the_gradient_of_the_exact_picture(tmp_path, body):
    effect = shadertoy(tmp_path, body, "uniform float t = .25;")(size=SIZE, softness=0.005)
    relaxed, exact = slope_of_mean(effect, 0.41)
    assert relaxed == pytest.approx(exact, rel=0.06, abs=0.01) and abs(exact) > 0.05
    assert (effect(t=0.41) - effect(t=0.41, softness=0)).abs().mean() < 0.015
    assert torch.equal(effect(t=0.41, straight_through=True), effect(t=0.41, softness=0))


@pytest.mark.parametrize(
    "condition",
    [
        "255. * uv.x < 255. * t",
        "uv.x * 1e-4 < t * 1e-4",
        "place.x < t * iResolution.x",
        "degrees(uv.x) - degrees(t) < 0.",
    ],
)
def test_one_softness_suits_any_unit(tmp_path, condition):
    plain, scaled = (
        shadertoy(tmp_path, f"c.r = float({x});", "uniform float t = .4;") for x in ("uv.x < t", condition)
    )
    for side in (40, 300):
        torch.testing.assert_close(
            *(kind()(size=(side, side), softness=0.05) for kind in (plain, scaled)), atol=0.005, rtol=0
        )


def test_a_threshold_on_a_texture_is_as_soft_as_in_python(tmp_path):
    body = "return tex2D(_Noise, uv).r * 255 > _Level;"
    kind = unity(tmp_path, body, "sampler2D _Noise; float _Level;", '_Level ("", Range(0, 255)) = 102')
    noise = torch.linspace(0, 1, 50).view(1, 1, 50)
    torch.testing.assert_close(
        kind(noise)(softness=0.05)[0], torch.sigmoid((noise[0] - 0.4) / 0.05), atol=0.002, rtol=0
    )


def test_what_no_parameter_moves_stays_hard(tmp_path):
    body = "c.rgb = vec3(uv.x < .4, n < int(5. * uv.x), t == uv.x); c.r += .1 * floor(3.3 * uv.x) * t;"
    kind = shadertoy(tmp_path, body, "uniform float t = .25; uniform int n = 2;")
    assert not kind.origin.relaxed and torch.equal(*(kind()(size=SIZE, softness=s) for s in (0, 0.1)))


def test_a_tie_over_a_whole_area_stays_decided(tmp_path):
    effect = shadertoy(
        tmp_path, "c.r = float(max(uv.x - t, 0.) > 0.); c.g = float(t < t * uv.x);", "uniform float t;"
    )()
    assert effect(t=0.5, size=(1, 10))[0, 0, :4].max() < 1e-6 and effect(t=0.0, size=(1, 10))[1].max() < 1e-6


def test_a_hash_has_no_slope_to_swamp_the_others(tmp_path):
    body = "c.r = .5 * t + .5 * fract(sin(12.9 * uv.x + t) * 43758.5);"
    kind = shadertoy(tmp_path, body, "uniform float t = .25;")
    assert slope_of_mean(kind(size=SIZE), 0.4)[0] == pytest.approx(0.5)
    assert [relaxed.decision.treatment for relaxed in kind.origin.relaxed] == ["noise"]


@pytest.mark.parametrize("softness", [0.0, 0.01])
def test_an_orbit_that_has_escaped_spoils_no_gradient(tmp_path, softness):
    body = """vec2 z = uv;
        for (int i = 0; i < 14; i++) {
            z = vec2(z.x * z.x - z.y * z.y, 2. * z.x * z.y) + 3. * t * uv;
            if (length(z) > 2.) break;
        }
        c.r = .2 * length(z);"""
    effect = shadertoy(tmp_path, body, "uniform float t = .25;")(size=(9, 9), softness=softness)
    (slope,) = torch.autograd.grad(effect().sum(), effect.t)
    assert slope.isfinite() and slope != 0


def test_jumps_that_would_cost_too_much_stay_hard_and_say_so(tmp_path):
    body = "float x = uv.x; for (int i = 0; i < 200; i++) x = fract(.99 * x + .01 * t); c.r = x;"
    kind = shadertoy(tmp_path, body, "uniform float t = .25;")
    assert {relaxed.decision.treatment for relaxed in kind.origin.relaxed} == {"jump", "too costly"}


def test_a_vertex_function_relaxes_too(tmp_path):
    text = """shader_type spatial; render_mode unshaded; uniform float t = .1; varying float lit;
        void vertex() { lit = VERTEX.y < t ? 1. : 0.; } void fragment() { ALBEDO = vec3(lit); }"""
    effect = difffx.load_shader(written(tmp_path / "a.gdshader", text))(size=(16, 16), scale=(6.0, 6.0, 6.0))
    (slope,) = torch.autograd.grad(effect(softness=0.05).sum(), effect.t)
    assert slope > 1 and not effect(softness=0).requires_grad


def test_an_imported_class_is_pickled_whole_and_makes_a_dataset():
    kind = difffx.load_shader(IRIS)
    twin, images = pickle.loads(pickle.dumps(kind)), noises(kind)
    assert torch.equal(*(each(textures=images, progress=0.4)() for each in (kind, twin)))
    item = difffx.RandomEffects(kind, 2, times=[0.0, 1.0], size=(16, 16))[1]
    torch.testing.assert_close(
        item["frames"],
        kind(item["main"], item["noise"], **item["parameters"])(item["times"], size=(16, 16), softness=0),
    )


def test_a_hash_does_not_widen_the_decision_that_it_feeds(tmp_path):
    body = "c.r = step(length(uv) / scale, t - .5 * fract(sin(uv.x * 78.233) * 43758.5));"
    effect = shadertoy(tmp_path, body, "uniform float t = .5; uniform float scale = 3.;")(size=(64, 64))
    assert (effect(softness=1e-3) - effect(softness=0)).abs().mean() < 0.005


def test_a_mix_by_a_decision_is_exactly_one_of_its_ends(tmp_path):
    body = "c.r = float(mix(uv.x * .7, -2., step(0., uv.x) * step(uv.x, 1.)) == -2.);"
    assert shadertoy(tmp_path, body)(size=SIZE, softness=0)()[0].min() == 1
