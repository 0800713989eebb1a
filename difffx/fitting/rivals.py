"""Other optima that the searches came upon, and that fit about as well as the one reported."""

import functools

import torch

from difffx.fitting.problem import Problem
from difffx.fitting.solvers.least_squares import Stage, excerpt_loss, refine
from difffx.fitting.solvers.scan import scan
from difffx.fitting.unknowns import Values

_MOST_TRIED, _MOST_REPORTED = 6, 3
_AS_WELL, _ROUNDING = 1.15, 2e-5  # times the loss, and what rounding adds to it
_STRAY_PIXELS = 0.01  # of the loss half-way between the two: a few pixels on the other side of an edge
_APART = 0.05  # of a range
_RIDGE = 1.5  # times the loss half-way between, without which the two are ends of one valley


def rival_optima(problem: Problem) -> list[Values]:
    """Each has only the values in which it differs."""
    if not problem.rivals:
        return []
    excerpt, rivals = problem.excerpt(problem.spread(6, problem.active), 2**16), list[Values]()
    excerpt.is_large = problem.is_large
    loss = functools.partial(excerpt_loss, excerpt)
    limit = _AS_WELL * loss({}) + _ROUNDING
    for candidate in sorted(problem.rivals, key=loss)[:_MOST_TRIED]:
        if not all(_differences(problem, candidate, known) for known in ({}, *rivals)):
            continue
        trial = excerpt.branch()
        trial.values |= candidate
        scan(trial, halvings=4)
        found = refine(
            trial.view(trial.active),
            [name for name in candidate if not problem.params[name].choice] + trial.scanned,
            Stage(0.0, 2, 4),
        )
        values = {name: trial.values[name] for name in candidate}
        halfway = {name: (value + problem.values[name]) / 2 for name, value in values.items()}
        ridge = loss(halfway)
        fits_as_well = found < limit + _STRAY_PIXELS * ridge and ridge > _RIDGE * limit
        if fits_as_well and all(_differences(problem, values, known) for known in ({}, *rivals)):
            rivals.append(_differences(problem, values, {}))
    return rivals[:_MOST_REPORTED]


def canonical(problem: Problem, values: Values) -> Values:
    """The free scalars among them as a fit reports them, each angle within its range, whose high end is included."""
    scalars = {}
    for name in problem.free:
        param, value = problem.params[name], values.get(name, problem.values[name])
        if name in problem.effect.declared and not value.ndim:
            scalars[name] = float(param.high - (param.high - value) % param.span if param.periodic else value)
    return {name: torch.tensor(value) for name, value in problem.effect.canonical(scalars).items() if name in values}


def _differences(problem: Problem, values: Values, other: Values) -> Values:
    differing = {}
    for name, value in (values | canonical(problem, values)).items():
        share = (value - other.get(name, problem.values[name])) / problem.params[name].span
        if (share - share.round() * problem.params[name].periodic).abs().max() > _APART:
            differing[name] = value
    return differing
