"""An effect's curves as Unity's animation clips: one for its object, and one for the camera."""

import zlib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from torch import Tensor

from difffx.effects.effect import Effect
from difffx.engines.unity.keys import aligned, cut
from difffx.engines.unity.properties import PLACING, TIME
from difffx.engines.unity.templating import write_asset
from difffx.language.curve import Key, component_keys
from difffx.language.stages import Source
from difffx.scene.stage import CAMERA, POSE

_TRANSFORM, _CAMERA, _MESH_RENDERER = 4, 20, 23  # Unity's numbers for these classes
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
    folder: Path,
    name: str,
    effect: Effect,
    names: Mapping[Source, str],
    span: tuple[float, float],
    colours: Collection[str] = (),
) -> list[str]:
    """With a controller for each, and return notes on them. `colours` are the properties of that type."""
    moving = {effect.sources[key]: value for key, value in _with_followers(effect).items()}
    curves = {source: [cut(keys, *span) for keys in components] for source, components in moving.items()}
    curves[TIME] = [cut([Key(time, time, 1.0, 1.0) for time in sorted(set(span))], *span)]
    on_stage = {source.name: keys for source, keys in curves.items() if source.group == "stage" and effect.mesh}
    lens = [Track("field of view", _CAMERA, zlib.crc32(b"field of view"), 0, keys) for keys in on_stage.get("fov", ())]
    clips = {
        name: (list(_material_tracks(effect, curves, names, colours)), {part: part for part in POSE}),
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
    exported = (*POSE, *CAMERA) if effect.mesh else ()
    if left := [effect.names[s] for s in moving if s.group == "stage" and s.name not in exported and s not in names]:
        notes.append(f"The curve of {', '.join(left)} has no counterpart in a Unity scene, and is not in a clip.")
    return notes or ["Nothing changes with time, so there is no animation clip."]


def _with_followers(effect: Effect) -> dict[str, list[list[Key]]]:
    values, moving = effect.values(), {}
    for name in effect.declared:
        leader = name
        while leader not in values:
            leader = str(effect.declared[leader].follows)
        if not isinstance(value := values[leader], Tensor):
            moving[name] = component_keys(value)
    return moving


def _material_tracks(
    effect: Effect, curves: Mapping[Source, list[list[Key]]], names: Mapping[Source, str], colours: Collection[str]
) -> Iterator[Track]:
    for source, name in names.items():
        components = curves.get(source, [])
        if source.group == "texture" and any(source._replace(group=group) in curves for group in PLACING):
            # An Animator writes all four components, so those that stand still need a key too.
            still = effect.scene(0.0).material.textures[source.name]
            for group in PLACING:
                held = [[Key(0.0, x)] for x in getattr(still, group).tolist()]
                components = components + curves.get(source._replace(group=group), held)
            name = f"{name}_ST"
        hashed = zlib.crc32(name.encode()) % 2**_HASH_BITS
        for index, keys in enumerate(components):
            axes, first = ("rgba", _COLOUR) if name in colours else ("xyzw", 0)
            suffix, kind = (f".{axes[index]}", first + index) if len(components) > 1 else ("", _FLOAT)
            yield Track(f"material.{name}{suffix}", _MESH_RENDERER, hashed | kind << _HASH_BITS, _MATERIAL, keys)
