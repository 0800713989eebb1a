"""What cannot be imported, and where it stands."""

from pathlib import Path
from typing import NamedTuple

from difffx.errors import InputError


class Place(NamedTuple):
    file: Path
    line: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"

    def refusal(self, reason: object) -> InputError:
        return InputError(f"{self}: {reason}")


class Unsupported(Exception):
    """Raised where the place is not known. The interpreter adds it."""
