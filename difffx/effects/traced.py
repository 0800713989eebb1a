"""An effect's exact shader as programs, and an effect made back from them."""

from typing import NamedTuple

from difffx.core.program import Program
from difffx.core.relaxed import Kept, Soft
from difffx.core.tracing import Tracer
from difffx.core.vec import Value, Vec
from difffx.effects.effect import Effect
from difffx.effects.parameters import Param, State
from difffx.render.shading import Pixel, Values, Vertex, run_fragment


class Traced(NamedTuple):
    """Inputs are named as the functions reach them: "vertex.normal.0", "pixel.noise.3", "p.time", "p.edge0.2".

    `vertex` gives "x", "y" and "z", and is None for an effect that moves nothing. `fragment` gives straight "r",
    "g", "b" and "a", and "kept", which is 0 where it discards.
    """

    vertex: Program | None
    fragment: Program


def trace(kind: type[Effect]) -> Traced:
    tracer = Tracer()

    def vector(name: str, width: int) -> Vec:
        return Vec(*[tracer.input(f"{name}.{channel}") for channel in range(width)])

    p = Values(time=tracer.input("p.time"))
    for name, param in kind.declared.items():
        setattr(p, name, vector(f"p.{name}", *param.shape) if param.shape else tracer.input(f"p.{name}"))
    vertex = None
    if kind.vertex is not Effect.vertex:
        moved = kind.vertex(Vertex(vector("vertex.position", 3), vector("vertex.normal", 3), vector("vertex.uv", 2)), p)
        vertex = tracer.program(dict(zip("xyz", moved)))
    pixel = Pixel(vector("pixel.main", 4), vector("pixel.noise", 4), vector("pixel.uv", 2))
    colour, kept = run_fragment(kind.fragment, pixel, p, Soft(0.0))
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

    members = {"state": state, "noise_property": noise_property, "fragment": staticmethod(fragment)}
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
