"""What imported code means where no other compiler here can say, and what is refused."""

import codecs
import copy
import re

import pytest
import torch
from imports import IRIS, SHADERS, colour_of, shaderlab, shadertoy, unity, written

import difffx
from difffx import InputError


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("float2x2 m = { 1, 2, 3, 4 }; x = (m * m)._m01 + mul(m, m)._21;", 4 + 15),
        ("float2x3 m = { 1, 2, 3, 4, 5, 6 }; x = mul(float2(1, 2), m).z + mul(m, float3(1, 0, 1)).y;", 15 + 10),
        ("x = 10 + fmod(-5.5, 2) + -7 % 3 + -7 / 2 + (int)-2.7;", 10 - 1.5 - 1 - 3 - 2),
        ("float3 v = float4(1, 2, 3, 4); x = v; x += (v + float2(5, 5)).y + dot(v, 1.xxx);", 1 + 7 + 6),
        ("for (int k = 0; k < 3; k++) {} x = k + 010 + 0x10 + 1e1 + .5h;", 3 + 8 + 16 + 10 + 0.5),
        ("x = (true ? 1 : 0.5) / 2 + (uv.x > 0 && ++x > 0) + (uv.x < 0 && ++x > 0);", 1.5),
        ("float a[3] = { 1, 2, 3 }; a[(int)(uv.x * 3)] += 10; x = a[1] + a[2];", 15),
        ("float s, c; sincos(0, s, c); x = modf(3.25, s) + s + c + all(float2(1, 0)) + any(float2(1, 0));", 5.25),
        ("x = pow(uv.x - 1, 2) + sqrt(-uv.x) + pow(-uv.x, 0.5) + saturate(1 / (uv.x - uv.y)) + exp2(3);", 9.25),
        ("x = _Time + _Time.w + _ScreenParams.x + round(2.5) + (6 >> 1) + (5 ^ 1);", 0.1 + 6 + 1 + 2 + 3 + 4),
    ],
)
def test_hlsl(tmp_path, code, expected):
    kind = unity(tmp_path, f"float x = 0; {code} return x / 100;")
    assert colour_of(kind, 2.0)[0] * 100 == pytest.approx(expected, abs=1e-4)


def test_properties_keep_their_names_defaults_and_ranges(tmp_path):
    properties = """_A ("", Range(0.2, 3)) = 1  _B ("", Float) = -2  _C ("", Float) = 0  _N ("", Int) = 3
        _Tint ("", Color) = (0.1, 0.2, 0.3)  _V ("", Vector) = (1, -3, 0, 0)  __deepcopy__ ("", Float) = 1
        [NoScaleOffset] _Flow ("", 2D) = "bump" { }  _Sky ("", Cube) = "" {}"""
    uniforms = "float _A, _B, _C, _N, _Global; float4 _Tint, _V; sampler2D _Flow; samplerCUBE _Sky;"
    kind = unity(
        tmp_path, "return (_A + _B + _C + _N + _Global) * _Tint * _V * tex2D(_Flow, uv);", uniforms, properties
    )
    found = {name: (p.default, p.low, p.high, p.free) for name, p in kind.own_params.items()}
    assert found == {
        "_A": (1, 0.2, 3, True),
        "_B": (-2, -8, 0, True),
        "_C": (0, -1, 1, True),
        "_N": (3, 0, 12, False),
        "_Tint": ((0.1, 0.2, 0.3, 1), 0, 1, True),
        "_V": ((1, -3, 0, 0), -6, 6, True),
        "__deepcopy__": (1, 0, 4, False),
        "_Global": (0, -1, 1, True),
    }
    assert kind.declared_textures == {"_Flow": difffx.Texture(default=(0.5, 0.5, 1), srgb=False)}
    assert colour_of(kind)[0] == pytest.approx(0.1) and copy.deepcopy(kind()).values()["__deepcopy__"] == 1
    assert colour_of(kind, linear=True)[0] == pytest.approx(0.01002, abs=1e-5), "a Linear project decodes a Color"
    with pytest.raises(InputError, match="no property _D; it has _A"):
        unity(tmp_path, "return 1;", properties=properties, values={"_D": 1})


def test_a_float_that_the_code_takes_for_an_integer_is_one(tmp_path):
    kind = unity(tmp_path, "return _Count / 2 * 0.1 + _M._11;", "int _Count; float2x2 _M;", '_Count ("", Float) = 5')
    assert kind()(size=(1, 1))[0].item() == pytest.approx(0.2) and not list(kind().parameters())
    with pytest.raises(InputError, match=r"_Count takes 1 number\(s\), not 2"):
        difffx.load_shader(tmp_path / "T.shader", values={"_Count": (1, 2)})


def test_keywords(tmp_path):
    properties = '[Toggle] _Red ("", Float) = 1 [KeywordEnum(Low, High)] _Green ("", Float) = 1'
    pragmas = ["shader_feature _RED_ON", "multi_compile _GREEN_LOW _GREEN_HIGH", "multi_compile_local __ BLUE"]
    above = "\n".join(f"#pragma {line}" for line in pragmas) + "\n// #pragma multi_compile BLUE"
    body = "float4 c = 0;\n" + "".join(
        f"#if defined({word})\nc[{index}] = 1;\n#endif\n"
        for index, word in enumerate(("_RED_ON", "_GREEN_HIGH", "BLUE"))
    )
    parts = (tmp_path, f"{body} return c;", above, properties)
    assert colour_of(unity(*parts)) == [1, 1, 0]
    assert colour_of(unity(*parts, values={"_Red": 0, "_Green": 0}, keywords=["BLUE"])) == [0, 0, 1]
    with pytest.raises(InputError, match="no keyword BLEU; it has BLUE"):
        unity(*parts, keywords=["BLEU"])
    with pytest.raises(InputError, match=r"_Red sets .* fixed when the shader is loaded"):
        unity(*parts)(_Red=0.0)


def test_the_colour_space(tmp_path):
    file = written(tmp_path / "T.shader", shaderlab("#ifdef UNITY_COLORSPACE_GAMMA\nreturn 1;\n#endif\nreturn 0;"))
    gamma, linear = (difffx.load_shader(file, linear=linear) for linear in (False, True))
    assert (colour_of(gamma)[0], colour_of(linear)[0]) == (1, 0) and "Linear project" in gamma.origin.left_out[0]


def test_state(tmp_path):
    properties = '_Src ("", Float) = 5 _Dst ("", Float) = 1 _Side ("", Float) = 1'
    kind = unity(
        tmp_path, "return 1;", properties=properties, commands="Blend [_Src] [_Dst], One One Cull [_Side] zwrite off"
    )
    assert kind.state == difffx.State("additive", "front", depth_write=False) and not kind.own_params
    assert unity(tmp_path, "return 1;").state == difffx.OPAQUE


def test_passes(tmp_path):
    def one(commands, colour):
        return re.search(r"Pass \{.*ENDCG \}", shaderlab(f"return float4({colour}, 1);", commands=commands), re.DOTALL)[
            0
        ]

    passes = [
        one("ColorMask 0", "1, 1, 1"),
        one('Name "Hull" Cull Front', "1, 0, 0"),
        one("", "0, 1, 0"),
        one('Tags { "LightMode" = "ShadowCaster" }', "0, 0, 1"),
    ]
    file = written(tmp_path / "T.shader", f'Shader "T" {{ SubShader {{ GrabPass {{ }} {" ".join(passes)} }} }}')
    kind = difffx.load_shader(file)
    assert colour_of(kind) == [0, 1, 0]
    assert kind.origin.left_out == ["pass 1 Hull, at line 8, which draws too: --pass picks one"]
    assert [colour_of(difffx.load_shader(file, pass_=asked)) for asked in (1, "hull")] == [[1, 0, 0]] * 2
    with pytest.raises(InputError, match="no pass 4; they are numbered from 0 to 3"):
        difffx.load_shader(file, pass_=4)


def test_a_richer_lighting_model_says_what_was_left_out(tmp_path):
    def surface(model, body, more=""):
        program = f"""#pragma surface surf {model}
            struct Input {{ float3 worldNormal; INTERNAL_DATA }}; {more}
            void surf(Input IN, inout SurfaceOutput{model * (model == "Standard")} o) {{ {body} }}"""
        return difffx.load_shader(
            written(tmp_path / "S.shader", f'Shader "S" {{ SubShader {{ CGPROGRAM\n{program} ENDCG }} }}')
        )

    stage = {"mesh": difffx.quad(), "camera_position": (0, 0, -1), "light_direction": (0.6, 0.0, -0.8)}
    stage |= {"light_colour": (1.0, 1.0, 1.0), "ambient": (0.1, 0.1, 0.1)}
    standard = surface("Standard", "o.Albedo = 0.5; o.Smoothness = 1;")
    assert "highlights and reflections of Standard" in standard.origin.left_out[0]
    assert colour_of(standard, **stage)[0] == pytest.approx(0.5 * (0.8 + 0.1))
    bumped = surface("Lambert", "o.Albedo = 0.5; o.Normal = float3(0.6, 0, 0.8);")
    assert colour_of(bumped, **stage)[0] == pytest.approx(0.5 * (1 + 0.1)) and "tangents" in bumped.origin.left_out[0]
    own = "half4 LightingHalf(SurfaceOutput s, half3 to, half fade) { return _LightColor0 * dot(s.Normal, to) / 2; }"
    assert colour_of(surface("Half", "o.Albedo = 1;", own), **stage)[0] == pytest.approx(0.4 + 0.1)
    own = """half4 LightingMine(SurfaceOutput s, half3 view, UnityGI gi) { return 2 * LightingBlinnPhong(s, view, gi); }
        void LightingMine_GI(SurfaceOutput s, UnityGIInput data, inout UnityGI gi) {
            gi = UnityGlobalIllumination(data, 0.5, s.Normal);
        }"""
    assert colour_of(surface("Mine", "o.Albedo = 0.25;", own), **stage)[0] == pytest.approx(0.5 * (0.8 + 0.05))
    assert surface("Lambert", "o.Emission = 1;")().mesh is None


def test_a_uniform_that_bounds_a_loop_is_held(tmp_path):
    for loop in (
        "for (int i = 0; i < count; i++) c += gain;",
        "for (int i = 0; ; i++) { if (i == count) break; c += gain; }",
    ):
        parts = (tmp_path, loop, "uniform int count = 3; uniform float gain = 0.1;")
        assert colour_of(shadertoy(*parts))[0] == pytest.approx(0.3)
        assert colour_of(shadertoy(*parts, values={"count": 7}))[0] == pytest.approx(0.7)
        assert list(shadertoy(*parts).own_params) == ["gain"]
    bounded = shadertoy(tmp_path, "for (int i = 0; i < 8 && i < count; i++) c += 0.1;", "uniform int count = 3;")
    assert colour_of(bounded, count=5.0)[0] == pytest.approx(0.5)


def test_godot_4(tmp_path):
    def load(text):
        return difffx.load_shader(written(tmp_path / "a.gdshader", f"shader_type canvas_item;\n{text}"))

    kind = load("""group_uniforms Look.Edge;
        uniform sampler2D ramp : source_color, filter_nearest, repeat_enable;
        uniform sampler2D screen : hint_screen_texture;
        instance uniform float half : hint_range(0.0, 2.0, 0.1) = 0.5;
        const float STEPS[2] = { 0.25, 1.0 };
        void fragment() {
            COLOR.rgb *= vec3(half, SCREEN_UV.y * STEPS[1], texture(screen, SCREEN_UV).b * texture(ramp, UV).r);
        }""")
    assert kind.declared["half"] == difffx.Param(0.5, 0, 2, animated=True)
    assert (kind.declared_textures["ramp"].wrap, kind.declared_textures["ramp"].filter) == ("repeat", "point")
    column = torch.tensor([1.0, 0.5]).view(1, 2, 1)
    drawn = kind(column, screen=column)(softness=0)
    torch.testing.assert_close(drawn[:3, :, 0], torch.tensor([[0.5, 0.25], [0.25, 0.375], [1.0, 0.25]]))


@pytest.mark.parametrize(
    ("body", "above", "message"),
    [
        ("return texCUBE(_Sky, uv.xyx);", "samplerCUBE _Sky;", "line 7: _Sky is a cube map"),
        ("return 1;", "#pragma geometry geom", "line 5: a geometry stage cannot"),
        ("while (uv.x < 1) uv.x += uv.y; return uv.x;", "", "line 7: a loop has no constant bound"),
        (
            "float x = uv; for (int a = 0; a < 999; a++) for (int b = 0; b < 999; b++) x = 2 * sin(x) + 1; return x;",
            "",
            "line 7: .* past the limit of 9,000",
        ),
        (
            "for (int a = 0; a < 999; a++) for (int b = 0; b < 999; b++); return 1;",
            "",
            "line 7: .* 9,000 rounds in all",
        ),
        ("return deeper(1);", "float deeper(float x) { return deeper(x); }", "line 5: deeper is recursive"),
        ("return (uint)(9 * uv.x) ^ 5;", "", r"line 7: the operator \^ needs 32-bit integers"),
        ("return (uint)uv.x * 1664525u + 1013904223u;", "", "line 7: 1013904223u needs 32-bit"),
        ("return Unheard(uv);", "", r"line 7: Unheard\(float2\) is not declared"),
        ("return uv.z;", "", r"line 7: a float2 has no \.z"),
        ("return float4(uv, 1);", "", "line 7: a float4 has 4 components, and 3 are given"),
        ("return 1 +;", "", r"line 7: cannot read `;`"),
        ("return 1;", "#error not here", "line 5: #error not here"),
        ("return 1;", "#if", "line 5: "),
        ("return 1;", '#include "absent.cginc"', "line 5: the include absent.cginc is not in"),
        (
            "return t.Sample(s_ClampU_RepeatV, uv);",
            "Texture2D t; SamplerState s_ClampU_RepeatV;",
            "line 7: .* wraps in two ways",
        ),
    ],
)
def test_what_cannot_be_run_is_named_with_its_line(tmp_path, monkeypatch, body, above, message):
    monkeypatch.setattr("difffx.shaders.reader.scalars.MOST_STEPS", 9000)
    monkeypatch.setattr("difffx.shaders.reader.interpreter._MOST_BLOCKS", 9000)
    with pytest.raises(InputError, match=rf"^\S*T\.shader, {message}") as caught:
        unity(tmp_path, body, above)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.shadergraph", "{}", "line 1: a Shader Graph cannot"),
        ("a.shader", 'Shader "A" { SubShader {\nPass { Lighting On } } }', "line 2: a fixed-function pass"),
        ("a.shader", shaderlab("return 1;", commands="BlendOp Max"), "BlendOp max cannot"),
        ("a.shader", 'Shader "A" { SubShader {', "a bracket or a quote"),
        ("a.gdshader", "\nshader_type particles;", "line 2: a shader of type particles"),
        ("a.glsl", "float f() { return 1.; }", "no function main, mainImage or transition"),
        ("a.glsl", "", "no function main"),
        ("a.txt", "", "a shader must end in one of"),
    ],
)
def test_files_that_are_refused(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        difffx.load_shader(written(tmp_path / name, text))


def test_includes_stay_within_the_project(tmp_path):
    project, shaders = tmp_path / "game", tmp_path / "game" / "Assets" / "Shaders"
    written(tmp_path / "secret.cginc", "#define GREY 1")
    written(project / "Assets" / "Lib" / "grey.cginc", '#pragma once\n#include "half.cginc"\nstatic float GREY = HALF;')
    written(project / "Assets" / "Lib" / "half.cginc", "#define HALF .5\nfloat wrong() { return nothing; }")
    written(shaders / "itself.cginc", '#include "itself.cginc"')
    (shaders / "link.cginc").symlink_to(tmp_path / "secret.cginc")
    both = '#include "../Lib/grey.cginc"\n#include "Assets/Lib/grey.cginc"'
    assert colour_of(unity(shaders, "return GREY;", both))[0] == 0.5
    with pytest.raises(InputError, match=r"half\.cginc, line 2: nothing is not declared"):
        unity(shaders, "return wrong();", both)
    for name in ("../../../secret.cginc", tmp_path / "secret.cginc", "link.cginc"):
        with pytest.raises(InputError, match=r"line 5: the include .* the shader's project"):
            unity(shaders, "return GREY;", f'#include "{name}"')
    with pytest.raises(InputError, match="limit of 256 includes, 32 deep"):
        unity(shaders, "return 1;", '#include "itself.cginc"')


def test_macros_cannot_grow_without_end(tmp_path, monkeypatch):
    monkeypatch.setattr("difffx.shaders.reader.preprocess.MOST_TOKENS", 2**14)
    doubling = "\n".join(f"#define M{level + 1} M{level} + M{level}" for level in range(40))
    with pytest.raises(InputError, match="its macros expand past the limit"):
        shadertoy(tmp_path, "c = vec4(M40);", f"#define M0 1.\n{doubling}")


@pytest.mark.parametrize("name", ["Scorch.shader", IRIS, "wipe.shader"])
def test_a_file_as_people_save_it(tmp_path, name):
    file = (SHADERS / name).name
    text, clean = (SHADERS / name).read_text(), difffx.load_shader(SHADERS / name)
    for data in (
        2 * codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        text.replace("\n", "\r").rstrip().encode(),
        f"// 溶解の閾値\n{text}".encode("shift_jis"),
        text.replace("    ", "\xa0\t").encode(),
    ):
        (tmp_path / file).write_bytes(data)
        assert difffx.load_shader(tmp_path / file).stored_shader == clean.stored_shader
    (tmp_path / file).write_text(text, "utf-16")
    with pytest.raises(InputError, match="UTF-16"):
        difffx.load_shader(tmp_path / file)
