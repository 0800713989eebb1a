"""`triangles.snap` and `triangles.set_up`, for one vertex and one triangle."""

import functools
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from difffx.render.kernels.series import nearest
from difffx.render.kernels.visibility.workspace import Workspace
from difffx.render.triangles import LARGEST_EXACT, SUBPIXELS


class Corner(NamedTuple):
    x: Any
    y: Any
    w: Any
    scale: Any


class Plane(NamedTuple):
    """`a x + b y + c`."""

    a: Any
    b: Any
    c: Any

    def at(self, x: Any, y: Any) -> Any:
        return self.a * x + (self.b * y + self.c)

    def steepness(self) -> Any:
        return self.a.code.call("sqrt", self.a * self.a + self.b * self.b)


class Box(NamedTuple):
    """Of pixels. The last two are past its end."""

    left: Any
    top: Any
    right: Any
    bottom: Any


def snap(space: Workspace) -> None:
    with space.code.items(space.size("vertices")) as vertex:
        x, y, w = space["screen"].row(vertex)
        x, y = ((c - 0.5 * w) * SUBPIXELS for c in (x, y))
        is_snappable = (w >= space.near) & (abs(x) < LARGEST_EXACT * w) & (abs(y) < LARGEST_EXACT * w)
        scale = is_snappable.where(1 / w, 1.0)
        x, y = (is_snappable.where(nearest(c * scale), c) for c in (x, y))
        space["vertices"].set_row(vertex, x, y, is_snappable.where(1.0, w), scale)


class Triangle:
    """Each method computes afresh, so that it costs only in the branch that asks."""

    def __init__(self, space: Workspace, face: Any) -> None:
        self.space, self.face = space, face
        self.corners = [Corner(*space["vertices"].row(vertex)) for vertex in space["faces"].row(face)]
        self.area = _sum([edge.c * corner.w for edge, corner in zip(self._edges(), self.corners)])
        self.is_front = self.area > 0
        self._too_near = [corner.w < space.near * corner.scale for corner in self.corners]

    def ends(self, edge: int) -> tuple[Corner, Corner]:
        """Of the edge opposite a corner."""
        return self.corners[(edge + 1) % 3], self.corners[(edge + 2) % 3]

    def is_drawn(self) -> Any:
        is_culled = self.area * self.space.code.number("culled_sign", "double") > 0
        has_area = self.area.differs(0) & (self.area - self.area).equals(0)
        return has_area & ~is_culled & ~functools.reduce(operator.and_, self._too_near)

    def edges(self) -> list[Plane]:
        """Positive inside."""
        return [Plane(*[self.is_front.where(term, 0 - term) for term in edge]) for edge in self._edges()]

    def nearness(self) -> Plane:
        terms = zip(*self._edges())
        return Plane(*[_sum([x * own.scale for x, own in zip(term, self.corners)]) / self.area for term in terms])

    def bounds(self) -> Box:
        is_unbounded, lows, highs = functools.reduce(operator.or_, self._too_near), [], []
        for axis, limit in enumerate((self.space.width.to("double"), self.space.height.to("double"))):
            p, q, r = (corner[axis] / (corner.w * SUBPIXELS) for corner in self.corners)
            lows.append(is_unbounded.where(0.0, p.at_most(q).at_most(r).ceil().at_least(0).at_most(limit)))
            highs.append(is_unbounded.where(limit, (p.at_least(q).at_least(r).floor() + 1).at_least(0).at_most(limit)))
        return Box(*[end.to("i64") for end in lows + highs])

    def is_unclipped(self, nearness: Any) -> Any:
        return (nearness <= 1 / self.space.near) & (nearness >= 1 / self.space.far)

    def _edges(self) -> list[Plane]:
        return [
            Plane((p.y * q.w - q.y * p.w) * SUBPIXELS, (p.w * q.x - q.w * p.x) * SUBPIXELS, p.x * q.y - q.x * p.y)
            for p, q in map(self.ends, range(3))
        ]


@contextmanager
def drawn_triangles(space: Workspace) -> Iterator[Triangle]:
    """A loop over them. A face that indexes no vertex is counted among the strays."""
    code = space.code
    with code.items(space.size("faces")) as face:
        vertices = space["faces"].row(face)
        is_sound = functools.reduce(operator.and_, [(v >= 0) & (v < space.size("vertices")) for v in vertices])
        with code.when(~is_sound):
            space.report("strays", 1)
        with code.when(is_sound):
            triangle = Triangle(space, face)
            with code.when(triangle.is_drawn()):
                yield triangle


def _sum(terms: list[Any]) -> Any:
    return functools.reduce(operator.add, terms)
