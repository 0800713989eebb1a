"""Mesh files. All their formats are right-handed, and difffx is not."""

import importlib
import os
from pathlib import Path

import numpy as np
import torch

from difffx.errors import InputError
from difffx.files.atomic import replacing_file
from difffx.files.suffixes import MESH_READERS
from difffx.media.meshes.part import Part, check_count
from difffx.scene.mesh import Mesh

MIRROR = np.diag([-1.0, 1.0, 1.0, 1.0])


def load_mesh(path: str | os.PathLike[str]) -> Mesh:
    """All triangles of an OBJ, glTF, GLB or FBX file as one mesh in Unity's space. Materials are not read."""
    path = Path(path)
    if path.suffix.lower() not in MESH_READERS:
        raise InputError(f"{path}: a mesh's name must end in one of {', '.join(MESH_READERS)}")
    try:
        reader = importlib.import_module(f"{__name__}.{MESH_READERS[path.suffix.lower()]}")  # each is slow to load
        read = list(reader.read_parts(path))
        parts = [_to_unity(path, part) for part in read]
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror or f'{error} is missing'}") from error
    except Exception as error:  # trimesh validates nothing, so a malformed file can fail in any way
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(f"{path}: it is cut short or malformed ({cause})") from error
    if not parts:
        raise InputError(f"{path}: it holds no triangles")
    vertices, faces, uv, normals = zip(*parts)
    starts = np.cumsum([0, *map(len, vertices)])
    triangles = np.concatenate([part + start for part, start in zip(faces, starts)])
    check_count(path, len(triangles))
    positions, coordinates, directions = (torch.from_numpy(np.concatenate(x)).float() for x in (vertices, uv, normals))
    if not all(values.isfinite().all() for values in (positions, coordinates, directions)):
        raise InputError(f"{path}: it holds a number that is not finite")
    return Mesh(positions, torch.from_numpy(triangles), coordinates, directions, _colours(read))


def save_mesh(path: str | os.PathLike[str], mesh: Mesh) -> None:
    """An OBJ that `load_mesh` and Unity read back as the same geometry."""
    if Path(path).suffix.lower() != ".obj":
        raise InputError(f"{path}: a mesh can only be written as .obj")
    if mesh.vertices.ndim != 2 or mesh.normals.ndim != 2:
        raise InputError(f"{path}: an OBJ holds one mesh, not a batch of them")
    vertices, uv, normals = (x.detach().cpu().double().numpy() for x in (mesh.vertices, mesh.uv, mesh.normals))
    with replacing_file(path) as temporary, temporary.open("w", newline="\n") as file:
        np.savetxt(file, vertices @ MIRROR[:3, :3], "v %.9g %.9g %.9g")
        np.savetxt(file, uv, "vt %.9g %.9g")
        np.savetxt(file, normals @ MIRROR[:3, :3], "vn %.9g %.9g %.9g")
        np.savetxt(file, np.repeat(mesh.faces.cpu().numpy()[:, ::-1] + 1, 3, 1), "f" + " %d/%d/%d" * 3)


def _to_unity(path: Path, part: Part) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    if part.uv is None or part.uv.shape != (len(part.vertices), 2):
        raise InputError(f"{path}: some or all of its faces have no uv coordinates; unwrap it and export them")
    transform = MIRROR @ part.transform
    linear = transform[:3, :3]
    vertices = part.vertices @ linear.T + transform[:3, 3]
    faces = np.asarray(part.faces, np.int64)
    if faces.min() < 0 or faces.max() >= len(vertices):
        raise InputError(f"{path}: a face uses a vertex that does not exist")
    mirrored = np.linalg.det(linear) < 0
    faces = faces[:, ::-1] if mirrored else faces
    normals = _smooth_normals(vertices, faces) if part.normals is None else part.normals @ np.linalg.pinv(linear)
    return vertices, faces, part.uv, normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-30)


def _colours(parts: list[Part]) -> torch.Tensor | None:
    """White where a part has none."""
    if all(part.colours is None for part in parts):
        return None
    given = [np.ones((len(part.vertices), 3)) if part.colours is None else part.colours for part in parts]
    return torch.from_numpy(
        np.concatenate([np.pad(c, ((0, 0), (0, 4 - c.shape[1])), constant_values=1) for c in given])
    ).float()


def _smooth_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Weighted by angle, and shared across uv seams: otherwise Web would tear the mesh open along them."""
    from trimesh import Trimesh

    points, welded = np.unique(vertices, axis=0, return_inverse=True)
    welded = welded.ravel()
    return np.asarray(Trimesh(points, welded[faces], process=False).vertex_normals)[welded]
