"""Which files of a result's folder are as difffx wrote them. Its `fit.json` lists a digest of each, and of itself."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

NAME = "fit.json"
BACKGROUND_STEM = "fit-background"
MESH_FILE = "fit-mesh.npz"
REPORT_FILES = ("report.html", "plot.png", "comparison.gif")
_FIRST_TEXTURES = ("main", "noise")

_DIGITS = 16  # enough to tell an edit, which is all that a digest is for here


def image_stems(textures: Iterable[str]) -> dict[str, str]:
    """For each texture. The further ones are numbered, since some file systems take "Flow" and "flow" for one name."""
    return {
        name: f"fit-{name if name in _FIRST_TEXTURES else f'{index}-{name}'}" for index, name in enumerate(textures)
    }


def possible_files(textures: Iterable[str] = _FIRST_TEXTURES) -> list[str]:
    """All that a result with these textures might write."""
    images = [
        stem + suffix for stem in (*image_stems(textures).values(), BACKGROUND_STEM) for suffix in (".png", ".npy")
    ]
    return [NAME, *REPORT_FILES, *images, MESH_FILE]


def manifest(record: dict[str, Any], folder: Path) -> dict[str, str]:
    """For a record, and the files that were written beside it."""
    return {NAME: _record_digest(record)} | {path.name: digest(path.read_bytes()) for path in sorted(folder.iterdir())}


def is_unchanged(path: Path) -> bool:
    try:
        record = json.loads(path.with_name(NAME).read_bytes())
        if "files" not in record:  # 0.1.0 kept no digests, so its files are known by their names
            return {"format", "effect", "verdict"} <= record.keys() and path.name in (
                *REPORT_FILES,
                *named_files(record),
            )
        digests = record.pop("files")
        return digests[path.name] == (_record_digest(record) if path.name == NAME else digest(path.read_bytes()))
    except OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError:
        return False


def named_files(record: dict[str, Any]) -> list[str]:
    """Those that a result is read from."""
    entries = [*(record[role] for role in (*_FIRST_TEXTURES, "background")), *record.get("textures", {}).values()]
    images = [entry["file"] for entry in entries if isinstance(entry, dict)]
    return [NAME, *images, *([record["mesh"]] if record["mesh"] else [])]


def _record_digest(record: dict[str, Any]) -> str:
    return digest(json.dumps(record, sort_keys=True).encode())


def digest(data: bytes) -> str:
    # Git may turn the line ends of a text file, which is no edit.
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()[:_DIGITS]
