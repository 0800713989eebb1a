"""The exact render against a real OpenGL driver, which runs GLSL that shares no code with the library."""

import dataclasses

import pytest
import torch

import difffx
from experiments.cases import case_effect
from reference import cases, shapes

TOLERANCE = {"burn": 0.001, "dissolve": 0.001, "web": 0.003}


def differing_share(frames, expected):
    drawn = (frames[:, 3] > 0) | (expected[:, 3] > 0)
    assert drawn.sum() > 1000
    return float(((frames - expected).abs().amax(1) > 3 / 255).sum() / drawn.sum())


def compare(gl, case, backend="auto", tolerance=None, gl_options=None, **options):
    expected = torch.from_numpy(case.draw(gl, **(options if gl_options is None else gl_options)))
    with torch.no_grad():
        frames = case_effect(case, answer=True)(
            case.times.tolist(), size=case.size, softness=0, backend=backend, **options
        )
    assert differing_share(frames, expected) <= (tolerance or TOLERANCE[case.effect])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("backend", ["portable", "fused"])
@pytest.mark.parametrize("make", [cases.burn_case, cases.dissolve_case, cases.web_case])
def test_random_cases(gl, make, backend, seed):
    compare(gl, make(seed, frames=8), backend)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("make", [cases.burn_case, cases.dissolve_case])
def test_flat_effects_on_meshes(gl, make, seed):
    case = make(seed, frames=8, on_mesh=True)
    turned = {"rotation": (25, 40 * seed, 15)}  # seen end on, an open cylinder is all culled
    compare(gl, dataclasses.replace(case, parameters=case.parameters | turned), tolerance=TOLERANCE["web"])


@pytest.mark.parametrize("options", [{"wrap": "clamp"}, {"wrap": "mirror"}, {"linear": True}])
@pytest.mark.parametrize("make", [cases.burn_case, cases.dissolve_case])
def test_sampling_options(gl, make, options):
    case = make(7, frames=8)
    placed = {"tiling": (2.3, -1.7), "offset": (-0.4, 0.6), "rect": (0.1, 0.2, 0.7, 0.75)}
    compare(gl, dataclasses.replace(case, parameters=case.parameters | placed), **options)


@pytest.mark.parametrize("make", [cases.burn_case, cases.web_case])
def test_supersampling(gl, make):
    compare(gl, make(8, frames=6), gl_options={"supersampling": 2}, supersample=2)


@pytest.mark.parametrize("level", [1, 2, 3])
def test_each_mip_level(gl, level):
    case = cases.dissolve_case(7, frames=8)
    tilings = {
        name: [2**level * frame / texels for frame, texels in zip(case.size[::-1], texture.shape[:0:-1])]
        for name, texture in (("tiling", case.main), ("noise_tiling", case.noise))
    }
    compare(gl, dataclasses.replace(case, parameters=case.parameters | tilings), mipmaps=True)


def test_mipmaps_on_a_mesh(gl):
    """Between levels, OpenGL lets a driver approximate the logarithm and the derivatives: close, but not equal."""
    case = cases.burn_case(9, frames=6, on_mesh=True)
    case = dataclasses.replace(case, parameters=case.parameters | {"tiling": (4, 4)})
    expected = torch.from_numpy(case.draw(gl, mipmaps=True))
    with_mipmaps, without = (
        (case_effect(case, answer=True)(0.0, size=case.size, softness=0, mipmaps=m) - expected).square().mean()
        for m in (True, False)
    )
    assert with_mipmaps < 0.2 * without


def test_the_near_plane_clips(gl):
    case = cases.web_case(5, frames=6, varied=False)
    compare(gl, dataclasses.replace(case, parameters=case.parameters | {"camera_position": (0.3, 1.2, -2.0)}))


def test_the_default_sphere_is_the_references():
    ours, (vertices, faces, uv, _) = difffx.sphere(), shapes.sphere()
    torch.testing.assert_close(ours.vertices, torch.as_tensor(vertices).float())
    torch.testing.assert_close(ours.uv, torch.as_tensor(uv).float())
    assert set(map(frozenset, ours.faces.tolist())) == set(map(frozenset, faces.tolist()))
