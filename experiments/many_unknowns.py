"""Ours, Adam and CMA-ES on effects with many unknowns. Each peer restarts until it has had as long as ours took."""

import functools
import itertools
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

import difffx
from difffx.fitting.unknowns import Unknowns
from difffx.fitting.verdict import psnr
from experiments.common import Row, annealed
from experiments.hidden import BLACK, Hidden, worst_error

ADAM: dict[str, Any] = {"steps": 200, "rate": 0.03}
CMA_ES: dict[str, Any] = {"sigma": 0.25, "popsize": 24, "generations": 150}
SOFTNESS = (0.15, 0.003)  # at the start and the end of a relaxed attempt
BUDGET = 40  # seconds, for our searches


class Answer(NamedTuple):
    decibels: float
    error: float  # the largest of any unknown, as a share of its range
    seconds: float


class Task:
    """A case as a peer sees it: a point in the unit box, with an animated value's entry for each frame."""

    def __init__(self, case: Hidden, device: str) -> None:
        self.effect, self.device = case.effect.to(device), device
        self.times, self.target = torch.tensor(case.clip.times, device=device), (case.clip.read() / 255).to(device)
        params = {name: param for name, param in case.effect.own_params.items() if case.effect.is_free(name)}
        self.animated = [name for name, param in params.items() if param.animated]
        ramp = torch.linspace(0, 1, len(self.times))  # a head start: it knows that the progress rises evenly
        start = {name: ramp if p.animated else torch.tensor(p.default) for name, p in params.items()}
        box = {name: tuple(end.expand_as(start[name]) for end in p.bounds()) for name, p in params.items()}
        self.unknowns = Unknowns(box, params)
        self.default = self.unknowns.encode(start)

    def starts(self) -> Iterator[Tensor]:
        yield self.default
        for seed in itertools.count():
            anywhere = torch.rand(len(self.default), generator=torch.Generator().manual_seed(seed))
            yield torch.where(self.unknowns.marked(self.animated), self.default, anywhere)

    def errors(self, points: Tensor, softness: float) -> Tensor:
        decoded = self.unknowns.decode(points).items()
        values = {name: (x if name in self.animated else x[:, None]).to(self.device) for name, x in decoded}
        options = {"size": self.target.shape[-2:], "softness": softness, "background": BLACK, "backend": "fused"}
        return (self.effect(self.times, values=values, **options) - self.target).square().flatten(1).mean(1)

    def error(self, point: Tensor, softness: float) -> Tensor:
        """The fused step."""
        values = {name: value.to(self.device) for name, value in self.unknowns.decode(point).items()}
        return self.effect.mse(self.times, self.target, BLACK, softness=softness, backend="fused", values=values)


def adam(task: Task, start: Tensor, softness: Callable[[int, int], float]) -> Iterator[Tensor]:
    point = start.clone().requires_grad_()
    optimizer = torch.optim.Adam([point], ADAM["rate"], betas=(0.9, 0.99))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, ADAM["steps"])
    for step in range(ADAM["steps"]):
        optimizer.zero_grad()
        if (error := task.error(point, softness(step, ADAM["steps"]))).requires_grad:
            error.backward()
            optimizer.step()
            schedule.step()
        point.data.copy_(task.unknowns.confined(point.data.nan_to_num(0.5)))
        yield point.detach()


@torch.no_grad()
def cma_es(task: Task, start: Tensor, softness: Callable[[int, int], float]) -> Iterator[Tensor]:
    import cma  # slow, as it imports pyplot

    spreads = torch.where(task.unknowns.marked(task.animated), 0.3, 1.0).tolist()
    options = {"bounds": [0, 1], "popsize": CMA_ES["popsize"], "CMA_stds": spreads, "verbose": -9}
    search = cma.CMAEvolutionStrategy(start.tolist(), CMA_ES["sigma"], options | {"seed": 1 + int(1e6 * start.sum())})
    for generation in range(CMA_ES["generations"]):
        points = torch.tensor(np.array(asked := search.ask())).float()
        errors = task.errors(points, softness(generation, CMA_ES["generations"])).nan_to_num(1)
        search.tell(asked, errors.tolist())
        yield points[int(errors.argmin())]


PEERS = {
    "Adam, relaxed": functools.partial(adam, softness=functools.partial(annealed, *SOFTNESS)),
    "Adam, exact": functools.partial(adam, softness=lambda step, steps: 0.0),
    "CMA-ES, relaxed": functools.partial(cma_es, softness=functools.partial(annealed, *SOFTNESS)),
    "CMA-ES, exact": functools.partial(cma_es, softness=lambda step, steps: 0.0),
}


def ours(case: Hidden, device: str) -> Answer:
    result = difffx.fit(case.effect.to(device), case.clip, budget=BUDGET)
    return Answer(result.metrics["psnr"], worst_error(case, result.parameters), result.metrics["seconds"])


def restarted(attempt: Callable[[Task, Tensor], Iterator[Tensor]], case: Hidden, seconds: float, device: str) -> Answer:
    """Its first attempt runs to the end, unless that is beyond our budget. Its kernels are built beforehand."""
    task, least = Task(case, device), math.inf
    next(attempt(task, task.default))
    best, began = task.default, time.perf_counter()
    for start in task.starts():
        for point in attempt(task, start):  # noqa: B007 (the last one is the answer)
            if time.perf_counter() - began > BUDGET:
                break
        if (error := float(task.error(point, 0.0))) < least:
            best, least = point, error
        if (spent := time.perf_counter() - began) > seconds:
            break
    return Answer(psnr(least), worst_error(case, task.unknowns.decode(best)), spent)


def rows(
    name: str, cases: Iterable[Hidden], is_correct: Callable[[Answer], bool], device: str, with_peers: float = math.inf
) -> Iterator[Row]:
    """The peers try only the first few cases. Ours is then also scored on all, and by whether they are chaotic."""
    answers: dict[tuple[str, str], list[Answer]] = defaultdict(list)
    missed: dict[tuple[str, str], list[str]] = defaultdict(list)
    for number, case in enumerate(cases):
        own = ours(case, device)
        found = {(name, "difffx"): own} if number < with_peers else {}
        for solver, attempt in PEERS.items() if number < with_peers else ():
            found[name, solver] = restarted(attempt, case, min(own.seconds, BUDGET), device)
        if with_peers < math.inf:
            found["All of them", "difffx"] = own
            found["The chaotic ones" if case.is_chaotic else "The others", "difffx"] = own
        for key, answer in found.items():
            answers[key].append(answer)
            missed[key] += [type(case.effect).__name__] * (key[1] == "difffx" and not is_correct(answer))
    for (which, solver), scores in answers.items():
        yield {
            "Cases": which,
            "Solver": solver,
            "Correct": f"{sum(map(is_correct, scores))} of {len(scores)}",
            "Median PSNR": f"{np.median([answer.decibels for answer in scores]):.1f} dB",
            "Median time": f"{np.median([answer.seconds for answer in scores]):.1f} s",
            "Missed": ", ".join(missed[which, solver]),
        }
