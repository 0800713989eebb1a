"""Other people's kinds of shader, drawn by OpenGL with no help from difffx: GLSL as it is, and ShaderLab by glslang."""

import re
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from reference import shapes
from reference.opengl import SCENE, GlslScene, GlslTexture, OpenGL
from reference.spaces import object_to_world, projection, rigid

SHADERS = Path(__file__).parent / "shaders"
BACKGROUND = (0.1, 0.2, 0.3)

_WHOLE_FRAME = """
in vec3 vertex_position; in vec2 vertex_uv; out vec2 host_uv;
void main() { host_uv = vertex_uv; gl_Position = vec4(2.0 * vertex_position.xy, 0.0, 1.0); }
"""
_HOSTS = {
    "transition": (
        "uniform sampler2D from, to; uniform float progress, ratio;"
        "vec4 getFromColor(vec2 uv) { return texture(from, uv); } vec4 getToColor(vec2 uv) { return texture(to, uv); }",
        "host_colour = transition(host_uv);",
    ),
    "mainImage": (
        "uniform vec3 iResolution; uniform vec4 iMouse; uniform float iTime, iGlobalTime; uniform int iFrame;"
        "uniform sampler2D iChannel0, iChannel1, iChannel2, iChannel3;",
        "host_colour = vec4(0.0); mainImage(host_colour, gl_FragCoord.xy);",
    ),
    "main": ("#define gl_FragColor host_colour\n#define main hosted", "hosted();"),
}
_ATTRIBUTES = {"POSITION": "position", "NORMAL": "normal", "TEXCOORD": "uv", "TEXCOORD0": "uv", "COLOR": "colour"}


def draw_glsl(
    gl: OpenGL,
    text: str,
    textures: Mapping[str, GlslTexture],
    values: Mapping[str, Any],
    time: float,
    size: tuple[int, int],
) -> np.ndarray:
    """RGB `(3, H, W)` of a gl-transition, a Shadertoy image or a plain fragment shader."""
    declarations, call = next(host for entry, host in _HOSTS.items() if re.search(rf"(vec4|void)\s+{entry}\s*\(", text))
    text = re.sub(r"^[ \t]*#version.*", "", text, flags=re.MULTILINE)
    text = re.sub(r"\bvarying\s+(?:\w+\s+)?vec2\s+(\w+)\s*;", r"\n#define \1 host_uv\n", text)
    fragment = f"""in vec2 host_uv; out vec4 host_colour;
        #define texture2D texture
        {declarations}\n{text}
        #undef main
        void main() {{ {call} }}"""
    vertices, faces, uv, _ = shapes.quad()
    scene = GlslScene(_WHOLE_FRAME, fragment, {"position": vertices, "uv": uv}, faces, dict(textures), size, BACKGROUND)
    supplied = dict.fromkeys(("iResolution", "resolution", "u_resolution"), (size[1], size[0], 1))
    supplied |= dict.fromkeys(("iTime", "iGlobalTime", "u_time"), time) | {
        "ratio": size[1] / size[0],
        "iFrame": 60 * time,
    }
    return _shown(gl.draw_glsl(scene, [time], **supplied | dict(values)))


def draw_shaderlab(
    gl: OpenGL,
    text: str,
    textures: Mapping[str, GlslTexture],
    values: Mapping[str, Any],
    time: float,
    size: tuple[int, int],
    stage: Mapping[str, Any] | None = None,
) -> np.ndarray:
    """RGB `(3, H, W)` over `BACKGROUND` of its first program: on a quad, or on the sphere of a `stage`."""
    text = re.sub(r"//.*|/\*[\s\S]*?\*/", "", text)
    source = "\n".join(re.findall(r"(?:CG|HLSL)INCLUDE(.*?)END(?:CG|HLSL)", text, re.DOTALL))
    source += re.findall(r"(?:CG|HLSL)PROGRAM(.*?)END(?:CG|HLSL)", text, re.DOTALL)[0]
    source = (SHADERS / "unity.hlsl").read_text() + re.sub(r"#include.*", "", source)
    vertex, fragment = (_as_glsl(source, kind) for kind in ("vertex", "fragment"))
    vertices, faces, uv, normals = shapes.sphere() if stage else shapes.quad()
    meshes = {"position": vertices, "normal": normals, "uv": uv, "colour": np.ones((len(uv), 4))}
    attributes = {}
    for name in re.findall(r"\bin \w+ (\w+);", vertex):
        semantics = re.findall(
            rf"\b{name.split('_', 1)[-1]}\s*:\s*(\w+)", source[source.index("struct appdata_base") :]
        )
        own = re.findall(rf"\b{name.split('_', 1)[-1]}\s*:\s*(\w+)", text)
        attributes[name] = meshes[_ATTRIBUTES[next(s for s in (*own, *semantics) if s in _ATTRIBUTES)]]
        vertex = re.sub(rf"\b{name}\b", f"vertex_{name}", vertex)

    setting = {name: np.array(value, float) for name, value in (SCENE | dict(stage or {})).items()}
    to_view = np.diag([1, 1, -1, 1]) @ np.linalg.inv(rigid(setting["camera_position"], setting["camera_rotation"]))
    to_clip = projection(setting, size[1] / size[0]) @ np.diag([1, 1, -1, 1])
    matrices = {"M": object_to_world(setting), "V": to_view, "P": to_clip}
    matrices |= {} if stage else {"V": np.eye(4), "P": np.diag([2.0, 2, 0, 1])}
    matrices["W"] = np.linalg.inv(matrices["M"])
    supplied = {f"_{name}{index}": row for name, matrix in matrices.items() for index, row in enumerate(matrix)}
    supplied |= {"_Time": time * np.array([0.05, 1, 2, 3]), "_WorldSpaceCameraPos": setting["camera_position"]}
    supplied["_ScreenParams"] = np.array([size[1], size[0], 1 + 1 / size[1], 1 + 1 / size[0]])
    for name, (image, *_) in textures.items():
        supplied[f"{name}_ST"] = np.array([1, 1, 0, 0])
        supplied[f"{name}_TexelSize"] = np.array([1 / image.shape[2], 1 / image.shape[1], *image.shape[:0:-1]])
    factors = re.search(r"\bBlend\s+(?!Off)(\w+)\s+(\w+)", text)
    blend = factors and tuple(re.sub(r"(?<=.)([A-Z])", r"_\1", word).upper() for word in factors.groups())
    is_culled = not re.search(r"\bcull\s+off", text, re.IGNORECASE)
    scene = GlslScene(vertex, fragment, attributes, faces, dict(textures), size, BACKGROUND, blend, is_culled)  # type: ignore[arg-type]
    return _shown(gl.draw_glsl(scene, [time], **supplied | dict(values)))


def _shown(frames: np.ndarray) -> np.ndarray:
    return np.nan_to_num(frames[0]).clip(0, 1)


def _as_glsl(source: str, stage: str) -> str:
    entry = re.findall(rf"#pragma\s+{stage}\s+(\w+)", source)[0]
    commands = (
        f"glslangValidator -D -V --hlsl-dx9-compatible --amb --aml -S {stage[:4]} -e {entry} x.hlsl -o x.spv",
        "spirv-cross x.spv --version 410 --no-420pack-extension --glsl-emit-ubo-as-plain-uniforms",
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "x.hlsl").write_text(source, "utf-8")
        for command in commands:
            done = subprocess.run(command.split(), cwd=folder, capture_output=True, text=True)
            if done.returncode:
                raise RuntimeError(f"{command}: exit {done.returncode}\n{done.stdout}{done.stderr}")
    glsl = re.sub(r"\b(_\d+|_Global)\b", rf"{stage}\1", done.stdout)  # each stage keeps its own uniforms
    # A frame buffer of bytes clamps before it blends, and ours is of floats.
    clamping = r"\1 = clamp(\2, 0.0, 1.0);"
    return re.sub(r"(_entryPointOutput) = (.*);", clamping, glsl) if stage == "fragment" else glsl
