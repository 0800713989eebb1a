"""Run by test_devices.py in processes of their own."""

import sys
import warnings
from unittest import mock

import offline
import standin
import torch
from scenes import EFFECTS, TIMES, assert_all_close, textures, value_and_gradients
from standin import DEVICE

import difffx
from experiments import hidden


def _draws_as_on_the_cpu(backend):
    target = torch.rand(3, 3, 19, 23, generator=torch.Generator().manual_seed(1))
    for name, edge_softness in (("burn", 0), ("web", 1), ("shield", 0)):

        def step(effect):
            return effect.mse(TIMES, target, (0.2, 0.3, 0.4), backend=backend, edge_softness=edge_softness)  # noqa: B023

        expected = value_and_gradients(EFFECTS[name](*textures()), step)
        found = value_and_gradients(EFFECTS[name](*textures()).to(DEVICE), step)
        assert all(tensor.device == DEVICE for tensor in found)
        assert_all_close([tensor.cpu() for tensor in found], expected)


def _fits_each_kind():
    def clip_of(effect, times, **keywords):
        frames = effect(times, softness=0, size=(96, 96), background=(0.2, 0.3, 0.5), **keywords)
        return difffx.Clip.from_frames(frames.detach(), times=times.tolist())

    burn, web = (
        [difffx.load_image(f"data/{name}/{part}.png") for part in ("main", "noise")] for name in ("burn", "web")
    )
    burning = clip_of(difffx.Burn(*burn, percent=difffx.Curve([0, 1], [0, 1])), torch.linspace(0, 1, 10))
    badge = hidden.procedural(1)
    for effect, clip in (
        (difffx.Burn(*burn), burning),
        (difffx.Dissolve(), burning),
        (difffx.Web(*web), clip_of(difffx.Web(*web, k1=0.21, k2=0.33, b1=0.7), torch.linspace(1, 4, 6))),
        (badge.effect, badge.clip),
    ):
        result = difffx.fit(effect.to(DEVICE), clip)
        assert result.verdict != "poor" and result.metrics["explained"] > 0.9, (effect, result.metrics)
        assert result.render().isfinite().all()


def cuda():
    _draws_as_on_the_cpu("fused")
    assert standin.paid["launches"]
    _fits_each_kind()


def portable():
    """Under the rules of both MPS and CUDA's deterministic mode, neither of which has kernels."""
    standin.imitated.kind = "mps"
    _draws_as_on_the_cpu("auto")
    torch.use_deterministic_algorithms(True)
    _fits_each_kind()


def broken_triton():
    failing = mock.patch("triton.runtime.JITFunction.run", side_effect=RuntimeError("Python.h: No such file"))
    with failing, warnings.catch_warnings(record=True, action="always") as said:
        _draws_as_on_the_cpu("fused")
    assert ["Python.h" in str(each.message) for each in said if "Triton" in str(each.message)] == [True]


def registers():
    """As an H100 would specialise the kernels of large frames."""
    offline.compiled, target = {}, torch.zeros(2, 4, 144, 144, device=DEVICE)
    for name in ("burn", "dissolve", "web", "steady web", "hologram", "fire", "shield"):
        effect = EFFECTS[name](*textures()).to(DEVICE)
        effect.mse(TIMES[:2], target, backend="fused").backward()
        if name in ("burn", "web"):
            effect.free("main", "noise")(TIMES[:2], size=(144, 144), backend="fused").sum().backward()
    assert {kernel.name for kernel in offline.compiled.values()} >= {"kernel", "cover", "sort_layers"}
    used = [offline.resources(kernel) for kernel in offline.compiled.values()]
    assert all(registers <= 128 and not spilt for registers, spilt in used), used


if __name__ == "__main__":
    globals()[sys.argv[1]]()
