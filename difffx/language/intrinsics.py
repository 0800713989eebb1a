"""A shader's built-in functions. A trace keeps each whole, so that an exported shader calls it by name.

A condition is a number: exactly 0 or 1 in the exact shader, and between the two when relaxed.
"""

import functools
from collections.abc import Callable

import torch

from difffx.errors import InputError
from difffx.language.vec import Value, Vec, map_channels, tracer_of

# What each means, in simpler operations.
DEFINITIONS: dict[str, Callable[..., Value]] = {}

NARROWEST = 1e-9  # a ramp of no width is this wide, and rises
_SHORTEST = 1e-20  # of a squared length, which keeps its gradient finite at the origin


def _intrinsic(definition: Callable[..., Value]) -> Callable[..., Value]:
    """One that acts on each channel."""
    return _kept_whole(functools.wraps(definition)(lambda *args: map_channels(definition, *args)))


def _kept_whole(definition: Callable[..., Value]) -> Callable[..., Value]:
    name = definition.__name__
    DEFINITIONS[name] = definition

    @functools.wraps(definition)
    def call(*args: Value) -> Value:
        tracer = tracer_of(args)
        return definition(*args) if tracer is None else tracer.apply(name, *args)

    return call


@_intrinsic
def select(condition: Value, if_true: Value, if_false: Value, /) -> Value:
    """`condition ? if_true : if_false`, blending the two while the condition is undecided."""
    return condition * if_true + (1 - condition) * if_false


@_intrinsic
def lerp(start: Value, end: Value, weight: Value, /) -> Value:
    """From `start` at a weight of 0 to `end` at 1."""
    return start + (end - start) * weight


@_intrinsic
def saturate(x: Value, /) -> Value:
    """Clamp to [0, 1]. This is continuous as it stands; `Soft.saturate` also rounds its corners."""
    return at_least(at_most(x, 1.0), 0.0)


# From torch 2.14, `clamp` has no gradient at its bounds, where a colour of exactly 1 would then be stuck.
@_intrinsic
def at_least(x: Value, low: Value, /) -> Value:
    return where(x < low, low, x)


@_intrinsic
def at_most(x: Value, high: Value, /) -> Value:
    return where(x > high, high, x)


@_intrinsic
def smoothstep(low: Value, high: Value, x: Value, /) -> Value:
    width = high - low
    t = saturate((x - low) * (1 / where(abs(width) < NARROWEST, NARROWEST, width)))
    return t * t * (3 - 2 * t)


@_intrinsic
def frac(x: Value, /) -> Value:
    return x - torch.floor(x)


@_intrinsic
def ceil(x: Value, /) -> Value:
    return -torch.floor(-x)


@_intrinsic
def nearest(x: Value, /) -> Value:
    """The nearest whole number, and of two the even one."""
    below = torch.floor(x)
    up = (x - below > 0.5) | ((x - below == 0.5) & (frac(below * 0.5) > 0))
    return torch.where(up, below + 1, below)


@_intrinsic
def sign(x: Value, /) -> Value:
    return (x > 0).type_as(x) - (x < 0).type_as(x)


@_intrinsic
def sigmoid(x: Value, /) -> Value:
    small = torch.exp(torch.where(x < 0, x, -x))
    return torch.where(x < 0, small, 1.0) / (1 + small)


@_kept_whole
def dot(a: Vec, b: Vec) -> Value:
    """The sum of the products of the channels."""
    products = Vec(a * b).channels
    return sum(products[1:], products[0])


@_kept_whole
def length(a: Vec) -> Value:
    """The Euclidean norm, with a finite gradient at the origin."""
    return at_least(dot(a, a), _SHORTEST).sqrt()


@_kept_whole
def normalize(a: Vec) -> Vec:
    """The vector at length 1."""
    return a * (1 / length(a))


def ddx(x: Value) -> Value:
    """How much a value changes from one pixel to the next on its right: its derivative there."""
    return _screen_derivative("ddx", x)


def ddy(x: Value) -> Value:
    """How much a value changes from one pixel to the next above it: its derivative there."""
    return _screen_derivative("ddy", x)


def fwidth(x: Value) -> Value:
    """`abs(ddx(x)) + abs(ddy(x))`: about how much a value changes across a pixel."""
    return abs(ddx(x)) + abs(ddy(x))


def logical_and(a: Value, b: Value) -> Value:
    """Whether both conditions hold."""
    return a * b


def logical_or(a: Value, b: Value) -> Value:
    """Whether either condition holds."""
    return a + b - a * b


def logical_not(a: Value) -> Value:
    """Whether a condition does not hold."""
    return 1 - a


def frozen(x: Value) -> Value:
    """With neither a gradient nor a screen derivative."""
    return x.detach() if (tracer := tracer_of([x])) is None else tracer.apply("frozen", x)


def where(condition: Value, if_true: Value, if_false: Value) -> Value:
    """`torch.where`, which also takes a comparison of two plain numbers."""
    if isinstance(condition, bool):
        return if_true if condition else if_false
    return torch.where(condition, if_true, if_false)


def _screen_derivative(name: str, x: Value) -> Value:
    if (tracer := tracer_of([x])) is None:
        raise InputError(f"{name} needs an effect that can be traced, and a value that it computes")
    return tracer.apply(name, x)
