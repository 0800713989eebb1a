"""A mesh as Unity's own asset, which unlike an OBJ holds colours, and can say how far a shader will move it."""

from collections.abc import Iterable
from pathlib import Path

import torch
from torch import Tensor

from difffx.engines.unity.templating import write_asset
from difffx.scene.mesh import Mesh

_MARGIN = 1.25  # for the moments between those that were tried, and for edits to the material


def write_native_mesh(path: Path, mesh: Mesh, places: Iterable[Tensor]) -> None:
    """Unity culls by a mesh's bounds, so these hold each of `places`, the `(V, 3)` vertices at some moment."""
    low, high = mesh.vertices.aminmax(dim=0)
    for moved in (vertices.nan_to_num(0, 0, 0) for vertices in places):
        low, high = low.minimum(moved.amin(0)), high.maximum(moved.amax(0))
    wide = len(mesh.uv) > 0xFFFF
    columns = [part for part in (mesh.vertices, mesh.normals, mesh.colours, mesh.uv) if part is not None]
    write_asset(
        path,
        mesh=mesh,
        wide=wide,
        indices=mesh.faces.cpu().numpy().astype("<u4" if wide else "<u2").tobytes(),
        vertices=torch.cat(columns, 1).cpu().numpy().astype("<f4").tobytes(),
        centre=((low + high) / 2).tolist(),
        extent=((high - low) / 2 * _MARGIN).tolist(),
    )
