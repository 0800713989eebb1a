"""A scene as frames, or as their loss against a target."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from difffx.compiler.evaluate import ahead_of_time
from difffx.compiler.loss import Pointwise, traced_loss
from difffx.compiler.program import Program
from difffx.errors import InputError
from difffx.language.stages import Definition, Source
from difffx.render import tiers
from difffx.render.corners import corners_of
from difffx.render.job import Feed, Job, Shape, Surface
from difffx.render.passes import run_vertices
from difffx.render.pipeline import (
    BACKGROUND_COLOUR,
    BACKGROUND_PICTURE,
    TARGET,
    WEIGHT,
    Pipeline,
    Recipe,
    Scoring,
    StillPass,
    pipeline,
    scoring_pass,
    vertex_pass,
)
from difffx.render.shading import SCREEN
from difffx.scene.colour import as_background, blended, over
from difffx.scene.options import Options
from difffx.scene.sampler import Sampling
from difffx.scene.stacks import remembered
from difffx.scene.stage import Scene, broadcast

Background = Tensor | Sequence[float] | None

_MESH_SIZE = (256, 256)
_WHITE = (1.0, 1.0, 1.0)


class Goal(NamedTuple):
    """`target` is RGB over the `background`, or premultiplied RGBA without one. `weight` scales each pixel's `loss`."""

    loss: Pointwise
    target: Tensor
    background: Background = None
    weight: Tensor | None = None
    per_frame: bool = False


def draw(scene: Scene, options: Options, background: Background = None) -> Tensor:
    """Premultiplied `(..., 4, H, W)`, or what `over` makes of that and a `background`."""
    scene = _with_softness(scene, options)
    return _shown(_layered(scene, options, options.size or _own_size(scene)), options, background).to(scene.dtype)


def mean_loss(scene: Scene, options: Options, goal: Goal) -> Tensor:
    """Without storing the frames, where it can."""
    images = _compared_images(scene, options, goal)
    scene, (channels, *size) = _with_softness(scene, options), goal.target.shape[-3:]
    for source, image in images.items():
        scene = scene._replace(batch=broadcast(scene.batch, source.name, image.shape[:-3]))
    loss = None if torch.compiler.is_compiling() else traced_loss(goal.loss)
    is_pointwise = options.supersample == 1 and not options.linear
    over_white = scene.material.kind.state.blend == "multiplied" and goal.background is None
    job, language = job_of(scene, options, (size[0], size[1]), in_a_loop=True)
    if loss is None or not is_pointwise or over_white or not isinstance(job.pixel, Program):
        drawn = _shown(_frames(job, language), options, goal.background)
        drawn = over(drawn, None, linear=options.linear) if goal.background is None else drawn
        errors = goal.loss(drawn, images[TARGET])
        errors = errors if goal.weight is None else errors * images[WEIGHT]
        return errors.mean((-3, -2, -1)) if goal.per_frame else errors.mean()

    feed = job.feed
    for source, image in images.items():
        if source == BACKGROUND_COLOUR:
            feed.held[source] = image[..., 0, 0]
        else:
            feed.tensors[source] = feed.flattened(image, 3)
    feed.held |= {source: [value] for source, value in loss.constants.items()}
    background = next((source for source in images if source not in (TARGET, WEIGHT)), None)
    code = scoring_pass(job.pixel, Scoring(loss.program, background, goal.weight is not None))
    scale = 1 / (channels * math.prod(size) * (1 if goal.per_frame else job.frames))
    errors = tiers.run(job._replace(pixel=code, total="frames" if goal.per_frame else "all", scale=scale), language)
    return errors.view(scene.batch) if goal.per_frame else errors


def moved_vertices(scene: Scene, options: Options, output: str, chosen: Tensor | None = None) -> list[Tensor]:
    """The channels of one output of the vertex stage, which broadcast to `(..., V)`, or over the `chosen` vertices."""
    recipe = recipe_of(scene, options, None)
    feed = Feed(scene, options, recipe, options.size or _MESH_SIZE)
    return run_vertices(vertex_pass(recipe, (output,)), feed, chosen)[output]


def _layered(scene: Scene, options: Options, size: Sequence[int]) -> Tensor:
    return _frames(*job_of(scene, options, (size[0], size[1]), in_a_loop=torch.is_grad_enabled()))


def _frames(job: Job, language: str | None) -> Tensor:
    """Colour, and one opacity or three."""
    image, options = tiers.run(job, language), job.feed.options
    if options.supersample > 1:
        image = F.avg_pool2d(image, options.supersample)
    return image.view(*job.feed.scene.batch, *image.shape[1:])


def _shown(layered: Tensor, options: Options, background: Background) -> Tensor:
    if background is not None:
        return blended(layered, background, linear=options.linear)
    if layered.shape[-3] == 4:
        return layered
    # One alpha cannot hold what a multiplied effect does to each channel, so it is shown over white.
    return F.pad(blended(layered, _WHITE, linear=False), (0, 0, 0, 0, 0, 1), value=1.0)


def job_of(scene: Scene, options: Options, size: tuple[int, int], *, in_a_loop: bool) -> tuple[Job, str | None]:
    """With the language of its kernels, if it is to have any."""
    size, frames = (size[0] * options.supersample, size[1] * options.supersample), math.prod(scene.batch)
    stage, triangles = scene.stage, scene.stage.mesh.faces.shape[0] if scene.stage.mesh else 0
    language = tiers.choose(
        options.backend, scene.like, frames * math.prod(size), frames * triangles, in_a_loop=in_a_loop
    )
    fills_frame = stage.mesh is None and not stage.thinning and _is_plainly(stage.rect, [0, 0, 1, 1])
    fills_frame = fills_frame and _is_plainly(stage.rotation, [0, 0, 0])
    border = "soft" if options.edge_softness > 0 else None if fills_frame and language != "cuda" else "hard"
    recipe = recipe_of(scene, options, None if stage.mesh else border)
    passes, feed = _pipeline(recipe), Feed(scene, options, recipe, size)
    if language and (moving := tuple([still.image for still in passes.stills if _is_left_in(still, feed, language)])):
        passes = pipeline(recipe._replace(unhoisted=moving))
    for still in passes.stills:
        feed.tensors[still.image] = _still_image(still, feed, fills_frame, language)
    if stage.mesh is None or passes.vertex is None or passes.fragment is None:
        return Job(passes.pixel, feed, frames), language
    feed.tensors |= corners_of(passes.vertex, feed, frames, language)
    view = *stage.clip_planes, scene.material.kind.state.cull, float(options.edge_softness * options.supersample)
    surface = Surface(passes.fragment, passes.layering, Shape(feed.tensors[SCREEN], stage.mesh.faces, *view))
    return Job(passes.pixel, feed, frames, surface), language


def _pipeline(recipe: Recipe) -> Pipeline:
    # Only a plain function and plain tuples are constants to `torch.compile`.
    return ahead_of_time(_pipeline_from, recipe.kind, tuple([(*each,) for each in recipe.samplings]), *recipe[2:])


def _pipeline_from(kind: type[Definition], samplings: tuple[Any, ...], *rest: Any) -> Pipeline:
    return pipeline(Recipe(kind, tuple(map(Sampling._make, samplings)), *rest))


def recipe_of(scene: Scene, options: Options, border: str | None) -> Recipe:
    kind = scene.material.kind
    samplings = [
        Sampling.of(name, _constant(placed.image.shape[-3]), kind.declared_textures[name], options)
        for name, placed in scene.material.textures.items()
    ]
    relaxed = True if options.relaxed else False  # noqa: SIM210 (a branch makes `torch.compile` settle it)
    on_mesh = scene.stage.mesh is not None
    turned = not on_mesh and not _is_plainly(scene.stage.rotation, [0, 0, 0])
    return Recipe(kind, tuple(samplings), relaxed, relaxed and options.straight_through, on_mesh, border, turned)  # type: ignore[arg-type]


def _constant(channels: int) -> int:
    """Even where `torch.compile` has made a shape symbolic."""
    return 4 if channels == 4 else 3 if channels == 3 else 1


def _is_left_in(still: StillPass, feed: Feed, language: str) -> bool:
    """Whether storing it would only cost. A GPU keeps it in registers, unless its texture wants a gradient."""
    if language == "cuda" and not (
        torch.is_grad_enabled() and feed.get(Source("texture", still.sampling.name)).requires_grad
    ):
        return True
    return any(feed.varies(source) for source in still.code.reads if source.group not in ("texture", "place", "layer"))


def _still_image(still: StillPass, feed: Feed, fills_frame: bool, language: str | None) -> Tensor:
    placed = feed.scene.material.textures[still.sampling.name]
    texel_for_pixel = (
        fills_frame and still.is_own and placed.image.shape[-2:] == feed.size and not still.sampling.mipmaps
    )
    if texel_for_pixel and _is_plainly(placed.tiling, [1, 1]) and _is_plainly(placed.offset, [0, 0]):
        return feed.flattened(feed.get(Source("texture", still.sampling.name)).view(placed.image.shape), 3)
    uniforms = [source for source in still.code.reads if source.group not in ("texture", "place")]
    tensors = [feed.get(source) for source in uniforms if feed.numbers(source) is None]
    job = Job(still.code, feed, max([tensor.shape[0] for tensor in tensors] + [1]))
    is_plain = tiers.is_eager() and job.frames == 1 and all([x.is_cpu and not x.requires_grad for x in tensors])
    if not is_plain or sum([source.group == "texture" for source in still.code.reads]) > 1:
        return tiers.run(job, language)
    key = still, feed.size, *(tuple(feed.numbers(source) or feed.get(source)[0].tolist()) for source in uniforms)
    return remembered(placed.image, key, lambda: tiers.run(job, language))


def _own_size(scene: Scene) -> tuple[int, int]:
    """The main texture's, unless that is a single colour and another is not."""
    sizes = [(placed.image.shape[-2], placed.image.shape[-1]) for placed in scene.material.textures.values()]
    plain = (1, 1) if scene.material.kind.stored_shader is None else _MESH_SIZE  # an imported one may need no texture
    return _MESH_SIZE if scene.stage.mesh else next(iter([size for size in sizes if size != (1, 1)]), plain)


def _with_softness(scene: Scene, options: Options) -> Scene:
    shape = options.softness.shape if isinstance(options.softness, Tensor) else ()
    return scene._replace(batch=broadcast(scene.batch, "softness", shape)) if shape else scene


def _compared_images(scene: Scene, options: Options, goal: Goal) -> dict[Source, Tensor]:
    target, channels = goal.target, 4 if goal.background is None else 3
    if target.shape[-3:-2] != (channels,) or not target.is_floating_point():
        raise InputError(
            f"target must be float, of shape (..., {channels}, H, W) {'without' if channels == 4 else 'with'} "
            f"a background, not {target.dtype} {tuple(target.shape)}"
        )
    images, widths = {TARGET: target.to(scene.like)}, {TARGET: channels, BACKGROUND_PICTURE: 3, WEIGHT: 1}
    if goal.background is not None:
        behind = as_background(goal.background, scene.like.dtype)
        is_flat = behind.shape[-2:] == (1, 1)
        images |= {BACKGROUND_COLOUR: behind} if is_flat else {BACKGROUND_PICTURE: behind.to(scene.like.device)}
    if goal.weight is not None:
        images[WEIGHT] = goal.weight.to(scene.like)
    for source, image in images.items():
        expected = (widths.get(source), *(options.size or target.shape[-2:]))
        if source in widths and image.shape[-3:] != expected:
            raise InputError(f"{source.name} must have shape (..., {str(expected)[1:]}, not {tuple(image.shape)}")
    return images


def _is_plainly(value: Tensor, constant: list[float]) -> bool:
    """Whether it is this constant, where that can be known without waiting for a device or losing a gradient."""
    if not tiers.is_eager() or not value.is_cpu or (value.requires_grad and torch.is_grad_enabled()):
        return False
    return value.numel() == len(constant) and value.flatten().tolist() == constant
