"""Starts for the search of an edge: many widths, each laid around the cut that is already known."""

import torch

from difffx.fitting.guesses.cut import Cut
from difffx.fitting.solvers.evolve import scattered
from difffx.fitting.unknowns import Values
from difffx.fitting.view import View

_COUNT = 96
_NARROWEST, _WIDEST = 0.005, 0.4  # of a width's range
_HARD_SHARE = 0.6  # a soft cut is the less usual explanation


def edge_starts(view: View, cut: Cut) -> Values:
    """`(N, ...)` values. The cut was found without its edge, and so may lie anywhere across that."""
    problem, names = view.problem, view.problem.widths
    shares = scattered(torch.full((len(names) + 1,), 0.5), _COUNT, problem.generator, near_start=False)
    widths = {
        name: problem.params[name].span * _NARROWEST * (_WIDEST / _NARROWEST) ** share
        for name, share in zip(names, shares.T)
    }
    widest = torch.stack(
        [widths[name] for name in names if name not in problem.anatomy.opacity] or [*widths.values()]
    ).amax(0)
    for name, share in zip(names, shares.T):
        if name in problem.anatomy.opacity and len(names) > 1:
            widths[name] = widest * ((share - _HARD_SHARE) / (1 - _HARD_SHARE)).clamp_min(0)
    if cut.value not in problem.scanned:
        return widths
    back = (1.2 * shares[:, -1] - 0.2).clamp_min(0) * widest * (1 if cut.whole == problem.params[cut.value].low else -1)
    return widths | {cut.value: view.values()[cut.value] - back[:, None]}
