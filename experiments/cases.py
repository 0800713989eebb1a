"""The reference's random cases, as difffx effects and clips."""

import tempfile
from pathlib import Path
from typing import Literal

import numpy as np
import torch

import difffx
from difffx.effects.catalogue import BUILT_IN
from difffx.scene.stage import STAGE_PARAMS
from reference import saving
from reference.cases import Case
from reference.opengl import OpenGL


def case_effect(case: Case, *, answer: bool = False) -> difffx.Effect:
    """The case's effect with what a user would know, the textures and the scene, or with the whole `answer`."""
    mesh = None
    if case.mesh is not None:
        vertices, faces, uv, normals = map(torch.as_tensor, case.mesh)
        mesh = difffx.Mesh(vertices.float(), faces.long(), uv.float(), normals.float())
    values = {
        name: torch.as_tensor(value, dtype=torch.float32)
        for name, value in case.parameters.items()
        if answer or name in STAGE_PARAMS
    }
    return BUILT_IN[case.effect](torch.from_numpy(case.main), torch.from_numpy(case.noise), mesh=mesh, **values)


def case_clip(
    frames: np.ndarray,
    case: Case,
    saved_as: Literal["rgba", "png", "gif", "h264"] = "png",
    crf: int = 20,
    background: saving.Colour = saving.UNITY_BLUE,
) -> difffx.Clip:
    """OpenGL's frames at the case's times, after a round trip through a format. All but "rgba" have a background."""
    if saved_as in ("rgba", "png"):
        pixels = saving.to_pixels(frames, background if saved_as == "png" else None)
        return difffx.Clip.from_frames(pixels, times=case.times.tolist())
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / ("clip.gif" if saved_as == "gif" else "clip.mp4")
        if saved_as == "gif":
            saving.save_gif(path, frames, case.fps, background)
        else:
            saving.save_h264(path, frames, case.fps, background, crf)
        clip = difffx.load_clip(path, start=float(case.times[0]))
        return difffx.Clip.from_frames(clip.read(), times=clip.times)


def percent_error(gl: OpenGL, case: Case, result: difffx.Result) -> float:
    """The curve's largest error on the frames that determine it: where 0.005 either way changes 20 pixels plainly."""
    truth, frames = case.parameters["percent"], case.draw(gl)
    changed = [
        (np.abs(case.draw(gl, percent=truth + step) - frames).max(1) > 0.1).sum((1, 2)) for step in (-0.005, 0.005)
    ]
    fitted = result.curves["percent"](case.times.tolist()).detach().cpu().numpy()
    return float(np.abs(fitted - truth)[np.minimum(*changed) >= 20].max())
