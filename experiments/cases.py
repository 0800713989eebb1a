"""The reference's random cases, as difffx effects and clips."""

import torch

import difffx
from difffx.effects.catalogue import BUILT_IN
from difffx.effects.effect import PLACEMENT
from reference.cases import Case


def case_effect(case: Case, *, answer: bool = False) -> difffx.Effect:
    """The case's effect with what a user would know, the textures and the scene, or with the whole `answer`."""
    mesh = None
    if case.mesh is not None:
        vertices, faces, uv, normals = map(torch.as_tensor, case.mesh)
        mesh = difffx.Mesh(vertices.float(), faces.long(), uv.float(), normals.float())
    values = {
        name: torch.as_tensor(value, dtype=torch.float32)
        for name, value in case.parameters.items()
        if answer or name in PLACEMENT
    }
    return BUILT_IN[case.effect](torch.from_numpy(case.main), torch.from_numpy(case.noise), mesh=mesh, **values)
