"""The verdict in plain words, and what the frames leave open."""

import itertools

import torch

from difffx.fitting.guesses.reprojection import foreground
from difffx.fitting.outcome import Estimates
from difffx.fitting.problem import BACKGROUND, START, Problem
from difffx.fitting.smoothing import pooled
from difffx.fitting.verdict import Measures, psnr

_LOOSE_SHARE = 0.05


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
    return f"The best fit {share}. {_likely_cause(problem)}"


def choices(problem: Problem) -> list[str]:
    """The values that the fit found without being asked to."""

    def shown(name: str) -> str:
        return ",".join(f"{round(number, 4):g}" for number in problem.values[name].flatten().tolist())

    found = []
    if problem.background is not None and problem.may_find(BACKGROUND):
        found.append(f"the background is {shown(BACKGROUND) if problem.picture is None else 'a picture'}")
    for name, param in problem.effect.declared.items():
        unasked = name in problem.values and name not in problem.free and name not in problem.effect.given
        of_a_recovered_texture = name.partition("_")[0] in problem.recovered
        if unasked and not of_a_recovered_texture and not problem.values[name].equal(torch.tensor(param.default)):
            found.append(f"{name} is {shown(name)}")
    if problem.values[START] and problem.may_find(START):
        found.append(f"the first frame is at {problem.clip.times[0] + problem.values[START]:.3f} s")
    return found


def undetermined(problem: Problem, estimates: dict[str, Estimates]) -> list[str]:
    open_points = []
    if "noise" in problem.recovered:
        open_points.append("The mask and the curve are known only up to a monotone remapping of both.")
    for name, found in estimates.items():
        runs = itertools.groupby(zip(found.determined, problem.clip.indices), lambda pair: pair[0])
        loose = [[index for _, index in run] for determined, run in runs if not determined]
        if loose:
            listed = ", ".join(f"{run[0]}:{run[-1] + 1}" for run in loose)
            open_points.append(f"Frames {listed} only bound {name}; the curve there is a smooth continuation.")
    for name, error in problem.uncertainty.items():
        param = problem.params[name]
        if name not in estimates and error.max() > _LOOSE_SHARE * param.span:
            open_points.append(f"Other values of {name.removeprefix('clip.')} would fit about as well.")
    return open_points


def _likely_cause(problem: Problem) -> str:
    if problem.doubts:
        return problem.doubts[0]
    if problem.effect.mesh is None:
        return "The clip probably shows another effect, or other textures."
    view = problem.view(problem.spread(8), 2**17)
    seen, drawn = (pooled(covered, 12) > 0.02 for covered in (foreground(view).float(), view.coverage()[:, 0]))
    if (seen & drawn).sum() < 0.75 * (seen | drawn).sum():
        return (
            "The effect is not where the clip has it: the camera, the pose or the times are probably wrong, "
            "or the clip shows another effect."
        )
    return (
        "The outline matches but the detail does not: the noise texture, the mesh or the camera is probably wrong, "
        "or a parameter lies outside the range searched."
    )
