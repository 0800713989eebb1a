"""A plan's kernel as machine code for this CPU."""

import ctypes
import functools
import json
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import llvmlite
import llvmlite.binding as llvm

from difffx.render.kernels.cpu import cache
from difffx.render.kernels.cpu.loops import Kernel
from difffx.render.kernels.plan import Plan

_COMPILING = threading.Lock()


class Processor(NamedTuple):
    name: str
    features: frozenset[str]


class Compiled(NamedTuple):
    """It has `saved` vectors of `width` floats, as its `Kernel` has."""

    function: Callable[[ctypes.Array[ctypes.c_int64]], None]
    arguments: list[str]
    saved: int
    width: int
    engine: llvm.ExecutionEngine  # which owns the code

    def __call__(self, numbers: Mapping[str, int]) -> None:
        """It runs without Python's lock."""
        self.function((ctypes.c_int64 * len(self.arguments))(*[numbers[name] for name in self.arguments]))


@functools.cache
def this_processor() -> Processor:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features()
    return Processor(llvm.get_host_cpu_name(), frozenset(name for name, has in features.items() if has))


@functools.lru_cache(maxsize=256)
def compiled(plan: Plan, processor: Processor) -> Compiled:
    programs = [(each.steps, each.outputs) for each in (plan.pixel, plan.layer, plan.pullback) if each]
    tables = plan.uniforms, plan.images, plan.textures, plan.corners, sorted(plan.wanted), sorted(plan.animated)
    key = repr((programs, tables, plan.start, plan.total, processor.name, sorted(processor.features), _generator()))
    with _COMPILING:
        stored = cache.read(key) or cache.write(key, _compile(plan, processor))
        header, _, machine_code = stored.partition(b"\n")
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target(processor))
        engine.add_object_file(llvm.ObjectFileRef.from_data(machine_code))
        engine.finalize_object()
    function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address("kernel"))
    arguments, saved, width = json.loads(header)
    return Compiled(function, arguments, saved, width, engine)


def _compile(plan: Plan, processor: Processor) -> bytes:
    kernel, target = Kernel(plan, processor.features), _target(processor)
    module = llvm.parse_assembly(str(kernel.code))
    module.triple, module.data_layout = target.triple, str(target.target_data)
    module.verify()
    builder = llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options(speed_level=1))
    builder.getModulePassManager().run(module, builder)
    header = json.dumps([[*kernel.code.arguments], kernel.saved, kernel.code.width])
    return header.encode() + b"\n" + target.emit_object(module)


def _target(processor: Processor) -> llvm.TargetMachine:
    features = ",".join(f"{'+' if name in processor.features else '-'}{name}" for name in llvm.get_host_cpu_features())
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(processor.name, features, opt=2, reloc="pic", codemodel="small", jit=True)


@functools.cache
def _generator() -> list[object]:
    """All else that the machine code depends on."""
    return [llvmlite.__version__, *(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))]
