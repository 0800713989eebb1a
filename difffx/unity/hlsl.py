"""An effect's vertex and fragment programs as the bodies of HLSL functions."""

import re
import textwrap
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import count
from typing import NamedTuple

import numpy as np

from difffx.core.program import Program
from difffx.unity.expressions import Channel, Graph, Node, needed_by
from difffx.unity.identifiers import is_free_identifier
from difffx.unity.vectors import rejoin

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
_LARGEST = float(np.finfo(np.float32).max)
_LINE = 104  # inside ShaderLab's indentation, lines end by column 120

# The parameters of the shader template's Move and Shade, with their widths.
_PARAMETERS = {
    "vertex.position": ("position", 3),
    "vertex.normal": ("normal", 3),
    "vertex.uv": ("uv", 2),
    "pixel.main": ("c", 4),
    "pixel.noise": ("n", 4),
    "pixel.uv": ("uv", 2),
}
_VARYINGS = {
    f"{source}.{index}": Channel(variable, width, index)
    for source, (variable, width) in _PARAMETERS.items()
    for index in range(width)
}
_VARYING_NAMES = {channel.variable for channel in _VARYINGS.values()}


class _Text(NamedTuple):
    code: str
    precedence: int = _ATOM

    def at_least(self, precedence: int) -> str:
        return self.code if self.precedence >= precedence else f"({self.code})"


def vertex_body(program: Program, uniforms: Mapping[str, Channel]) -> str:
    graph = Graph(program, {**_VARYINGS, **uniforms})
    results, names = rejoin(graph, [tuple(graph.outputs[axis] for axis in "xyz")])
    statements, (position,) = _write(results, names, uniforms, colours=[])
    return _lines([*statements, f"return {position};"])


def fragment_body(program: Program, uniforms: Mapping[str, Channel]) -> str:
    graph = Graph(program, {**_VARYINGS, **uniforms})
    red, green, blue, alpha, kept = (graph.outputs[name] for name in (*"rgba", "kept"))
    if kept is graph.number(1):
        tests = []
    elif kept.operation == "float":
        tests = [(graph.apply("not", *kept.arguments),)]
    else:  # discarded by degrees
        tests, alpha = [(graph.apply("le", kept, graph.number(0)),)], graph.apply("mul", alpha, kept)
    results, names = rejoin(graph, [(red, green, blue, alpha), *tests])
    statements, (colour, *dropped) = _write(results, names, uniforms, colours=results[:1])
    return _lines([*statements, *(f"if ({test}) discard;" for test in dropped), f"return {colour};"])


def _write(
    results: list[Node], names: Mapping[Node, str], uniforms: Mapping[str, Channel], colours: list[Node]
) -> tuple[list[str], list[str]]:
    """Declarations of whatever the author named or is used twice, and then an expression for each result."""
    nodes = needed_by(results)
    uses = Counter([*results, *(argument for node in nodes for argument in node.arguments)])
    taken = {channel.variable for channel in uniforms.values()} | _VARYING_NAMES
    coloured = _coloured(nodes, colours)
    varying: set[Node] = set()
    texts: dict[Node, _Text] = {}
    statements = []
    for node in nodes:
        if node.detail in _VARYING_NAMES or varying.intersection(node.arguments):
            varying.add(node)
        texts[node] = _text(node, [texts[argument] for argument in node.arguments], coloured, varying)
        if node.operation not in ("number", "variable", "swizzle") and (node in names or uses[node] > 1):
            name = _unused(names.get(node, "value"), taken)
            taken.add(name)
            statements.append(f"{_type(node)} {name} = {texts[node].code};")
            texts[node] = _Text(name)
    return statements, [texts[node].code for node in results]


def _text(node: Node, arguments: list[_Text], coloured: Collection[Node], varying: Collection[Node]) -> _Text:
    match node.operation, node.detail:
        case "number", float(value):
            return _Text(str(np.float32(min(max(value, -_LARGEST), _LARGEST))), _UNARY if value < 0 else _ATOM)
        case "variable", str(name):
            return _Text(name)
        case "swizzle", tuple(picked):
            letters = "rgba" if node.arguments[0] in coloured else "xyzw"
            return _Text(f"{arguments[0].at_least(_ATOM)}.{''.join(letters[index] for index in picked)}")
        case "float", _:
            return _Text(f"{arguments[0].at_least(_OR)} ? 1.0 : 0.0", _TERNARY)
        case "where", _:
            return _Text("{} ? {} : {}".format(*(argument.at_least(_OR) for argument in arguments)), _TERNARY)
        case operation, _ if operation in _PREFIX:
            return _Text(_PREFIX[operation] + arguments[0].at_least(_ATOM), _UNARY)
        case operation, _ if operation in _INFIX:
            (symbol, precedence), (left, right) = _INFIX[operation], arguments
            if "<" in symbol and node.arguments[1] in varying and node.arguments[0] not in varying:
                symbol, left, right = symbol.replace("<", ">"), right, left
            return _Text(f"{left.at_least(precedence)} {symbol} {right.at_least(precedence + 1)}", precedence)
    function = _type(node) if node.operation == "join" else node.operation
    return _Text(f"{function}({', '.join(argument.code for argument in arguments)})")


def _coloured(nodes: list[Node], colours: list[Node]) -> set[Node]:
    """The vectors whose channels read best as rgba: the samples, and those that go into a colour."""
    coloured = {*colours, *(node for node in nodes if node.detail in ("c", "n"))}
    for node in reversed(nodes):
        if node in coloured and node.width >= 3:
            coloured.update(argument for argument in node.arguments if argument.width >= 3)
    return coloured


def _unused(wish: str, taken: Collection[str]) -> str:
    # Unity's macros, which would replace a local of the same name, start with a capital.
    stem = wish if re.fullmatch("[a-z][A-Za-z0-9_]*", wish) and not wish.startswith("unity") else "value"
    candidates = (f"{stem}_{number}" if number else stem for number in count())
    return next(name for name in candidates if is_free_identifier(name) and name not in taken)


def _type(node: Node) -> str:
    return "bool" if node.is_boolean else "float" if node.width == 1 else f"float{node.width}"


def _lines(statements: list[str]) -> str:
    wrapper = textwrap.TextWrapper(_LINE, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False)
    # A long statement breaks after a comma or before a term, so every other space is hidden from the wrapper.
    glued = [re.sub(r"(?<!,) (?![+?:|&])| (?=\d)", "\0", statement) for statement in statements]
    return "\n".join(map(wrapper.fill, glued)).replace("\0", " ")
