"""One parsed file's names. A user's code stands on an engine's prelude, and that on the common one."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from lark import Token, Tree

from difffx.shaders.reader.dialects import GLSL, HLSL, Dialect
from difffx.shaders.reader.flow import Variable
from difffx.shaders.reader.preprocess import Code, Project, Text, preprocess, read_text
from difffx.shaders.reader.refusal import Place
from difffx.shaders.reader.syntax import Node, parse
from difffx.shaders.reader.types import Type

_PRELUDES = Path(__file__).with_name("preludes")


class Parsed(NamedTuple):
    """A prelude has no `places`: a fault within one is put down to the user's line that called it."""

    tree: Tree
    dialect: Dialect
    macros: dict[str, Any]
    structs: frozenset[str]
    places: list[Place] | None


def parsed(code: Code, dialect: Dialect, beneath: tuple[Parsed, ...]) -> Parsed:
    structs = beneath[-1].structs if beneath else frozenset()
    tree = parse(code, dialect, structs)
    own = {str(struct.children[0]) for struct in tree.find_data("struct")}
    return Parsed(tree, dialect, code.macros, structs | own, code.places)


@functools.cache
def preludes(*names: str) -> tuple[Parsed, ...]:
    """Each sees those before it."""
    *earlier, name = names
    beneath = preludes(*earlier) if earlier else ()
    file = _PRELUDES / name
    code = preprocess([Text(file, read_text(file))], Project(_PRELUDES), beneath[-1].macros if beneath else {})
    return *beneath, parsed(code, HLSL if file.suffix == ".hlsl" else GLSL, beneath)._replace(places=None)


class Parameter(NamedTuple):
    name: str
    type: Type
    qualifiers: set[str]
    semantic: str
    default: Tree | None

    @property
    def is_written(self) -> bool:
        return not self.qualifiers.isdisjoint(("out", "inout"))


class Function(NamedTuple):
    name: Token
    result: Type
    semantic: str
    parameters: list[Parameter]
    body: Tree
    unit: Unit


@dataclass
class Unit:
    """`functions` stay trees until they are called, so one that is never called may hold anything."""

    source: Parsed
    beneath: Unit | None
    functions: dict[str, list[Node]] = field(default_factory=dict)
    structs: dict[str, Tree] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    qualifiers: dict[str, set[str]] = field(default_factory=dict)
    settings: dict[str, list[str]] = field(default_factory=dict)
    signatures: dict[str, list[Function]] = field(default_factory=dict)

    def chain(self) -> Iterator[Unit]:
        unit: Unit | None = self
        while unit:
            yield unit
            unit = unit.beneath

    def mentions(self, name: str) -> bool:
        return any(self.source.tree.scan_values(lambda token: token == name))
