"""A shader, its textures and its values, turned into jobs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, get_args

import torch
from torch import Tensor
from torch.nn import functional as F

from difffx.core.vec import Vec
from difffx.errors import MAX_PIXELS, InputError
from difffx.render import shading, tiers
from difffx.render.camera import object_to_screen, project
from difffx.render.colour import as_background, over
from difffx.render.edges import soften
from difffx.render.job import Backend, Job, Surface, as_value
from difffx.render.mesh import Mesh
from difffx.render.stacks import as_stack
from difffx.render.texture import Wrap
from difffx.render.triangles import Cull


@dataclass(frozen=True)
class Options:
    """How to draw. Every function and module takes these as keywords.

    size: `(H, W)`; by default the main texture's for a flat effect, and 256 x 256 on a mesh.
    softness: the width of every relaxed comparison, in the units compared; 0 is the exact shader.
    straight_through: draw the exact shader, but give the gradients of the relaxed one.
    edge_softness: the width of geometric edges in pixels; at 0 they are hard and have no gradient.
    supersample: average this many samples along each axis of a pixel.
    mipmaps: sample textures trilinearly.
    wrap: "repeat", "clamp" or "mirror".
    linear: decode both textures from sRGB, and return linear light.
    backend: "auto" uses fused kernels for large jobs; "portable" and "fused" force the choice.
    """

    size: tuple[int, int] | None = None
    softness: float | Tensor = 0.01
    straight_through: bool = False
    edge_softness: float = 0.0
    supersample: int = 1
    mipmaps: bool = False
    wrap: Wrap = "repeat"
    linear: bool = False
    backend: Backend = "auto"

    def __post_init__(self) -> None:
        if self.size is not None and (len(self.size) != 2 or min(self.size) < 1):
            raise InputError(f"size must be (H, W) with both at least 1, not {self.size}")
        if self.size is not None and math.prod(self.size) > MAX_PIXELS:
            raise InputError(f"size {self.size} is past the limit of {MAX_PIXELS:,} pixels")
        if not isinstance(self.softness, Tensor) and not self.softness >= 0:
            raise InputError(f"softness must be at least 0, not {self.softness}")
        if self.edge_softness < 0 or self.supersample < 1:
            raise InputError("edge_softness must be at least 0, and supersample at least 1")
        for name, choice, choices in (("wrap", self.wrap, _WRAPS), ("backend", self.backend, _BACKENDS)):
            if choice not in choices:
                raise InputError(f"{name} must be one of {', '.join(choices)}, not {choice!r}")


_WRAPS, _BACKENDS = get_args(Wrap), get_args(Backend)


class Shader(NamedTuple):
    vertex: shading.VertexFunction
    fragment: shading.FragmentFunction
    blend: bool
    cull: Cull


class Scene(NamedTuple):
    """Textures are `(..., C, h, w)` and every value is `(..., K)`, all of one floating dtype.

    Without a mesh, the shader is drawn on a quad.
    """

    shader: Shader
    main: Tensor
    noise: Tensor
    values: dict[str, Tensor]
    mesh: Mesh | None
    clip_planes: tuple[float, float]


def draw(scene: Scene, options: Options) -> Tensor:
    """Premultiplied `(..., 4, H, W)`."""
    batch = _batch_shape(scene, options)
    job = _job(scene, options, batch)
    image = tiers.run(job, options.backend)
    if job.surface is not None and options.edge_softness > 0:
        image = soften(image, job, job.surface, options.edge_softness * options.supersample)
    if options.supersample > 1:
        image = F.avg_pool2d(image, options.supersample)
    return image.view(*batch, *image.shape[1:])


def mean_squared_error(
    scene: Scene,
    options: Options,
    target: Tensor,
    background: Tensor | Sequence[float] | None,
    weight: Tensor | None,
    per_frame: bool,
) -> Tensor:
    """The error of `over(draw(...), background)` against `target`, without storing the frames where it can."""
    images = _compared_images(scene, options, target, background, weight)
    channels, *size = target.shape[-3:]
    options = replace(options, size=(size[0], size[1]))
    batch = _batch_shape(scene, options, {name[1:]: image.shape[:-3] for name, image in images.items()})
    if options.supersample > 1 or options.linear or (scene.mesh is not None and options.edge_softness > 0):
        squares = (over(draw(scene, options), background, linear=options.linear) - target).square()
        errors = (squares if weight is None else squares * weight).mean((-3, -2, -1))
        return errors if per_frame else errors.mean()
    job = _job(scene, options, batch)
    images = {name: _flatten(image, batch, 3) for name, image in images.items()}
    flat = {name: images.pop(name)[..., 0, 0] for name in list(images) if images[name].shape[-2:] == (1, 1)}
    job = replace(job, uniforms=job.uniforms | flat, images=job.images | images)
    job = replace(job, function=shading.SquaredError(job.function), total="frames" if per_frame else "all")
    errors = tiers.run(job, options.backend) / (channels * math.prod(size))
    return errors.view(batch) if per_frame else errors / math.prod(batch)


def _compared_images(
    scene: Scene, options: Options, target: Tensor, background: Tensor | Sequence[float] | None, weight: Tensor | None
) -> dict[str, Tensor]:
    channels = 4 if background is None else 3
    if target.shape[-3:-2] != (channels,) or not target.is_floating_point():
        raise InputError(
            f"target must be float, of shape (..., {channels}, H, W) {'without' if background is None else 'with'} "
            f"a background, not {target.dtype} {tuple(target.shape)}"
        )
    height, width = options.size or target.shape[-2:]
    images = {"_target": target.to(scene.main.dtype)}
    if background is not None:
        images["_background"] = as_background(background, scene.main)
    if weight is not None:
        images["_weight"] = weight.to(scene.main.dtype)
    for name, image in images.items():
        expected = ({"_target": channels, "_background": 3, "_weight": 1}[name], height, width)
        if image.shape[-3:] != expected and (name, image.shape[-2:]) != ("_background", (1, 1)):
            raise InputError(f"{name[1:]} must have shape (..., {str(expected)[1:]}, not {tuple(image.shape)}")
    return images


def screen_vertices(shader: Shader, values: dict[str, Tensor], vertex: shading.Vertex, size: tuple[int, int]) -> Vec:
    """Move `(..., V)` vertices by the vertex function and project them. Values are `(..., K)`."""
    p = shading.Values(**{name: as_value(value[..., None].unbind(-2)) for name, value in values.items()})
    matrix = Vec(*object_to_screen(values, size).flatten(-2)[..., None].unbind(-2))
    return project(matrix, shader.vertex(vertex, p))


def _job(scene: Scene, options: Options, batch: tuple[int, ...]) -> Job:
    height, width = options.size or ((256, 256) if scene.mesh is not None else scene.main.shape[-2:])
    size = (height * options.supersample, width * options.supersample)
    uniforms, textures = _uniforms_and_textures(scene, options, batch, size)
    relaxed = isinstance(options.softness, Tensor) or options.softness > 0
    shade = shading.Shading(scene.shader.fragment, scene.shader.blend, relaxed, options.straight_through)
    sampling = shading.Sampling(options.wrap, options.mipmaps)
    if (mesh := scene.mesh) is not None:
        attributes = (_flatten(mesh.vertices, batch, 2), _flatten(mesh.normals, batch, 2), mesh.uv[None])
        moved = screen_vertices(scene.shader, uniforms, shading.Vertex(*[Vec(*a.unbind(2)) for a in attributes]), size)
        screen = torch.stack([c.expand(math.prod(batch), mesh.uv.shape[0]) for c in moved.channels], 2)
        surface = Surface(
            shading.ShadeSurface(sampling, shade), screen, mesh.uv, mesh.faces, *scene.clip_planes, scene.shader.cull
        )
        return Job(shading.surface_colour, size, uniforms, textures=textures, surface=surface)

    backend, images = tiers.choose(options.backend, math.prod(batch) * math.prod(size)), {}
    fills_frame = _is_plainly(uniforms["rect"], [0, 0, 1, 1])
    for (name, (tiling, offset)), given in zip(shading.TEXTURES.items(), (scene.main, scene.noise)):
        texel_for_pixel = fills_frame and textures[name].shape[-2:] == size and not options.mipmaps
        if texel_for_pixel and _is_plainly(uniforms[tiling], [1, 1]) and _is_plainly(uniforms[offset], [0, 0]):
            images[name] = _flatten(textures[name].view(given.shape), batch, 3)
        else:
            needed = {
                key: uniforms[key]
                for key in (tiling, offset, "rect", "mip_bias", "_frame", f"{name}_layer", f"{name}_size")
            }
            images[name] = tiers.run(
                Job(shading.SampleQuad(sampling, name), size, needed, {}, {name: textures[name]}), backend
            )
    # A kernel tests the border for free, and would have to be compiled again without it.
    border = "soft" if options.edge_softness > 0 else None if fills_frame and backend == "portable" else "hard"
    return Job(shading.ShadeQuad(shade, border), size, uniforms, images)


def _uniforms_and_textures(
    scene: Scene, options: Options, batch: tuple[int, ...], size: tuple[int, int]
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    like, textures = scene.main, {}
    uniforms = {name: _flatten(value, batch, 1) for name, value in scene.values.items()}
    uniforms["_one"] = like.new_ones(1, 1)
    uniforms["_frame"] = like.new_tensor([[size[1], size[0]]])
    uniforms["_edge_softness"] = uniforms["_one"] * (options.edge_softness * options.supersample)
    if isinstance(options.softness, Tensor):
        uniforms["_softness"] = _flatten(options.softness.to(like)[..., None], batch, 1).clamp_min(1e-12)
    else:
        uniforms["_softness"] = uniforms["_one"] * options.softness
    for name, texture in zip(shading.TEXTURES, (scene.main, scene.noise)):
        stack = textures[name] = as_stack(texture, options.linear, options.mipmaps)
        layers = torch.arange(stack.shape[0], dtype=like.dtype, device=like.device)
        uniforms[f"{name}_layer"] = _flatten(layers.view(*texture.shape[:-3], 1), batch, 1)
        uniforms[f"{name}_size"] = like.new_tensor([[texture.shape[-1], texture.shape[-2]]])
    return uniforms, textures


def _is_plainly(uniform: Tensor, constant: list[float]) -> bool:
    """Whether it is this constant, where that can be known without waiting for a device or losing a gradient."""
    if not tiers.is_eager() or not uniform.is_cpu or (uniform.requires_grad and torch.is_grad_enabled()):
        return False
    return uniform.tolist() == [constant]


def _batch_shape(scene: Scene, options: Options, more: dict[str, torch.Size] | None = None) -> tuple[int, ...]:
    shapes = {"main": scene.main.shape[:-3], "noise": scene.noise.shape[:-3]} | (more or {})
    shapes.update({name: value.shape[:-1] for name, value in scene.values.items()})
    if scene.mesh is not None:
        shapes.update({"vertices": scene.mesh.vertices.shape[:-2], "normals": scene.mesh.normals.shape[:-2]})
    if isinstance(options.softness, Tensor):
        shapes["softness"] = options.softness.shape
    # `torch.broadcast_shapes` imports SymPy, which takes longer than a small fit, and names no argument.
    batch: tuple[int, ...] = ()
    for name, shape in shapes.items():
        rank = max(len(batch), len(shape))
        pairs = list(zip((1,) * (rank - len(batch)) + batch, (1,) * (rank - len(shape)) + tuple(shape)))
        if any([b == 0 or (a != b and a != 1 and b != 1) for a, b in pairs]):
            raise InputError(
                f"{name} has leading shape {tuple(shape)}, which must broadcast with {batch} and hold a frame"
            )
        batch = tuple([b if a == 1 else a for a, b in pairs])
    return batch


def _flatten(tensor: Tensor, batch: tuple[int, ...], trailing: int) -> Tensor:
    """Merge the leading dimensions into one: of every frame, or of 1 where all frames share the tensor."""
    tail = tensor.shape[-trailing:]
    shared = math.prod(tensor.shape[:-trailing]) == 1
    return (tensor if shared else tensor.expand(*batch, *tail)).reshape(-1, *tail)
