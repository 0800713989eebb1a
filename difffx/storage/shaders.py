"""An effect of the user's own as data, and an effect made back from that. Nothing in it is run as code."""

import dataclasses
import functools
from typing import Any

from difffx.compiler.operations import ARITY
from difffx.compiler.program import Program
from difffx.compiler.shader import Shader, Tracing, passed_widths, shader_if_any
from difffx.compiler.tracer import Tracer
from difffx.effects.effect import Effect
from difffx.effects.made import effect_class
from difffx.effects.origin import Origin
from difffx.errors import InputError
from difffx.language.declarations import Param, State, Texture
from difffx.language.stages import Sampler, Source
from difffx.language.vec import Value, Vec, as_value, channels_of
from difffx.storage.record import checked

_OUTPUTS = {"position": 3}, {"rgb": 3, "alpha": 1, "kept": 1}
_OWN_INPUTS = ("vertex",), ("pixel", "passed")
_UNIFORMS = ("value", "stage", "tiling", "offset", "time", "scene", "size")


def shader_record(kind: type[Effect]) -> dict[str, Any] | None:
    """None for an effect that cannot be traced."""
    if (shader := shader_if_any(kind)) is None:
        return None
    return {
        "parameters": {name: dataclasses.asdict(param) for name, param in kind.own_params.items()},
        "textures": {name: dataclasses.asdict(texture) for name, texture in kind.declared_textures.items()},
        "state": dataclasses.asdict(kind.state),
        "noise_property": kind.noise_property,
        **({"origin": dict(zip(Origin._fields[:-2], kind.origin))} if kind.origin else {}),
        **{stage: program and _program_record(program) for stage, program in shader._asdict().items()},
    }


def stored_effect(name: str, record: dict[str, Any]) -> type[Effect]:
    """A class that draws, trains, fits and exports as the one that was stored."""
    kind = declared_effect(name, record)
    vertex = record["vertex"] and _program(record["vertex"], Tracing(kind, Tracer(keeps_vectors=True), {}), 0)
    fragment = _program(record["fragment"], Tracing(kind, Tracer(keeps_vectors=True), passed_widths(vertex)), 1)
    kind.stored_shader = Shader(vertex, fragment)
    return kind


def declared_effect(name: str, record: dict[str, Any]) -> type[Effect]:
    """With its declarations, but no shader yet."""

    def declarations(of: type, section: str) -> dict[str, Any]:
        return {
            key: of(**{field: tuple(x) if isinstance(x, list) else x for field, x in fields.items()})
            for key, fields in record[section].items()
        }

    attributes = {"state": State(**record["state"]), "noise_property": record["noise_property"]}
    textures = {} if "origin" in record else Effect.declared_textures
    if "origin" in record:
        attributes["origin"] = checked(record["origin"], Origin, "shader.origin")
    return effect_class(
        name, declarations(Param, "parameters"), textures | declarations(Texture, "textures"), attributes
    )


def _program_record(program: Program) -> dict[str, Any]:
    # As text, since JSON has no infinity.
    steps = [
        [op, arguments, repr(detail) if op == "constant" else detail] for op, arguments, detail, _ in program.steps
    ]
    return {"steps": steps, "outputs": program.outputs, "names": {str(i): name for i, name in program.names.items()}}


def _program(record: dict[str, Any], tracing: Tracing, stage: int) -> Program:
    """Each step is traced anew, so nothing can pass but known operations on earlier results."""
    results: list[Value] = []
    for index, (operation, arguments, detail) in enumerate(record["steps"]):
        try:
            results.append(_step(tracing, stage, operation, [earlier(results, a) for a in arguments], detail))
        except (LookupError, ValueError, TypeError) as error:
            raise InputError(f"step {index} of the shader is not a known operation on earlier steps") from error
        if name := record["names"].get(str(index)):
            tracing.tracer.name(results[-1], str(name))
    outputs = {name: earlier(results, index) for name, index in record["outputs"].items()}
    if any(len(channels_of(outputs[name])) != width for name, width in _OUTPUTS[stage].items()):
        raise InputError(f"the shader's outputs must have these widths: {_OUTPUTS[stage]}")
    return tracing.tracer.program(outputs)


def earlier(results: list[Value], index: Any) -> Value:
    if type(index) is not int or index < 0:
        raise IndexError(index)
    return results[index]


def _step(tracing: Tracing, stage: int, operation: str, arguments: list[Value], detail: Any) -> Value:
    if operation == "join":
        return Vec(*arguments)
    if len(arguments) != ARITY[operation]:
        raise ValueError(operation)
    match operation:
        case "constant":
            return tracing.tracer.number(float(detail))
        case "input" if detail[0] == "size" and detail[1] not in tracing.kind.declared_textures:
            raise KeyError(detail)
        case "input" if detail[0] in (*_UNIFORMS, *_OWN_INPUTS[stage]):
            return tracing.read(Source(*detail))
        case "swizzle":
            return as_value(map(functools.partial(earlier, list(channels_of(arguments[0]))), detail))
        case "sample" | "sample_level" if detail in tracing.kind.declared_textures:
            return Sampler(tracing, detail).sample(*arguments)
        case "input" | "sample" | "sample_level":
            raise KeyError(detail)
    return tracing.tracer.apply(operation, *arguments)
