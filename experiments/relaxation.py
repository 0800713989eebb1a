"""Exact, fixed, annealed and straight-through gradients: their loss landscapes, their bias, and where Adam ends."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from experiments.cases import case_effect
from experiments.common import Row, Run, annealed, experiment, panels
from reference import cases
from reference.opengl import OpenGL


class Settings(NamedTuple):
    cases: int = 12
    side: int = 128
    steps: int = 120
    rate: float = 0.06
    landscape_points: int = 81


QUICK = Settings(cases=1, side=48, steps=40, rate=0.15, landscape_points=21)


class Method(NamedTuple):
    first_softness: float
    last_softness: float
    straight_through: bool = False

    def options(self, step: int = 0, steps: int = 1) -> dict[str, Any]:
        softness = self.first_softness and annealed(self.first_softness, self.last_softness, step, steps)
        return {"softness": softness, "straight_through": self.straight_through}


METHODS = {
    "exact": Method(0, 0),
    "fixed 0.003": Method(0.003, 0.003),
    "fixed 0.02": Method(0.02, 0.02),
    "fixed 0.1": Method(0.1, 0.1),
    "straight-through 0.02": Method(0.02, 0.02, straight_through=True),
    "annealed 0.1 to 0.003": Method(0.1, 0.003),
}


class Problem(NamedTuple):
    """One unknown, and the loss against OpenGL's frames as a function of how far it is from the truth."""

    loss: Callable[..., Tensor]
    reach: float  # how far from the truth a descent starts and a landscape ends
    device: str

    def at(self, offset: float, options: dict[str, Any]) -> tuple[float, float]:
        """The loss and its gradient."""
        variable = torch.tensor(offset, device=self.device, requires_grad=True)
        loss = self.loss(variable, **options)
        return loss.item(), torch.autograd.grad(loss, variable)[0].item()


def make_problem(gl: OpenGL, name: str, seed: int, side: int, device: str) -> Problem:
    if name == "percent":
        case, reach = cases.burn_case(seed, size=(side, side)), 0.25
        percent = np.random.default_rng(seed).uniform(0.3, 0.6)
        case = dataclasses.replace(case, times=case.times[:1], parameters={"percent": percent})
    else:
        case, reach = cases.web_case(seed, frames=6, size=(side, side), varied=False), 0.8
    effect, target = case_effect(case, answer=True).to(device), torch.from_numpy(case.draw(gl)).to(device)

    def loss(offset: Tensor, **options: Any) -> Tensor:
        options[name] = case.parameters[name] + offset
        return effect.mse(case.times.tolist(), target, backend="fused", **options)

    return Problem(loss, reach, device)


def landscape(problem: Problem, method: Method, points: int) -> np.ndarray:
    """Rows of offsets, losses and gradients."""
    offsets = np.linspace(-problem.reach, problem.reach, points).tolist()
    return np.transpose([(offset, *problem.at(offset, method.options())) for offset in offsets])


def gradient_error(gradients: np.ndarray, slopes: np.ndarray) -> float:
    return float(np.linalg.norm(gradients - slopes) / np.linalg.norm(slopes))


def final_error(problem: Problem, method: Method, side: int, settings: Settings) -> float:
    """How far from the truth Adam ends, from the end of the landscape on one `side`, -1 or 1."""
    share = torch.tensor(float(side), device=problem.device, requires_grad=True)
    optimizer = torch.optim.Adam([share], settings.rate, betas=(0.8, 0.95))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, settings.steps)
    for step in range(settings.steps):
        optimizer.zero_grad()
        problem.loss(share * problem.reach, **method.options(step, settings.steps)).backward()
        optimizer.step()
        schedule.step()
    return abs(share.item()) * problem.reach


def study(name: str, problems: list[Problem], settings: Settings, plots: Any) -> list[Row]:
    """Bias is judged against the slope of the exact loss, by central differences across the landscape's points."""
    losses, gradients, ends = plots
    exact = [landscape(problem, METHODS["exact"], settings.landscape_points) for problem in problems]
    slopes = [np.gradient(loss, offsets) for offsets, loss, _ in exact]
    gradients.plot(exact[0][0], slopes[0], color="0.8", linewidth=5, label="slope of the exact loss")
    rows: list[Row] = []
    for index, (label, method) in enumerate(METHODS.items()):
        bias, colour = "", f"C{index}"
        if method.first_softness == method.last_softness:
            found = [landscape(problem, method, settings.landscape_points) for problem in problems]
            bias = f"{np.median([gradient_error(each[2], slope) for each, slope in zip(found, slopes)]):.0%}"
            gradients.plot(found[0][0], found[0][2], color=colour, linewidth=1)
            if not method.straight_through:  # its loss is the exact one
                losses.plot(found[0][0], found[0][1], color=colour, linewidth=1)
        errors = [final_error(problem, method, side, settings) for problem in problems for side in (-1, 1)]
        ends.scatter(np.maximum(errors, 1e-6), index + np.linspace(-0.2, 0.2, len(errors)), 8, colour, label=label)
        summary = {"Median final error": f"{np.median(errors):.5f}", "Largest": f"{max(errors):.5f}"}
        rows.append({"Unknown": name, "Method": label, "Gradient error": bias, **summary})
    losses.set(xlabel=f"{name} minus the truth", ylabel="loss")
    gradients.set(xlabel=f"{name} minus the truth", ylabel="gradient", ylim=np.abs(slopes[0]).max() * np.r_[-2, 2])
    ends.set(xlabel=f"error in {name} after Adam", xscale="log", yticks=[], ylim=(len(METHODS) - 0.5, -0.5))
    return rows


@experiment("relaxation", __doc__)
def main(run: Run) -> None:
    settings = QUICK if run.quick else Settings()
    figure, grid = panels(2, 3, 3.3, 2.9)
    rows = []
    with OpenGL() as gl:
        for (effect, name), plots in zip((("Burn", "percent"), ("Web", "b1")), grid):
            problems = [make_problem(gl, name, seed, settings.side, run.device) for seed in run.seeds(settings.cases)]
            rows += study(name, problems, settings, plots)
            plots[0].set_title(effect, loc="left")
    handles = [handle for axes in grid[0, ::-1] for handle in axes.get_legend_handles_labels()[0]]
    figure.legend(handles=handles, loc="outside lower center", ncols=4, frameon=False, markerscale=2)
    run.save(settings._asdict() | {"methods": METHODS}, [rows], figure)


if __name__ == "__main__":
    main()
