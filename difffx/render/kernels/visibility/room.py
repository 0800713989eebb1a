"""How large the tables must be, which is only known once they have been filled."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from difffx.render.entries import LONGEST_STEP
from difffx.render.job import Shape
from difffx.render.kernels.visibility.intersections import cross_intersections, pair_up
from difffx.render.kernels.visibility.ramps import list_entries
from difffx.render.kernels.visibility.silhouettes import cross_silhouettes, weld
from difffx.render.kernels.visibility.workspace import COUNTS, TABLES
from difffx.render.triangles import CULLED_SIGN, check_counts, check_faces

# They follow each other once the stacks are sorted, and need these tables.
EDGE_STAGES = (weld, cross_silhouettes, pair_up, cross_intersections, list_entries)
EDGE_TABLES = ("edges", "sheets", "pairs", "ramps", "last_ramps", "points", "entries")

_MARGIN = 1.25  # over what was needed before, since the next step of a loop needs about as much
_SLOTS_A_FACE = 4  # it has three edges, most of which it shares


class Covered(NamedTuple):
    """Tables are `(B, N)`, but for those that all frames share. `most` has each of `COUNTS`, for any one frame."""

    tables: dict[str, Tensor]
    most: dict[str, int]


def length_of(table: str, sizes: dict[str, int]) -> int:
    return sizes[TABLES[table].rows] * TABLES[table].width


def numbers_of(shape: Shape, sizes: dict[str, int]) -> dict[str, float]:
    """The arguments of a `Workspace`, but for its tables."""
    view = {
        "near": shape.near,
        "far": shape.far,
        "culled_sign": CULLED_SIGN[shape.cull],
        "edge_width": shape.edge_width,
    }
    return {name: float(value) for name, value in view.items()} | {f"{name}_size": n for name, n in sizes.items()}


def with_room(shape: Shape, size: tuple[int, int], attempt: Callable[[dict[str, int]], dict[str, Tensor]]) -> Covered:
    """`attempt` fills tables of the sizes that it is given. It is made again if any was too small."""
    (frames, vertices, _), faces, (height, width) = shape.screen.shape, len(shape.faces), size
    reach = min(math.ceil(shape.edge_width / 2), LONGEST_STEP)
    room = _room_so_far(frames, faces, size, reach, shape.screen.is_cpu)
    fixed = {"height": height, "width": width, "pixels": height * width, "reach": reach, "counts": len(COUNTS)}
    fixed |= {"vertices": vertices, "faces": faces, "edges": _SLOTS_A_FACE * faces, "sharing": 0}
    while True:
        sizes = fixed | room
        tables = attempt(sizes)
        most = dict(zip(COUNTS, tables["tally"].amax(0).tolist()))
        if most["strays"]:
            check_faces(shape.faces, vertices)
        check_counts(most["fragments"], most["deepest"])
        short = [name for name in room if most[name] > sizes[name]]
        if not short:
            return Covered(tables | {"point_counts": tables["tally"][:, COUNTS.index("points")]}, most)
        room |= {name: int(_MARGIN * most[name]) for name in short}


@functools.lru_cache(maxsize=256)
def _room_so_far(frames: int, faces: int, size: tuple[int, int], reach: int, is_cpu: bool) -> dict[str, int]:
    """For work of this kind, and changed in place. It starts at about what a ball that fills the frame needs."""
    ramps = 32 * sum(size) * reach
    # A CPU sorts one frame at a time, and the memory that it never reaches costs nothing.
    fragments, pieces = (4 * math.prod(size), faces + 128 * size[0]) if is_cpu else (1, 4 * min(faces, sum(size)))
    return {"fragments": fragments, "pieces": pieces, "pairs": 2 * sum(size), "ramps": ramps, "entries": 8 * ramps}
