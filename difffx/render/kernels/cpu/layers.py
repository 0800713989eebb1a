"""The fragments of a vector of pixels: composited from near to far, and then given their gradients from far to near."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from difffx.compiler.derivatives import SEED, Gradient
from difffx.compiler.program import Channel
from difffx.render.kernels.cpu.frame import Frame
from difffx.render.kernels.cpu.lanes import Lanes
from difffx.render.kernels.cpu.stacks import Layer
from difffx.render.kernels.folds import CARRIED
from difffx.render.kernels.plan import Plan
from difffx.render.kernels.standing import last_needed, reads
from difffx.render.shading import PLACE


def recalled(plan: Plan) -> dict[int, int]:
    """The pullback's steps that the layer has computed, with their places in that."""
    if not plan.layer or not plan.pullback:
        return {}
    shared, in_layer = {*dict(plan.uniforms), PLACE}, {step: index for index, step in enumerate(plan.layer.steps)}
    varies = plan.pullback.after(lambda step: reads(step) and step.detail.source not in shared)
    twins: list[int] = []
    for step in plan.pullback.steps:
        twins.append(in_layer.get(step._replace(arguments=tuple(twins[a] for a in step.arguments)), -1))
    stored = last_needed(plan.pullback, [twin >= 0 and does for twin, does in zip(twins, varies)])
    return {index: twins[index] for index in stored}


class Layers:
    """For each layer, the `recalled` steps pass through the scratch from the one way to the other."""

    def __init__(self, frame: Frame, depth: Lanes, layer_at: Callable[[Lanes], Layer]) -> None:
        self.code, self.frame, self.plan, self.recalled = frame.code, frame, frame.plan, recalled(frame.plan)
        self.depth, self.layer_at = depth, layer_at
        self.carried = [self.code.variable(self.code.vector(value)) for value in self.plan.start]

    def composite(self) -> dict[Channel, Lanes]:
        with self.code.counting(0, self.depth) as layer:
            self._add(layer)
        return self._carried()

    def pull_back(self, of_pixel: dict[Any, Lanes]) -> None:
        assert self.plan.pullback
        code, frame, names = self.code, self.frame, [Gradient(Channel(CARRIED, n)) for n in range(len(self.carried))]
        seeds = [code.variable(code.vector(of_pixel.get(name, 0))) for name in names]
        with code.counting(1, self.depth + 1) as from_behind:
            (faces, _), saved = self.layer_at(self.depth - from_behind), self._saved(self.depth - from_behind)
            live, pullback = faces > -1, frame.passes[self.plan.pullback].branch()
            pullback.results |= {index: place.load(count=code.width) for index, place in zip(self.recalled, saved)}
            known = frame.known | {Channel(SEED, index): seed.get() for index, seed in enumerate(seeds)}
            outputs = frame.outputs(pullback, known.__getitem__, live)
            for name, seed in zip(names, seeds):
                seed.set(live.where(outputs.get(name, 0.0), seed.get()))
            if corners := {name.of: value for name, value in outputs.items() if _is_corner(name.of)}:
                with self._each_triangle(faces) as (triangle, own):
                    for channel, value in corners.items():
                        self._at_corner(triangle, channel, "_gradient").increase(own.where(value, 0.0).sum())

    def _carried(self) -> dict[Channel, Lanes]:
        return {Channel(CARRIED, index): carried.get() for index, carried in enumerate(self.carried)}

    def _add(self, depth: Lanes) -> None:
        assert self.plan.layer
        code, (faces, inputs), layer = self.code, self.layer_at(depth), self.frame.passes[self.plan.layer].branch()
        corners = {channel: code.variable(code.vector(0)) for channel in layer.program.inputs if _is_corner(channel)}
        with self._each_triangle(faces) as (triangle, own):
            for channel, corner in corners.items():
                corner.set(own.where(self._at_corner(triangle, channel).load(), corner.get()))
        known = self.frame.known | inputs | self._carried()
        known |= {channel: corner.get() for channel, corner in corners.items()}
        run = functools.partial(layer.run, read=known.__getitem__)
        shown = faces > -1 if self.plan.gate is None else (faces > -1) & run([self.plan.gate])[0]
        with code.when(shown.any()):
            for carried, value in zip(self.carried, run(layer.program.outputs.values())):
                carried.set(shown.where(value, carried.get()))
            for place, value in zip(self._saved(depth), run(self.recalled.values())):
                place.store(code.vector(value))

    @contextmanager
    def _each_triangle(self, faces: Lanes) -> Iterator[tuple[Lanes, Lanes]]:
        """The address of its vertices' numbers, and its lanes. Neighbours mostly share one, so this beats a gather."""
        pending = self.code.variable(faces)
        with self.code.as_long_as(lambda: (pending.get() > -1).any()):
            face = faces[(pending.get() > -1).first_true()]
            own = pending.get().equals(face)
            yield self.code.address("faces").at(face.to("i64") * 3, "i64"), own
            pending.set(own.where(-1, pending.get()))

    def _at_corner(self, triangle: Lanes, channel: Channel, suffix: str = "") -> Lanes:
        widths = dict(self.plan.corners)
        table, vertex = f"corner{list(widths).index(channel.source)}", triangle.at(channel.corner, "i64").load("i64")
        row = self.frame.of(table) * self.code.number("vertices") + vertex
        return self.code.address(table + suffix).at(row * widths[channel.source] + channel.channel)

    def _saved(self, layer: Lanes) -> list[Lanes]:
        own = self.code.address("scratch").at(layer * (len(self.recalled) * self.code.width))
        return [own.at(place * self.code.width) for place in range(len(self.recalled))]


def _is_corner(of: Channel | int) -> bool:
    return isinstance(of, Channel) and of.source.group == "corner"
