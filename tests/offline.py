"""The CUDA runner on the stand-in. Triton specialises each launch as an H100 would, and the CPU gives its values."""

import contextlib
import re
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import torch
import triton
from standin import OnDevice, held, paid
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import get_ptxas

from difffx.render.kernels.cpu import runner as on_cpu
from difffx.render.kernels.cuda import runner as on_cuda

compiled = None  # set it to a dictionary, to have each launch compiled into it

_run, _execute, _cover = triton.runtime.JITFunction.run, on_cuda.execute, on_cuda.cover
_selected = []


def resources(kernel):
    """Its registers, and the bytes that it spills."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(kernel.asm["ptx"])
        command = [get_ptxas(90).path, "-v", "--fmad=false", "--gpu-name=sm_90a", "kernel.ptx"]
        said = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stderr
    return int(re.search(r"Used (\d+) registers", said)[1]), sum(
        map(int, re.findall(r"(\d+) bytes spill stores", said))
    )


@contextlib.contextmanager
def _device_of(tensor):
    _selected.append(tensor)
    yield
    _selected.pop()


def _launch(kernel, *args, grid, warmup, **keywords):
    given = dict(zip(kernel.arg_names, args)) | keywords
    assert _selected, "a launch on whichever device is current"
    assert all(isinstance(x, OnDevice) for x in given.values() if isinstance(x, torch.Tensor)), "a CPU's tensor"
    assert all(0 < count <= most for count, most in zip(grid, (2**31 - 1, 65535, 65535)))
    paid["launches"] += 1
    if compiled is not None:
        built = _run(kernel, **held(given), grid=grid, warmup=True)
        compiled[built.hash] = built


def execute(plan, launch, tensors):
    _execute(plan, launch, tensors)
    on_cpu.execute(plan, replace(launch, covered=launch.covered and launch.covered.on_host), held(tensors))


def cover(shape, size):
    """Its tables stay empty, so they are never too small."""
    found = on_cpu.cover(shape._replace(screen=shape.screen.detach().held, faces=shape.faces.held), size)
    return SimpleNamespace(tables=_cover(shape, size).tables, most=found.most, on_host=found)


triton.runtime.driver.set_active(
    SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
    )
)
triton.runtime.JITFunction.run, torch.cuda.device_of = _launch, _device_of
on_cuda.execute, on_cuda.cover, on_cpu.copies = execute, cover, lambda launch: (1, 1)
