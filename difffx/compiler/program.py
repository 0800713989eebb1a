"""A pointwise function as data. Frames, gradients, kernels, exported shaders and stored effects all come from it."""

from collections.abc import Callable, Collection, Container, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

from difffx.language.stages import Source


class Channel(NamedTuple):
    """One number of a source. An attribute of a triangle has one at each `corner`."""

    source: Source
    channel: int = 0
    corner: int = 0


class Step(NamedTuple):
    """One of the `operations` on the results of earlier steps, which has `width` channels. Some carry a `detail`:

    - "input" has a `Source`, and "constant" its number;
    - "swizzle" has the channels that it picks, and "sample" and "sample_level" the name of their texture.

    A *lowered* program has only scalars and `PRIMITIVES`. There "input" has a `Channel`, "texel" finds a layer, row and
    column in the texture whose `Source` it has, "lookup" reads a `Channel` at such a place, and "accumulate" adds to
    that entry's gradient.
    """

    operation: str
    arguments: tuple[int, ...] = ()
    detail: Any = None
    width: int = 1


class Program:
    """`outputs` gives the step of each result. `names` are the author's for some steps, and only make it readable."""

    def __init__(self, steps: Iterable[Step], outputs: Mapping[Any, int], names: Mapping[int, str] = {}) -> None:
        self.steps, self.outputs, self.names = tuple(steps), dict(outputs), dict(names)
        self._identity: Hashable = self.steps, tuple(self.outputs.items())
        self._hash = hash(self._identity)
        details = [step.detail for step in self.steps if step.operation in ("input", "lookup", "accumulate")]
        self.inputs: tuple[Any, ...] = tuple(dict.fromkeys(details))
        self.reads = tuple(dict.fromkeys(d.source if isinstance(d, Channel) else d for d in details))
        # For each step, the results that nothing needs once it has run.
        last_use = {argument: index for index, step in enumerate(self.steps) for argument in step.arguments}
        results = set(self.outputs.values())
        self.spent = tuple(
            tuple(a for a in set(step.arguments) if last_use[a] == index and a not in results)
            for index, step in enumerate(self.steps)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (self.steps, self.outputs, self.names)  # another process hashes differently

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Program) and self._identity == other._identity

    @property
    def textures(self) -> set[str]:
        return {step.detail for step in self.steps if step.operation in ("sample", "sample_level")}

    def after(self, test: Callable[[Step], bool]) -> list[bool]:
        """For each step, whether it passes the test or is computed from one that does."""
        marked: list[bool] = []
        for step in self.steps:
            marked.append(test(step) or any(marked[argument] for argument in step.arguments))
        return marked

    def latest(self, operation: str) -> list[int]:
        """For each step, the last with this operation that it is computed from, or -1."""
        found: list[int] = []
        for index, step in enumerate(self.steps):
            found.append(index if step.operation == operation else max((found[a] for a in step.arguments), default=-1))
        return found

    def feeding(self, operations: Collection[str]) -> set[int]:
        """The steps from which the arguments of these operations are computed."""
        return needed_for(self.steps, (a for s in self.steps if s.operation in operations for a in s.arguments))


def needed_for(steps: list[Step] | tuple[Step, ...], results: Iterable[int], known: Container[int] = ()) -> set[int]:
    """These steps, and all that they are computed from, as far back as those that are `known`."""
    needed, waiting = set(), list(results)
    while waiting:
        if (index := waiting.pop()) not in needed:
            needed.add(index)
            waiting += () if index in known else steps[index].arguments
    return needed
