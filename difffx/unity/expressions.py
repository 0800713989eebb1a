"""A traced program as HLSL's own operations: hard conditions, and intrinsics that the trace spelt out."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from difffx.core.operations import BOOLEAN, OPERATIONS
from difffx.core.program import Program
from difffx.errors import InputError


@dataclass(frozen=True, eq=False)
class Node:
    """One of `OPERATIONS`, an HLSL intrinsic, or one of these, which carry a `detail`:

    - "number" is the constant `detail`, and "variable" the one of that name;
    - "swizzle" picks the channels `detail` of its argument.

    "join" is a vector's constructor. Equal nodes are one object, and a node is higher than its arguments.
    """

    operation: str
    arguments: tuple["Node", ...]
    detail: float | str | tuple[int, ...] | None
    width: int
    height: int

    @property
    def is_boolean(self) -> bool:
        return self.operation in BOOLEAN


class Channel(NamedTuple):
    """Where a shader finds one of a program's inputs."""

    variable: str
    width: int = 1
    component: int = 0


class Graph:
    """A program's `outputs` as scalar nodes, with the `names` that its author gave to scalars and to vectors."""

    def __init__(self, program: Program, inputs: Mapping[str, Channel]) -> None:
        self._nodes: dict[tuple[object, ...], Node] = {}
        results: list[Node] = []
        named: dict[tuple[str, bool], list[tuple[str, Node]]] = {}
        for operation, arguments, detail in program.steps:
            if operation == "constant" and isinstance(detail, float) and not math.isnan(detail):
                results.append(self.number(detail))
            elif operation == "input" and detail in inputs:
                results.append(self._input(inputs[str(detail)]))
            elif operation in OPERATIONS:
                results.append(self.apply(operation, *[results[argument] for argument in arguments]))
            else:
                raise InputError(f"the effect's {operation} {detail!r} has no form in a shader")
            if isinstance(detail, str) and detail.startswith("local."):
                name, _, channel = detail.removeprefix("local.").partition(".")
                result = results[-1]
                # A relaxed condition is a number, and its name goes to the boolean that it came from.
                result = result.arguments[0] if result.operation == "float" and not channel else result
                named.setdefault((name, bool(channel)), []).append((channel, result))
        self.outputs = {name: results[index] for name, index in program.outputs}
        self.names: dict[tuple[Node, ...], str] = {}
        for (name, is_vector), found in named.items():
            channels = dict(found)
            if not is_vector:
                self.names.update({(node,): name for _, node in found})
            elif len(channels) == len(found) <= 4:  # two functions may each have had a vector of this name
                self.names[tuple(channels[channel] for channel in sorted(channels))] = name

    def node(
        self, operation: str, *arguments: Node, detail: float | str | tuple[int, ...] | None = None, width: int = 1
    ) -> Node:
        key = (operation, arguments, detail, width)
        if key not in self._nodes:
            height = 1 + max(argument.height for argument in arguments) if arguments else 0
            self._nodes[key] = Node(*key, height)
        return self._nodes[key]

    def number(self, value: float) -> Node:
        return self.node("number", detail=float(value))

    def apply(self, operation: str, *arguments: Node) -> Node:
        """A scalar operation, in the form that a shader's author would give it."""
        plain = self.node(operation, *arguments)
        return self._as_logic(plain) or self._as_intrinsic(plain) or plain

    def _input(self, channel: Channel) -> Node:
        variable = self.node("variable", detail=channel.variable, width=channel.width)
        return variable if channel.width == 1 else self.node("swizzle", variable, detail=(channel.component,))

    def _as_logic(self, node: Node) -> Node | None:
        match node.operation, node.arguments:
            case ("detach", [same]) | ("not", [Node("not", [same])]):
                return same
            case "not", [Node("and", [a, Node("not", [b])])]:
                return self.node("or", self.apply("not", a), b)
            case "select", [Node("float", [condition]), if_true, if_false]:
                return self.node("where", condition, if_true, if_false)
            case "select", [weight, if_true, if_false]:
                return self.node("lerp", if_false, if_true, weight)
            case "sub", [Node("number", _, 1.0), Node("float", [a])]:
                return self.node("float", self.apply("not", a))
            case "mul", [Node("float", [a]), Node("float", [b])]:
                return self.node("float", self.node("and", a, b))
            case "sub", [Node("add", [Node("float", [a]), Node("float", [b])]), Node("float", [Node("and", both)])]:
                return self.node("float", self.node("or", a, b)) if both == (a, b) else None
            case ("mul", [value, Node("float", [condition])]) | ("mul", [Node("float", [condition]), value]):
                return self.node("where", condition, value, self.number(0))
        return None

    def _as_intrinsic(self, node: Node) -> Node | None:
        one = self.number(1)
        match node.operation, node.arguments:
            case "mul", [a, Node("div", [Node("number", _, 1.0), b])]:
                return self.node("div", a, b)
            case "mul", [Node("mul", [Node("saturate", [x]) as t, again]), falling]:
                expected = self.node("sub", self.number(3), self.node("mul", self.number(2), t))
                return self._smoothstep(x) if again is t and falling is expected else None
            case "add", [Node("mul", [a, b]), Node("mul", [c, d])] if alike([a, c]) or alike([b, d]):
                return self.node("dot", a, b, c, d)
            case "add", [Node("dot", pairs), Node("mul", last)] if len(pairs) < 8:
                factors = (*pairs, *last)
                return self.node("dot", *factors) if alike(factors[::2]) or alike(factors[1::2]) else None
            case "sqrt", [Node("max", [Node("dot", pairs), Node("number", _, 1e-20)]) | Node("dot", pairs)]:
                return self.node("length", *pairs[::2]) if pairs[::2] == pairs[1::2] else None
            case "sub", [a, Node("floor", [b])] if a is b:
                return self.node("frac", a)
            case "neg", [Node("floor", [Node("neg", [a])])]:
                return self.node("ceil", a)
            case "sigmoid", [x]:
                return self.node("div", one, self.node("add", one, self.node("exp", self.node("neg", x))))
            case "pow", [x, Node("number", _, float(power))] if power.is_integer():
                # HLSL's pow has no value for a negative base, nor for 0 to the power 0.
                even = self.node("pow", self.node("abs", x), self.number(power - power % 2)) if power // 2 else one
                return self.node("mul", x, even) if power % 2 else even
        return None

    def _smoothstep(self, along: Node) -> Node:
        # The low edge stays inside `x`: added to a tiny width, it would round the width away.
        match along:
            case Node("div", [x, Node("max", [_, Node("number", _, float(least))]) as width]) if least > 0:
                return self.node("smoothstep", self.number(0), width, x)
            case Node("mul", [x, Node("number", _, float(rate))]) if rate > 0:
                return self.node("smoothstep", self.number(0), self.number(1 / rate), x)
        return self.node("smoothstep", self.number(0), self.number(1), along)


def alike(channels: Sequence[Node]) -> bool:
    """Whether these different scalars could be the channels of one vector expression."""
    first = channels[0]
    if len(set(channels)) < len(channels) or any(node.operation != first.operation for node in channels):
        return False
    if first.operation in ("swizzle", "where"):  # of one vector, or under one condition
        return all(node.arguments[0] is first.arguments[0] and node.height == first.height for node in channels)
    scalar_only = first.is_boolean or first.operation in ("number", "variable", "float", "dot", "length")
    return not scalar_only and all(node.height == first.height for node in channels)


def needed_by(roots: Sequence[Node]) -> list[Node]:
    """The roots and all that they are computed from, each after its arguments."""
    found: dict[Node, None] = {}
    waiting = list(reversed(roots))
    while waiting:
        missing = [argument for argument in waiting[-1].arguments if argument not in found]
        if missing:
            waiting += reversed(missing)
        else:
            found[waiting.pop()] = None
    return list(found)
