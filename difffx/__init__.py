"""Game shader effects made differentiable in PyTorch."""

import ast
import importlib
from pathlib import Path
from typing import Any

__version__ = "0.1.0"

# The public names are the imports of `__init__.pyi`. Each is loaded on first use, so that `difffx --help` does not
# wait for torch, nor an effect for a video decoder.
_HOME_OF = {
    alias.name: statement.module
    for statement in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    if isinstance(statement, ast.ImportFrom)
    for alias in statement.names
}

__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'difffx' has no attribute {name!r}")
    home = _HOME_OF[name]
    globals()[name] = (
        getattr(importlib.import_module(home), name) if home else importlib.import_module(f"difffx.{name}")
    )
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
