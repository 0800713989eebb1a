"""Numba with our cache. Its own writes beside the source, needs a writable folder, and trusts what is there."""

import inspect
import pickle
import sys
from collections.abc import Callable
from typing import Any

import numba
from numba.core import caching, compiler, serialize

from difffx.render.kernels.cpu import cache

# No fast maths: neighbouring triangles must compute the same crossings to the last bit.
helper = numba.njit(error_model="numpy", forceinline=True, _nrt=False)  # type: ignore[call-overload]


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """It runs without Python's lock. The function's whole module is the key, so that must hold all that it calls."""
    dispatcher: Any = numba.njit(nogil=True, error_model="numpy")(function)
    dispatcher._cache = _Cache(f"{function.__name__}\n{''.join(inspect.findsource(function)[0])}")
    return dispatcher


class _Cache(caching.NullCache):
    def __init__(self, source: str) -> None:
        self.source = source

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        stored = cache.read(self._key(signature, context.codegen()))
        return compiler.CompileResult._rebuild(context, *pickle.loads(stored)) if stored else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        cache.write(self._key(signature, compiled.codegen), serialize.dumps(compiled._reduce()))

    def _key(self, signature: Any, codegen: Any) -> str:
        return repr((self.source, signature, codegen.magic_tuple(), numba.__version__, sys.version))
