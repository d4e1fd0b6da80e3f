"""Keeps PTX and manifests on disk, under a digest of all that went into it.

A cache that cannot be read or written only costs time.
"""

import contextlib
import hashlib
import os
import uuid
from pathlib import Path

VERSION = 1


def _path(key: str, kind: str) -> Path:
    shared = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("TENSORC_CACHE_DIR") or Path(shared, "tensorc"), f"{key}.{kind}")


def _first_line(text: bytes) -> bytes:
    return f"// tensorc cache {VERSION} {hashlib.sha256(text).hexdigest()}".encode()


def read(key: str, kind: str) -> bytes | None:
    try:
        line, _, text = _path(key, kind).read_bytes().partition(b"\n")
    except OSError:
        return None
    return text if line == _first_line(text) else None


def write(key: str, kind: str, text: bytes) -> None:
    """Renames the file into place, because the ranks of a job all write it at once."""
    path = _path(key, kind)
    partial = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(_first_line(text) + b"\n" + text)
        partial.replace(path)
    except OSError:
        with contextlib.suppress(OSError):
            partial.unlink()
