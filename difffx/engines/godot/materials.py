"""A ShaderMaterial's `.tres` file: its shader, its values and its textures."""

from pathlib import Path
from typing import Any

from difffx.engines.godot.importing import PROJECT_FILE, Godot
from difffx.engines.godot.resources import read_resource, read_sections
from difffx.errors import InputError
from difffx.files.suffixes import STILL_SUFFIXES
from difffx.shaders.reader.importer import ProjectMaterial, project_root
from difffx.shaders.reader.preprocess import Text, read_text

PREFIXES = {3: "shader_param/", 4: "shader_parameter/"}


def from_material(file: Path, material: ProjectMaterial) -> Godot:
    """`material` holds what the caller says, which goes before what the file does."""
    resource, version = read_resource(file)
    properties, root = resource["properties"], project_root(file, PROJECT_FILE)
    shader = properties.get("shader")
    if resource["type"] != "ShaderMaterial" or not isinstance(shader, dict) or "type" not in shader:
        raise InputError(f"{file}: its {resource['type']} has no shader; only a ShaderMaterial's can be imported")

    def located(path: str) -> Path:
        found = (root / path.removeprefix("res://") if path.startswith("res://") else file.parent / path).resolve()
        if not found.is_relative_to(root.resolve()) or not found.is_file():
            raise InputError(f"{file}: its {path} is not in its project, {root}; that is the folder of {PROJECT_FILE}")
        return found

    for key, value in properties.items():
        name = key.partition("/")[2]
        if not key.startswith(tuple(PREFIXES.values())) or value is None:
            continue
        if not isinstance(value, dict) or "type" not in value:
            material.values.setdefault(name, _numbers(value))
        elif Path(value.get("path", "")).suffix.lower() in STILL_SUFFIXES:
            image = located(value["path"])
            material.images[name], material.settings[name] = image, _settings(image)
        else:
            material.left_out[name] = f"is a {value['type']}, which Godot draws: give its image with --texture"
    if not str(shader.get("path", ".tres")).endswith(".tres"):
        code = Text(located(shader["path"]), read_text(located(shader["path"])))
    else:  # written in the material, or by the visual editor
        home = located(shader["path"]) if "path" in shader else file
        text = (read_resource(home)[0] if "path" in shader else shader).get("properties", {}).get("code")
        if not isinstance(text, str):
            raise InputError(f"{home}: its {shader['type']} holds no code; convert it to a text shader")
        code = Text(home, text, read_text(home).partition("code = ")[0].count("\n") + 1)
    material.kept["material"] = _from_root(properties, file.resolve().parent.relative_to(root))
    return Godot(code, material, version)


def _numbers(value: Any) -> tuple[float, ...]:
    if isinstance(value, dict):
        return _numbers(value.get("with", []))
    if isinstance(value, list):
        return sum(map(_numbers, value), ())
    return (float(value),) if isinstance(value, int | float) else ()


def _settings(image: Path) -> dict[str, Any]:
    file = image.with_name(f"{image.name}.import")
    sections = read_sections(file) if file.is_file() else []
    flags = {key: value for section in sections for key, value in section.properties.items()}
    if "flags/repeat" not in flags:  # in Godot 4 the shader says
        return {}
    has_mipmaps = bool(flags.get("flags/mipmaps"))
    return {
        "wrap": {1: "repeat", 2: "mirror"}.get(flags["flags/repeat"], "clamp"),
        "filter": "point" if not flags.get("flags/filter", True) else "trilinear" if has_mipmaps else "bilinear",
        "mipmaps": has_mipmaps,
    }


def _from_root(value: Any, folder: Path) -> Any:
    """With each relative path made a `res://` one, which holds wherever an export goes."""
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("path"), str) and "://" not in value["path"]:
        return value | {"path": f"res://{(folder / value['path']).as_posix()}"}
    return {key: _from_root(part, folder) for key, part in value.items()}
