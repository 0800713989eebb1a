"""The pass that makes a program's marked decisions: exactly, or softly so that they have gradients."""

import functools
import math

import torch

from difffx.compiler.operations import MARKED
from difffx.compiler.program import Program, Step
from difffx.compiler.symbol import Symbol
from difffx.compiler.tracer import Tracer, rewritten
from difffx.language.soft import JUMPING, Soft
from difffx.language.stages import Source
from difffx.language.vec import Value, Vec

SOFTNESS = Source("softness")

# These can turn a difference in an argument's last bit into a large one.
_SENSITIVE = frozenset({"floor", "ceil", "frac", "nearest", "sign", "lt", "le", "eq", "sample", "sample_level"}).union(
    ("sqrt", "log", "pow", "div", "atan2", "sin", "cos", "length", "normalize", "max", "min", "abs"),
    (marked for marked, method in MARKED.items() if method in JUMPING),
)


class _Fast(Soft):
    def logistic(self, x: Value) -> Value:
        return x.tracer.apply("logistic", x)


@functools.lru_cache(maxsize=256)
def exact(program: Program) -> Program:
    return rewritten(program, functools.partial(_decided, Soft(0.0)))


@functools.lru_cache(maxsize=256)
def relax(program: Program, straight_through: bool) -> Program:
    """It reads `SOFTNESS`.

    A comparison becomes a sigmoid. A jump is not smoothed where it stands, since a hash of a `floor` or a comparison
    of a `frac` would be garbage in between. All that follows is computed for its far side too, and the results blend.
    """
    tracer = Tracer(keeps_vectors=True)
    precise, fast = (kind(tracer.input(SOFTNESS), straight_through) for kind in (Soft, _Fast))
    sensitive = program.feeding(_SENSITIVE)
    results: list[Symbol] = []
    beyond: list[dict[int, Symbol]] = []  # for each step, its result on the far side of each jump before it
    shares: list[Value] = []
    numbers: dict[tuple[str, int], int] = {}  # of the jumps, by where they are

    def run(index: int, arguments: list[Symbol]) -> Symbol:
        step = program.steps[index]
        if MARKED.get(step.operation) in JUMPING:
            return tracer.gather(Vec(*[fast.jump(MARKED[step.operation], x).here for x in channels(arguments[0])]))
        return _decided(precise if index in sensitive else fast, tracer, step, arguments)

    def channels(whole: Symbol) -> tuple[Value, ...]:
        return tracer.split(whole, whole.step.width).channels

    for index, step in enumerate(program.steps):
        results.append(run(index, [results[argument] for argument in step.arguments]))
        jumps = sorted({jump for argument in step.arguments for jump in beyond[argument]})
        beyond.append({j: run(index, [beyond[a].get(j, results[a]) for a in step.arguments]) for j in jumps})
        if MARKED.get(step.operation) in JUMPING:
            here, method = channels(results[-1]), MARKED[step.operation]
            for channel, x in enumerate(channels(results[step.arguments[0]])):
                jump = fast.jump(method, x)
                # The floor and the frac of one number jump together, and in a noise they cancel.
                number = numbers.setdefault(("floor" if method == "frac" else method, x.index), len(shares))
                shares += [jump.share] * (number == len(shares))
                far = channels(beyond[-1][number]) if number in beyond[-1] else here
                beyond[-1][number] = tracer.gather(Vec(*far[:channel], jump.beyond, *far[channel + 1 :]))

    def blended(index: int) -> Value:
        changes = {jump: far - results[index] for jump, far in beyond[index].items()}
        finite = {jump: torch.where(abs(change) < math.inf, change, 0.0) for jump, change in changes.items()}
        added = [shares[jump] * change for jump, change in finite.items()]
        return fast.shifted(results[index], sum(added)) if added else results[index]

    return tracer.program({name: blended(index) for name, index in program.outputs.items()})


@functools.lru_cache(maxsize=256)
def with_cuts_discarded(fragment: Program) -> Program:
    """A marked comparison that multiplies alpha is a discard by another name, so it moves to "kept"."""
    tracer = Tracer(keeps_vectors=True)
    results = tracer.replay(fragment)
    outputs: dict[str, Value] = {name: results[index] for name, index in fragment.outputs.items()}
    factors, outputs["alpha"] = [outputs["alpha"]], 1.0
    while factors:
        factor = factors.pop()
        if factor.step.operation == "mul":
            factors += reversed(factor.arguments)
        else:
            outputs["kept" if _is_cut(factor) else "alpha"] *= factor
    return tracer.program(outputs)


def _is_cut(factor: Symbol) -> bool:
    if factor.step.operation == "sub" and factor.arguments[0].constant == 1:
        return _is_cut(factor.arguments[1])
    return factor.step.operation in ("soft_less", "soft_less_equal")


def _decided(soft: Soft, tracer: Tracer, step: Step, arguments: list[Symbol]) -> Value:
    if step.operation in MARKED:
        return getattr(soft, MARKED[step.operation])(*arguments)
    return tracer.copy(step, arguments)
