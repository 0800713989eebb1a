"""The verdict in plain words, and what the frames leave open."""

import itertools

import torch

from difffx.fitting.guesses.viewpoint import overlap
from difffx.fitting.outcome import Estimates
from difffx.fitting.problem import Problem
from difffx.fitting.unknowns import BACKGROUND, START, Values
from difffx.fitting.verdict import Measures, psnr

_LOOSE_SHARE = 0.05  # of a range
_FAR_FROM_NOISE = 30  # times the noise floor
# This share of a range is finer than any search, so it must change the frames by less than this share of their error.
_LEAST_CHANGE, _SCRAMBLED = 1e-5, 0.25
_SAME_PLACE = 0.75  # the overlap of two outlines


def cause(problem: Problem, measures: Measures) -> str:
    share = f"explains {max(measures.explained, 0):.1%} of the pattern that changes in the clip"
    if measures.is_still:
        return "Nothing happens in these frames. Check the frames and the crop."
    if problem.objection:
        return problem.objection
    if measures.verdict == "good":
        return "The fit matches the clip down to the clip's own noise."
    if measures.verdict == "approximate":
        gap = psnr(measures.floor) - psnr(measures.blurred)
        return f"The fit follows the effect and {share}, but stays {gap:.0f} dB short of the clip's noise floor."
    if measures.is_drowned:
        return f"The best fit {share}. The clip's own noise hides too much of that pattern."
    return f"The best fit {share}. {_likely_cause(problem)}"


def choices(problem: Problem) -> list[str]:
    """The values that the fit found without being asked to."""
    found = []
    if problem.clutter is not None:
        share = problem.clutter.count_nonzero() / problem.clutter.numel()
        found.append(
            f"{100 * share:.2g}% of the pixels change by themselves, as a cursor does, and are left out of the score"
        )
    shows = problem.view(problem.spread(8), 2**14).coverage().min() < 0.99
    if problem.background is not None and problem.may_find(BACKGROUND) and shows:
        found.append(
            f"the background is {_shown(problem.values[BACKGROUND]) if problem.picture is None else 'a picture'}"
        )
    for name, param in problem.effect.declared.items():
        unasked = name in problem.values and name not in problem.free and name not in problem.effect.given
        of_a_recovered_texture = any(name in problem.placing(texture) for texture in problem.recovered)
        if unasked and not of_a_recovered_texture and not problem.values[name].equal(torch.tensor(param.default)):
            found.append(f"{name} is {_shown(problem.values[name])}")
    if problem.values[START] and problem.may_find(START):
        found.append(f"the first frame is at {problem.clip.times[0] + problem.values[START]:.3f} s")
    return found


def undetermined(problem: Problem, estimates: dict[str, Estimates], rivals: list[Values]) -> list[str]:
    open_points = []
    if problem.cut and problem.cut.mask in problem.recovered:
        open_points.append("The mask and the curve are known only up to a monotone remapping of both.")
    for name, found in estimates.items():
        runs = itertools.groupby(zip(found.determined, problem.clip.indices), lambda pair: pair[0])
        loose = [[index for _, index in run] for determined, run in runs if not determined]
        if loose:
            listed = ", ".join(f"{run[0]}:{run[-1] + 1}" for run in loose)
            open_points.append(f"Frames {listed} only bound {name}; the curve there is a smooth continuation.")
    for name, error in problem.uncertainty.items():
        param = problem.params[name]
        if name not in problem.animated and error.max() > _LOOSE_SHARE * param.span:
            open_points.append(f"Other values of {name.removeprefix('clip.')} would fit about as well.")
    for name in problem.free:
        if name != START and name not in problem.anatomy.colours and problem.is_on_a_bound(name):
            param = problem.params[name]
            open_points.append(
                f"{name} is at an end of its range, {param.low:g} to {param.high:g}, and may lie beyond."
            )
    for rival in rivals:
        listed = " and ".join(f"{name} is {_shown(value)}" for name, value in rival.items())
        open_points.append(f"A rival fits about as well, in which {listed}.")
    if problem.is_out_of_time:
        open_points.append("The budget ran out, and a longer search might find better values.")
    return open_points


def _shown(value: torch.Tensor) -> str:
    return ",".join(f"{round(number, 4) + 0:g}" for number in value.flatten().tolist())


def objection(problem: Problem, measures: Measures) -> str:
    """The outline of a mesh explains much by itself, so a fit that has not found how it moves can look close."""
    if measures.blurred < _FAR_FROM_NOISE * measures.floor or measures.at_noise_floor or measures.verdict == "poor":
        return ""
    for name in problem.free:
        param, error = problem.params[name], problem.uncertainty.get(name, torch.zeros(()))
        if name in problem.anatomy.moving and (error.max() > _LOOSE_SHARE * param.span or problem.is_on_a_bound(name)):
            return (
                f"Much more is left than the clip's noise, and no {name} from {param.low:g} to {param.high:g} stands "
                "out as right: it may lie outside the range searched. Widen that with --range."
            )
    return ""


def _hashed(problem: Problem) -> str | None:
    view = problem.view(problem.spread(6), 2**16)
    values, here, left = view.values(), view.render(), view.error()
    for name in (name for name in problem.free if name in problem.effect.own_params):
        nudged = view.render({name: values[name] + _LEAST_CHANGE * problem.params[name].span})
        if not problem.params[name].choice and (nudged - here).square().mean() > _SCRAMBLED * left:
            return name
    return None


def _likely_cause(problem: Problem) -> str:
    """Only what a test has shown."""
    if problem.doubts:
        return problem.doubts[0]
    tried = f" These did not help: {', '.join(problem.ruled_out)}." if problem.ruled_out else ""
    if hashed := _hashed(problem):
        return f"The least change of {hashed} draws another picture, as a hash's seed does, so no search can find it."
    if problem.is_out_of_time:
        return "The budget ran out before the search had ended."
    if problem.effect.mesh is not None:
        if (shared := overlap(problem, *problem.spread(8))) < _SAME_PLACE:
            advice = "Check the camera, the pose and the times."
            return f"The effect is not where the clip has it: they overlap by {shared:.0%}. {advice}"
        return f"The outline matches but the detail does not.{tried} Check the textures and the mesh."
    return f"No cause was found.{tried} The clip may show another effect."
