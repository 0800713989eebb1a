"""Ours beside Adam, L-BFGS and CMA-ES: on the Web's jitter, and on effects with many unknowns."""

import itertools
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from experiments import hidden, many_unknowns, peers
from experiments.common import Row, Run, experiment, panels
from reference import cases
from reference.opengl import OpenGL

SOLVERS: dict[str, peers.Solver] = {
    "difffx": peers.ours,
    "Adam": peers.adam,
    "L-BFGS": peers.lbfgs,
    "CMA-ES": peers.cma_es,
}
CORRECT = 0.01  # wave error


class Settings(NamedTuple):
    cases: int = 10
    frames: int = 24
    side: int = 256
    attempts: int = 2
    procedural: int = 20
    transitions: int = 10


QUICK = Settings(cases=1, frames=6, side=96, attempts=1, procedural=1, transitions=1)


class Answer(NamedTuple):
    """Where a solver stands after an attempt. Its time counts from the start of the first."""

    seconds: float
    error: float


def solve(solver: peers.Solver, seed: int, gl: OpenGL, settings: Settings, device: str) -> list[Answer]:
    case = cases.web_case(seed, frames=settings.frames, size=(settings.side, settings.side), varied=False)
    frames, began = case.draw(gl), time.perf_counter()
    return [
        Answer(time.perf_counter() - began, cases.wave_error(case.parameters, jitter))
        for jitter in peers.restarted(solver, case, gl, frames, settings.attempts, seed=seed, device=device)
    ]


def summary(name: str, answers: list[Answer]) -> Row:
    correct = [answer.error for answer in answers if answer.error < CORRECT]
    seconds = sum(answer.seconds for answer in answers)
    return {
        "Solver": name,
        "Correct": f"{len(correct)} of {len(answers)}",
        "Median error when correct": f"{np.median(correct):.3%}" if correct else "",
        "Time a case": f"{seconds / len(answers):.1f} s",
        "Time per correct fit": f"{seconds / len(correct):.1f} s" if correct else "",
    }


def with_many_unknowns(run: Run, settings: Settings, rings: Path | None, transitions: Path | None) -> Iterator[Row]:
    rows, device = many_unknowns.rows, run.device
    procedural = map(hidden.procedural, run.seeds(settings.procedural))
    yield from rows("Rings and stripes, within 2%", procedural, lambda answer: answer.error < 0.02, device)
    if rings:
        yield from rows("Olympic rings, 21 dB", [hidden.olympic_rings(rings)], lambda a: a.decibels >= 21, device)
    if transitions:
        shaders = itertools.islice(hidden.transitions(transitions, run.seeds(1)[0]), 1 if run.quick else None)
        yield from rows(
            "gl-transitions, 45 dB", shaders, lambda answer: answer.decibels >= 45, device, settings.transitions
        )


@experiment("solvers", __doc__)
@click.option("--rings", type=click.Path(exists=True, path_type=Path), help="olympic_rgb.png of yyuting/Adelta.")
@click.option("--transitions", type=click.Path(exists=True, path_type=Path), help="A folder of gl-transitions.")
def main(run: Run, rings: Path | None, transitions: Path | None) -> None:
    settings = QUICK if run.quick else Settings()
    results = {}
    with OpenGL() as gl:
        for name, solver in SOLVERS.items():
            if not run.quick:  # untimed, to load modules and kernels; only ours picks its kernels by the size
                solve(solver, 0, gl, settings if solver is peers.ours else QUICK, run.device)
            results[name] = [solve(solver, seed, gl, settings, run.device) for seed in run.seeds(settings.cases)]

    figure, [[axes]] = panels(1, 1, 6.4, 3.2)
    rows = []
    durations = [answers[-1].seconds for result in results.values() for answers in result]
    clock = np.geomspace(0.7 * min(durations), 1.2 * max(durations), 400)
    for name, result in results.items():
        rows.append(summary(name, [answers[0] for answers in result]))
        if any(len(answers) > 1 for answers in result):
            rows.append(summary(f"{name}, restarted", [answers[-1] for answers in result]))
        solved_at = [min((a.seconds for a in answers if a.error < CORRECT), default=np.inf) for answers in result]
        axes.plot(clock, 100 * (clock[:, None] >= solved_at).mean(1), label=name)
    axes.set(xscale="log", xlabel="seconds spent on a case", ylabel="cases correct (%)", ylim=(-3, 103))
    axes.xaxis.set_major_formatter("{x:g}")
    figure.legend(loc="outside right center", frameon=False)
    tuning = {"adam": peers.ADAM, "lbfgs": peers.LBFGS, "cma_es": peers.CMA_ES, "solved": peers.SOLVED}
    tuning |= {"many_unknowns": {"adam": many_unknowns.ADAM, "cma_es": many_unknowns.CMA_ES}}
    run.save(settings._asdict() | tuning, [rows, list(with_many_unknowns(run, settings, rings, transitions))], figure)


if __name__ == "__main__":
    main()
