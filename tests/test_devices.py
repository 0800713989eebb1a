"""What can be known of CUDA and MPS without either. Each check has a process of its own, since it changes that."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parent


def run(*arguments, **environment):
    pytest.importorskip("triton")
    environment = os.environ | environment | {"PYTHONPATH": str(TESTS.parent)}
    done = subprocess.run([sys.executable, *arguments], env=environment, cwd=TESTS.parent, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-4000:]


def test_triton_kernels_in_the_interpreter():
    run(TESTS / "triton_checks.py", TRITON_INTERPRET="1")


@pytest.mark.parametrize("check", ["cuda", "portable", "broken_triton", "registers"])
def test_on_a_stand_in(check):
    run(TESTS / "standin_checks.py", check, TRITON_INTERPRET="0")
