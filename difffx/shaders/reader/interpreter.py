"""Declarations, statements and calls, run on symbols. Functions are inlined, and loops unrolled."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from lark import Token, Tree

from difffx.compiler.program import needed_for
from difffx.compiler.symbol import Symbol
from difffx.shaders.reader.builtins import BUILTINS, Builtin
from difffx.shaders.reader.expressions import Expressions, Reference, semantic_of
from difffx.shaders.reader.flow import Flow, Variable
from difffx.shaders.reader.operators import SPREAD_COST, assembled, binary, conversion_cost, convert
from difffx.shaders.reader.refusal import Place, Unsupported
from difffx.shaders.reader.syntax import Node
from difffx.shaders.reader.types import NOTHING, VOID, Array, Type, Typed
from difffx.shaders.reader.units import Function, Parameter, Parsed, Unit

MOST_ROUNDS = 1024  # of one loop
_MOST_BLOCKS = 200_000
_DEEPEST_CALL = 32


class Uniform(NamedTuple):
    """As the code declares it. Each of Godot's `hints` has its arguments."""

    name: str
    type: Type
    initial: Typed | None
    hints: dict[str, list[Typed]]


class NeedsConstants(Exception):
    """A loop's length depends on these parameters, so the code has to be run again with them held."""

    def __init__(self, names: set[str]) -> None:
        self.names = names


class Interpreter(Expressions):
    """`uniform` gives the value of each that the code reads, and `builtins` add to the languages' own functions."""

    def __init__(
        self,
        sources: Sequence[Parsed],
        place: Place,
        uniform: Callable[[Uniform], Typed],
        builtins: Mapping[str, Builtin],
    ) -> None:
        super().__init__()
        self.place, self._uniform, self._depth, self._blocks = place, uniform, 0, 0
        self._builtins = BUILTINS | {"mul": self.matrices.product, "inverse": self.matrices.inverse} | dict(builtins)
        beneath = None
        for source in sources:
            self.unit = beneath = Unit(source, beneath)
            self._collect(source.tree.children)

    def overloads(self, name: str) -> list[Function]:
        """The user's first."""
        for unit in self.unit.chain():
            if name in unit.functions and name not in unit.signatures:
                with self._within(unit):
                    unit.signatures[name] = [self._function(*tree.children) for tree in unit.functions[name]]
        return [function for unit in self.unit.chain() for function in unit.signatures.get(name, ())]

    def entry(self, name: str) -> Function:
        if not (found := self.overloads(name)):
            raise Unsupported(f"it has no function {name}")
        return found[0]

    def value_of(self, name: str, *values: Typed) -> Typed:
        """A global, or with arguments a function's result."""
        if values:
            return self.invoke(name, [self.referring_to(value) for value in values])
        return self.name(Token("NAME", name, line=0))

    def set_global(self, name: str, value: Typed) -> None:
        self.flow.memory[self.variable(Token("NAME", name, line=0))] = value

    def knows(self, name: str) -> bool:
        """Whether there is such a global."""
        return any(name in unit.variables for unit in self.unit.chain())

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Whatever the block raises, the code can go on from where it was."""
        before = self.unit, self.scopes, self.flow, self._depth
        try:
            yield
        finally:
            self.unit, self.scopes, self.flow, self._depth = before

    def invoke(self, name: str, arguments: Sequence[Reference]) -> Typed:
        values, builtin = [self.read(argument) for argument in arguments], self._builtins.get(name)
        fitting = [(cost, f) for f in self.overloads(name) if (cost := _cost(f, values)) is not None]
        cost, function = min(fitting, key=lambda pair: pair[0], default=(SPREAD_COST, None))
        if function and not (builtin and cost >= SPREAD_COST):
            result, finals = self.execute(function, values)
            for parameter, argument, final in zip(function.parameters, arguments, finals):
                if parameter.is_written:
                    self.write(argument, final)
            return result
        try:
            return builtin(*values)  # type: ignore[misc, operator]
        except (TypeError, AttributeError, IndexError) as error:  # it is not there, or takes other arguments
            given = ", ".join(str(value.type) for value in values)
            raise Unsupported(
                f"{name.removeprefix('dx_')}({given}) is not declared, or is a built-in that difffx lacks"
            ) from error

    def execute(self, function: Function, values: Sequence[Typed]) -> tuple[Typed, list[Typed]]:
        """Its result, and what its parameters hold at the end."""
        if self._depth > _DEEPEST_CALL:
            raise Unsupported(f"{function.name} is recursive")
        caller, self._depth = self.place, self._depth + 1
        with self._within(function.unit), self._scope():
            self.at(function.name)
            result = self._declare("return", self.blank(function.result))
            given = [*values, *(self.run(parameter.default) for parameter in function.parameters[len(values) :])]  # type: ignore[arg-type]
            variables = [self._declare(p.name, convert(value, p.type)) for p, value in zip(function.parameters, given)]
            with self.flow.target("return"):
                self.run(function.body)
            finals = [self.flow.load(variable) for variable in (result, *variables)]
        self.move_to(caller)
        self._depth -= 1
        return NOTHING if function.result == VOID else finals[0], finals[1:]

    def block(self, *statements: Node) -> None:
        self._blocks += 1
        if self._blocks > _MOST_BLOCKS:  # work on constants alone adds no operation
            raise Unsupported(f"its loops and calls are past the limit of {_MOST_BLOCKS:,} rounds in all")
        with self._scope():
            self._in_turn(statements)

    def declaration(self, kind: Node, *declarators: Node) -> None:
        self._note_types(kind, declarators)
        for name, dimensions, _, initial in (declarator.children for declarator in declarators):
            self.at(name)
            declared = self.with_dimensions(self.run(kind), dimensions)
            value = self._initial(declared, initial) if initial else self.blank(declared)
            if len(value.parts) == 1 and isinstance(value.only, Symbol) and self.unit.source.places:
                self.scalars.name(value.only, name)
            self._declare(name, value)

    def effect(self, expression: Node) -> None:
        self.run(expression)

    def empty(self) -> None:
        pass

    def attributed(self, _: Node, statement: Node) -> None:
        self.run(statement)

    def if_(self, condition: Node, then: Node, otherwise: Node | None) -> None:
        self.flow.branch(
            self.condition(condition), lambda: self.block(then), lambda: self.block(*filter(None, [otherwise]))
        )

    def for_(self, start: Node, condition: Node | None, step: Node | None, body: Node) -> None:
        with self._scope(is_new=not self.unit.source.dialect.is_hlsl):  # HLSL's counter outlives its loop
            self.run(start)
            self._loop(condition, body, step)

    def while_(self, condition: Node, body: Node) -> None:
        self._loop(condition, body, None)

    def do(self, body: Node, condition: Node) -> None:
        self._loop(condition, body, None, tests_first=False)

    def switch(self, selector: Node, *entries: Node) -> None:
        value = self.run(selector)
        labels = {place: entry.children for place, entry in enumerate(entries) if entry.data == "label"}

        def enter(place: int) -> None:
            self.block(*(entry for entry in entries[place:] if entry.data != "label"))
            if self.flow.is_reached:
                self.flow.leave("break")

        with self.flow.target("break"):
            for place in sorted(labels, key=lambda place: not labels[place]):  # the default is tried last
                matches = binary("==", value, self.run(labels[place][0])).only if labels[place] else self.scalars.one
                if self.flow.is_reached:
                    self.flow.branch(matches, lambda place=place: enter(place), lambda: None)  # type: ignore[misc]

    def return_(self, expression: Node | None) -> None:
        result, value = self.scopes[0]["return"], expression and self.run(expression)
        if value and value.type != VOID:
            self.write(self.referring_to(result), value)
        self._leave("return")

    def break_(self) -> None:
        self._leave("break")

    def continue_(self) -> None:
        self._leave("continue")

    def discard(self) -> None:
        self._leave("discard")

    def _leave(self, kind: str) -> None:
        if not self.flow.leave(kind):
            raise Unsupported(f"a {kind} stands outside any loop")

    def _in_turn(self, statements: Sequence[Node]) -> None:
        for statement in statements:
            if self.flow.is_reached:
                self.run(statement)

    def _loop(self, condition: Node | None, body: Node, step: Node | None, *, tests_first: bool = True) -> None:
        place = self.place
        with self.flow.target("break") as end:
            for count in range(MOST_ROUNDS + 1):
                if condition and (count or tests_first):
                    goes_on, place = self.condition(condition), self.place
                    # A body that is run for nothing may be long, so this is not left until the limit.
                    if goes_on.constant is None and condition.data != "logical":
                        self._hold(self._parameters_alone_behind(goes_on))
                    self.flow.leave_if(1 - goes_on, "break")
                if self.flow.is_reached:
                    with self.flow.target("continue"):
                        self.block(body)
                if not self.flow.is_reached:
                    return
                if step:
                    self.run(step)
        for index in needed_for(self.scalars.steps, [condition.index for condition, _ in end.arrivals[-2:]]):
            if self.scalars.steps[index].operation in ("lt", "le", "eq", "soft_less", "soft_less_equal"):
                self._hold(self._parameters_alone_behind(self.scalars.symbols[index]))
        self.move_to(place)
        raise Unsupported(f"a loop has no constant bound, or one past the limit of {MOST_ROUNDS:,} rounds")

    def _parameters_alone_behind(self, condition: Symbol) -> set[str]:
        """None, if anything else has a say."""
        steps = [self.scalars.steps[index] for index in needed_for(self.scalars.steps, [condition.index])]
        sources = [step.detail for step in steps if step.operation == "input"]
        return {source.name for source in sources} if all(source.group == "value" for source in sources) else set()

    def _hold(self, names: set[str]) -> None:
        if names:
            raise NeedsConstants(names)

    def _collect(self, entries: Sequence[Any]) -> None:
        for entry in entries:
            match entry.data, entry.children:
                case "function", [_, name, _, _, Tree()]:
                    self.unit.functions.setdefault(name, []).append(entry)
                case "buffer", [_, _, *declarations]:
                    self._collect(declarations)
                case "setting", [name, *words]:
                    self.unit.settings.setdefault(name, []).extend(words)
                case "hinted", [_, _, kind, *declarator]:
                    self._global(kind, {"uniform"}, *declarator)
                case "declaration", [kind, *declarators]:
                    self._note_types(kind, declarators)
                    qualifiers = _qualifiers(kind)
                    if self.unit.source.dialect.is_hlsl and "static" not in qualifiers:
                        qualifiers.add("uniform")
                    for declarator in declarators if "typedef" not in qualifiers else ():
                        self._global(kind, qualifiers, *declarator.children)

    def _note_types(self, kind: Node, declarators: Sequence[Node]) -> None:
        named = kind.children[1]
        if isinstance(named, Tree) and named.data == "struct" and named.children[0]:
            self.unit.structs[str(named.children[0])] = named
        if "typedef" in _qualifiers(kind):
            self.unit.structs.update({str(declarator.children[0]): kind for declarator in declarators})

    def _global(
        self, kind: Node, qualifiers: set[str], name: Token, dimensions: Node, hints: Node, initial: Any
    ) -> None:
        unit = self.unit
        # Code often declares again what its engine supplies.
        if not initial and "uniform" in qualifiers and self._is_supplied(name):
            return
        value: list[Typed] = []

        def worked_out() -> Typed:
            if not value:
                flow, place, self.flow = self.flow, self.place, Flow(self.scalars)
                with self._within(unit), self._scope():
                    self.at(name)
                    declared = self.with_dimensions(self.run(kind), dimensions)
                    given = initial and self._initial(declared, initial)
                    if "uniform" in qualifiers and not (given and "const" in qualifiers):
                        hinted = self._hints(hints) if hints.data == "listed_hints" else {}
                        given = self._uniform(Uniform(str(name), given.type if given else declared, given, hinted))
                    value.append(given or self.blank(declared))
                self.flow = flow
                self.move_to(place)
            return value[0]

        unit.variables[name], unit.qualifiers[name] = Variable(name, worked_out), qualifiers

    def _is_supplied(self, name: str) -> bool:
        return any("uniform" not in unit.qualifiers.get(name, {"uniform"}) for unit in list(self.unit.chain())[1:])

    def _hints(self, hints: Node) -> dict[str, list[Typed]]:
        pairs = (hint.children for hint in hints.children)
        return {str(name): [self.run(part) for part in given.children] if given else [] for name, given in pairs}

    def _initial(self, kind: Type, initial: Node) -> Typed:
        values = self._listed(initial)
        if isinstance(kind, Array) and not kind.length:
            kind = Array(kind.element, sum(len(value.parts) for value in values) // kind.element.size)
        return assembled(values, kind) if initial.data == "initials" else convert(values[0], kind)

    def _listed(self, initial: Node) -> list[Typed]:
        if initial.data != "initials":
            return [self.run(initial)]
        return [value for part in initial.children for value in self._listed(part)]

    def _function(self, result: Node, name: Token, parameters: Node, hints: Node, body: Node) -> Function:
        self.at(name)
        taken = []
        for kind, declarator in (parameter.children for parameter in parameters.children):
            own, dimensions, own_hints, default = (
                declarator.children if declarator else ("", Tree("", []), Tree("", []), None)
            )
            declared = self.with_dimensions(self.run(kind), dimensions)
            taken.append(Parameter(own, declared, _qualifiers(kind), semantic_of(own_hints), default))
        return Function(name, self.run(result), semantic_of(hints), taken, body, self.unit)

    def _declare(self, name: str, value: Typed) -> Variable:
        variable = self.scopes[-1][name] = Variable(name)
        self.flow.memory[variable] = value
        return variable

    @contextmanager
    def _scope(self, is_new: bool = True) -> Iterator[None]:
        self.scopes += [{}] * is_new
        yield
        for variable in self.scopes.pop().values() if is_new else ():
            self.flow.memory.pop(variable, None)

    @contextmanager
    def _within(self, unit: Unit) -> Iterator[None]:
        outer, self.unit, self.scopes = (self.unit, self.scopes), unit, []
        yield
        self.unit, self.scopes = outer


def _qualifiers(kind: Node) -> set[str]:
    return {str(word) for word in kind.children[0].children if isinstance(word, Token)}


def _cost(function: Function, values: Sequence[Typed]) -> int | None:
    if len(values) > len(function.parameters) or any(p.default is None for p in function.parameters[len(values) :]):
        return None
    costs = [conversion_cost(value.type, parameter.type) for value, parameter in zip(values, function.parameters)]
    return None if None in costs else sum(costs)  # type: ignore[arg-type]
