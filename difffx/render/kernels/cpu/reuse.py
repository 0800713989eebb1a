"""The steps of a plan that a CPU reads back from its cache, since that is quicker than computing them again."""

from difffx.compiler.operations import BOOLEAN
from difffx.compiler.program import Program, Step, needed_for
from difffx.render.kernels.plan import Plan
from difffx.render.shading import PLACE

# In instructions, roughly. Any other operation is one.
_COSTS = dict.fromkeys(("div", "sqrt", "logistic", "exp", "log", "sin", "cos", "pow", "atan2", "lookup"), 10)
_WORTH_STORING = 4


def recalled(plan: Plan) -> dict[int, int]:
    """The pullback's steps that the layer has computed, with their places in that."""
    if not plan.layer or not plan.pullback:
        return {}
    shared, in_layer = {*dict(plan.uniforms), PLACE}, {step: index for index, step in enumerate(plan.layer.steps)}
    varies = plan.pullback.after(lambda step: _reads(step) and step.detail.source not in shared)
    twins: list[int] = []
    for step in plan.pullback.steps:
        twins.append(in_layer.get(step._replace(arguments=tuple(twins[a] for a in step.arguments)), -1))
    stored = _last_needed(plan.pullback, [twin >= 0 and does for twin, does in zip(twins, varies)])
    return {index: twins[index] for index in stored}


def standing(plan: Plan) -> list[int]:
    """The steps of a flat pixel that are, as a rule, the same in every frame."""
    still = {*dict(plan.uniforms), *dict(plan.textures), PLACE} - plan.animated
    moves = plan.pixel.after(lambda step: _reads(step) and step.detail.source not in still)
    across = plan.pixel.after(lambda step: _reads(step) and (step.detail.source, step.detail.channel) == (PLACE, 0))
    costs: list[int] = []
    for (operation, arguments, _, _), differs in zip(plan.pixel.steps, across):
        costs.append(min(_COSTS.get(operation, 1) + sum(costs[a] for a in arguments), _WORTH_STORING) * differs)
    return _last_needed(plan.pixel, [cost == _WORTH_STORING and not does for cost, does in zip(costs, moves)])


def _reads(step: Step) -> bool:
    return step.operation in ("input", "lookup")


def _last_needed(program: Program, chosen: list[bool]) -> list[int]:
    """Of the chosen steps that are plain numbers, those that the others need."""
    kinds = (*BOOLEAN, "texel", "accumulate")
    known = {index for index, step in enumerate(program.steps) if chosen[index] and step.operation not in kinds}
    return sorted(known & needed_for(program.steps, program.outputs.values(), known))
