"""How the process ends when it is told to: at once, unless half-written files must be cleared away first."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_ENDING = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def exit_at_once(number: int, _frame: object) -> None:
    """A handler for Ctrl-C. An exception raised within an import or a compiler's callback would come out garbled."""
    os._exit(128 + number)


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """A signal that would end the process on the spot raises SystemExit instead. A program's own handlers stay."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    abrupt = [number for number in _ENDING if signal.getsignal(number) in (signal.SIG_DFL, exit_at_once)]
    earlier = {number: signal.signal(number, _unwind) for number in abrupt if in_main_thread}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _unwind(number: int, _frame: object) -> None:
    signal.signal(number, signal.SIG_IGN)  # a second one must not cut the clearing short
    sys.exit(128 + number)
