"""An effect's values and curves, from the materials and animation clips of a Unity project."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import torch

from difffx.core.curve import Curve, Key
from difffx.effects.effect import Effect
from difffx.errors import InputError
from difffx.unity.clips import Tracks, keys_of, listed, matching, tracks_of
from difffx.unity.documents import Source, reading
from difffx.unity.materials import read_material
from difffx.unity.properties import SLOTS, property_names

Renames = Mapping[str, str] | None

_CLOCK_TOLERANCE = 1e-3  # seconds


class Imported(dict[str, Any]):
    """Values by parameter. `notes` say in words what was imported and what was not."""

    def __init__(self) -> None:
        super().__init__()
        self.notes: list[str] = []
        self.found: set[str] = set()  # keys of `property_names`


def load_material(path: Source, kind: type[Effect], properties: Renames = None) -> Imported:
    """The parameters of `kind` that a .mat file holds. `properties` maps them, or their properties, to its names."""
    imported = _material(path, kind, property_names(kind, properties), passed_over=())
    _check_renames(kind, properties, imported.found | {"time"}, [path])
    return imported


def load_curves(path: Source, kind: type[Effect], properties: Renames = None) -> Imported:
    """The curves of an .anim file that drive parameters of `kind`.

    A clip's only curve, whatever it is called, drives an effect's only animated parameter. Where the clip plays the
    effect's time, as an exported one does, the curves are put back on that clock.
    """
    names = property_names(kind, properties)
    imported = _curves(path, kind, names)
    # The same `properties` serve the material, so a constant's new name need not be in the clip.
    constants = {key for key in names if key not in kind.declared or not kind.declared[key].animated}
    _check_renames(kind, properties, imported.found | constants, [path])
    return imported


def load_for_fit(material: Source | None, clip: Source | None, kind: type[Effect], properties: Renames) -> Imported:
    """Both together. A material holds one moment of what a fit gives a curve, which says nothing of the others."""
    names, imported = property_names(kind, properties), Imported()
    curves = _curves(clip, kind, names) if clip else Imported()
    moving = {*curves, *(name for name, param in kind.declared.items() if param.animated and param.free)}
    for part in _material(material, kind, names, moving) if material else Imported(), curves:
        imported |= part
        imported.notes += part.notes
        imported.found |= part.found
    _check_renames(kind, properties, imported.found, [path for path in (material, clip) if path])
    return imported


def _material(path: Source, kind: type[Effect], names: dict[str, str], passed_over: Collection[str]) -> Imported:
    material, imported = read_material(path), Imported()
    for key, name in names.items():
        param = kind.declared.get(key)
        if key in SLOTS and name in material.slots:
            imported.update(zip(SLOTS[key], material.slots[name]))
        elif param and param.shape and name in material.vectors:
            imported[key] = material.vectors[name][: param.shape[0]]
        elif param and not param.shape and name in material.scalars:
            imported[key] = material.scalars[name]
        else:
            continue
        imported.found.add(key)
    missing = [name for key, name in names.items() if key not in imported.found and key != "time"]
    if imported.found <= {"main"}:  # nearly every material has a _MainTex
        wanted = f"{kind.__name__}'s properties ({', '.join(missing)})"
        raise InputError(f"{path}: it has none of {wanted}; --property OLD=NEW renames them")
    # A slot that equals the one it follows stays tied to it.
    for name in [name for name, value in imported.items() if value == imported.get(str(kind.declared[name].follows))]:
        del imported[name]
    moments = [key for key in names if key in passed_over and imported.pop(key, None) is not None]
    taken = [key for key in names if key in imported.found and key not in moments]
    used = {names[key] for key in imported.found} | {names["time"]}
    imported.notes = _notes(
        path,
        {
            "imported": [f"{' and '.join(SLOTS.get(key, [key]))} from {names[key]}" for key in taken],
            "not imported, being one moment of a curve": [names[key] for key in moments],
            "not imported, since the file has none": missing,
            f"not imported, since {kind.__name__} has none": [n for part in material for n in part if n not in used],
        },
    )
    return imported


def _curves(path: Source, kind: type[Effect], names: dict[str, str]) -> Imported:
    scalars = [name for name, param in kind.declared.items() if name in names and not param.shape]
    animated = [name for name in scalars if kind.declared[name].animated]
    imported = Imported()
    with reading(path, "AnimationClip") as clip:
        tracks = tracks_of(clip)
        _refuse_vectors(tracks, {key: name for key, name in names.items() if key not in ("time", *scalars)})
        found = {key: matches for key in ("time", *scalars) if (matches := matching(tracks, names[key]))}
        spare = {track: curve for track, curve in tracks.items() if not any(track in used for used in found.values())}
        unnamed = len(animated) == 1 and names[animated[0]] == property_names(kind)[animated[0]]
        if found.keys() <= {"time"} and unnamed and len(spare) == 1:
            found[animated[0]], spare = spare, {}
        if not found:
            wanted = ", ".join(names[key] for key in animated or scalars)
            raise InputError(f"it animates {listed(tracks)}, and not {wanted}; --property OLD=NEW renames them")
        imported.found = set(found)
        start = _clock_start(keys_of(found.pop("time")), names["time"]) if "time" in found else 0.0
        for name, matches in found.items():
            imported[name] = Curve.from_keys([key._replace(time=key.time + start) for key in keys_of(matches)])
    taken = [f"the curve of {name} from {listed(matches)}" for name, matches in found.items()]
    left = [listed(spare)] if spare else []
    imported.notes = _notes(path, {"imported": taken, f"not imported, since {kind.__name__} has none": left})
    return imported


def _refuse_vectors(tracks: Tracks, vectors: Mapping[str, str]) -> None:
    for key, name in vectors.items():
        stem = f"{name}_ST" if key in SLOTS else name
        if moving := {track: curve for track, curve in tracks.items() if track[1].partition(".")[0] == stem}:
            raise InputError(f"it animates {listed(moving)}, and only a scalar can be a curve")


def _clock_start(keys: list[Key], name: str) -> float:
    """The effect's time when the clip begins."""
    start, times = keys[0].value - keys[0].time, torch.linspace(keys[0].time, keys[-1].time, 4 * len(keys))
    if (Curve.from_keys(keys)(times) - times - start).abs().max() > _CLOCK_TOLERANCE:
        raise InputError(f"its {name} does not run at one second a second; give the frames' own times with --times")
    return start


def _check_renames(kind: type[Effect], properties: Renames, found: Collection[str], paths: list[Source]) -> None:
    defaults = property_names(kind)
    for old, new in (properties or {}).items():
        if not any(old in (key, defaults[key]) for key in found):
            files = " or ".join(map(str, paths)) or "any file, since neither --material nor --curve is given"
            raise InputError(f"property {old}={new}: there is no {new!r} of its type in {files}")


def _notes(path: Source, groups: Mapping[str, list[str]]) -> list[str]:
    return [f"{Path(path).name}: {label}: {', '.join(names)}" for label, names in groups.items() if names]
