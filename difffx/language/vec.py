"""Shader-style vectors. Their channels stay apart, so each broadcasts on its own and unused ones cost nothing."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

# A tensor, a number, a `Vec`, or the symbol that stands for a tensor while a function is traced.
Value = Any

_SWIZZLES = ("rgba", "xyzw")


class Symbolic:
    """The base of the compiler's symbols. The language hands whatever is done to one to its `tracer`."""

    tracer: Any


def tracer_of(args: Iterable[Value]) -> Any:
    """The tracer of any symbol among these, or None where they are plain values."""
    for arg in args:
        for channel in channels_of(arg):
            if isinstance(channel, Symbolic):
                return channel.tracer
    return None


def channels_of(value: Value) -> tuple[Value, ...]:
    return value.channels if isinstance(value, Vec) else (value,)


def as_value(channels: Iterable[Value]) -> Value:
    """A scalar, or a `Vec`."""
    first, *rest = channels
    return Vec(first, *rest) if rest else first


def map_channels(function: Callable[..., Value], *args: Value) -> Value:
    """Apply `function` to each channel of the vectors among `args`; scalars go to every channel."""
    widths = {len(arg.channels) for arg in args if isinstance(arg, Vec)}
    if not widths:
        return function(*args)
    if len(widths) > 1:
        raise ValueError(f"cannot combine vectors of {' and '.join(map(str, sorted(widths)))} channels")
    if (tracer := tracer_of(args)) is not None and tracer.keeps_vectors:
        whole = function(*[tracer.gather(arg) if isinstance(arg, Vec) else arg for arg in args])
        return tracer.split(whole, max(widths))
    rows = [[arg.channels[i] if isinstance(arg, Vec) else arg for arg in args] for i in range(max(widths))]
    return Vec(*[function(*row) for row in rows])


def _forward(function: Callable[..., Value]) -> Callable[..., Vec]:
    return lambda *args: map_channels(function, *args)


def _reflected(function: Callable[..., Value]) -> Callable[..., Vec]:
    return lambda right, left: map_channels(function, left, right)


class Vec:
    """`Vec(c.rgb, 1.0)` joins channels; `v.r`, `v.rgb` and `v.zx` pick them. Arithmetic and `torch.sin(v)` map."""

    channels: tuple[Value, ...]

    def __init__(self, *parts: Value) -> None:
        self.channels = tuple([c for part in parts for c in channels_of(part)])

    def __getattr__(self, swizzle: str) -> Value:
        for letters in _SWIZZLES:
            if all(letter in letters for letter in swizzle):
                picked = [self.channels[letters.index(letter)] for letter in swizzle]
                return picked[0] if len(picked) == 1 else Vec(*picked)
        raise AttributeError(f"a Vec has no {swizzle!r}: pick channels with the letters of 'rgba' or 'xyzw'")

    def __iter__(self) -> Iterator[Value]:
        return iter(self.channels)

    def __repr__(self) -> str:
        return f"Vec{self.channels}"

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Vec:
        return map_channels(functools.partial(function, **(kwargs or {})), *args)

    __add__, __radd__ = _forward(operator.add), _reflected(operator.add)
    __sub__, __rsub__ = _forward(operator.sub), _reflected(operator.sub)
    __mul__, __rmul__ = _forward(operator.mul), _reflected(operator.mul)
    __truediv__, __rtruediv__ = _forward(operator.truediv), _reflected(operator.truediv)
    __pow__, __neg__, __abs__ = _forward(operator.pow), _forward(operator.neg), _forward(operator.abs)
