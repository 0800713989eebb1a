"""Running a ShaderLab program: a vertex and a fragment function, joined by their semantics."""

import re
from collections.abc import Callable, Iterator, Sequence

from difffx.shaders.reader.access import member_of
from difffx.shaders.reader.interpreter import Interpreter
from difffx.shaders.reader.linking import Link
from difffx.shaders.reader.operators import assembled, convert
from difffx.shaders.reader.refusal import Unsupported
from difffx.shaders.reader.types import VOID, Field, Numeric, Struct, Typed
from difffx.shaders.reader.units import Function


def run_program(machine: Interpreter, link: Link, vertex: str, fragment: str) -> Typed:
    function = machine.entry(vertex)
    outputs = _outputs(machine, function, lambda field: attribute(machine, field))
    clip = outputs.get("SV_POSITION") or outputs.get("POSITION")
    if clip is None:
        raise Unsupported(f"{vertex} gives no SV_POSITION")
    link.end_vertex(machine.value_of("dx_from_clip", clip), clip)

    def varying(field: Field) -> Typed:
        semantic = _plain(field.semantic) or field.name
        if supplied := at_pixel(machine, "SV_POSITION" if semantic == "POSITION" else semantic):
            return fitted(machine, supplied, field)
        if semantic not in outputs:
            raise Unsupported(f"{fragment} takes {field.name} : {field.semantic}, which {vertex} does not give")
        return fitted(machine, link.interpolated(field.name, outputs[semantic]), field)

    results = _outputs(machine, machine.entry(fragment), varying)
    colour = results.get("SV_TARGET") or results.get("COLOR") or results.get("")
    if colour is None or "SV_DEPTH" in results:
        raise Unsupported(f"{fragment} gives no SV_Target" if colour is None else "SV_Depth cannot be imported")
    return fitted(machine, colour, Field("", Numeric("float", (4,))), spare=1.0)


def attribute(machine: Interpreter, field: Field) -> Typed:
    """What the mesh supplies."""
    name = f"dx_{_plain(field.semantic).replace('SV_POSITION', 'POSITION')}"
    if not machine.knows(name):
        raise Unsupported(f"the vertex input {field.name} : {field.semantic} cannot be imported")
    return fitted(machine, machine.value_of(name), field)


def at_pixel(machine: Interpreter, semantic: str) -> Typed | None:
    """What the rasteriser supplies."""
    return machine.value_of(f"dx_at_{semantic}") if machine.knows(f"dx_at_{semantic}") else None


def fitted(machine: Interpreter, value: Typed, field: Field, spare: float = 0.0) -> Typed:
    """Cut or padded."""
    return assembled([value, *[machine.constant(spare)] * (field.type.size - value.type.size)], field.type)


def filled(field: Field, supply: Callable[[Field], Typed]) -> Typed:
    if not isinstance(field.type, Struct):
        return convert(supply(field), field.type)
    return Typed(field.type, tuple(part for member in field.type.fields for part in filled(member, supply).parts))


def _outputs(machine: Interpreter, function: Function, supply: Callable[[Field], Typed]) -> dict[str, Typed]:
    """By their semantics."""
    fields = [Field(parameter.name, parameter.type, parameter.semantic) for parameter in function.parameters]
    given = [
        machine.blank(field.type) if "out" in parameter.qualifiers else filled(field, supply)
        for parameter, field in zip(function.parameters, fields)
    ]
    result, finals = machine.execute(function, given)
    written = [(p.semantic, final) for p, final in zip(function.parameters, finals) if p.is_written]
    return dict(_by_semantic([(function.semantic, result), *written]))


def _by_semantic(values: Sequence[tuple[str, Typed]]) -> Iterator[tuple[str, Typed]]:
    for semantic, value in values:
        if isinstance(value.type, Struct):
            yield from _by_semantic(
                [(field.semantic or field.name, member_of(value, field.name)) for field in value.type.fields]
            )
        elif value.type != VOID:
            yield _plain(semantic), value


def _plain(semantic: str) -> str:
    return re.sub(r"(?<=\D)0$", "", semantic)
