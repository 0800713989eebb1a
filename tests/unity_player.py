"""A stand-in for Unity that knows nothing of difffx: it follows an export's GUIDs and draws it with OpenGL.

Mesa must have a process of its own, so `play` runs this file as a script.
"""

import ctypes
import pickle
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import yaml
from PIL import Image
from unityparser import UnityDocument

TOOLS = ("glslangValidator", "spirv-val", "spirv-cross")
UNITY_CG = """
float4 _Row0, _Row1, _Row2, _Row3, _World0, _World1, _World2;
float3 _Normal0, _Normal1, _Normal2, _WorldSpaceCameraPos;
#define unity_ObjectToWorld float4x4(_World0, _World1, _World2, float4(0, 0, 0, 1))
float4 UnityObjectToClipPos(float4 p) { return float4(dot(_Row0, p), dot(_Row1, p), dot(_Row2, p), dot(_Row3, p)); }
float3 UnityObjectToWorldNormal(float3 n) { return normalize(mul(float3x3(_Normal0, _Normal1, _Normal2), n)); }
float4 ComputeScreenPos(float4 p) { return float4(0.5 * (p.xy + p.w), p.zw); }
#define unity_WorldToObject float4x4(_Object0, _Object1, _Object2, float4(0, 0, 0, 1))
#define UNITY_NEAR_CLIP_VALUE (-1.0)
float4 _Object0, _Object1, _Object2;
float4 UnityClipSpaceShadowCasterPos(float4 p, float3 n) { return UnityObjectToClipPos(p); }
float4 UnityApplyLinearShadowBias(float4 p) { return p; }
"""
QUAD = [[u - 0.5, v - 0.5, 0, 0, 0, -1, u, v] for u, v in [(0, 0), (0, 1), (1, 0), (1, 0), (0, 1), (1, 1)]]


def play(folder, times, size, *, space, scene=None, **setting):
    """Premultiplied `(T, 4, H, W)` in the project's colour `space`, at `times` in the clip. No `scene` is a quad.

    light_mode  that of the passes to draw
    pipeline    "UniversalPipeline", in place of the built-in one
    depths      whether to return those in place of colours
    keywords    those that are on
    values      uniforms that a script or the engine sets
    colour      of the quad's vertices
    atlas       an image file in place of the sprite's, and where the quad's corners lie in it: two axes and an origin
    """
    from programs import program

    for tool in TOOLS:
        program(tool)
    job = pickle.dumps((Path(folder), list(times), size, space, scene, setting))
    command = [sys.executable, "-m", "tests.unity_player"]
    done = subprocess.run(command, input=job, capture_output=True, cwd=Path(__file__).parents[1])
    assert done.returncode == 0, done.stderr.decode()
    return pickle.loads(done.stdout)


def objects(path):
    return UnityDocument.load_yaml(path).entries


def meta(asset):
    return yaml.load(Path(f"{asset}.meta").read_text("utf-8"), yaml.BaseLoader)


def linked(folder, reference):
    (asset,) = [path for path in folder.iterdir() if path.suffix != ".meta" and meta(path)["guid"] == reference["guid"]]
    return asset


def by_name(entries):
    return {name: value for entry in entries for name, value in entry.items()}


def numbers(mapping):
    return [float(value) for value in mapping.values()]


def played_clip(folder):
    """The clip of the controller's default state."""
    (path,) = folder.glob("*.controller")
    parts = {str(part.anchor): part for part in objects(path)}
    machine = parts[str(parts["9100000"].m_AnimatorLayers[0]["m_StateMachine"]["fileID"])]
    return objects(linked(folder, parts[str(machine.m_DefaultState["fileID"])].m_Motion))[0]


def evaluate(curve, time):
    """Unity's AnimationCurve, with a weighted segment's time solved as a polynomial."""
    keys = [{field: float(value) for field, value in key.items()} for key in curve["m_Curve"]]
    if not keys[0]["time"] < time < keys[-1]["time"]:
        return keys[0 if time <= keys[0]["time"] else -1]["value"]
    a, b = next((a, b) for a, b in zip(keys, keys[1:]) if time < b["time"])  # noqa: RUF007
    if np.isinf([a["outSlope"], b["inSlope"]]).any():
        return a["value"]
    span, u = b["time"] - a["time"], np.polynomial.Polynomial([0, 1])
    w0 = a["outWeight"] if int(a.get("weightedMode", 0)) & 2 else 1 / 3
    w1 = b["inWeight"] if int(b.get("weightedMode", 0)) & 1 else 1 / 3

    def bezier(p0, p1, p2, p3):
        return (1 - u) ** 3 * p0 + 3 * u * (1 - u) ** 2 * p1 + 3 * u**2 * (1 - u) * p2 + u**3 * p3

    roots = (bezier(0, w0, 1 - w1, 1) - (time - a["time"]) / span).trim(1e-9).roots()
    along = min(roots, key=lambda root: abs(root.imag) + abs(root.real - np.clip(root.real, 0, 1))).real
    handles = a["value"] + w0 * span * a["outSlope"], b["value"] - w1 * span * b["inSlope"]
    return bezier(a["value"], *handles, b["value"])(along)


def native_corners(mesh):
    """Position, normal, uv and any colour for each corner of each triangle of a Mesh object."""
    data = mesh.m_VertexData
    floats = np.frombuffer(bytes.fromhex(data["_typelessdata"]), "<f4").reshape(int(data["m_VertexCount"]), -1)
    channels = [data["m_Channels"][index] for index in (0, 1, 4, 3)]
    columns = [floats[:, int(channel["offset"]) // 4 :][:, : int(channel["dimension"])] for channel in channels]
    indices = np.frombuffer(bytes.fromhex(mesh.m_IndexBuffer), "<u4" if int(mesh.m_IndexFormat) else "<u2")
    return np.hstack(columns)[indices]


def obj_corners(path):
    """The same for an OBJ, which Unity mirrors in x."""
    rows = [line.split() for line in path.read_text().splitlines()]
    v, vt, vn = (np.array([row[1:] for row in rows if row[0] == kind], float) for kind in ("v", "vt", "vn"))
    corners = np.array([corner.split("/") for row in rows if row[0] == "f" for corner in row[:0:-1]], int) - 1
    return np.hstack([v[corners[:, 0]] * [-1, 1, 1], vn[corners[:, 2]] * [-1, 1, 1], vt[corners[:, 1]]])


def _run(command, folder):
    done = subprocess.run(command.split(), cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def chosen_passes(shaderlab, light_mode=None, pipeline=None):
    """Those that are drawn, each after the text that it shares with the others."""
    head, *subshaders = re.split(r"^ *SubShader\n", shaderlab, flags=re.MULTILINE)
    subshader = next(text for text in subshaders if re.findall(r'"RenderPipeline" = "(\w+)"', text) in ([], [pipeline]))
    shared, *passes = re.split(r"^ *Pass\n", subshader, flags=re.MULTILINE)
    modes = [next(iter(re.findall(r'"LightMode" = "(\w+)"', text)), None) for text in passes]
    if pipeline:  # a scriptable one takes the first pass of each mode
        chosen = [passes[modes.index(mode)] for mode in (None, "UniversalForward") if mode in modes]
    else:
        chosen = [text for text, mode in zip(passes, modes) if mode == light_mode]
    assert sum(bool(light_mode) or "ColorMask 0" not in text for text in chosen) == 1  # besides one for depth alone
    return [head + shared + text for text in chosen]


def _glsl(shaderlab, stage, space, keywords):
    source = "\n".join(re.findall(r"CG(?:PROGRAM|INCLUDE)(.*?)ENDCG", shaderlab, re.DOTALL))
    entry = re.search(rf"#pragma {'vertex' if stage == 'vert' else 'fragment'} (\w+)", source)[1]
    assert all(re.search(f"#pragma multi_compile.* {keyword}", source) for keyword in keywords)
    define = " ".join(f"-D{keyword}" for keyword in [*keywords, *["UNITY_COLORSPACE_GAMMA"] * (space == "gamma")])
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "UnityCG.cginc").write_text(UNITY_CG)
        Path(folder, "x.hlsl").write_text(source)
        flags = f"-D -V --hlsl-dx9-compatible --amb --aml -I. {define}"
        _run(f"glslangValidator {flags} -S {stage} -e {entry} x.hlsl -o x.spv", folder)
        _run("spirv-val x.spv", folder)
        glsl = _run("spirv-cross x.spv --version 330 --glsl-emit-ubo-as-plain-uniforms", folder)
        return re.sub(r"\b_entryPointOutput_" if stage == "vert" else r"\binput_", "varying_", glsl)


def _upload(context, path, unit, space, other_image=None):
    importer, image = meta(path)["TextureImporter"], Image.open(other_image or path)
    (platform,), settings = importer["platformSettings"], importer["textureSettings"]
    assert platform["textureCompression"] == importer["nPOTScale"] == "0"
    if platform["textureFormat"] == "9":  # R16
        texels = np.asarray(image)[..., None] / 65535 * [1, 0, 0, 0] + [0, 0, 0, 1]
    else:
        texels = np.asarray(image.convert("RGBA")) / 255
        if importer["mipmaps"]["sRGBTexture"] == "1" and space == "linear":
            rgb = texels[..., :3]
            rgb[:] = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    # Float texels, because llvmpipe filters 8-bit ones in 8 bits.
    texture = context.texture(image.size, 4, texels[::-1].astype("f4").tobytes(), dtype="f4")
    if importer["mipmaps"]["enableMipMap"] == "1":
        texture.build_mipmaps()
        texture.filter = (0x2700, 0x2701, 0x2703)[int(settings["filterMode"])], texture.filter[1]
    if settings["filterMode"] == "0":
        texture.filter = texture.filter[0] if texture.filter[0] == 0x2700 else 0x2600, 0x2600
    texture.use(unit)
    address = context.mglo._context.load("glTexParameteri")
    parameter = ctypes.CFUNCTYPE(None, ctypes.c_uint, ctypes.c_uint, ctypes.c_int)(address)
    for axis, field in (0x2802, "wrapU"), (0x2803, "wrapV"):
        parameter(0x0DE1, axis, (0x2901, 0x812F, 0x8370)[int(settings[field])])
    return [1 / image.width, 1 / image.height, *image.size]


def _pass(context, shaderlab, columns, space, keywords):
    """A function that draws it."""
    import moderngl

    program = context.program(*(_glsl(shaderlab, stage, space, keywords) for stage in ("vert", "frag")))
    buffers = [
        (context.buffer(column.tobytes()), f"{column.shape[1]}f", f"input_{name}")
        for name, column in columns.items()
        if f"input_{name}" in program
    ]
    geometry = context.vertex_array(program, buffers)
    state = {"Blend": "Off", "ZWrite": "On", "ColorMask": "RGBA"}
    state |= dict(re.findall(r"^\s*(Blend|Cull|ZWrite|ColorMask) (.*)$", shaderlab, re.MULTILINE))
    factors = {
        "Off": (moderngl.ONE, moderngl.ZERO),
        "One OneMinusSrcAlpha": (moderngl.ONE, moderngl.ONE_MINUS_SRC_ALPHA),
        "DstColor Zero": (moderngl.DST_COLOR, moderngl.ZERO),
    }[state["Blend"]]

    def draw(canvas, values):
        context.enable_only(moderngl.DEPTH_TEST | moderngl.BLEND | moderngl.CULL_FACE * (state["Cull"] != "Off"))
        context.blend_func, context.depth_func = factors, "<="
        context.front_face, context.cull_face = "cw", "front" if state["Cull"] == "Front" else "back"
        for name in program:
            value = values.get(name.rpartition(".")[2])  # what nothing sets is 0
            if isinstance(uniform := program[name], moderngl.Uniform) and value is not None:
                uniform.value = tuple(value[: uniform.dimension]) if isinstance(value, list) else value
        canvas.depth_mask, canvas.color_mask = state["ZWrite"] == "On", (state["ColorMask"] != "0",) * 4
        canvas.use()
        geometry.render()

    return draw


def _draw(folder, times, size, space, scene, setting):
    import moderngl

    from reference.spaces import object_to_clip, object_to_world

    (material,) = objects(*folder.glob("*.mat"))
    saved, shaderlab = material.m_SavedProperties, linked(folder, material.m_Shader).read_text()
    passes = chosen_passes(shaderlab, setting.get("light_mode"), setting.get("pipeline"))
    context = moderngl.create_context(330, standalone=True, backend="egl")

    defaults = re.findall(r'(\w+) \(".*, Vector\) = \((.*)\)', shaderlab)
    values = {name: [float(x) for x in text.split(",")] for name, text in defaults}
    values |= {name: float(value) for name, value in by_name(saved["m_Floats"]).items()}
    values |= {name: numbers(value) for name, value in by_name(saved["m_Colors"]).items()}
    atlas, axes, origin = setting.get("atlas", (None, np.eye(2), np.zeros(2)))
    for unit, (name, slot) in enumerate(by_name(saved["m_TexEnvs"]).items()):
        file, other = linked(folder, slot["m_Texture"]), atlas if name == "_MainTex" else None
        values[f"{name}_TexelSize"] = _upload(context, file, unit, space, other)
        values |= {name: unit, f"{name}_ST": numbers(slot["m_Scale"]) + numbers(slot["m_Offset"])}
    if scene is None:
        corners = [[*row[:6], *(row[6:] @ axes + origin), *setting.get("colour", (1, 1, 1, 1))] for row in QUAD]
        matrix, world, camera = np.diag([2, 2, 0, 1]), np.eye(4), [0, 0, -1]
    else:
        native = list(folder.glob("*.asset"))
        corners = native_corners(*objects(*native)) if native else obj_corners(*folder.glob("*.obj"))
        scene = {name: np.array(value) for name, value in scene.items()}
        matrix, world = object_to_clip(scene, size[1] / size[0]), object_to_world(scene)
        camera = scene["camera_position"].tolist()
    values |= {f"_World{index}": row.tolist() for index, row in enumerate(world[:3])} | {"_WorldSpaceCameraPos": camera}
    values |= {f"_Normal{index}": row.tolist() for index, row in enumerate(np.linalg.inv(world[:3, :3]).T)}
    values |= {f"_Row{index}": row.tolist() for index, row in enumerate(matrix)}
    values |= {f"_Object{index}": row.tolist() for index, row in enumerate(np.linalg.inv(world)[:3])}
    values |= setting.get("values", {})
    columns = dict(zip(("position", "normal", "uv", "colour"), np.split(np.array(corners, "f4"), [3, 6, 8], 1)))
    drawing = [_pass(context, text, columns, space, setting.get("keywords", ())) for text in passes]

    depths = context.depth_texture(size[::-1])
    canvas = context.framebuffer(context.renderbuffer(size[::-1], 4, dtype="f4"), depths)
    tracks, frames = played_clip(folder).m_FloatCurves if list(folder.glob("*.anim")) else [], []
    for time in times:
        for track in tracks:
            name, *axis = track["attribute"].removeprefix("material.").split(".")
            if axis:
                values[name]["xyzw".index(*axis)] = evaluate(track["curve"], time)
            else:
                values[name] = evaluate(track["curve"], time)
        canvas.depth_mask, canvas.color_mask = True, (True,) * 4
        canvas.clear(*[float("Blend DstColor Zero" in shaderlab)] * 4)
        for draw in drawing:
            draw(canvas, values)
        pixels = depths.read() if setting.get("depths") else canvas.read(components=4, dtype="f4")
        frames.append(np.frombuffer(pixels, "f4").reshape(*size, -1))
    return np.stack(frames)[:, ::-1].transpose(0, 3, 1, 2).copy()


if __name__ == "__main__":
    pickle.dump(_draw(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
