"""Work on all cores, by PyTorch's own threads. They spin for a while after each operation, and would hold up others."""

import ctypes
import functools
import math
import sys
from collections.abc import Callable, Sequence

import torch

from difffx.render.kernels.scalars import as_word

# Each worker scatters into its own copy of a gradient, so more of them would cost more than they gain.
_MOST_WORKERS = 32
_WORTH_A_THREAD = 2**14  # pixels

# What PyTorch calls, with a range of the workers and a table of the addresses of their arguments.
ENTRY = """
define void @workers(i64 %first, i64 %end, ptr %table) nounwind {
start:
  br label %next
next:
  %worker = phi i64 [%first, %start], [%following, %next]
  %place = getelementptr ptr, ptr %table, i64 %worker
  %arguments = load ptr, ptr %place
  call void @kernel(ptr %arguments) noinline
  %following = add i64 %worker, 1
  %is_done = icmp sge i64 %following, %end
  br i1 %is_done, label %done, label %next
done:
  ret void
}"""


def workers_for(pixels: int) -> int:
    return min(torch.get_num_threads(), _MOST_WORKERS, math.ceil(pixels / _WORTH_A_THREAD))


def in_parallel(entry: int, arguments: Sequence[Sequence[float]]) -> None:
    """Run the kernel whose `ENTRY` is at this address, once for each worker's arguments and without Python's lock."""
    words = [(ctypes.c_int64 * len(own))(*map(as_word, own)) for own in arguments]
    if _parallel_for()(0, len(words), 1, entry, (ctypes.c_void_p * len(words))(*map(ctypes.addressof, words))):
        raise RuntimeError("PyTorch could not start its threads")


@functools.cache
def _parallel_for() -> Callable[..., int]:
    """From PyTorch's stable C interface. Only Windows does not look for it in the libraries that a module needs."""
    library = ctypes.CDLL("torch_cpu.dll" if sys.platform == "win32" else torch._C.__file__)
    signature = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 3, *[ctypes.c_void_p] * 2)
    return signature(("torch_parallel_for", library))
