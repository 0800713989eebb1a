"""Running a surface shader: what Unity would generate around its functions, for one directional light."""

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
_RGB = Numeric("float", (3,))


class Surface(NamedTuple):
    """A `#pragma surface`, with each of its options by the word before the colon."""

    function: str
    model: str
    options: dict[str, str]

    @classmethod
    def of(cls, words: list[str]) -> "Surface":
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
        if name.startswith("uv"):
            is_further = name[2:3].isdigit()
            uv = convert(self._attribute(f"TEXCOORD{int(name[2]) - 1 if is_further else ''}"), Numeric("float", (2,)))
            value = machine.value_of("dx_placed", uv, Typed(STRING, (name[2 + is_further :],)))
        else:
            value = self._attribute("COLOR") if field.semantic in ("COLOR", "COLOR0") else member_of(self.own, name)
        return fitted(machine, self.link.interpolated(name, value), field)


def _lit(machine: Interpreter, interface: Interface, surface: Surface, output: Typed) -> Typed:
    fields = {field.name: member_of(output, field.name) for field in output.type.fields}
    albedo, alpha = fields["Albedo"], fields["Alpha"]
    ambient = (
        machine.constant(0.0) if "noambient" in surface.options else fields.get("Occlusion", machine.constant(1.0))
    )
    if f"Lighting{surface.model}" in machine.unit.functions:
        function = machine.entry(f"Lighting{surface.model}")
        kinds = [parameter.type for parameter in function.parameters[1:]]
        has_gi = str(kinds[-1]) == "UnityGI"
        names = (
            ["dx_pixel_view", "dx_lights"][-len(kinds) :]
            if has_gi
            else ["dx_to_light", "dx_pixel_view"][: len(kinds) - 1]
        )
        arguments = [output, *map(machine.value_of, names), *[machine.constant(1.0)] * (not has_gi)]
        if has_gi:
            output = arguments[0] = _after_gi(machine, surface, output)
        *rgb, own_alpha = fitted(
            machine, machine.execute(function, arguments)[0], Field("", Numeric("float", (4,)))
        ).parts
        alpha = vector([own_alpha])
        lit = each(
            lambda c, a, light, share: c + a * light * share * (not has_gi),
            vector(rgb),
            albedo,
            machine.value_of("dx_ambient"),
            ambient,
        )
    elif surface.model in ("Lambert", "BlinnPhong", *_PHYSICAL):
        if surface.model != "Lambert":
            interface.note(f"the highlights and reflections of {surface.model}: the lighting is Lambert's")
        diffuse = binary(
            "*", albedo, each(lambda metallic: 1 - metallic, fields.get("Metallic", machine.constant(0.0)))
        )
        lit = machine.value_of("dx_lit", diffuse, fields["Normal"], ambient)
        lit = binary("*", lit, alpha) if surface.factors == _PREMULTIPLIED and surface.model in _PHYSICAL else lit
    else:
        raise Unsupported(f"the lighting model {surface.model} has no function Lighting{surface.model}")
    return vector([*convert(binary("+", lit, fields["Emission"]), _RGB).parts, alpha.only])


def _after_gi(machine: Interpreter, surface: Surface, output: Typed) -> Typed:
    """A model may use this function to keep the light's data in its output."""
    if (name := f"Lighting{surface.model}_GI") not in machine.unit.functions:
        return output
    given = [output, machine.value_of("dx_light_data"), machine.value_of("dx_lights")]
    return machine.execute(machine.entry(name), given)[1][0]


def _with(struct: Typed, name: str, value: Typed) -> Typed:
    """With this field changed, if it has one."""
    members = (value if field.name == name else member_of(struct, field.name) for field in struct.type.fields)
    parts = (convert(member, field.type).parts for member, field in zip(members, struct.type.fields))
    return Typed(struct.type, sum(parts, ()))
