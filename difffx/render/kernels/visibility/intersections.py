"""Where surfaces that cut through each other change places between pixels."""

import functools
import operator
from typing import Any

from difffx.render.entries import Role
from difffx.render.kernels.visibility.ramps import Crossing, add_ramps, fields
from difffx.render.kernels.visibility.setup import Box, Plane, Triangle
from difffx.render.kernels.visibility.workspace import Workspace, face_of, packed

# Of 1 / depth, for each pixel. Surfaces that part more slowly lie on each other as far as float32 can tell.
_LEAST_PARTING = 2e-5
_WELL_INSIDE = 1e-4  # pixels from a triangle's edges: two that share an edge also meet there, but do not cross


class _Pair:
    """Two triangles, the `box` that they share, and how much nearer the first is."""

    def __init__(self, space: Workspace, *faces: Any) -> None:
        self.triangles = [Triangle(space, face) for face in faces]
        self.nearness = [triangle.nearness() for triangle in self.triangles]
        self.apart = Plane(*map(operator.sub, *self.nearness))
        p, q = (triangle.bounds() for triangle in self.triangles)
        self.box = Box(
            p.left.at_least(q.left), p.top.at_least(q.top), p.right.at_most(q.right), p.bottom.at_most(q.bottom)
        )

    def changes_order(self) -> Any:
        """Nearly all pairs keep theirs across the whole box."""
        left, top, right, bottom = (end.to("double") for end in self.box)
        corners = [self.apart.at(x, y) for x in (left - 1, right) for y in (top - 1, bottom)]
        return _any([value < 0 for value in corners]) & _any([value > 0 for value in corners])


def pair_up(space: Workspace) -> None:
    """Note the triangles that may cross, of those that lie directly behind each other on some pixel."""
    code, keys = space.code, space["keys"]
    with code.items(space.height * space.width) as pixel:
        first, layers = space.stack(pixel)
        with code.counting(1, layers) as layer:
            faces = [face_of(keys[first + layer + skip]) for skip in (-1, 0)]

            def is_new_since(earlier: Any) -> Any:
                theirs, count = space.stack(earlier.at_least(0))
                is_deep = (earlier >= 0) & (layer < count)
                at = is_deep.where(theirs, first) + layer
                return ~(is_deep & face_of(keys[at - 1]).equals(faces[0]) & face_of(keys[at]).equals(faces[1]))

            with (
                code.when(is_new_since(pixel - 1)),
                code.when(is_new_since(pixel - space.width)),
                code.when(_Pair(space, *faces).changes_order()),
                code.when(space.take("pairs", 2) + 2 <= space.size("pairs")),  # so the table is at most half full
            ):
                space["pairs"].slot_of((faces[0].at_most(faces[1]) << 32) + faces[0].at_least(faces[1]))


def cross_intersections(space: Workspace) -> None:
    code, sharing = space.code, space.size("sharing")
    with code.items(space.size("pairs") << sharing) as item:
        both = space["pairs"][item >> sharing]
        with code.when(both.differs(0)), code.counting(0, 2) as axis:
            pair, in_row = _Pair(space, both >> 32, both & 2**31 - 1), axis.equals(0)
            box, parts = pair.box, space.integer(1) << sharing
            first, end = in_row.where(box.top, box.left), in_row.where(box.bottom, box.right)
            with code.counting(first + (item & (parts - 1)), end, parts) as line:
                _cross(space, pair, in_row, line)


def _cross(space: Workspace, pair: _Pair, in_row: Any, line: Any) -> None:
    apart, at = pair.apart, line.to("double")
    slope = in_row.where(apart.a, apart.b)
    place = (0 - (in_row.where(apart.b, apart.a) * at + apart.c)) / slope
    x, y = in_row.where(place, at), in_row.where(at, place)
    nearness = pair.nearness[0].at(x, y)
    edges = [edge for triangle in pair.triangles for edge in triangle.edges()]
    is_inside = functools.reduce(operator.and_, [edge.at(x, y) > _WELL_INSIDE * edge.steepness() for edge in edges])
    with space.code.when(is_inside & (apart.steepness() > _LEAST_PARTING * nearness)):
        first, second = (packed(space.integer(0), triangle.face) for triangle in pair.triangles)
        nearer = (slope < 0).where(first, second) + fields(role=Role.NEARER)
        farther = (slope < 0).where(second, first) + fields(role=Role.FARTHER)
        # Their neighbours, which may be what covers the outside pixel, are nearer there by at most a pixel's worth.
        nearness = nearness + 2 * pair.nearness[0].steepness().at_least(pair.nearness[1].steepness())
        add_ramps(space, Crossing(in_row, line, place, space.code.constant(False, "i1"), nearness, nearer, farther))


def _any(conditions: list[Any]) -> Any:
    return functools.reduce(operator.or_, conditions)
