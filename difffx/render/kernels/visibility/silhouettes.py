"""Where borders and folds pass between pixels.

Edges are welded by where they land, so a uv seam is no silhouette. Triangles on opposite sides of an edge cancel.
"""

from typing import Any

from difffx.render.entries import Role
from difffx.render.kernels.visibility.ramps import Crossing, add_ramps, fields
from difffx.render.kernels.visibility.setup import Corner, Triangle, drawn_triangles
from difffx.render.kernels.visibility.workspace import Workspace, mixed, packed
from difffx.render.triangles import LARGEST_EXACT, SUBPIXELS

_NET, _OWNER = 0, 1  # the columns of `sheets`: how many more lie on one side, and the last edge of a face that has it


def weld(space: Workspace) -> None:
    with drawn_triangles(space) as triangle:
        for edge in range(3):
            p, q = triangle.ends(edge)
            with space.code.when(_is_snapped(p) & _is_snapped(q)):  # an edge that crosses the near plane stays hard
                first, second = _spot(p), _spot(q)
                slot = space["edges"].slot_of((mixed(first.at_most(second)) + first.at_least(second)) | 1)
                side = ((first < second) ^ triangle.is_front).where(space.integer(-1), 1)
                space["sheets"].update("add", (slot, _NET), side)
                space["sheets"].update("max", (slot, _OWNER), 3 * triangle.face + edge)


def cross_silhouettes(space: Workspace) -> None:
    """So many items share the lines of each edge as `sharing` has bits."""
    code, sharing = space.code, space.size("sharing")
    with code.items(space.size("edges") << sharing) as item:
        net, owner = space["sheets"].row(item >> sharing)
        with code.when(net.differs(0)):
            face, edge, parts = owner / 3, owner % 3, space.integer(1) << sharing
            p, q = (Corner(*space["vertices"].row(space["faces"][face, (edge + skip) % 3])) for skip in (1, 2))
            is_on_the_right = (net > 0) ^ (_spot(q) < _spot(p))
            entry = packed(space.integer(0), face) + fields(
                role=Role.SILHOUETTE,
                edge=edge + 1,
                is_front=Triangle(space, face).is_front.to("i64"),
                is_fold=(abs(net) > 1).to("i64"),
            )
            with code.counting(0, 2) as axis:
                in_row = axis.equals(0)
                along = [in_row.where(end.y, end.x) * (1 / SUBPIXELS) for end in (p, q)]
                across = [in_row.where(end.x, end.y) * (1 / SUBPIXELS) for end in (p, q)]
                limit = in_row.where(space.height, space.width)
                lines = [end.ceil().to("i64").at_least(0).at_most(limit) for end in along]
                backwards = is_on_the_right ^ in_row.where(p.y > q.y, q.x > p.x)
                first = lines[0].at_most(lines[1]) + (item & (parts - 1))
                with code.counting(first, lines[0].at_least(lines[1]), parts) as line:
                    gone, whole = line.to("double") - along[0], along[1] - along[0]
                    place = across[0] + gone * (across[1] - across[0]) / whole
                    nearness = p.scale + (q.scale - p.scale) * (gone / whole)
                    add_ramps(space, Crossing(in_row, line, place, backwards, nearness, entry, space.integer(0)))


def _is_snapped(corner: Corner) -> Any:
    return corner.w.equals(1) & (abs(corner.x) <= LARGEST_EXACT) & (abs(corner.y) <= LARGEST_EXACT)


def _spot(corner: Corner) -> Any:
    return (corner.x.to("i64") << 32) + corner.y.to("i64")
