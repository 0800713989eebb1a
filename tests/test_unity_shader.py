"""Exported shaders, compiled and drawn from the exported files alone, against difffx's exact render."""

import json
import re

import pytest
import torch
import unity_player
from exported import (
    FLAT_TOLERANCE,
    MESH_TOLERANCE,
    SIZE,
    TIMES,
    WEB_TIMES,
    Sampler,
    burn,
    burning_ring,
    dissolve,
    eight_bit,
    rising,
    scene_of,
    share_apart,
    start_of,
    web,
)
from outcomes import textures_of
from shaders import KitchenSink, coloured_sphere, fire_textures

from difffx import (
    Burn,
    Curve,
    Dissolve,
    Effect,
    InputError,
    State,
    Web,
    over,
    sphere,
)
from difffx.engines.exporting import export
from difffx.storage.shaders import shader_record, stored_effect
from examples.fire import Fire
from examples.hologram import Hologram
from examples.shield import Shield
from examples.steady_web import SteadyWeb
from reference.cases import burn_case, dissolve_case


def share_wrong(effect, folder, space, times=TIMES, pipeline=None, **options):
    """The share of drawn pixels that are over 3/255 out, as the screen shows them."""
    start = start_of(export(effect, folder, times=times, size=SIZE, **options), times)
    setting = {"space": space, "scene": scene_of(effect), "pipeline": pipeline}
    played = unity_player.play(folder, [t - start for t in times], SIZE, **setting)
    with torch.no_grad():
        exact = over(effect(times, size=SIZE, softness=0), None, linear=effect.options.linear)
    return share_apart(exact, over(torch.from_numpy(played), None, linear=space == "linear"))


@pytest.mark.parametrize("space", ["gamma", "linear"])
@pytest.mark.parametrize("linear", [False, True], ids=["gamma_fit", "linear_fit"])
class TestInEitherKindOfProject:
    """Each pixel's own colour and alpha are the same in both; only their blending with what is behind is not."""

    @pytest.mark.slow(but=["gamma_fit-gamma", "linear_fit-gamma", "gamma_fit-linear"])
    def test_burn(self, tmp_path, linear, space):
        assert share_wrong(burn(linear=linear), tmp_path, space) <= FLAT_TOLERANCE

    @pytest.mark.slow(but=["linear_fit-linear"])
    def test_dissolve(self, tmp_path, linear, space):
        effect = dissolve(linear=linear, feather=0.05 * linear, sweep=0.4, radial=float(linear))
        assert share_wrong(effect, tmp_path, space) <= FLAT_TOLERANCE

    @pytest.mark.slow(but=["gamma_fit-gamma"])
    def test_web(self, tmp_path, linear, space):
        assert share_wrong(web(linear=linear), tmp_path, space, WEB_TIMES) <= MESH_TOLERANCE


def test_example_with_a_fragment_function(tmp_path):
    effect = Hologram(*eight_bit(burn_case(5)), height=rising(), tint=(0.2, 0.6, 0.9))
    assert share_wrong(effect, tmp_path, "gamma") <= FLAT_TOLERANCE


def test_example_with_a_vertex_function_and_two_curves(tmp_path):
    effect = web(SteadyWeb, threshold=Curve([0, 5], [0.6, 0.75]))
    assert share_wrong(effect, tmp_path, "gamma", WEB_TIMES) <= MESH_TOLERANCE


def test_blended_effect_on_the_exported_obj(tmp_path):
    effect = burn(mesh=sphere(), scale=(7, 6, 7), rotation=(20, 50, 0), position=(0, 1, 0))
    assert share_wrong(effect, tmp_path, "gamma") <= MESH_TOLERANCE


@pytest.mark.parametrize("pipeline", [None, "UniversalPipeline"])
def test_a_blended_mesh_hides_its_far_side(tmp_path, pipeline):
    assert share_wrong(burning_ring(), tmp_path, "gamma", pipeline=pipeline) <= MESH_TOLERANCE


@pytest.mark.parametrize("options", [{"wrap": "mirror"}, {"wrap": "clamp"}, {"mipmaps": True}], ids=str)
@pytest.mark.slow(but=["{'wrap': 'mirror'}"])
def test_sampling_options_and_renamed_properties(tmp_path, options):
    main, noise = torch.randint(256, (2, 3, 64, 64), generator=torch.Generator().manual_seed(0)) / 255
    tiling = (5.9375, 4.6875) if "mipmaps" in options else (2.2, 1.7)  # exactly two texels to a pixel
    effect = Burn(main, noise, percent=rising(), tiling=tiling, offset=(-0.4, -0.3), **options)
    renames = {"_Percent": "rgb", "noise": "_Mask", "_MainTex": "_BaseMap"}
    assert share_wrong(effect, tmp_path, "gamma", properties=renames) <= FLAT_TOLERANCE


@pytest.mark.parametrize("linear", [False, True])
def test_recovered_mask_keeps_its_precision(tmp_path, linear):
    # It spans five 8-bit levels, so rounding it to them would move every edge.
    mask = 0.5 + 0.02 * textures_of(burn_case(2))[1][:1]
    ends = [0.214, 0.2333] if linear else [0.5, 0.52]
    effect = Burn(
        eight_bit(burn_case(2))[0], (mask * 65535).round() / 65535, percent=Curve([0, 1.6], ends), linear=linear
    )
    assert share_wrong(effect, tmp_path, "gamma") <= FLAT_TOLERANCE


def test_every_operation(tmp_path):
    assert share_wrong(Sampler(*eight_bit(dissolve_case(1)), tiling=(2, 1)), tmp_path, "gamma") <= FLAT_TOLERANCE


@pytest.mark.parametrize(("linear", "space"), [(False, "gamma"), (True, "gamma"), (True, "linear")])
@pytest.mark.slow(but=["False-gamma"])
def test_fire(tmp_path, linear, space):
    assert share_wrong(Fire(textures=fire_textures(), linear=linear), tmp_path, space) <= FLAT_TOLERANCE


def test_shield(tmp_path):
    pose = {"scale": (7, 6, 8), "rotation": (20, 50, 0), "position": (0.3, 1, 0)}
    effect = Shield(*eight_bit(burn_case(2)), height=Curve([0, 1.6], [0, 4]), **pose)
    assert share_wrong(effect, tmp_path, "gamma") <= MESH_TOLERANCE


@pytest.mark.parametrize("blend", [False, "multiplied", "premultiplied"])
@pytest.mark.slow(but=["False", "multiplied"])
def test_all_that_a_shader_can_see_with_curves_of_vectors(tmp_path, blend):
    kind = type("Blended", (KitchenSink,), {"state": State(blend, "off" if not blend else "back", not blend)})
    moving = {"tint": (Curve([0, 2], [0.2, 1]), 0.5, 0.9), "cells_offset": Curve([0, 2], [[0, 0.4], [0.1, -0.3]])}
    swell = 0.01 if blend else 0.08  # an engine does not sort triangles, so a blended shape must stay convex
    effect = kind(textures=KitchenSink.images(), mesh=coloured_sphere(), scale=(8, 7, 8), swell=swell, **moving)
    assert share_wrong(effect, tmp_path, "gamma") <= MESH_TOLERANCE


def body(effect, folder, function="Shade"):
    export(effect, folder, times=[0, 1], name="X")
    found = re.search(rf"{function}\(float.*?{{\n(.*?)\n *}}", (folder / "X.shader").read_text(), re.DOTALL)[1]
    return [line.strip() for line in found.splitlines()]


def test_shaders_read_as_their_definitions_do(tmp_path):
    assert body(Burn(), tmp_path) == [
        "float4 c = tex2D(_MainTex, uv * _MainTex_ST.xy + _MainTex_ST.zw);",
        "float4 n = tex2D(_CrossTex, uv * _CrossTex_ST.xy + _CrossTex_ST.zw);",
        "bool remains = n.r > _Percent;",
        "bool charred = n.r <= _Band * _Percent;",
        "float3 rgb = c.rgb * (charred ? n.rgb : 1.0);",
        "float alpha = c.a * (charred ? 1.0 - _Fade * _Percent : 1.0);",
        "return float4(rgb, remains ? alpha : 0.0);",
    ]
    assert "if (worn) discard;" in body(Web(), tmp_path)
    assert "float jitter = _K2 * sin(_EffectTime * _K1 * x * z + _B1);" in body(Web(), tmp_path, "Move")
    assert body(Dissolve(), tmp_path)[-3:] == [
        "float3 rgb = saturate(c.rgb * (1.0 - edge.a) + edge.rgb);",
        "float value_1 = max(_Feather, 0.0);",
        "return float4(rgb, c.a * Ramp(0.0, value_1, depth));",
    ]


def stored(kind, edit=str):
    """The effect as it comes back from JSON."""
    return stored_effect(kind.__name__, json.loads(edit(json.dumps(shader_record(kind)))))


@pytest.mark.parametrize("kind", [SteadyWeb, Hologram, Fire, Shield, KitchenSink])
def test_stored_effect_exports_the_same_files(tmp_path, kind):
    export(kind(), tmp_path / "a.unitypackage", times=TIMES, name="X")
    export(stored(kind)(), tmp_path / "b.unitypackage", times=TIMES, name="X")
    assert (tmp_path / "a.unitypackage").read_bytes() == (tmp_path / "b.unitypackage").read_bytes()


def test_names_in_a_stored_program_are_not_trusted(tmp_path):
    odd_local = stored(Hologram, lambda text: text.replace('"built"', '"x; } ENDCG"'))
    assert not any("ENDCG" in line for line in body(odd_local(), tmp_path))
    with pytest.raises(InputError, match="not a known operation"):
        body(stored(Hologram, lambda text: text.replace('"value", "speed"', '"value", "x;"'))(), tmp_path)


def test_operation_without_a_form_is_named(tmp_path):
    class Odd(Effect):
        @staticmethod
        def fragment(pixel, p, soft):
            return torch.erfinv(pixel.main)

    with pytest.raises(InputError, match="erfinv"):
        export(Odd(), tmp_path / "out", times=TIMES)
    assert not any(tmp_path.iterdir())
