"""Make the README's picture: a dithered GIF of a dissolve that OpenGL drew, fitted from that file alone."""

import shutil
import tempfile
from pathlib import Path

import numpy as np

import difffx
from difffx.cli.main import execute
from reference import saving
from reference.opengl import OpenGL

ROOT = Path(__file__).parents[1]
EDGE = {"edge0": (1.4, 1.2, 0.5, 1), "edge1": (1, 0.4, 0.05, 1), "edge2": (0.15, 0.03, 0, 0.9), "edge_width": 0.14}

if __name__ == "__main__":
    main, noise = (difffx.load_image(ROOT / "data" / "burn" / name).numpy() for name in ("main.png", "noise.png"))
    percent = np.r_[[-0.2] * 2, np.linspace(-0.05, 1, 15), [1.0] * 2]
    with OpenGL() as gl, tempfile.TemporaryDirectory() as folder:
        frames = gl.draw("dissolve", main, noise, np.arange(len(percent)) / 10, percent=percent, **EDGE)
        saving.save_gif(Path(folder) / "capture.gif", frames, 10, (0.09, 0.09, 0.12))
        execute(["fit", "dissolve", f"{folder}/capture.gif", "--out", folder])
        shutil.copy(Path(folder) / "comparison.gif", ROOT / "docs" / "images" / "front-page.gif")
