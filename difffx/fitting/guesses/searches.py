"""Global searches, one for each kind of unknown. `effort` multiplies how many candidates they try."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from difffx.fitting.guesses.reprojection import foreground, reprojection_cost
from difffx.fitting.problem import Problem
from difffx.fitting.solvers.evolve import Cost, evolve
from difffx.fitting.solvers.least_squares import Stage, refine, robust_loss
from difffx.fitting.unknowns import START, Unknowns, Values
from difffx.fitting.view import View

_CLOSE = 1.2  # times the best cost, within which another optimum may be a rival


def busy_frames(problem: Problem) -> list[int]:
    """The frames that show enough of the effect to say something."""
    areas = foreground(problem.view(range(len(problem.times)), 2**18)).flatten(1).float().mean(1)
    return (areas >= 0.15 * areas.max()).nonzero()[:, 0].tolist()


def _image_cost(view: View, cell: int, softness: float = 0.0) -> Cost:
    def cost(candidates: Values) -> Tensor:
        changes = {name: value[:, None] for name, value in candidates.items()}
        return robust_loss(view.residual(changes, softness, cell))

    return cost


def _outline_cost(problem: Problem) -> Cost:
    """Compares only how the foreground spreads along each axis, which needs no other parameter to be right."""
    positions = problem.spread(6, busy_frames(problem))
    view = problem.view(positions, len(positions) * 56 * 56)

    def spread(covered: Tensor) -> Tensor:
        shares = torch.cat([covered.sum(-1).cumsum(-1), covered.sum(-2).cumsum(-1)], -1)
        area = shares[..., -1:] + 1
        return torch.cat([shares / area, 0.1 * shares.shape[-1] * (area / covered.shape[-2:].numel()).sqrt()], -1)

    target = spread(foreground(view).float())

    def cost(candidates: Values) -> Tensor:
        drawn = view.coverage({name: value[:, None] for name, value in candidates.items()})[..., 0, :, :]
        return (spread(drawn) - target).abs().mean((1, 2))

    return cost


def search_start(problem: Problem) -> bool:
    """Move the start if another one clearly fits better, and say whether it did."""
    param, cost = problem.params[START], _outline_cost(problem)
    lowest = max(param.low, -float(problem.times[len(problem.times) // 2]))
    coarse = torch.arange(math.ceil(lowest / 0.4), param.high / 0.4 + 1) * 0.4
    costs = cost({START: torch.cat([coarse, problem.values[START][None]])}).cpu()
    fine = coarse[costs[:-1].argmin()] + torch.linspace(-0.3, 0.3, 7)
    least, best = cost({START: fine}).cpu().min(0)
    problem.record("search for the start", float(least))
    if least > 0.9 * costs[-1]:
        return False
    problem.values[START] = fine[best]
    return True


def _whole_range(problem: Problem, names: Iterable[str]) -> dict[str, tuple[Tensor, Tensor]]:
    return {name: problem.params[name].bounds() for name in names}


def _near(problem: Problem, names: Iterable[str], share: float) -> dict[str, tuple[Tensor, Tensor]]:
    reaches = {name: share * problem.params[name].span for name in names}
    return {name: (problem.values[name] - reach, problem.values[name] + reach) for name, reach in reaches.items()}


def search_placement(problem: Problem, names: list[str], effort: int) -> None:
    """The camera and the pose are searched near their given values: their whole range is mostly empty frames."""
    box, cost = _near(problem, names, 0.025 * math.sqrt(effort)), _outline_cost(problem)
    found, costs = evolve(
        cost, Unknowns(box), problem.values, problem.generator, samples=128, survivors=2, generations=16, batch=64
    )
    problem.values |= {name: value[0] for name, value in found.items()}
    problem.record("search for the placement", float(costs[0]))
    for cell in (16, 8):
        refine(problem.view(problem.spread(8), 2**17), names, Stage(0.01, cell, 8))


def search_vertices(problem: Problem, names: list[str], roughly_known: list[str], effort: int) -> None:
    positions = problem.spread(6, busy_frames(problem))
    view = problem.view(positions, len(positions) * 384 * 384)
    box = _whole_range(problem, names) | _near(problem, roughly_known, 0.005 * math.sqrt(effort))
    box |= _near(problem, {START} & set(roughly_known), 0.012 * math.sqrt(effort))
    declared = type(problem.effect).declared
    widened = math.prod(problem.params[name].span / declared[name].span for name in names)
    size = effort * min(max(widened, 1), 16) * (2 if len(box) > 3 else 1)
    found, costs = evolve(
        reprojection_cost(view),
        Unknowns(box, {name: problem.params[name] for name in names}),
        problem.values,
        problem.generator,
        samples=int(3072 * size),
        survivors=int(32 * size),
        generations=10 if len(box) <= 3 else 16,
        batch=512,
    )
    problem.record("search by reprojection", float(costs[0]))
    finalists = {name: torch.cat([x[: 6 * effort], problem.values[name][None]]) for name, x in found.items()}
    costs, order = _image_cost(problem.view(positions, 2**16), 2)(finalists).cpu().sort(stable=True)
    problem.values |= {name: value[order[0]] for name, value in finalists.items()}
    problem.rivals += [
        {name: finalists[name][index] for name in names} for index in order[costs < _CLOSE * costs[0]][1:]
    ]


def search_through_time(problem: Problem, names: list[str]) -> None:
    """For a motion too slight to move points off the foreground. It is found early on, while it is still simple, and
    refined on ever later frames.
    """

    def until(share: float) -> View:
        return problem.view(problem.spread(3, problem.active[: max(round(share * len(problem.active)), 1)][-6:]), 2**17)

    unknowns = Unknowns(_whole_range(problem, names), problem.params)
    found, _ = evolve(
        _image_cost(until(0.1), 2),
        unknowns,
        problem.values,
        problem.generator,
        samples=48,
        survivors=2,
        generations=4,
        batch=12,
        near_start=True,
    )
    problem.values |= {name: value[0] for name, value in found.items()}
    for share in (0.1, 0.2, 0.35, 0.6, 1):
        refine(until(share), names, Stage(0.0, 2, 5, enough=0.03))
