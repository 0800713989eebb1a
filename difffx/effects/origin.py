"""Where an imported effect came from: enough to say what was left out, and to export for the user's own shader."""

import hashlib
from pathlib import Path
from typing import Any, Literal, NamedTuple

from torch import Tensor

from difffx.compiler.marking import Decision

Engine = Literal["unity", "godot", "godot3", "glsl"]
Kind = Literal["float", "int", "bool", "vector", "colour"]


class Relaxed(NamedTuple):
    file: Path
    line: int
    decision: Decision


class Origin(NamedTuple):
    """reference: the shader's GUID or `res://` path, where it has one.
    kinds: the type of each of its properties, but for arrays and matrices.
    held: those that are constants here, and not parameters.
    digests: of each texture as it was imported, which tells whether the project still has it.
    kept: what the material holds besides, in its engine's terms.
    passes, relaxed: for `difffx inspect`, and not stored.
    """

    engine: Engine
    reference: str | None
    kinds: dict[str, Kind]
    held: dict[str, list[float]]
    digests: dict[str, str]
    kept: dict[str, Any]
    left_out: list[str]
    passes: list[str] = []  # noqa: RUF012
    relaxed: list[Relaxed] = []  # noqa: RUF012

    def still_has(self, texture: str, image: Tensor) -> bool:
        return self.digests.get(texture) == image_digest(image)


def image_digest(image: Tensor) -> str:
    digest = hashlib.sha256(str(tuple(image.shape)).encode())
    for rows in image.detach().cpu().split(64, -2):  # it may be huge
        digest.update((rows.float() * 65535).round().int().contiguous().numpy().tobytes())
    return digest.hexdigest()[:16]
