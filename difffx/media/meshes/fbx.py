"""FBX, through Assimp, in metres with y up."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import assimp_py as assimp
import numpy as np

from difffx.media.meshes.part import Part, check_count

_STEPS = (
    assimp.Process_ValidateDataStructure
    | assimp.Process_Triangulate
    | assimp.Process_SortByPType  # sets lines and points apart
    | assimp.Process_JoinIdenticalVertices
    | assimp.Process_GlobalScale
)


def read_parts(path: Path) -> Iterator[Part]:
    path.open("rb").close()  # for the system's own word on a file that cannot be opened
    scene = assimp.import_file(str(path), _STEPS)
    placed = [(scene.meshes[index], transform) for index, transform in _instances(scene.root_node, np.eye(4))]
    placed = [(mesh, transform) for mesh, transform in placed if mesh.num_indices == 3 * mesh.num_faces]
    check_count(path, sum(mesh.num_faces for mesh, _ in placed))
    for mesh, transform in placed:
        uv = _rows(mesh.texcoords[0], mesh.num_vertices)[:, :2] if mesh.texcoords else None
        normals = _rows(mesh.normals, mesh.num_vertices) if mesh.normals else None
        colours = _rows(mesh.colors[0], mesh.num_vertices) if mesh.colors else None
        vertices, faces = _rows(mesh.vertices, mesh.num_vertices), _rows(mesh.indices, mesh.num_faces)
        yield Part(vertices, faces, uv, normals, transform, colours)


def _instances(node: Any, above: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    transform = above @ np.array(node.transformation)
    yield from ((index, transform) for index in node.mesh_indices)
    for child in node.children:
        yield from _instances(child, transform)


def _rows(view: memoryview, count: int) -> np.ndarray:
    """A copy, because Assimp's views do not keep their memory alive."""
    return np.array(view).reshape(count, -1)
