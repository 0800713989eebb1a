"""The steps of a plan that a kernel keeps for later frames or rows, since that is quicker than computing them again."""

from collections.abc import Callable

from difffx.compiler.operations import BOOLEAN
from difffx.compiler.program import Channel, Program, Step, needed_for
from difffx.render.kernels.plan import Plan
from difffx.render.shading import PLACE

# In instructions, roughly. Any other operation is one.
_COSTS = dict.fromkeys(("div", "sqrt", "logistic", "exp", "log", "sin", "cos", "pow", "atan2", "lookup"), 10)
_WORTH_STORING = 4


def standing(plan: Plan, *, across_rows: bool) -> list[int]:
    """The steps of a flat pixel that are, as a rule, the same in every frame; or those that differ `across_rows`."""
    still = {*dict(plan.uniforms), *dict(plan.textures), PLACE} - plan.animated
    return _worth_keeping(plan, lambda channel: channel.source in still, across_rows)


def columnar(plan: Plan) -> list[int]:
    """Those that are the same down each column, such as half the work of finding a texel."""
    uniforms = dict(plan.uniforms)
    return _worth_keeping(plan, lambda channel: channel == Channel(PLACE, 0) or channel.source in uniforms, True)


def _worth_keeping(plan: Plan, stays: Callable[[Channel], bool], across_rows: bool) -> list[int]:
    if plan.layer:
        return []
    moves = plan.pixel.after(lambda step: reads(step) and not stays(step.detail))
    across = plan.pixel.after(lambda step: step.detail == Channel(PLACE, 0))
    costs: list[int] = []
    for (operation, arguments, _, _), differs in zip(plan.pixel.steps, across):
        own = _COSTS.get(operation, 1) if arguments or differs else 0
        costs.append(min(own + sum(costs[a] for a in arguments), _WORTH_STORING) * (differs or not across_rows))
    return last_needed(plan.pixel, [cost == _WORTH_STORING and not does for cost, does in zip(costs, moves)])


def reads(step: Step) -> bool:
    return step.operation in ("input", "lookup")


def last_needed(program: Program, chosen: list[bool]) -> list[int]:
    """Of the chosen steps that are plain numbers, those that the others need."""
    kinds = (*BOOLEAN, "texel", "accumulate")
    known = {index for index, step in enumerate(program.steps) if chosen[index] and step.operation not in kinds}
    return sorted(known & needed_for(program.steps, program.outputs.values(), known))
