"""The last errors of a flat effect, which a blur hides: a value that shows in few frames, a needle, a long valley."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from difffx.fitting.problem import Problem
from difffx.fitting.solvers.scan import scan, scan_finely
from difffx.fitting.solvers.search import explore, sharpen
from difffx.fitting.verdict import ROUNDING
from difffx.fitting.view import View

_FRAMES, _PIXELS, _WORST = 16, 2**18, 4
_UNEVEN = 4  # times the error of the best frame: a codec's frames differ by less
_GAIN = 0.8  # of the error, the most that a round may leave if another is to follow
_PATIENCE = 2  # rounds


def finesse(problem: Problem, shared: Sequence[str]) -> None:
    """Improve the animated values and the `shared` ones, until all frames fit alike or nothing helps."""
    if not shared and (problem.cut or not problem.scanned):  # a cut only ever deepens, so a scan misses nothing
        return
    names = [*shared, *problem.scanned]

    def on_worst_frames(trial: Problem) -> None:
        judged, errors = problem.spread(_FRAMES), _errors(trial) + ROUNDING
        worst = torch.multinomial(errors, min(len(errors), _WORST), generator=problem.generator)
        explore(trial, names, patience=1, thorough=True, positions=sorted(judged[index] for index in worst))

    def on_all_frames(trial: Problem) -> None:
        sharpen(trial, names, problem.spread(_FRAMES))

    moves: list[Callable[[Problem], None]] = [scan_finely, *([on_all_frames, on_worst_frames] if shared else [])]
    stale = 0
    while stale < (_PATIENCE if shared else 1):
        before = least = _errors(problem).mean()
        for move in moves:
            if problem.is_out_of_time or not _is_uneven(problem):
                return
            move(trial := problem.branch())
            scan(trial)
            if (error := _errors(trial).mean()) < least:
                problem.adopt(trial)
                least = error
        stale = 0 if least < _GAIN * before else stale + 1


def _is_uneven(problem: Problem) -> bool:
    """Whether the frames fit much worse than the best of them shows that the clip allows. A blank one shows nothing."""
    errors, detail = _errors(problem), _judged(problem).target.std((2, 3)).mean(1).nan_to_num().cpu()
    return bool(errors.mean() > _UNEVEN * errors[detail >= 0.5 * detail.median()].min().clamp_min(ROUNDING))


def _errors(problem: Problem) -> Tensor:
    return _judged(problem).error(per_frame=True).cpu().nan_to_num(1, 1)


def _judged(problem: Problem) -> View:
    return problem.view(problem.spread(_FRAMES), _PIXELS)
