"""The arguments of a fit, checked and put into its own terms."""

import copy
import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from difffx.core.curve import Curve
from difffx.effects.effect import MESH_PLACEMENT, Effect
from difffx.effects.parameters import Param
from difffx.errors import InputError
from difffx.fitting.clip import Clip
from difffx.fitting.problem import CLIP_PARAMS, Values

_GROUPS = {"camera": ("camera_position", "camera_rotation", "fov"), "pose": ("position", "rotation", "scale")}


def expanded(names: Iterable[str]) -> list[str]:
    """With "camera" and "pose" spelt out."""
    return [name for asked in ([names] if isinstance(names, str) else names) for name in _GROUPS.get(asked, (asked,))]


def prepared(
    effect: Effect, free: Iterable[str], fix: Mapping[str, Any], animate: Iterable[str]
) -> tuple[Effect, list[str]]:
    """A copy of the effect that shares its fixed tensors, freed and fixed as asked, and the names that are free."""
    animate = expanded(animate)
    free = expanded(free) + animate
    if both := fix.keys() & free:
        raise InputError(f"{both.pop()} cannot be both free and fixed")
    if effect.mesh is None and (placed := set(free) & set(MESH_PLACEMENT)):
        raise InputError(f"{placed.pop()} cannot be fitted: without a mesh the effect is drawn flat, at `rect`")
    fixed = {name: value for name, value in fix.items() if name not in CLIP_PARAMS}
    shared = {id(tensor): tensor.detach() for tensor in effect.buffers(recurse=False)}
    effect, fixed = copy.deepcopy((effect, fixed), shared)
    effect.fix(**fixed).free(*(name for name in free if name not in CLIP_PARAMS)).float()
    effect.given.update(fix)
    for name in animate:
        if name not in effect.declared or effect.declared[name].shape:
            raise InputError(f"{name} cannot be animated: only a scalar parameter can")
        if not isinstance(getattr(effect, name), Curve):
            effect.set(**{name: Curve([0.0], getattr(effect, name).view(1))})
    for name, value in [*effect.values().items(), ("main", effect.main), ("noise", effect.noise)]:
        dimensions = len(effect.declared[name].shape) if name in effect.declared else 3
        if (value.values.ndim - 1 if isinstance(value, Curve) else value.ndim) > dimensions:
            raise InputError(f"{name} is a batch, and a fit takes a single effect")
        if isinstance(value, Tensor) and not torch.stack(value.aminmax()).isfinite().all():  # with no copy of it
            raise InputError(f"{name} must be finite")
    return effect, [name for name in effect.values() if effect.is_free(name)] + ["start"] * ("start" in free)


def searched_ranges(effect: Effect, ranges: Mapping[str, tuple[float, float]]) -> dict[str, Param]:
    params = effect.declared | CLIP_PARAMS
    for name, (low, high) in ranges.items():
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
    held = {name: torch.as_tensor(fix[name], dtype=torch.float32).cpu() for name in CLIP_PARAMS if name in fix}
    if held.get("start", torch.zeros(())).ndim:
        raise InputError("start must be one number")
    background = held.get("background", torch.zeros(3))
    if background.shape not in ((3,), (3, *clip.size)) or background.min() < 0 or background.max() > 1:
        raise InputError("background must be three numbers from 0 to 1, or a picture of the clip's size")
    return held, held.pop("background") if background.ndim == 3 else None


def cropped(image: Tensor | None, clip: Clip, part: Clip) -> Tensor | None:
    """An image of the clip's size, cut to a selection from that clip."""
    x, y = (part.crop[axis] - clip.crop[axis] for axis in (0, 1))
    return None if image is None else image[:, y : y + part.size[0], x : x + part.size[1]]
