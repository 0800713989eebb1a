"""A `canvas_item` or `spatial` shader, of Godot 3 or 4, as an effect."""

import re
from pathlib import Path
from typing import Any

from difffx.language.declarations import State, Texture
from difffx.scene.mesh import quad
from difffx.shaders.reader.dialects import GODOT
from difffx.shaders.reader.importer import Importer, ProjectMaterial, project_root
from difffx.shaders.reader.interface import Numbers, Property, Slot, constants_of
from difffx.shaders.reader.interpreter import Interpreter, Uniform
from difffx.shaders.reader.linking import Link
from difffx.shaders.reader.operators import clamped
from difffx.shaders.reader.preprocess import COMMENT, Project, Text, preprocess, read_text
from difffx.shaders.reader.refusal import Place, Unsupported
from difffx.shaders.reader.types import BOOL, Numeric, Opaque, Typed, vector
from difffx.shaders.reader.units import parsed, preludes

PROJECT_FILE = "project.godot"

_ONLY_IN_4 = re.compile(
    r"\b(source_color|hint_(default|screen|depth)_\w+|(filter|repeat)_(linear|nearest|enable|disable)\w*|MODEL_MATRIX"
    r"|INV_VIEW_MATRIX|ALPHA_SCISSOR_THRESHOLD|NORMAL_MAP|group_uniforms|instance\s+uniform)\b"
)
_ONLY_IN_3 = re.compile(
    r"\b(hint_(color|albedo|white|black\w*)|WORLD_MATRIX|(INV_)?CAMERA_MATRIX|ALPHA_SCISSOR|SCREEN_TEXTURE)\b"
)
_COLOUR_HINTS = {"source_color", "hint_color", "hint_albedo", "hint_black_albedo"}
_DEFAULT_COLOURS = {
    "black": (0.0, 0.0, 0.0),
    "transparent": (0.0, 0.0, 0.0, 0.0),
    "normal": (0.5, 0.5, 1.0),
    "screen": (0.5, 0.5, 0.5),
}
_BLENDS = {
    "blend_add": "additive",
    "blend_mul": "multiplied",
    "blend_premul_alpha": "premultiplied",
    "blend_disabled": False,
}
# From here, a unit quad fills the view's height.
_FRAMING: dict[str, Numbers] = {"camera_position": (0.0, 0.0, -(0.75**0.5))}


class Godot(Importer):
    main_textures = ("TEXTURE",)

    def __init__(self, code: Text, material: ProjectMaterial, version: int | None = None) -> None:
        super().__init__(Place(code.file, code.line), material)
        root, bare = project_root(code.file, PROJECT_FILE), re.sub(COMMENT, "", code.text, flags=re.DOTALL)
        self.version = version or _version(root, code.file, bare)
        self.engine = "godot" if self.version == 4 else "godot3"
        self.reference = f"res://{code.file.resolve().relative_to(root).as_posix()}"
        found = re.search(r"\bshader_type\s+(\w+)", bare)
        if not found or found[1] not in ("canvas_item", "spatial"):
            place = Place(code.file, code.line + code.text.partition("shader_type")[0].count("\n"))
            raise place.refusal(f"a shader of type {found[1]} cannot be imported" if found else "it has no shader_type")
        self.is_spatial = self.always_linear = found[1] == "spatial"
        material.kept |= {"is_spatial": self.is_spatial, "samplers": []}
        beneath = preludes("common.hlsl", "glsl.glsl", "godot.glsl", f"{found[1]}.glsl")
        self.sources = (*beneath, parsed(preprocess([code], Project(root), beneath[-1].macros), GODOT, beneath))

    def described(self, uniform: Uniform) -> Property | Slot | Typed:
        hints = uniform.hints
        if isinstance(uniform.type, Opaque):
            return self._slot(uniform.name, set(hints))
        is_colour, kind = not _COLOUR_HINTS.isdisjoint(hints), uniform.type
        if not uniform.initial and isinstance(kind, Numeric) and (is_colour or len(kind.shape) == 2):
            usual = [0, 0, 0, 1] if is_colour else [i == j for i in range(kind.shape[0]) for j in range(kind.shape[1])]
            uniform = uniform._replace(initial=vector(map(self.scalars.number, usual[: kind.size])))
        found: Any = super().described(uniform)
        if is_colour:
            return found._replace(kind="colour", is_srgb=self.is_spatial)
        limits = [constants_of(limit)[0] for limit in hints.get("hint_range", ())]
        return found._replace(span=tuple(limits[:2]) or None)

    def draw(self, machine: Interpreter, link: Link) -> Typed:
        self.declare_uniforms()
        self.modes = set(machine.unit.settings.get("render_mode", ()))
        if refused := self.modes & {"blend_sub", "light_only", "shadow_to_opacity"}:
            raise Unsupported(f"render_mode {refused.pop()} cannot be imported")
        if "light" in machine.unit.functions:
            self.note("the function light()")
        self.blend: Any = next((blend for mode, blend in _BLENDS.items() if mode in self.modes), True)
        colour = clamped((self._spatial if self.is_spatial else self._canvas_item)(machine, link))
        return vector([*colour.parts[:3], self.scalars.one]) if self.blend == "multiplied" else colour

    def _canvas_item(self, machine: Interpreter, link: Link) -> Typed:
        self._run("vertex")
        position = machine.value_of("dx_vertex_position")
        if not machine.value_of("VERTEX").is_same(machine.value_of("dx_corner")):
            position = machine.value_of("dx_on_quad", machine.value_of("VERTEX"))
            self.mesh, self.stage = quad(), _FRAMING
        self._rasterise(link, ["UV", "COLOR", "VERTEX"], position)
        # Godot 3 leaves the texture to any shader that mentions COLOR.
        machine.value_of("dx_texture_colour", self._flag(self.version == 4 or not machine.unit.mentions("COLOR")))
        self._run("fragment")
        self.state = State(self.blend, "off")
        return machine.value_of("COLOR")

    def _spatial(self, machine: Interpreter, link: Link) -> Typed:
        value_of, modes, mentions = machine.value_of, self.modes, machine.unit.mentions
        if in_world := "world_vertex_coords" in modes:
            value_of("dx_transform", value_of("dx_model"))
        before = [value_of(name) for name in ("VERTEX", "MODELVIEW_MATRIX", "PROJECTION_MATRIX")]
        self._run("vertex")
        vertex, *matrices = (value_of(name) for name in ("VERTEX", "MODELVIEW_MATRIX", "PROJECTION_MATRIX"))
        if transforms := "skip_vertex_transform" not in modes:
            value_of("dx_transform", value_of("VIEW_MATRIX" if in_world else "MODELVIEW_MATRIX"))
        is_own_transform = not transforms or not all(map(Typed.is_same, matrices, before[1:]))
        if mentions("POSITION"):
            position = value_of("dx_from_clip", value_of("POSITION"))
        elif is_own_transform or (in_world and not vertex.is_same(before[0])):
            position = value_of("dx_from_clip", value_of("dx_project", matrices[1]))
        else:
            position = value_of("dx_vertex_position") if in_world else value_of("dx_mirrored", vertex)
        self._rasterise(link, ["UV", "UV2", "COLOR", "VERTEX", "NORMAL", "TANGENT", "BINORMAL"], position)
        cull: Any = "off" if "cull_disabled" in modes else "front" if "cull_front" in modes else "back"
        value_of("dx_enter_surface", self._flag(cull != "back"))
        self._run("fragment")
        if is_lit := "unshaded" not in modes:
            self.note("highlights, reflections and shadows: the lighting is Lambert's")
        is_cut = mentions("ALPHA_SCISSOR") or mentions("ALPHA_SCISSOR_THRESHOLD")
        blend = self.blend if self.blend is not True else mentions("ALPHA") and not is_cut
        self.state = State(blend, cull, "depth_draw_always" in modes or (not blend and "depth_draw_never" not in modes))
        return value_of("dx_shaded", self._flag(is_lit))

    def _run(self, stage: str) -> None:
        if stage in self.machine.unit.functions:
            self.machine.execute(self.machine.entry(stage), [])

    def _rasterise(self, link: Link, built_in: list[str], position: Typed) -> None:
        machine = self.machine
        own = [name for name, words in machine.unit.qualifiers.items() if "varying" in words]
        values = {name: machine.value_of(name) for name in (*built_in, *own)}
        link.end_vertex(position)
        for name, value in values.items():
            if "flat" in machine.unit.qualifiers.get(name, ()):
                self.note(f"that {name} is flat: it is interpolated", *value.parts)
            machine.set_global(name, link.interpolated(name, value))
        machine.value_of("dx_enter_pixel", self._flag(self.version == 4))

    def _flag(self, holds: bool) -> Typed:
        return self.machine.constant(holds, BOOL)

    def _slot(self, name: str, hints: set[str]) -> Slot:
        words = " ".join([*hints, name.lower() * name.isupper()])
        is_screen = "screen_texture" in words or "depth_texture" in words
        is_colour = not _COLOUR_HINTS.isdisjoint(hints) or "screen_texture" in words
        repeats = "repeat_enable" in hints or (self.is_spatial and not is_screen and "repeat_disable" not in hints)
        # Godot 3 keeps these with the image.
        is_stated = self.version == 4 or is_screen
        has_mipmaps = "mipmap" in words or (name == "SCREEN_TEXTURE" and self.version == 3)
        texture = Texture(
            wrap=("repeat" if repeats else "clamp") if is_stated else None,
            filter="point" if "filter_nearest" in words else "trilinear" if has_mipmaps else None,
            mipmaps=has_mipmaps or None,
            default=next((colour for word, colour in _DEFAULT_COLOURS.items() if word in words), (1.0, 1.0, 1.0)),
            srgb=is_colour or not self.is_spatial,
        )
        if not is_screen and name not in ("TEXTURE", "NORMAL_TEXTURE"):
            self.material.kept["samplers"].append(name)
        if not is_stated and not self.is_spatial:
            self.material.settings.setdefault(name, {}).setdefault("wrap", "clamp")
        return Slot(texture, top_down=self.version == 4 or not is_screen, is_light=self.is_spatial and is_colour)


def _version(root: Path, file: Path, code: str) -> int:
    """By the words that only one has, or else by the project, or else by the suffix."""
    if _ONLY_IN_4.search(code) or _ONLY_IN_3.search(code):
        return 4 if _ONLY_IN_4.search(code) else 3
    if (root / PROJECT_FILE).is_file():
        return 3 if re.search(r"^config_version\s*=\s*[34]\b", read_text(root / PROJECT_FILE), re.MULTILINE) else 4
    return 3 if file.suffix == ".shader" else 4
