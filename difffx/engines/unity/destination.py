"""Where an export goes: a folder or a .unitypackage, which changes whole or not at all."""

import gzip
import io
import os
import re
import tarfile
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from difffx.engines.unity.templating import STAMP_PREFIX, guid, stamp
from difffx.errors import InputError
from difffx.files.atomic import replacing_file, replacing_files
from difffx.files.guard import Guard, check_folder_name

PACKAGE = ".unitypackage"
_ASSET_NAME = re.compile(r"\w([\w .()+-]{0,62}[\w)])?")


def default_name(path: Path) -> str:
    """That of the package or the folder, less what an asset's name cannot hold."""
    name = path.stem if path.suffix.lower() == PACKAGE else Path(os.path.abspath(path)).name
    return _as_asset_name(name)


def _as_asset_name(text: str) -> str:
    """The nearest name that is safe. One that had to change gets a checksum, so that two never become one."""
    text = unicodedata.normalize("NFC", text)  # macOS hands out accents as characters of their own
    if _ASSET_NAME.fullmatch(text):
        return text
    return "_".join([*re.findall(r"\w+", text[:50]), f"{zlib.crc32(os.fsencode(text)):08x}"])


def check_asset_name(name: str) -> None:
    if not _ASSET_NAME.fullmatch(name):
        raise InputError(
            f"name {name!r}: use up to 64 letters, digits, spaces and _ - + . ( ), with a letter or digit at each end"
        )


@contextmanager
def exporting_to(path: Path, name: str, guard: Guard) -> Iterator[Path]:
    """An empty folder for assets and their .meta files, which reach `path` if the block succeeds."""
    if path.suffix.lower() == PACKAGE:
        guard.check([path], _is_our_package)
        with replacing_file(path) as package:
            staging = package.with_name("assets")
            staging.mkdir()
            yield staging
            _pack(package, _assets(staging), f"Assets/difffx/{name}")
    else:
        check_folder_name(path, f"an export is written to a {PACKAGE} or a folder")
        with replacing_files(path) as staging:
            yield staging
            guard.check([path / file.name for file in sorted(staging.iterdir())], _is_our_asset)


def _pack(package: Path, assets: list[Path], folder: str) -> None:
    # Unity's own packages have this name in the gzip header, and some editors are said to insist on it.
    with (
        package.open("wb") as file,
        gzip.GzipFile("archtemp.tar", "wb", 6, file, mtime=0) as zipped,
        tarfile.open(fileobj=zipped, mode="w", format=tarfile.USTAR_FORMAT) as archive,
    ):
        for asset in assets:
            directory = tarfile.TarInfo(guid(asset.name))
            directory.type, directory.mode = tarfile.DIRTYPE, 0o755
            archive.addfile(directory)
            pathname = f"{folder}/{asset.name}".encode()
            parts = {"asset": asset.read_bytes(), "asset.meta": _meta(asset).read_bytes(), "pathname": pathname}
            for part, data in parts.items():
                member = tarfile.TarInfo(f"{directory.name}/{part}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))


def _is_our_package(path: Path) -> bool:
    """Unity keeps our GUIDs when it packs the assets again, but gives the members a date."""
    try:
        with tarfile.open(path, "r:gz") as archive:
            found = {
                member: file.read(1024).decode(errors="replace").rpartition("/")[2]
                for member in archive
                if member.isfile() and member.name.endswith("/pathname") and (file := archive.extractfile(member))
            }
    except tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError:
        return False
    return bool(found) and all(
        member.name == f"{guid(file_name)}/pathname" and not member.mtime for member, file_name in found.items()
    )


def _is_our_asset(path: Path) -> bool:
    """Unity rewrites a .meta file as it likes, but keeps its GUID and its user data. 0.1.0 left the latter empty."""
    asset = path.with_name(path.name.removesuffix(".meta"))
    meta = _meta(asset).read_text("utf-8", "replace") if _meta(asset).is_file() else ""
    return guid(asset.name) in meta and (path != asset or STAMP_PREFIX not in meta or stamp(asset) in meta)


def _assets(folder: Path) -> list[Path]:
    return sorted(file for file in folder.iterdir() if file.suffix != ".meta")


def _meta(asset: Path) -> Path:
    return asset.with_name(f"{asset.name}.meta")
