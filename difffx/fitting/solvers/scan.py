"""The best value of an animated parameter in each frame, over its whole range, and how well the frame pins it."""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor

from difffx.fitting.outcome import Estimates
from difffx.fitting.problem import Problem
from difffx.fitting.smoothing import KEPT_BY_BLUR, blurred, white_noise
from difffx.fitting.solvers.ties import Ties
from difffx.fitting.verdict import measure
from difffx.fitting.view import View

_FRAME_PIXELS = 2**18
_GRID = 33  # values across the range: an edge thinner than their spacing needs a present value near it
_SHARP, _BLURRED = Ties(0.01), Ties(0.06)
_MORE_THAN_NOISE = 1.5  # times the blurred error that white noise accounts for
_NEEDLE_GRID, _NEEDLE_PIXELS = 513, 2**11
_DETERMINED_SHARE = 0.01
# The true value may fit worse than the best by as much as the fit leaves unexplained, since a codec's errors are not
# independent. With half of that, the ranges of a sprite of 30 pixels in H.264 held only four true values in five.
_UNEXPLAINED = 1.0
_LEAST_RANGE = 5e-4  # of the whole, either way: a driver filters textures in 8 bits
_NUDGE = 0.005  # of a range
_FAINTEST = 0.5  # the share of a speck's contrast that compression may leave


def scan(problem: Problem, halvings: int = 6) -> None:
    """Set every animated value in every frame to its global optimum, with all else held. Long clips are thinned."""
    for name in problem.scanned:
        if problem.has_rough_mask:
            _nudge(problem, name)
            continue
        _estimate(problem, name, problem.chunks(min(_FRAME_PIXELS, 2**22 / len(problem.times))), halvings)


def scan_finely(problem: Problem) -> None:
    """Where a pattern changes with the value, as a mosaic's does, the right one is a needle between a scan's own."""
    for name, view in itertools.product(problem.scanned, problem.chunks(_NEEDLE_PIXELS)):
        param, present = problem.params[name], view.values()[name]
        grid = torch.linspace(param.low, param.high, _NEEDLE_GRID)[:, None].expand(-1, len(present))
        spacing, bounds = param.span / (_NEEDLE_GRID - 1), (param.low, param.high)
        tried = torch.cat([present[None], grid])
        found = _bisect(functools.partial(_errors, view, name), tried, spacing, 4, bounds, Ties(0))
        view.commit({name: found[0]})


def scan_view(view: View, halvings: int) -> None:
    """`scan` for just these frames."""
    for name in view.problem.scanned:
        view.commit({name: _scan(view, name, halvings)[0]})


def widened(problem: Problem, name: str, close: Estimates) -> Estimates:
    """To the ranges that hold the true values: those that fit as well, given all that the fit leaves unexplained."""
    param, measures = problem.params[name], measure(problem, among=problem.spread(8, problem.active))
    best, low, high = (torch.tensor(column) for column in close[:3])
    if measures.is_lossy:
        views, noise = problem.chunks(min(_FRAME_PIXELS, 2**23 / len(problem.times))), _noise(problem)
        ties = _SHARP._replace(slack=_UNEXPLAINED * max(measures.blurred - KEPT_BY_BLUR * noise, 0))
        found = [
            _whole_range(view, name, best[None, view.positions], 4, ties.despite(noise, view.target[0].numel()))
            for view in views
        ]
        _, lowest, highest = torch.cat(found, 1)
        low, high = low.minimum(lowest), high.maximum(highest)
    low, high = (
        (low - _LEAST_RANGE * param.span).clamp_min(param.low),
        (high + _LEAST_RANGE * param.span).clamp_max(param.high),
    )
    determined = high - low < _DETERMINED_SHARE * (2 if measures.is_lossy else 1) * param.span
    return Estimates(close.values, low.minimum(best).tolist(), high.maximum(best).tolist(), determined.tolist())


def _noise(problem: Problem) -> float:
    return float(white_noise(problem.few_frames(problem.active, 2**18).residual()))


def _errors(view: View, name: str, values: Tensor) -> Tensor:
    return view.error({name: values}, per_frame=True)


def _nudge(problem: Problem, name: str) -> None:
    """A mask that was just read off the frames has each one's value built in, and fits far values only by chance."""
    param = problem.params[name]
    for view in problem.chunks(min(_FRAME_PIXELS, 2**22 / len(problem.times))):
        tried = view.values()[name] + _NUDGE * param.span * torch.tensor([0, -0.25, 0.25, -0.5, 0.5, -1, 1])[:, None]
        errors = torch.stack([view.error({name: row}, per_frame=True) for row in tried]).cpu()
        view.commit({name: tried.gather(0, errors.argmin(0, keepdim=True))[0]})


def final_scan(problem: Problem) -> dict[str, Estimates]:
    """`scan` as precisely as the frames allow, with what each of them says.

    Compression smears and fades small specks until erasing them is the lesser error, so a lossy clip is looked at
    again through a blur, with each frame's contrast free to fall. Through mere noise, the sharp look sees more.
    """
    if not problem.scanned:
        return {}
    measures = measure(problem, quick=True)
    noise = _noise(problem) if measures.is_lossy else 0.0
    lossy = measures.is_lossy and measures.blurred > _MORE_THAN_NOISE * KEPT_BY_BLUR * noise
    if lossy:
        views, halvings = (min(_FRAME_PIXELS, 2**23 / len(problem.times)), 2**22), 5
    else:  # each view samples the textures again for every value tried, so where no frames are stored, few are best
        views, halvings = (_FRAME_PIXELS, 2**24), 8
    return {name: _estimate(problem, name, problem.chunks(*views), halvings, lossy, noise) for name in problem.scanned}


def _estimate(
    problem: Problem, name: str, views: Iterable[View], halvings: int, lossy: bool = False, noise: float = 0.0
) -> Estimates:
    param = problem.params[name]
    found = [_scan(view, name, halvings, lossy, noise) for view in views]
    best, low, high = (torch.cat(column) for column in zip(*found))
    determined = high - low < _DETERMINED_SHARE * (2 if lossy else 1) * param.span
    # Where only one side is bounded, a little past that bound is where an artist would have put the value.
    margin = 0.05 * param.span
    best = torch.where(high - low < param.span / (_GRID - 1), (low + high) / 2, best)
    best = torch.where((low <= param.low) & (high < param.high), (high - margin).maximum(low), best)
    best = torch.where((low > param.low) & (high >= param.high), (low + margin).minimum(high), best)
    problem.values[name] = best
    problem.record(f"scan of {name}", float(problem.view(problem.spread(8), 2**17).error()))
    return Estimates(best.tolist(), low.tolist(), high.tolist(), determined.tolist())


def _scan(view: View, name: str, halvings: int, lossy: bool = False, noise: float = 0.0) -> Tensor:
    """`(3, T)`: the best values, and the lowest and highest that fit as well."""
    param, present = view.problem.params[name], view.problem.values[name]
    bounds, spacing = (param.low, param.high), param.span / (_GRID - 1)
    around = torch.stack([present.roll(1), present, present.roll(-1), (present.roll(1) + present.roll(-1)) / 2])
    count = view.target[0].numel()
    sharp = _whole_range(view, name, around[:, view.positions], halvings, _SHARP.despite(noise, count))
    if not lossy:
        return sharp

    behind = view.background()
    seen = blurred(view.target if behind is None else view.target - behind).flatten(1)

    def blurred_error(row: Tensor) -> Tensor:
        drawn = seen + blurred(view.residual({name: row})).flatten(1)
        strength = ((drawn * seen).sum(1) / drawn.square().sum(1).clamp_min(1e-12)).clamp(_FAINTEST, 1)
        return (drawn * strength[:, None] - seen).square_().mean(1)

    nearby = (sharp[0] + spacing / 4 * torch.arange(-4, 5)[:, None]).clamp(*bounds)
    again = _bisect(blurred_error, nearby, spacing / 4, 3, bounds, _BLURRED.despite(noise, count, KEPT_BY_BLUR))
    return torch.where((sharp[1] > param.low) & (sharp[2] < param.high), again, sharp)


def _whole_range(view: View, name: str, likely: Tensor, halvings: int, ties: Ties) -> Tensor:
    """`_bisect` from an even grid, and from rows of `likely` values."""
    param = view.problem.params[name]
    grid, spacing = torch.linspace(param.low, param.high, _GRID), param.span / (_GRID - 1)
    tried = torch.cat([grid[:, None].expand(-1, len(view.positions)), likely])
    known = _errors_of_all(view, name, grid).unbind() if _moves_alone(view, name) else ()
    error = functools.partial(_errors, view, name)
    return _bisect(error, tried, spacing, halvings, (param.low, param.high), ties, known)


def _moves_alone(view: View, name: str) -> bool:
    """Whether several frames differ in nothing else, so that one picture of each value serves them all."""
    problem = view.problem
    curves = problem.effect.values().keys() - problem.values.keys()
    return len(view.positions) > 2 and problem.animated == [name] and not curves and not problem.anatomy.reads_time


def _errors_of_all(view: View, name: str, values: Tensor) -> Tensor:
    """`(N, T)`: the squared differences multiplied out, from a picture of each value and from each frame."""
    first = View(view.problem, view.positions[:1], view.step // view.problem.step)
    # Taken from their mean and summed a row at a time, the terms round off far less than 8 bits do.
    mean = view.target.mean(0)
    drawn, wanted = first.render({name: values[:, None]})[:, 0].sub_(mean), view.target - mean
    weight = (mean.new_ones(()) if view.weight is None else view.weight).expand(len(wanted), 1, *view.size)
    weighted = wanted if view.weight is None else wanted * weight

    def products(some: Tensor, others: Tensor) -> Tensor:
        return (some.flatten(1, 2).transpose(0, 1) @ others.flatten(1, 2).permute(1, 2, 0)).sum(0)

    errors = -2 * products(drawn, weighted) + products(drawn.square().sum(1, keepdim=True), weight)
    return (errors + wanted.mul_(weighted).sum((1, 2, 3))) / mean.numel()


def _bisect(
    error: Callable[[Tensor], Tensor],
    tried: Tensor,
    spacing: float,
    halvings: int,
    bounds: tuple[float, float],
    ties: Ties,
    known: Sequence[Tensor] = (),
) -> Tensor:
    """From a grid of values for each frame, close in on the best one and on both ends of those that fit as well.

    The errors of its first rows may be `known`.
    """
    errors = torch.stack([*known, *map(error, tried[len(known) :])]).cpu()
    while True:
        least, best = errors.min(0)
        equal = ties.among(errors, least)
        low, high = torch.where(equal, tried, torch.inf).amin(0), torch.where(equal, tried, -torch.inf).amax(0)
        best = tried.gather(0, best[None])[0]
        if halvings == 0:
            return torch.stack([best, low, high])
        spacing, halvings = spacing / 2, halvings - 1
        more = torch.stack([best - spacing, best + spacing, low - spacing, high + spacing]).clamp(*bounds)
        tried, errors = torch.cat([tried, more]), torch.cat([errors, torch.stack([error(row) for row in more]).cpu()])
