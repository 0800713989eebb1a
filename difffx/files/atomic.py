"""Write beside the destination and rename at the end, so that a failure leaves what was there before."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from difffx.errors import InputError
from difffx.signals import unwinding_on_signals


@contextmanager
def replacing_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary path with the same name, which becomes `path` if the block succeeds."""
    path = Path(path)
    with _scratch_in(path.parent, path) as scratch:
        _refuse_folder(path)
        yield scratch / path.name
        os.replace(scratch / path.name, path)


@contextmanager
def replacing_files(folder: str | os.PathLike[str], stale: Iterable[Path] = ()) -> Iterator[Path]:
    """An empty folder whose files, at any depth, all move into `folder` if the block succeeds, or none of them.

    `stale` are paths of an earlier output, which go at the same time. Other files in `folder` are left alone.
    """
    folder = Path(folder)
    with _scratch_in(folder, folder) as scratch:
        staging = scratch / "new"
        staging.mkdir()
        yield staging
        moves = {folder / file.relative_to(staging): file for file in sorted(staging.rglob("*")) if file.is_file()}
        with ExitStack() as undo:
            for number, old in enumerate(dict.fromkeys([*moves, *stale])):
                _refuse_folder(old)
                if os.path.lexists(old):
                    _move(old, scratch / str(number), undo)
            for destination, new in moves.items():
                _make_folder(destination.parent, undo)
                _move(new, destination, undo)
            undo.pop_all()


@contextmanager
def _scratch_in(folder: Path, destination: Path) -> Iterator[Path]:
    try:
        with unwinding_on_signals(), ExitStack() as undo:
            _make_folder(folder, undo)
            # Inside the destination's folder, because a rename cannot cross file systems. Not from `tempfile`, whose
            # folders are owner-only, which on Windows a file inherits and keeps.
            scratch = folder / f".difffx-{secrets.token_hex(6)}"
            try:
                scratch.mkdir()
                yield scratch
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
            undo.pop_all()
    except OSError as error:
        raise InputError(f"{destination}: cannot write it: {error.strerror or error}") from error


def _make_folder(folder: Path, undo: ExitStack) -> None:
    if folder.is_file():
        raise InputError(f"{folder}: it is a file, where a folder is needed")
    if not folder.exists():
        _make_folder(folder.parent, undo)
        folder.mkdir(exist_ok=True)
        undo.callback(_remove_if_empty, folder)


def _remove_if_empty(folder: Path) -> None:
    if not any(folder.iterdir()):
        folder.rmdir()


def _move(source: Path, destination: Path, undo: ExitStack) -> None:
    def move_back() -> None:
        if not os.path.lexists(source):
            os.replace(destination, source)

    undo.callback(move_back)  # first, since a signal may come between any two lines
    os.replace(source, destination)


def _refuse_folder(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path}: it is a folder, where a file is needed")
