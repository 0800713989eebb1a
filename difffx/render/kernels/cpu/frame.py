"""What the code for one frame of a kernel works with: its arguments, uniforms, textures and sums."""

from collections.abc import Callable
from typing import Any

from difffx.compiler.program import Channel
from difffx.language.stages import Source
from difffx.render.kernels.cpu.evaluation import Evaluation
from difffx.render.kernels.cpu.lanes import Code, Lanes
from difffx.render.kernels.cpu.maths import smaller
from difffx.render.kernels.cpu.texels import Table
from difffx.render.kernels.plan import Plan, channels_of


class Frame:
    """`known` has the inputs that the enclosing loops have set."""

    def __init__(self, code: Code, plan: Plan, index: Lanes) -> None:
        self.code, self.plan, self.index, self.tabled = code, plan, index, channels_of(plan.tabled)
        self.known = {channel: self.from_table(channel, index) for channel in self.tabled}
        numbers = channels_of(plan.numbers)
        self.known |= {channel: code.address("numbers").at(place).load() for place, channel in enumerate(numbers)}
        self._scale = code.address("numbers").at(len(numbers)).load()
        self.tables = {source: self._table(n, source, width) for n, (source, width) in enumerate(plan.textures)}
        programs = [each for each in (plan.pixel, plan.layer, plan.pullback) if each]
        self.passes = {each: Evaluation(code, each, plan.exact(each), self.tables) for each in programs}
        summed = {
            name
            for each in (plan.pixel, plan.pullback)
            if each and (plan.total or plan.wanted)
            for name in each.outputs
        }
        self._sums = {name: code.variable(code.vector(0)) for name in plan.sums if name in summed}
        self._earlier = {name: code.variable(code.vector(0)) for name in self._sums}
        self.learn({})

    def from_table(self, channel: Channel, frame: Lanes) -> Lanes:
        return self.code.address("uniforms").at(frame * len(self.tabled) + self.tabled.index(channel)).load()

    def learn(self, inputs: dict[Channel, Lanes]) -> None:
        """Compute all that needs no more than these scalars, for the loops within to share."""
        self.known |= inputs
        for program, evaluation in self.passes.items():
            waits = program.after(
                lambda step: step.operation == "texel" or (step.operation == "input" and step.detail not in self.known)
            )
            evaluation.run([index for index, does in enumerate(waits) if not does], self.known.__getitem__)

    def outputs(self, evaluation: Evaluation, read: Callable[[Channel], Lanes], live: Lanes) -> dict[Any, Lanes]:
        """Those that are summed over the frame are added to their sums."""
        names = evaluation.program.outputs
        outputs = dict(zip(names, evaluation.run(names.values(), read, live)))
        for name in [name for name in self._sums if name in outputs]:
            total = self._sums[name].get()
            self._sums[name].set(live.where(total + outputs[name], total))
        return outputs

    def set_sums_aside(self) -> None:
        """A float32 that takes many small terms loses their last bits."""
        for total, earlier in zip(self._sums.values(), self._earlier.values()):
            earlier.set(earlier.get() + total.get())
            total.set(0.0)

    def hand_in_sums(self) -> None:
        self.set_sums_aside()
        for name, total in self._earlier.items():
            place = self.code.address("sums").at(
                self.index * len(self.plan.sums) + self.plan.sums.index(name), "double"
            )
            place.increase(total.get().sum().to("double") * self._scale.to("double"))

    def of(self, tensor: str) -> Lanes:
        """Its index in a tensor, which has only one frame if all share it."""
        return smaller(self.index, self.code.number(f"{tensor}_last"))

    def _table(self, number: int, source: Source, channels: int) -> Table:
        code = self.code
        height, width = code.number(f"height{number}"), code.number(f"width{number}")
        layer = self.known[Channel(Source("layer", source.name))].to("i64")

        def plane(tensor: str, channel: int) -> Lanes:
            return code.address(tensor).at((layer * channels + channel) * height * width)

        return Table(
            [plane(f"texture{number}", channel) for channel in range(channels)],
            [plane(f"texture{number}_gradient", channel) for channel in range(channels) if source in self.plan.wanted],
            plane(f"interleaved{number}", 0),
            code.number(f"has_copy{number}").differs(0),
            height.to("i32"),
            width.to("i32"),
        )
