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
        judged = problem.spread(_FRAMES)
        worst = torch.multinomial(errors + ROUNDING, min(len(errors), _WORST), generator=problem.generator)
        explore(trial, names, patience=1, thorough=True, positions=sorted(judged[index] for index in worst))

    def on_all_frames(trial: Problem) -> None:
        sharpen(trial, names, problem.spread(_FRAMES))

    moves: list[Callable[[Problem], None]] = [scan_finely, *([on_all_frames, on_worst_frames] if shared else [])]
    detail = _judged(problem).target.std((2, 3)).mean(1).nan_to_num().cpu()
    stale, errors, telling = 0, _errors(problem), detail >= 0.5 * detail.median()  # a blank frame shows nothing
    while stale < (_PATIENCE if shared else 1):
        before = errors.mean()
        for move in moves:
            if problem.is_out_of_time or not _is_uneven(errors, telling):
                return
            move(trial := problem.branch())
            scan(trial)
            if (found := _errors(trial)).mean() < errors.mean():
                problem.adopt(trial)
                errors = found
        stale = 0 if errors.mean() < _GAIN * before else stale + 1


def _is_uneven(errors: Tensor, telling: Tensor) -> bool:
    """Whether the frames fit much worse than the best of the `telling` ones shows that the clip allows."""
    return bool(errors.mean() > _UNEVEN * errors[telling].min().clamp_min(ROUNDING))


def _errors(problem: Problem) -> Tensor:
    return _judged(problem).error(per_frame=True).cpu().nan_to_num(1, 1)


def _judged(problem: Problem) -> View:
    return problem.view(problem.spread(_FRAMES), _PIXELS)
