"""A flat effect at scattered points of the frame, with its slopes by forward mode: what a search draws."""

import functools
import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from difffx.compiler.derivatives import derivative
from difffx.compiler.program import Channel, Program
from difffx.compiler.tracer import Tracer
from difffx.language.intrinsics import at_most
from difffx.language.stages import Source
from difffx.language.vec import Value
from difffx.render import tiers
from difffx.render.draw import recipe_of
from difffx.render.job import Feed, Job
from difffx.render.pipeline import BACKGROUND_PICTURE, WEIGHT, Recipe, composited, whole_pass
from difffx.render.shading import PLACE
from difffx.scene.options import Options
from difffx.scene.stage import Scene

_PLACES = Source("image", "places")
_LONGEST = 2000  # steps, which take about five seconds to compile

# The inputs that move together when one unknown does.
Direction = tuple[Channel, ...]


class Points(NamedTuple):
    """`places` are `(2, P)`, in pixels from the top left. `background` is `(3, P)`, in the effect's colour space."""

    places: Tensor
    background: Tensor | None


def colours_at(points: Points, scene: Scene, options: Options) -> Tensor:
    """`(..., C, P)`: RGB over the background, or premultiplied RGBA without one."""
    recipe = recipe_of(scene, options, "hard")
    return _run(_colour_pass(recipe, points.background is not None), recipe, points, scene, options, {})


def slopes_at(
    points: Points, scene: Scene, options: Options, along: tuple[Direction, ...], weight: Tensor
) -> Tensor | None:
    """`(..., K, C, P)`: how the colours change in each of K directions, times a `weight` of `(..., 1, P)`.

    None for an effect so long that secants would be done before its slopes were compiled.
    """
    recipe = recipe_of(scene, options, "hard")
    code = _slope_pass(_colour_pass(recipe, points.background is not None), along)
    if code is None:
        return None
    return _run(code, recipe, points, scene, options, {WEIGHT: weight}).unflatten(-2, (len(along), -1))


def _run(
    code: Program, recipe: Recipe, points: Points, scene: Scene, options: Options, more: Mapping[Source, Tensor]
) -> Tensor:
    assert options.size
    count, frames = points.places.shape[-1], math.prod(scene.batch)
    feed = Feed(scene, options, recipe, options.size)
    images = {_PLACES: points.places, BACKGROUND_PICTURE: points.background, **more}
    feed.tensors = {source: feed.flattened(x[..., None, :], 3) for source, x in images.items() if x is not None}
    language = tiers.choose(options.backend, scene.like, frames * count, in_a_loop=True)
    return tiers.run(Job(code, feed, frames, points=count), language).view(*scene.batch, -1, count)


@functools.lru_cache(maxsize=64)
def _colour_pass(recipe: Recipe, over_background: bool) -> Program:
    tracer, program = Tracer(keeps_vectors=False), whole_pass(recipe)
    places = {Channel(PLACE, axis): tracer.input(Channel(_PLACES, axis)) for axis in range(2)}
    results = tracer.replay(program, tracer.substituting(places))
    colour: list[Value] = [results[index] for index in program.outputs.values()]
    if over_background:
        colour = composited(colour, [tracer.input(Channel(BACKGROUND_PICTURE, index)) for index in range(3)])
    elif len(colour) > 4:
        colour = [*composited(colour, [1.0] * 3), 1.0]
    clipped = recipe.kind.state.adds_light
    return tracer.program({index: at_most(x, 1.0) if clipped else x for index, x in enumerate(colour)})


@functools.lru_cache(maxsize=64)
def _slope_pass(colours: Program, along: tuple[Direction, ...]) -> Program | None:
    if len(colours.steps) > _LONGEST:
        return None
    tracer = Tracer(keeps_vectors=False)
    results, weight = tracer.replay(colours), tracer.input(Channel(WEIGHT))
    slopes = [
        weight * sum(derivative(results[index], tracer.input(channel)) for channel in direction)
        for direction in along
        for index in colours.outputs.values()
    ]
    # One point at the very centre of a ring must not spoil the sums over all.
    program = tracer.program({place: torch.where(abs(x) < math.inf, x, 0.0) for place, x in enumerate(slopes)})
    return program if len(program.steps) <= _LONGEST else None
