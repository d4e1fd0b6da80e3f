"""Keeps built PTX on disk, under a digest of all that went into it.

A cache that cannot be read or written only costs time.
"""

import contextlib
import hashlib
import os
import uuid
from pathlib import Path

VERSION = 1


def _path(key: str) -> Path:
    shared = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("TENSORC_CACHE_DIR") or Path(shared, "tensorc"), f"{key}.ptx")


def _first_line(ptx: bytes) -> bytes:
    return f"// tensorc cache {VERSION} {hashlib.sha256(ptx).hexdigest()}".encode()


def read(key: str) -> bytes | None:
    try:
        line, _, ptx = _path(key).read_bytes().partition(b"\n")
    except OSError:
        return None
    return ptx if line == _first_line(ptx) else None


def write(key: str, ptx: bytes) -> None:
    """Renames the file into place, because the ranks of a job all write it at once."""
    path = _path(key)
    partial = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(_first_line(ptx) + b"\n" + ptx)
        partial.replace(path)
    except OSError:
        with contextlib.suppress(OSError):
            partial.unlink()
