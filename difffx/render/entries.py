"""Soft geometric edges, which give a gradient to the motion of silhouettes, and of lines where surfaces intersect.

Where such an edge crosses a row or column of pixels, the image steps by the difference that it makes to the pixel just
outside it. That step is replaced by a ramp around the exact crossing, which moves with the vertices.

A pixel on a ramp is drawn from a list of entries, each of which is a face with some `FIELDS`. There is a group
for each ramp, and then one for the pixel's own stack. All here is pointwise, so it runs on tensors and on symbols.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import torch

from difffx.language.intrinsics import at_least, at_most, dot, saturate
from difffx.language.stages import Source
from difffx.language.vec import Value, Vec, as_value, map_channels
from difffx.render.shading import SCREEN, cross, from_pixel

ENTRY = Source("entry")  # all its fields, as one whole number

# Each one's first bit, and how many it has. The last is signed.
FIELDS = {
    "role": (0, 3),
    "closes": (3, 1),  # its ramp's group
    "edge": (4, 2),  # 1 more than the corner opposite the silhouette that it stands for, or 0 for the whole face
    "is_front": (6, 1),
    "is_fold": (7, 1),  # two sheets end there, where at a border one does
    "in_row": (8, 1),
    "backwards": (9, 1),  # from the outside pixel to the edge is towards the left or the top
    "step": (10, 0),  # from the outside pixel to this one, in that direction
}
LONGEST_STEP = 2**14 - 1  # with which a float32 still holds them all

_TINY = 1e-12


class Role(IntEnum):
    OWN = 0  # a fragment of the pixel itself
    OUTSIDE = 1  # one of the outside pixel
    # The edge, at its depth in the outside pixel's stack. An intersection is two entries, as they lie at that pixel.
    SILHOUETTE = 2
    NEARER = 3
    FARTHER = 4


class Change(NamedTuple):
    """What an entry does to its pixel: it adds `added`, and takes away `dimming` times the colour of its group."""

    added: Vec
    dimming: Value
    glow: Vec  # how much more light it brings in than white of its opacity would


class Entry:
    """`centre` is that of the pixel which it is listed for, and `corners` gives those of its face."""

    def __init__(self, word: Value, centre: Vec, corners: Callable[[Source], list[Vec]]) -> None:
        self._fields, self._face = {name: _field(word, *bits) for name, bits in FIELDS.items()}, corners
        self.closes, self.is_stacked = self._fields["closes"] > 0, self._fields["role"] <= float(Role.OUTSIDE)
        self._in_row, self._inward = self._fields["in_row"] > 0, 1 - 2 * self._fields["backwards"]
        away = self._fields["step"] * self._inward
        self.place = centre - Vec(torch.where(self._in_row, away, 0.0), torch.where(self._in_row, 0.0, away))
        self._is_edge, self._ends = self._fields["edge"] > 0, self._at_ends(SCREEN)
        line = self._across(self.place)
        before, after = (self._across(end) - line * end.z for end in self._ends)
        self._share = saturate(before / torch.where(abs(before - after) > 1e-9, before - after, 1.0))

    def corners(self, source: Source) -> list[Vec]:
        """For a silhouette, of a triangle that is the same all over, since the real one is often edge-on there."""
        point = self._at_crossing(self._at_ends(source))
        level = [point] * 3
        if source == SCREEN:
            (x, y), down = self.place.channels, 2 * self._fields["is_front"] - 1
            level = [Vec(x * point.z, y * point.z, point.z) for x, y in ((x, y), (x + 1, y), (x, y + down))]
        return [_where(self._is_edge, flat, real) for flat, real in zip(level, self._face(source))]

    def doubled(self, colour: Vec) -> Vec:
        """A fold is two fragments."""
        return colour * (1 + self._fields["is_fold"] * (1 - opacity_of(colour)))

    def nearness(self) -> Vec:
        """For an intersection: how its face's 1 / depth changes along x and y, and its value at the outside pixel."""
        meets = self._fields["role"] >= float(Role.NEARER)
        across, down, w = from_pixel([_where(meets, corner, 0.0) for corner in self._face(SCREEN)], self.place)
        weights, ones = cross(across, down), Vec(1.0, 1.0, 1.0)
        volume = dot(weights, w)
        sums = Vec(dot(cross(down, w), ones), dot(cross(w, across), ones), dot(weights, ones))
        return sums * (1 / torch.where(abs(volume) > _TINY, volume, 1.0))

    def change(self, colour: Vec, front: Vec, previous: Vec, apart: Vec, width: Value) -> Change:
        """`front` is its group's colour so far. The entry before it shows `previous`, and is nearer by `apart`."""
        is_silhouette, is_second = (self._fields["role"] == float(role) for role in (Role.SILHOUETTE, Role.FARTHER))
        ramp = _where(is_silhouette, self._silhouette(), self._intersection(_where(is_second, apart, 0.0)))
        (distance, squareness), step = ramp.channels, self._fields["step"]
        weight = squareness * (saturate((step - distance) * (1 / width) + 0.5) - (step > 0).type_as(step))
        seen, opacity = 1 - opacity_of(front), opacity_of(colour)
        slipped_in, swapped = (
            seen * colour + opacity * front,
            seen * (opacity_of(previous) * colour - opacity * previous),
        )
        return Change(
            _where(is_silhouette, slipped_in, _where(is_second, swapped, 0.0)) * weight,
            _where(is_silhouette, _alpha(colour) * weight, 0.0),
            _where(is_silhouette | is_second, at_least(_light(colour) - _alpha(colour), 0.0), 0.0),
        )

    # These two give how far the edge is from the outside pixel's centre, and how squarely it crosses. Its squareness to
    # the rows and to the columns sums to 1, so between them they move it just once.

    def _silhouette(self) -> Vec:
        (first, second), point = self._ends, self._at_crossing(self._ends)
        distance = self._along(point) / torch.where(self._is_edge, point.z, 1.0) - self._along(self.place)
        run = first.xy * second.z - second.xy * first.z
        return Vec(distance * self._inward, self._across(run).square() / at_least(dot(run, run), _TINY))

    def _intersection(self, apart: Vec) -> Vec:
        slope = self._along(apart)
        distance = -apart.z / torch.where(abs(slope) > _TINY, slope, _TINY)
        parting = dot(apart.xy, apart.xy)
        return Vec(
            at_most(at_least(distance, -0.5), 1.5), slope.square() / torch.where(parting > _TINY**2, parting, 1.0)
        )

    def _at_ends(self, source: Source) -> list[Vec]:
        corners, edge = self._face(source), self._fields["edge"]
        a, b, c = (edge == float(number) for number in (1, 2, 3))
        return [
            _where(a, corners[skip], _where(b, corners[(skip + 1) % 3], _where(c, corners[(skip + 2) % 3], 0.0)))
            for skip in (1, 2)
        ]

    def _at_crossing(self, ends: list[Vec]) -> Vec:
        return ends[0] + (ends[1] - ends[0]) * self._share

    def _along(self, vector: Vec) -> Value:
        return torch.where(self._in_row, vector.x, vector.y)

    def _across(self, vector: Vec) -> Value:
        return torch.where(self._in_row, vector.y, vector.x)


def softened(hard: Vec, change: Vec, glow: Vec) -> Vec:
    """Where several edges share a pixel, their ramps can overshoot."""
    soft, glow = hard + change, glow + at_least(_light(hard) - _alpha(hard), 0.0)
    opacity = at_most(at_least(_alpha(soft), at_most(_alpha(hard), 0.0)), at_least(_alpha(hard), 1.0))
    return Vec(at_most(at_least(_light(soft), at_most(_light(hard), 0.0)), at_least(opacity, 0.0) + glow), opacity)


def dimmed(colour: Vec, dimming: Value) -> Vec:
    return colour * _for_each_channel(dimming)


def opacity_of(colour: Vec) -> Value:
    """As a factor for a whole colour."""
    return _for_each_channel(_alpha(colour))


def _for_each_channel(opacity: Value) -> Value:
    return Vec(opacity, opacity) if isinstance(opacity, Vec) else opacity


def _light(colour: Vec) -> Vec:
    return Vec(*colour.channels[:3])


def _alpha(colour: Vec) -> Value:
    return as_value(colour.channels[3:])


def _field(word: Value, first: int, bits: int) -> Value:
    above = torch.floor(word * 0.5**first)
    return above - torch.floor(word * 0.5 ** (first + bits)) * 2.0**bits if bits else above


def _where(condition: Value, if_true: Value, if_false: Value) -> Value:
    return map_channels(torch.where, condition, if_true, if_false)
