"""Run by test_devices.py in a process of its own, because Triton chooses to interpret or compile on import."""

from unittest import mock

from scenes import assert_same_fragments, assert_tiers_agree
from triton.language import constexpr

from difffx.render.kernels.cuda import raster, runner

# Many triangles are then large, and each program has several slices of them.
with (
    mock.patch.multiple(raster, LARGEST_ALONE=constexpr(300), SLICES=constexpr(2)),
    mock.patch.object(runner, "_SHARING_LARGE", 3),
):
    assert_same_fragments(runner, 0, "back")

runner._MESH_TILE |= {"ROWS": 16, "COLUMNS": 16}  # the interpreter's time goes by the number of programs
for name in ("burn", "dissolve", "web", "burn on a mesh", "fire", "shield"):
    assert_tiers_agree(name, "triton")
assert_tiers_agree("web", "triton", mipmaps=True, straight_through=True)
