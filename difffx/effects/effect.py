"""The base of every effect: its declarations, and the module that holds its values."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

from torch import Tensor, nn

from difffx.core.curve import Curve
from difffx.core.relaxed import Kept, Soft
from difffx.core.vec import Vec
from difffx.effects.drawing import (
    OPTION_NAMES,
    Time,
    check_names,
    checked_textures,
    default_mesh,
    mse,
    render,
    split_keywords,
)
from difffx.effects.parameters import Param, State
from difffx.errors import InputError
from difffx.render.camera import Camera
from difffx.render.mesh import Mesh
from difffx.render.scene import Options
from difffx.render.shading import Pixel, Values, Vertex

# Where an effect is drawn, as against how it looks. In an engine these belong to the scene, not to the material.
MESH_PLACEMENT = ("position", "rotation", "scale", "camera_position", "camera_rotation", "fov")
QUAD_PLACEMENT = ("rect", "tiling", "offset", "noise_tiling", "noise_offset")
PLACEMENT = ("rect", "mip_bias", *MESH_PLACEMENT)

_RESERVED = OPTION_NAMES | {"main", "noise", "time", "camera", "clip_planes", "options", "given"}
_RESERVED |= {"start", "background", "target", "weight", "per_frame"}
_PLAIN_NAME = re.compile("[A-Za-z][A-Za-z0-9_]*")
_MESH_PARTS = ("vertices", "faces", "uv", "normals")


class Effect(nn.Module):
    """Subclass it with `Param`s and a `vertex` function, a `fragment` function or both.

    `main` and `noise` are `(..., C, h, w)` with 1, 3 or 4 channels and straight alpha; one that is left out is
    white, and one that requires a gradient is trained. The other keywords are values of parameters, and defaults
    for the `Options` of each call. Free parameters are the module's `parameters()`; fixed ones are its buffers.
    """

    state: ClassVar[State] = State()
    noise_property: ClassVar[str] = "_DissolveMap"
    declared: ClassVar[dict[str, Param]] = {}

    tiling = Param((1.0, 1.0), -8, 8, free=False)
    offset = Param((0.0, 0.0), -1, 1, free=False)
    noise_tiling = Param((1.0, 1.0), -8, 8, free=False, follows="tiling")
    noise_offset = Param((0.0, 0.0), -1, 1, free=False, follows="offset")
    # The left, top, width and height of the quad, or of the camera's view, as fractions of the frame.
    rect = Param((0.0, 0.0, 1.0, 1.0), -1, 2, free=False)
    mip_bias = Param(0.0, -4, 4, free=False)
    position = Param((0.0, 0.0, 0.0), -10, 10, free=False)
    rotation = Param((0.0, 0.0, 0.0), -180, 180, free=False, periodic=True)
    scale = Param((1.0, 1.0, 1.0), 0.01, 10, free=False)
    camera_position = Param((0.0, 1.0, -10.0), -30, 30, free=False)
    camera_rotation = Param((0.0, 0.0, 0.0), -180, 180, free=False, periodic=True)
    fov = Param(60.0, 5, 150, free=False)

    main: Tensor
    noise: Tensor

    @staticmethod
    def vertex(vertex: Vertex, p: Values) -> Vec:
        """The vertex's new position in object space."""
        return vertex.position

    @staticmethod
    def fragment(pixel: Pixel, p: Values, soft: Soft) -> Vec | Kept:
        """The fragment's RGB or straight RGBA, or `discard` of it."""
        return pixel.main

    @staticmethod
    def canonical(values: dict[str, float]) -> dict[str, float]:
        """Of several sets of scalar values that draw the same frames, the one that a fit reports."""
        return values

    @classmethod
    def moves_vertices(cls) -> bool:
        return cls.vertex is not Effect.vertex

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        _collect_declarations(cls)

    @classmethod
    def declare(cls, params: Mapping[str, Param]) -> None:
        """Add parameters whose names are not known until run time."""
        for name in params:
            if hasattr(cls, name) or name in _RESERVED or not _PLAIN_NAME.fullmatch(name):
                raise InputError(f"{cls.__name__} cannot call a parameter {name!r}: it is taken, or not a plain name")
        cls.declared = cls.declared | dict(params)

    def __init__(
        self,
        main: Tensor | None = None,
        noise: Tensor | None = None,
        *,
        mesh: Mesh | None = None,
        camera: Camera | None = None,
        **keywords: Any,
    ) -> None:
        super().__init__()
        values, self.options = split_keywords(type(self), keywords, camera)
        Options(**self.options)
        self.clip_planes = ((camera or Camera()).near, (camera or Camera()).far)
        # What the user did not give, a fit may look for in the clip.
        self.given = {*values, *(name for name, texture in (("main", main), ("noise", noise)) if texture is not None)}
        for name, texture in zip(("main", "noise"), checked_textures(main, noise, values)):
            self._adopt(name, texture, free=False)
        mesh = mesh or default_mesh(type(self))
        for part in _MESH_PARTS:
            self._adopt(f"mesh_{part}", getattr(mesh, part).to(self.main.device) if mesh else None, free=False)
        for name, param in self.declared.items():
            value = values.get(name, None if param.follows else param.default)
            self._adopt(name, self._converted(name, value), free=param.free or isinstance(value, Curve))

    def forward(self, time: Time = 0.0, **options: Any) -> Tensor:
        """Premultiplied `(..., 4, H, W)` frames at `time` in seconds. Keywords are `Options`, or override values."""
        return render(type(self), self.main, self.noise, time, **self.keywords(options))

    def mse(
        self, time: Time, target: Tensor, background: Tensor | Sequence[float] | None = None, **options: Any
    ) -> Tensor:
        """The mean squared error of the frames against `target`: the fastest way to a loss and its gradient.

        `target` is premultiplied RGBA, or RGB over `background`, a colour or a picture. A `weight` of shape
        `(..., 1, H, W)` scales each pixel's error, and `per_frame=True` gives each frame's mean.
        """
        return mse(type(self), self.main, self.noise, time, target, background, **self.keywords(options))

    @property
    def mesh(self) -> Mesh | None:
        parts = [getattr(self, f"mesh_{part}") for part in _MESH_PARTS]
        return None if parts[0] is None else Mesh(*parts)

    def values(self) -> dict[str, Tensor | Curve]:
        """Every parameter that does not follow another."""
        return {name: getattr(self, name) for name in self.declared if getattr(self, name) is not None}

    def is_free(self, name: str) -> bool:
        value = getattr(self, name)
        return value.values.requires_grad if isinstance(value, Curve) else name in self._parameters

    def free(self, *names: str) -> Self:
        """Make parameters, or the textures "main" and "noise", trainable. Do this before making an optimizer."""
        for name in names:
            self._store(name, self._current(name), free=True)
        return self

    def fix(self, *names: str, **values: Any) -> Self:
        """Hold parameters at their present values, or at the given ones, in training and in a fit."""
        self.set(**values)
        for name in (*names, *values):
            self._store(name, self._current(name), free=False)
        self.given.update(names)
        return self

    def set(self, **values: Any) -> Self:
        """Replace parameters or textures, leaving each as free or as fixed as it was."""
        for name, value in values.items():
            self._current(name)
            self._store(name, self._converted(name, value), free=self.is_free(name))
        self.given.update(values)
        return self

    def _current(self, name: str) -> Tensor | Curve:
        if name not in ("main", "noise"):
            check_names(type(self), [name])
        value = getattr(self, name)
        return getattr(self, str(self.declared[name].follows)) if value is None else value

    def _converted(self, name: str, value: Any) -> Tensor | Curve | None:
        if value is None or isinstance(value, Curve) or name not in self.declared:
            return value
        tensor = self.declared[name].as_tensor(name, value, self.main)
        return tensor if tensor.is_floating_point() else tensor.float()

    def _adopt(self, name: str, value: Tensor | Curve | None, *, free: bool) -> None:
        """A tensor that wants gradients stays the caller's own, so that it gets them. Any other is copied."""
        if isinstance(value, Tensor) and value.requires_grad:
            (self._parameters if value.is_leaf else self._buffers)[name] = value  # type: ignore[assignment]
        else:
            self._store(name, value, free=free)

    def _store(self, name: str, value: Tensor | Curve | None, *, free: bool) -> None:
        if hasattr(self, name):
            delattr(self, name)
        if isinstance(value, Curve):
            self.add_module(name, value.to(self.main.device).requires_grad_(free))
        elif free and value is not None:
            self.register_parameter(name, nn.Parameter(value.detach().clone()))
        else:
            self.register_buffer(name, None if value is None else value.detach().clone())

    def keywords(self, overrides: dict[str, Any]) -> dict[str, Any]:
        """What `render` needs beside the textures in order to draw this effect."""
        keywords: dict[str, Any] = {"mesh": self.mesh, "clip_planes": self.clip_planes}
        return keywords | self.values() | self.options | overrides


def _collect_declarations(kind: type[Effect]) -> None:
    """Move the `Param`s off the class, where they would hide the module's tensors of the same names."""
    own = {name: param for name, param in vars(kind).items() if isinstance(param, Param)}
    for name in own:
        delattr(kind, name)
    kind.declare(own)


_collect_declarations(Effect)
