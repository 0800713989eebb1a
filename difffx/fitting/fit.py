"""`fit`: from an effect and a clip to an outcome."""

import copy
import dataclasses
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from difffx.core.curve import Curve
from difffx.core.keys import reduce_keys
from difffx.effects.effect import MESH_PLACEMENT, Effect
from difffx.effects.parameters import Param
from difffx.errors import InputError
from difffx.fitting.clip import Clip, Frames
from difffx.fitting.descent import Loss, MakeOptimizer, descend
from difffx.fitting.diagnosis import cause, undetermined
from difffx.fitting.framing import find_effect
from difffx.fitting.general import fit_any
from difffx.fitting.outcome import Estimates, Outcome
from difffx.fitting.problem import CLIP_PARAMS, Problem
from difffx.fitting.scan import scan
from difffx.fitting.vanishing import fit_vanishing, vanishes
from difffx.fitting.verdict import measure, psnr

GROUPS = {"camera": ("camera_position", "camera_rotation", "fov"), "pose": ("position", "rotation", "scale")}

_KEY_TOLERANCE = 4e-4  # of a parameter's range


@torch.no_grad()
def fit(
    effect: Effect,
    clip: Clip,
    *,
    loss: Loss | None = None,
    optimizer: MakeOptimizer | None = None,
    steps: int = 150,
    free: Iterable[str] = (),
    fix: Mapping[str, Any] = {},
    animate: Iterable[str] = (),
    ranges: Mapping[str, tuple[float, float]] = {},
    frames: Frames | None = None,
    crop: Sequence[int] | None = None,
    ignore: Tensor | None = None,
    seed: int = 0,
    progress: Callable[[str], None] | None = None,
) -> Outcome:
    """Fit a copy of `effect` to `clip`. Its free parameters need no starting values.

    loss: `loss(frames, reference)`, minimised by gradient descent from where the built-in fit ends.
    optimizer, steps: for that descent, which also trains free textures and vertices; by default Adam.
    free, fix: further parameters to fit, and values to hold. Besides the effect's own, there are "start", a shift
        of the clip's times, and "background"; `free` also takes "camera" and "pose".
    animate: scalars to fit as curves. ranges: other ranges to search than the declared ones.
    frames, crop: the part of the clip to fit. Burn and Dissolve find them where they are not given.
    ignore: an image of the clip's size, bright on the pixels to leave out.
    progress: called with the name of the present stage, at each of its steps.
    """
    began = time.perf_counter()
    effect, fixed = copy.deepcopy(effect).float(), dict(fix)
    of_clip = {name: fixed.pop(name) for name in CLIP_PARAMS if name in fixed}
    free = _prepare(effect, [*free], fixed, [*animate], of_clip)
    report, notes = progress or (lambda stage: None), []
    weight = _weight(ignore, clip)
    whole_clip = clip
    if vanishes(effect):
        report("looking for the effect")
        if crop is None and "rect" in effect.given:  # it is a share of the crop, which must then stay as it is
            crop = (0, 0, *clip.size[::-1])
        # A given sprite often fills the frame with its transparent margins, and a crop would only displace it.
        frames, crop, notes = find_effect(clip, frames, crop, weight, 0.35 if "main" in effect.given else 0.85)
    clip = clip.select(frames, crop)
    weight = None if weight is None else _cropped(weight, whole_clip, clip)
    problem = Problem(effect, clip, _params(effect, ranges), free, torch.Generator().manual_seed(seed), report, weight)
    problem.notes += notes
    _hold(problem, of_clip, whole_clip)

    (fit_vanishing if vanishes(effect) else fit_any)(problem)
    effect = problem.effect
    lossy = bool(problem.animated) and measure(problem, quick=True).is_lossy
    estimates = {name: scan(problem, name, 5 if lossy else 8, lossy=lossy) for name in problem.animated}
    trained = {
        t: 0.002 if "mesh" in name else 0.03 for name, t in effect.named_parameters(recurse=False) if name not in free
    }
    if loss or optimizer or trained:
        view = problem.view(range(len(clip)), 2**22)
        descend(view, [n for n in free if n in problem.values], trained, loss=loss, optimizer=optimizer, steps=steps)
        estimates = {name: _recentred(found, problem.values[name]) for name, found in estimates.items()}
    outcome = _conclude(problem, estimates)
    outcome.metrics["seconds"] = time.perf_counter() - began
    return outcome


def _prepare(
    effect: Effect, free: list[str], fixed: dict[str, Any], animate: list[str], of_clip: dict[str, Any]
) -> list[str]:
    """Free and fix what was asked, and name the values that are then free."""
    free = [name for asked in free for name in GROUPS.get(asked, (asked,))] + animate
    if both := {*fixed, *of_clip} & set(free):
        raise InputError(f"{both.pop()} cannot be both free and fixed")
    if effect.mesh is None and (placed := set(free) & set(MESH_PLACEMENT)):
        raise InputError(f"{placed.pop()} cannot be fitted: without a mesh the effect is drawn flat, at `rect`")
    effect.fix(**fixed).free(*(name for name in free if name not in CLIP_PARAMS))
    effect.given.update(of_clip)
    for name in animate:
        if name not in effect.declared or effect.declared[name].shape:
            raise InputError(f"{name} cannot be animated: only a scalar parameter can")
        if not isinstance(getattr(effect, name), Curve):
            effect.set(**{name: Curve([0.0], getattr(effect, name).view(1))})
    for name, value in [*effect.values().items(), ("main", effect.main), ("noise", effect.noise)]:
        dimensions = len(effect.declared[name].shape) if name in effect.declared else 3
        if (value.values.ndim - 1 if isinstance(value, Curve) else value.ndim) > dimensions:
            raise InputError(f"{name} is a batch, and a fit takes a single effect")
    return [name for name in effect.values() if effect.is_free(name)] + ["start"] * ("start" in free)


def _params(effect: Effect, ranges: Mapping[str, tuple[float, float]]) -> dict[str, Param]:
    params = effect.declared | CLIP_PARAMS
    for name, (low, high) in ranges.items():
        if name not in params or not low < high:
            raise InputError(f"the range {low:g} to {high:g} for {name}: it needs a parameter, and low < high")
        params[name] = dataclasses.replace(params[name], low=low, high=high, periodic=False)
    return params


def _weight(ignore: Tensor | None, clip: Clip) -> Tensor | None:
    if ignore is None:
        return None
    if ignore.ndim not in (2, 3) or ignore.shape[-2:] != clip.size:
        raise InputError(
            f"ignore must have the clip's size, (..., {clip.size[0]}, {clip.size[1]}), not {tuple(ignore.shape)}"
        )
    image = ignore.float().cpu().reshape(-1, *clip.size)
    # A mask painted on a transparent layer is where the paint is, whatever its colour.
    marked = image[3] if len(image) == 4 and image[3].min() < 0.5 else image[:3].amax(0)
    if (marked >= 0.5).all():
        raise InputError("ignore marks every pixel; it should be bright only on those to leave out")
    return (marked < 0.5).float()[None]


def _cropped(image: Tensor, whole_clip: Clip, clip: Clip) -> Tensor:
    x, y = (clip.crop[axis] - whole_clip.crop[axis] for axis in (0, 1))
    return image[:, y : y + clip.size[0], x : x + clip.size[1]]


def _hold(problem: Problem, of_clip: dict[str, Any], whole_clip: Clip) -> None:
    for name, value in of_clip.items():
        value = torch.as_tensor(value, dtype=torch.float32).cpu()
        if name == "background" and value.shape == (3, *whole_clip.size):
            problem.picture = _cropped(value, whole_clip, problem.clip)
        elif name == "background" and (value.shape != (3,) or value.min() < 0 or value.max() > 1):
            raise InputError("background must be three numbers from 0 to 1, or a picture of the clip's size")
        elif value.shape == CLIP_PARAMS[name].shape:
            problem.values[name] = value
        else:
            raise InputError(f"{name} must have shape {CLIP_PARAMS[name].shape}, not {tuple(value.shape)}")


def _background_note(problem: Problem) -> list[str]:
    if problem.background is None or not problem.may_find("background"):
        return []
    colour = ",".join(f"{channel:.3g}" for channel in problem.values["background"].tolist())
    return [f"the background is {'a picture' if problem.picture is not None else colour}"]


def _recentred(estimates: Estimates, values: Tensor) -> Estimates:
    shift = (values.numpy() - estimates.values) * estimates.determined
    return Estimates(*((shift + column).tolist() for column in estimates[:3]), estimates.determined)


def _conclude(problem: Problem, estimates: dict[str, Estimates]) -> Outcome:
    """Put the values into the effect, as keys where they are animated, and judge what it then draws."""
    effect, values = problem.effect, problem.values
    times = [time + float(values["start"]) for time in problem.clip.times]
    fitted: dict[str, Any] = {name: value for name, value in values.items() if name in effect.declared}
    scalars = {
        name: float(fitted[name])
        for name in problem.free
        if name in fitted and name not in estimates and not fitted[name].ndim
    }
    for name, value in scalars.items():
        param = problem.params[name]
        scalars[name] = param.high - (param.high - value) % param.span if param.periodic else value
    fitted |= effect.canonical(scalars)
    problem.notes += _background_note(problem)
    for name, found in estimates.items():
        tolerance = _KEY_TOLERANCE * problem.params[name].span
        monotone = getattr(getattr(effect, name), "monotone", None)
        fitted[name] = reduce_keys(times, found.values, tolerance, low=found.low, high=found.high, monotone=monotone)
        values[name] = fitted[name](times)
    measures = measure(problem)
    reason = cause(problem, measures)
    given = set(effect.given)
    effect.set(**fitted).given = given
    if values["start"] and problem.may_find("start"):
        problem.notes.append(f"the first frame is at {times[0]:.3f} s")
    uncertainty = {name: error.tolist() for name, error in problem.uncertainty.items() if name not in estimates}
    return Outcome(
        effect=effect,
        frames=list(problem.clip.indices),
        times=times,
        crop=problem.clip.crop,
        background=problem.background,
        verdict="poor" if problem.objection else measures.verdict,
        cause=reason,
        metrics=measures.metrics(),
        frame_psnr=[psnr(error) for error in measures.errors],
        estimates=estimates,
        uncertainty=uncertainty,
        notes=problem.notes,
        undetermined=undetermined(problem, estimates),
        history=problem.history,
        stopped=problem.stopped,
        clip=problem.clip,
    )
