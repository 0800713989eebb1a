"""An effect's programs as a `canvas_item` or `spatial` shader, of Godot 3 or 4."""

import functools
import re
from collections.abc import Mapping

from difffx.compiler.shader import passed_widths
from difffx.engines.controls import Control
from difffx.engines.names import MIP_BIAS, TIME, check_names, label, variable_names, with_renames
from difffx.engines.pictures import Picture
from difffx.engines.shipment import Shipment
from difffx.engines.templating import environment
from difffx.errors import InputError
from difffx.language.stages import VARYINGS, Source
from difffx.scene.camera import focal_length
from difffx.shaders import printer
from difffx.shaders.languages import GODOT

_HELPERS = ("ramp", "power", "mirrored", "finely", "sample_linear", "converted", "decoded")
_MATRICES = {
    3: {"world": "WORLD_MATRIX", "camera": "CAMERA_MATRIX"},
    4: {"world": "MODEL_MATRIX", "camera": "INV_VIEW_MATRIX"},
}


def uniform_names(shipment: Shipment) -> dict[Source, str]:
    kind, names = shipment.kind, {}
    for source in shipment.sources:
        wish = {"texture": f"{source.name}_texture", TIME.group: "effect_time"}.get(source.group, label(kind, source))
        if not (shipment.is_flat and source == Source("texture", shipment.main)):
            wish = re.sub(r"\W", "_", wish)
            names[source] = wish if GODOT.is_free(wish) else f"{wish.lower().strip('_')}_value"
    names = with_renames(kind, names, shipment.renames)
    check_names(kind, names, GODOT.is_free)
    return names


def shader_text(
    shipment: Shipment, names: Mapping[Source, str], controls: Mapping[Source, Control], version: int
) -> str:
    shader, state, is_linear = shipment.shader, shipment.kind.state, shipment.effect.options.linear
    if (state.blend, version, shipment.is_flat) == ("premultiplied", 3, False):
        raise InputError("engine: Godot 3 has no premultiplied blending for a mesh; Godot 4 has")
    uniforms = _supplied(shipment, names, version) | dict(names)
    # Whether the engine hands over, and expects, colours as they are stored.
    is_srgb, wanted = "true" if shipment.is_flat else "OUTPUT_IS_SRGB", "false" if is_linear else "true"
    for source, control in controls.items():
        if control.kind == "colour":
            picked = names[source] if is_srgb == wanted else f"converted({names[source]}, {is_srgb}, {wanted})"
            uniforms[source] = picked + ".rgb" * (len(control.value) == 3)
    reads, widths = shader.fragment.reads, passed_widths(shader.vertex)
    variables = variable_names(reads, GODOT, names)
    passed = {variables[source]: source.name for source in reads if source.group == "passed"}

    def surroundings(inputs: Mapping[Source, str]) -> printer.Surroundings:
        sample = functools.partial(_sample, shipment, names, version=version)
        return printer.Surroundings(GODOT, uniforms | dict(inputs), sample, {*names.values(), *passed})

    around, premultiplied = surroundings(variables), state.blend == "premultiplied"
    fragment = printer.fragment_body(shader.fragment, "vec4 shaded = {};", around, premultiplied=premultiplied)
    seen = {source.name for source in reads if source.group == "pixel"}
    seen |= ({"position"} if "view" in seen else set()) | ({"screen"} if "upwards" in fragment else set())
    vertex, moving = "", shipment.attributes
    if shader.vertex:
        outputs = {name: f"{variable} = {{}};" for variable, name in passed.items()}
        outputs |= {
            "uv": "UV = flipped({});",
            "colour": "COLOR = {};",
            "normal": "NORMAL = ({}) * vec3(1.0, 1.0, -1.0);",
        }
        around = surroundings({Source("vertex", name): name for name in moving})
        vertex = printer.vertex_body(shader.vertex, outputs | {"position": "vec3 moved = {};"}, around)
    shown = None if is_srgb == wanted else f"converted(shaded, {wanted}, {is_srgb})"
    helpers = {name for name in _HELPERS if re.search(rf"\b{name}\(", f"{fragment}{vertex}{shown}")}
    return (
        environment(__package__)
        .get_template("shader.jinja")
        .render(
            version=version,
            is_flat=shipment.is_flat,
            state=state,
            has_prepass=shipment.has_prepass,
            matrices=_MATRICES[version],
            samplers={names[s]: _hints(shipment.pictures[s.name], version) for s in names if s.group == "texture"},
            controls={names[source]: control for source, control in controls.items()},
            passed={variable: widths[name] for variable, name in passed.items()},
            moving=moving,
            seen={name: width for name, width in VARYINGS.items() if name in seen},
            helpers=helpers,
            vertex=vertex,
            fragment=fragment,
            shown=shown,
            type=GODOT.type_name,
        )
    )


def _supplied(shipment: Shipment, names: Mapping[Source, str], version: int) -> dict[Source, str]:
    """What an imported shader may read of the scene."""
    stage, (height, width) = shipment.scene.stage, shipment.size
    focal = f"{focal_length(stage.fov).item():.7}" if shipment.is_flat else "abs(PROJECTION_MATRIX[1][1])"
    scene = {
        "screen": "(1.0 / SCREEN_PIXEL_SIZE)" if shipment.is_flat else "VIEWPORT_SIZE",
        "viewport": f"vec2({width}.0, {height}.0)",
        "lens": f"vec3({focal}, {float(stage.clip_planes[0])}, {float(stage.clip_planes[1])})",
        "linear": str(float(shipment.effect.options.linear)),
    }
    for of, matrix in _MATRICES[version].items():
        for row, axis in enumerate("xyz"):  # mirrored in z
            entries = [f"{'-' * ((row == 2) != (column == 2))}{matrix}[{column}][{row}]" for column in range(4)]
            scene[f"{of}_{axis}"] = f"vec4({', '.join(entries)})"
    sizes = {Source("size", s.name): f"vec2(textureSize({names[s]}, 0))" for s in names if s.group == "texture"}
    return sizes | {Source("scene", name): text for name, text in scene.items()}


def _hints(picture: Picture, version: int) -> list[str]:
    """Godot 3 keeps these with the image."""
    chosen = (
        "filter_nearest" if picture.sampling.filter == "point" else "filter_linear"
    ) + "_mipmap" * picture.sampling.mipmaps
    return [chosen, "repeat_enable" if picture.sampling.wrap == "repeat" else "repeat_disable"] if version == 4 else []


def _sample(
    shipment: Shipment, names: Mapping[Source, str], texture: str, uv: str, level: str | None, version: int
) -> str:
    picture, sampler, uv = shipment.pictures[texture], names.get(Source("texture", texture)), f"flipped({uv})"
    if sampler is None:
        sampler, uv = "TEXTURE", f"region.xy + region.zw * {uv}"
    elif picture.sampling.wrap == "mirror" and version == 4:  # its samplers only clamp or repeat
        uv = f"mirrored({uv})"
    if picture.is_filtered_decoded and sampler != "TEXTURE":  # a sprite keeps whatever filter its owner chose
        return f"sample_linear({sampler}, {uv})"
    if level is not None:
        fetch = f"textureLod({sampler}, {uv}, {level})"
    else:
        bias = f", {names[MIP_BIAS]}" if picture.sampling.mipmaps and MIP_BIAS in names else ""
        fetch = f"texture({sampler}, {uv}{bias})"
    return f"finely({fetch})" if picture.deep else f"decoded({fetch})" if picture.decoded else fetch
