"""Imported shaders of our own writing, beside drawings that owe nothing to difffx."""

import shutil

import numpy as np
import pytest
import torch
from imports import IRIS, SHADERS, noises, written

import difffx
from reference import foreign, godot
from reference.opengl import GlslTexture

SIZE, TIME = (72, 96), 1.3
STAGE = {"scale": (3.0, 2.5, 3.0), "rotation": (20.0, 30.0, 0.0), "camera_position": (0.5, 0.3, -4.0)}


def drawn(effect, **keywords):
    with torch.no_grad():
        return effect(TIME, size=SIZE, softness=0, background=foreign.BACKGROUND, **keywords).clamp_max(1).numpy()


def assert_alike(ours, theirs, share=0.001):
    __tracebackhide__ = True
    assert theirs.std((1, 2)).max() > 0.03
    differing = float((np.abs(ours - theirs).max(0) > 3 / 255).mean())
    assert differing <= share


def for_opengl(effect):
    textures = effect.declared_textures
    return {name: GlslTexture(x.numpy(), textures[name].wrap or "repeat") for name, x in effect.textures().items()}


IRIS_DEFAULTS = {"centre": (0.4, 0.55), "rim": 0.1, "swirl": 0.1, "taps": 3, "rim_colour": (1, 0.6, 0.1), "opening": 1}


@pytest.mark.parametrize("backend", ["portable", "fused"])
@pytest.mark.parametrize(
    ("name", "given", "defaults"),
    [("language.glsl", {}, {}), (IRIS, {"progress": 0.37}, IRIS_DEFAULTS), ("plain.frag", {}, {})],
)
def test_glsl_on_opengl(gl, name, given, defaults, backend):
    kind = difffx.load_shader(SHADERS / name)
    effect = kind(textures=noises(kind), values=given, backend=backend)
    text = (SHADERS / name).read_text()
    assert effect.mesh is None
    assert_alike(drawn(effect), foreign.draw_glsl(gl, text, for_opengl(effect), given | defaults, TIME, SIZE))


SCORCH = {"_Amount": 0.45, "_Width": 0.12, "_Glow": (2, 0.7, 0.1, 0.8), "_Drift": (0.1, -0.05)}
BULGE = {"_Height": 0.4, "_Swell": 0.15, "_Rim": (0.2, 0.7, 1, 1)}


@pytest.mark.parametrize("backend", ["portable", "fused"])
@pytest.mark.parametrize(("name", "values", "stage"), [("Scorch", SCORCH, None), ("Bulge", BULGE, STAGE)])
def test_shaderlab_through_glslang(gl, name, values, stage, backend):
    kind = difffx.load_shader(SHADERS / f"{name}.shader")
    effect, main = kind(textures=noises(kind), **stage or {}), next(iter(kind.declared_textures))
    assert (effect.mesh is None) == (stage is None)
    text, placed = (SHADERS / f"{name}.shader").read_text(), {f"{main}_ST": (2, 1.5, 0.1, 0.2)}
    expected = foreign.draw_shaderlab(gl, text, for_opengl(effect), values | placed, TIME, SIZE, stage)
    assert_alike(drawn(effect, backend=backend, **{f"{main}_tiling": (2, 1.5), f"{main}_offset": (0.1, 0.2)}), expected)


PROGRAM = """Shader "T" {{ Properties {{ _MainTex ("", 2D) = "white" {{}} }} SubShader {{ Pass {{ {commands}
CGPROGRAM
#pragma vertex vert
#pragma fragment frag
sampler2D _MainTex;
struct Between {{ float4 place : SV_POSITION; float2 uv : TEXCOORD0; }};
Between vert(appdata_base v) {{ Between b = {{ UnityObjectToClipPos(v.vertex), v.texcoord.xy }}; return b; }}
float4 frag(Between b) : SV_Target {{ return tex2D(_MainTex, b.uv) * 1.2; }}
ENDCG }} }} }}"""


@pytest.mark.parametrize(
    "factors",
    ["One One", "SrcAlpha One", "One OneMinusSrcAlpha", "DstColor Zero", "DstColor SrcColor", "Zero OneMinusSrcColor"],
)
def test_blending(gl, tmp_path, factors):
    text = PROGRAM.format(commands=f"Blend {factors}")
    kind = difffx.load_shader(written(tmp_path / "T.shader", text))
    effect = kind(textures=noises(kind))
    assert_alike(drawn(effect), foreign.draw_shaderlab(gl, text, for_opengl(effect), {}, TIME, SIZE))


SURFACE = """Shader "T" { Properties { _MainTex ("", 2D) = "white" {} _Cut ("", Float) = 0.4 } SubShader {
CGPROGRAM
#pragma surface surf Lambert vertex:swell alphatest:_Cut
sampler2D _MainTex;
struct Input { float2 uv_MainTex; float3 viewDir; float3 worldPos; float height; };
void swell(inout appdata_full v, out Input o) {
    UNITY_INITIALIZE_OUTPUT(Input, o);
    o.height = v.vertex.y;
    v.vertex.xyz += 0.1 * v.normal * sin(9 * v.vertex.y);
}
void surf(Input IN, inout SurfaceOutput o) {
    float4 texel = tex2D(_MainTex, IN.uv_MainTex);
    o.Albedo = texel;
    o.Alpha = texel.a;
    o.Emission = float3(0.3 * (1 - dot(IN.viewDir, o.Normal)), 0.05 * IN.worldPos.x, 0.3 * IN.height);
}
ENDCG } }"""
BY_HAND = """CGPROGRAM
#pragma vertex vert
#pragma fragment frag
sampler2D _MainTex;
struct Between { float4 place : SV_POSITION; float3 uv : TEXCOORD0; float3 n : TEXCOORD1; float3 world : TEXCOORD2; };
Between vert(appdata_base v) {
    float3 p = v.vertex.xyz + 0.1 * v.normal * sin(9 * v.vertex.y);
    float3 uv = float3(v.texcoord.xy, v.vertex.y);
    Between b = { UnityObjectToClipPos(p), uv, UnityObjectToWorldNormal(v.normal), TransformObjectToWorld(p) };
    return b;
}
float4 frag(Between b) : SV_Target {
    float4 texel = tex2D(_MainTex, b.uv.xy);
    clip(texel.a - 0.4);
    float3 n = normalize(b.n), view = normalize(_WorldSpaceCameraPos - b.world);
    float3 light = float3(0.9, 0.8, 0.5) * max(dot(n, normalize(float3(1, 1, -1))), 0) + 0.1;
    return float4(texel.rgb * light + float3(0.3 * (1 - dot(view, n)), 0.05 * b.world.x, 0.3 * b.uv.z), 1);
}
ENDCG"""


def test_a_surface_shader_is_what_unity_would_generate(gl, tmp_path):
    kind = difffx.load_shader(written(tmp_path / "T.shader", SURFACE))
    light = {"light_direction": (1.0, 1.0, -1.0), "light_colour": (0.9, 0.8, 0.5), "ambient": (0.1, 0.1, 0.1)}
    effect = kind(textures=noises(kind), **STAGE, **light)
    assert_alike(drawn(effect), foreign.draw_shaderlab(gl, BY_HAND, for_opengl(effect), {}, TIME, SIZE, STAGE))
    assert not any(map(effect.is_free, light)) and not kind.origin.left_out


@pytest.mark.skipif(not godot.is_installed(), reason="godot3 is not installed")
def test_godot_shaders_in_godot(tmp_path):
    on_sphere = {"camera": (0.3, 0.2, 4.0), "scale": (3.0, 3.0, 3.0)}
    effects, jobs = [], []
    for name in ("wipe", "ripple", "peel"):
        kind = difffx.load_shader(shutil.copy(SHADERS / f"{name}.shader", tmp_path))
        images = noises(kind, SIZE)
        for texture, image in images.items():
            difffx.save_image(tmp_path / f"{name}_{texture}.png", image)
        stage = {"camera_position": (0.3, 0.2, -4.0), "scale": (3.0, 3.0, 3.0)} if name == "peel" else {}
        effects.append(kind(textures=images, **stage))
        # Godot 3 decodes a colour that a material sets, but not a default.
        values = {"tint": kind.declared["tint"].default} if stage else {}
        files = {texture: f"{name}_{texture}.png" for texture in images}
        jobs.append(
            {"size": SIZE, "shader": f"{name}.shader", "values": values, "textures": files}
            | (on_sphere if stage else {})
        )
    for effect, theirs in zip(effects, godot.draw(tmp_path, jobs), strict=True):
        # The engine filters bytes in 8 bits, which moves a few pixels of each threshold.
        assert_alike(drawn(effect), theirs, share=0.01)


@pytest.mark.parametrize("backend", ["portable", "fused"])
def test_the_published_shaders_draw_what_the_built_ins_do(shared, backend):
    for name, built_in, times in ("burn", difffx.Burn, 0.0), ("web", difffx.Web, (0.7, 2.1, 3.9)):
        kind = difffx.load_shader(shared / "shaders" / f"{name}.shader")
        main, noise = (difffx.load_image(shared / "clips" / "web" / f"{role}.png") for role in ("main", "noise"))
        main, noise = (main, noise) if name == "web" else noises(kind).values()
        values = {"percent": torch.linspace(0, 1, 9)} if name == "burn" else {"k1": 0.2, "k2": 0.3, "b1": 2.0}
        ours = kind(main, noise, **{f"_{key.title()}": value for key, value in values.items()})
        options = {"softness": 0, "backend": backend, "size": (96, 96)}
        apart = (ours(times, **options) - built_in(main, noise, **values)(times, **options)).abs().amax(-3)
        assert (apart > 3 / 255).float().mean() <= (2e-4 if name == "web" else 0)
