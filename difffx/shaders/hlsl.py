"""A shader's program as the statements of an HLSL function."""

import math
import re
import textwrap
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from difffx.compiler.operations import BOOLEAN
from difffx.compiler.program import Program, Step
from difffx.compiler.relax import exact
from difffx.compiler.symbol import Symbol
from difffx.compiler.tracer import Tracer, rewritten
from difffx.errors import InputError
from difffx.language.stages import Source
from difffx.language.vec import Value, Vec
from difffx.shaders.identifiers import is_free_identifier

_TERNARY, _OR, _AND, _COMPARISON, _SUM, _PRODUCT, _UNARY, _ATOM = range(8)
_INFIX = {
    "or": ("||", _OR),
    "and": ("&&", _AND),
    "lt": ("<", _COMPARISON),
    "le": ("<=", _COMPARISON),
    "eq": ("==", _COMPARISON),
    "add": ("+", _SUM),
    "sub": ("-", _SUM),
    "mul": ("*", _PRODUCT),
    "div": ("/", _PRODUCT),
}
_PREFIX = {"neg": "-", "not": "!"}
# The capitalised ones are for the surrounding shader to define, where HLSL's own would differ from ours.
_FUNCTIONS = {"at_least": "max", "at_most": "min", "nearest": "round", "ddy": "Upwards", "pow": "Power"}
_WIDEST = 4
_LARGEST = float(np.finfo(np.float32).max)
_LINE = 104  # inside ShaderLab's indentation, lines end by column 120


class Surroundings(NamedTuple):
    """How the shader spells each input, and a texture's sample at a uv and perhaps a level. Those names are `taken`."""

    inputs: Mapping[Source, str]
    sample: Callable[[str, str, str | None], str]
    taken: Collection[str]


class _Text(NamedTuple):
    code: str
    precedence: int = _ATOM

    def at_least(self, precedence: int) -> str:
        return self.code if self.precedence >= precedence else f"({self.code})"


def vertex_body(program: Program, passed: Mapping[str, str], surroundings: Surroundings) -> str:
    """It assigns each output in `passed` to the variable named there, and returns the position."""
    outputs = [name for name in program.outputs if name == "position" or name in passed]
    statements, texts = _write(
        _readable(exact(program), lambda results: {name: results[name] for name in outputs}), surroundings
    )
    assignments = [f"{passed[name]} = {text};" for name, text in texts.items() if name != "position"]
    return _lines([*statements, *assignments, f"return {texts['position']};"])


def fragment_body(program: Program, surroundings: Surroundings, *, premultiplied: bool) -> str:
    def outputs(results: dict[str, Symbol]) -> dict[str, Value]:
        alpha, kept = results["alpha"], results["kept"]
        colour = Vec(alpha.tracer.split(results["rgb"], 3), alpha)
        if kept.constant == 1:
            return {"colour": colour}
        if kept.step.operation == "float":
            return {"colour": colour, "dropped": ~kept}
        return {"colour": colour * kept if premultiplied else Vec(colour.rgb, alpha * kept), "dropped": kept <= 0}

    statements, texts = _write(_readable(exact(program), outputs), surroundings)
    dropping = [f"if ({texts['dropped']}) discard;"] if "dropped" in texts else []
    return _lines([*statements, *dropping, f"return {texts['colour']};"])


def unused_name(wish: str, taken: Collection[str]) -> str:
    # Unity's macros, which would replace a local of the same name, start with a capital.
    stem = wish if re.fullmatch("[a-z][A-Za-z0-9_]*", wish) and is_free_identifier(f"{wish}_1") else "value"
    candidates = (f"{stem}_{number}" if number else stem for number in count())
    return next(name for name in candidates if is_free_identifier(name) and name not in taken)


def type_name(width: int, scalar: str = "float") -> str:
    if width > _WIDEST:
        raise InputError(f"a shader's vector has at most {_WIDEST} components, not {width}")
    return scalar if width == 1 else f"{scalar}{width}"


def _readable(program: Program, outputs: Callable[[dict[str, Symbol]], dict[str, Value]]) -> Program:
    program, tracer = rewritten(program, _as_hlsl_has_it), Tracer(keeps_vectors=True)
    results = tracer.replay(program)
    return tracer.program(outputs({name: results[index] for name, index in program.outputs.items()}))


def _as_hlsl_has_it(tracer: Tracer, step: Step, arguments: list[Symbol]) -> Value:
    match step.operation, arguments:
        case "detach" | "frozen", [same]:
            return same
        case "select", [weight, if_true, if_false]:
            return tracer.apply("lerp", if_false, if_true, weight)
        case "sigmoid" | "logistic", [x]:
            return 1 / (1 + (-x).exp())
        case "mul", [a, reciprocal] if reciprocal.step.operation == "div" and reciprocal.arguments[0].constant == 1:
            return a / reciprocal.arguments[1]
    return tracer.copy(step, arguments)


def _write(program: Program, surroundings: Surroundings) -> tuple[list[str], dict[Any, str]]:
    """Declarations of whatever the author named or is used twice, and then an expression for each output."""
    steps = program.steps
    # A boolean output was made a number, which the statement that tests it has no need of.
    results = {
        n: steps[i].arguments[0] if n == "dropped" and steps[i].arguments else i for n, i in program.outputs.items()
    }
    unwritten = set(program.outputs.values()) - set(results.values())
    uses = Counter(
        [*results.values(), *(a for i, step in enumerate(steps) if i not in unwritten for a in step.arguments)]
    )
    uses.update(
        a for step in steps if step.operation in ("smoothstep", "pow") for a in step.arguments
    )  # macros repeat them
    varying = program.after(
        lambda step: step.operation == "input" and step.detail.group in ("pixel", "vertex", "passed")
    )
    coloured, taken = _coloured(program), set(surroundings.taken)
    texts: list[_Text] = []
    statements = []
    for index, step in enumerate(steps):
        arguments = [texts[argument] for argument in step.arguments]
        if step.operation in ("lt", "le") and varying[step.arguments[1]] and not varying[step.arguments[0]]:
            texts.append(_infix(_INFIX[step.operation][0].replace("<", ">"), _COMPARISON, *arguments[::-1]))
        else:
            texts.append(_text(step, arguments, steps, coloured, surroundings))
        is_leaf = step.operation in ("constant", "input") or (
            step.operation == "swizzle" and not steps[step.arguments[0]].arguments
        )
        is_shared = uses[index] > 1 and step.operation != "swizzle"
        if not is_leaf and (index in program.names or is_shared):
            name = unused_name(program.names.get(index, "value"), taken)
            taken.add(name)
            statements.append(
                f"{type_name(step.width, 'bool' if step.operation in BOOLEAN else 'float')} {name} = {texts[-1].code};"
            )
            texts[-1] = _Text(name)
    return statements, {name: texts[index].code for name, index in results.items()}


def _text(step: Step, given: list[_Text], steps: tuple[Step, ...], coloured: set[int], around: Surroundings) -> _Text:
    function = _FUNCTIONS.get(step.operation, step.operation)
    match step.operation:
        case "constant" if math.isnan(step.detail):
            raise InputError("the effect's NaN has no form in a shader")
        case "constant":
            value = min(max(step.detail, -_LARGEST), _LARGEST)
            return _Text(str(np.float32(value)), _UNARY if math.copysign(1, value) < 0 else _ATOM)
        case "input":
            return _Text(around.inputs[step.detail])
        case "sample" | "sample_level":
            return _Text(around.sample(step.detail, given[0].code, given[1].code if given[1:] else None))
        case "swizzle":
            letters = "rgba" if step.arguments[0] in coloured else "xyzw"
            return _Text(f"{given[0].at_least(_ATOM)}.{''.join(letters[index] for index in step.detail)}")
        case "float" if step.width == 1:
            return _Text(f"{given[0].at_least(_OR)} ? 1.0 : 0.0", _TERNARY)
        case "where":
            return _Text("{} ? {} : {}".format(*(argument.at_least(_OR) for argument in given)), _TERNARY)
        case operation if operation in _PREFIX:
            return _Text(_PREFIX[operation] + given[0].at_least(_ATOM), _UNARY)
        case operation if operation in _INFIX:
            return _infix(*_INFIX[operation], *given)
        case "join" | "float":
            function = type_name(step.width)
        case "smoothstep":  # HLSL's divides by 0 where the edges are equal
            low, high = (steps[index] for index in step.arguments[:2])
            function = "smoothstep" if low.operation == high.operation == "constant" and low != high else "Ramp"
    call = f"{function}({', '.join(argument.code for argument in given)})"
    return _Text(f"{type_name(step.width)}({call})" if function == "sign" else call)  # HLSL's is an integer


def _infix(symbol: str, precedence: int, left: _Text, right: _Text) -> _Text:
    return _Text(f"{left.at_least(precedence)} {symbol} {right.at_least(precedence + 1)}", precedence)


def _coloured(program: Program) -> set[int]:
    """The vectors whose channels read best as rgba: the samples, and those that go into a colour."""
    coloured = {index for name, index in program.outputs.items() if name == "colour"}
    for index, step in reversed(list(enumerate(program.steps))):
        if step.operation in ("sample", "sample_level"):
            coloured.add(index)
        elif index in coloured and step.width >= 3:
            coloured.update(argument for argument in step.arguments if program.steps[argument].width >= 3)
    return coloured


def _lines(statements: list[str]) -> str:
    wrapper = textwrap.TextWrapper(_LINE, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False)
    # A long statement breaks after a comma or before a term, so every other space is hidden from the wrapper.
    glued = [re.sub(r"(?<!,) (?![+?:|&])| (?=\d)", "\0", statement) for statement in statements]
    return "\n".join(map(wrapper.fill, glued)).replace("\0", " ")
