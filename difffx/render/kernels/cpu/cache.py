"""Machine code, kept in the user's cache folder. Whatever is missing, damaged or cannot be kept is compiled again."""

import gzip
import hashlib
import os
import secrets
import zlib
from contextlib import suppress
from pathlib import Path

import platformdirs

from difffx.signals import unwinding_on_signals


def read(key: str) -> bytes | None:
    try:
        return gzip.decompress(_path(key).read_bytes())  # its checksum finds any damage
    except OSError, EOFError, zlib.error:
        return None


def write(key: str, content: bytes) -> bytes:
    """Returns the content."""
    path = _path(key)
    draft = path.with_suffix(f".{secrets.token_hex(6)}")
    with suppress(OSError), unwinding_on_signals():  # a read-only home, as on many clusters, or a full disk
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(gzip.compress(content, 1))
            os.replace(draft, path)
        finally:
            draft.unlink(missing_ok=True)
    return content


def _path(key: str) -> Path:
    return platformdirs.user_cache_path("difffx") / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.kernel"
