"""An effect as the assets of a Unity project."""

import math
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from difffx.core.curve import Curve, Key
from difffx.effects.effect import PLACEMENT, Effect
from difffx.effects.parameters import Param
from difffx.effects.traced import trace
from difffx.errors import InputError
from difffx.files.guard import Guard
from difffx.files.meshes import save_mesh
from difffx.fitting.outcome import keys_out_of_reach
from difffx.render.scene import Options
from difffx.unity import hlsl
from difffx.unity.destination import default_name, exporting_to
from difffx.unity.expressions import Channel
from difffx.unity.identifiers import check_asset_name, is_free_identifier
from difffx.unity.keys import cut
from difffx.unity.meshes import write_moving_mesh
from difffx.unity.properties import SLOTS, property_names
from difffx.unity.templating import write_asset, write_meta
from difffx.unity.textures import Storage, write_texture

_MOMENTS_FOR_BOUNDS = 64


class _Property(NamedTuple):
    """A float, or a vector of `width` whose `value` is padded to four."""

    name: str
    label: str
    param: Param | None
    width: int
    value: float | list[float]


class _Slot(NamedTuple):
    name: str
    label: str
    file: str
    storage: Storage
    tiling: list[float]
    offset: list[float]


@torch.no_grad()
def export(
    effect: Effect,
    path: str | os.PathLike[str],
    *,
    times: Sequence[float],
    name: str | None = None,
    properties: Mapping[str, str] | None = None,
    guard: Guard = Guard(),
) -> list[str]:
    """Write a .unitypackage or a folder whose clip plays from `times[0]` to `times[-1]`, and return notes for the user.

    `properties` maps parameters, or their default properties, to the names that they should have.
    """
    kind, options = type(effect), Options(**effect.options)
    name = default_name(Path(path)) if name is None else name
    check_asset_name(name)
    if len(times) == 0 or not -math.inf < times[0] <= times[-1] < math.inf:
        raise InputError("times: there must be at least one, with the first and last finite and in order")
    start, end = float(times[0]), float(times[-1])
    values = _values_at(effect, start)
    _check_single(effect, values)

    vertex, fragment = trace(kind)
    inputs = fragment.reads | (vertex.reads if vertex else set())
    reads = {source.split(".")[1] for source in inputs if source.startswith("p.")}
    names = property_names(kind, properties, placement=reads)
    if "time" not in reads:
        del names["time"]
    _check_properties(names)
    uniforms = _uniforms(kind, names)
    plain = [_property(kind, key, names[key], values[key]) for key in names if key not in SLOTS]
    played = {key: value.keys() for key, value in effect.values().items() if isinstance(value, Curve)}
    played["time"] = [Key(time, time, 1.0, 1.0) for time in sorted({start, end})]
    curves = {names[key]: cut(keys, start, end) for key, keys in played.items() if key in names}

    with exporting_to(Path(path), name, guard) as folder:
        slots = {}
        for role, placement in SLOTS.items():
            file, bias = folder / f"{name}_{role}.png", values["mip_bias"].item()
            storage = write_texture(file, getattr(effect, role), options, bias, may_be_deep=role == "noise")
            tiling, offset = (values[key].tolist() for key in placement)
            slots[role] = _Slot(names[role], role.title(), file.name, storage, tiling, offset)
        write_asset(
            folder / f"{name}.shader",
            slots=slots,
            properties=plain,
            state=kind.state,
            options=options,
            vertex=vertex and hlsl.vertex_body(vertex, uniforms),
            fragment=hlsl.fragment_body(fragment, uniforms),
        )
        write_asset(folder / f"{name}.mat", slots=slots, properties=plain)
        if curves:
            write_asset(folder / f"{name}.anim", curves=curves, length=end - start)
            write_asset(folder / f"{name}.controller")
        if mesh := effect.mesh:
            save_mesh(folder / f"{name}.obj", mesh)
            write_meta(folder / f"{name}.obj")
        if mesh and vertex:
            moments = (_values_at(effect, time) for time in np.linspace(start, end, _MOMENTS_FOR_BOUNDS).tolist())
            write_moving_mesh(folder / f"{name}.asset", mesh, kind.vertex, moments)

    notes = list(_scene_notes(effect, name, values, moves=vertex is not None))
    if curves:
        notes.append(f"An Animator with {name}.controller plays {', '.join(curves)} from {start:g} s to {end:g} s.")
    else:
        notes.append("Nothing changes with time, so there is no animation clip.")
    notes += keys_out_of_reach({key: value for key, value in effect.values().items() if key in names}, start, end)
    if left_out := [key for key in played if key in PLACEMENT and key not in names]:
        notes.append(f"The curve of {', '.join(left_out)} belongs to the scene, and is not in the clip.")
    if slots["noise"].storage.rounded:
        notes.append("The noise is in colour, so it was rounded to 8 bits, and edges may move by a little.")
    space, other = ("Linear", "Gamma") if options.linear else ("Gamma", "Linear")
    colour = (
        f"This is for a {space} project. In a {other} one, shapes and opaque pixels match, and blended ones differ."
    )
    return [colour, *notes]


def _values_at(effect: Effect, time: float) -> dict[str, Tensor]:
    values = {name: value(time) if isinstance(value, Curve) else value for name, value in effect.values().items()}
    followers = {name: values[str(param.follows)] for name, param in effect.declared.items() if name not in values}
    return values | followers | {"time": torch.tensor(time, device=effect.main.device)}


def _check_single(effect: Effect, values: Mapping[str, Tensor]) -> None:
    for name, param in effect.declared.items():
        if values[name].shape != param.shape or not values[name].isfinite().all():
            raise InputError(f"{name}: a material holds one finite value, or a Curve, and not {values[name].tolist()}")
    for role in SLOTS:
        if getattr(effect, role).ndim != 3:
            raise InputError(f"{role}: a material holds one texture, not a batch of them")


def _check_properties(names: Mapping[str, str]) -> None:
    companions = [f"{names[role]}{suffix}" for role in SLOTS for suffix in ("_ST", "_TexelSize")]
    uses = Counter([*names.values(), *companions])
    for key, name in names.items():
        if not is_free_identifier(name) or uses[name] > 1:
            raise InputError(
                f"property {name!r}: it is taken, or is not a plain identifier; rename it with --property {key}=NAME"
            )


def _property(kind: type[Effect], key: str, name: str, value: Tensor) -> _Property:
    if value.numel() > 4:
        raise InputError(f"{key}: a shader's vector has at most 4 components, not {value.numel()}")
    padded = [*value.tolist(), 0, 0, 0][:4] if value.ndim else value.item()
    return _Property(name, key.replace("_", " ").title(), kind.declared.get(key), value.numel(), padded)


def _uniforms(kind: type[Effect], names: Mapping[str, str]) -> dict[str, Channel]:
    """Where the shader finds each of a trace's "p." inputs."""
    uniforms: dict[str, Channel] = {}
    for key, name in names.items():
        if key in SLOTS:
            sources = [f"p.{parameter}.{axis}" for parameter in SLOTS[key] for axis in (0, 1)]
            name = f"{name}_ST"
        else:
            shape = kind.declared[key].shape if key != "time" else ()
            sources = [f"p.{key}.{index}" for index in range(*shape)] if shape else [f"p.{key}"]
        uniforms |= {source: Channel(name, len(sources), index) for index, source in enumerate(sources)}
    return uniforms


def _scene_notes(effect: Effect, name: str, values: Mapping[str, Tensor], *, moves: bool) -> Iterator[str]:
    shown = {key: "(" + ", ".join(f"{x:.4g}" for x in values[key].reshape(-1).tolist()) + ")" for key in PLACEMENT}
    if effect.mesh is None:
        yield f"Put {name}.mat on a Quad."
    else:
        mesh = f"the mesh {name}.asset, whose bounds hold all of its motion" if moves else f"{name}.obj"
        yield f"Put {name}.mat on {mesh}."
        yield "The object was at {position}, with rotation {rotation} and scale {scale}.".format_map(shown)
        camera = "The camera was at {camera_position}, with rotation {camera_rotation}".format_map(shown)
        yield f"{camera} and a vertical field of view of {values['fov']:.4g} degrees."
    if values["rect"].tolist() != [0, 0, 1, 1]:
        subject = "quad" if effect.mesh is None else "camera's view"
        yield f"The {subject} covered {shown['rect']} of the frame: left, top, width and height."
