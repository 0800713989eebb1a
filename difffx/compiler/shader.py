"""An effect's exact shader as programs, traced from its Python."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from types import FrameType
from typing import Any, NamedTuple

from difffx.compiler.operations import MARKED
from difffx.compiler.program import Program
from difffx.compiler.symbol import Symbol, Untraceable
from difffx.compiler.tracer import Tracer
from difffx.language.soft import Soft
from difffx.language.stages import ATTRIBUTES, SCENE, VARYINGS, Context, Definition, Source, run_fragment, run_vertex
from difffx.language.vec import Value, Vec, channels_of

_MACHINERY = ("torch.", "difffx.language.", "difffx.compiler.")


class Shader(NamedTuple):
    """The outputs are those of `run_vertex` and `run_fragment`. `vertex` is None where there is no such function."""

    vertex: Program | None
    fragment: Program

    @property
    def programs(self) -> list[Program]:
        return [program for program in self if program is not None]

    @property
    def reads(self) -> set[Source]:
        return {source for program in self.programs for source in program.reads}

    @property
    def textures(self) -> set[str]:
        return {name for program in self.programs for name in program.textures}


def once_for_each_kind[T](function: Callable[[type[Definition]], T]) -> Callable[[type[Definition]], T]:
    return functools.lru_cache(maxsize=256)(function)


@once_for_each_kind
def shader_of(kind: type[Definition]) -> Shader:
    """Raises `Untraceable` for an effect that can only be run as Python."""
    if kind.stored_shader is not None:
        return kind.stored_shader
    vertex = _traced(Tracing(kind, _NamingTracer(), {}), run_vertex) if kind.moves_vertices() else None
    tracing = Tracing(kind, _NamingTracer(), passed_widths(vertex))
    return Shader(vertex, _traced(tracing, lambda context: run_fragment(context, _Marking(tracing.tracer))))


@once_for_each_kind
def shader_if_any(kind: type[Definition]) -> Shader | None:
    try:
        return shader_of(kind)
    except Untraceable:
        return None


def passed_widths(vertex: Program | None) -> dict[str, int]:
    outputs = vertex.outputs.items() if vertex else ()
    return {name: vertex.steps[index].width for name, index in outputs if vertex and name not in ATTRIBUTES}


def width_of(source: Source, kind: type[Definition], passed: Mapping[str, int]) -> int:
    """Of anything that a shader may read."""
    if source.group in ("time", "size"):
        return 1 if source.group == "time" else 2
    if widths := {"vertex": ATTRIBUTES, "pixel": VARYINGS, "passed": passed, "scene": SCENE}.get(source.group):
        return widths[source.name]
    shapes = {place: kind.declared[name].shape for name, place in kind.sources.items()}
    return max(shapes[source], default=1)


class Tracing(Context):
    def __init__(self, kind: type[Definition], tracer: Tracer, passed: Mapping[str, int]) -> None:
        self.kind, self.tracer, self.passed, self.widths = kind, tracer, passed, passed

    def read(self, source: Source) -> Value:
        return self.tracer.input(source, width_of(source, self.kind, self.widths))

    def sample(self, texture: str, uv: Vec, level: Value = None) -> Vec:
        arguments = [self.tracer.gather(part) for part in ((uv,) if level is None else (uv, level))]
        return self.tracer.split(
            self.tracer.record("sample" if level is None else "sample_level", arguments, texture, 4), 4
        )


class _Marking(Soft):
    """Leaves each decision marked, for the `relax` pass to make."""

    def __init__(self, tracer: Tracer) -> None:
        vars(self).update({method: functools.partial(tracer.apply, marked) for marked, method in MARKED.items()})

    def __getattr__(self, name: str) -> Value:
        if name in vars(Soft()):
            raise Untraceable(f"soft.{name} has no form in a shader, which serves every softness")
        raise AttributeError(f"soft has no {name!r}")


class _NamingTracer(Tracer):
    """Keeps the frames of the effect's own functions, whose locals can still be read once they have returned."""

    def __init__(self) -> None:
        super().__init__(keeps_vectors=True)
        self._frames: dict[FrameType, None] = {}

    def record(self, operation: str, arguments: Sequence[Symbol] = (), detail: Any = None, width: int = 1) -> Symbol:
        frame, callers = inspect.currentframe(), []
        while frame is not None and frame.f_code is not _traced.__code__:
            if not str(frame.f_globals.get("__name__")).startswith(_MACHINERY):
                callers.append(frame)
            frame = frame.f_back
        self._frames.update(dict.fromkeys(reversed(callers)))
        return super().record(operation, arguments, detail, width)

    def program(self, outputs: Mapping[Any, Value]) -> Program:
        """Where several locals hold one result, the outermost function's first names it."""
        for frame in list(self._frames):
            for name, value in frame.f_locals.items():
                if all(isinstance(channel, Symbol) and channel.tracer is self for channel in channels_of(value)):
                    self.name(value, name)
        return super().program(outputs)


def _traced(tracing: Tracing, run: Callable[[Context], dict[str, Value]]) -> Program:
    return tracing.tracer.program(run(tracing))
