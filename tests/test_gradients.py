"""Every gradient arrives, whatever form a value is given in."""

import copy
import math
from pathlib import Path

import pytest
import torch
from scenes import EFFECTS, TIMES, assert_fused_is_portable, kernels_run, textures
from shaders import clouds
from torch.nn import functional as F

import difffx
from difffx import Burn, Camera, Curve, Key, Param, Vec, Web, functional

STORED = Path(__file__).parent / "format-1"
SOFT = {"size": (9, 11), "softness": 0.1}

WAYS = {
    "a curve's values": lambda x: Burn(*textures(), percent=Curve([0, 3], torch.stack([x, 2 * x])))(TIMES, **SOFT),
    "a curve's listed values": lambda x: Burn(*textures(), percent=Curve([0, 3], [x, 0.7]))(TIMES, **SOFT),
    "a curve's times": lambda x: Burn(*textures(), percent=Curve([x, 3], [0.2, 0.7]))(TIMES, **SOFT),
    "a curve's slopes": lambda x: Burn(*textures(), percent=Curve([0, 3], [0.2, 0.7], [x, 0]))(TIMES, **SOFT),
    "set": lambda x: Burn(*textures()).set(percent=x)(**SOFT),
    "set, of a constant": lambda x: Burn(*textures(), percent=0.4).set(fade=x)(**SOFT),
    "set, of a texture": lambda x: Burn(percent=0.2).set(noise=textures()[1] * x)(**SOFT),
    "set, of a curve": lambda x: Burn(*textures()).set(percent=Curve([0, 3], [x, 0.7]))(TIMES, **SOFT),
    "fix": lambda x: Burn(*textures()).fix(percent=x)(**SOFT),
    "a tuple": lambda x: Burn(*textures(), offset=(x, 0.1))(**SOFT),
    "a tuple in a call": lambda x: functional.burn(*textures(), 0.3, offset=(x, 2 * x), **SOFT),
    "a camera": lambda x: Web(*textures(), camera=Camera((x, 1.0, -10.0)))(2.0, **SOFT),
    "a camera in a call": lambda x: Web(*textures())(2.0, camera=Camera(rotation=[0, x, 0], fov=60 + x), **SOFT),
    "a list of times": lambda x: Web(*textures())([2 + x, 3.0], **SOFT),
    "a background": lambda x: Burn(*textures(), percent=0.5).mse(0, torch.zeros(3, 9, 11), (x, 0.0, 0.0)),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("leaf", [True, False])
def test_a_networks_output_gets_its_gradient(way, leaf):
    x = torch.tensor(0.3137, dtype=torch.float64, requires_grad=True)
    (gradient,) = torch.autograd.grad(WAYS[way](x if leaf else x * 1).square().sum(), x)
    ahead, behind = (WAYS[way]((x + step).detach().requires_grad_()).square().sum() for step in (1e-4, -1e-4))
    assert gradient != 0 and gradient.item() == pytest.approx((ahead - behind).item() / 2e-4, rel=0.02)


@pytest.mark.parametrize(
    "values", [lambda x: {"offset": (x, 0.1)}, lambda x: {"percent": Curve([0, 3], [x, 0.7])}], ids=["tuple", "curve"]
)
def test_a_module_follows_the_callers_leaf_from_step_to_step(values):
    x = torch.tensor(0.3, requires_grad=True)
    effect, optimizer = Burn(*textures(), **values(x)), torch.optim.SGD([x], 1e-3)
    for _ in range(3):
        effect(TIMES, **SOFT).sum().backward()
        optimizer.step()
    assert x != 0.3 and any(parameter is x for parameter in effect.parameters())
    torch.testing.assert_close(effect(TIMES, **SOFT), Burn(*textures(), **values(x.item()))(TIMES, **SOFT))


@pytest.mark.parametrize("make", [lambda x: x, lambda x: Curve([0, 3], [x, 0.7])], ids=["number", "curve"])
def test_an_earlier_optimizer_moves_what_is_set(make):
    effect = Burn(*textures(), percent=make(0.2))
    optimizer = torch.optim.SGD(effect.parameters(), 1e-3)
    before = effect.set(percent=make(0.5))(TIMES, **SOFT)
    torch.testing.assert_close(before, Burn(*textures(), percent=make(0.5))(TIMES, **SOFT))
    before.sum().backward()
    optimizer.step()
    assert effect(TIMES, **SOFT).sum() < before.sum()


def test_a_parameter_comes_back_after_a_loan_or_a_fix():
    effect = Burn()
    held = effect.percent
    assert effect.set(percent=torch.ones((), requires_grad=True) * 0.1).set(percent=0.4).percent is held
    assert effect.fix("percent").free("percent").percent is held and held.item() == pytest.approx(0.4)


@pytest.mark.parametrize("part", ["uv", "faces"])
def test_editing_a_mesh_before_backward_raises(part):
    effect = EFFECTS["web"](*textures())
    with kernels_run():
        frames = effect(TIMES, backend="fused", **SOFT)
    expected = torch.autograd.grad(frames.sum(), effect.k1, retain_graph=True)
    getattr(effect.mesh, part).zero_()
    try:
        assert torch.autograd.grad(frames.sum(), effect.k1) == expected
    except RuntimeError as error:
        assert "modified by an inplace operation" in str(error)


LOSSES = {
    "absolute": lambda drawn, wanted: abs(drawn - wanted),
    "huber": lambda drawn, wanted: F.huber_loss(drawn, wanted, reduction="none", delta=0.2),
    "cauchy": lambda drawn, wanted: torch.log1p((drawn - wanted).square() / 0.09),
}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("name", ["burn", "web"])
def test_any_pointwise_loss_is_fused(name, loss):
    effect, function = EFFECTS[name](*textures()), LOSSES[loss]
    target, weight = torch.rand(3, 3, 9, 11), torch.rand(1, 9, 11)
    expected = (function(difffx.over(effect(TIMES, **SOFT), (0.2, 0.3, 0.4)), target) * weight).mean()

    def step(effect, backend):
        return effect.loss(function, TIMES, target, (0.2, 0.3, 0.4), weight=weight, backend=backend, **SOFT)

    torch.testing.assert_close(step(effect, "portable"), expected)
    assert_fused_is_portable(effect, step)


def test_a_loss_follows_its_closure_and_need_not_be_traceable():
    effect, target = EFFECTS["burn"](*textures()), torch.rand(3, 4, 9, 11)
    frames, scale = effect(TIMES, **SOFT), torch.tensor(2.0, requires_grad=True)
    for function in [*(lambda a, b, k=k: abs(a - b) * k for k in (2.0, 3.0)), lambda a, b: torch.erf(a - b) * scale]:
        loss = effect.loss(function, TIMES, target, backend="fused", **SOFT)
        torch.testing.assert_close(loss, function(frames, target).mean())
    assert torch.autograd.grad(loss, scale)[0] != 0


class Stripes(difffx.Effect):
    shift = Param(0.013, 0, 1)

    @staticmethod
    def fragment(pixel, p, soft):
        along = soft.frac(4 * pixel.uv.x + p.shift)
        cells = soft.floor(4 * pixel.uv.x + p.shift)
        return Vec(along, soft.less(along, 0.3), (torch.sin(cells * 12.9898) * 43758.5453) % 1)


@pytest.mark.parametrize("straight_through", [False, True])
def test_moving_stripes_have_the_gradient_of_their_mean(straight_through):
    effect = Stripes(size=(1, 1500), straight_through=straight_through)
    means = effect(shift=effect.shift + 0.5)[:3].mean((1, 2))
    gradients = [torch.autograd.grad(mean, effect.shift, retain_graph=True)[0].item() for mean in means]
    exact = effect(softness=0, shift=0.5)[2, 0]
    assert gradients == pytest.approx([0, 0, (exact[-1] - exact[0]).item() / 4], abs=0.01)


@pytest.mark.parametrize("function", ["floor", "frac", "round", "sign"])
@pytest.mark.parametrize("softness", [0.01, 0.3])
def test_a_relaxed_jump_is_smooth_and_an_exact_one_is_hlsls(function, softness):
    x = torch.linspace(-2.25, 1.75, 4001, dtype=torch.float64, requires_grad=True)
    exact = getattr(difffx.Soft(0), function)(x)
    assert torch.equal(exact, x % 1 if function == "frac" else getattr(torch, function)(x))
    relaxed = getattr(difffx.Soft(softness), function)(x)
    (slopes,) = torch.autograd.grad(relaxed.sum(), x)
    torch.testing.assert_close(torch.cumulative_trapezoid(slopes, x), relaxed[1:] - relaxed[0], atol=2e-3, rtol=0)
    assert (relaxed[-1] - relaxed[0]).item() == pytest.approx((exact[-1] - exact[0]).item(), abs=0.01)


def test_smoothstep_with_its_edges_reversed_falls():
    x = torch.tensor([0.1, 0.35, 0.5, 0.9])
    for soft in difffx.Soft(0), difffx.Soft(0.01):
        torch.testing.assert_close(soft.smoothstep(0.8, 0.2, x), 1 - soft.smoothstep(0.2, 0.8, x))
    assert difffx.Soft(0).smoothstep(0.8, 0.2, x).tolist() == pytest.approx([1, 0.84375, 0.5, 0])
    hard, past_zero = (functional.dissolve(None, clouds(0), 0.5, feather=width) for width in (0.0, -0.1))
    assert torch.equal(hard, past_zero)


@pytest.mark.parametrize("name", ["dissolve", "steady-web", "zoomed"])
def test_a_stored_result_trains_on_without_its_class(name):
    effect = difffx.load_result(STORED / name).effect
    trained = {"dissolve": "feather", "steady-web": "threshold", "zoomed": "cut"}[name]
    effect.free(trained)(1.0, size=(32, 32), softness=0.05)[3].sum().backward()
    assert getattr(effect, trained).grad < 0


def test_a_stored_effect_has_its_classs_gradients(tmp_path):
    effect = EFFECTS["shield"](*textures())
    difffx.Result(effect, [0], [1.0], (0, 0, 9, 9), None, "good").save(tmp_path)
    gradients = [
        torch.autograd.grad(twin(TIMES, **SOFT).square().sum(), list(twin.parameters()))
        for twin in (effect, difffx.load_result(tmp_path).effect)
    ]
    assert all(map(torch.equal, *(sorted(each, key=lambda g: g.sum()) for each in gradients)))


@pytest.mark.parametrize(
    "fitted",
    [
        {"percent": Curve([0, 1, 2, 3], [0.1, 0.6, 0.3, 0.8], monotone="increasing")},
        {"percent": Curve.from_keys([Key(0, 0.1, 0, 1, None, 0.7), Key(1, 0.4, 0, math.inf), Key(2, 0.9)])},
        {"percent": 0.4, "noise_tiling": (2, 3), "offset": (Curve([0, 3], [0, 1]), 0.2)},
        {"percent": 0.4, "mesh": difffx.sphere(), "scale": Curve([0, 3], [[5, 9]] * 3)},
    ],
)
@pytest.mark.parametrize("fresh", [{}, {"percent": Curve([0, 1], [0, 1]), "noise_tiling": (5, 5)}])
def test_a_state_dict_loads_into_any_fresh_effect(fitted, fresh):
    effect, twin = Burn(*textures(), **fitted), Burn(**copy.deepcopy(fresh))
    twin.load_state_dict(effect.state_dict())
    assert torch.equal(twin(TIMES, **SOFT), effect(TIMES, **SOFT)) and twin.is_free("percent")


class Zoomed(difffx.Effect):
    """In 0.1.0, its `scale` and `offset` also moved the mesh and the textures."""

    scale, offset, cut = Param((1.0, 1.0, 1.0), 0, 9), Param((0.0, 0.0), -1, 1), Param(0.0, 0, 1)

    @staticmethod
    def fragment(pixel, p, soft):
        return difffx.discard(pixel.main.rgb * p.scale * 0.15 + p.offset.x, soft.less(pixel.noise.r, p.cut))


def test_checkpoints_of_the_first_release_open_whole():
    """These files are never regenerated: they stand for what users have stored."""
    states, expected = (torch.load(STORED / "checkpoints" / f"{name}.pt") for name in ("state-dicts", "expected"))
    effects = list(torch.load(STORED / "checkpoints" / "modules.pt", weights_only=False).items())
    for name, kind in {"burn": Burn, "dissolve": difffx.Dissolve, "web": Web, "zoomed": Zoomed}.items():
        effects.append((name, kind()))
        effects[-1][1].load_state_dict(states[name])
    for name, effect in effects:
        drawn = effect([0.5, 1.0, 2.5], size=(16, 16), softness=0)
        torch.testing.assert_close(drawn, expected[name].float(), atol=1e-3, rtol=0)


@pytest.mark.parametrize("kind", [None, Zoomed])
def test_a_format_1_effect_that_shared_its_names_draws_as_it_did(kind):
    expected = difffx.load_image(STORED / "zoomed" / "expected.png")[:3]
    assert (difffx.load_result(STORED / "zoomed", kind).render()[0].clamp(0, 1) - expected).abs().max() < 1 / 255


@pytest.mark.parametrize(("dtype", "device"), [(torch.float64, "cpu"), (torch.float16, "cpu"), (torch.float32, "meta")])
def test_fits_and_the_dataset_ignore_the_defaults(dtype, device, tmp_path):
    def work():
        item = difffx.RandomEffects(Burn, 3, size=(24, 24))[1]
        clip = difffx.Clip.from_frames(item["frames"], times=item["times"], premultiplied=True)
        difffx.fit(Burn(item["main"][0], item["noise"][0]), clip).save(tmp_path)
        result = difffx.load_result(tmp_path)
        result.export(tmp_path / "A.unitypackage")
        return item["frames"], result.render()

    expected = work()
    torch.set_default_dtype(dtype)
    try:
        with torch.device(device):
            found = work()
    finally:
        torch.set_default_dtype(torch.float32)
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("moved", ["main", "noise", "percent", "time", "target", "weight", "background", "softness"])
def test_cpu_inputs_join_any_one_that_is_on_a_device(moved):
    given = dict(zip(("main", "noise"), textures()), percent=torch.tensor(0.3), time=torch.tensor(TIMES))
    given |= {"target": torch.rand(3, 9, 11), "weight": torch.rand(1, 9, 11), "background": torch.rand(3)}
    given |= {"softness": torch.tensor(0.1)}
    given[moved] = given[moved].to("meta")
    assert functional.mse(Burn, **given, band=Curve([0, 3], [1, 2]), offset=(torch.tensor(0.1), 0)).is_meta
