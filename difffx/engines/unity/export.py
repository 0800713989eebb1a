"""An effect as the assets of a Unity project."""

import math
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from difffx.compiler.shader import Shader, shader_of
from difffx.effects.effect import Effect
from difffx.engines.unity.animation import write_clips
from difffx.engines.unity.destination import check_asset_name, default_name, exporting_to
from difffx.engines.unity.meshes import write_native_mesh
from difffx.engines.unity.properties import MAIN, PLACING, label, property_names
from difffx.engines.unity.shader import Property, write_shader
from difffx.engines.unity.templating import write_asset, write_meta
from difffx.engines.unity.textures import write_texture
from difffx.errors import InputError
from difffx.files.guard import Guard
from difffx.fitting.outcome import keys_out_of_reach
from difffx.language.stages import Source
from difffx.language.tensors import plain_defaults
from difffx.media.meshes import save_mesh
from difffx.render.draw import moved_vertices
from difffx.render.pipeline import OBJECT_POSITION
from difffx.scene.sampler import Sampling
from difffx.scene.stage import STAGE_PARAMS, Scene, Stage
from difffx.shaders.hlsl import type_name
from difffx.shaders.identifiers import is_free_identifier

_MOMENTS_FOR_BOUNDS = 64


@torch.no_grad()
@plain_defaults()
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
    kind, options = type(effect), effect.options
    name = default_name(Path(path)) if name is None else name
    check_asset_name(name)
    if len(times) == 0 or not -math.inf < times[0] <= times[-1] < math.inf:
        raise InputError("times: there must be at least one, with the first and last finite and in order")
    start, end = float(times[0]), float(times[-1])
    scene, shader = effect.scene(start), shader_of(kind)
    _check_single(kind, scene)
    names = _exported_names(kind, shader, properties)
    plain = [_property(kind, source, names[source], scene) for source in names if source.group != "texture"]

    with exporting_to(Path(path), name, guard) as folder:
        slots = {}
        for texture in (source.name for source in names if source.group == "texture"):
            placed, file = scene.material.textures[texture], folder / f"{name}_{texture}.png"
            sampling = Sampling.of(texture, len(placed.image), kind.declared_textures[texture], options)
            slots[texture] = write_texture(
                file, names[Source("texture", texture)], placed, sampling, scene.stage.mip_bias.item()
            )
        write_shader(folder / f"{name}.shader", shader, kind.state, names, slots, plain, linear=options.linear)
        write_asset(folder / f"{name}.mat", slots=slots, properties=plain)
        played = write_clips(folder, name, effect, names, (start, end))
        mesh_note = _write_mesh(folder, name, effect, (start, end))

    space, other = ("Linear", "Gamma") if options.linear else ("Gamma", "Linear")
    return [
        f"This is for a {space} project. In a {other} one, shapes and opaque pixels match, and blended ones differ.",
        f"Put {name}.mat on {mesh_note}.",
        *_stage_notes(scene.stage),
        *played,
        *keys_out_of_reach(effect.values(), start, end),
        *(
            f"The {texture} texture is in colour, so it was rounded to 8 bits, and edges may move by a little."
            for texture, slot in slots.items()
            if slot.rounded and texture != "main"
        ),
    ]


def _exported_names(kind: type[Effect], shader: Shader, renames: Mapping[str, str] | None) -> dict[Source, str]:
    """The effect's own parameters, the main texture, and whatever else the shader reads."""
    textures = shader.textures | {source.name for source in shader.reads if source.group in PLACING}
    used = {MAIN, *shader.reads, *(Source("texture", name) for name in textures)}
    names = {s: name for s, name in property_names(kind, renames, used).items() if s in used or s.group == "value"}
    slots = [name for source, name in names.items() if source.group == "texture"]
    uses = Counter([*names.values(), *(f"{name}{suffix}" for name in slots for suffix in ("_ST", "_TexelSize"))])
    for source, name in names.items():
        if not is_free_identifier(name) or uses[name] > 1:
            hint = f"rename it with --property {label(kind, source)}=NAME"
            raise InputError(f"property {name!r}: it is taken, or is not a plain identifier; {hint}")
    return names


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


def _property(kind: type[Effect], source: Source, name: str, scene: Scene) -> Property:
    value, key = scene.value(source).tolist(), label(kind, source)
    type_name(len(value))
    param = kind.declared[key] if source in kind.names else None
    return Property(
        name, key.replace("_", " ").strip().title(), param, len(value), [*value, 0, 0][:4] if value[1:] else value[0]
    )


def _write_mesh(folder: Path, name: str, effect: Effect, span: tuple[float, float]) -> str:
    """Return what to put the material on."""
    if (mesh := effect.mesh) is None:
        return "a Quad"
    save_mesh(folder / f"{name}.obj", mesh)
    write_meta(folder / f"{name}.obj")
    if not effect.moves_vertices() and mesh.colours is None:
        return f"{name}.obj"

    def places() -> Iterator[Tensor]:
        for time in np.linspace(*span, _MOMENTS_FOR_BOUNDS if effect.moves_vertices() else 0).tolist():
            yield torch.stack(
                torch.broadcast_tensors(*moved_vertices(effect.scene(time), effect.options, OBJECT_POSITION)), -1
            ).view(-1, 3)

    write_native_mesh(folder / f"{name}.asset", mesh, places())
    return f"the mesh {name}.asset, " + (
        "whose bounds hold all of its motion" if effect.moves_vertices() else "which has the colours"
    )


def _stage_notes(stage: Stage) -> Iterator[str]:
    shown = {key: "(" + ", ".join(f"{x:.4g}" for x in getattr(stage, key).tolist()) + ")" for key in STAGE_PARAMS}
    if stage.mesh is not None:
        yield "The object was at {position}, with rotation {rotation} and scale {scale}.".format_map(shown)
        camera = "The camera was at {camera_position}, with rotation {camera_rotation}".format_map(shown)
        yield f"{camera} and a vertical field of view of {stage.fov.item():.4g} degrees."
    if stage.rect.tolist() != [0, 0, 1, 1]:
        subject = "quad" if stage.mesh is None else "camera's view"
        yield f"The {subject} covered {shown['rect']} of the frame: left, top, width and height."
