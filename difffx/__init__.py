"""Game shader effects made differentiable in PyTorch."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names are imported when first used, so that `difffx --help` does not wait for torch.
_HOMES = {
    "errors": ["InputError"],
    "core.curve": ["Curve", "Key"],
    "core.relaxed": ["Soft", "discard", "lerp", "logical_and", "logical_not", "logical_or", "saturate", "select"],
    "core.vec": ["Vec", "dot", "length"],
    "render.camera": ["Camera"],
    "render.colour": ["over", "premultiply", "unpremultiply"],
    "render.mesh": ["Mesh", "plane", "quad", "sphere"],
    "render.scene": ["Options"],
    "render.shading": ["Pixel", "Values", "Vertex"],
    "effects.parameters": ["OPAQUE", "Param", "State"],
    "effects.effect": ["Effect"],
    "effects.burn": ["Burn"],
    "effects.dissolve": ["Dissolve"],
    "effects.web": ["Web"],
    "fitting.clip": ["Clip"],
    "files.clips": ["load_clip"],
    "files.images": ["load_image", "save_image"],
    "files.meshes": ["load_mesh"],
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}

__all__ = ["functional", *_HOME_OF]


def __getattr__(name: str) -> Any:
    if name == "functional":
        return importlib.import_module("difffx.functional")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'difffx' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"difffx.{_HOME_OF[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
