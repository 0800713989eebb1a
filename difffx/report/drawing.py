"""Shapes in pixels, drawn either as SVG or as an image."""

import functools
from collections.abc import Iterable, Sequence
from html import escape
from typing import Literal, NamedTuple

from PIL import Image, ImageDraw, ImageFont

Point = tuple[float, float]

_OVERSAMPLING = 2  # Pillow does not smooth its lines
_ANCHORS = {"start": "lm", "middle": "mm", "end": "rm"}


class Line(NamedTuple):
    points: Sequence[Point]
    colour: str
    width: float = 1


class Polygon(NamedTuple):
    points: Sequence[Point]
    colour: str


class Dot(NamedTuple):
    centre: Point
    colour: str
    radius: float = 2.5


class Text(NamedTuple):
    place: Point
    text: str
    colour: str
    anchor: Literal["start", "middle", "end"] = "start"
    size: int = 12


Shape = Line | Polygon | Dot | Text


def to_svg(shapes: Iterable[Shape]) -> str:
    """The elements for an `<svg>` to hold."""
    return "".join(map(_element, shapes))


def to_image(shapes: Iterable[Shape], width: int, height: int) -> Image.Image:
    large = Image.new("RGB", (width * _OVERSAMPLING, height * _OVERSAMPLING), "white")
    draw, texts = ImageDraw.Draw(large), []
    for shape in shapes:
        match shape:
            case Line(points, colour, thickness):
                draw.line(_enlarged(points), colour, round(thickness * _OVERSAMPLING))
            case Polygon(points, colour):
                draw.polygon(_enlarged(points), colour)
            case Dot(centre, colour, radius):
                draw.circle(_enlarged([centre])[0], radius * _OVERSAMPLING, colour)
            case Text():
                texts.append(shape)
    image = large.reduce(_OVERSAMPLING)
    for place, text, colour, anchor, size in texts:
        ImageDraw.Draw(image).text(place, text, colour, _font(size), _ANCHORS[anchor])
    return image


def _element(shape: Shape) -> str:
    match shape:
        case Line(points, colour, width):
            return f'<polyline points="{_listed(points)}" fill="none" stroke="{colour}" stroke-width="{width}"/>'
        case Polygon(points, colour):
            return f'<polygon points="{_listed(points)}" fill="{colour}"/>'
        case Dot((x, y), colour, radius):
            return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius}" fill="{colour}"/>'
    (x, y), text, colour, anchor, size = shape
    style = f'fill="{colour}" font-size="{size}" text-anchor="{anchor}" dominant-baseline="central"'
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(text)}</text>'


def _listed(points: Sequence[Point]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def _enlarged(points: Sequence[Point]) -> list[Point]:
    return [(x * _OVERSAMPLING, y * _OVERSAMPLING) for x, y in points]


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
