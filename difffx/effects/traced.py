"""An effect's exact shader as programs, and an effect made back from them."""

import inspect
from types import FrameType
from typing import Any, NamedTuple

from torch.fx import Proxy

from difffx.core.program import Program
from difffx.core.relaxed import Kept, Soft
from difffx.core.tracing import Tracer
from difffx.core.vec import Value, Vec
from difffx.effects.effect import Effect
from difffx.effects.parameters import Param, State
from difffx.render.shading import Pixel, Values, Vertex, run_fragment

_MACHINERY = ("torch.", "difffx.core.", "difffx.render.", __name__)


class Traced(NamedTuple):
    """Inputs are named as the functions reach them: "vertex.normal.0", "pixel.noise.3", "p.time", "p.edge0.2".

    `vertex` gives "x", "y" and "z", and is None for an effect that moves nothing. `fragment` gives straight "r",
    "g", "b" and "a", and "kept", which is 0 where it discards. An operation whose result a local variable held has
    that variable as its `detail`: "local.depth", or "local.rgb.2" for a channel.
    """

    vertex: Program | None
    fragment: Program


class _NamingTracer(Tracer):
    """Keeps the frames of the effect's own functions, whose locals can still be read once they have returned."""

    def __init__(self) -> None:
        super().__init__()
        self._frames: dict[FrameType, None] = {}

    def create_proxy(self, *args: Any, **kwargs: Any) -> Any:
        frame, callers = inspect.currentframe(), []
        while frame is not None and frame.f_code is not trace.__code__:
            if not str(frame.f_globals.get("__name__")).startswith(_MACHINERY):
                callers.append(frame)
            frame = frame.f_back
        self._frames.update(dict.fromkeys(reversed(callers)))
        return super().create_proxy(*args, **kwargs)

    def name_steps(self) -> None:
        """Where several locals hold one result, the outermost function's first names it."""
        for frame in self._frames:
            for name, value in frame.f_locals.items():
                for label, symbol in _inputs(local={name: value}).items():
                    if type(symbol) is Proxy and self.steps[index := self.number(symbol)].detail is None:
                        self.steps[index] = self.steps[index]._replace(detail=label)


def trace(kind: type[Effect]) -> Traced:
    if "_traced" in vars(kind):  # tracing its programs again would lose their names
        return vars(kind)["_traced"]
    tracer = _NamingTracer()

    def vector(name: str, width: int) -> Vec:
        return Vec(*[tracer.input(f"{name}.{channel}") for channel in range(width)])

    p = Values(time=tracer.input("p.time"))
    for name, param in kind.declared.items():
        setattr(p, name, vector(f"p.{name}", *param.shape) if param.shape else tracer.input(f"p.{name}"))
    moved = None
    if kind.moves_vertices():
        moved = kind.vertex(Vertex(vector("vertex.position", 3), vector("vertex.normal", 3), vector("vertex.uv", 2)), p)
    pixel = Pixel(vector("pixel.main", 4), vector("pixel.noise", 4), vector("pixel.uv", 2))
    colour, kept = run_fragment(kind.fragment, pixel, p, Soft(0.0))
    tracer.name_steps()
    vertex = None if moved is None else tracer.program(dict(zip("xyz", moved)))
    return Traced(vertex, tracer.program(dict(zip("rgba", colour), kept=kept)))


def effect_from(
    name: str, traced: Traced, declared: dict[str, Param], state: State, noise_property: str
) -> type[Effect]:
    """An effect that draws the exact shader at every softness, without the code that it was traced from."""

    def vertex(vertex: Vertex, p: Values) -> Vec:
        assert traced.vertex
        moved = traced.vertex(_inputs(vertex=vertex._asdict(), p=vars(p)))
        return Vec(moved["x"], moved["y"], moved["z"])

    def fragment(pixel: Pixel, p: Values, soft: Soft) -> Kept:
        shaded = traced.fragment(_inputs(pixel=pixel._asdict(), p=vars(p)))
        return Kept(Vec(*[shaded[channel] for channel in "rgba"]), shaded["kept"])

    members = {"state": state, "noise_property": noise_property, "fragment": staticmethod(fragment), "_traced": traced}
    if traced.vertex:
        members["vertex"] = staticmethod(vertex)
    kind = type(name, (Effect,), members)
    kind.declare(declared)  # type: ignore[attr-defined]
    return kind


def _inputs(**groups: dict[str, Value]) -> dict[str, Value]:
    inputs = {}
    for group, values in groups.items():
        for name, value in values.items():
            channels = {f".{i}": c for i, c in enumerate(value)} if isinstance(value, Vec) else {"": value}
            inputs.update({f"{group}.{name}{suffix}": channel for suffix, channel in channels.items()})
    return inputs
