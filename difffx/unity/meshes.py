"""A mesh as Unity's own asset, which unlike an OBJ can say how far a shader will move it."""

from collections.abc import Iterable
from pathlib import Path

import torch
from torch import Tensor

from difffx.core.vec import Vec
from difffx.render.mesh import Mesh
from difffx.render.shading import Values, Vertex, VertexFunction
from difffx.unity.templating import write_asset

_MARGIN = 1.25  # for the moments between those that were tried, and for edits to the material


def write_moving_mesh(path: Path, mesh: Mesh, move: VertexFunction, moments: Iterable[dict[str, Tensor]]) -> None:
    """Unity culls by a mesh's bounds, so these hold every place that `move` takes it with the values of `moments`."""
    vertex = Vertex(*[Vec(*attribute.unbind(1)) for attribute in (mesh.vertices, mesh.normals, mesh.uv)])
    low, high = mesh.vertices.aminmax(dim=0)
    for values in moments:
        moved = move(vertex, Values(**{name: Vec(*value) if value.ndim else value for name, value in values.items()}))
        places = torch.stack([low.new_zeros(len(mesh.uv)) + axis for axis in moved], 1).nan_to_num(0, 0, 0)
        low, high = low.minimum(places.amin(0)), high.maximum(places.amax(0))
    wide = len(mesh.uv) > 0xFFFF
    write_asset(
        path,
        mesh=mesh,
        wide=wide,
        indices=mesh.faces.cpu().numpy().astype("<u4" if wide else "<u2").tobytes(),
        vertices=torch.cat([mesh.vertices, mesh.normals, mesh.uv], 1).cpu().numpy().astype("<f4").tobytes(),
        centre=((low + high) / 2).tolist(),
        extent=((high - low) / 2 * _MARGIN).tolist(),
    )
