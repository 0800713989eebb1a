"""Which files of a result's folder are as difffx wrote them. Its `fit.json` lists a digest of each, and of itself."""

import hashlib
import json
from pathlib import Path
from typing import Any

NAME = "fit.json"
MESH_FILE = "fit-mesh.npz"
REPORT_FILES = ("report.html", "plot.png", "comparison.gif")
_IMAGE_FILES = [f"fit-{role}.{kind}" for role in ("main", "noise", "background") for kind in ("png", "npy")]
POSSIBLE_FILES = (NAME, *REPORT_FILES, *_IMAGE_FILES, MESH_FILE)

_DIGITS = 16  # enough to tell an edit, which is all that a digest is for here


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
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return False


def named_files(record: dict[str, Any]) -> list[str]:
    """Those that a result is read from."""
    images = [record[role]["file"] for role in ("main", "noise", "background") if isinstance(record[role], dict)]
    return [NAME, *images, *([record["mesh"]] if record["mesh"] else [])]


def _record_digest(record: dict[str, Any]) -> str:
    return digest(json.dumps(record, sort_keys=True).encode())


def digest(data: bytes) -> str:
    # Git may turn the line ends of a text file, which is no edit.
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()[:_DIGITS]
