"""`load_shader`: any engine's shader or material, as an effect."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from difffx.effects.effect import Effect
from difffx.engines.glsl import Glsl
from difffx.engines.godot import materials as godot_materials
from difffx.engines.godot.importing import Godot
from difffx.engines.unity import importing as unity
from difffx.errors import InputError
from difffx.files.suffixes import GLSL_SUFFIXES, GRAPH_SUFFIX, SHADER_SUFFIXES
from difffx.shaders.reader.importer import Importer, ProjectMaterial
from difffx.shaders.reader.preprocess import COMMENT, Text, read_text

Number = float | Sequence[float]


def load_shader(
    path: str | os.PathLike[str],
    *,
    values: Mapping[str, Number] = {},
    keywords: Iterable[str] = (),
    pass_: int | str | None = None,
    linear: bool = False,
) -> type[Effect]:
    """An `Effect` class from a Unity, Godot or GLSL shader, or from a `.mat` or `.tres` with its shader and textures.

    values: other defaults than the file's. Only here can one set a loop's length, a keyword's toggle or a blend mode.
    keywords: further ones to turn on. pass_: a pass's name or its number from 0. Both are for Unity's shaders.
    linear: whether to leave UNITY_COLORSPACE_GAMMA undefined, for an effect that will be drawn with that option.
    """
    kind = imported(Path(path), values, [keywords] if isinstance(keywords, str) else list(keywords), pass_, linear)
    assert kind.origin
    defaults = {name: param.default for name, param in kind.own_params.items()} | kind.origin.held
    for name, value in values.items():
        if name not in defaults:
            raise InputError(f"{path}: it has no property {name}; it has {', '.join(defaults) or 'none'}")
        if np.size(value) != np.size(defaults[name]):
            raise InputError(f"{path}: {name} takes {np.size(defaults[name])} number(s), not {np.size(value)}")
    return kind


def imported(
    file: Path, values: Mapping[str, Number], keywords: list[str], pass_: int | str | None, linear: bool
) -> type[Effect]:
    """`values` that the shader has no use for are passed over."""
    numbers = {name: tuple(np.ravel(value).astype(float).tolist()) for name, value in values.items()}
    importer = _importer(file, ProjectMaterial(numbers, changed=set(numbers), is_linear=linear), keywords, pass_)
    if importer.engine != "unity" and (keywords or pass_ is not None):
        raise InputError(f"{file}: only a Unity shader has keywords and passes")
    return importer.effect(re.sub(r"\W+", "_", file.stem))


def _importer(file: Path, material: ProjectMaterial, keywords: list[str], pass_: int | str | None) -> Importer:
    suffix = file.suffix.lower()
    if suffix == ".mat":
        return unity.Unity(unity.shader_of_material(file, material), material, pass_, keywords)
    if suffix == ".tres":
        return godot_materials.from_material(file, material)
    if suffix in GLSL_SUFFIXES:
        return Glsl(file, material)
    if suffix not in (*SHADER_SUFFIXES, GRAPH_SUFFIX):
        raise InputError(f"{file}: a shader must end in one of {', '.join(SHADER_SUFFIXES)}")
    text = read_text(file)
    if suffix == ".gdshader" or re.search(
        r"^\s*shader_type\s", re.sub(COMMENT, "", text, flags=re.DOTALL), re.MULTILINE
    ):
        return Godot(Text(file, text), material)
    return unity.Unity(file, material, pass_, keywords)
