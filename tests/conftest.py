import os
from pathlib import Path

import pytest

from reference.opengl import OpenGL

# Before torch is imported: its idle threads would otherwise spin on the cores that other tests need.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


@pytest.fixture(scope="session")
def gl():
    with OpenGL() as driver:
        yield driver


@pytest.fixture(scope="session")
def shared():
    """Other people's recordings and sample files, which lie beside the repository and are not part of it."""
    path = Path(__file__).parents[2] / "shared"
    if not path.is_dir():
        pytest.skip("../shared is absent")
    return path


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    import torch

    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    return request.param
