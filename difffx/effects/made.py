"""Effects that are made from data while a program runs, and not from a class statement."""

import copyreg
from collections.abc import Mapping
from typing import Any

from difffx.effects.effect import Effect
from difffx.language.declarations import Param, Texture

_SET_LATER = ("state", "noise_property", "stored_shader", "origin", "presets")


class _Made(type):
    """No module holds such a class, so it is pickled whole."""


def effect_class(
    name: str, params: Mapping[str, Param], textures: Mapping[str, Texture], attributes: Mapping[str, Any]
) -> type[Effect]:
    """With just these textures."""
    kind: Any = _Made(name, (Effect,), {"declared_textures": {}, "__module__": __name__, **attributes})
    kind.declare(params, textures)
    return kind


def _reduced(kind: Any) -> Any:
    if kind.__module__ != __name__:  # a subclass of the user's
        return kind.__qualname__
    attributes = {name: getattr(kind, name) for name in _SET_LATER}
    return effect_class, (kind.__name__, kind.own_params, kind.declared_textures, attributes)


copyreg.pickle(_Made, _reduced)
