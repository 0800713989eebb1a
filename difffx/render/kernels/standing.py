"""The steps of a plan that a kernel keeps for later frames or rows, since that is quicker than computing them again."""

from collections.abc import Callable, Collection

from difffx.compiler.operations import BOOLEAN
from difffx.compiler.program import Channel, Program, Step, needed_for
from difffx.render.kernels.plan import Plan
from difffx.render.shading import PLACE

# In instructions, roughly. Any other operation is one.
_COSTS = dict.fromkeys(("div", "sqrt", "logistic", "exp", "log", "sin", "cos", "pow", "atan2", "lookup"), 10)
_WORTH_STORING = 4
_MOST_IN_WAVES = 100  # steps, which must stay in the first cache
_MOST_WAVES = 12  # each takes a pass over the program to find
_COLUMN = Channel(PLACE, 0)


def standing(plan: Plan, *, across_rows: bool) -> list[int]:
    """The steps of a flat pixel that are, as a rule, the same in every frame; or those that differ `across_rows`."""
    still = {*dict(plan.uniforms), *dict(plan.textures), PLACE} - plan.animated
    return _worth_keeping(plan, lambda channel: channel.source in still, across_rows)


def columnar(plan: Plan) -> list[int]:
    """Those that are the same down each column, such as half the work of finding a texel."""
    uniforms = dict(plan.uniforms)
    return _worth_keeping(plan, lambda channel: channel == _COLUMN or channel.source in uniforms, True)


def waves(plan: Plan, known: Collection[int]) -> list[list[int]]:
    """What to keep of each wave of slow steps. None of a wave waits for another of it.

    A CPU overlaps the turns of a loop only as far as it sees ahead, so several short loops are quicker than a long one.
    """
    program, uniforms = plan.pixel, {*dict(plan.uniforms), PLACE}
    differs = program.after(lambda step: reads(step) and (step.detail == _COLUMN or step.detail.source not in uniforms))
    needed = needed_for(program.steps, program.outputs.values(), known) - set(known)
    slow = {index for index in needed if program.steps[index].operation in _COSTS and differs[index]}
    depths: list[int] = []
    for index, step in enumerate(program.steps):
        depths.append((index in needed) * (max((depths[a] for a in step.arguments), default=0) + (index in slow)))
    done, found = set(known), []
    for depth in range(1, min(max(depths, default=0), _MOST_WAVES) + 1):
        before, done = done, done | needed_for(program.steps, [index for index in slow if depths[index] == depth], done)
        chosen = [index in done and differs[index] and bool(step.arguments) for index, step in enumerate(program.steps)]
        found.append([index for index in last_needed(program, chosen) if index not in before])
    return [] if plan.layer or sum(map(len, found)) > _MOST_IN_WAVES else [wave for wave in found if wave]


def _worth_keeping(plan: Plan, stays: Callable[[Channel], bool], across_rows: bool) -> list[int]:
    if plan.layer:
        return []
    moves = plan.pixel.after(lambda step: reads(step) and not stays(step.detail))
    across = plan.pixel.after(lambda step: step.detail == _COLUMN)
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
