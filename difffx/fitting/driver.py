"""The fit of any effect: guesses that apply by what it does, then solvers, then second thoughts."""

import functools
import itertools
import math
from collections.abc import Sequence

import torch

from difffx.fitting.finesse import finesse
from difffx.fitting.guesses.backdrop import refit_background
from difffx.fitting.guesses.edge import edge_starts
from difffx.fitting.guesses.searches import search_placement, search_start, search_vertices
from difffx.fitting.hypotheses import choose_filter, filter_note, reconsider
from difffx.fitting.outset import set_out, viewports
from difffx.fitting.problem import Problem
from difffx.fitting.simplify import on_whole_pixels, round_placement, showing, without_needless_widths
from difffx.fitting.solvers.least_squares import Stage, prefer, refine
from difffx.fitting.solvers.paths import follow, smooth_paths
from difffx.fitting.solvers.scan import scan
from difffx.fitting.solvers.search import explore
from difffx.fitting.unknowns import BACKGROUND, START
from difffx.fitting.verdict import EXPLAINED_ENOUGH, Measures, measure
from difffx.fitting.viewing import clearest, find_view, has_lost_the_view

# Each attempt is a search this many times the size of the first. A fit that explains the clip ends them.
_EFFORTS = (1, 4, 8)
_FIRST_POLISH = (Stage(0.01, 2, 8, enough=0.1), Stage(0.0, 2, 12, enough=0.05))
_LAST_POLISH = Stage(0.0, 2, 10, enough=0.02)
_MASK_ROUNDS, _MASK_LEAVES = 3, 0.7  # of the error: after a round that leaves more, another would gain little
_BROADER, _BROADER_LEAVES = 8, 0.6  # frames, and the share of the error: a smaller gain is lost in refining the mask


def solve(problem: Problem) -> None:
    set_out(problem)
    if missing := sorted(problem.anatomy.textures - problem.effect.given - {problem.main, *problem.recovered}):
        problem.doubts += [f"The effect reads a {missing[0]} texture, and none was given."] * problem.is_traced
    if problem.objection:
        return
    attempts = []
    for effort, rect in itertools.product(_EFFORTS, viewports(problem)):
        attempt = problem.branch()
        attempt.values |= rect
        attempts.append((_attempt(attempt, effort), attempt))
        measures, best = max(attempts, key=lambda pair: pair[0].explained)
        if _is_settled(best, measures, effort):
            break
    problem.adopt(best)
    settle(problem)


def settle(problem: Problem) -> None:
    """From values that are about right."""
    if problem.recovered or not measure(problem, among=problem.spread(8, problem.active)).at_noise_floor:
        _improve(problem)
    if not (problem.effect.mesh or problem.is_laid_out or problem.followed):
        finesse(problem, _sought(problem))
    _finish(problem)


def _is_settled(problem: Problem, measures: Measures, effort: int) -> bool:
    """Whether a larger search has nothing to add."""
    if problem.is_out_of_time or measures.is_still or (problem.is_laid_out and not _sought(problem)):
        return True
    if problem.is_laid_out and (problem.recovered or problem.doubts):
        return True
    if _sought(problem) and not problem.is_laid_out and effort == 1:
        return measures.at_noise_floor  # one ring out of five may be little of the pattern
    return measures.explained > (EXPLAINED_ENOUGH if effort == 1 else measures.needed)


def _sought(problem: Problem) -> list[str]:
    """The free values of the fragment function that all frames share."""
    names = [name for name in problem.free if name != START and problem.effect.sources[name].group != "stage"]
    return [
        name for name in names if name in problem.anatomy.read - problem.anatomy.moving and name not in problem.animated
    ]


def _attempt(problem: Problem, effort: int) -> Measures:
    start = _find_stage(problem, effort)
    if problem.is_laid_out:
        return _attempt_laid_out(problem, effort, start)
    scan(problem, halvings=3)
    if sought := _sought(problem):
        explore(problem, sought + problem.scanned, patience=min(effort, 2) + 1, afresh=effort > 1, thorough=effort > 1)
        scan(problem, halvings=3)
    _polish(problem, _open(problem) + start, _FIRST_POLISH, 2**17)
    measures = measure(problem, quick=True)
    if not problem.effect.mesh or measures.at_noise_floor:
        return measures
    # What a recording adds to the plain shader must not pass for a search that failed.
    refit_background(problem)
    choose_filter(problem)
    if measure(problem, quick=True).explained > 0:
        _polish(problem, _open(problem) + [START] * _finds_start(problem), [_LAST_POLISH], 2**18)
    return measure(problem, quick=True)


def _find_stage(problem: Problem, effort: int) -> list[str]:
    """When the clip starts, where the effect is, and how its vertices move. Returns the start, if that is open."""
    shared = [name for name in problem.free if name != START and name not in problem.animated]
    staging = [name for name in shared if problem.effect.sources[name].group == "stage"]
    moving = sorted(problem.anatomy.moving.intersection(shared).difference(staging))
    placing, failures = [] if problem.is_laid_out else staging, _EFFORTS.index(effort)
    doubts_filter = failures == (2 if problem.is_view_free else 1)
    if problem.effect.mesh and "mipmaps" not in problem.effect.given_options and doubts_filter:
        problem.set_options(mipmaps=True)  # they erase thin threads, which can mislead the searches
    # A clip that starts when it says it does is the usual case, and the cheaper one.
    start = [START] if _finds_start(problem) and (search_start(problem) or failures) else []
    if problem.effect.mesh and problem.viewing and (problem.followed or has_lost_the_view(problem, failures)):
        find_view(problem, moving)
        placing = [name for name in dict.fromkeys(placing + problem.viewing) if name not in problem.animated]
    else:
        if placing:
            search_placement(problem, placing + start, effort)
        if problem.followed:
            follow(problem, clearest(problem)[0])
    if moving and not problem.followed:
        search_vertices(problem, moving, placing + start, effort)
    return start


def _attempt_laid_out(problem: Problem, effort: int, start: list[str]) -> Measures:
    """The clip's ends have said much already, so the first attempt only lays an edge around the cut."""
    from difffx.fitting.guesses.clutter import set_clutter_aside

    assert problem.cut
    if problem.widths:
        _settle_bare_cut(problem)
    else:
        scan(problem)
    if problem.main in problem.recovered:
        refit_background(problem)
        set_clutter_aside(problem, problem.cut, only_beside=True)
    if sought := _sought(problem):
        if effort == 1:
            _lay_edge(problem, sought + problem.scanned)
        else:
            explore(problem, sought + problem.scanned, patience=3, afresh=True)
        scan(problem)
    refit_background(problem)
    if not sought and (measures := measure(problem, quick=True)).at_noise_floor:
        return measures
    _polish(problem, _open(problem) + start, _FIRST_POLISH[:1], 2**17)
    return measure(problem, quick=True)


def _lay_edge(problem: Problem, names: list[str]) -> None:
    """An edge that changes as it goes may fit a few frames and not those between, so it is tried on more as well."""
    assert problem.cut
    starts = functools.partial(edge_starts, cut=problem.cut) if problem.widths else None
    broader = problem.branch() if problem.has_rough_mask else None
    explore(problem, names, patience=0, starts=starts)
    if broader:
        explore(broader, names, patience=0, starts=starts, positions=problem.spread(_BROADER, problem.active))
        errors = [float(each.view(each.active, 2**19).error()) for each in (broader, problem)]
        if errors[0] < _BROADER_LEAVES * errors[1]:
            problem.adopt(broader)


def _settle_bare_cut(problem: Problem) -> None:
    """The cut and the placement are found without an edge, and the edge is then laid around the cut."""
    widths = {name: problem.values[name] for name in problem.widths}
    problem.values |= {name: 0 * width for name, width in widths.items()}
    problem.has_rough_mask = bool(problem.cut and problem.cut.mask in problem.recovered)
    scan(problem)
    names = [name for name in _open(problem) if name not in _sought(problem)]
    _polish(problem, names, [Stage(0.01, 3, 3, enough=0.05)], 2**18)
    problem.values |= widths


def _improve(problem: Problem) -> None:
    """What is left may be what a recording adds to the plain shader, or a setting that nobody mentioned."""
    refit_background(problem)
    if problem.is_laid_out:
        from difffx.fitting.guesses.clutter import set_clutter_aside

        assert problem.cut
        if problem.cut.mask in problem.recovered:
            _improve_mask(problem, str(problem.cut.mask))
        set_clutter_aside(problem, problem.cut)
    elif not problem.followed:
        scan(problem)
    start = [START] * _finds_start(problem)
    if measure(problem, quick=True).explained > 0:
        _polish(problem, _open(problem) + start, [Stage(0.0, 2, 3)], 2**19)
    reconsider(problem, lambda state: _open(state) + start)


def _improve_mask(problem: Problem, name: str) -> None:
    from difffx.fitting.solvers.masks import refine_mask

    after = measure(problem, quick=True)
    for _ in range(_MASK_ROUNDS):
        refine_mask(problem.few_frames(problem.active, 3 * 2**20), name, _open(problem), is_noisy=after.flickers)
        problem.has_rough_mask = False
        scan(problem)
        before, after = after, measure(problem, quick=True)
        if (
            after.explained > EXPLAINED_ENOUGH
            or after.blurred > _MASK_LEAVES * before.blurred
            or problem.is_out_of_time
        ):
            break


def _finish(problem: Problem) -> None:
    if problem.is_laid_out:
        without_needless_widths(problem)
    start = [START] * (_finds_start(problem) and bool(problem.values[START]))
    names = showing(problem, [name for name in _open(problem) if name not in problem.widths or problem.values[name]])
    found_rect = problem.is_laid_out and problem.rect in names and problem.rect not in problem.free + problem.animated
    if found_rect and on_whole_pixels(problem):
        names.remove(problem.rect)
    _polish(problem, names + start, [_LAST_POLISH], 2**19, then_scan=False)
    round_placement(problem, names)
    if problem.followed:
        follow(problem, problem.active[0])
        problem.paths = smooth_paths(problem)
    problem.notes += filter_note(problem)
    if start:
        _prefer_stated_start(problem)


def _open(problem: Problem) -> list[str]:
    """What the solvers move: the free values, and those that the fit chose by itself."""
    names = [name for name in problem.free if name != START]
    found = [name for name, param in problem.effect.declared.items() if name in problem.values and name not in names]
    found = [name for name in found if name in problem.found and problem.may_find(name)]
    if problem.is_laid_out and not problem.has_alpha and problem.picture is None and problem.may_find(BACKGROUND):
        found.append(BACKGROUND)
    return [
        name
        for name in names + found
        if not problem.params[name].choice and name in problem.anatomy.read | {BACKGROUND}
    ]


def _finds_start(problem: Problem) -> bool:
    return START in problem.free or (problem.anatomy.moves_with_time and problem.may_find(START))


def _polish(
    problem: Problem, names: Sequence[str], stages: Sequence[Stage], pixels: int, then_scan: bool = True
) -> None:
    if set(names) - set(problem.scanned):
        view = problem.telling_frames(pixels)
        for stage in stages:
            refine(view, names, stage)
        if then_scan:
            scan(problem)


def _prefer_stated_start(problem: Problem) -> None:
    """Where it costs next to nothing, or leaves no more than rounding: a stray pixel is no evidence of a late start."""
    stated = problem.branch()
    stated.values[START] = torch.zeros(())
    allowance = 0.01 if measure(stated, quick=True).is_lossy else math.inf
    prefer(problem.telling_frames(2**19), {START: stated.values[START]}, 2, allowance)
