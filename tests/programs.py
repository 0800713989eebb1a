"""Other programs that tests run."""

import os
import shutil

import pytest


def program(name):
    """Its path. Where it is missing a test is skipped, except in CI, which must run them all."""
    path = shutil.which(name)
    if path is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not on PATH")
    return path
