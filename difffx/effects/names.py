"""An effect's one namespace: its own parameters, then its textures' and the stage's, under whatever names are left."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from difffx.errors import InputError
from difffx.language.declarations import Param, Texture
from difffx.language.stages import Source
from difffx.scene.stage import STAGE_PARAMS

_PLAIN_NAME = re.compile("[A-Za-z_][A-Za-z0-9_]*")
_PLACING = {"tiling": (-8, 8), "offset": (-1, 1)}


class Namespace(NamedTuple):
    """By the name that users know each parameter by, and back. `slots` are the module's attributes, textures' too."""

    declared: dict[str, Param]
    sources: dict[str, Source]
    names: dict[Source, str]
    slots: dict[Source, str]


def qualified(source: Source) -> str:
    """The name that always reaches it: "stage.scale", "flow.tiling"."""
    if source.group in _PLACING:
        return f"{source.name}.{source.group}"
    return f"stage.{source.name}" if source.group == "stage" else source.name


def usual_name(source: Source) -> str:
    if source.group in _PLACING:
        return source.group if source.name == "main" else f"{source.name}_{source.group}"
    return source.name


def namespace(own: Mapping[str, Param], textures: Mapping[str, Texture], is_taken: Callable[[str], bool]) -> Namespace:
    """`is_taken` says which attributes a module needs for itself."""
    for name in (*own, *textures):
        if not _PLAIN_NAME.fullmatch(name):
            raise InputError(f"a parameter or a texture cannot be called {name!r}: use letters, digits and _")
    placing = [Source(group, name) for name in textures for group in ("tiling", "offset")]
    shared = [*placing, *(Source("stage", name) for name in STAGE_PARAMS)]
    names = {s: qualified(s) if usual_name(s) in {*own, *textures} else usual_name(s) for s in shared}
    names |= {Source("value", name): name for name in own}
    params = {Source("stage", name): param for name, param in STAGE_PARAMS.items()}
    params |= {Source("value", name): param for name, param in own.items()}
    for source in placing:
        texture = textures[source.name]
        if texture.follows is not None and texture.follows not in textures:
            raise InputError(f"the texture {source.name} follows {texture.follows!r}, which is no texture")
        follows = texture.follows and names[source._replace(name=texture.follows)]
        params[source] = Param(getattr(texture, source.group), *_PLACING[source.group], free=False, follows=follows)

    slots: dict[Source, str] = {}
    for source, name in [*((Source("texture", name), name) for name in textures), *names.items()]:
        slot = name.replace(".", "_")
        while slot.startswith("__") or is_taken(slot) or slot in slots.values():
            slot = f"own_{slot}"
        slots[source] = slot
    declared = {name: params[source] for source, name in names.items()}
    return Namespace(declared, {name: source for source, name in names.items()}, names, slots)
