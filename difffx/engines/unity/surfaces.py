"""Running a surface shader: what Unity would generate around its functions, for one directional light."""

import re
from typing import NamedTuple

from difffx.engines.unity.programs import at_pixel, attribute, filled, fitted
from difffx.shaders.reader.access import member_of
from difffx.shaders.reader.interface import Interface
from difffx.shaders.reader.interpreter import Interpreter
from difffx.shaders.reader.linking import Link
from difffx.shaders.reader.operators import binary, convert, each
from difffx.shaders.reader.refusal import Unsupported
from difffx.shaders.reader.types import STRING, Field, Numeric, Struct, Type, Typed, vector

_PHYSICAL = ("Standard", "StandardSpecular")
_FADE, _PREMULTIPLIED = ("srcalpha", "oneminussrcalpha"), ("one", "oneminussrcalpha")
_UV, _RGB, _RGBA = (Numeric("float", (size,)) for size in (2, 3, 4))


class Surface(NamedTuple):
    """A `#pragma surface`, with each of its options by the word before the colon."""

    function: str
    model: str
    options: dict[str, str]

    @classmethod
    def of(cls, words: list[str]) -> Surface:
        function, model, *rest = [*" ".join(words).replace(" :", ":").replace(": ", ":").split(), ""]
        return cls(function, model, {word.partition(":")[0]: word.partition(":")[2] for word in rest})

    @property
    def factors(self) -> tuple[str, str]:
        """How it blends, unless a command says otherwise."""
        mode = self.options.get("alpha")
        if mode == "premul" or (mode in ("", "auto") and self.model in _PHYSICAL):
            return _PREMULTIPLIED
        if self.options.get("decal") == "add":
            return "one", "one"
        return _FADE if mode is not None or "decal" in self.options else ("one", "zero")


def run_surface(machine: Interpreter, link: Link, interface: Interface, surface: Surface) -> Typed:
    if "tessellate" in surface.options:
        raise Unsupported("tessellation cannot be imported")
    function = machine.entry(surface.function)
    if len(function.parameters) != 2 or not all(isinstance(p.type, Struct) for p in function.parameters):
        raise Unsupported(f"{surface.function} must take an Input and a SurfaceOutput")
    run = _Run(machine, link, surface, function.parameters[0].type)

    # Only running it tells whether it writes a normal, which puts it in tangent space.
    start, flat = machine.flow.aside(), machine.value_of("dx_pixel_normal")
    given, output = run.surface(flat)
    if not member_of(output, "Normal").is_same(flat):
        machine.flow = start
        machine.value_of("dx_enter_tangent_space", link.interpolated("tangent", run.tangent))
        given, output = run.surface(vector(machine.scalars.number(x) for x in (0, 0, 1)))
        normal = machine.value_of("normalize", machine.value_of("dx_world_normal", member_of(output, "Normal")))
        output = _with(output, "Normal", normal)

    alpha = member_of(output, "Alpha")
    if cutoff := surface.options.get("alphatest"):
        machine.value_of("clip", binary("-", alpha, interface.value(cutoff)))
    colour = _lit(machine, interface, surface, output)
    if final := surface.options.get("finalcolor"):
        colour = convert(machine.execute(machine.entry(final), [given, output, colour])[1][2], colour.type)
    is_opaque = surface.factors == ("one", "zero") and "keepalpha" not in surface.options
    return vector([*colour.parts[:3], machine.scalars.one if is_opaque else colour.parts[3]])


class _Run:
    """Making one runs the vertex stage."""

    def __init__(self, machine: Interpreter, link: Link, surface: Surface, inputs: Type) -> None:
        self.machine, self.link, self.inputs, self.function = machine, link, inputs, machine.entry(surface.function)
        modifier = machine.entry(surface.options["vertex"]) if "vertex" in surface.options else None
        kind = modifier.parameters[0].type if modifier else machine.named_type("appdata_full")
        vertex, self.own = filled(Field("", kind), lambda field: attribute(machine, field)), machine.blank(inputs)  # type: ignore[arg-type]
        if modifier:
            finals = machine.execute(modifier, [vertex, self.own][: len(modifier.parameters)])[1]
            vertex, self.own = [*finals, self.own][:2]
        self.vertex = {field.semantic: member_of(vertex, field.name) for field in vertex.type.fields}
        self.tangent = machine.value_of("dx_tangent_in_world", self._attribute("TANGENT"))
        link.end_vertex(convert(self._attribute("POSITION"), _RGB), normal=convert(self._attribute("NORMAL"), _RGB))

    def surface(self, normal: Typed) -> tuple[Typed, Typed]:
        """Its input and its output."""
        machine = self.machine
        given, output = filled(Field("", self.inputs), self._input), machine.blank(self.function.parameters[1].type)
        output = _with(_with(output, "Normal", normal), "Occlusion", machine.constant(1.0))
        return given, machine.execute(self.function, [given, output])[1][1]

    def _attribute(self, semantic: str) -> Typed:
        return self.vertex.get(semantic) or self.vertex.get(f"{semantic}0") or self.machine.value_of(f"dx_{semantic}")

    def _input(self, field: Field) -> Typed:
        machine, name = self.machine, field.name
        if machine.knows(f"dx_in_{name}"):
            return fitted(machine, machine.value_of(f"dx_in_{name}"), field)
        if supplied := at_pixel(machine, field.semantic):
            return fitted(machine, supplied, field)
        own = member_of(self.own, name)
        if (found := re.fullmatch(r"uv([2-4]?)(\w+)", name)) and own.is_same(machine.blank(own.type)):
            uv = convert(self._attribute(f"TEXCOORD{int(found[1]) - 1 if found[1] else ''}"), _UV)
            value = machine.value_of("dx_placed", uv, Typed(STRING, (found[2],)))
        else:
            value = self._attribute("COLOR") if field.semantic in ("COLOR", "COLOR0") else own
        return fitted(machine, self.link.interpolated(name, value), field)


def _lit(machine: Interpreter, interface: Interface, surface: Surface, output: Typed) -> Typed:
    """RGBA, with its emission."""
    fields = {"Metallic": machine.constant(0.0), "Occlusion": machine.constant(1.0)}
    fields |= {field.name: member_of(output, field.name) for field in output.type.fields}
    if missing := {"Albedo", "Normal", "Emission", "Alpha"} - fields.keys():
        raise Unsupported(f"{output.type} has no {missing.pop()}, which a surface needs")
    ambient = machine.constant(0.0) if "noambient" in surface.options else fields["Occlusion"]
    if f"Lighting{surface.model}" in machine.unit.functions:
        lit = _by_own_model(machine, f"Lighting{surface.model}", output, binary("*", fields["Albedo"], ambient))
    elif surface.model in ("Lambert", "BlinnPhong", *_PHYSICAL):
        if surface.model != "Lambert":
            interface.note(f"the highlights and reflections of {surface.model}: the lighting is Lambert's")
        is_premultiplied = surface.factors == _PREMULTIPLIED and surface.model in _PHYSICAL
        share = (1 - fields["Metallic"].only) * (fields["Alpha"].only if is_premultiplied else 1.0)
        diffuse = each(lambda channel: channel * share, fields["Albedo"])
        lit = vector([*machine.value_of("dx_lit", diffuse, fields["Normal"], ambient).parts, fields["Alpha"].only])
    else:
        raise Unsupported(f"the lighting model {surface.model} has no function Lighting{surface.model}")
    return vector([*convert(binary("+", lit, fields["Emission"]), _RGB).parts, lit.parts[3]])


def _by_own_model(machine: Interpreter, name: str, output: Typed, open_to_ambient: Typed) -> Typed:
    """The older kind is given a light's direction, perhaps the view's, and its attenuation. The newer has a UnityGI."""
    function = machine.entry(name)
    has_view = len(function.parameters) > (2 if (has_gi := str(function.parameters[-1].type) == "UnityGI") else 3)
    view = [machine.value_of("dx_pixel_view")] * has_view
    if not has_gi:
        given = [output, machine.value_of("dx_to_light"), *view, machine.constant(1.0)]
        direct = convert(machine.execute(function, given)[0], _RGBA)
        rgb = binary("+", direct, binary("*", open_to_ambient, machine.value_of("dx_ambient")))
        return vector([*convert(rgb, _RGB).parts, direct.parts[3]])
    lights = machine.value_of("dx_lights")
    if f"{name}_GI" in machine.unit.functions:
        given = [output, machine.value_of("dx_light_data"), lights]
        _, (output, _, lights) = machine.execute(machine.entry(f"{name}_GI"), given)
    return convert(machine.execute(function, [output, *view, lights])[0], _RGBA)


def _with(struct: Typed, name: str, value: Typed) -> Typed:
    """With this field changed, if it has one."""
    members = (value if field.name == name else member_of(struct, field.name) for field in struct.type.fields)
    parts = (convert(member, field.type).parts for member, field in zip(members, struct.type.fields))
    return Typed(struct.type, sum(parts, ()))
