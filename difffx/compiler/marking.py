"""The pass that chooses, for a shader in which every decision is marked, which ones relax and over what width.

A decision relaxes if a parameter or the time moves it smoothly. Its margin is divided by how much that varies across
the picture, so one softness suits any unit. As a rule it is a sigmoid where it stands. But one that leads to another
decision, to a uv or to an unbounded number would hand on nonsense in between, so it is relaxed as a jump.
"""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from difffx.compiler.operations import MARKED
from difffx.compiler.probe import AT_EACH_END, SIZES, Probe
from difffx.compiler.program import Program, Step, needed_for
from difffx.compiler.shader import Shader
from difffx.compiler.symbol import Symbol
from difffx.compiler.tracer import Tracer
from difffx.language.declarations import Param
from difffx.language.soft import Soft
from difffx.language.stages import VARYINGS, Source
from difffx.language.vec import Value

# Operations that jumps may add by repeating what follows them. Beyond this, a kernel takes too long to compile.
JUMP_BUDGET = 6000
_SAMPLE_COST = 60  # in operations
_FINEST_JUMPS = 2000  # across the picture: more are a hash, whose slope says nothing
_WIDE_RAMP = 0.05  # of its margin's spread: a fixed ramp this wide needs no help
_HUGE = 1e3  # a sigmoid's tail times this would show, and a margin of so many spreads leaves no tail

_COMPARING, _STAIRS = ("soft_less", "soft_less_equal"), ("soft_floor", "soft_round")
_FLAT = {*_COMPARING, *_STAIRS, "lt", "le", "eq", "floor", "sign", "nearest"}
_SENSITIVE = {*_FLAT, "soft_frac", "frac", "sample", "sample_level"}
_BOUNDED = {*_SENSITIVE, "saturate", "soft_smoothstep", "sin", "cos", "atan2", "sigmoid"} - {*_STAIRS, "floor"}


class Decision(NamedTuple):
    """A softness of 1 would be `spread` wide, times the frame's height in pixels to the `power`."""

    operation: str
    treatment: Literal["sigmoid", "jump", "noise", "too costly"]
    spread: float = 1.0
    power: int = 0
    has_ties: bool = False


def choose_relaxed(shader: Shader, params: Mapping[str, Param]) -> tuple[Shader, list[dict[int, Decision]]]:
    """With, for each of the given programs, what became of the decisions that a parameter moves."""
    moving = {Source("time"), *(Source("value", name) for name, param in params.items() if not param.choice)}
    probe, programs, decisions = Probe(params), [], []
    for program in shader.programs:
        smooth = _moved_smoothly(program, moving)
        decisions.append(_within_budget(program, _decisions(program, smooth, probe)))
        programs.append(_rewritten(program, decisions[-1]))
        if program is shader.vertex:
            outputs = probe.run(program, set(program.outputs.values()))
            for name, index in program.outputs.items():
                source = Source("pixel" if name in VARYINGS else "passed", name)
                probe.known[source] = outputs[index]
                moving |= {source} if smooth[index] else set()
            if Source("pixel", "position") in moving:  # then all that is interpolated slides under the pixel
                moving |= {s for s in shader.fragment.reads if s.group in ("pixel", "passed") and s.name != "screen"}
    return Shader(programs[0] if shader.vertex else None, programs[-1]), decisions


def _moved_smoothly(program: Program, moving: set[Source]) -> list[bool]:
    smooth: list[bool] = []
    for operation, arguments, detail, _ in program.steps:
        through = () if operation in _FLAT else arguments[1:] if operation in ("select", "where") else arguments
        smooth.append(detail in moving if operation == "input" else any(smooth[argument] for argument in through))
    return smooth


def _decisions(program: Program, smooth: list[bool], probe: Probe) -> dict[int, Decision]:
    moved = {i: s for i, s in enumerate(program.steps) if s.operation in MARKED and any(smooth[a] for a in s.arguments)}
    seen = probe.run(program, {argument for step in moved.values() for argument in step.arguments})
    sensitive = program.feeding(_SENSITIVE) | _weighing_the_unbounded(program)
    decisions = {}
    for index, (operation, arguments, _, _) in moved.items():
        values = [seen[argument][0] for argument in arguments]
        margin = values[-1] - (values[0] if len(values) > 1 else 0)
        spread, power = _spread(margin)
        if operation in _COMPARING:
            treatment: Literal["jump", "sigmoid"] = "jump" if index in sensitive else "sigmoid"
            decisions[index] = Decision(operation, treatment, spread, power, bool((margin == 0).any()))
        elif operation != "soft_smoothstep":
            decisions[index] = Decision(operation, "noise" if spread * SIZES[0] ** power > _FINEST_JUMPS else "jump")
        elif index not in sensitive and (values[1] - values[0]).abs().min() < _WIDE_RAMP * spread * SIZES[0] ** power:
            decisions[index] = Decision(operation, "sigmoid", spread, power)
    return decisions


def _weighing_the_unbounded(program: Program) -> set[int]:
    """The steps behind each factor, weight or condition of a number that may be huge, as after a division."""
    huge: list[bool] = []
    weights: list[int] = []
    for operation, arguments, detail, _ in program.steps:
        grows = operation in ("exp", "pow") or (
            operation == "div" and program.steps[arguments[1]].operation != "constant"
        )
        inherits = operation not in _BOUNDED and any(huge[argument] for argument in arguments)
        huge.append(grows or inherits or (operation == "constant" and abs(detail) > _HUGE))
        if operation in ("mul", "select", "lerp") and inherits:
            weights += arguments[:1] if operation == "select" else [a for a in arguments if not huge[a]]
    return needed_for(program.steps, weights)


def _spread(margin: Tensor) -> tuple[float, int]:
    """Across the picture, or where it is the same all over, across the parameters' ranges."""
    ordered = (margin + torch.zeros(len(SIZES), 1, 1)).nan_to_num(0, 0, 0).sort().values
    ends = min(AT_EACH_END, ordered.shape[-1])
    spreads = ordered[..., -ends] - ordered[..., ends - 1]
    if not spreads.any(1).all():
        spreads = (ordered.amax((1, 2)) - ordered.amin((1, 2)))[:, None]
    small, large = (float(row[row > 0].median()) if row.any() else 1.0 for row in spreads)
    power = min(max(round(math.log(large / small, SIZES[1] / SIZES[0])), -2), 2)
    return min(max(float(f"{small / SIZES[0] ** power:.3g}"), 1e-12), 1e12), power


def _within_budget(program: Program, decisions: dict[int, Decision]) -> dict[int, Decision]:
    """The cheapest jumps are relaxed first."""
    jumps = {index: bit for bit, index in enumerate(i for i, d in decisions.items() if d.treatment == "jump")}
    after: list[int] = []  # for each step, a bit for each jump before it
    work: Counter[int] = Counter()
    for index, step in enumerate(program.steps):
        after.append(1 << jumps[index] if index in jumps else 0)
        for argument in step.arguments:
            after[-1] |= after[argument]
        work[after[-1]] += _SAMPLE_COST if step.operation in ("sample", "sample_level") else 1
    costs, size = np.zeros(len(jumps), np.int64), len(jumps) // 8 + 1
    for bits, count in work.items():
        packed = np.frombuffer(bits.to_bytes(size, "little"), np.uint8)
        costs += np.unpackbits(packed, count=len(jumps), bitorder="little").astype(np.int64) * count
    order = np.argsort(costs, kind="stable")
    dropped = np.array(list(jumps), int)[order][costs[order].cumsum() > JUMP_BUDGET]
    return decisions | {int(index): decisions[index]._replace(treatment="too costly") for index in dropped}


def _rewritten(program: Program, decisions: Mapping[int, Decision]) -> Program:
    tracer, indices = Tracer(keeps_vectors=True), iter(range(len(program.steps)))

    def rule(step: Step, arguments: list[Symbol]) -> Value:
        decision = decisions.get(next(indices))
        if step.operation not in MARKED:
            return tracer.copy(step, arguments)
        if decision is None or decision.treatment in ("too costly", "noise"):
            hard = getattr(Soft(0.0), MARKED[step.operation])(*arguments)
            return hard.detach() if decision and decision.treatment == "noise" else hard
        return _relaxed(tracer, decision, arguments)

    results = tracer.replay(program, rule)
    return tracer.program({name: results[index] for name, index in program.outputs.items()})


def _relaxed(tracer: Tracer, decision: Decision, arguments: list[Symbol]) -> Value:
    scale: Value = 1 / decision.spread
    for _ in range(abs(decision.power)):
        height = tracer.input(Source("scene", "screen"), 2).y
        scale = scale * (1 / height if decision.power > 0 else height)
    if decision.operation not in _COMPARING:
        return tracer.apply(decision.operation, *(argument * scale for argument in arguments))
    # `a <= b` is `not b < a`, so that a comparison and its opposite are one decision.
    is_strict = decision.operation == "soft_less"
    low, high = arguments if is_strict else arguments[::-1]
    margin = (low - high) * scale
    # A tie over a whole area, as in `saturate(x) > 0`, would be half decided at any softness.
    margin = torch.where(margin == 0, _HUGE, margin) if decision.has_ties else margin
    if decision.treatment == "jump":
        holds = (tracer.apply("soft_sign", margin) < 0).float()
    else:
        holds = tracer.apply("soft_less", margin, 0.0)
    return holds if is_strict else 1 - holds
