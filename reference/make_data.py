"""`python -m reference.make_data` draws the clips in data/, which the demo and the tests fit."""

import json
from pathlib import Path

import numpy as np

from reference import saving, textures
from reference.cases import Case, hermite
from reference.opengl import OpenGL

DATA = Path(__file__).parents[1] / "data"
FRAMES = 24


def burning_map() -> Case:
    rng, fps = np.random.default_rng(4), 12
    times = np.arange(FRAMES) / fps
    keys = [(0.0, 0.0, 0.9), (0.75, 0.34, 0.18), (times[-1].item(), 0.92, 0.9)]
    main, noise = textures.parchment(rng), textures.ember_noise(rng)
    return Case("burn", main, noise, times, fps, (256, 256), {"percent": hermite(keys, times).tolist()}, keys=keys)


def thrown_web() -> Case:
    main, noise = textures.spider_web(np.random.default_rng(1), thread=0.008, tint=0.25)
    fps = 5
    times = np.arange(1, FRAMES + 1) / fps
    return Case("web", main, noise, times, fps, (256, 256), {"k1": 0.23, "k2": 0.35, "b1": -2.2})


def write(gl: OpenGL, case: Case, background: tuple[int, int, int]) -> None:
    folder = DATA / case.effect
    saving.save_folder(folder / "frames", case.draw(gl), [level / 255 for level in background])
    saving.save_texture(folder / "main.png", case.main)
    saving.save_texture(folder / "noise.png", case.noise)
    truth = {"fps": case.fps, "start": case.times[0], "background": background, **case.parameters}
    if case.keys:
        truth["keys"] = case.keys
    (folder / "truth.json").write_text(json.dumps(truth, indent=1) + "\n")


def main() -> None:
    with OpenGL() as gl:
        write(gl, burning_map(), (24, 22, 30))
        write(gl, thrown_web(), (18, 24, 40))


if __name__ == "__main__":
    main()
