"""Generated source as a module that Triton can compile."""

import hashlib
import linecache
import sys
import threading
from types import ModuleType

# Fused multiply-adds would round a shader differently from the portable tier, and an edge differently for the two
# triangles that share it.
UNFUSED = {"enable_fp_fusion": False}

_LOADING = threading.Lock()


def loaded(source: str) -> ModuleType:
    name = f"difffx_triton_{hashlib.sha256(source.encode()).hexdigest()[:24]}"
    with _LOADING:
        if name not in sys.modules:
            # Triton asks `inspect` for a kernel's source, which finds it here and needs no file.
            file = f"<{name}>.py"
            linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
            module = ModuleType(name)
            exec(compile(source, file, "exec"), vars(module))
            sys.modules[name] = module
        return sys.modules[name]
