"""An effect's curves as Unity's animation clips: one for its object, and one for the camera."""

import zlib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from difffx.engines.keys import aligned
from difffx.engines.names import PLACING
from difffx.engines.shipment import Shipment
from difffx.engines.unity.components import component_file
from difffx.engines.unity.templating import guid, write_asset
from difffx.language.curve import Key
from difffx.language.stages import Source
from difffx.scene.stage import CAMERA, POSE

_CAMERA, _SCRIPT, _RENDERERS = 20, 114, {"mesh": 23, "sprite": 212}  # Unity's numbers for these classes
_MATERIAL = 22  # its number for a binding to a material's property
_HASH_BITS = 28  # of a property's name, above which stands the component, or this for a float
_FLOAT = 8
_COLOUR = 4  # what a colour's components count from


class Track(NamedTuple):
    attribute: str
    class_id: int
    binding: int
    custom_type: int
    keys: list[Key]
    script: str = "{fileID: 0}"


class Motion(NamedTuple):
    """A vector of a Transform: the clip's list for it, the editor's name, and its binding and custom type."""

    section: str
    attribute: str
    binding: int
    custom_type: int


_MOTIONS = {
    "position": Motion("m_PositionCurves", "m_LocalPosition", 1, 0),
    "rotation": Motion("m_EulerCurves", "localEulerAnglesRaw", 4, 4),
    "scale": Motion("m_ScaleCurves", "m_LocalScale", 3, 0),
}


def write_clips(
    folder: Path, shipment: Shipment, names: Mapping[Source, str], colours: Collection[str] = ()
) -> list[str]:
    """With a controller for each, and return notes on them. `colours` are the properties of that type."""
    name, span, has_stage = shipment.name, shipment.span, shipment.effect.mesh and not shipment.is_flat
    on_stage = {source.name: keys for source, keys in shipment.curves.items() if source.group == "stage" and has_stage}
    lens = [Track("field of view", _CAMERA, zlib.crc32(b"field of view"), 0, keys) for keys in on_stage.get("fov", ())]
    clips = {
        name: (list(_material_tracks(shipment, names, colours)), {part: part for part in POSE}),
        f"{name}_camera": (lens, dict(zip(POSE, CAMERA[:2]))),
    }
    notes = []
    for clip, (tracks, parts) in clips.items():
        motions = {_MOTIONS[part]: aligned(on_stage[key]) for part, key in parts.items() if key in on_stage}
        if tracks or motions:
            write_asset(folder / f"{clip}.anim", tracks=tracks, motions=motions, length=span[1] - span[0])
            write_asset(folder / f"{clip}.controller")
            played = [track.attribute.removeprefix("material.").partition(".")[0] for track in tracks]
            played = list(dict.fromkeys(played + [part for part, key in parts.items() if key in on_stage]))
            where = "" if clip == name else " on the camera"
            when = f"from {span[0]:g} s to {span[1]:g} s"
            notes.append(f"An Animator with {clip}.controller{where} plays {', '.join(played)} {when}.")
    notes += shipment.notes_on_curves([*names, *(Source("stage", part) for part in (*POSE, *CAMERA) if has_stage)])
    return notes or ["Nothing changes with time, so there is no animation clip."]


def _material_tracks(shipment: Shipment, names: Mapping[Source, str], colours: Collection[str]) -> Iterator[Track]:
    curves, script = shipment.curves, f"{{fileID: 11500000, guid: {guid(component_file(shipment))}, type: 3}}"
    for source, name in names.items():
        components = curves.get(source, [])
        if shipment.slides(source):
            # An Animator writes all four components, so those that stand still need a key too.
            still = shipment.scene.material.textures[source.name]
            for group in PLACING:
                held = [[Key(0.0, x)] for x in getattr(still, group).tolist()]
                components = components + curves.get(source._replace(group=group), held)
            name = f"{name}_ST"
        hashed = zlib.crc32(name.encode()) % 2**_HASH_BITS
        for index, keys in enumerate(components):
            axes, first = ("rgba", _COLOUR) if name in colours and shipment.target != "ui" else ("xyzw", 0)
            field, kind = (f"{name}.{axes[index]}", first + index) if len(components) > 1 else (name, _FLOAT)
            if shipment.target == "ui":
                yield Track(field, _SCRIPT, zlib.crc32(field.encode()), 0, keys, script)
            else:
                binding = hashed | kind << _HASH_BITS
                yield Track(f"material.{field}", _RENDERERS[shipment.target], binding, _MATERIAL, keys)
