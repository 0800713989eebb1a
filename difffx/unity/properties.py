"""What an effect's parameters and textures are called in Unity."""

from collections.abc import Collection, Mapping

from difffx.effects.effect import PLACEMENT, Effect
from difffx.errors import InputError

# The parameters that Unity keeps as each texture slot's scale and offset.
SLOTS = {"main": ("tiling", "offset"), "noise": ("noise_tiling", "noise_offset")}
IN_SLOTS = frozenset(name for names in SLOTS.values() for name in names)


def property_names(
    kind: type[Effect], renames: Mapping[str, str] | None = None, placement: Collection[str] = ()
) -> dict[str, str]:
    """The property of "main", "noise", "time" and each parameter that is neither in a slot nor the scene's.

    `renames` has those keys, or the default properties. `placement` are scene parameters to include all the same.
    """
    # `_Time` is Unity's own, and counts from when the level loaded.
    defaults = {"main": "_MainTex", "noise": kind.noise_property, "time": "_EffectTime"}
    for name in kind.declared:
        if name not in IN_SLOTS and (name not in PLACEMENT or name in placement):
            defaults[name] = "_" + "".join(word[:1].upper() + word[1:] for word in name.split("_"))
    keys = {default: key for key, default in defaults.items()} | {key: key for key in defaults}
    names = dict(defaults)
    for old, new in (renames or {}).items():
        if old not in keys:
            known = ", ".join(defaults.values())
            raise InputError(f"property {old!r}: {kind.__name__} has no such property; it has {known}")
        names[keys[old]] = new
    return names
