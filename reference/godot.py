"""Draw with the real engine: Debian's `godot3`, on a virtual screen."""

import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from reference import shapes
from reference.foreign import BACKGROUND, SHADERS

PROJECT = "config_version=4\n[rendering]\nquality/filters/use_nearest_mipmap_filter=false\n"


def is_installed() -> bool:
    return all(map(shutil.which, ("godot3", "xvfb-run")))


def draw(project: Path, jobs: list[dict[str, Any]]) -> list[np.ndarray]:
    """RGB `(3, H, W)` over `BACKGROUND` for each job, whose paths are within the project. A job has:

    size        (H, W)
    shader      or else `material`, a .tres; and perhaps an `animation`, played to `time`
    values      numbers or lists of them, by uniform
    textures    image files by uniform, which repeat; "TEXTURE" is the sprite's
    camera      its position, for a spatial shader on the sphere, which then has a `scale`; in Godot's own space
    """
    vertices, faces, uv, normals = shapes.sphere()
    # Godot's z and v run the other way. Its front faces are clockwise, as Unity's are.
    sphere = {"vertices": vertices * [1, 1, -1], "normals": normals * [1, 1, -1], "uv": uv * [1, -1] + [0, 1]}
    order = {"jobs": jobs, "background": BACKGROUND, "faces": faces.ravel().tolist()}
    (project / "order.json").write_text(json.dumps(order | {name: x.tolist() for name, x in sphere.items()}))
    if not (project / "project.godot").exists():
        (project / "project.godot").write_text(PROJECT)
    godot = ["xvfb-run", "-a", "godot3", "--audio-driver", "Dummy", "--path", str(project)]
    if any("material" in job for job in jobs):  # it imports the images, and then aborts as it leaves
        subprocess.run([*godot, "--editor", "--quit"], capture_output=True, timeout=120)
    shutil.copy(SHADERS / "draw.gd", project)
    done = subprocess.run([*godot, "-s", "draw.gd"], capture_output=True, text=True, timeout=60 + 5 * len(jobs))
    if "SHADER ERROR" in done.stderr or "SCRIPT ERROR" in done.stderr:
        raise RuntimeError(done.stderr[-2000:])
    files = [project / f"drawn{index}.png" for index in range(len(jobs))]
    return [np.asarray(Image.open(file).convert("RGB"), np.float32).transpose(2, 0, 1) / 255 for file in files]
