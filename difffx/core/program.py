"""A pointwise function as data. Kernels, exported shaders and stored effects are all made from it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from difffx.core.operations import BOOLEAN, OPERATIONS
from difffx.core.vec import Value
from difffx.errors import InputError

_LEAF_ARITY = {"input": 0, "constant": 0, "lookup": 3, "accumulate": 4}


class Step(NamedTuple):
    """One of `OPERATIONS` on the results of earlier steps, or one of these, which carry a `detail`:

    - "input" gives the input that `detail` names, and "constant" the number `detail`;
    - "lookup" reads the table that `detail` names at three indices;
    - "accumulate" adds its fourth argument to the gradient of that entry.
    """

    operation: str
    arguments: tuple[int, ...] = ()
    detail: str | float | None = None


@dataclass(frozen=True)
class Program:
    steps: tuple[Step, ...]
    outputs: tuple[tuple[str, int], ...]

    def __post_init__(self) -> None:
        """Programs are read from files, so nothing but known operations on earlier results may pass."""
        for index, (operation, arguments, detail) in enumerate(self.steps):
            arity = OPERATIONS[operation].arity if operation in OPERATIONS else _LEAF_ARITY.get(operation)
            in_order = all(type(argument) is int and 0 <= argument < index for argument in arguments)
            if arity != len(arguments) or not in_order or (operation == "constant" and type(detail) is not float):
                raise InputError(f"step {index} of the program is not a known operation on earlier steps")
        if not all(type(index) is int and 0 <= index < len(self.steps) for _, index in self.outputs):
            raise InputError("an output of the program is not one of its steps")

    @property
    def reads(self) -> set[str]:
        """The names of the inputs and tables that the outputs depend on."""
        return {str(step.detail) for step in self.steps if step.operation in ("input", "lookup")}

    def is_boolean(self, index: int) -> bool:
        return self.steps[index].operation in BOOLEAN

    def depends_on(self, names: Collection[str]) -> list[bool]:
        """For each step, whether it depends on one of the named inputs or tables."""
        depends: list[bool] = []
        for step in self.steps:
            depends.append(step.detail in names or any(depends[argument] for argument in step.arguments))
        return depends

    def results(self, inputs: Mapping[str, Value]) -> list[Value]:
        """The result of every step, on tensors or on symbols. A table is given as a function of its indices."""
        results: list[Value] = []
        for operation, arguments, detail in self.steps:
            values = [results[argument] for argument in arguments]
            if operation == "constant":
                results.append(detail)
            elif operation == "input":
                results.append(inputs[str(detail)])
            elif operation == "lookup":
                results.append(inputs[str(detail)](*values))
            else:
                results.append(OPERATIONS[operation].function(*values))
        return results

    def __call__(self, inputs: Mapping[str, Value]) -> dict[str, Value]:
        results = self.results(inputs)
        return {name: results[index] for name, index in self.outputs}
