"""One piece of a mesh file, as each format's reader gives it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from difffx.errors import MAX_TRIANGLES, InputError


class Part(NamedTuple):
    vertices: np.ndarray
    faces: np.ndarray
    uv: np.ndarray | None
    normals: np.ndarray | None
    transform: np.ndarray
    colours: np.ndarray | None = None  # RGB or RGBA, from 0 to 1


def check_count(path: Path, triangles: int) -> None:
    if triangles > MAX_TRIANGLES:
        raise InputError(f"{path}: {triangles:,} triangles are more than the limit of {MAX_TRIANGLES:,}")
