"""From what a vertex function hands on, to what a fragment sees, and from both to programs."""

from collections.abc import Mapping
from typing import NamedTuple

from difffx.compiler.program import Program, needed_for
from difffx.compiler.symbol import Symbol
from difffx.language.stages import Source
from difffx.language.vec import Value, Vec, as_value, channels_of
from difffx.shaders.reader.flow import Flow
from difffx.shaders.reader.interpreter import Interpreter
from difffx.shaders.reader.types import Typed

_UNIFORM, _LINEAR, _CURVED = range(3)
_WIDEST = 4


class Traced(NamedTuple):
    """A program, with each of its steps' index in the trace."""

    program: Program
    indices: list[int]


class Link:
    """What is linear in the vertices' uv, colour or place is the same when worked out at each pixel instead. That
    leaves most shaders with no vertex function, so they can be drawn flat. The rest is passed on.
    """

    def __init__(self, machine: Interpreter) -> None:
        self.machine, self.scalars = machine, machine.scalars
        self.outputs: dict[str, Value] = {}
        self._at_pixel: dict[int, Symbol] = {}

    def end_vertex(self, position: Typed, clip: Typed | None = None, normal: Typed | None = None) -> None:
        """In object space. Whatever the vertex function wrote to a global ends with it."""
        value_of = self.machine.value_of
        self.machine.flow = Flow(self.scalars)
        clip = clip or value_of("dx_to_clip", position)
        twins = [(value_of(f"dx_vertex_{name}"), value_of(f"dx_pixel_{name}")) for name in ("uv", "colour")]
        twins += [(value_of("dx_to_world", position), value_of("dx_pixel_position")), (clip, value_of("dx_pixel_clip"))]
        for at_vertex, at_pixel in twins:
            for place, (own, twin) in enumerate(zip(at_vertex.parts, at_pixel.parts)):
                if own.constant is None and not (at_vertex is clip and place == 2):  # its depth may have been shifted
                    self._at_pixel.setdefault(own.index, twin)
        self._at_pixel.setdefault((-clip.parts[3]).index, -value_of("dx_pixel_clip").parts[3])
        for name, value in ("position", position), ("normal", normal):
            if value and not value.is_same(value_of(f"dx_vertex_{name}")):
                self.outputs[name] = Vec(*value.parts[:3])
        self._position = position

    def interpolated(self, name: str, value: Typed) -> Typed:
        parts = [self._worked_out_at_pixel(part) for part in value.parts]
        left = [place for place, part in enumerate(parts) if part is None]
        for start in range(0, len(left), _WIDEST):
            places, own = left[start : start + _WIDEST], f"passed_{name}_{len(self.outputs)}"
            self.outputs[own] = as_value(value.parts[place] for place in places)
            for place, channel in zip(places, channels_of(self.scalars.input(Source("passed", own), len(places)))):
                parts[place] = channel
        return Typed(value.type, tuple(parts))

    def programs(self, rgb: Vec, alpha: Symbol) -> tuple[Traced | None, Traced]:
        fragment = self._traced({"rgb": rgb, "alpha": alpha, "kept": self.machine.flow.kept})
        read = {source.name for source in fragment.program.reads if source.group in ("passed", "pixel")}
        outputs = {name: value for name, value in self.outputs.items() if name in read or name == "position"}
        return self._traced({"position": Vec(*self._position.parts[:3])} | outputs) if outputs else None, fragment

    def _traced(self, outputs: Mapping[str, Value]) -> Traced:
        results = [self.scalars.gather(value).index for value in outputs.values()]
        return Traced(self.scalars.program(outputs), sorted(needed_for(self.scalars.steps, results)))

    def _worked_out_at_pixel(self, result: Symbol) -> Symbol | None:
        steps, twins = self.scalars.steps, dict(self._at_pixel)
        degrees = dict.fromkeys(twins, _LINEAR)
        for index in sorted(needed_for(steps, [result.index]) - twins.keys()):
            step = steps[index]
            is_attribute = step.operation == "input" and step.detail.group == "vertex"
            degrees[index] = _CURVED if is_attribute else _degree(step.operation, [degrees[a] for a in step.arguments])
            if degrees[index] == _LINEAR:
                arguments = [twins.get(argument, self.scalars.symbols[argument]) for argument in step.arguments]
                twins[index] = self.scalars.number(self.scalars.copy(step, arguments))
        return None if degrees[result.index] == _CURVED else twins.get(result.index, result)


def _degree(operation: str, degrees: list[int]) -> int:
    """How a result depends on the vertex, from how its arguments do."""
    highest = max(degrees, default=_UNIFORM)
    match operation:
        case "add" | "sub" | "neg":
            return highest
        case "mul":
            return min(sum(degrees), _CURVED)
        case "lerp":
            return min(max(degrees[:2]) + degrees[2], _CURVED)
        case "div" if degrees[1] == _UNIFORM:
            return highest
        case "select" | "where" if degrees[0] == _UNIFORM:
            return highest
    return _UNIFORM if highest == _UNIFORM else _CURVED
