"""What the tests of imported shaders share."""

from pathlib import Path

import numpy as np
import torch

import difffx
from reference import textures

SHADERS = Path(__file__).with_name("imported")
IRIS = Path(__file__).parents[1] / "examples" / "iris.glsl"


def written(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path


def noises(kind, size=(32, 32)):
    rng = np.random.default_rng(5)
    return {name: torch.from_numpy(textures.noise(rng, size)) for name in kind.declared_textures}


def shadertoy(tmp_path, body, above="", **options):
    """`body` sets `c` from `uv`, and starts on line 3."""
    text = f"{above}\nvoid mainImage(out vec4 c, vec2 place) {{ vec2 uv = place / iResolution.xy;\n{body}\n}}"
    return difffx.load_shader(written(tmp_path / "toy.glsl", text), **options)


def shaderlab(body, above="", properties="", commands=""):
    """`body` returns a colour from `uv`, and stands on line 7 while the others are one line each."""
    return f"""Shader "T" {{ Properties {{ {properties} }} SubShader {{ Pass {{ {commands} CGPROGRAM
#pragma vertex vert_img
#pragma fragment frag
#include "UnityCG.cginc"
{above}
float4 frag(v2f_img i) : SV_Target {{ float2 uv = i.uv;
{body}
}} ENDCG }} }} }}"""


def unity(tmp_path, *parts, values={}, keywords=(), **named):  # noqa: B006
    return difffx.load_shader(
        written(tmp_path / "T.shader", shaderlab(*parts, **named)), values=values, keywords=keywords
    )


def colour_of(kind, time=0.0, **keywords):
    return kind(**keywords)(time, size=(1, 1), softness=0)[:3, 0, 0].tolist()
