"""The pass that chooses, for a shader in which every decision is marked, which ones relax and over what width.

A decision relaxes if a parameter or the time moves it smoothly. Its margin is divided by how fast that grows across
the picture, so one softness suits any unit. As a rule it is a sigmoid where it stands. But one that leads to another
decision, to a uv or to an unbounded number would hand on nonsense in between, so it is relaxed as a jump.
"""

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
from difffx.language.intrinsics import at_least, ddx, ddy, length, where
from difffx.language.soft import Soft
from difffx.language.stages import VARYINGS, Source
from difffx.language.vec import Value, Vec

# Operations that jumps may add by repeating what follows them. Beyond this, a kernel takes too long to compile.
JUMP_BUDGET = 6000
_SAMPLE_COST = 60  # in operations
_FINEST_JUMPS = 2000  # across the picture: more are a hash, whose slope says nothing
_WIDE_RAMP = 0.05  # of its margin's unit: a fixed ramp this wide needs no help
_HUGE = 1e3  # a sigmoid's tail times this would show, and a margin of so many units leaves no tail

_NEAR_SHARE = 1 / 8  # of the pixels, on each side of a threshold, that its unit is judged by
_STEADY = 3.0  # a unit that varies less than this with the parameters and the frame's size serves for all
_LARGEST_UNIT = 1e12

_SAMPLING = ("sample", "sample_level")
_COMPARING, _STAIRS = ("soft_less", "soft_less_equal"), ("soft_floor", "soft_round")
_FLAT = {*_COMPARING, *_STAIRS, "lt", "le", "eq", "floor", "sign", "nearest"}
_SENSITIVE = {*_FLAT, "soft_frac", "frac", *_SAMPLING}
_BOUNDED = {*_SENSITIVE, "saturate", "soft_smoothstep", "sin", "cos", "atan2", "sigmoid"} - {*_STAIRS, "floor"}


class Decision(NamedTuple):
    """A softness of 1 would be `unit` wide. Where no one number will do, it is None: the longer side of the picture."""

    operation: str
    treatment: Literal["sigmoid", "jump", "noise", "too costly"]
    unit: float | None = 1.0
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
    jumps = [step for step in program.steps if step.operation in ("soft_frac", *_STAIRS)]
    seen = probe.run(program, {argument for step in (*moved.values(), *jumps) for argument in step.arguments})
    hashes = {step for step in jumps if _is_hashed(seen[step.arguments[0]][0])}
    sensitive = program.feeding(_SENSITIVE) | _weighing_the_unbounded(program)
    # A screen derivative tells the distance to a shape's edge, but says little of a texture's or a hash's.
    has_no_slope = program.after(
        lambda step: step.operation in _SAMPLING or step in hashes or getattr(step.detail, "group", "") == "vertex"
    )
    decisions = {}
    for index, (operation, arguments, _, _) in moved.items():
        values = [seen[argument][0] for argument in arguments]
        if operation in _COMPARING:
            margin = values[1] - values[0]
            treatment: Literal["jump", "sigmoid"] = "jump" if index in sensitive else "sigmoid"
            unit, is_steady = _unit(margin)
            # Textures have areas of one value, but the probe's uv repeats its ends only to be like them.
            zeros = (margin == 0) + torch.zeros(1, dtype=torch.int64)
            ties = bool(zeros.sum(-1).max() > (0 if has_no_slope[index] or zeros.shape[-1] == 1 else AT_EACH_END))
            decisions[index] = Decision(operation, treatment, unit if is_steady or has_no_slope[index] else None, ties)
        elif operation != "soft_smoothstep":
            decisions[index] = Decision(operation, "noise" if program.steps[index] in hashes else "jump")
        elif index not in sensitive:
            unit, _ = _unit(values[2] - (values[0] + values[1]) / 2)
            if (values[1] - values[0]).abs().min() < _WIDE_RAMP * unit:
                decisions[index] = Decision(operation, "sigmoid", unit)
    return decisions


def _is_hashed(jumping: Tensor) -> bool:
    return _unit(jumping - jumping.median())[0] > _FINEST_JUMPS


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


def _unit(margin: Tensor) -> tuple[float, bool]:
    """How much it would span across the picture if it went on as it does around 0, and whether that always holds."""
    ordered = (margin + torch.zeros(len(SIZES), 1, 1)).nan_to_num(0, 0, 0).sort().values
    count = ordered.shape[-1]
    if count == 1:  # it is the same all over, so only the parameters' ranges give it a size
        return _rounded(float(ordered[0].max() - ordered[0].min())), True
    below, reach = (ordered < 0).sum(-1, keepdim=True), round(_NEAR_SHARE * count)
    # The gentler of its two sides, without the gap between them, across which it may leap.
    firsts = torch.cat([below - 1 - reach, below], -1).clamp(AT_EACH_END, count - 1 - AT_EACH_END - reach)
    rises = (ordered.gather(-1, firsts + reach) - ordered.gather(-1, firsts)).amin(-1, keepdim=True)
    units = rises * (count - 2 * AT_EACH_END) / reach
    counted = (units > 0) & (below > 0) & (below < count)
    counted = counted if counted[0].any() else units > 0
    if not counted[0].any():
        return _rounded(float(ordered[0].max() - ordered[0].min())), True
    usual, all_units = float(units[0][counted[0]].median()), units[counted]
    return _rounded(usual), bool(all_units.max() < _STEADY * all_units.min())


def _rounded(unit: float) -> float:
    return min(max(float(f"{unit:.3g}"), 1 / _LARGEST_UNIT), _LARGEST_UNIT) if unit else 1.0


def _within_budget(program: Program, decisions: dict[int, Decision]) -> dict[int, Decision]:
    """The cheapest jumps are relaxed first."""
    jumps = {index: bit for bit, index in enumerate(i for i, d in decisions.items() if d.treatment == "jump")}
    after: list[int] = []  # for each step, a bit for each jump before it
    work: Counter[int] = Counter()
    for index, step in enumerate(program.steps):
        after.append(1 << jumps[index] if index in jumps else 0)
        for argument in step.arguments:
            after[-1] |= after[argument]
        work[after[-1]] += _SAMPLE_COST if step.operation in _SAMPLING else 1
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
    def instead(exact: Value, relaxed: Value) -> Value:
        return exact if relaxed is exact else tracer.apply("soft_instead", exact, relaxed)

    if decision.operation not in _COMPARING:
        return tracer.apply(decision.operation, *(instead(x, x * (1 / (decision.unit or 1))) for x in arguments))
    # `a <= b` is `not b < a`, so that a comparison and its opposite are one decision.
    is_strict = decision.operation == "soft_less"
    margin = arguments[0] - arguments[1] if is_strict else arguments[1] - arguments[0]
    scaled = margin * (1 / (decision.unit or _across_the_picture(tracer, margin)))
    # A tie over a whole area, as in `saturate(x) > 0`, would be half decided at any softness.
    margin = instead(margin, where(margin == 0, _HUGE, scaled) if decision.has_ties else scaled)
    is_jump = decision.treatment == "jump"
    holds = (tracer.apply("soft_sign", margin) < 0).float() if is_jump else tracer.apply("soft_less", margin, 0.0)
    return holds if is_strict else 1 - holds


def _across_the_picture(tracer: Tracer, margin: Symbol) -> Value:
    slope = length(Vec(ddx(margin), ddy(margin))) * at_least(*tracer.input(Source("scene", "screen"), 2))
    return where(slope < _LARGEST_UNIT, slope, _LARGEST_UNIT)
