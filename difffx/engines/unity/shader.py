"""An effect's programs as a ShaderLab file."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from difffx.compiler.shader import Shader, passed_widths
from difffx.engines.unity.templating import write_asset
from difffx.engines.unity.textures import Slot
from difffx.errors import InputError
from difffx.language.declarations import Param, State
from difffx.language.stages import ATTRIBUTES, VARYINGS, Source
from difffx.shaders import hlsl

_MOST_VARYINGS = 10  # of shader model 3
_SCENE = {
    **{f"world_{axis}": f"unity_ObjectToWorld[{row}]" for row, axis in enumerate("xyz")},
    **{f"camera_{axis}": f"unity_CameraToWorld[{row}]" for row, axis in enumerate("xyz")},
    "screen": "_ScreenParams.xy",
    "lens": "float3(unity_CameraProjection[1][1], _ProjectionParams.yz)",
}
_HELPERS = ("Ramp", "Power", "Upwards")


class Property(NamedTuple):
    """A float, or a vector of `width` whose `value` is padded to four."""

    name: str
    label: str
    param: Param | None
    width: int
    value: float | list[float]


def write_shader(
    path: Path,
    shader: Shader,
    state: State,
    names: Mapping[Source, str],
    slots: Mapping[str, Slot],
    properties: list[Property],
    size: tuple[int, int],
    *,
    linear: bool,
) -> None:
    supplied = _SCENE | {"viewport": f"float2({size[1]}, {size[0]})", "linear": str(float(linear))}
    uniforms = {Source("scene", name): text for name, text in supplied.items()} | dict(names)
    for texture, slot in slots.items():
        uniforms[Source("size", texture)] = f"{slot.name}_TexelSize.zw"
        uniforms |= {Source("tiling", texture): f"{slot.name}_ST.xy", Source("offset", texture): f"{slot.name}_ST.zw"}
    reads, widths = shader.fragment.reads, VARYINGS | passed_widths(shader.vertex)
    variables = {source: source.name for source in reads if source.group == "pixel"}
    for source in (source for source in reads if source.group == "passed"):
        variables[source] = hlsl.unused_name(source.name, {*VARYINGS, *variables.values(), *names.values()})

    def surroundings(inputs: Mapping[Source, str], *, at_vertex: bool) -> hlsl.Surroundings:
        def sample(texture: str, uv: str, level: str | None) -> str:
            return _sample(slots[texture], uv, level or ("0.0" if at_vertex else None))

        return hlsl.Surroundings(uniforms | dict(inputs), sample, {*names.values(), *inputs.values()})

    premultiplied = state.blend == "premultiplied"
    fragment = hlsl.fragment_body(
        shader.fragment, surroundings(variables, at_vertex=False), premultiplied=premultiplied
    )
    parameters = {variable: widths[source.name] for source, variable in variables.items()}
    parameters |= {"screen": 2} if "Upwards(" in fragment else {}
    # The view follows from the position, and the facing comes with the triangle.
    varyings = {name: width for name, width in parameters.items() if name not in ("view", "facing", "depth")}
    varyings |= {"screen": 2} if "depth" in parameters else {}
    varyings |= {"position": 3} if "view" in parameters else {}
    if len(varyings) > _MOST_VARYINGS:
        raise InputError(f"the effect interpolates {len(varyings)} values, and a shader has room for {_MOST_VARYINGS}")
    vertex, attributes = None, {"position", *(name for name in varyings if name in ATTRIBUTES)}
    moving = [source.name for source in shader.vertex.reads if source.group == "vertex"] if shader.vertex else []
    if shader.vertex:
        passed = {
            source.name: f"output.{variable}" for source, variable in variables.items() if source.name != "position"
        }
        inputs = {Source("vertex", name): name for name in moving}
        vertex = hlsl.vertex_body(shader.vertex, passed, surroundings(inputs, at_vertex=True))
    write_asset(
        path,
        slots=slots,
        properties=properties,
        sized=[source.name for source in shader.reads if source.group == "size"],
        state=state,
        linear=linear,
        attributes=[name for name in ATTRIBUTES if name in {*attributes, *moving}],
        moving={name: ATTRIBUTES[name] for name in moving},
        varyings=varyings,
        parameters=parameters,
        helpers=[name for name in _HELPERS if re.search(rf"\b{name}\(", f"{fragment}{vertex}")],
        vertex=vertex,
        fragment=fragment,
    )


def _sample(slot: Slot, uv: str, level: str | None) -> str:
    if slot.filters_decoded:
        return f"SampleLinear({slot.name}, {slot.name}_TexelSize, {uv})"
    fetch = f"tex2D({slot.name}, {uv})" if level is None else f"tex2Dlod({slot.name}, float4({uv}, 0.0, {level}))"
    return f"float4({fetch}.rrr, 1.0)" if slot.deep else f"InLinear({fetch})" if slot.srgb else fetch
