"""A Unity shader, or a material with its shader and textures, as an effect."""

import re
from pathlib import Path

from difffx.engines.unity.assets import find_assets, guid_of, import_settings, project_of, wraps_alike
from difffx.engines.unity.materials import read_material
from difffx.engines.unity.passes import Commands, blended, chosen_pass, pragmas_of, toggles, variant
from difffx.engines.unity.programs import run_program
from difffx.engines.unity.shaderlab import Declared, read_shaderlab
from difffx.engines.unity.surfaces import Surface, run_surface
from difffx.errors import InputError
from difffx.files.suffixes import GRAPH_SUFFIX, STILL_SUFFIXES
from difffx.language.declarations import Texture
from difffx.language.stages import Source
from difffx.shaders.reader.builtins import Builtin
from difffx.shaders.reader.dialects import HLSL
from difffx.shaders.reader.importer import Importer, ProjectMaterial
from difffx.shaders.reader.interface import Property, Slot
from difffx.shaders.reader.interpreter import Interpreter, Uniform
from difffx.shaders.reader.linking import Link
from difffx.shaders.reader.operators import convert
from difffx.shaders.reader.preprocess import Project, preprocess
from difffx.shaders.reader.refusal import Place, Unsupported
from difffx.shaders.reader.types import Opaque, Typed, vector
from difffx.shaders.reader.units import parsed, preludes

_WHOLE_NUMBERED = ("intrange", "enum", "keywordenum")
_GAMMA = "UNITY_COLORSPACE_GAMMA"
_GREY = (0.5, 0.5, 0.5, 1.0)
_DEFAULT_COLOURS = {"white": (1.0, 1.0, 1.0), "black": (0.0, 0.0, 0.0), "red": (1.0, 0.0, 0.0), "bump": (0.5, 0.5, 1.0)}
_ENGINE_INCLUDE = re.compile(
    r"Packages/com\.unity\..*|(Unity\w+|Lighting|AutoLight|HLSLSupport|Tessellation|Terrain\w+)\.cginc", re.IGNORECASE
)
_OTHER_STAGES = {"geometry": "a geometry stage", "hull": "tessellation", "domain": "tessellation"}


class Unity(Importer):
    engine = "unity"

    def __init__(
        self, file: Path, material: ProjectMaterial, asked_pass: int | str | None, keywords: list[str]
    ) -> None:
        super().__init__(Place(file, 1), material)
        if file.suffix.lower() == GRAPH_SUFFIX:
            raise self.place.refusal("a Shader Graph cannot be imported, only a shader that is written as code")
        lab, self.reference = read_shaderlab(file), guid_of(file)
        for declared in lab.properties:
            if declared.name.isascii() and declared.name.isidentifier() and (described := _described(declared)):
                self.declare(declared.name, described)
        marked = [declared.name for declared in lab.properties if "maintexture" in declared.attributes]
        self.main_textures = (*marked, "_MainTex", "_BaseMap")
        values = {name: described.default for name, described in self.properties.items()}
        self.drawn, self.passes = chosen_pass(lab, asked_pass, values, self.place)
        self.place, self.pragmas, self.commands = self.drawn.place, pragmas_of(self.drawn), Commands(self.drawn, values)
        for line in (line for line in self.passes if line.endswith("left out")):
            self.note(f"pass {line.rpartition(':')[0]}, which draws too: --pass picks one")
        if "stencil" in self.drawn.commands:
            self.note("the stencil test, which always passes")
        defined, kept = self._keywords(toggles(lab.properties, values), keywords)
        material.kept |= {
            "keywords": kept,
            "properties": [declared.name for declared in lab.properties],
            "integers": [declared.name for declared in lab.properties if declared.type == "integer"],
        }
        beneath = preludes("common.hlsl", "unity.hlsl", *["urp.hlsl"] * (self.drawn.language == "HLSL"))
        project = Project(project_of(file) or file.absolute().parent, _ENGINE_INCLUDE.fullmatch)
        code = preprocess(self.drawn.texts, project, beneath[-1].macros, defined + [_GAMMA] * (not material.is_linear))
        if not material.is_linear and any(_GAMMA in text.text for text in self.drawn.texts):
            self.note("the code that is only for a Linear project, which --linear takes instead")
        self.sources = (*beneath, parsed(code, HLSL, beneath))

    @property
    def builtins(self) -> dict[str, Builtin]:
        return super().builtins | {"dx_placing": lambda name: self._placing(name.only)}

    def described(self, uniform: Uniform) -> Property | Slot | Typed:
        if isinstance(uniform.type, Opaque):  # the screen, its depth, or whatever a script sets
            is_depth = re.search("depth(?!normal)", uniform.name, re.IGNORECASE)
            wrap = "clamp" if re.search("camera|grab", uniform.name, re.IGNORECASE) else None
            return Slot(Texture(wrap, default=(1.0, 1.0, 1.0) if is_depth else _GREY, srgb=not is_depth))  # type: ignore[arg-type]
        texture, _, suffix = uniform.name.rpartition("_")
        if suffix in ("ST", "TexelSize") and self.machine.knows(texture) and texture not in self.properties:
            self.machine.value_of(texture)  # which declares one that is no property
        if suffix == "ST":
            return convert(self._placing(texture), uniform.type)
        if suffix == "TexelSize" and texture in self.slots:
            width, height = self.read(Source("size", texture), 2).parts
            return convert(vector([1 / width, 1 / height, width, height]), uniform.type)
        return super().described(uniform._replace(initial=None))  # Unity passes over a uniform's initial value

    def draw(self, machine: Interpreter, link: Link) -> Typed:
        named = {name: words for name, *words in self.pragmas if words}
        for stage in named.keys() & _OTHER_STAGES.keys():
            machine.move_to(self._pragma_place(stage))
            raise Unsupported(f"{_OTHER_STAGES[stage]} cannot be imported")
        factors = "one", "zero"
        if len(named.get("surface", ())) > 1:
            surface = Surface.of(named["surface"])
            colour, factors = run_surface(machine, link, self, surface), surface.factors
        elif {"vertex", "fragment"} <= named.keys():
            colour = run_program(machine, link, named["vertex"][0], named["fragment"][0])
        else:
            raise Unsupported("the program has no #pragma surface, nor both #pragma vertex and #pragma fragment")
        self.state, colour = blended(self.commands, colour, factors)
        self.held |= self.commands.used
        return colour

    def _keywords(self, toggled: dict[str, dict[str, bool]], asked: list[str]) -> tuple[list[str], list[str]]:
        """Those that are defined, and those that a material should list."""
        listed = self.material.keywords
        states = dict.fromkeys(listed or (), True)
        for name, own in toggled.items():  # a material lists its keywords, but the caller's value still switches them
            states |= own if listed is None or name in self.material.changed else {}
        wanted = [*asked, *(keyword for keyword, is_on in states.items() if is_on)]
        defined, offered = variant(self.pragmas, wanted)
        if unknown := set(asked) - offered:
            raise self.place.refusal(f"it has no keyword {min(unknown)}; it has {', '.join(sorted(offered)) or 'none'}")
        self.held |= {name for name, own in toggled.items() if not offered.isdisjoint(own)}
        return defined, sorted({*defined, *(set(wanted) - offered)})

    def _placing(self, texture: str) -> Typed:
        if texture not in self.slots:
            return vector(map(self.scalars.number, (1, 1, 0, 0)))
        return vector(self.read(Source("tiling", texture), 2).parts + self.read(Source("offset", texture), 2).parts)

    def _pragma_place(self, name: str) -> Place:
        for file, text, line in self.drawn.texts:
            if found := re.search(rf"^[ \t]*#[ \t]*pragma\s+{name}\b", text, re.MULTILINE):
                return Place(file, line + text.count("\n", 0, found.start()))
        return self.place


def shader_of_material(file: Path, material: ProjectMaterial) -> Path:
    """What the file holds goes into `material`, beneath what the caller has said."""
    stored = read_material(file)
    guids = {name: reference["guid"] for name, reference in stored.textures.items() if "guid" in reference}
    found = find_assets({stored.shader, *guids.values()}, file)
    if stored.shader not in found:
        raise InputError(
            f"{file}: its shader (GUID {stored.shader or 'none'}) is not in its project: it is one of Unity's own or "
            "of a package, or the material has been moved"
        )
    material.values = {name: (x,) for name, x in stored.scalars.items()} | stored.vectors | material.values
    material.settings = {name: {"tiling": tiling, "offset": offset} for name, (tiling, offset) in stored.slots.items()}
    material.keywords, material.kept = stored.keywords, {"textures": stored.textures, "queue": stored.queue}
    for name, guid in guids.items():
        if guid in found and found[guid].suffix.lower() in STILL_SUFFIXES:
            material.images[name] = found[guid]
            material.settings[name] |= import_settings(found[guid])
            material.left_out |= {} if wraps_alike(found[guid]) else {name: "wraps along v just as along u"}
        else:
            material.left_out[name] = "is no image in the project: give one with --texture"
    return found[stored.shader]


def _described(declared: Declared) -> Property | Slot | None:
    default, attributes = declared.default, declared.attributes
    if isinstance(default, str):
        is_data = default == "bump" or "normal" in attributes
        texture = Texture(default=_DEFAULT_COLOURS.get(default, _GREY), srgb=not is_data)
        return Slot(texture) if declared.type in ("2d", "any", "rect") else None
    if declared.type in ("color", "vector"):
        is_colour = declared.type == "color"
        span = (0.0, 4 * max(*default, 1.0)) if "hdr" in attributes else None
        is_srgb = is_colour and "hdr" not in attributes
        return Property("colour" if is_colour else "vector", (*default, 1.0, 1.0, 1.0)[:4], span, is_srgb)
    if not attributes.keys().isdisjoint(("toggle", "materialtoggle", "toggleoff", "toggleui")):
        return Property("bool", default[:1])
    is_whole = declared.type in ("int", "integer") or not attributes.keys().isdisjoint(_WHOLE_NUMBERED)
    span = (declared.span[0], declared.span[-1]) if declared.span else None
    return Property("int" if is_whole else "float", default[:1], span, "gamma" in attributes)
