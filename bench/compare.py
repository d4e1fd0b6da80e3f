"""Measures tensorc beside Triton, at equal tiles, and prints Markdown tables.

No GPU is needed: the figures are counts from ptxas and the simulator, and compile times.
To add a comparison, add a row to CASES.
"""

import argparse
import fnmatch
import math
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import sass_stats
import triton
import triton_kernels as peer

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "benchmarks.md"
BEGIN, END = "<!-- figures: written by ./dev bench --write -->", "<!-- end of figures -->"


@dataclass(frozen=True)
class Case:
    name: str
    source: str
    target: str
    shape: str  # tile, warps and stages, for the reader
    peer: peer.Build | None
    extents: dict[str, int]  # a small problem for the simulator
    constants: dict[str, int | str] = field(default_factory=dict)
    scalars: dict[str, float] = field(default_factory=dict)

    @property
    def warps(self) -> int:
        return int(self.shape.split(", ")[1])

    @property
    def arguments(self) -> list[str]:
        source = str(ROOT / self.source)
        return [source, "--target", self.target, "--aligned", *flags("-D", self.constants)]


# fmt: off
CASES = [
    Case("gemm", "examples/gemm.tsr", "sm_80", "128x256x64, 8, 3",
         peer.build_gemm(80, (128, 256, 64), warps=8, stages=3), {"M": 128, "N": 256, "K": 320},
         constants={"BM": 128, "BN": 256, "BK": 64, "WARPS": 8, "STAGES": 3}),
    Case("w4a16", "bench/kernels/w4a16.tsr", "sm_80", "16x64x128, 4, 4",
         peer.build_w4a16(80, 16, 64, warps=4, stages=4), {"M": 16, "N": 64, "K": 1024}),
    Case("fp8_block", "bench/kernels/fp8_block.tsr", "sm_89", "128x128x128, 8, 3",
         peer.build_fp8_block(89, 128, 128, warps=8, stages=3), {"M": 128, "N": 128, "K": 512}),
    Case("attention", "bench/kernels/attention.tsr", "sm_80", "128x64x128, 8, 3",
         peer.build_attention(80, (128, 64, 128), warps=8, stages=3),
         {"H": 1, "S": 256}, scalars={"scale": 0.088}),
    Case("softmax", "bench/kernels/softmax.tsr", "sm_80", "4096, 4, -",
         peer.build_softmax(80, 4096, warps=4), {"M": 2, "N": 4096}),
    Case("rmsnorm_fp8", "bench/kernels/rmsnorm_fp8.tsr", "sm_90a", "4096, 4, -",
         peer.build_rmsnorm_fp8(90, 4096, warps=4), {"M": 2, "N": 4096}, scalars={"eps": 1e-6}),
    Case("nvfp4", "bench/kernels/nvfp4.tsr", "sm_80", "16x64x128, 4, 4",
         None, {"M": 16, "N": 64, "K": 1024}),
    Case("mxfp4", "bench/kernels/mxfp4.tsr", "sm_80", "16x64x128, 4, 4",
         None, {"M": 16, "N": 64, "K": 1024}),
    Case("gemm_hopper", "examples/gemm.tsr", "sm_90a", "128x256x64, 8, 3",
         peer.build_gemm_tma(90, (128, 256, 64), warps=8, stages=3), {"M": 128, "N": 256, "K": 320},
         constants={"BM": 128, "BN": 256, "BK": 64, "WARPS": 8, "STAGES": 3}),
    Case("fp8_block_hopper", "bench/kernels/fp8_block.tsr", "sm_90a", "128x128x128, 8, 4",
         peer.build_fp8_block(90, 128, 128, warps=8, stages=4), {"M": 128, "N": 128, "K": 640},
         constants={"STAGES": 4}),
    Case("mxfp4_hopper", "bench/kernels/mxfp4.tsr", "sm_90a", "256x128x128, 8, 3",
         peer.build_bf16_mxfp4(90, (256, 128, 128), warps=8, stages=3),
         {"M": 256, "N": 128, "K": 512}, constants={"BM": 256, "BN": 128, "WARPS": 8, "STAGES": 3}),
    Case("attention_hopper", "bench/kernels/attention.tsr", "sm_90a", "128x128x128, 8, 3",
         peer.build_attention_tma(90, (128, 128, 128), warps=8, stages=3),
         {"H": 1, "S": 512}, constants={"KEYS": 128}, scalars={"scale": 0.088}),
    Case("nvfp4_scaled", "bench/kernels/block_scaled.tsr", "sm_120a", "128x128x256, 8, 2",
         peer.build_scaled(120, "nvfp4", (128, 128, 256), warps=8, stages=3, tma=False),
         {"M": 128, "N": 128, "K": 1024}),
    Case("mxfp4_scaled", "bench/kernels/block_scaled.tsr", "sm_120a", "128x128x256, 8, 2",
         peer.build_scaled(120, "mxfp4", (128, 128, 256), warps=8, stages=3, tma=False),
         {"M": 128, "N": 128, "K": 1024}, constants={"Q": "MXFP4"}),
    Case("mxfp8_scaled", "bench/kernels/block_scaled.tsr", "sm_120a", "128x128x128, 8, 2",
         peer.build_scaled(120, "mxfp8", (128, 128, 128), warps=8, stages=3, tma=False),
         {"M": 128, "N": 128, "K": 512}, constants={"Q": "MXFP8", "BK": 128}),
    Case("gemm_tcgen05", "examples/gemm.tsr", "sm_100a", "128x256x64, 8, 4",
         peer.build_gemm_tma(100, (128, 256, 64), warps=4, stages=4),
         {"M": 256, "N": 256, "K": 384},
         constants={"BM": 128, "BN": 256, "BK": 64, "WARPS": 8, "STAGES": 4}),
    Case("gemm_ws_tcgen05", "examples/gemm.tsr", "sm_100a", "128x256x64, 8, 4",
         peer.build_gemm_tma(100, (128, 256, 64), warps=4, stages=4, specialize=True),
         {"M": 256, "N": 256, "K": 384},
         constants={"BM": 128, "BN": 256, "BK": 64, "WARPS": 8, "STAGES": 4}),
    Case("nvfp4_tcgen05", "bench/kernels/swizzled.tsr", "sm_100a", "128x256x256, 8, 4",
         peer.build_scaled(100, "nvfp4", (128, 256, 256), warps=4, stages=4),
         {"M": 256, "N": 256, "K": 1280}),
    Case("mxfp4_tcgen05", "bench/kernels/swizzled.tsr", "sm_100a", "128x256x256, 8, 4",
         peer.build_scaled(100, "mxfp4", (128, 256, 256), warps=4, stages=4),
         {"M": 256, "N": 256, "K": 1280}, constants={"S": "f8e8m0", "BLOCK": 32}),
    Case("mxfp8_tcgen05", "bench/kernels/swizzled.tsr", "sm_100a", "128x256x128, 8, 4",
         peer.build_scaled(100, "mxfp8", (128, 256, 128), warps=4, stages=4),
         {"M": 256, "N": 256, "K": 640},
         constants={"E": "f8e4m3", "S": "f8e8m0", "BLOCK": 32, "BK": 128}),
]
# fmt: on


@dataclass(frozen=True)
class Compiled:
    stats: sass_stats.KernelStats
    to_ptx_ms: float
    warps: int  # that compute

    @property
    def other_instructions(self) -> int:
        """For each warp in the tensor loop, with its share of what the loading warps execute."""
        hot, loading = self.stats.hot, self.stats.loading
        others = hot.instructions - hot.tensor_instructions
        if loading is None:
            return others
        loading_warps = 1 if set(loading.global_loads) <= {"UTMALDG", "UBLKCP"} else 4
        if any(opcode.startswith("UTC") for opcode in hot.tensor_opcodes):
            return others + loading.instructions * loading_warps
        return others + math.ceil(loading.instructions * loading_warps / self.warps)


@dataclass(frozen=True)
class Result:
    case: Case
    ours: Compiled
    theirs: Compiled | None
    bank_conflicts: int
    check_ms: float
    check_megabytes: float


class BenchError(Exception):
    """A failure to report without a traceback."""


# Measuring


def flags(option: str, values: Mapping[str, object]) -> list[str]:
    return [word for name, value in values.items() for word in (option, f"{name}={value}")]


def run(*command: str | Path) -> str:
    """Both output streams of a command that must succeed."""
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise BenchError(f"{' '.join(map(str, command))}\n{done.stdout}{done.stderr}".strip())
    return done.stdout + done.stderr


def process_ms(*command: str | Path) -> float:
    start = time.perf_counter()
    run(*command)
    return (time.perf_counter() - start) * 1e3


def peak_megabytes(*command: str | Path) -> float:
    # A child of this process would report this process's peak, so GNU time starts it.
    return int(run("time", "-f", "%M", *command).split()[-1]) * 1024 / 1e6


def triton_ms(build: peer.Build, ptx_file: Path) -> float:
    """Compiles in this process, and times it up to the moment when ptxas would start."""
    reached_ptx: list[float] = []

    def watch_last_stage(_backend: Any, stages: dict[str, Callable[..., Any]], *_: Any) -> None:
        assemble = stages["cubin"]

        def note_and_assemble(*arguments: Any) -> Any:
            reached_ptx.append(time.perf_counter())
            return assemble(*arguments)

        stages["cubin"] = note_and_assemble

    triton.knobs.runtime.add_stages_inspection_hook = watch_last_stage
    start = time.perf_counter()
    try:
        ptx_file.write_text(build.compile().asm["ptx"])
    finally:
        triton.knobs.runtime.add_stages_inspection_hook = None
    return (reached_ptx[0] - start) * 1e3


def compiled(ptx_file: Path, times: list[float], warps: int) -> Compiled:
    (stats,) = sass_stats.analyse(ptx_file)
    return Compiled(stats, min(times), warps)


def simulated_bank_conflicts(tensorc: Path, case: Case) -> int:
    """Also verifies the kernel, so that no figure comes from a wrong one."""
    inputs = ["--random", *flags("--extent", case.extents), *flags("--in", case.scalars)]
    report = run(tensorc, "run", *case.arguments, *inputs, "--verify", "--stats")
    (count,) = re.findall(r"bank conflicts: (\d+)", report)
    return int(count)


def measure(tensorc: Path, case: Case, repeat: int, folder: Path) -> Result:
    our_ptx, their_ptx = folder / f"{case.name}.ptx", folder / f"{case.name}.triton.ptx"
    ours, theirs, checks = [], [], []
    # Taking turns lets a busy spell on the machine hit both compilers.
    for _ in range(repeat):
        ours.append(process_ms(tensorc, "build", *case.arguments, "-o", our_ptx))
        checks.append(process_ms(tensorc, "check", *case.arguments))
        if case.peer:
            theirs.append(triton_ms(case.peer, their_ptx))
    return Result(
        case=case,
        ours=compiled(our_ptx, ours, case.warps),
        theirs=compiled(their_ptx, theirs, case.warps) if case.peer else None,
        bank_conflicts=simulated_bank_conflicts(tensorc, case),
        check_ms=min(checks),
        check_megabytes=peak_megabytes(tensorc, "check", *case.arguments),
    )


def prepare_triton(cache: Path) -> None:
    """Gives Triton the ptxas that counts both sides, turns its cache off, and warms it up."""
    ptxas = shutil.which(os.environ.get("PTXAS", "ptxas"))
    if ptxas is None:
        raise BenchError("ptxas not found: put it on PATH or set $PTXAS")
    os.environ["TRITON_PTXAS_PATH"] = os.environ["TRITON_PTXAS_BLACKWELL_PATH"] = ptxas
    triton.knobs.cache.dir = str(cache)
    triton.knobs.compilation.always_compile = True
    peer.build_softmax(80, 128, warps=1).compile()


# Reporting

Column = Callable[[Result], object]


def both(figure: Callable[[Compiled], object]) -> Column:
    return lambda row: f"{figure(row.ours)} / {figure(row.theirs) if row.theirs else '-'}"


def ratio(figure: Callable[[Compiled], float]) -> Column:
    return lambda row: f"{figure(row.ours) / figure(row.theirs):.2f}" if row.theirs else "-"


def shared_loads(side: Compiled) -> str:
    return ", ".join(f"{n} {kind}" for kind, n in side.stats.hot.shared_loads.items()) or "none"


CODE_COLUMNS: dict[str, Column] = {
    "Kernel": lambda row: row.case.name,
    "Target": lambda row: row.case.target,
    "Tile, warps, stages": lambda row: row.case.shape,
    "Registers": both(lambda side: side.stats.registers),
    "Spilled bytes": both(lambda side: side.stats.spill_store_bytes),
    "Tensor": both(lambda side: side.stats.hot.tensor_instructions),
    "Non-tensor": both(lambda side: side.other_instructions),
    "Ratio": ratio(lambda side: side.other_instructions),
    "Shared loads": both(shared_loads),
    "Bank conflicts": lambda row: row.bank_conflicts,
}

TIME_COLUMNS: dict[str, Column] = {
    "Kernel": lambda row: row.case.name,
    "To PTX, ms": both(lambda side: round(side.to_ptx_ms)),
    "Ratio": ratio(lambda side: side.to_ptx_ms),
    "`check`, ms": lambda row: f"{row.check_ms:.1f}",
    "`check`, peak MB": lambda row: f"{row.check_megabytes:.1f}",
}


def table(columns: dict[str, Column], results: list[Result]) -> str:
    rows = [[str(cell(result)) for cell in columns.values()] for result in results]
    header = [list(columns), ["---"] * len(columns)]
    return "\n".join(f"| {' | '.join(row)} |" for row in header + rows)


def conditions(repeat: int) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"Triton {triton.__version__} and ptxas {triton.knobs.nvidia.ptxas.version}, on "
        f"{len(os.sched_getaffinity(0))} cores ({model[1] if model else platform.machine()}).\n"
        f"Times are the fastest of {repeat}. A pair of figures is tensorc / Triton."
    )


def report(results: list[Result], repeat: int) -> str:
    parts = [conditions(repeat), table(CODE_COLUMNS, results), table(TIME_COLUMNS, results)]
    for result in results:
        for name, side in (("tensorc", result.ours), ("Triton", result.theirs)):
            notes = side.stats.ptxas_notes if side else []
            parts += [f"ptxas on {name}'s {result.case.name}: {note}" for note in notes]
    return "\n\n".join(parts)


def rewrite_page(figures: str) -> None:
    page = PAGE.read_text()
    if BEGIN not in page or END not in page:
        raise BenchError(f"{PAGE} lacks the lines {BEGIN} and {END}")
    before, after = page[: page.index(BEGIN)], page[page.index(END) :]
    PAGE.write_text(f"{before}{BEGIN}\n\n{figures}\n\n{after}")


def parse_arguments() -> tuple[argparse.Namespace, list[Case]]:
    names = ", ".join(case.name for case in CASES)
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("patterns", nargs="*", help=f"some of {names}; wildcards work")
    parser.add_argument("--tensorc", type=Path, default=ROOT / "build" / "tensorc")
    parser.add_argument("--repeat", type=int, default=10, help="time each this many times")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave both sides' PTX here")
    parser.add_argument("--write", action="store_true", help="update docs/benchmarks.md")
    arguments = parser.parse_args()
    patterns = arguments.patterns or ["*"]
    cases = [case for case in CASES if any(fnmatch.fnmatch(case.name, p) for p in patterns)]
    if not cases:
        parser.error(f"no kernel matches; there are {names}")
    if arguments.repeat < 1:
        parser.error("--repeat must be at least 1")
    if arguments.write and len(cases) < len(CASES):
        parser.error("--write needs every kernel")
    return arguments, cases


def main() -> int:
    """One kernel's failure hides no other's figures, but it keeps the page from being written."""
    arguments, cases = parse_arguments()
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        prepare_triton(Path(scratch, "cache"))
        for case in cases:
            try:
                results.append(measure(arguments.tensorc, case, arguments.repeat, folder))
            except (BenchError, sass_stats.StatsError) as error:
                print(f"{case.name} failed: {error}", file=sys.stderr)
    figures = report(results, arguments.repeat)
    print(figures)
    if len(results) < len(cases):
        return 1
    if arguments.write:
        rewrite_page(figures)
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (BenchError, OSError) as failure:
        sys.exit(str(failure))
