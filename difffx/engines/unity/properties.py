"""What an effect's parameters and textures are called in Unity."""

from collections.abc import Collection, Mapping

from difffx.effects.effect import Effect
from difffx.errors import InputError
from difffx.language.stages import Group, Source

TIME, MAIN = Source("time"), Source("texture", "main")
# Unity keeps these with each texture slot, and animates them as the four components of its NAME_ST.
PLACING: tuple[Group, ...] = ("tiling", "offset")


def property_names(
    kind: type[Effect], renames: Mapping[str, str] | None = None, stage: Collection[Source] = ()
) -> dict[Source, str]:
    """The property of each texture, of the time, of each of the effect's own parameters, and of those of `stage`."""
    sources = [*(Source("texture", name) for name in kind.declared_textures), TIME]
    sources += [
        source for source in kind.names if source.group == "value" or (source.group == "stage" and source in stage)
    ]
    # `_Time` is Unity's own, and counts from when the level loaded.
    special = {MAIN: "_MainTex", Source("texture", "noise"): kind.noise_property, TIME: "_EffectTime"}
    defaults = {source: special.get(source) or _property(label(kind, source)) for source in sources}
    return defaults | {renamed(kind, defaults, old): new for old, new in (renames or {}).items()}


def renamed(kind: type[Effect], defaults: Mapping[Source, str], old: str) -> Source:
    """What a rename means, by its default property or by difffx's name."""
    sources = {default: source for source, default in defaults.items()} | {label(kind, s): s for s in defaults}
    if old not in sources:
        raise InputError(
            f"property {old!r}: {kind.__name__} has no such property; it has {', '.join(defaults.values())}"
        )
    return sources[old]


def label(kind: type[Effect], source: Source) -> str:
    return kind.names.get(source, source.name or "time")


def _property(name: str) -> str:
    if name.startswith("_"):  # it is one already
        return name
    return "_" + "".join(word[:1].upper() + word[1:] for word in name.replace(".", "_").split("_"))
