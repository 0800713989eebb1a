"""A global search of a box: many candidates spread evenly, then a local search from each of the best."""

import math
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from difffx.language.declarations import Param

Candidates = dict[str, Tensor]
Cost = Callable[[Candidates], Tensor]

_CHILDREN = 12


def evolve(
    cost: Cost,
    box: Mapping[str, tuple[Tensor, Tensor]],
    start: Mapping[str, Tensor],
    generator: torch.Generator,
    *,
    samples: int,
    survivors: int,
    generations: int,
    batch: int,
    params: Mapping[str, Param] = {},
) -> tuple[Candidates, Tensor]:
    """Distinct local optima, best first, with their costs. `cost` takes `batch` candidates along a first dimension.

    `box` has each name's low and high corner, `start` is tried too, and `params` says what is periodic or a choice.
    """
    low, high = (torch.cat([corners[side].flatten() for corners in box.values()]) for side in (0, 1))
    sizes = [corners[0].numel() for corners in box.values()]
    periodic = torch.tensor([name in params and params[name].periodic for name in box]).repeat_interleave(
        torch.tensor(sizes)
    )

    def decode(points: Tensor) -> Candidates:
        columns = (low + points * (high - low)).split(sizes, 1)
        decoded = {name: column.reshape(-1, *box[name][0].shape) for name, column in zip(box, columns)}
        return {
            name: value.round() if name in params and params[name].choice else value for name, value in decoded.items()
        }

    def evaluate(points: Tensor) -> Tensor:
        return torch.cat([cost(decode(part)).cpu() for part in points.split(batch)]).nan_to_num(math.inf)

    seed = int(torch.randint(2**30, (), generator=generator))
    points = torch.quasirandom.SobolEngine(len(low), scramble=True, seed=seed).draw(samples)
    points[0] = (torch.cat([start[name].flatten() for name in box]) - low) / (high - low)
    points = points[evaluate(points).argsort(stable=True)[:survivors]]
    spacing = samples ** (-1 / len(low))
    points, costs = climb(
        evaluate,
        points,
        0.7 * min(spacing, 0.25),
        generations,
        generator,
        confine=lambda points: torch.where(periodic, points % 1, points.clamp(0, 1)),
    )
    order = _distinct(points, 0.02)
    return decode(points[order]), costs[order]


def climb(
    cost: Callable[[Tensor], Tensor],
    points: Tensor,
    reach: float,
    generations: int,
    generator: torch.Generator,
    confine: Callable[[Tensor], Tensor] = lambda points: points,
) -> tuple[Tensor, Tensor]:
    """Improve `(N, D)` points by random steps that shrink, dropping the worst half-way. The best comes first."""
    costs, reaches = cost(points), torch.full((len(points), 1, 1), reach)
    for generation in range(generations):
        # Each axis gets a scale of its own, since one parameter is often far sharper than the others.
        shape = (len(points), _CHILDREN, points.shape[1])
        noise = torch.randn(shape, generator=generator) * torch.rand(shape, generator=generator).square() * 2
        children = confine(points[:, None] + reaches * noise)
        least, best = cost(children.flatten(0, 1)).view(shape[:2]).min(1)
        better = least < costs
        points = torch.where(better[:, None], children[torch.arange(len(points)), best], points)
        costs, reaches = costs.minimum(least), reaches * torch.where(better, 0.95, 0.6)[:, None, None]
        kept = costs.argsort(stable=True)[: max(4, len(points) // 3) if generation == generations // 2 else None]
        points, costs, reaches = points[kept], costs[kept], reaches[kept]
    return points, costs


def _distinct(points: Tensor, apart: float) -> list[int]:
    close = (torch.cdist(points, points, math.inf) < apart).tolist()
    kept: list[int] = []
    for index in range(len(points)):
        if not any(close[index][other] for other in kept):
            kept.append(index)
    return kept
