"""Measures how time and memory grow when an input is ten times its usual size.

Each command runs under a 1 GB cap on its address space. Times are CPU seconds, the best of several
runs. The exit status is 1 if anything grows much more than tenfold.
"""

import argparse
import math
import os
import struct
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
GEMM = str(ROOT / "examples" / "gemm.tsr")
LINEAR = str(ROOT / "examples" / "linear.tsr")
MOST_GROWTH = 15  # tenfold, with room for caches and noise
# GNU time starts small, whereas a child of Python would count Python's pages as its own.
CAPPED = 'ulimit -v 1000000; exec env time -f %M -o peak "$@"'


def kernels(count: int) -> str:
    text = Path(LINEAR).read_text()
    return "".join(text.replace("kernel linear", f"kernel linear{i}") for i in range(count))


def kernel(*grids: str) -> str:
    body = "".join(f"grid m in M by 128 {{ var v = x[m]; {grid} y[m] = v; }}\n" for grid in grids)
    return f"kernel k<M>(x: Tensor<f32, [M]>, y: mut Tensor<f32, [M]>) {{\n{body}}}\n"


def repeated(statement: str) -> Callable[[int], str]:
    return lambda count: kernel("".join(statement.replace("#", str(i)) for i in range(count)))


def calls(count: int) -> str:
    step = "fn step<R>(v: Tensor<f32, [R]>) -> Tensor<f32, [R]> { return silu(v) + 1; }\n"
    return step + kernel("v = step(v);" * count)


def tile(length: int) -> str:
    return kernel("v = exp(v) * v;").replace("by 128", f"by {length} with (warps: 4)")


def on_source(command: str, source: Callable[[int], str]) -> Callable[[Path, int], list[str]]:
    def arguments(folder: Path, size: int) -> list[str]:
        (folder / "k.tsr").write_text(source(size))
        return [command, "k.tsr"]

    return arguments


def quantize_npz(folder: Path, rows: int) -> list[str]:
    header = f"{{'descr': '<f4', 'fortran_order': True, 'shape': ({rows}, 4096)}}\n".encode()
    row = struct.pack("<4096f", *range(4096))
    with zipfile.ZipFile(folder / "w.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("w.npy", b"\x93NUMPY\1\0%c\0%s" % (len(header), header) + row * rows)
    return ["convert", LINEAR, "--in", "w=w.npz", "--out", "w=w.safetensors"]


def verify_gemm(extent: str) -> Callable[[Path, int], list[str]]:
    def arguments(_: Path, size: int) -> list[str]:
        extents = {"M": 256, "N": 256, "K": 1024} | {extent: size}
        return [
            "run",
            GEMM,
            "--random",
            "--verify",
            *(f"--extent={n}={v}" for n, v in extents.items()),
        ]

    return arguments


@dataclass
class Workload:
    name: str
    usual: int
    arguments: Callable[[Path, int], list[str]]


WORKLOADS = [
    Workload("`check`, kernels", 100, on_source("check", kernels)),
    Workload("`check`, statements", 500, on_source("check", repeated("v = v * v + #;"))),
    Workload("`fmt`, kernels", 100, on_source("fmt", kernels)),
    Workload("`build`, kernels", 2, on_source("build", kernels)),
    Workload("`build`, grids", 20, on_source("build", lambda count: kernel(*["v *= 2;"] * count))),
    Workload("`build`, statements", 500, on_source("build", repeated("v = v * v + #;"))),
    Workload("`build`, inlined calls", 100, on_source("build", calls)),
    Workload("`build`, stores", 100, on_source("build", repeated("y[m] = v + #;"))),
    Workload("`build`, loops", 50, on_source("build", repeated("for j in M { v += x[j]; }"))),
    Workload("`build`, assertions", 100, on_source("build", repeated('assert(v != #, "v");'))),
    Workload("`build`, a tile's length", 4096, on_source("build", tile)),
    Workload("`convert`, rows of an .npz", 256, quantize_npz),
    Workload("`run --verify`, a GEMM's M", 256, verify_gemm("M")),
    Workload("`run --verify`, a GEMM's K", 1024, verify_gemm("K")),
]


def measure(tensorc: Path, workload: Workload, size: int) -> tuple[float, float]:
    """CPU seconds and peak MiB; both are infinite if the command fails."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = ["sh", "-c", CAPPED, "sh", str(tensorc), *workload.arguments(folder, size)]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            return math.inf, math.inf
        return usage.ru_utime + usage.ru_stime, int((folder / "peak").read_text()) / 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tensorc", type=Path, default=ROOT / "build" / "tensorc")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", default="", help="the workloads whose names hold this")
    options = parser.parse_args()
    print("| command, and what grows | usual size | CPU ms | at ten times | MiB | at ten times |")
    print("|---|--:|--:|--:|--:|--:|")
    too_steep = []
    for workload in (each for each in WORKLOADS if options.only in each.name):
        usual, large = (
            min(measure(options.tensorc.resolve(), workload, size) for _ in range(options.runs))
            for size in (workload.usual, 10 * workload.usual)
        )
        figures = (workload.usual, 1000 * usual[0], 1000 * large[0], usual[1], large[1])
        print(f"| {workload.name} |", *(f"{figure:,.0f} |" for figure in figures), flush=True)
        if not (large[0] < MOST_GROWTH * usual[0] and large[1] < MOST_GROWTH * usual[1]):
            too_steep.append(workload.name)
    for name in too_steep:
        print(f"{name}: failed, or grew more than {MOST_GROWTH} times", file=sys.stderr)
    return bool(too_steep)


if __name__ == "__main__":
    sys.exit(main())
