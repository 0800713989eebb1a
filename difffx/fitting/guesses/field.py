"""The constants that shape the order in which pixels vanish, such as those of a sweep beside the noise."""

import torch
from torch import Tensor

from difffx.fitting.guesses.cut import Cut, levels
from difffx.fitting.guesses.footage import CELL, Footage
from difffx.fitting.problem import Problem
from difffx.fitting.sample import sample_at
from difffx.fitting.solvers.evolve import Cost, evolve
from difffx.fitting.unknowns import Unknowns, Values

_POINTS = 400
_NEEDED = 0.75  # of the mismatch, the most that other constants may leave
_DISPENSABLE = 1.15  # a constant goes back to its default if the mismatch grows by less


def shape_field(problem: Problem, cut: Cut, footage: Footage, settled: list[str]) -> float:
    """Change those that are not `settled`, where the order clearly asks for it. Returns the rank correlation."""
    order, shown = footage.vanishing_order()
    if shown.sum() < 32:
        return 1.0
    mismatch, own = _mismatch(problem, cut, footage, order, shown), problem.effect.own_params
    names = [name for name in own if name in problem.anatomy.opacity and name in problem.values]
    names = [name for name in names if problem.may_find(name) and name not in (*problem.animated, cut.value, *settled)]
    names = [name for name in names if name not in problem.anatomy.colours and name not in problem.widths]
    present = {name: problem.values[name] for name in names}

    def at(values: Values) -> float:
        return float(mismatch({name: value[None] for name, value in values.items()}))

    plain = at(present)
    if not names or plain < 0.02:
        return 1 - plain
    unknowns = Unknowns({name: problem.bounds(name, present[name]) for name in names}, problem.params)
    found, costs = evolve(
        mismatch,
        unknowns,
        present,
        problem.generator,
        samples=256,
        survivors=6,
        generations=12,
        batch=64,
        near_start=True,
    )
    best, least = {name: value[0] for name, value in found.items()}, float(costs[0])
    if least > _NEEDED * plain:
        return 1 - plain
    for name in names:
        if at(best | {name: present[name]}) < _DISPENSABLE * least:
            best[name] = present[name]
    problem.values |= best
    problem.found |= {name for name in names if best[name] is not present[name]}
    return 1 - least


def _mismatch(problem: Problem, cut: Cut, footage: Footage, order: Tensor, shown: Tensor) -> Cost:
    """One less the rank correlation between how long pixels last in the clip, and in the effect."""
    view, (across, softness) = problem.view([footage.whole]), levels(problem, cut.value)
    rows, columns = shown.nonzero()[torch.randperm(int(shown.sum()), generator=problem.generator)[:_POINTS]].T
    sample = sample_at(view, (rows * view.size[1] + columns) * CELL)
    wanted = _ranks(order[rows, columns]).to(problem.device)

    def cost(candidates: Values) -> Tensor:
        changes = {name: value[:, None, None] for name, value in candidates.items()}
        covered = sample.coverage(changes | {cut.value: across[:, None]}, softness)[..., 0, :]
        return 1 - _ranks(covered.sum(-2) / covered.amax(-2).clamp_min(1e-3)) @ wanted

    return cost


def _ranks(values: Tensor) -> Tensor:
    """Centred, and of length 1."""
    ranks = torch.searchsorted(values.sort().values, values.contiguous()).float()
    return torch.nn.functional.normalize(ranks - ranks.mean(-1, keepdim=True), dim=-1)
