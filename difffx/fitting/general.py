"""The fit of any effect, from nothing but its declared parameters and their ranges."""

import dataclasses
import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from difffx.compiler.shader import shader_if_any
from difffx.effects.binding import texture_roles
from difffx.effects.effect import Effect
from difffx.fitting.guesses.backdrop import guess_background, refit_background
from difffx.fitting.guesses.searches import (
    busy_frames,
    search_fragments,
    search_placement,
    search_start,
    search_vertices,
)
from difffx.fitting.problem import START, Problem, Values, View
from difffx.fitting.solvers.least_squares import Stage, prefer, refine, robust_loss
from difffx.fitting.solvers.scan import scan
from difffx.fitting.verdict import Measures, measure
from difffx.language.stages import Source

# Each attempt is a search this many times the size of the first. A fit that explains the clip ends them.
_EFFORTS = (1, 4, 8)
_EXPLAINED_ENOUGH = 0.9
_ANNEALING = (Stage(0.01, 2, 8, enough=0.1), Stage(0.0, 2, 12, enough=0.05))
_FINISH = (Stage(0.0, 2, 12, enough=0.05),)


def fit_any(problem: Problem) -> None:
    guess_background(problem)
    shader = shader_if_any(type(problem.effect))
    if (
        missing := sorted(shader.textures - problem.effect.given - {texture_roles(type(problem.effect))["main"]})
        if shader
        else []
    ):
        problem.doubts.append(f"The effect reads a {missing[0]} texture, and none was given.")
    moves = any(not isinstance(value, Tensor) for value in problem.effect.values().values()) or problem.animated
    if shader and not moves and Source("time") not in shader.reads and len(problem.times) > 1:
        scalars = ", ".join(name for name in problem.free if not problem.params[name].shape)
        problem.doubts.insert(
            0, f"Nothing in the effect changes with time: name what moves with --animate ({scalars})."
        )
    attempts = []
    for effort, rect in itertools.product(_EFFORTS, _viewports(problem)):
        attempt = problem.branch()
        attempt.values |= rect
        attempts.append((_attempt(attempt, effort), attempt))
        measures, best = max(attempts, key=lambda pair: pair[0].explained)
        if measures.explained > (_EXPLAINED_ENOUGH if effort == 1 else measures.needed):
            break
    problem.adopt(best)


def _viewports(problem: Problem) -> list[Values]:
    """A crop may cut the game's view out of a desktop, or cut a part out of the game's view."""
    (x, y, width, height), (source_height, source_width) = problem.clip.crop, problem.clip.source_size
    uncropped = torch.tensor([-x / width, -y / height, source_width / width, source_height / height])
    cropped = problem.clip.size != problem.clip.source_size
    return [{}, *([{problem.rect: uncropped}] if cropped and problem.may_find(problem.rect) else [])]


def _attempt(problem: Problem, effort: int) -> Measures:
    effect, shader = problem.effect, shader_if_any(type(problem.effect))
    read = shader.vertex.reads if shader and shader.vertex else ()
    finds_start = START in problem.free or (Source("time") in read and problem.may_find(START))
    moving = sorted(name for name in problem.free if effect.sources.get(name) in read and name not in problem.animated)
    names = [name for name in problem.free if name != START]
    placing = [name for name in names if effect.sources[name].group == "stage"]
    may_filter = effect.mesh is not None and "mipmaps" not in effect.given_options
    if may_filter and effort == _EFFORTS[1]:
        _set_mipmaps(effect, True)  # they erase thin threads, which can mislead the searches
    # A clip that starts when it says it does is the usual case, and the cheaper one.
    start = [START] if finds_start and (search_start(problem) or effort > 1) else []
    if placing:
        search_placement(problem, placing + start, effort)
    if moving:
        search_vertices(problem, moving, placing + start, effort)
    search_fragments(problem, [name for name in names if name not in moving + placing], effort)
    busy = problem.spread(8, busy_frames(problem))
    _polish(problem, names + start, problem.view(busy, 2**17), _ANNEALING)

    # What is left may be what a recording adds to the plain shader: a picture, mipmaps, or a slightly late start.
    done = measure(problem, quick=True).at_noise_floor
    if not done:
        start = [START] * finds_start
        refit_background(problem)
    view = problem.view(busy, 2**19)
    if may_filter and (not done or effect.options.mipmaps):
        _choose_filtering(view)
    if done or measure(problem, quick=True).explained > 0:
        _polish(problem, names + start, view, _FINISH)
    if start:
        _prefer_stated_start(view)
    return measure(problem, quick=True)


def _prefer_stated_start(view: View) -> None:
    """Where it costs next to nothing, or leaves no more than rounding: a stray pixel is no evidence of a late start."""
    stated = view.problem.branch()
    stated.values[START] = torch.zeros(())
    prefer(view, {START: stated.values[START]}, 2, 0.01 if measure(stated, quick=True).is_lossy else math.inf)


def _polish(problem: Problem, names: Sequence[str], view: View, stages: Sequence[Stage]) -> None:
    names = [name for name in names if not problem.params[name].choice]
    if set(names) - set(problem.animated):
        for stage in stages:
            refine(view, names, stage)
        scan(problem)


def _choose_filtering(view: View) -> None:
    effect = view.problem.effect
    _set_mipmaps(effect, False)
    plain = robust_loss(view.residual(cell=2))
    _set_mipmaps(effect, True)
    if robust_loss(view.residual(cell=2)) < 0.95 * plain:
        view.problem.notes.append("the clip was drawn with mipmaps")
    else:
        _set_mipmaps(effect, False)


def _set_mipmaps(effect: Effect, mipmaps: bool) -> None:
    effect.options = dataclasses.replace(effect.options, mipmaps=mipmaps)
