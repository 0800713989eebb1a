"""Where an export goes: a folder or a .unitypackage, which changes whole or not at all."""

import gzip
import io
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from difffx.errors import InputError
from difffx.files.atomic import replacing_file, replacing_files
from difffx.unity.templating import guid


@contextmanager
def exporting_to(path: Path, name: str) -> Iterator[Path]:
    """An empty folder for assets and their .meta files, which reach `path` if the block succeeds."""
    if path.suffix.lower() == ".unitypackage":
        with replacing_file(path) as package:
            if path.exists() and not _is_our_package(path):
                raise _in_the_way(path)
            staging = package.with_name("assets")
            staging.mkdir()
            yield staging
            _pack(package, _assets(staging), f"Assets/difffx/{name}")
    else:
        with replacing_files(path) as staging:
            yield staging
            for asset in _assets(staging):
                old, meta = path / asset.name, _meta(path / asset.name)
                # Unity rewrites a .meta file as it likes, but keeps its GUID.
                if guid(asset.name).encode() not in meta.read_bytes() if meta.exists() else old.exists():
                    raise _in_the_way(old if old.exists() else meta)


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
    try:
        with tarfile.open(path, "r:gz") as archive:
            found = {
                member.name.removesuffix("/pathname"): file.read(1024).decode(errors="replace").rpartition("/")[2]
                for member in archive
                if member.isfile() and member.name.endswith("/pathname") and (file := archive.extractfile(member))
            }
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError):
        return False
    return bool(found) and all(guid(file_name) == known for known, file_name in found.items())


def _assets(folder: Path) -> list[Path]:
    return sorted(file for file in folder.iterdir() if file.suffix != ".meta")


def _meta(asset: Path) -> Path:
    return asset.with_name(f"{asset.name}.meta")


def _in_the_way(path: Path) -> InputError:
    return InputError(f"{path}: difffx did not write it and will not replace it; export elsewhere or by another name")
