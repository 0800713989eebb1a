"""Values and curves from the materials and animation clips of a Unity project."""

import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from difffx.core.curve import Curve, Key
from difffx.effects.effect import Effect
from difffx.errors import InputError
from difffx.unity.properties import SLOTS, property_names

Source = str | os.PathLike[str]


def load_material(
    path: Source, kind: type[Effect], properties: Mapping[str, str] | None = None
) -> dict[str, float | tuple[float, ...]]:
    """The parameters of `kind` that a .mat file holds. `properties` maps them, or their properties, to its names."""
    names = property_names(kind, properties)
    with _reading(path, "Material") as material:
        saved = {"m_Ints": []} | material["m_SavedProperties"]  # older editors have no integers
        slots, floats, integers, vectors = (
            {name: value for entry in saved[section] for name, value in entry.items()}
            for section in ("m_TexEnvs", "m_Floats", "m_Ints", "m_Colors")
        )
        scalars = floats | integers
        values: dict[str, float | tuple[float, ...]] = {}
        for key, name in names.items():
            param = kind.declared.get(key)
            if key in SLOTS and name in slots:
                for parameter, field in zip(SLOTS[key], ("m_Scale", "m_Offset")):
                    values[parameter] = tuple(_finite(slots[name][field][axis]) for axis in "xy")
            elif param and param.shape and name in vectors:
                values[key] = tuple(_finite(vectors[name][channel]) for channel in "rgba"[: param.shape[0]])
            elif param and not param.shape and name in scalars:
                values[key] = _finite(scalars[name])
        if not values:
            wanted = ", ".join(name for key, name in names.items() if key != "time")
            raise InputError(f"it has none of {kind.__name__}'s properties ({wanted}); --property OLD=NEW renames them")
    # A slot that equals the one it follows stays tied to it.
    return {name: value for name, value in values.items() if value != values.get(str(kind.declared[name].follows))}


def load_curves(path: Source, kind: type[Effect], properties: Mapping[str, str] | None = None) -> dict[str, Curve]:
    """The curves of an .anim file that drive parameters of `kind`.

    A clip's only curve, whatever it is called, drives an effect's only animated parameter. Where the clip plays the
    effect's time, as an exported one does, the curves are put back on that clock.
    """
    names = property_names(kind, properties)
    scalars = [name for name, param in kind.declared.items() if name in names and not param.shape]
    animated = [name for name in scalars if kind.declared[name].animated]
    with _reading(path, "AnimationClip") as clip:
        tracks = _tracks(clip)
        found = {key: keys for key in ("time", *scalars) if (keys := _keys_of(tracks, names[key]))}
        unnamed = len(animated) == 1 and names[animated[0]] == property_names(kind)[animated[0]]
        if not found and unnamed and len(tracks) == 1:
            found = {animated[0]: _keys(*tracks.values())}
        if not found:
            wanted = ", ".join(names[key] for key in animated or scalars)
            raise InputError(f"it animates {_listed(tracks)}, and not {wanted}; --property OLD=NEW renames them")
        clock = found.pop("time", [Key(0, 0)])[0]
        start = clock.value - clock.time
        return {name: Curve.from_keys([k._replace(time=k.time + start) for k in keys]) for name, keys in found.items()}


def load_curve(path: Source, attribute: str | None = None) -> Curve:
    """The only float curve of an .anim file, or the one for `attribute`: "_Percent", or "child/path:m_Radius"."""
    with _reading(path, "AnimationClip") as clip:
        tracks = _tracks(clip)
        keys = _keys(*tracks.values()) if attribute is None and len(tracks) == 1 else _keys_of(tracks, attribute)
        if not keys:
            problem = "name the attribute to read" if attribute is None else f"there is no curve for {attribute!r}"
            raise InputError(f"it animates {_listed(tracks)}; {problem}")
        return Curve.from_keys(keys)


@contextmanager
def _reading(path: Source, class_name: str) -> Iterator[dict[str, Any]]:
    """The file's first object of a class, with every scalar a string. Faults in the block are put down to the file."""
    try:
        text = Path(path).read_text("utf-8-sig", "replace")
        if "\0" in text:
            raise InputError(
                "it is binary, not text: in Unity, set Edit > Project Settings > Editor > Asset Serialization to "
                "Force Text, and save the project"
            )
        # YAML parsers refuse Unity's document headers, and would mistype Infinity, 1e-07 and all-digit GUIDs.
        documents = re.split(r"^--- !u!.*\n", text, flags=re.MULTILINE)[1:]
        wanted = [document for document in documents if re.match(rf"\s*{class_name}:", document)]
        if not wanted:
            raise InputError(f"it holds no Unity {class_name}")
        yield yaml.load(wanted[0], yaml.BaseLoader)[class_name]
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}") from error
    except (yaml.YAMLError, RecursionError, LookupError, TypeError, AttributeError, ValueError) as error:
        cause = f"no {error}" if isinstance(error, KeyError) else " ".join(str(error).split())[:200]
        raise InputError(f"{path}: its {class_name} is cut short or malformed ({cause})") from error


def _tracks(clip: dict[str, Any]) -> dict[tuple[str, str], dict[str, Any]]:
    """The float curves, by the path of their object and their attribute."""
    clip["m_AnimationClipSettings"]  # it follows the curves, so a file that was cut short among them lacks it
    return {(t["path"], t["attribute"].removeprefix("material.")): t["curve"] for t in clip["m_FloatCurves"]}


def _keys_of(tracks: dict[tuple[str, str], dict[str, Any]], name: str | None) -> list[Key]:
    spellings = {
        (path, attribute): [
            f"{where}{what}" for where in ("", f"{path}:") for what in (attribute, f"material.{attribute}")
        ]
        for path, attribute in tracks
    }
    matches = {track: tracks[track] for track in tracks if name in spellings[track]}
    if any(curve != next(iter(matches.values())) for curve in matches.values()):
        raise InputError(f"it animates {name} differently on several objects: name one of {_listed(matches)}")
    return _keys(next(iter(matches.values()))) if matches else []


def _keys(curve: dict[str, Any]) -> list[Key]:
    keys = []
    for key in curve["m_Curve"]:
        mode = int(key.get("weightedMode", 0))
        weights = [_finite(key[side]) if mode & bit else None for side, bit in (("inWeight", 1), ("outWeight", 2))]
        slopes = float(key["inSlope"]), float(key["outSlope"])
        keys.append(Key(_finite(key["time"]), _finite(key["value"]), *slopes, *weights))
    return keys


def _listed(tracks: Mapping[tuple[str, str], object]) -> str:
    nested = any(path for path, _ in tracks)
    names = [repr(f"{path}:{attribute}" if nested else attribute) for path, attribute in tracks]
    return ", ".join(names[:8] + ["..."] * (len(names) > 8)) or "no float"


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number
