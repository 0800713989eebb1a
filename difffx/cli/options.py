"""The types of the command line's values. Nothing here imports torch."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click


class Parsed(click.ParamType):
    """A value that `parse` reads, or refuses with a ValueError. `form` shows how to write it."""

    def __init__(self, form: str, parse: Callable[[str], Any]) -> None:
        self.name, self.parse = form, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self.parse(value)
        except ValueError:
            self.fail(f"{value!r} is not of the form {self.name}", param, ctx)


def number(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(text)
    return value


def numbers(text: str) -> tuple[float, ...]:
    return tuple(map(number, text.split(",")))


def vector(form: str, element: Callable[[str], Any] = number, separators: str = ",") -> Parsed:
    def parse(text: str) -> tuple[Any, ...]:
        parts = tuple(map(element, re.split(f"[{separators}]", text)))
        if len(parts) != len(re.split(f"[{separators}]", form)):
            raise ValueError(text)
        return parts

    return Parsed(form, parse)


def named(form: str, parse: Callable[[str], Any]) -> Parsed:
    def split(text: str) -> tuple[str, Any]:
        name, value = text.split("=", 1)
        return name.strip(), parse(value)

    return Parsed(form, split)


def _frames(text: str) -> slice:
    start, stop = (int(end) if end.strip() else None for end in text.split(":"))
    return slice(start, stop)


def _positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


NUMBER = Parsed("N", number)
TIMES = Parsed("T,T,...", numbers)
NAMES = Parsed("NAME,...", lambda text: [name.strip() for name in text.split(",")])
FRAMES = Parsed("A:B", _frames)
BOX = vector("X,Y,W,H", int)
UV, XYZ = vector("U,V"), vector("X,Y,Z")
GRID, SIZE = (vector(form, _positive, "x,") for form in ("COLUMNSxROWS", "WIDTHxHEIGHT"))
VALUE = named("NAME=V[,V...]", numbers)
RANGE = named("NAME=LOW:HIGH", vector("LOW:HIGH", number, ":,").parse)
TEXTURE = named("NAME=FILE", Path)
RENAMING = named("OLD=NEW", str.strip)
