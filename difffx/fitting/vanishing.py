"""The fit of a flat Burn or Dissolve, which reads the clip first and so needs neither placement nor textures."""

import torch

from difffx.effects.dissolve import Dissolve
from difffx.fitting.guesses.backdrop import refit_background
from difffx.fitting.guesses.edge import STOPS, guess_edge, guess_sweep
from difffx.fitting.guesses.footage import CELL, Footage, changing_pixels, smoothed
from difffx.fitting.guesses.layout import place_noise, place_sprite
from difffx.fitting.guesses.recovery import recover_main, recover_mask, refine_textures, still_image
from difffx.fitting.problem import BACKGROUND, START, Problem
from difffx.fitting.smoothing import pooled
from difffx.fitting.solvers.least_squares import Stage, prefer, refine, robust_loss
from difffx.fitting.solvers.scan import scan
from difffx.fitting.verdict import measure

_EDGE = (*STOPS, "stop1", "stop2", "edge_width")
# How many times worse the fit must be without each. The anti-aliasing of a hard cut can pass for a feather.
_NEEDED_GAIN = {"feather": 2.5, "edge_width": 1.5}


def fit_vanishing(problem: Problem) -> None:
    problem.report("reading the clip")
    footage = _footage(problem)
    if not footage.changing.any():
        return
    _lay_out(problem, footage)
    names = [name for name in problem.free if name != START and not problem.params[name].choice]
    if not isinstance(problem.effect, Dissolve):
        scan(problem)
        refit_background(problem)
        if set(names) <= set(problem.animated) and measure(problem, quick=True).at_noise_floor:
            return

    progress = footage.progress()
    middle = (progress > 0.03) & (progress < 0.97)
    active = middle.nonzero()[:, 0].tolist() or list(range(len(progress)))
    asked, names = names, names + _found_names(problem, names)
    if isinstance(problem.effect, Dissolve):
        _fit_edge(problem, active, names)
    refine(problem.few_frames(active, 2**18), names, Stage(0.005, 3, 4, enough=0.05))
    scan(problem)
    refit_background(problem)
    names = asked + _found_names(problem, asked)
    if "noise" in problem.recovered:
        refine_textures(problem.few_frames(active, 2**21), names)
        scan(problem)
    refine(problem.few_frames(active, 2**19), names, Stage(0.0, 2, 3))
    scan(problem)
    names = _simplify(problem, active, names)
    refine(problem.few_frames(active, 2**19), names, Stage(0.0, 2, 10, enough=0.01))
    _round_placement(problem, active, names)


def _footage(problem: Problem) -> Footage:
    frames = smoothed(problem.frames)
    weight = None if problem.weight is None else pooled(problem.weight[0, :: problem.step, :: problem.step], CELL) == 1
    return Footage.of(frames, changing_pixels(frames, weight))


def _lay_out(problem: Problem, footage: Footage) -> None:
    """Background, sprite and noise, each from the clip's end states and the order in which its pixels vanish."""
    given = problem.effect.given
    _set_background(problem, footage)
    if "main" in given:
        problem.report("placing the sprite")
        match = place_sprite(problem, footage)
        if match < 0.7 and footage.colour is None:  # it may be the later of two pictures that the texture shows
            other = problem.branch()
            _set_background(other, footage.reversed())
            if (other_match := place_sprite(other, footage.reversed())) > match:
                problem.adopt(other)
                footage.whole, footage.deepest, match = footage.deepest, footage.whole, other_match
        if match < 0.7:
            problem.doubts.append("The main texture is nowhere in the clip: it is probably the wrong texture.")
    else:
        recover_main(problem, footage)
    if "noise" not in given:
        recover_mask(problem, footage)
        return
    problem.report("placing the noise")
    place_noise(problem, footage)
    if isinstance(problem.effect, Dissolve) and problem.may_find("sweep") and not problem.values["sweep"]:
        guess_sweep(problem, footage)


def _set_background(problem: Problem, footage: Footage) -> None:
    if problem.has_alpha or not problem.may_find(BACKGROUND):
        return
    if footage.colour is None:
        problem.picture = still_image(problem, footage, footage.deepest)
    else:
        problem.values[BACKGROUND] = footage.colour


def _fit_edge(problem: Problem, active: list[int], names: list[str]) -> None:
    """The cut and the placement are found without an edge, and the edge is then laid around the cut."""
    width = problem.values["edge_width"]
    problem.propose({"edge_width": 0 * width})
    scan(problem)
    view = problem.few_frames(active, 2**18)
    refine(view, [name for name in names if name not in (*_EDGE, "feather")], Stage(0.01, 3, 3, enough=0.05))
    scan(problem)
    problem.values["edge_width"] = width
    problem.report("search for the edge")
    guess_edge(problem.few_frames(active, 2**19))


def _found_names(problem: Problem, known: list[str]) -> list[str]:
    """What the fit chose by itself and may now refine."""
    values, names = problem.values, []
    if "main" not in problem.recovered:
        names += ["rect"] if (values["tiling"].abs() == 1).all() else ["rect", "tiling", "offset"]
    if "noise" not in problem.recovered:
        names += [name for name in ("noise_tiling", "noise_offset") if name in values]
    if values.get("sweep", 0):
        names += ["sweep", "sweep_center" if values["radial"] else "sweep_angle"]
    if not problem.has_alpha and problem.picture is None:
        names.append(BACKGROUND)
    return [name for name in names if name not in known and problem.may_find(name)]


def _without(problem: Problem, active: list[int], name: str, others: list[str]) -> bool:
    """Set a width to 0 if the clip is explained nearly as well without it, so that a hard edge stays hard."""
    if problem.values[name] > 0:
        plain = problem.branch()
        if name == "feather" and "edge_width" in others:
            plain.values["edge_width"] = (plain.values["edge_width"] - plain.values[name] / 2).clamp_min(0)
        plain.values[name] = torch.zeros(())
        scan(plain)
        present, simpler = (
            float(robust_loss(state.few_frames(active, 2**20).residual(cell=4))) for state in (problem, plain)
        )
        if simpler > _NEEDED_GAIN[name] * present + 1e-7:
            return False
        problem.adopt(plain)
    return True


def _simplify(problem: Problem, active: list[int], names: list[str]) -> list[str]:
    """Take the plainest values that fit about as well, and return the names that are still open."""
    for width, unused in (("feather", ("feather",)), ("edge_width", _EDGE)):
        if width in names and _without(problem, active, width, names):
            names = [name for name in names if name not in unused]
    if "rect" in names and "rect" not in problem.free:
        pixels = torch.tensor(problem.clip.size[::-1] * 2)
        whole_pixels = {"rect": (problem.values["rect"] * pixels).round() / pixels}
        if prefer(problem.few_frames(active, 2**19), whole_pixels, 4, 0.1):
            names = [name for name in names if name != "rect"]
    problem.uncertainty = {name: error for name, error in problem.uncertainty.items() if name in names}
    return names


def _round_placement(problem: Problem, active: list[int], names: list[str]) -> None:
    """Artists type round numbers."""
    view = problem.few_frames(active, 2**19)
    for name in problem.placing_textures:
        if name in names and name not in problem.free:
            prefer(view, {name: (problem.values[name] * 20).round() / 20}, 2, 0.01)
