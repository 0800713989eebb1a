"""Second thoughts, where more is left than the clip's noise: each is tried on an excerpt, and kept if it pays."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from torch import Tensor

from difffx.fitting.guesses.searches import search_through_time, search_vertices
from difffx.fitting.problem import Problem
from difffx.fitting.solvers.least_squares import Stage, excerpt_loss, prefer, refine
from difffx.fitting.solvers.paths import follow
from difffx.fitting.solvers.scan import scan
from difffx.fitting.solvers.search import explore
from difffx.fitting.verdict import measure
from difffx.scene.colour import linear_to_srgb, srgb_to_linear

Change = Callable[[Problem], None]

_FRAMES, _PIXELS = 6, 2**15
_ROUNDS = 4
_WIDENING = 4  # times a range's length
# The most of the loss that each may leave. One with more freedom can also fit what a codec did, so it must do better.
_FOR_A_FILTER, _FOR_A_SETTING, _FOR_MORE_UNKNOWNS = 0.95, 0.8, 0.6
_NEAR, _NEAR_IF_LOSSY = 0.995, 0.98  # of the pattern: with more explained, a long search has nothing to find
_DECISIVE = 0.1  # of the loss: after such a gain, the rest are not tried
_NOTHING_LEFT = 4e-6  # a few times what rounding to 8 bits leaves
_FILTERS: dict[str, dict[str, Any]] = {
    "": {"mipmaps": False, "filter": None},
    "with mipmaps": {"mipmaps": True, "filter": None},
    "with the nearest mip level": {"mipmaps": True, "filter": "bilinear"},
    "with point filtering": {"mipmaps": False, "filter": "point"},
}
_TRANSFERS: dict[str, Callable[[Tensor], Tensor]] = {
    "decoded from sRGB": srgb_to_linear,
    "encoded to sRGB": linear_to_srgb,
}


class Hypothesis(NamedTuple):
    """`assume` changes a problem. `topic` names it if it is ruled out."""

    topic: str
    allowance: float
    assume: Change
    keeps_values: bool = False  # so that it must gain something even before they are refined
    on_adoption: Change = scan


def reconsider(problem: Problem, open_names: Callable[[Problem], list[str]]) -> None:
    """`open_names` gives what the solvers may move."""

    def settled(excerpt: Problem) -> float:
        excerpt.is_large = excerpt.effect.mesh is not None and problem.is_large
        scan(excerpt, halvings=4)
        if set(names := open_names(excerpt)) - set(excerpt.scanned):
            for cell in (6, 2) if excerpt.followed else (2,):
                refine(excerpt.view(excerpt.active), names, Stage(0.0, cell, 3, enough=0.1))
        return excerpt_loss(excerpt)

    adopted: list[str] = []
    while len(adopted) < _ROUNDS:
        if (measures := measure(problem, among=problem.spread(8, problem.active))).at_noise_floor:
            break
        is_near = measures.explained > (_NEAR_IF_LOSSY if measures.flickers else _NEAR)
        hypotheses = [*_settings(problem), *(() if is_near else _searches(problem))]
        before, trials = excerpt_loss(_excerpt(problem)), list[tuple[float, Hypothesis, Problem]]()
        present = settled(_excerpt(problem))
        for hypothesis in hypotheses if present > _NOTHING_LEFT else ():
            if problem.is_out_of_time or any(loss < _DECISIVE * present for loss, *_ in trials):
                break
            if hypothesis.topic not in adopted:
                problem.report(f"trying {hypothesis.topic}")
                hypothesis.assume(trial := problem.branch())
                excerpt = _excerpt(trial)
                loss = math.inf if hypothesis.keeps_values and excerpt_loss(excerpt) > before else settled(excerpt)
                trial.values |= {name: x for name, x in excerpt.values.items() if name not in trial.animated}
                trials.append((loss / hypothesis.allowance, hypothesis, trial))
        problem.ruled_out = list(dict.fromkeys(hypothesis.topic for _, hypothesis, _ in trials))
        if not trials or min(loss for loss, *_ in trials) >= present:
            break
        _, best, trial = min(trials, key=lambda entry: entry[0])
        problem.adopt(trial)
        best.on_adoption(problem)
        adopted, problem.ruled_out = [*adopted, best.topic], []


def choose_filter(problem: Problem) -> None:
    """With the values as they are."""
    tried = [(excerpt_loss(_excerpt(problem)), problem.effect.options)]
    for hypothesis in _filters(problem):
        hypothesis.assume(trial := _excerpt(problem))
        tried.append((excerpt_loss(trial) / hypothesis.allowance, trial.effect.options))
    problem.effect.options = min(tried, key=lambda pair: pair[0])[1]


def filter_note(problem: Problem) -> list[str]:
    """How the textures were filtered, if the fit chose that."""
    effect = problem.effect
    return [
        f"the clip was drawn {how}"
        for how, options in _FILTERS.items()
        if all(getattr(effect.options, name) == value for name, value in options.items())
        and any(value and name not in effect.given_options for name, value in options.items())
    ]


def _excerpt(problem: Problem) -> Problem:
    return problem.excerpt(problem.spread(_FRAMES, problem.active), _PIXELS * (2 if problem.effect.mesh else 1))


def _given_textures(problem: Problem) -> list[str]:
    return sorted(problem.anatomy.textures.intersection(problem.effect.given).difference(problem.recovered))


def _filters(problem: Problem) -> Iterator[Hypothesis]:
    effect = problem.effect
    for options in _FILTERS.values() if _given_textures(problem) else ():
        changes = {name: value for name, value in options.items() if getattr(effect.options, name) != value}
        if changes and effect.given_options.isdisjoint(changes):
            allowance = _FOR_A_FILTER if effect.mesh else _FOR_A_SETTING
            yield Hypothesis("another filter", allowance, functools.partial(Problem.set_options, **changes), True)


def _settings(problem: Problem) -> Iterator[Hypothesis]:
    effect, cut, given = problem.effect, problem.cut, _given_textures(problem)
    yield from _filters(problem)
    if "linear" not in effect.given_options and not effect.options.linear and given and not problem.recovered:
        yield Hypothesis("linear colour", _FOR_A_SETTING, _assume_linear, not problem.scanned)
    for how in _TRANSFERS if cut and cut.mask in given else ():
        yield Hypothesis("another transfer curve", _FOR_MORE_UNKNOWNS, functools.partial(_transfer, how=how))
    if effect.mesh is None:
        yield from _other_constants(problem)


def _other_constants(problem: Problem) -> Iterator[Hypothesis]:
    if _constants(problem) and not problem.recovered:
        yield Hypothesis("other constants", _FOR_MORE_UNKNOWNS, _search_constants, on_adoption=_keep_needed)


def _searches(problem: Problem) -> Iterator[Hypothesis]:
    """Those that take seconds."""
    given = _given_textures(problem)
    if problem.effect.mesh:
        yield from _other_constants(problem)
    for texture in given if not (problem.is_laid_out or problem.followed or problem.anatomy.moving) else ():
        if all(name in problem.anatomy.read and problem.may_find(name) for name in problem.placing(texture)):
            yield Hypothesis(
                f"another tiling of {texture}", _FOR_MORE_UNKNOWNS, functools.partial(_place, texture=texture)
            )
    if _cramped(problem):
        yield Hypothesis("wider ranges", _FOR_MORE_UNKNOWNS, _search_wider)
    if problem.viewing and given and not problem.followed and len(problem.times) > 2:
        yield Hypothesis("motion", _FOR_MORE_UNKNOWNS**2, _set_going, on_adoption=_follow)


def _assume_linear(problem: Problem) -> None:
    problem.set_options(linear=True)
    problem.notes.append("the clip was drawn in linear colour")


def _transfer(problem: Problem, how: str) -> None:
    assert problem.cut and problem.cut.mask
    mask = problem.cut.mask
    problem.effect.set(**{mask: _TRANSFERS[how](problem.effect.textures()[mask])})
    problem.notes.append(f"the {mask} texture fits only when it is {how}, and is stored so")


def _constants(problem: Problem) -> list[str]:
    own = [name for name in problem.effect.own_params if name in problem.anatomy.read and name in problem.values]
    return [name for name in own if name not in problem.free and problem.may_find(name)]


def _search_constants(problem: Problem) -> None:
    """Those of a vertex function are only refined: far from their values, nothing else would have been found."""
    if names := [name for name in _constants(problem) if name not in problem.anatomy.moving]:
        explore(problem, names + problem.scanned, patience=0)
    problem.found |= {*_constants(problem)}


def _keep_needed(problem: Problem) -> None:
    scan(problem)
    view, names = problem.telling_frames(2**17), _constants(problem)
    refine(view, [name for name in names if not problem.params[name].choice] + problem.scanned, Stage(0.0, 2, 6))
    problem.found -= {name for name in names if prefer(view, {name: problem.starting_value(name)}, 2, 0.1)}


def _place(problem: Problem, texture: str) -> None:
    from difffx.fitting.guesses.placement import place_texture  # it needs SciPy

    place_texture(problem, texture)


def _cramped(problem: Problem) -> list[str]:
    """Values on a bound. A wave in the vertices that is too fast for its range looks like none, so those are too."""
    own = [name for name in dict.fromkeys([*problem.free, *sorted(problem.found)]) if name in problem.effect.own_params]
    ours = [n for n in own if n not in problem.bounded and not (problem.params[n].periodic or problem.params[n].choice)]
    return [name for name in ours if name in problem.anatomy.moving or problem.is_on_a_bound(name)]


def _search_wider(problem: Problem) -> None:
    names = _cramped(problem)
    for name in names:
        param = problem.params[name]
        low = param.low and param.low - (_WIDENING - 1) / 2 * param.span  # a range from 0 is that of a size
        problem.params = problem.params | {name: dataclasses.replace(param, low=low, high=low + _WIDENING * param.span)}
    problem.notes.append(f"the range of {' and '.join(names)} had to be widened")
    if moving := [name for name in problem.free if name in problem.anatomy.moving and name not in problem.animated]:
        tried = [problem.branch(), problem.branch()]
        search_vertices(tried[0], moving, [], 1)
        search_through_time(tried[1], moving)
        problem.values = min(tried, key=lambda trial: excerpt_loss(_excerpt(trial))).values
    if others := [name for name in names if name not in moving]:
        explore(problem, others + problem.scanned, patience=1)


def _set_going(problem: Problem) -> None:
    problem.set_free(*problem.viewing)
    problem.notes.append(f"the {'view' if problem.effect.mesh else 'sprite'} is followed as it moves")


def _follow(problem: Problem) -> None:
    errors = problem.view(problem.active, 2**18).error(per_frame=True)
    problem.is_laid_out, problem.clutter = False, None
    follow(problem, problem.active[int(errors[: max(len(errors) // 2, 1)].argmin())])
