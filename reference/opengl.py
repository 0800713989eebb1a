"""Draw the GLSL effects with OpenGL, which lives in a process of its own: Mesa and Triton crash if they share one.

with OpenGL() as gl:
    frames = gl.draw("web", main, noise, times, size=(256, 256), k1=0.3)
"""

import pickle
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from reference import shapes

COMMON: dict[str, Any] = {"tiling": (1, 1), "offset": (0, 0), "noise_tiling": (1, 1), "noise_offset": (0, 0)}
FLAT: dict[str, Any] = {"rect": (0, 0, 1, 1)}
SCENE: dict[str, Any] = {
    "position": (0, 0, 0),
    "rotation": (0, 0, 0),
    "scale": (1, 1, 1),
    "camera_position": (0, 1, -10),
    "camera_rotation": (0, 0, 0),
    "fov": 60,
    "near": 0.3,
    "far": 1000,
}
EFFECTS: dict[str, dict[str, Any]] = {
    "burn": {"percent": 0, "band": 2, "fade": 0.8},
    "web": {
        "k1": 0.1,
        "k2": 0.1,
        "b1": 1,
        "growth": 1,
        "flip": -3,
        "lift": 1,
        "threshold": 0.7,
        "threshold_rate": 0.05,
    },
    "dissolve": {
        "percent": 0,
        "edge_width": 0,
        "feather": 0,
        "channel": 0,
        "invert": 0,
        "sweep": 0,
        "radial": 0,
        "sweep_angle": 0,
        "sweep_center": (0.5, 0.5),
        **{f"edge{stop}": (0, 0, 0, 0) for stop in range(4)},
        "stop1": 1 / 3,
        "stop2": 2 / 3,
    },
}


class GlslTexture(NamedTuple):
    """`filter` is OpenGL's name for how it shrinks, less the "GL_"."""

    image: np.ndarray
    wrap: str = "repeat"
    filter: str = "LINEAR"


class GlslScene(NamedTuple):
    """Any pair of shaders. Attribute NAME is "vertex_NAME" to them, and `blend` names OpenGL's two factors."""

    vertex: str
    fragment: str
    attributes: dict[str, np.ndarray]
    faces: np.ndarray
    textures: dict[str, GlslTexture]
    size: tuple[int, int]
    background: tuple[float, float, float]
    blend: tuple[str, str] | None = None
    cull: bool = False


class OpenGL:
    """One worker process. Textures and meshes stay uploaded for as long as their contents do not change."""

    def __init__(self) -> None:
        self._worker = subprocess.Popen(
            [sys.executable, "-m", "reference.worker"],
            cwd=Path(__file__).parents[1],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._uploaded: dict[str, list[np.ndarray]] = {}
        self.renderer: str = self._call("name")

    def draw(self, effect: str, main: ArrayLike, noise: ArrayLike, times: ArrayLike, **options: Any) -> np.ndarray:
        """Premultiplied RGBA `(T, 4, H, W)` of float32, row 0 at the top.

        Textures are `(C, H, W)` in [0, 1] with straight alpha. Options, with their defaults:

        size              `(H, W)`; the main texture's
        mesh              `(vertices, faces, uv, normals)`; a flat quad, or `shapes.sphere()` for Web
        background        an opaque RGB colour to draw over; none
        wrap              "repeat", or "clamp" or "mirror"
        mipmaps           False; True filters trilinearly, and "nearest" reads the nearest level
        samples           1; more is multisampling
        supersampling     1; n averages n by n pixels
        linear            False; True decodes both textures from sRGB, and the result stays linear

        Any other keyword is a parameter of the tables above: one value, or one for each frame.
        """
        return self._call("draw", *self._prepare(effect, main, noise, times, **options))

    def draw_glsl(self, scene: GlslScene, times: ArrayLike, /, **uniforms: ArrayLike) -> np.ndarray:
        """RGB `(T, 3, H, W)` over the background. A uniform has one value, or a row for each frame."""
        times = np.asarray(times, np.float64)
        given = {name: np.asarray(value, np.float64) for name, value in (FLAT | SCENE | uniforms).items()}
        rows = {name: value if value.ndim == 2 else np.stack([value] * len(times)) for name, value in given.items()}
        return self._call("draw_glsl", scene, rows | {"time": times})

    def set_target(self, frames: ArrayLike) -> None:
        """Keep `(T, C, H, W)` frames in the worker for `error`: premultiplied RGBA, or RGB over the background."""
        self._call("set_target", np.asarray(frames, np.float32))

    def error(self, effect: str, main: ArrayLike, noise: ArrayLike, times: ArrayLike, **options: Any) -> float:
        """The mean squared difference between `draw` and the target, without sending any frame back."""
        return self._call("error", *self._prepare(effect, main, noise, times, **options))

    def close(self) -> None:
        self._worker.communicate()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _prepare(
        self,
        effect: str,
        main: ArrayLike,
        noise: ArrayLike,
        times: ArrayLike,
        *,
        size: tuple[int, int] | None = None,
        mesh: tuple[ArrayLike, ...] | None = None,
        background: ArrayLike | None = None,
        wrap: str = "repeat",
        mipmaps: bool | str = False,
        samples: int = 1,
        supersampling: int = 1,
        linear: bool = False,
        **parameters: ArrayLike,
    ) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        flat = mesh is None and effect != "web"
        defaults = COMMON | (FLAT if flat else SCENE) | EFFECTS[effect]
        if unknown := parameters.keys() - defaults.keys():
            raise TypeError(f"{effect} on a {'quad' if flat else 'mesh'} has no parameter {', '.join(sorted(unknown))}")
        if effect != "dissolve":
            defaults |= {f"noise_{name}": parameters[name] for name in ("tiling", "offset") if name in parameters}
        times = np.asarray(times, np.float64).reshape(-1)
        shape_of = {name: np.shape(value) for name, value in (COMMON | FLAT | SCENE | EFFECTS[effect]).items()}
        per_frame = {
            name: np.broadcast_to(np.asarray(value, np.float64), (len(times), *shape_of[name]))
            for name, value in (defaults | parameters).items()
        }
        self._upload("set_main", main, linear, mipmaps)
        self._upload("set_noise", noise, linear, mipmaps)
        self._upload("set_mesh", *(mesh or (shapes.quad() if flat else shapes.sphere())))
        state = {
            "effect": effect,
            "flat": flat,
            "size": tuple(size or np.shape(main)[1:]),
            "clear": (0.0,) * 4 if background is None else (*np.asarray(background, float).tolist(), 1.0),
            "wrap": wrap,
            "samples": samples,
            "supersampling": supersampling,
        }
        return state, per_frame | {"time": times}

    def _upload(self, method: str, *values: ArrayLike) -> None:
        arrays = [np.asarray(value) for value in values]
        if method not in self._uploaded or not all(map(np.array_equal, arrays, self._uploaded[method])):
            self._call(method, *arrays)
            self._uploaded[method] = [array.copy() for array in arrays]

    def _call(self, method: str, *arguments: Any) -> Any:
        assert self._worker.stdin and self._worker.stdout
        try:
            pickle.dump((method, arguments), self._worker.stdin, protocol=5)
            self._worker.stdin.flush()
            failure, value = pickle.load(self._worker.stdout)
        except EOFError, BrokenPipeError:
            raise RuntimeError("the OpenGL process died; it needs moderngl and an EGL driver such as Mesa's") from None
        if failure:
            raise RuntimeError(f"in the OpenGL process:\n{failure}")
        return value
