"""An effect as an engine's assets: for the shader that it was imported from, or else for one that is written here."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch

from difffx.effects.effect import Effect
from difffx.engines.godot import export as godot
from difffx.engines.unity.destination import PACKAGE, check_asset_name, default_name, exporting_to
from difffx.engines.unity.export import stage_notes, write_with_shader
from difffx.engines.unity.own_shader import write_for_own_shader
from difffx.errors import InputError
from difffx.files.guard import Guard
from difffx.fitting.outcome import keys_out_of_reach
from difffx.language.tensors import plain_defaults
from difffx.scene.stage import Scene


@torch.no_grad()
@plain_defaults()
def export(
    effect: Effect,
    path: str | os.PathLike[str],
    *,
    times: Sequence[float],
    size: tuple[int, int] = (256, 256),
    name: str | None = None,
    properties: Mapping[str, str] | None = None,
    guard: Guard = Guard(),
) -> list[str]:
    """Write a .unitypackage or a folder whose clip plays from `times[0]` to `times[-1]`, and return notes for the user.

    `properties` maps parameters, or their default properties, to the names that they should have. `size` is the
    `(H, W)` that a shader from outside Unity takes its quad to have.
    """
    path, origin = Path(path), effect.origin
    name = default_name(path) if name is None else name
    check_asset_name(name)
    if len(times) == 0 or not -math.inf < times[0] <= times[-1] < math.inf:
        raise InputError("times: there must be at least one, with the first and last finite and in order")
    span = float(times[0]), float(times[-1])
    scene = effect.scene(span[0])
    _check_single(type(effect), scene)

    if not origin or not origin.reference or (origin.engine != "unity" and path.suffix.lower() == PACKAGE):
        with exporting_to(path, name, guard) as folder:
            notes = write_with_shader(folder, name, effect, span, size, properties)
    elif properties:
        raise InputError(f"property {next(iter(properties))}: an export for your own shader keeps that shader's names")
    elif origin.engine == "unity":
        with exporting_to(path, name, guard) as folder:
            notes = write_for_own_shader(folder, name, effect, origin, span)
    else:
        notes = godot.export(effect, origin, path, name, span, guard)
    return [*notes, *stage_notes(scene.stage), *keys_out_of_reach(effect.values(), *span)]


def _check_single(kind: type[Effect], scene: Scene) -> None:
    for name, source in kind.sources.items():
        value = scene.value(source)
        if value.ndim > 1 or not value.isfinite().all():
            raise InputError(
                f"{name}: a material holds one finite value, or a Curve, and not {value.squeeze(-1).tolist()}"
            )
    for name, placed in scene.material.textures.items():
        if placed.image.ndim != 3:
            raise InputError(f"{name}: a material holds one texture, not a batch of them")
