"""OBJ and glTF meshes, through trimesh. Both formats are right-handed, and difffx is not."""

import io
import json
import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import torch

from difffx.errors import MAX_TRIANGLES, InputError
from difffx.files.atomic import replacing_file
from difffx.render.mesh import Mesh

MIRROR = np.diag([-1.0, 1.0, 1.0, 1.0])
GLB_HEAD = struct.Struct("<4sIII4s")  # magic, version, file length, and the JSON chunk's length and type
COMPRESSIONS = {"KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_meshopt_compression"}


class _Part(NamedTuple):
    vertices: np.ndarray
    faces: np.ndarray
    uv: np.ndarray | None
    normals: np.ndarray | None
    transform: np.ndarray


def load_mesh(path: str | os.PathLike[str]) -> Mesh:
    """All triangles of an OBJ, glTF or GLB file as one mesh in Unity's space. Materials are not read."""
    path = Path(path)
    reader = {".obj": _obj_parts, ".gltf": _gltf_parts, ".glb": _gltf_parts}.get(path.suffix.lower())
    if reader is None:
        raise InputError(f"{path}: a mesh must be an .obj, .gltf or .glb file")
    try:
        parts = [_to_unity(path, part) for part in reader(path)]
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
    _check_count(path, len(triangles))
    positions, coordinates, directions = (torch.from_numpy(np.concatenate(x)).float() for x in (vertices, uv, normals))
    if not all(values.isfinite().all() for values in (positions, coordinates, directions)):
        raise InputError(f"{path}: it holds a number that is not finite")
    return Mesh(positions, torch.from_numpy(triangles), coordinates, directions)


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


def _obj_parts(path: Path) -> Iterator[_Part]:
    from trimesh.exchange.obj import load_obj

    # trimesh finds statements by "\nv " and the like, so it gets only the geometry, spaced in just that way.
    text = path.read_text("utf-8-sig", "replace").replace("\\\n", " ")
    statements = re.findall(r"^[ \t]*(v|vt|vn|f)[ \t]+([^#\n]*)", text, re.MULTILINE)
    _check_count(path, sum(len(values.split()) - 2 for kind, values in statements if kind == "f"))
    for part in load_obj(io.StringIO("\n".join(_plain_obj(path, statements)))).get("geometry", {}).values():
        uv = getattr(part["visual"], "uv", None)
        yield _Part(part["vertices"], part["faces"], uv, part.get("vertex_normals"), np.eye(4))


def _plain_obj(path: Path, statements: list[tuple[str, str]]) -> Iterator[str]:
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
        yield " ".join([kind, *values])


def _gltf_parts(path: Path) -> Iterator[_Part]:
    from trimesh.exchange.gltf import load_glb, load_gltf
    from trimesh.resolvers import FilePathResolver
    from trimesh.scene.transforms import SceneGraph

    data, beside = path.read_bytes(), FilePathResolver(str(path.absolute()))
    if path.suffix.lower() == ".glb":
        magic, version, _, length, kind = GLB_HEAD.unpack_from(data)
        tree, buffers = _plain_gltf(path, data[GLB_HEAD.size :][:length]), data[GLB_HEAD.size + length :]
        head = GLB_HEAD.pack(magic, version, GLB_HEAD.size + len(tree) + len(buffers), len(tree), kind)
        scene = load_glb(io.BytesIO(head + tree + buffers), beside, skip_materials=True)
    else:
        scene = load_gltf(io.BytesIO(_plain_gltf(path, data)), beside, skip_materials=True)
    graph = SceneGraph(scene["base_frame"])
    for edge in scene["graph"]:
        graph.update(**edge)
    placed = [(scene["geometry"][name], transform) for transform, name in map(graph.get, graph.nodes_geometry)]
    placed = [(part, transform) for part, transform in placed if "faces" in part]
    _check_count(path, sum(len(part["faces"]) for part, _ in placed))
    for part, transform in placed:
        uv = part.get("vertex_attributes", {}).get("_UV")
        if uv is not None:  # integers are fractions of their range, and glTF's v runs downwards
            uv = uv / (np.iinfo(uv.dtype).max if uv.dtype.kind in "iu" else 1) * (1, -1) + (0, 1)
        yield _Part(part["vertices"], part["faces"], uv, part.get("vertex_normals"), transform)


def _plain_gltf(path: Path, source: bytes) -> bytes:
    tree: dict[str, Any] = json.loads(source)
    if compressions := COMPRESSIONS.intersection(tree.get("extensionsRequired", ())):
        raise InputError(f"{path}: it needs {min(compressions)}; export it without compression")
    for buffer in tree.get("buffers", ()):
        if "uri" in buffer and not buffer["uri"].startswith("data:"):
            buffer["uri"] = unquote(buffer["uri"])
            if "://" in buffer["uri"] or not (path.parent / buffer["uri"]).is_file():
                raise InputError(f"{path}: its buffer {buffer['uri']} is not a file beside it")
    for primitive in (primitive for mesh in tree.get("meshes", ()) for primitive in mesh["primitives"]):
        attributes = primitive["attributes"]
        used = [attributes[name] for name in ("POSITION", "NORMAL", "TEXCOORD_0") if name in attributes]
        if primitive.get("mode") == 6 or any("sparse" in tree["accessors"][index] for index in used):
            raise InputError(f"{path}: triangle fans and sparse geometry are not supported; export plain triangles")
        # trimesh drops the uv of a primitive that has no material, but keeps custom attributes.
        if "TEXCOORD_0" in attributes:
            attributes["_UV"] = attributes["TEXCOORD_0"]
    return json.dumps(tree).encode()


def _to_unity(path: Path, part: _Part) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    if part.uv is None or part.uv.shape != (len(part.vertices), 2):
        raise InputError(f"{path}: some or all of its faces have no uv coordinates; unwrap it and export them")
    transform = MIRROR @ part.transform
    linear = transform[:3, :3]
    vertices = part.vertices @ linear.T + transform[:3, 3]
    polygons = np.asarray(part.faces, np.int64)
    faces = polygons[:, [(0, i, i + 1) for i in range(1, polygons.shape[1] - 1)]].reshape(-1, 3)
    if faces.min() < 0 or faces.max() >= len(vertices):
        raise InputError(f"{path}: a face uses a vertex that does not exist")
    mirrored = np.linalg.det(linear) < 0
    faces = faces[:, ::-1] if mirrored else faces
    normals = _smooth_normals(vertices, faces) if part.normals is None else part.normals @ np.linalg.pinv(linear)
    return vertices, faces, part.uv, normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-30)


def _smooth_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Weighted by angle, and shared across uv seams: otherwise Web would tear the mesh open along them."""
    from trimesh import Trimesh

    points, welded = np.unique(vertices, axis=0, return_inverse=True)
    welded = welded.ravel()
    return np.asarray(Trimesh(points, welded[faces], process=False).vertex_normals)[welded]


def _check_count(path: Path, triangles: int) -> None:
    if triangles > MAX_TRIANGLES:
        raise InputError(f"{path}: {triangles:,} triangles are more than the limit of {MAX_TRIANGLES:,}")
