"""The values that a Unity material holds."""

from pathlib import Path
from typing import Any, NamedTuple

from difffx.engines.unity.documents import File, find_asset, finite, reading
from difffx.errors import InputError

Numbers = tuple[float, ...]


class Material(NamedTuple):
    """By property. A slot is a texture's tiling and offset."""

    slots: dict[str, tuple[Numbers, Numbers]]
    scalars: dict[str, float]
    vectors: dict[str, Numbers]


def read_material(path: File, descendants: tuple[Path, ...] = ()) -> Material:
    """A Material Variant holds only what it changes, so its parent's values come with it."""
    with reading(path, "Material") as material:
        saved = {"m_Ints": []} | material["m_SavedProperties"]  # older editors have no integers
        slots, floats, integers, vectors = (
            dict(map(_property, saved[section])) for section in ("m_TexEnvs", "m_Floats", "m_Ints", "m_Colors")
        )
        own = Material(
            {name: (_numbers(slot["m_Scale"], "xy"), _numbers(slot["m_Offset"], "xy")) for name, slot in slots.items()},
            {name: finite(value) for name, value in (floats | integers).items()},
            {name: _numbers(value, "rgba") for name, value in vectors.items()},
        )
        guid = material.get("m_Parent", {}).get("guid")
        if guid is None:
            return own
        parent = find_asset(guid, ".mat", Path(path))
        if parent is None:
            raise InputError(
                f"it is a Material Variant, and its parent (GUID {guid}) is neither in its project nor beside it; "
                "use it from within the project, or flatten it in Unity"
            )
        if parent in descendants:
            raise InputError("it is a Material Variant that descends from itself")
        inherited = read_material(parent, (*descendants, parent))
    return Material(inherited.slots | own.slots, inherited.scalars | own.scalars, inherited.vectors | own.vectors)


def _property(entry: dict[str, Any]) -> tuple[str, Any]:
    if entry.keys() == {"first", "second"}:  # as older editors write it
        return entry["first"]["name"], entry["second"]
    (named,) = entry.items()
    return named


def _numbers(fields: dict[str, str], axes: str) -> Numbers:
    return tuple(finite(fields[axis]) for axis in axes)
