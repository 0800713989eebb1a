"""The operations that effects are written in.

A condition is a number: exactly 0 or 1 in the exact shader, and between the two when relaxed.
"""

import functools
import operator
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch.fx import Proxy

from difffx.core.vec import Value, Vec, map_channels

_NARROWEST = 1e-9


def _intrinsic(function: Callable[..., Value]) -> Callable[..., Value]:
    """Map `function` over channels, and keep it whole in a trace so that an exported shader calls it by name."""

    def scalar(*args: Value) -> Value:
        for arg in args:
            if isinstance(arg, Proxy):
                return arg.tracer.create_proxy("call_function", function, args, {})
        return function(*args)

    @functools.wraps(function)
    def mapped(*args: Value) -> Value:
        return map_channels(scalar, *args)

    return mapped


@_intrinsic
def select(condition: Value, if_true: Value, if_false: Value, /) -> Value:
    """`condition ? if_true : if_false`, blending the two while the condition is undecided."""
    return condition * if_true + (1 - condition) * if_false


@_intrinsic
def lerp(start: Value, end: Value, weight: Value, /) -> Value:
    return start + (end - start) * weight


@_intrinsic
def saturate(x: Value, /) -> Value:
    """Clamp to [0, 1]. This is continuous as it stands; `Soft.saturate` also rounds its corners."""
    # From torch 2.14, `clamp` has no gradient at its bounds, where a colour of exactly 1 would then be stuck.
    return torch.where(x < 0, 0.0, torch.where(x > 1, 1.0, x))


def logical_and(a: Value, b: Value) -> Value:
    return a * b


def logical_or(a: Value, b: Value) -> Value:
    return a + b - a * b


def logical_not(a: Value) -> Value:
    return 1 - a


class Kept(NamedTuple):
    """A fragment's colour, with the condition that it was not discarded."""

    colour: Vec
    kept: Value


def discard(colour: Vec | Kept, where: Value) -> Kept:
    """What a fragment function returns in order to drop its fragment where a condition holds."""
    if isinstance(colour, Kept):
        return Kept(colour.colour, logical_and(colour.kept, logical_not(where)))
    return Kept(colour, logical_not(where))


class Soft:
    """Comparisons relaxed to `sigmoid(margin / softness)`.

    A softness of 0 is the exact shader, ties included; a softness given as a tensor must be positive. With
    `straight_through`, values are exact and gradients are the relaxed ones.
    """

    def __init__(self, softness: Value = 0.0, straight_through: bool = False) -> None:
        self.exact = isinstance(softness, int | float) and softness == 0
        self.softness = softness
        self.straight_through = straight_through

    def less(self, a: Value, b: Value) -> Value:
        return self._below(operator.lt, a, b)

    def less_equal(self, a: Value, b: Value) -> Value:
        return self._below(operator.le, a, b)

    def greater(self, a: Value, b: Value) -> Value:
        return self._below(operator.lt, b, a)

    def greater_equal(self, a: Value, b: Value) -> Value:
        return self._below(operator.le, b, a)

    def step(self, edge: Value, x: Value) -> Value:
        """HLSL's `step`: whether `x >= edge`."""
        return self.less_equal(edge, x)

    def clip(self, colour: Vec | Kept, x: Value) -> Kept:
        """HLSL's `clip`: discard where `x < 0`."""
        return discard(colour, self.less(x, 0.0))

    def smoothstep(self, low: Value, high: Value, x: Value) -> Value:
        """HLSL's `smoothstep` for `low <= high`. Where the two are equal it is the hard cut `x > low`."""

        def scalar(low: Value, high: Value, x: Value) -> Value:
            width = high - low
            width = max(width, _NARROWEST) if isinstance(width, int | float) else width.clamp_min(_NARROWEST)
            t = saturate((x - low) * (1 / width))
            exact = t * t * (3 - 2 * t)
            if self.exact:
                return exact
            # A ramp much wider than the softness has its own gradient; a narrower one needs the sigmoid's.
            own_share = width * width / (width * width + self.softness * self.softness)
            return self._choose(exact, lerp(self._sigmoid(x - (low + high) * 0.5), exact, own_share))

        return map_channels(scalar, low, high, x)

    def saturate(self, x: Value) -> Value:
        """`saturate` with rounded corners, so that values just outside [0, 1] keep a gradient."""

        def scalar(x: Value) -> Value:
            if self.exact:
                return saturate(x)
            return self._choose(saturate(x), self._softplus(x) - self._softplus(x - 1))

        return map_channels(scalar, x)

    def _below(self, holds: Callable[[Value, Value], Value], a: Value, b: Value) -> Value:
        def scalar(a: Value, b: Value) -> Value:
            margin = b - a
            if not self.exact and not self.straight_through:
                return self._sigmoid(margin)
            exact = holds(a, b).type_as(margin)
            return exact if self.exact else self._choose(exact, self._sigmoid(margin))

        return map_channels(scalar, a, b)

    def _choose(self, exact: Value, relaxed: Value) -> Value:
        return exact.detach() + (relaxed - relaxed.detach()) if self.straight_through else relaxed

    def _sigmoid(self, margin: Value) -> Value:
        return torch.sigmoid(margin * (1 / self.softness))

    def _softplus(self, x: Value) -> Value:
        positive = torch.where(x < 0, 0.0, x)
        return positive - self.softness * torch.log(self._sigmoid(2 * positive - x))
