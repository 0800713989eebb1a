"""The CUDA runner on the stand-in. Triton specialises each launch as an H100 would, and the CPU gives its values."""

import contextlib
import re
import subprocess
import tempfile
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

_run, _execute, _rasterize = triton.runtime.JITFunction.run, on_cuda.execute, on_cuda.rasterize
_selected, _fragments = [], []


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
    if kernel.fn.__name__ == "cover" and not given["FILL"]:
        given["counts"].held.copy_(_fragments[-1].start.diff())


def _on_host(surface):
    return surface._replace(screen=surface.screen.detach().held, faces=surface.faces.held)


def execute(plan, job, tensors, covered):
    on_host = held(tensors)  # before the fragments join them
    _execute(plan, job, tensors, covered)
    spans = job.surface and on_cpu.cover(_on_host(job.surface), job.size)
    on_cpu.execute(plan, job, on_host | {"sums": on_host["sums"][:1]}, spans)


def rasterize(surface, size):
    _fragments.append(on_cpu.rasterize(_on_host(surface), size))
    found = _rasterize(surface, size)
    found.face.held[:-1] = _fragments.pop().face
    return found


triton.runtime.driver.set_active(
    SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
    )
)
triton.runtime.JITFunction.run, torch.cuda.device_of = _launch, _device_of
on_cuda.execute, on_cuda.rasterize, on_cuda.cover = execute, rasterize, rasterize
