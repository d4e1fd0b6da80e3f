"""Packs tensorc, its kernels and their peers for a machine that has only a GPU and PyTorch."""

import argparse
import importlib
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# The pack is laid out as the checkout is, so that gpu/run.py runs in either.
PARTS = ["gpu/*.py", "bench/workloads.py", "bench/triton_kernels.py", "bench/kernels/*.tsr"]
PARTS += ["python/tensorc/**/*.py", "examples/**/*.tsr", "examples/c/*.c", "examples/data/*"]
MAX_BYTES = 48 << 20  # so that it can travel beside the sources within 64 MiB


class PackError(Exception):
    """A failure to report without a traceback."""


def add_compiler(build: Path, pack: Path) -> None:
    """As one archive, since copying may lose links and modes."""
    prefix = pack.parent / "installed"
    words = ["cmake", "--install", build, "--component=compiler", "--strip", "--prefix", prefix]
    subprocess.run(list(map(str, words)), stdout=subprocess.DEVNULL, check=True)
    with tarfile.open(pack / "compiler.tar.gz", "w:gz", compresslevel=4) as archive:
        for part in ("lib/tensorc", "share/doc"):
            archive.add(prefix / part, part)


def add_cutlass(pack: Path) -> None:
    sys.path.insert(0, str(ROOT / "gpu" / "cutlass"))
    cutlass = importlib.import_module("build")
    try:
        for target in sorted(set(cutlass.TARGETS.values())):
            cutlass.build(target, pack / "lib")
    except cutlass.BuildError as error:
        raise PackError(f"{error}\n--no-cutlass leaves those peers out") from None


def add_sources(pack: Path) -> None:
    for path in (path for part in PARTS for path in ROOT.glob(part)):
        copy = pack / path.relative_to(ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    commit = "unknown"
    if (ROOT / ".git").exists():
        words = ["git", "describe", "--always", "--dirty"]
        commit = subprocess.check_output(words, cwd=ROOT, text=True)
    (pack / "COMMIT").write_text(commit)


def files_in(folder: Path) -> list[Path]:
    paths = [path for path in folder.rglob("*") if "__pycache__" not in path.parts]
    return [path.relative_to(folder) for path in paths if path.is_file()]


def check_replaceable(out: Path) -> None:
    """A run leaves its results in the pack, unless it is told otherwise."""
    contents = out / "CONTENTS"
    packed = contents.read_text().splitlines() + [contents.name] if contents.exists() else []
    if out.is_file():
        raise PackError(f"{out} is not a folder")
    if others := sorted(set(map(str, files_in(out))) - set(packed)):
        raise PackError(f"{out} holds {others[0]}, which no pack put there; move it, or use --out")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev pack", description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help=argparse.SUPPRESS)
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: build/pack")
    parser.add_argument("--no-cutlass", action="store_true", help="spares minutes of compiling")
    options = parser.parse_args()
    out = (options.out or options.build / "pack").resolve()
    check_replaceable(out)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        pack = Path(scratch, "pack")
        add_sources(pack)
        add_compiler(options.build, pack)
        if not options.no_cutlass:
            add_cutlass(pack)
        (pack / "CONTENTS").write_text("".join(f"{path}\n" for path in sorted(files_in(pack))))
        size = sum((pack / path).stat().st_size for path in files_in(pack))
        if size >= MAX_BYTES:
            raise PackError(f"the pack has {size:,} bytes, and must stay under {MAX_BYTES:,}")
        if out.exists():
            shutil.rmtree(out)
        pack.rename(out)
    print(f"{out} holds tensorc in {size / 2**20:.1f} MiB.")
    print("Copy it to the GPU's machine, and run `python3 gpu/run.py` in it.")


if __name__ == "__main__":
    try:
        main()
    except (PackError, OSError, subprocess.CalledProcessError) as failure:
        sys.exit(f"pack: error: {failure}")
