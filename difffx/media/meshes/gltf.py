"""glTF and GLB, through trimesh."""

import io
import json
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
from trimesh.exchange.gltf import load_glb, load_gltf
from trimesh.resolvers import FilePathResolver
from trimesh.scene.transforms import SceneGraph

from difffx.errors import InputError
from difffx.media.meshes.part import Part, check_count

GLB_HEAD = struct.Struct("<4sIII4s")  # magic, version, file length, and the JSON chunk's length and type
# trimesh drops these or not, depending on the material, but keeps custom attributes.
_KEPT = {"TEXCOORD_0": "_UV", "COLOR_0": "_COLOUR"}
COMPRESSIONS = {"KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_meshopt_compression"}


def read_parts(path: Path) -> Iterator[Part]:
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
    check_count(path, sum(len(part["faces"]) for part, _ in placed))
    for part, transform in placed:
        uv, colours = (_fractions(part.get("vertex_attributes", {}).get(name)) for name in _KEPT.values())
        uv = None if uv is None else uv * (1, -1) + (0, 1)  # glTF's v runs downwards
        yield Part(part["vertices"], part["faces"], uv, part.get("vertex_normals"), transform, colours)


def _fractions(values: np.ndarray | None) -> np.ndarray | None:
    """Integers are fractions of their range."""
    return None if values is None else values / (np.iinfo(values.dtype).max if values.dtype.kind in "iu" else 1)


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
        used = [attributes[name] for name in ("POSITION", "NORMAL", *_KEPT) if name in attributes]
        if primitive.get("mode") == 6 or any("sparse" in tree["accessors"][index] for index in used):
            raise InputError(f"{path}: triangle fans and sparse geometry are not supported; export plain triangles")
        attributes |= {custom: attributes[name] for name, custom in _KEPT.items() if name in attributes}
    return json.dumps(tree).encode()
