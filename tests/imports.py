"""What the tests of imported shaders share."""

from pathlib import Path

import numpy as np
import torch

from reference import textures

SHADERS = Path(__file__).with_name("imported")


def written(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path


def noises(kind, size=(32, 32)):
    rng = np.random.default_rng(5)
    return {name: torch.from_numpy(textures.noise(rng, size)) for name in kind.declared_textures}
