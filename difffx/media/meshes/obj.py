"""OBJ, through trimesh."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from trimesh.exchange.obj import load_obj

from difffx.errors import InputError
from difffx.media.meshes.part import Part, check_count
from difffx.media.meshes.polygons import triangulate


def read_parts(path: Path) -> Iterator[Part]:
    # trimesh finds statements by "\nv " and the like, so it gets only the geometry, spaced in just that way.
    text = path.read_text("utf-8-sig", "replace").replace("\\\n", " ")
    statements = re.findall(r"^[ \t]*(v|vt|vn|f)[ \t]+([^#\n]*)", text, re.MULTILINE)
    check_count(path, sum(len(values.split()) - 2 for kind, values in statements if kind == "f"))
    for part in load_obj(io.StringIO(_triangulated(list(_plain_obj(path, statements))))).get("geometry", {}).values():
        uv = getattr(part["visual"], "uv", None)
        yield Part(
            part["vertices"], part["faces"], uv, part.get("vertex_normals"), np.eye(4), part.get("vertex_colors")
        )


def _plain_obj(path: Path, statements: list[tuple[str, str]]) -> Iterator[tuple[str, list[str]]]:
    counts = {"v": 0, "vt": 0, "vn": 0}
    for kind, text in statements:
        values = text.split()
        if len(values) < (2 if kind == "vt" else 3) or (kind == "f" and re.search(r"(?<!\d)0+\b", text)):
            raise InputError(f"{path}: the line '{kind} {text[:60].strip()}' has too few values, or an index of 0")
        if kind != "f":
            counts[kind] += 1
        elif "-" in text:
            # A negative index counts back from this line; trimesh would count from the end of the file.
            corners = (zip(corner.split("/"), counts.values()) for corner in values)
            values = ["/".join(str(int(i) + n + 1) if "-" in i else i for i, n in corner) for corner in corners]
        yield kind, values


def _triangulated(statements: list[tuple[str, list[str]]]) -> str:
    """The text of an OBJ. trimesh would make a fan of each polygon, which overfills a concave one."""
    lines = [" ".join([kind, *values]) for kind, values in statements]
    by_sides = defaultdict(list)
    for line, (kind, values) in enumerate(statements):
        if kind == "f" and len(values) > 3:
            by_sides[len(values)].append(line)
    positions = np.array([values[:3] for kind, values in statements if kind == "v" and by_sides], float)
    for numbers in by_sides.values():
        polygons = [statements[line][1] for line in numbers]
        corners = np.array([[int(corner.partition("/")[0]) - 1 for corner in polygon] for polygon in polygons])
        for line, polygon, triangles in zip(numbers, polygons, triangulate(positions[corners]).tolist()):
            lines[line] = "\n".join(f"f {polygon[a]} {polygon[b]} {polygon[c]}" for a, b, c in triangles if a != b)
    return "\n".join(filter(None, lines))
