"""The `difffx` process."""

import gc
import os
import signal
import sys

from difffx.signals import exit_at_once


def main() -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, exit_at_once)
    # With threads that spin while they wait, two commands at once take five times as long.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # The collector would walk all of torch's objects many times while they load, and again at exit.
    gc.set_threshold(50_000)
    from difffx.cli.main import execute

    status = execute(sys.argv[1:])
    # Triton, which torch's optimizers import, reports whatever is left uncollected as a leak.
    if "triton" not in sys.modules:
        gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    main()
