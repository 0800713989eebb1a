"""The process that owns the OpenGL context. `reference.opengl.OpenGL` starts it and calls `Renderer`'s methods."""

import ctypes
import pickle
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import moderngl
import numpy as np

from reference.opengl import GlslScene
from reference.spaces import object_to_clip, object_to_world

SHADERS = Path(__file__).parent / "shaders"
GL_TEXTURE_2D, GL_TEXTURE_WRAP_S, GL_TEXTURE_WRAP_T = 0x0DE1, 0x2802, 0x2803
WRAP_MODES = {"repeat": 0x2901, "clamp": 0x812F, "mirror": 0x8370}
MAIN_UNIT, NOISE_UNIT = 0, 1


class Renderer:
    def __init__(self) -> None:
        self.context = moderngl.create_context(330, standalone=True, backend="egl")  # type: ignore[arg-type]
        self.context.gc_mode = "auto"
        self.context.front_face = "cw"
        self.context.depth_func = "<="
        self.context.blend_func = moderngl.ONE, moderngl.ONE_MINUS_SRC_ALPHA
        self.textures: dict[int, moderngl.Texture] = {}
        self.programs: dict[tuple[str, str], moderngl.Program] = {}
        self.canvas_key: tuple[int, int, int] | None = None
        # moderngl has no mirrored wrap, so that one call goes straight to the driver.
        address = self.context.mglo._context.load("glTexParameteri")
        self.texture_parameter = ctypes.CFUNCTYPE(None, ctypes.c_uint, ctypes.c_uint, ctypes.c_int)(address)

    def name(self) -> str:
        return str(self.context.info["GL_RENDERER"])

    def set_main(self, image: np.ndarray, linear: bool, mipmaps: bool | str) -> None:
        self.textures[MAIN_UNIT] = self._texture(image, linear, mipmaps)

    def set_noise(self, image: np.ndarray, linear: bool, mipmaps: bool | str) -> None:
        self.textures[NOISE_UNIT] = self._texture(image, linear, mipmaps)

    def set_mesh(self, vertices: np.ndarray, faces: np.ndarray, uv: np.ndarray, normals: np.ndarray) -> None:
        self.faces, self.centroids = faces.astype(np.int32), vertices[faces].mean(1)
        self.indices = self.context.buffer(self.faces.tobytes())
        self.attributes = [
            (self.context.buffer(values.astype(np.float32).tobytes()), f"{values.shape[1]}f", name)
            for name, values in (("vertex_position", vertices), ("vertex_uv", uv), ("vertex_normal", normals))
        ]

    def set_target(self, frames: np.ndarray) -> None:
        self.target = np.ascontiguousarray(frames.transpose(0, 2, 3, 1)[:, ::-1])

    def draw(self, state: dict[str, Any], parameters: dict[str, np.ndarray]) -> np.ndarray:
        frames = np.empty((len(parameters["time"]), 4, *state["size"]), np.float32)
        for index, pixels in enumerate(self._frames(parameters, **state)):
            frames[index] = pixels[::-1].transpose(2, 0, 1)
        return frames

    def error(self, state: dict[str, Any], parameters: dict[str, np.ndarray]) -> float:
        total = 0.0
        frames = self._frames(parameters, channels=self.target.shape[-1], **state)
        for pixels, target in zip(frames, self.target, strict=True):
            pixels -= target
            total += float(np.square(pixels, out=pixels).sum())
        return total / self.target.size

    def draw_glsl(self, scene: GlslScene, uniforms: dict[str, np.ndarray]) -> np.ndarray:
        program = self.context.program(*(x if "#version" in x else f"#version 330\n{x}" for x in scene[:2]))
        buffers = [
            (self.context.buffer(values.astype(np.float32).tobytes()), f"{values.shape[1]}f", f"vertex_{name}")
            for name, values in scene.attributes.items()
            if f"vertex_{name}" in program
        ]
        geometry = self.context.vertex_array(program, buffers, self.context.buffer(scene.faces.astype("i4").tobytes()))
        height, width = scene.size
        self._resize_canvas(width, height, 1)
        textures = {name: self._texture(t.image, False, "MIPMAP" in t.filter) for name, t in scene.textures.items()}
        for unit, (name, texture) in enumerate(textures.items()):
            _, wrap, minifying = scene.textures[name]
            texture.filter = getattr(moderngl, minifying), getattr(moderngl, minifying.partition("_")[0])
            texture.use(unit)
            if name in program:
                program[name] = unit
            for axis in GL_TEXTURE_WRAP_S, GL_TEXTURE_WRAP_T:
                self.texture_parameter(GL_TEXTURE_2D, axis, WRAP_MODES[wrap])
        self.context.front_face = "cw"
        self.context.enable_only(
            (moderngl.BLEND if scene.blend else moderngl.DEPTH_TEST) | scene.cull * moderngl.CULL_FACE
        )
        self.context.blend_func = tuple(getattr(moderngl, factor) for factor in scene.blend or ("ONE", "ZERO"))
        frames = []
        for index in range(len(uniforms["time"])):
            values = {name: value[index] for name, value in uniforms.items()}
            if "object_to_clip" in program:
                values["object_to_clip"] = object_to_clip(values, width / height).T
                values["object_to_world"] = object_to_world(values).T
            for name in program:
                # A compiler may have gathered the uniforms into a struct.
                if isinstance(uniform := program[name], moderngl.Uniform) and (own := name.split(".")[-1]) in values:
                    numbers = values[own].ravel()[: uniform.dimension * uniform.array_length]
                    uniform.write(numbers.astype("f4" if uniform.fmt.endswith("f") else "i4").tobytes())
            self.canvas.use()
            self.canvas.clear(color=(*scene.background, 1.0))
            geometry.render()
            frames.append(np.frombuffer(self.canvas.read(components=3, dtype="f4"), "f4").reshape(height, width, 3))
        self.context.blend_func = moderngl.ONE, moderngl.ONE_MINUS_SRC_ALPHA
        return np.stack(frames)[:, ::-1].transpose(0, 3, 1, 2).copy()

    def _frames(
        self,
        parameters: dict[str, np.ndarray],
        effect: str,
        flat: bool,
        size: tuple[int, int],
        clear: tuple[float, float, float, float],
        wrap: str,
        samples: int,
        supersampling: int,
        channels: int = 4,
    ) -> Iterator[np.ndarray]:
        """Each frame as `(H, W, channels)`, bottom row first, in a buffer that the next frame reuses."""
        height, width = size
        opaque = effect == "web"
        program = self._program("web" if opaque else "quad" if flat else "mesh", effect)
        geometry = self.context.vertex_array(program, [a for a in self.attributes if a[2] in program], self.indices)
        self._resize_canvas(width * supersampling, height * supersampling, samples)
        for unit, texture in self.textures.items():
            texture.use(unit)
            for axis in GL_TEXTURE_WRAP_S, GL_TEXTURE_WRAP_T:
                self.texture_parameter(GL_TEXTURE_2D, axis, WRAP_MODES[wrap])
        blended_mesh = not opaque and not flat
        self.context.enable_only(
            (0 if flat else moderngl.DEPTH_TEST) | (0 if opaque else moderngl.BLEND) | blended_mesh * moderngl.CULL_FACE
        )
        self.indices.write(self.faces.tobytes())
        pixels = np.empty((height * supersampling, width * supersampling, channels), np.float32)
        for index in range(len(parameters["time"])):
            values = {name: value[index] for name, value in parameters.items()}
            if not flat:
                matrix = object_to_clip(values, width / height)
                values["object_to_clip"] = matrix.T  # OpenGL reads columns first
            if blended_mesh:
                # Blending is only right from back to front, and a mirrored object turns its faces round, as in Unity.
                self.indices.write(self.faces[np.argsort(-self.centroids @ matrix[3, :3], kind="stable")].tobytes())
                self.context.front_face = "cw" if values["scale"].prod() > 0 else "ccw"
            for name in values.keys() & set(program):
                program[name].write(values[name].astype(np.float32).tobytes())  # type: ignore[union-attr]
            self.canvas.use()
            self.canvas.clear(color=clear)
            geometry.render()
            if samples > 1:
                self.context.copy_framebuffer(self.resolved, self.canvas)
            self.resolved.read_into(pixels, components=channels, dtype="f4")
            if supersampling > 1:
                yield pixels.reshape(height, supersampling, width, supersampling, channels).mean((1, 3))
            else:
                yield pixels

    def _texture(self, image: np.ndarray, linear: bool, mipmaps: bool | str) -> moderngl.Texture:
        channels, height, width = image.shape
        rgba = np.ones((4, height, width))
        rgba[: max(channels, 3)] = image
        if linear:
            rgba[:3] = np.where(rgba[:3] <= 0.04045, rgba[:3] / 12.92, ((rgba[:3] + 0.055) / 1.055) ** 2.4)
        # Float texels, because llvmpipe filters 8-bit ones in 8 bits.
        texels = rgba.transpose(1, 2, 0)[::-1].astype(np.float32).tobytes()
        texture = self.context.texture((width, height), 4, texels, dtype="f4")
        if mipmaps:
            texture.build_mipmaps()
        between_levels = moderngl.LINEAR_MIPMAP_NEAREST if mipmaps == "nearest" else moderngl.LINEAR_MIPMAP_LINEAR
        texture.filter = between_levels if mipmaps else moderngl.LINEAR, moderngl.LINEAR
        return texture

    def _program(self, vertex: str, fragment: str) -> moderngl.Program:
        if (vertex, fragment) not in self.programs:
            program = self.context.program(_source(f"{vertex}.vert"), _source("textures", f"{fragment}.frag"))
            program["main_texture"], program["noise_texture"] = MAIN_UNIT, NOISE_UNIT
            self.programs[vertex, fragment] = program
        return self.programs[vertex, fragment]

    def _resize_canvas(self, width: int, height: int, samples: int) -> None:
        if self.canvas_key != (width, height, samples):
            self.canvas = self._framebuffer(width, height, samples if samples > 1 else 0)
            self.resolved = self._framebuffer(width, height, 0) if samples > 1 else self.canvas
            self.canvas_key = width, height, samples

    def _framebuffer(self, width: int, height: int, samples: int) -> moderngl.Framebuffer:
        colour = self.context.renderbuffer((width, height), 4, samples=samples, dtype="f4")
        return self.context.framebuffer(colour, self.context.depth_renderbuffer((width, height), samples=samples))


def _source(*names: str) -> str:
    return "\n".join(["#version 330", *((SHADERS / f"{name}.glsl").read_text() for name in names)])


def main() -> None:
    renderer = Renderer()
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        method, arguments = pickle.load(sys.stdin.buffer)
        try:
            reply = None, getattr(renderer, method)(*arguments)
        except Exception:
            reply = traceback.format_exc(), None  # type: ignore[assignment]
        pickle.dump(reply, sys.stdout.buffer, protocol=5)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
