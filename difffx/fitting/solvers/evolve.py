"""A global search of a box: many candidates spread evenly, then an evolution strategy from each of the best."""

import math
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from difffx.fitting.unknowns import Unknowns, Values

Cost = Callable[[Values], Tensor]

_CHILDREN = 12
_PARENTS = 3  # the best children, whose steps teach the covariance
_LEARNING = 0.25  # of the covariance, in each generation: high, since a climb has only ten or twenty
_NEAR_SHARE = 0.4  # of a scattering, the part that stays in touch with its start


def evolve(
    cost: Cost,
    unknowns: Unknowns,
    start: Mapping[str, Tensor],
    generator: torch.Generator,
    *,
    samples: int,
    survivors: int,
    generations: int,
    batch: int,
    near_start: bool = False,
) -> tuple[Values, Tensor]:
    """Distinct local optima, best first, with their costs. `cost` takes `batch` candidates along a first dimension."""

    def evaluate(points: Tensor) -> Tensor:
        return torch.cat([cost(unknowns.decode(part)) for part in points.split(batch)]).cpu().nan_to_num(math.inf)

    points = scattered(unknowns.encode(start), samples, generator, near_start=near_start)
    points = points[evaluate(points).argsort(stable=True)[:survivors]]
    spacing = samples ** (-1 / len(unknowns))
    points, costs = climb(evaluate, points, 0.7 * min(spacing, 0.25), generations, generator, unknowns.confined)
    order = distinct(points, 0.02)
    return unknowns.decode(points[order]), costs[order]


def scattered(start: Tensor, count: int, generator: torch.Generator, *, near_start: bool) -> Tensor:
    """`(count, D)` points that fill the unit box evenly, the first of which is `start`.

    With `near_start`, some lie near it along some axes: a default is seldom far out, and a width is seldom large.
    """
    seed = int(torch.randint(2**30, (), generator=generator))
    points = torch.quasirandom.SobolEngine(len(start), scramble=True, seed=seed).draw(count)
    if near_start:
        some = points[: round(_NEAR_SHARE * count)]
        some.copy_(start + (some - start) * torch.rand(some.shape, generator=generator) ** 3)
    points[0] = start
    return points


def climb(
    cost: Callable[[Tensor], Tensor],
    points: Tensor,
    reach: float,
    generations: int,
    generator: torch.Generator,
    confine: Callable[[Tensor], Tensor] = lambda points: points,
) -> tuple[Tensor, Tensor]:
    """Improve `(N, D)` points by random steps, dropping the worst half-way. The best comes first.

    Each point is an elitist evolution strategy, whose steps shrink and take on the covariance of its best children's.
    """
    count, width = points.shape
    costs, reaches = cost(points), torch.full((count, 1, 1), reach)
    covariances = torch.eye(width).expand(count, -1, -1)
    for generation in range(generations):
        # Each axis gets a scale of its own, since one parameter is often far sharper than the others.
        shape = (len(points), _CHILDREN, width)
        noise = torch.randn(shape, generator=generator) * torch.rand(shape, generator=generator).square() * 2
        steps = noise @ torch.linalg.cholesky(covariances).mT
        children = confine(points[:, None] + reaches * steps)
        least, best = cost(children.flatten(0, 1)).view(shape[:2]).topk(_PARENTS, 1, largest=False)
        better, everyone = least[:, 0] < costs, torch.arange(len(points))
        points = torch.where(better[:, None], children[everyone, best[:, 0]], points)
        costs, reaches = costs.minimum(least[:, 0]), reaches * torch.where(better, 0.95, 0.6)[:, None, None]
        covariances = _taught(covariances, steps[everyone[:, None], best])
        kept = costs.argsort(stable=True)[: max(4, len(points) // 3) if generation == generations // 2 else None]
        points, costs, reaches, covariances = points[kept], costs[kept], reaches[kept], covariances[kept]
    return points, costs


def _taught(covariances: Tensor, steps: Tensor) -> Tensor:
    """Only the steps' directions count, so the trace stays as it is and the reach alone sets the size."""
    directions = torch.nn.functional.normalize(steps, dim=-1)
    width = steps.shape[-1]
    seen = directions.mT @ directions * (width / _PARENTS) + 1e-4 * torch.eye(width)
    return covariances.lerp(seen, _LEARNING * min(1, _PARENTS / width))


def distinct(points: Tensor, apart: float) -> list[int]:
    """Those that are not this near an earlier one along every axis."""
    close = (torch.cdist(points, points, math.inf) < apart).tolist()
    kept: list[int] = []
    for index in range(len(points)):
        if not any(close[index][other] for other in kept):
            kept.append(index)
    return kept
