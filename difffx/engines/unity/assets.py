"""The assets of a Unity project: where each is, by its GUID, and how it is imported."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_FILTERS, _WRAPS = ("point", "bilinear", "trilinear"), ("repeat", "clamp", "mirror")


def project_of(file: Path) -> Path | None:
    return next((folder.parent for folder in file.resolve().parents if folder.name in ("Assets", "Packages")), None)


def guid_of(asset: Path) -> str | None:
    found = re.search(r"^guid: ([0-9a-f]{32})", _meta(asset), re.MULTILINE)
    return found and found[1]


def find_assets(guids: set[str], near: Path, suffix: str = "") -> dict[str, Path]:
    """Those that are in the project that holds `near`, or outside a project, in the same folder."""
    found: dict[str, Path] = {}
    for meta in _metas(near, f"*{suffix}.meta"):
        if len(found) == len(guids):
            break
        if (guid := guid_of(meta.with_suffix(""))) in guids:
            found.setdefault(guid, meta.with_suffix(""))
    return found


def import_settings(image: Path) -> dict[str, Any]:
    """As fields of a `Texture`. In the file, -1 stands for the default."""
    fields = {name: int(number) for name, number in re.findall(r"(\w+): (\d+)$", _meta(image), re.MULTILINE)[::-1]}
    return {
        "wrap": _WRAPS[min(fields.get("wrapU", fields.get("wrapMode", 0)), 2)],
        "filter": _FILTERS[min(fields.get("filterMode", 1), 2)],
        "mipmaps": bool(fields.get("enableMipMap", 1)),
        "srgb": bool(fields.get("sRGBTexture", 1)) and fields.get("textureType") != 1,  # 1 is a normal map
    }


def wraps_alike(image: Path) -> bool:
    return len(set(re.findall(r"wrap[UV]: (?:-1|(\d))", _meta(image).replace(": 0", ": -1")))) < 2


def _metas(near: Path, pattern: str) -> Iterator[Path]:
    yield from near.resolve().parent.glob(pattern)
    if project := project_of(near):
        for part in ("Assets", "Packages"):
            yield from (project / part).rglob(pattern)


def _meta(asset: Path) -> str:
    meta = asset.with_name(f"{asset.name}.meta")
    return meta.read_text("utf-8-sig", "replace") if meta.is_file() else ""
