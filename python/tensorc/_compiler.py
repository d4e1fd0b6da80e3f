"""Finds and runs the tensorc executable."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from . import _cache
from ._errors import CompileError, Diagnostic, Error

MANIFEST_VERSIONS = (1, 2)
PREFIX = Path(__file__).parent / "native"
BUNDLED = PREFIX / "lib/tensorc/tensorc"


def executable() -> Path:
    """$TENSORC, or else the wheel's own, or else the one on PATH."""
    name = os.environ.get("TENSORC") or (BUNDLED if BUNDLED.exists() else "tensorc")
    found = shutil.which(name)
    if not found:
        raise Error(f"cannot find the compiler '{name}': set TENSORC to its path")
    return Path(found).resolve()


def library_path(name: str) -> str:
    """The wheel's own, which fits this package whatever the compiler, or else the compiler's."""
    return str((BUNDLED if BUNDLED.exists() else executable()).with_name(name))


def cmake_prefix() -> Path:
    """What to put in CMAKE_PREFIX_PATH for `find_package(tensorc)` to find the wheel's compiler."""
    return PREFIX


def _run(*arguments: str | Path) -> subprocess.CompletedProcess[bytes]:
    command = [executable(), *arguments]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)


def _diagnostic(item: dict[str, Any]) -> Diagnostic:
    fields = {key: item[key] for key in ("severity", "code", "message", "file", "line", "column")}
    notes = tuple(f"{note['kind']}: {note['message']}" for note in item["notes"])
    return Diagnostic(**fields, notes=notes)


def _build(path: Path, options: Sequence[str], *request: str | Path) -> tuple[bytes, str]:
    """Returns the output and the warnings."""
    done = _run("build", path, *options, *request)
    messages = done.stderr.decode(errors="replace").rstrip()
    if done.returncode == 0:
        return done.stdout, messages
    report = _run("check", path, *options, "--format=json").stdout
    items = json.loads(report)["diagnostics"] if report else []
    text = messages or f"tensorc ended with status {done.returncode} on {path}"
    raise CompileError(text, [_diagnostic(item) for item in items])


def _prerequisites(rule: str) -> list[Path]:
    """Reads a depfile, which has each on a line of its own, escaped for Make."""

    def unescape(match: re.Match[str]) -> str:
        backslashes, blank = match.groups()
        return match[0][-1] if blank is None else backslashes[: len(backslashes) // 2] + blank

    lines = rule.removesuffix("\n").split(" \\\n  ")[1:]
    return [Path(re.sub(r"(\\+)([ \t]|$)|\\#|\$\$", unescape, line)) for line in lines]


def _naming(tunings: Sequence[Path]) -> list[str]:
    return [f"--tuning={file}" for file in tunings]


class Source:
    """A file with its imports and options, as they were when it was loaded."""

    def __init__(
        self,
        path: Path,
        options: Sequence[str],
        tunings: Sequence[Path],
        target: str | None,
        kernel: str | None,
    ) -> None:
        self.path = path
        self.options = tuple(options)
        self.tunings = tuple(tunings)
        chosen = [*self._options_for(target, kernel), *_naming(tunings)]
        key = _digest_of(str(path), chosen, _compiler_identity())
        if not self._recall(_cache.read(key, "json")):
            self._check(chosen)
            files = [os.fsdecode(file) for file in self.files]
            entry = [files, self.digest, self.kernels, self.warnings]
            _cache.write(key, "json", json.dumps(entry).encode())

    def _check(self, options: Sequence[str]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            output, depfile = Path(folder, "manifest"), Path(folder, "depfile")
            request = ("--emit=manifest", "-o", output, "--depfile", depfile)
            _, self.warnings = _build(self.path, options, *request)
            self.kernels = self._kernels_of(output.read_bytes())
            self.files = _prerequisites(os.fsdecode(depfile.read_bytes()))
        self.digest = self._digest()

    def _recall(self, entry: bytes | None) -> bool:
        """Takes what an earlier process learnt, if the files still hold what they did then."""
        if not entry:
            return False
        files, self.digest, self.kernels, self.warnings = json.loads(entry)
        self.files = [Path(file) for file in files]
        return self._is_unchanged()

    def _options_for(self, target: str | None, kernel: str | None) -> list[str]:
        choices = {"target": target, "kernel": kernel}
        return [*self.options, *[f"--{name}={value}" for name, value in choices.items() if value]]

    @staticmethod
    def _kernels_of(manifest: bytes) -> list[dict[str, Any]]:
        document = json.loads(manifest)
        if document["version"] not in MANIFEST_VERSIONS:
            raise Error(f"{executable()} is tensorc {document['compiler']}, of another release")
        return list(document["kernels"])

    def _digest(self) -> str:
        """Paths count only where the code may hold one, as the message of an assert."""
        texts = [file.read_bytes() for file in self.files]
        paths = [self.path, *self.files] if any(b"assert" in text for text in texts) else []
        contents = [hashlib.sha256(text).hexdigest() for text in texts]
        standard = "" if self.path.is_absolute() else str(self.path)
        return _digest_of(self.options, contents, [str(path) for path in paths], standard)

    def _is_unchanged(self) -> bool:
        try:
            return self._digest() == self.digest
        except OSError:
            return False

    def require_unchanged(self) -> None:
        if not self._is_unchanged():
            raise CompileError(f"{self.path} or an import has changed: load it again")

    def _output(self, key: str, kind: str, make: Callable[[], bytes]) -> bytes:
        output = _cache.read(key, kind)
        if not output:
            output = make()
            self.require_unchanged()
            _cache.write(key, kind, output)
        return output

    def build(self, kernel: str, target: str) -> tuple[dict[str, Any], bytes, str]:
        """Returns one kernel's manifest, its PTX, and the warnings that loading did not give."""
        self.require_unchanged()
        options = self._options_for(target, kernel)
        key = _digest_of(self.digest, options, _compiler_identity())
        tuned = _naming([f for f in self.tunings if json.loads(f.read_bytes())["target"] == target])
        emit = partial(_build, self.path, [*options, *tuned], "-o", "-")

        def describe() -> bytes:
            manifest, warnings = emit("--emit=manifest")
            return json.dumps([self._kernels_of(manifest)[0], warnings]).encode()

        named = _digest_of(key, str(self.path))  # as it is in the warnings
        manifest, warnings = json.loads(self._output(named, "json", describe))
        ptx = self._output(key, "ptx", lambda: emit("--emit=ptx")[0])
        return manifest, ptx, "" if warnings in self.warnings else warnings


def _digest_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def _compiler_identity() -> list[tuple[int, int]]:
    """Sizes and times stand for the contents, because the code generator is large."""
    files = [executable(), executable().with_name("libtensorc_mlir.so")]
    return [(file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.exists()]
