"""Any effect as a function: a call's arguments, checked and put in the renderer's terms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from difffx.core.curve import Curve
from difffx.effects.parameters import Param
from difffx.errors import InputError
from difffx.render import scene
from difffx.render.camera import Camera
from difffx.render.mesh import Mesh, sphere
from difffx.render.scene import Options, Scene, Shader

if TYPE_CHECKING:
    from difffx.effects.effect import Effect

Time = Tensor | Sequence[float] | float

OPTION_NAMES = frozenset(Options.__dataclass_fields__)

_TIME = Param(0.0, 0, 1)
_SPHERE = sphere()


def render(kind: type[Effect], main: Tensor | None, noise: Tensor | None, time: Time = 0.0, **keywords: Any) -> Tensor:
    """Draw any effect without making a module. Keywords are `mesh`, `camera`, parameters and `Options`."""
    described, options, dtype = describe(kind, main, noise, time, **keywords)
    return scene.draw(described, options).to(dtype)


def mse(
    kind: type[Effect],
    main: Tensor | None,
    noise: Tensor | None,
    time: Time,
    target: Tensor,
    background: Tensor | Sequence[float] | None = None,
    *,
    weight: Tensor | None = None,
    per_frame: bool = False,
    **keywords: Any,
) -> Tensor:
    """`Effect.mse` without making a module."""
    described, options, _ = describe(kind, main, noise, time, **keywords)
    return scene.mean_squared_error(described, options, target, background, weight, per_frame)


def describe(
    kind: type[Effect],
    main: Tensor | None,
    noise: Tensor | None,
    time: Time,
    *,
    mesh: Mesh | None = None,
    camera: Camera | None = None,
    clip_planes: tuple[float, float] = (Camera.near, Camera.far),
    **keywords: Any,
) -> tuple[Scene, Options, torch.dtype]:
    """Check a call's arguments and put them in the renderer's terms, with the dtype that its frames should have."""
    given, options = split_keywords(kind, keywords, camera)
    main, noise = checked_textures(main, noise, given | {"time": time})
    tensors = {"time": _TIME.as_tensor("time", time, main)}
    for name, param in kind.declared.items():
        value = given.get(name, None if param.follows else param.default)
        if isinstance(value, Curve) and param.shape:
            raise InputError(f"{name} has {param.shape[0]} components, and only a scalar can be a Curve")
        if value is not None:
            tensors[name] = param.as_tensor(name, value(tensors["time"]) if isinstance(value, Curve) else value, main)
    mesh = mesh or default_mesh(kind)

    dtype = torch.promote_types(main.dtype, noise.dtype)
    if any([t.dtype == torch.float64 for t in [*tensors.values(), *([mesh.vertices] if mesh else [])]]):
        dtype = torch.float64
    working = torch.promote_types(dtype, torch.float32)  # half precision could not tell one texel from the next
    values = {}
    for name, param in ({"time": _TIME} | kind.declared).items():
        tensor = (tensors[name] if name in tensors else tensors[str(param.follows)]).to(working)
        values[name] = tensor if param.shape else tensor[..., None]
    shader = Shader(kind.vertex, kind.fragment, kind.state.blend, kind.state.cull)
    mesh = mesh.to(main.device, working) if mesh else None
    planes = (camera.near, camera.far) if camera else clip_planes
    return Scene(shader, main.to(working), noise.to(working), values, mesh, planes), Options(**options), dtype


def default_mesh(kind: type[Effect]) -> Mesh | None:
    """A sphere for an effect that moves vertices. Any other is drawn flat."""
    return _SPHERE if kind.moves_vertices() else None


def split_keywords(
    kind: type[Effect], keywords: dict[str, Any], camera: Camera | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    values = {name: value for name, value in keywords.items() if name not in OPTION_NAMES and value is not None}
    check_names(kind, list(values))
    if camera is not None:
        values.update({"camera_position": camera.position, "camera_rotation": camera.rotation, "fov": camera.fov})
    return values, {name: value for name, value in keywords.items() if name in OPTION_NAMES}


def check_names(kind: type[Effect], names: list[str]) -> None:
    for name in names:
        if name not in kind.declared:
            raise InputError(f"{kind.__name__} has no parameter {name!r}; it has {', '.join(kind.declared)}")


def checked_textures(main: Tensor | None, noise: Tensor | None, others: Mapping[str, Any]) -> tuple[Tensor, Tensor]:
    for name, texture in (("main", main), ("noise", noise)):
        if texture is None:
            continue
        if not isinstance(texture, Tensor) or not texture.is_floating_point():
            raise InputError(f"{name} must be a float tensor in [0, 1]; difffx.load_image reads one from a file")
        if texture.ndim < 3 or texture.shape[-3] not in (1, 3, 4) or texture.numel() == 0:
            raise InputError(f"{name} must have shape (..., C, H, W) with C of 1, 3 or 4, not {tuple(texture.shape)}")
    like = [t for t in (main, noise, *others.values()) if isinstance(t, Tensor) and t.is_floating_point()]

    def white() -> Tensor:
        return like[0].new_ones(3, 1, 1) if like else torch.ones(3, 1, 1)

    return white() if main is None else main, white() if noise is None else noise
