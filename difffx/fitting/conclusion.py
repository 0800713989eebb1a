"""The end of a fit: its values go into the effect, and what that then draws is judged."""

from typing import Any

import torch

from difffx.effects.effect import Effect
from difffx.fitting.diagnosis import cause, choices, undetermined
from difffx.fitting.outcome import Estimates, Outcome
from difffx.fitting.problem import START, Problem
from difffx.fitting.verdict import measure, psnr
from difffx.language.keys import reduce_keys

_KEY_TOLERANCE = 4e-4  # of a parameter's range


def conclude(problem: Problem, estimates: dict[str, Estimates]) -> Outcome:
    effect, values = problem.effect, problem.values
    times = [time + float(values[START]) for time in problem.clip.times]
    values |= {name: torch.tensor(value) for name, value in effect.canonical(_free_scalars(problem)).items()}
    fitted: dict[str, Any] = {name: value for name, value in values.items() if name in effect.declared}
    for name, found in estimates.items():
        tolerance = _KEY_TOLERANCE * problem.params[name].span
        monotone = getattr(effect.values()[name], "monotone", None)
        fitted[name] = reduce_keys(times, found.values, tolerance, low=found.low, high=found.high, monotone=monotone)
        values[name] = fitted[name](times)
    measures = measure(problem)
    outcome = Outcome(
        effect=effect,
        frames=list(problem.clip.indices),
        times=times,
        crop=problem.clip.crop,
        background=problem.background,
        verdict="poor" if problem.objection else measures.verdict,
        cause=cause(problem, measures),
        metrics=measures.metrics(),
        frame_psnr=[psnr(error) for error in measures.errors],
        estimates=estimates,
        uncertainty={
            _public(name, effect): error.tolist()
            for name, error in problem.uncertainty.items()
            if name not in estimates
        },
        notes=problem.notes + choices(problem),
        undetermined=undetermined(problem, estimates),
        history=problem.history,
        stopped=problem.stopped,
        clip=problem.clip,
    )
    effect.set(**fitted)
    return outcome


def _public(name: str, effect: Effect) -> str:
    short = name.removeprefix("clip.")
    return name if short in effect.declared else short


def _free_scalars(problem: Problem) -> dict[str, float]:
    """Each angle within its range, whose high end is included."""
    scalars = {}
    for name in problem.free:
        param, value = problem.params[name], problem.values[name]
        if name in problem.effect.declared and not value.ndim:
            scalars[name] = float(param.high - (param.high - value) % param.span if param.periodic else value)
    return scalars
