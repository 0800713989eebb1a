"""Which destinations may be written, so that no file of the user's is lost."""

import mimetypes
import os
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from difffx.errors import InputError
from difffx.files.suffixes import MESH_READERS, STILL_SUFFIXES, VIDEO_SUFFIXES

# Formats that people may hope for, and that neither Python's table nor Pillow's holds.
_OTHER_FORMATS = """.7z .rar .zst .hdr .jxl .ktx .ktx2 .npy .npz .pt .yaml .yml .blend .usd .usdz .unitypackage .unity
    .prefab .mat .anim .asset .shader .shadergraph .hlsl .glsl .gdshader .tres .tscn .uasset"""


@dataclass(frozen=True)
class Guard:
    """Only what difffx wrote is replaced, or anything with `overwrite`; but never one of the same work's `inputs`."""

    overwrite: bool = False
    inputs: Collection[Path] = ()

    def check(self, paths: Iterable[Path], is_ours: Callable[[Path], bool]) -> None:
        read = self._identities()
        for path in paths:
            try:
                check_way_to(path)
                if not os.path.lexists(path):
                    continue
                if _identity(path) in read:
                    raise InputError(f"{path}: it is an input of this command, so it cannot be an output too")
                if not self.overwrite and not (path.is_file() and is_ours(path)):
                    raise InputError(
                        f"{path}: difffx did not write it, or it has changed since; "
                        "write elsewhere, or replace it with --overwrite"
                    )
            except OSError as error:
                raise InputError(f"{path}: cannot write it: {error.strerror}") from error

    def removable(self, paths: Iterable[Path], is_ours: Callable[[Path], bool]) -> list[Path]:
        """Those that an earlier output left. Nothing else is ever deleted, even with `overwrite`."""
        read = self._identities()
        return [path for path in paths if path.is_file() and _identity(path) not in read and is_ours(path)]

    def _identities(self) -> set[tuple[int, int] | None]:
        return {_identity(path) for path in self.inputs} - {None}


def check_way_to(file: Path) -> None:
    if file.is_dir():
        raise InputError(f"{file}: it is a folder, where a file is needed")
    nearest = next(folder for folder in (*file.parents, *file.absolute().parents) if folder.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest}: it is a file, where a folder is needed")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest}: there is no permission to write in it")


def check_folder_name(folder: Path, written: str) -> None:
    """Whoever asks for "a.zip" does not want a folder of that name. `written` says what can be had."""
    suffix = folder.suffix.lower()
    if not suffix or folder.is_dir():
        return
    known = mimetypes.MimeTypes()
    tables = (*known.types_map, known.suffix_map, known.encodings_map, Image.registered_extensions())
    if any(
        suffix in table for table in (*tables, STILL_SUFFIXES, VIDEO_SUFFIXES, MESH_READERS, _OTHER_FORMATS.split())
    ):
        raise InputError(f"{folder}: {written}, not to {suffix}")


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every name of a file, through links and whatever the letter case."""
    if not path.exists():
        return None
    status = path.stat()
    return status.st_dev, status.st_ino
