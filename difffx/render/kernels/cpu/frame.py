"""What the code for one frame of a kernel works with: its arguments, uniforms, textures and sums."""

from collections.abc import Callable
from typing import Any

from difffx.compiler.derivatives import Gradient
from difffx.compiler.operations import PRIMITIVES
from difffx.compiler.program import Channel, Program, needed_for
from difffx.language.stages import Source
from difffx.render.kernels.cpu.evaluation import Evaluation
from difffx.render.kernels.cpu.lanes import Code, Lanes
from difffx.render.kernels.cpu.maths import smaller
from difffx.render.kernels.cpu.texels import Table
from difffx.render.kernels.plan import Plan, channels_of

# Whatever is stored, or reaches one of these, is rounded just as on the portable tier, since a comparison or a hash may
# hang on its last bit. The compiler may rearrange the rest, which is most of a gradient.
_EXACTING = PRIMITIVES.keys() - {"add", "sub", "mul", "neg", "where", "logistic", "detach", "frozen"}
_TOTAL = 0  # the name of a total's output


class Frame:
    """`known` has the inputs that the enclosing loops have set."""

    def __init__(self, code: Code, plan: Plan, index: Lanes) -> None:
        self.code, self.plan, self.index, self.uniforms = code, plan, index, channels_of(plan.uniforms)
        self.known = {channel: self.uniform(channel, index) for channel in self.uniforms}
        self.tables = {source: self._table(n, source, width) for n, (source, width) in enumerate(plan.textures)}
        self.passes = {each: self._evaluation(each) for each in (plan.pixel, plan.layer, plan.pullback) if each}
        summed = {name for each in (plan.pixel, plan.pullback) if each for name in each.outputs}
        # The table of sums has a column for each uniform's gradient, then one for the total.
        self._columns = [*map(Gradient, self.uniforms), _TOTAL if plan.total else None]
        self._sums = {name: code.variable(code.vector(0)) for name in self._columns if name in summed}
        self.learn({})

    def uniform(self, channel: Channel, frame: Lanes) -> Lanes:
        return self.code.address("uniforms").at(frame * len(self.uniforms) + self.uniforms.index(channel)).load()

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

    def hand_in_sums(self) -> None:
        own = self.code.address("sums").at(self.index * len(self._columns), "double")
        for name, total in self._sums.items():
            own.at(self._columns.index(name), "double").increase(total.get().sum().to("double"))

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

    def _evaluation(self, program: Program) -> Evaluation:
        plan, values = self.plan, [index for name, index in program.outputs.items() if not isinstance(name, Gradient)]
        only_summed = plan.total and (program is plan.pixel or not plan.pixel.feeding(_EXACTING))
        exact = program.feeding(_EXACTING) | (set() if only_summed else needed_for(program.steps, values))
        return Evaluation(self.code, program, exact, self.tables)
