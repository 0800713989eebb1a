"""An effect's programs as a ShaderLab file."""

import functools
import re
from collections.abc import Mapping
from pathlib import Path

from difffx.compiler.shader import passed_widths
from difffx.engines.controls import Control
from difffx.engines.names import MIP_BIAS, variable_names
from difffx.engines.shipment import Shipment
from difffx.engines.unity.templating import write_asset
from difffx.errors import InputError
from difffx.language.stages import ATTRIBUTES, VARYINGS, Source
from difffx.shaders import printer
from difffx.shaders.languages import HLSL

_OF_A_SPRITE = ("_SpriteAxes", "_SpriteOrigin")
# What a Mask sets, with the values that leave an Image alone.
_STENCIL = {"_StencilComp": 8, "_Stencil": 0, "_StencilOp": 0, "_StencilWriteMask": 255, "_StencilReadMask": 255}
_STENCIL |= {"_ColorMask": 15}
_OF_A_CANVAS = ("_ClipRect", "_UIMaskSoftnessX", "_UIMaskSoftnessY", "_UIVertexColorAlwaysGammaSpace")
TAKEN_BY_TARGET = {"mesh": (), "sprite": _OF_A_SPRITE, "ui": (*_OF_A_SPRITE, *_STENCIL, *_OF_A_CANVAS)}

_MOST_VARYINGS = 15  # of shader model 3.5
_SCENE = {
    **{f"world_{axis}": f"unity_ObjectToWorld[{row}]" for row, axis in enumerate("xyz")},
    **{f"camera_{axis}": f"unity_CameraToWorld[{row}]" for row, axis in enumerate("xyz")},
    "screen": "_ScreenParams.xy",
    "lens": "float3(unity_CameraProjection[1][1], _ProjectionParams.yz)",
}
_HELPERS = ("Ramp", "Power", "Upwards", "InLinear", "InGamma", "SampleLinear")


def write_shader(
    path: Path, shipment: Shipment, names: Mapping[Source, str], controls: Mapping[Source, Control]
) -> None:
    shader, state, linear = shipment.shader, shipment.kind.state, shipment.effect.options.linear
    supplied = _SCENE | {"viewport": "float2({1}, {0})".format(*shipment.size), "linear": str(float(linear))}
    uniforms = {Source("scene", name): text for name, text in supplied.items()} | dict(names)
    uniforms |= {s: f"{names[s]}.rgb" for s, each in controls.items() if each.kind == "colour" and len(each.value) == 3}
    slots = {texture: names[Source("texture", texture)] for texture in shipment.pictures}
    for texture, slot in slots.items():
        uniforms[Source("size", texture)] = f"{slot}_TexelSize.zw"
        uniforms |= {Source("tiling", texture): f"{slot}_ST.xy", Source("offset", texture): f"{slot}_ST.zw"}
    variables, widths = variable_names(shader.fragment.reads, HLSL, names), VARYINGS | passed_widths(shader.vertex)

    def surroundings(inputs: Mapping[Source, str]) -> printer.Surroundings:
        sample = functools.partial(_sample, shipment, names)
        return printer.Surroundings(HLSL, uniforms | dict(inputs), sample, {*names.values(), *inputs.values()})

    around, premultiplied = surroundings(variables), state.blend == "premultiplied"
    fragment = printer.fragment_body(shader.fragment, "return {};", around, premultiplied=premultiplied)
    parameters = {variable: widths[source.name] for source, variable in variables.items()}
    parameters |= {"screen": 2} if "Upwards(" in fragment else {}
    is_solid = not state.blend and not shipment.is_flat
    varyings = _varyings(parameters, shipment, is_solid=is_solid)
    vertex, attributes = None, {"position", *(name for name in varyings if name in ATTRIBUTES)}
    moving = shipment.attributes
    if shader.vertex:
        passed = {s.name: variable for s, variable in variables.items()} | {"normal": "normal"}
        outputs = {n: f"output.{to} = {{}};" for n, to in passed.items() if to in varyings and n != "position"}
        around = surroundings({Source("vertex", name): name for name in moving})
        vertex = printer.vertex_body(shader.vertex, outputs | {"position": "return {};"}, around)
    write_asset(
        path,
        target=shipment.target,
        slots={slot: texture for texture, slot in slots.items()},
        sprite="_MainTex" if shipment.is_flat else None,
        controls={names[source]: control for source, control in controls.items()},
        stencil=_STENCIL,
        state=state,
        is_solid=is_solid,
        has_prepass=shipment.has_prepass,
        linear=linear,
        attributes=[name for name in ATTRIBUTES if name in {*attributes, *moving}],
        moving=moving,
        varyings=varyings,
        parameters=parameters,
        helpers=[name for name in _HELPERS if re.search(rf"\b{name}\(", f"{fragment}{vertex}")],
        vertex=vertex,
        fragment=fragment,
    )


def _varyings(parameters: Mapping[str, int], shipment: Shipment, *, is_solid: bool) -> dict[str, int]:
    # The view follows from the position, and the facing comes with the triangle.
    varyings = {name: width for name, width in parameters.items() if name not in ("view", "facing", "depth")}
    varyings |= {"screen": 2} if "depth" in parameters else {}
    varyings |= {"position": 3} if "view" in parameters or is_solid else {}
    varyings |= {"normal": 3} if is_solid else {"colour": 4} if shipment.is_flat else {}
    varyings |= {"onCanvas": 2} if shipment.target == "ui" else {}
    if len(varyings) > _MOST_VARYINGS:
        raise InputError(f"the effect interpolates {len(varyings)} values, and a shader has room for {_MOST_VARYINGS}")
    return varyings


def _sample(shipment: Shipment, names: Mapping[Source, str], texture: str, uv: str, level: str | None) -> str:
    picture, slot = shipment.pictures[texture], names[Source("texture", texture)]
    is_sprite = shipment.is_flat and texture == shipment.main
    if picture.is_filtered_decoded and not is_sprite:  # a sprite keeps whatever filter its owner chose
        return f"SampleLinear({slot}, {slot}_TexelSize, {uv})"
    uv = f"InAtlas({uv})" if is_sprite else uv
    if level is not None:
        fetch = f"tex2Dlod({slot}, float4({uv}, 0.0, {level}))"
    elif picture.sampling.mipmaps and MIP_BIAS in names:  # Metal and OpenGL ES pass over a texture's own
        fetch = f"tex2Dbias({slot}, float4({uv}, 0.0, {names[MIP_BIAS]}))"
    else:
        fetch = f"tex2D({slot}, {uv})"
    if picture.deep:
        return f"float4({fetch}.rrr, 1.0)"
    return f"InLinear({fetch})" if picture.decoded else f"InGamma({fetch})" if is_sprite else fetch
