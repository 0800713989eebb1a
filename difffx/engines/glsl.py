"""GLSL as Shadertoy, gl-transitions and plain fragment shaders write it."""

import re
from pathlib import Path

from difffx.language.declarations import Texture
from difffx.shaders.reader.dialects import GLSL
from difffx.shaders.reader.importer import Importer, ProjectMaterial, project_root
from difffx.shaders.reader.interface import Property, Slot
from difffx.shaders.reader.interpreter import Interpreter, Uniform
from difffx.shaders.reader.linking import Link
from difffx.shaders.reader.operators import clamped, convert
from difffx.shaders.reader.preprocess import COMMENT, Project, Text, preprocess, read_text
from difffx.shaders.reader.refusal import Place, Unsupported
from difffx.shaders.reader.types import Numeric, Opaque, Typed, vector
from difffx.shaders.reader.units import parsed, preludes

_RGB, _RGBA = Numeric("float", (3,)), Numeric("float", (4,))
# In gl-transitions: `uniform float a, b; // = 1.0`, or with the comment before the semicolon.
_VALUE = r"=\s*(?P<value>[\w.+-]+(?:\s*\([^()]*\))?)"
_DEFAULTS = (
    re.compile(rf"(?P<start>\buniform\s+\w+\s+)(?P<names>[\w ,]+);[ \t]*//[ \t]*{_VALUE}"),
    re.compile(rf"(?P<start>)(?P<names>\w+)[ \t]*/\*[ \t]*{_VALUE}[ \t;]*\*/"),
)
# What the common hosts of plain shaders call these.
_SUPPLIED = {
    re.compile(r"(u_?|f)?(global_?)?time", re.IGNORECASE): "dx_time",
    re.compile(r"(u_?|v2)?resolution", re.IGNORECASE): "iResolution",
}


class Glsl(Importer):
    engine = "glsl"
    main_textures = ("from", "iChannel0")

    def __init__(self, file: Path, material: ProjectMaterial) -> None:
        super().__init__(Place(file, 1), material)
        text = read_text(file)
        bare = re.sub(COMMENT, "", text, flags=re.DOTALL)
        entry = re.search(r"\bvec4\s+transition\s*\(", bare) and not re.search(r"\bvoid\s+main(Image)?\b", bare)
        self.is_transition = bool(entry)
        beneath = preludes("common.hlsl", "glsl.glsl", "screen.glsl", *["transition.glsl"] * self.is_transition)
        if self.is_transition:
            for pattern in _DEFAULTS:
                text = pattern.sub(_with_default, text)
            self.animated = "progress"
            self.declare("progress", Property("float", (0.0,), (0.0, 1.0)))
            self.slots |= dict.fromkeys(("from", "to"), Slot(Texture(wrap="clamp")))
        code = preprocess([Text(file, text)], Project(project_root(file, ".git")), beneath[-1].macros)
        self.sources = (*beneath, parsed(code, GLSL, beneath))
        self.fixed.add("iMouse")

    def described(self, uniform: Uniform) -> Property | Slot | Typed:
        if isinstance(uniform.type, Opaque):
            return Slot(Texture(wrap="clamp" if self.is_transition else None))
        for pattern, supplied in _SUPPLIED.items():
            if pattern.fullmatch(uniform.name) and not uniform.initial:
                return convert(self.machine.value_of(supplied), uniform.type)
        found = super().described(uniform)
        if isinstance(found, Property) and len(found.default) in (3, 4) and "colo" in uniform.name.lower():
            return found._replace(kind="colour")
        return found

    def draw(self, machine: Interpreter, link: Link) -> Typed:
        unit = machine.unit
        self.declare_uniforms()
        link.end_vertex(machine.value_of("dx_vertex_position"))
        for name in (name for name, words in unit.qualifiers.items() if not words.isdisjoint(("in", "varying"))):
            self._supply(name)
        return clamped(vector([*convert(self._colour(machine), _RGB).parts, self.scalars.one]))

    def _colour(self, machine: Interpreter) -> Typed:
        if self.is_transition:
            return machine.value_of("transition", machine.value_of("dx_pixel_uv"))
        if "main" in machine.unit.functions:
            machine.execute(machine.entry("main"), [])
            outputs = (name for name, words in machine.unit.qualifiers.items() if "out" in words)
            return machine.value_of(next(outputs, "gl_FragColor"))
        if "mainImage" not in machine.unit.functions:
            raise Unsupported("it has no function main, mainImage or transition")
        _, (colour, _) = machine.execute(
            machine.entry("mainImage"), [machine.blank(_RGBA), machine.value_of("gl_FragCoord")]
        )
        return colour

    def _supply(self, name: str) -> None:
        """There is no vertex shader to say what it holds, so its type and name have to."""
        machine, variable = self.machine, self.machine.unit.variables[name]
        kind = machine.value_of(name).type
        is_colour, is_uv = re.search("col", name, re.IGNORECASE), re.search("uv|tex|coord|st$", name, re.IGNORECASE)

        def supplied() -> Typed:
            if is_colour and kind.size in (3, 4):
                return convert(machine.value_of("dx_pixel_colour"), kind)
            if is_uv and kind.size == 2:
                return machine.value_of("dx_pixel_uv")
            raise Unsupported(f"{name} comes from a vertex shader, and is named as neither a uv nor a colour")

        variable.initial = supplied


def _with_default(found: re.Match[str]) -> str:
    declared = ", ".join(f"{name} = {found['value']}" for name in found["names"].split(","))
    return f"{found['start']}{declared}; //" if found["start"] else declared
