"""An effect as the assets of a Unity project, with a shader that is written from its programs."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from difffx.compiler.shader import Shader, shader_of
from difffx.effects.binding import texture_roles
from difffx.effects.effect import Effect
from difffx.engines.unity.animation import write_clips
from difffx.engines.unity.materials import texture_reference, write_material
from difffx.engines.unity.meshes import write_native_mesh
from difffx.engines.unity.properties import MAIN, PLACING, label, property_names
from difffx.engines.unity.shader import Property, write_shader
from difffx.engines.unity.templating import guid, write_meta
from difffx.engines.unity.textures import write_texture
from difffx.errors import InputError
from difffx.language.stages import Source
from difffx.media.meshes import save_mesh
from difffx.render.draw import moved_vertices
from difffx.render.pipeline import OBJECT_POSITION
from difffx.scene.sampler import Sampling
from difffx.scene.stage import STAGE_PARAMS, Scene, Stage
from difffx.shaders.hlsl import type_name
from difffx.shaders.identifiers import is_free_identifier

_MOMENTS_FOR_BOUNDS = 64


def write_with_shader(
    folder: Path,
    name: str,
    effect: Effect,
    span: tuple[float, float],
    size: tuple[int, int],
    renames: Mapping[str, str] | None,
) -> list[str]:
    """Return notes for the user."""
    kind, options = type(effect), effect.options
    scene, shader = effect.scene(span[0]), shader_of(kind)
    names = _exported_names(kind, shader, renames)
    plain = [_property(kind, source, names[source], scene) for source in names if source.group != "texture"]
    slots, main = {}, texture_roles(kind)["main"]
    for texture in (source.name for source in names if source.group == "texture"):
        placed, file = scene.material.textures[texture], folder / f"{name}_{texture}.png"
        sampling = Sampling.of(texture, len(placed.image), kind.declared_textures[texture], options)
        # A user's own shader may read the main texture, in all its channels.
        own = names[Source("texture", texture)], placed, sampling, scene.stage.mip_bias.item()
        slots[texture] = write_texture(file, *own, may_be_deep=texture != main)
    write_shader(folder / f"{name}.shader", shader, kind.state, names, slots, plain, size, linear=options.linear)
    write_material(
        folder / f"{name}.mat",
        guid(f"{name}.shader"),
        {slot.name: (texture_reference(slot.file), slot.tiling, slot.offset) for slot in slots.values()},
        {each.name: tuple(each.value) if isinstance(each.value, list) else (each.value,) for each in plain},
    )
    played = write_clips(folder, name, effect, names, span)
    space, other = ("Linear", "Gamma") if options.linear else ("Gamma", "Linear")
    return [
        f"This is for a {space} project. In a {other} one, shapes and opaque pixels match, and blended ones differ.",
        f"Put {name}.mat on {_write_mesh(folder, name, effect, span)}.",
        *played,
        *(
            f"The {texture} texture is in colour, so it was rounded to 8 bits, and edges may move by a little."
            for texture, slot in slots.items()
            if slot.rounded and texture != main
        ),
    ]


def _exported_names(kind: type[Effect], shader: Shader, renames: Mapping[str, str] | None) -> dict[Source, str]:
    """The effect's own parameters, the main texture, and whatever else the shader reads."""
    textures = shader.textures | {source.name for source in shader.reads if source.group in (*PLACING, "size")}
    used = {MAIN, *shader.reads, *(Source("texture", name) for name in textures)}
    names = {s: name for s, name in property_names(kind, renames, used).items() if s in used or s.group == "value"}
    slots = [name for source, name in names.items() if source.group == "texture"]
    uses = Counter([*names.values(), *(f"{name}{suffix}" for name in slots for suffix in ("_ST", "_TexelSize"))])
    for source, name in names.items():
        if not is_free_identifier(name) or uses[name] > 1:
            hint = f"rename it with --property {label(kind, source)}=NAME"
            raise InputError(f"property {name!r}: it is taken, or is not a plain identifier; {hint}")
    return names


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


def stage_notes(stage: Stage) -> Iterator[str]:
    shown = {key: "(" + ", ".join(f"{x:.4g}" for x in getattr(stage, key).tolist()) + ")" for key in STAGE_PARAMS}
    if stage.mesh is not None:
        yield "The object was at {position}, with rotation {rotation} and scale {scale}.".format_map(shown)
        camera = "The camera was at {camera_position}, with rotation {camera_rotation}".format_map(shown)
        yield f"{camera} and a vertical field of view of {stage.fov.item():.4g} degrees."
    elif stage.rotation[2]:
        yield f"The quad was turned by {stage.rotation[2]:.4g} degrees about its centre."
    if stage.rect.tolist() != [0, 0, 1, 1]:
        subject = "quad" if stage.mesh is None else "camera's view"
        yield f"The {subject} covered {shown['rect']} of the frame: left, top, width and height."
