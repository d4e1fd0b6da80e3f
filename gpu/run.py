"""Checks tensorc on this machine's GPU, times it beside its peers, and tunes it.

The most valuable rows come first, and each is written as it ends. See docs/gpu.md.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

sys.path.insert(1, str(Path(__file__).resolve().parents[1] / "bench"))
sys.path.insert(1, str(Path(__file__).resolve().parents[1] / "python"))

from checks import Check, all_checks
from results import Report
from rows import FAILED, HUNG, NOT_RUN, RIGHT, ROOT, Row, Setup, Stopped, Worker, command, stopped
from tuning import TUNED, tune, tuning_file
from workloads import WORKLOADS, Workload

# The share of the time limit by which each stage ends. What one leaves goes to the next.
CHECKS, LIBRARIES, TRITON, MODEL, TUNING = 0.25, 0.6, 0.75, 0.9, 1.0
MOST_AT_ONCE = 12  # of the checks, each of which has a CUDA context
CARD = "name,driver_version,memory.total,power.limit,clocks.max.sm,clocks.max.memory"
CLOCKS = "timestamp,index,clocks.sm,clocks.mem,power.draw,temperature.gpu,utilization.gpu"
COMPILED = "nvfp4_m2048"  # the README's layer
LLAMA = "llama_8b"
NEEDING_PYTORCH = ["torch.compile", LLAMA, *[workload.name for workload in WORKLOADS]]


class Run:
    def __init__(self, options: argparse.Namespace, setup: Setup, report: Report) -> None:
        self.options, self.setup, self.report = options, setup, report
        self.worker = Worker(setup)
        self.contenders: dict[str, list[tuple[str, str]]] = {}  # by workload

    def is_wanted(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.options.only)

    def seconds_left(self, stage: float) -> float:
        return float(self.report.start + stage * self.options.seconds - time.monotonic())

    def row(self, key: Row, stage: float, patience: float, make: Callable[[float], Row]) -> Row:
        """Makes a row within its own time limit and its stage's, and records it."""
        limit, left = patience * self.options.row_seconds, self.seconds_left(stage)
        try:
            row = make(min(limit, left)) if left > 0 else stopped(HUNG, "")
        except Stopped as stop:
            row = stop.row
        except Exception as error:
            row = stopped(FAILED, f"{type(error).__name__}: {error}")
        if row["status"] == HUNG and self.seconds_left(stage) <= 0:
            row = stopped(NOT_RUN, "the time ran out")
        return self.report.add(key | row)

    def in_worker(self, stage: float, method: str, *arguments: object) -> Callable[[float], Row]:
        def make(seconds: float) -> Row:
            if not self.worker.child:
                started = self.worker.start(self.seconds_left(stage))
                if started["status"] != RIGHT:
                    return started
            seconds = min(seconds, max(self.seconds_left(stage), 0))
            return self.worker.call(seconds, method, *arguments)

        return make

    def start_pytorch(self) -> None:
        if not any(map(self.is_wanted, NEEDING_PYTORCH)):
            return
        key = {"kind": "machine", "name": "PyTorch"}
        started = self.row(key, LIBRARIES, 1, self.in_worker(LIBRARIES, "describe"))
        self.contenders = started.get("contenders", {})
        if self.contenders and self.is_wanted("torch.compile"):
            make = self.in_worker(CHECKS, "check_compiled", COMPILED)
            self.row({"kind": "check", "name": "torch.compile"}, CHECKS, 2, make)

    def check(self, check: Check) -> Row:
        return self.row({"kind": "check", "name": check.name}, CHECKS, check.patience, check.make)

    def check_all(self) -> set[str]:
        """Returns the sources whose kernels hung."""
        checks = [check for check in all_checks(self.setup) if self.is_wanted(check.name)]
        with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), MOST_AT_ONCE)) as pool:
            starting = pool.submit(self.start_pytorch)
            rows = list(pool.map(self.check, checks))
            starting.result()
        return {c.source for c, row in zip(checks, rows, strict=True) if row["status"] == HUNG}

    def time_all(self, workloads: list[Workload], stage: float) -> None:
        """A workload's contenders follow one another, so that the GPU is about as hot for each."""
        for name in (workload.name for workload in workloads):
            for index, (library, detail) in enumerate(self.contenders.get(name, [])):
                if (library == "Triton") == (stage == TRITON):
                    key = {"kind": "time", "name": name, "library": library, "detail": detail}
                    self.row(key, stage, 1, self.in_worker(stage, "time", name, index))

    def time_model(self) -> None:
        for library, detail in [("Transformers", "bf16"), ("tensorc", "")]:
            key = {"kind": "time", "name": LLAMA, "library": library, "detail": detail}
            self.row(key, MODEL, 5, self.in_worker(MODEL, "time_llama", library == "tensorc"))

    def tune_all(self, workloads: list[Workload]) -> None:
        """Only kernels that were right are tuned, at the sizes where they were."""
        timed = [row for row in self.report.of_kind("time") if row["library"] == "tensorc"]
        sizes = {row["name"]: row["extents"] for row in timed if "extents" in row}
        by_name = {workload.name: workload for workload in workloads if workload.name in sizes}
        for workload in (by_name[name] for name in TUNED if name in by_name):
            name, table = workload.name, self.options.out / "tuning.csv"
            make = partial(tune, self.setup, workload, sizes[name], table)
            if self.row({"kind": "tune", "name": name}, TUNING, 2, make)["status"] == RIGHT:
                key = {"kind": "time", "name": name, "library": "tensorc", "detail": "tuned"}
                arguments = name, tuning_file(self.setup, workload)
                self.row(key, TUNING, 1, self.in_worker(TUNING, "time_tuned", *arguments))

    def everything(self) -> None:
        try:
            hung = self.check_all()
            workloads = [workload for workload in WORKLOADS if self.is_wanted(workload.name)]
            workloads.sort(key=lambda workload: workload.source in hung)
            self.time_all(workloads, LIBRARIES)
            self.time_all(workloads, TRITON)
            if self.contenders and self.is_wanted(LLAMA):
                self.time_model()
            self.tune_all(workloads)
        finally:
            self.worker.stop()


@contextmanager
def watching_clocks(report: Report) -> Iterator[None]:
    """Notes the card, and logs its clocks ten times a second."""
    try:
        words = ["nvidia-smi", f"--query-gpu={CARD}", "--format=csv,noheader"]
        card = "; ".join(command(words, 20).splitlines())
    except (Stopped, OSError) as error:
        report.machine["nvidia-smi"] = f"unavailable: {error}"
        yield
        return
    report.machine[CARD.replace(",", ", ")] = card
    words = ["nvidia-smi", f"--query-gpu={CLOCKS}", "--format=csv", "-lms", "100"]
    with (report.folder / "clocks.csv").open("w") as file:
        watcher = subprocess.Popen(words, stdout=file, stderr=subprocess.STDOUT)
    try:
        yield
    finally:
        watcher.terminate()


def find_compiler(options: argparse.Namespace, scratch: Path) -> Path:
    if options.compiler or not (ROOT / "compiler.tar.gz").exists():
        return Path(options.compiler or ROOT / "build").resolve()
    command(["tar", "-xf", "compiler.tar.gz", "--no-same-owner", "-C", scratch], 60)
    return scratch / "lib" / "tensorc"


def set_up(options: argparse.Namespace, scratch: Path, report: Report) -> Setup:
    compiler = find_compiler(options, scratch)
    os.environ.update(TENSORC=str(compiler / "tensorc"), TENSORC_CACHE_DIR=str(scratch / "cache"))
    if options.rehearse:
        folders = [str(compiler / "stand-in"), os.environ.get("LD_LIBRARY_PATH")]
        os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
    # An empty grid, so that no kernel's fault can end the run here.
    words = [compiler / "tensorc", "run", "examples/softmax.tsr", "--random", "--extent=M=0"]
    found = re.search(r"run on (.*) for (\w+)", command([*words, "--on=gpu"], 60))
    if not found or ("not a GPU" in found[1]) != options.rehearse:
        raise Stopped(FAILED, "the driver is the stand-in, which needs --rehearse")
    version = command([compiler / "tensorc", "--version"], 60).strip()
    if (ROOT / "COMMIT").exists():
        version += f", at {(ROOT / 'COMMIT').read_text().strip()}"
    report.machine |= {"device": found[1], "target": found[2], "compiler": version}
    return Setup(compiler, found[2], scratch, options.rehearse)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--out", type=Path, default=Path("results"), metavar="DIR", help="default: results")
    add(
        "--only", default=["*"], nargs="+", metavar="PATTERN", help="rows such as 'int4_*' '*gemm*'"
    )
    add("--seconds", type=float, default=510, help="the time limit (default: 510)")
    add("--row-seconds", type=float, default=30, help="when a row has hung (default: 30)")
    add("--rehearse", action="store_true", help="use the stand-in and the CPU, at small sizes")
    add("--compiler", metavar="DIR", help="the executable's folder (default: the pack's, or build)")
    options = parser.parse_args()
    if (options.out / "results.jsonl").exists():
        parser.error(
            f"{options.out} holds an earlier run's results; name another folder with --out"
        )
    return options


def main() -> int:
    options = parse_options()
    report = Report(options.out, options.rehearse)
    with tempfile.TemporaryDirectory() as scratch:
        run = Run(options, set_up(options, Path(scratch), report), report)
        names = [check.name for check in all_checks(run.setup)] + NEEDING_PYTORCH
        if not any(map(run.is_wanted, names)):
            raise Stopped(FAILED, f"no row matches {' or '.join(map(repr, options.only))}")
        options.out.mkdir(parents=True, exist_ok=True)
        with watching_clocks(report):
            key = {"kind": "machine", "name": "device", "status": RIGHT}
            report.add(key | {"machine": dict(report.machine)})
            run.everything()
    print("\n".join(report.summary()))
    return 1 if report.failures() else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Stopped, OSError) as error:
        sys.exit(f"run.py: error: {error}")
