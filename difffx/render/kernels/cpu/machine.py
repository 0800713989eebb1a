"""A kernel as machine code for this CPU."""

import functools
import hashlib
import json
import threading
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import llvmlite
import llvmlite.binding as llvm

from difffx.render.kernels.cpu import cache
from difffx.render.kernels.cpu.lanes import Code
from difffx.render.kernels.cpu.threads import ENTRY, in_parallel

_COMPILING = threading.Lock()


class Processor(NamedTuple):
    name: str
    features: frozenset[str]


class Compiled(NamedTuple):
    """Its vectors are `width` floats."""

    entry: int
    arguments: list[str]
    width: int
    engine: llvm.ExecutionEngine  # which owns the code

    def __call__(self, workers: Iterable[Mapping[str, float]]) -> None:
        """Each has its own arguments."""
        in_parallel(self.entry, [[numbers[name] for name in self.arguments] for numbers in workers])


@functools.cache
def this_processor() -> Processor:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features()
    return Processor(llvm.get_host_cpu_name(), frozenset(name for name, has in features.items() if has))


def compiled(what: object, processor: Processor, write: Callable[[], Code]) -> Compiled:
    """`what` says all that `write` depends on, beside this package's own source."""
    key = repr((what, processor.name, sorted(processor.features), _generator()))
    with _COMPILING:
        stored = cache.read(key) or cache.write(key, _compile(write(), processor))
        header, _, machine_code = stored.partition(b"\n")
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target(processor))
        engine.add_object_file(llvm.ObjectFileRef.from_data(machine_code))
        engine.finalize_object()
    arguments, width = json.loads(header)
    return Compiled(engine.get_function_address("workers"), arguments, width, engine)


def _compile(code: Code, processor: Processor) -> bytes:
    module, target = llvm.parse_assembly(str(code) + ENTRY), _target(processor)
    module.triple, module.data_layout = target.triple, str(target.target_data)
    module.verify()
    builder = llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options(speed_level=1))
    builder.getModulePassManager().run(module, builder)
    return json.dumps([[*code.arguments], code.width]).encode() + b"\n" + target.emit_object(module)


def _target(processor: Processor) -> llvm.TargetMachine:
    features = ",".join(f"{'+' if name in processor.features else '-'}{name}" for name in llvm.get_host_cpu_features())
    target = llvm.Target.from_triple(llvm.get_process_triple())
    # The loader may put code and constants over 2 GiB apart, which in the small code model aborts the process.
    return target.create_target_machine(processor.name, features, opt=2, reloc="static", codemodel="large", jit=True)


@functools.cache
def _generator() -> str:
    """All else that the machine code depends on."""
    package = Path(__file__).parents[3]
    sources = [
        package / "errors.py",
        *sorted(path for part in ("compiler", "render") for path in package.glob(f"{part}/**/*.py")),
    ]
    return hashlib.sha256(b"".join([llvmlite.__version__.encode(), *map(Path.read_bytes, sources)])).hexdigest()
