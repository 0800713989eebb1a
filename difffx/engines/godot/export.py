"""An imported effect as a material and an animation for the user's own shader."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from torch import Tensor

from difffx.effects.effect import Effect
from difffx.effects.origin import Origin
from difffx.engines.godot.materials import PREFIXES
from difffx.engines.godot.resources import resource_text
from difffx.engines.unity.keys import UNWEIGHTED, cut
from difffx.files.atomic import replacing_files
from difffx.files.guard import Guard, check_folder_name
from difffx.language.curve import Key, component_keys
from difffx.language.stages import Source
from difffx.media.images import save_image
from difffx.storage.manifest import digest

# The material ends with a line for each file. Godot drops them when it saves it, which makes it the user's.
_STAMP = re.compile(r"^; difffx (\w+) (.+)\r?\n", re.MULTILINE)
_INSTANT = 1e-4  # seconds, in which a Bezier track makes a step


def export(
    effect: Effect, origin: Origin, folder: Path, name: str, span: tuple[float, float], guard: Guard
) -> list[str]:
    """Return notes for the user. Only a texture that the project does not have already is written."""
    kind, version, scene = type(effect), 3 if origin.engine == "godot3" else 4, effect.scene(span[0])
    prefix, kept = PREFIXES[version], origin.kept
    properties = {"shader": {"type": "Shader", "path": origin.reference}} | kept.get("material", {})
    values = {key: x.tolist() for key, x in scene.material.values.items()} | origin.held
    properties |= {prefix + key: _variant(values[key], of, version) for key, of in origin.kinds.items()}
    slot = "material_override" if kept["is_spatial"] else "material"
    tracks = list(_tracks(effect, origin, f".:{slot}:{prefix}", span, version))

    check_folder_name(folder, "an export for Godot is written to a folder")
    with replacing_files(folder) as staging:
        for texture, image in effect.textures().items():
            if texture in kept["samplers"] and not origin.still_has(texture, image):
                save_image(staging / f"{name}_{texture}.png", image.expand(max(3, len(image)), -1, -1))
                image_type = "Texture" if version == 3 else "Texture2D"
                properties[prefix + texture] = {"type": image_type, "path": f"{name}_{texture}.png"}
        if tracks:
            listed = {f"tracks/{index}/{key}": x for index, track in enumerate(tracks) for key, x in track.items()}
            animation = {"resource_name": name, "length": span[1] - span[0], **listed}
            _write(
                staging / f"{name}_animation.tres",
                resource_text({"type": "Animation", "properties": animation}, version),
            )
        material, text = (
            staging / f"{name}.tres",
            resource_text({"type": "ShaderMaterial", "properties": properties}, version),
        )
        _write(material, text)
        files = sorted(staging.iterdir())
        _write(material, text + "".join(f"; difffx {digest(file.read_bytes())} {file.name}\n" for file in files))
        guard.check([folder / file.name for file in files], lambda file: _is_ours(file, folder / material.name))

    shader = properties["shader"].get("path", "which it holds")
    notes = [f"{name}.tres is for your own shader, {shader}: make it a node's {slot}."]
    if tracks:
        notes.append(
            f"An AnimationPlayer under that node plays {name}_animation.tres, from {span[0]:g} s to {span[1]:g} s."
        )
    if kind.stored_shader and Source("time") in kind.stored_shader.reads:
        notes.append(f"The shader reads Godot's own TIME, which stood at {span[0]:g} s in the first frame.")
    return notes


def _variant(numbers: Sequence[float], kind: str, version: int) -> Any:
    rounded = [round(x) if kind in ("int", "bool") else float(f"{x:.7g}") for x in numbers]
    if len(numbers) == 1:
        return bool(rounded[0]) if kind == "bool" else rounded[0]
    if kind == "colour":
        return {"call": "Color", "with": [*rounded, 1.0][:4]}
    whole = "i" * (kind == "int" and version == 4)
    return {"call": "Plane" if (version, len(numbers)) == (3, 4) else f"Vector{len(numbers)}{whole}", "with": rounded}


def _tracks(
    effect: Effect, origin: Origin, path: str, span: tuple[float, float], version: int
) -> Iterator[dict[str, Any]]:
    floats = "PoolRealArray" if version == 3 else "PackedFloat32Array"
    for name, value in effect.values().items():
        components = [] if isinstance(value, Tensor) or name not in origin.kinds else component_keys(value)
        axes = "rgba" if origin.kinds.get(name) == "colour" else "xyzd" if version == 3 else "xyzw"
        for axis, keys in zip(axes, components):
            keys = _without_steps(cut(keys, *span))
            table = {"points": (floats, list(_points(keys))), "times": (floats, [key.time for key in keys])}
            table |= {"handle_modes": ("PackedInt32Array", [0] * len(keys))} if version == 4 else {}
            yield {
                "type": "bezier",
                "path": {"call": "NodePath", "with": [path + name + f":{axis}" * (len(components) > 1)]},
                "keys": {
                    "pairs": [[key, {"call": call, "with": parts}] for key, (call, parts) in sorted(table.items())]
                },
            }


def _without_steps(keys: list[Key]) -> list[Key]:
    smooth = keys[:1]
    for key in keys[1:]:
        if math.isinf(smooth[-1].out_slope) or math.isinf(key.in_slope):
            smooth[-1], key = smooth[-1]._replace(out_slope=0.0), key._replace(in_slope=0.0)
            smooth.append(Key(max(key.time - _INSTANT, (smooth[-1].time + key.time) / 2), smooth[-1].value))
        smooth.append(key)
    return smooth


def _points(keys: list[Key]) -> Iterator[float]:
    """Each key's value, and the offsets of its two handles."""
    gaps = [0.0, *(after.time - before.time for before, after in pairwise(keys)), 0.0]
    for key, (before, after) in zip(keys, pairwise(gaps)):
        yield key.value
        for gap, weight, slope in (-before, key.in_weight, key.in_slope), (after, key.out_weight, key.out_slope):
            reach = gap * (UNWEIGHTED if weight is None else weight)
            yield from (reach, reach * slope if reach else 0.0)


def _write(file: Path, text: str) -> None:
    file.write_text(text, "utf-8", newline="\n")


def _is_ours(file: Path, material: Path) -> bool:
    text = material.read_text("utf-8", "replace") if material.is_file() else ""
    contents = _STAMP.sub("", text).encode() if file == material else file.read_bytes()
    return (digest(contents), file.name) in _STAMP.findall(text)
