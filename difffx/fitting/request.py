"""The arguments of a fit, checked and put into its own terms."""

import copy
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from difffx.effects.binding import is_texture, known_name
from difffx.effects.effect import Effect
from difffx.errors import InputError
from difffx.fitting.unknowns import BACKGROUND, CLIP_PARAMS, START, Values
from difffx.language.curve import Curve
from difffx.language.declarations import Param
from difffx.language.tensors import as_tensor, moved_together
from difffx.media.clip import Clip
from difffx.scene.stage import CAMERA, POSE


def expanded(kind: type[Effect], names: Iterable[str], pose: Sequence[str] = POSE) -> list[str]:
    """As a fit knows them. Unless the effect has its own, "start" and "background" are the clip's, and "camera" and
    "pose" stand for their parts.
    """
    meanings = {"camera": kind.stage_names(*CAMERA), "pose": kind.stage_names(*pose)}
    meanings |= {"start": [START], "background": [BACKGROUND], START: [START], BACKGROUND: [BACKGROUND]}
    return [
        name
        for asked in ([names] if isinstance(names, str) else names)
        for name in (
            [asked]
            if asked in kind.declared or is_texture(kind, asked)
            else meanings.get(asked) or [known_name(kind, asked)]
        )
    ]


def by_known_names(kind: type[Effect], entries: Mapping[str, Any]) -> dict[str, Any]:
    return {name: entry for asked, entry in entries.items() for name in expanded(kind, [asked])}


def prepared(
    effect: Effect, free: Iterable[str], fix: Mapping[str, Any], animate: Iterable[str]
) -> tuple[Effect, list[str]]:
    """A copy of the effect that shares its fixed tensors, freed and fixed as asked, and the names to search for."""
    pose = POSE if effect.mesh else ("rect", "rotation")
    animate = expanded(type(effect), animate, pose)
    free = expanded(type(effect), free, pose) + animate
    if both := fix.keys() & free:
        raise InputError(f"{both.pop()} cannot be both free and fixed")
    if effect.mesh is None and (placed := set(free) & set(effect.stage_names("position", "scale", *CAMERA))):
        raise InputError(f"{placed.pop()} cannot be fitted: without a mesh the effect is drawn flat, at `rect`")
    fixed = {name: value for name, value in fix.items() if name not in CLIP_PARAMS}
    shared = {id(tensor): tensor.detach() for tensor in effect.buffers()}
    effect, fixed = copy.deepcopy((effect, fixed), shared)
    effect.fix(**fixed).free(*(name for name in free if name not in CLIP_PARAMS)).float()
    effect.given.update(fix)
    for name in animate:
        if name not in effect.declared:
            raise InputError(f"{name} cannot be animated: only a parameter can")
        if isinstance(value := effect.values()[name], Tensor) and value.shape == effect.declared[name].shape:
            effect.set(**{name: Curve([0.0], value.detach()[..., None])})
    scene = effect.scene(0.0)
    tensors = [(name, scene.value(source), 1) for name, source in effect.sources.items()]
    tensors += [(name, image, 3) for name, image in effect.textures().items()]
    extremes = moved_together([torch.stack(tensor.aminmax()) for _, tensor, _ in tensors], torch.device("cpu"))
    for (name, tensor, dimensions), ends in zip(tensors, extremes):
        if tensor.ndim > dimensions:
            raise InputError(f"{name} is a batch, and a fit takes a single effect")
        if not ends.isfinite().all():
            raise InputError(f"{name} must be finite")
    searched = [
        name
        for name in effect.values()
        if effect.is_free(name) and (name in animate or name not in vector_curves(effect))
    ]
    return effect, searched + [START] * (START in free)


def vector_curves(effect: Effect) -> dict[str, Any]:
    """Unless they are to be animated afresh, their keys are not searched for, but trained from where they are."""
    return {name: x for name, x in effect.values().items() if effect.declared[name].shape and not isinstance(x, Tensor)}


def searched_ranges(effect: Effect, ranges: Mapping[str, tuple[float, float]]) -> dict[str, Param]:
    params = effect.declared | CLIP_PARAMS
    for name, (low, high) in by_known_names(type(effect), ranges).items():
        if name not in params or not low < high:
            raise InputError(f"the range {low:g} to {high:g} for {name}: it needs a parameter, and low < high")
        params[name] = dataclasses.replace(params[name], low=low, high=high, periodic=False)
    return params


def weight_of(ignore: Tensor | None, clip: Clip) -> Tensor | None:
    """`(1, H, W)`: 0 on the pixels to ignore, and 1 elsewhere."""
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


def held_values(fix: Mapping[str, Any], clip: Clip) -> tuple[Values, Tensor | None]:
    """The fixed values that belong to the clip and not to the effect, and a background picture if one was given."""
    held = {name: as_tensor(fix[name], torch.float32, "cpu").detach() for name in CLIP_PARAMS if name in fix}
    if held.get(START, torch.zeros(())).ndim:
        raise InputError("start must be one number")
    background = held.get(BACKGROUND, torch.zeros(3))
    if background.shape not in ((3,), (3, *clip.size)) or background.min() < 0 or background.max() > 1:
        raise InputError("background must be three numbers from 0 to 1, or a picture of the clip's size")
    return held, held.pop(BACKGROUND) if background.ndim == 3 else None


def cropped(image: Tensor | None, clip: Clip, part: Clip) -> Tensor | None:
    """An image of the clip's size, cut to a selection from that clip."""
    x, y = (part.crop[axis] - clip.crop[axis] for axis in (0, 1))
    return None if image is None else image[:, y : y + part.size[0], x : x + part.size[1]]
