"""Prints how many lines of each folder of src/ ran, and fails if they are too few in all.

Usage: line_coverage.py LLVM_BIN BUILD     BUILD has -DTENSORC_COVERAGE=ON, and has run its tests.
"""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[1] / "src"
LEAST_PERCENT = 90


def merge_counts(llvm: Path, build: Path) -> Path:
    merged = build / "counts.profdata"
    subprocess.run([llvm / "llvm-profdata", "merge", build / "counts", "-o", merged], check=True)
    return merged


def measured_code(build: Path) -> list[str]:
    """With the archives, so that a file counts even if no program links it."""
    libraries = [*build.glob("libtensorc_*.so"), *build.glob("src/*/libtensorc_*.a")]
    return [f"--object={path}" for path in (build / "tensorc", *libraries)]


def lines_by_folder(files: list[dict]) -> tuple[Counter[str], Counter[str]]:
    """Those that ran, and all."""
    covered: Counter[str] = Counter()
    total: Counter[str] = Counter()
    for file in files:
        folder = Path(file["filename"]).resolve().relative_to(SOURCES).parts[0]
        covered[folder] += file["summary"]["lines"]["covered"]
        total[folder] += file["summary"]["lines"]["count"]
    return covered, total


def print_row(name: str, covered: int, total: int) -> None:
    print(f"{name:<14}{covered:>7,} of {total:>6,} lines{covered / total:>8.1%}")


def main(llvm: Path, build: Path) -> str | None:
    inputs = [f"--instr-profile={merge_counts(llvm, build)}", *measured_code(build)]
    inputs += ["--sources", str(SOURCES)]
    pages = ["--format=html", "--show-instantiations=false", f"--output-dir={build / 'html'}"]
    subprocess.run([llvm / "llvm-cov", "show", *pages, *inputs], check=True)
    summary = subprocess.check_output([llvm / "llvm-cov", "export", "--summary-only", *inputs])
    covered, total = lines_by_folder(json.loads(summary)["data"][0]["files"])
    for folder in sorted(total):
        print_row(f"src/{folder}", covered[folder], total[folder])
    print_row("all", covered.total(), total.total())
    print(f"{build / 'html/index.html'} shows each line.")
    if 100 * covered.total() < LEAST_PERCENT * total.total():
        return f"less than {LEAST_PERCENT}% of the lines ran"
    return None


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2])))
