"""Machine code, kept in the user's cache folder. Whatever is missing, damaged or cannot be kept is compiled again.

Numba's own cache would write beside the source, needs a writable folder, and trusts whatever it finds there.
"""

import gzip
import hashlib
import inspect
import os
import pickle
import secrets
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core import caching, compiler, serialize

from difffx.signals import unwinding_on_signals


def cached_kernel(**options: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """`numba.njit` without Python's lock. The function's whole module is the key, so it must hold all that it calls."""

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
        source = "".join(inspect.findsource(function)[0])
        dispatcher._cache = _Cache(f"{function.__module__}.{function.__name__}\n{source}")
        return dispatcher

    return decorate


class _Cache(caching.NullCache):
    """One gzip file for each kernel and signature, whose checksum finds any damage."""

    def __init__(self, source: str) -> None:
        self.source = source

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        try:
            stored = gzip.decompress(self._path(signature, context.codegen()).read_bytes())
            return compiler.CompileResult._rebuild(context, *pickle.loads(stored))
        except (OSError, EOFError, zlib.error):
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        path = self._path(signature, compiled.codegen)
        draft = path.with_suffix(f".{secrets.token_hex(6)}")
        with suppress(OSError), unwinding_on_signals():  # a read-only home, as on many clusters, or a full disk
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(gzip.compress(serialize.dumps(compiled._reduce()), 1))
                os.replace(draft, path)
            finally:
                draft.unlink(missing_ok=True)

    def _path(self, signature: Any, codegen: Any) -> Path:
        key = repr((self.source, signature, codegen.magic_tuple(), numba.__version__, sys.version))
        return platformdirs.user_cache_path("difffx") / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.kernel"
