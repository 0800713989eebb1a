"""Expressions, run on symbols. Each public method that is named after a rule of the grammar runs that rule."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from lark import Token, Tree

from difffx.compiler.symbol import Symbol
from difffx.language.intrinsics import select
from difffx.shaders.reader.access import Selection, member_of
from difffx.shaders.reader.flow import Flow, Variable
from difffx.shaders.reader.matrices import Matrices, from_diagonal
from difffx.shaders.reader.operators import (
    all_equal,
    as_conditions,
    assembled,
    binary,
    chosen,
    common_type,
    convert,
    each,
    unary,
)
from difffx.shaders.reader.refusal import Place, Unsupported
from difffx.shaders.reader.scalars import LARGEST_WHOLE, Scalars
from difffx.shaders.reader.syntax import Node
from difffx.shaders.reader.types import (
    BOOL,
    FLOAT,
    INT,
    STRING,
    Array,
    Field,
    Numeric,
    Opaque,
    Struct,
    Type,
    Typed,
    items,
    scalar_types,
)
from difffx.shaders.reader.units import Unit

_MOST_SCALARS = 2**14  # in one array


class Reference(NamedTuple):
    """A part of a variable, or of a value that has none."""

    whole: Variable | Typed
    selection: Selection


class Expressions(ABC):
    """`place` is the last of the user's lines that was reached, and `origins` has the place of each step."""

    unit: Unit
    place: Place

    def __init__(self) -> None:
        self.scalars, self.matrices = Scalars(), Matrices()
        self.flow = Flow(self.scalars)
        self.scopes: list[dict[str, Variable]] = []
        self.origins: list[Place] = []

    @abstractmethod
    def invoke(self, name: str, arguments: Sequence[Reference]) -> Typed: ...

    def run(self, tree: Node) -> Any:
        return getattr(self, tree.data)(*tree.children)

    def at(self, token: Token) -> None:
        if (places := self.unit.source.places) and token.line:
            self.move_to(places[token.line - 1])

    def move_to(self, place: Place) -> None:
        self.origins += [self.place] * (len(self.scalars.steps) - len(self.origins))
        self.place = place

    def constant(self, number: float, kind: Numeric = FLOAT) -> Typed:
        return Typed(kind, (self.scalars.number(number),) * kind.size)

    def blank(self, kind: Type) -> Typed:
        return Typed(kind, tuple("" if isinstance(part, Opaque) else self.scalars.zero for part in scalar_types(kind)))

    def condition(self, tree: Node) -> Symbol:
        return convert(self.run(tree), BOOL).only

    def name(self, name: Token) -> Typed:
        if name in ("true", "false"):
            return self.constant(name == "true", BOOL)
        return self.flow.load(self.variable(name))

    def real(self, digits: Token) -> Typed:
        return self.constant(float(digits))

    def whole(self, digits: Token) -> Typed:
        text = digits.rstrip("uUlL").lower()
        number = int(text, 16 if "x" in text else 8 if text[0] == "0" and max(text) < "8" else 10)
        # A large one can only be meant as a float, unless it is a hash's.
        if number > LARGEST_WHOLE and not digits.isdigit():
            raise Unsupported(f"{digits} needs 32-bit integers, and there are only floats")
        return self.constant(number, INT)

    def text(self, quoted: Token) -> Typed:
        return Typed(STRING, (quoted[1:-1],))

    def sequence(self, first: Node, second: Node) -> Typed:
        self.run(first)
        return self.run(second)

    def binary(self, left: Node, sign: Token, right: Node) -> Typed:
        values = self.run(left), self.run(right)
        self.at(sign)
        return self._operated(sign, *values)

    def logical(self, left: Node, sign: Token, right: Node) -> Typed:
        first = as_conditions(self.run(left))
        if first.type.shape:
            return binary(sign, first, self.run(right))
        matters = first.only if sign == "&&" else 1 - first.only
        second, _ = self.flow.branch(matters, lambda: self.run(right), lambda: None)
        return binary(sign, first, second) if second else first

    def choice(self, condition: Node, if_true: Node, if_false: Node) -> Typed:
        test = as_conditions(self.run(condition))
        if test.type.shape:
            return each(select, test, self.run(if_true), self.run(if_false), least="bool")
        sides = self.flow.branch(test.only, lambda: self.run(if_true), lambda: self.run(if_false))
        if not all(sides):
            taken = sides[0] or sides[1]
            return self._typed_as_either(taken, if_false if sides[0] else if_true)
        kind = common_type(sides) if isinstance(sides[0].type, Numeric) else sides[0].type
        return chosen(test.only, *(convert(side, kind) for side in sides))

    def prefixed(self, sign: Token, operand: Node) -> Typed:
        return self._stepped(sign, operand)[1] if sign in ("++", "--") else unary(sign, self.run(operand))

    def stepped(self, operand: Node, sign: Token) -> Typed:
        return self._stepped(sign, operand)[0]

    def assign(self, target: Node, assigning: Node, source: Node) -> Typed:
        value, reference, sign = self.run(source), self.reference(target), str(assigning.children[0])[:-1]
        return self.write(reference, self._operated(sign, self.read(reference), value) if sign else value)

    def cast(self, kind: Node, operand: Node) -> Typed:
        return convert(self.run(operand), self.type(*kind.children), explicit=True)

    def member(self, owner: Node, name: Token) -> Typed:
        value = self.run(owner)
        self.at(name)
        return member_of(value, name)

    def index(self, owner: Node, index: Node) -> Typed:
        return self.read(self.reference(Tree("index", [owner, index])))

    def call(self, name: Token, arguments: Node) -> Typed:
        self.at(name)
        if isinstance(kind := self.named_type(name), Numeric | Struct):
            return self._constructed(kind, [self.run(argument) for argument in arguments.children])
        references = [self.reference(argument) for argument in arguments.children]
        self.at(name)
        return self.invoke(name, references)

    def method(self, owner: Node, name: Token, arguments: Node) -> Typed:
        references = [self.reference(part) for part in (owner, *arguments.children)]
        self.at(name)
        if name == "length" and (counted := items(references[0].selection.type)):
            return self.constant(counted[1], INT)
        return self.invoke(f"dx_{name}", references)

    def listing(self, element: Token, _: Node, arguments: Node) -> Typed:
        kind = self._known_type(element)
        values = [convert(self.run(argument), kind) for argument in arguments.children]
        return assembled(values, Array(kind, len(values)))

    def variable(self, name: Token) -> Variable:
        for scope in (*reversed(self.scopes), *(unit.variables for unit in self.unit.chain())):
            if name in scope:
                return scope[name]
        self.at(name)
        raise Unsupported(f"{name} is not declared, or is a built-in that difffx lacks")

    def reference(self, tree: Node) -> Reference:
        parts: Any = tree.children
        if tree.data in ("member", "index"):
            whole, selection = self.reference(parts[0])
            within = selection.member(parts[1]) if tree.data == "member" else selection.item(self.run(parts[1]))
            return Reference(whole, within)
        is_variable = tree.data == "name" and parts[0] not in ("true", "false")
        return self.referring_to(self.variable(parts[0]) if is_variable else self.run(tree))

    def referring_to(self, whole: Variable | Typed) -> Reference:
        value = whole if isinstance(whole, Typed) else self.flow.load(whole)
        return Reference(whole, Selection.whole(value.type, self.scalars.one))

    def read(self, reference: Reference) -> Typed:
        whole, selection = reference
        return selection.read(whole if isinstance(whole, Typed) else self.flow.load(whole))

    def write(self, reference: Reference, value: Typed) -> Typed:
        variable, selection = reference
        if isinstance(variable, Typed):
            raise Unsupported("only a variable can be written to")
        value = convert(value, selection.type)
        self.flow.memory[variable] = selection.written(self.flow.load(variable), value)
        return value

    def type(self, _: Node, name: Any, dimensions: Node) -> Type:
        return self.with_dimensions(self._known_type(name) if isinstance(name, Token) else self.run(name), dimensions)

    def template(self, name: Token, *_: Token) -> Type:
        return self._known_type(name)

    def struct(self, name: Token | None, *declarations: Node) -> Struct:
        fields = [
            Field(str(member), self.with_dimensions(self.run(kind), dimensions), semantic_of(hints))
            for kind, *declarators in (declaration.children for declaration in declarations)
            for member, dimensions, hints, _ in (declarator.children for declarator in declarators)
        ]
        return Struct(str(name or "struct"), tuple(fields))

    def with_dimensions(self, kind: Type, dimensions: Node) -> Type:
        """A length that is left out is 0, for an initial value to settle."""
        for dimension in reversed(dimensions.children):
            length = dimension.children[0] and self.run(dimension.children[0]).only
            if length is not None and length.constant is None:
                raise Unsupported("an array's length must be a constant")
            kind = Array(kind, 0 if length is None else int(length.constant))
            if not 0 <= kind.size <= _MOST_SCALARS:
                raise Unsupported(f"an array is past the limit of {_MOST_SCALARS:,} numbers")
        return kind

    def named_type(self, name: str) -> Type | None:
        for unit in self.unit.chain():
            if name in unit.structs:
                return self.run(unit.structs[name])
        return self.unit.source.dialect.built_in_type(name)

    def _known_type(self, name: Token) -> Type:
        if (kind := self.named_type(name)) is None:
            self.at(name)
            raise Unsupported(f"the type {name} is not declared, or is a built-in that difffx lacks")
        return kind

    def _constructed(self, kind: Numeric | Struct, values: list[Typed]) -> Typed:
        if len(values) == 1 and isinstance(kind, Numeric) and isinstance(given := values[0].type, Numeric):
            if len(kind.shape) == 2 and len(given.shape) != 1 and not self.unit.source.dialect.is_hlsl:
                return from_diagonal(values[0], kind)
            if given.size == 1 or len(given.shape) == len(kind.shape):
                return convert(values[0], kind)
        return assembled(values, kind)

    def _operated(self, sign: str, left: Typed, right: Typed) -> Typed:
        if self.unit.source.dialect.is_hlsl:
            return binary(sign, left, right)
        if sign in ("==", "!="):
            return all_equal(left, right) if sign == "==" else unary("!", all_equal(left, right))
        has_matrix = any(len(common_type([value]).shape) == 2 for value in (left, right))
        return self.matrices.product(right, left) if sign == "*" and has_matrix else binary(sign, left, right)

    def _stepped(self, sign: str, operand: Node) -> tuple[Typed, Typed]:
        """Before and after."""
        reference = self.reference(operand)
        before = self.read(reference)
        return before, self.write(reference, binary(sign[0], before, self.constant(1, INT)))

    def _typed_as_either(self, taken: Typed, skipped: Node) -> Typed:
        """In `(true ? 1 : 0.5) / 2`, the side that is not taken still makes the other a float."""
        if not isinstance(taken.type, Numeric) or (taken.type.base == "float" and taken.type.shape):
            return taken
        flow, self.flow = self.flow, self.flow.aside()
        other = self.run(skipped)
        self.flow = flow
        return convert(taken, common_type([taken, other]))


def semantic_of(hints: Node) -> str:
    return str(hints.children[0].children[0]).upper() if hints.children else ""
