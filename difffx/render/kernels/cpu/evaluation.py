"""A lowered program as instructions, each in the outermost loop that it can be in."""

import copy
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from difffx.compiler.program import Channel, Program, needed_for
from difffx.language.stages import Source
from difffx.render.kernels.cpu.lanes import Code, Lanes
from difffx.render.kernels.cpu.maths import computed
from difffx.render.kernels.cpu.texels import Table


class Evaluation:
    """`exact` are the steps that must round as the portable tier does. `results` has those that have been written."""

    def __init__(self, code: Code, program: Program, exact: set[int], tables: Mapping[Source, Table]) -> None:
        self.code, self.program, self.exact, self.tables = code, program, exact, tables
        self.results: dict[int, Lanes] = {}
        self._lookups: dict[int, dict[int, int]] = defaultdict(dict)  # for each texel, the step of each channel
        self._additions: dict[int, list[int]] = defaultdict(list)
        for index, (operation, arguments, detail, _) in enumerate(program.steps):
            if operation == "lookup":
                self._lookups[arguments[0]][detail.channel] = index
            elif operation == "accumulate":
                self._additions[arguments[0]].append(index)
        self._partners = self._paired_texels()

    def branch(self) -> Evaluation:
        """For a loop or a branch, whose results are not there after it."""
        other = copy.copy(self)
        other.results = dict(self.results)
        return other

    def run(self, wanted: Iterable[int], read: Callable[[Channel], Lanes], live: Lanes | None = None) -> list[Lanes]:
        """Write what these steps need. Only `live` lanes add to a texture's gradient."""
        wanted, results, steps, tables = list(wanted), self.results, self.program.steps, self.tables
        for index in sorted(needed_for(steps, wanted, known=results)):
            operation, arguments, detail, _ = steps[index]
            if index in results:
                continue
            given = [results[argument] for argument in arguments]
            if operation in ("input", "constant"):
                results[index] = read(detail) if operation == "input" else self.code.constant(detail)
            elif operation == "texel":
                results[index] = tables[detail].place(*given[1:])
            elif operation == "lookup":
                texels = self._partners.get(arguments[0], arguments)
                channels = sorted(self._lookups[arguments[0]])
                values = iter(tables[detail.source].read(self.run(texels, read), channels))
                results |= {self._lookups[texel][channel]: next(values) for channel in channels for texel in texels}
            elif operation == "accumulate":
                results[index] = given[1]
                if all(other in results for other in self._additions[arguments[0]]):
                    assert live
                    amounts = {steps[other].detail.channel: results[other] for other in self._additions[arguments[0]]}
                    tables[detail.source].accumulate(given[0], amounts, live)
            else:
                results[index] = computed(operation, given, exactly=index in self.exact)
        return [results[index] for index in wanted]

    def _paired_texels(self) -> dict[int, tuple[int, ...]]:
        """Those that follow each other in one row, and are read alike."""
        steps, partners = self.program.steps, dict[int, tuple[int, ...]]()
        reads = self.program.latest("lookup")

        def kind(texel: int) -> object:
            return steps[texel].detail, steps[texel].arguments[:2], self._lookups[texel].keys()

        for left, right in itertools.pairwise(sorted(self._lookups)):
            if kind(left) == kind(right) and left not in partners and reads[right] < left:
                partners[left] = partners[right] = left, right
        return partners
