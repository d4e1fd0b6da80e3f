"""Builds the harnesses with libFuzzer, ASan and UBSan, runs them, and prints what each did.

Needs clang-22, its runtime libraries, and an ordinary build in build/. Corpora, logs and findings
stay in build/fuzz/NAME. Once a finding is fixed, copy it to tests/fuzz/findings/NAME.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from seeds import ROOT, SEEDS, write_seeds

BUILD = ROOT / "build" / "fuzz"
OPTIONS = ["-timeout=30", "-report_slow_units=30", "-len_control=0", "-print_final_stats=1"]
OWN_OPTIONS = {
    "tsr": ["-max_len=3000"],
    "ptx": ["-max_len=4000"],
}


@dataclass
class Outcome:
    harness: str
    seconds: float = 0
    cpu_seconds: float = 0
    executions: int = 0
    findings: int = 0


def build(harnesses: list[str]) -> None:
    cache = (BUILD.parent / "CMakeCache.txt").read_text()
    settings = re.findall(r"(?m)^LLVM_CONFIG:.*", cache)
    settings += ["CMAKE_C_COMPILER=clang-22", "TENSORC_SANITIZE=ON", "TENSORC_FUZZ=ON"]
    settings += ["CMAKE_C_FLAGS=-fsanitize=fuzzer-no-link -gline-tables-only"]
    configure = ["cmake", "-S", str(ROOT), "-B", str(BUILD), "-G", "Ninja"]
    subprocess.run(configure + [f"-D{setting}" for setting in settings], check=True)
    subprocess.run(["ninja", "-C", BUILD, *(f"fuzz_{name}" for name in harnesses)], check=True)


def run_once(folder: Path, seconds: int, outcome: Outcome) -> None:
    """Runs until the time is up or there is a finding."""
    command = ["nice", "-n5", str(folder / "fuzzer"), f"-max_total_time={seconds}", *OPTIONS]
    command += [*OWN_OPTIONS.get(outcome.harness, []), f"-artifact_prefix={folder}/findings/"]
    command += [str(folder / "corpus"), str(folder / "seeds")]
    log = folder / f"run-{outcome.findings}.log"
    start = time.monotonic()
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as fuzzer:
        _, status, usage = os.wait4(fuzzer.pid, 0)
    counts = re.findall(rb"number_of_executed_units: (\d+)", log.read_bytes())
    outcome.seconds += time.monotonic() - start
    outcome.cpu_seconds += usage.ru_utime + usage.ru_stime
    outcome.executions += int(counts[-1]) if counts else 0
    if status != 0:
        outcome.findings += 1
        print(f"{outcome.harness}: a finding; see {log}", flush=True)


def fuzz(harness: str, seconds: int, most_findings: int) -> Outcome:
    folder = BUILD / harness
    write_seeds(harness, BUILD.parent / "tensorc", folder / "seeds")
    (folder / "corpus").mkdir(exist_ok=True)
    (folder / "findings").mkdir(exist_ok=True)
    # A copy, so that a rebuild leaves the program that the logs speak of alone.
    shutil.copy(BUILD / "tests" / "fuzz" / f"fuzz_{harness}", folder / "fuzzer")
    outcome = Outcome(harness)
    while outcome.seconds < seconds and outcome.findings < most_findings:
        run_once(folder, max(1, round(seconds - outcome.seconds)), outcome)
    return outcome


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("harnesses", nargs="*", help=f"of {', '.join(SEEDS)}; by default all")
    parser.add_argument("--minutes", type=float, default=20, help="for each, by the clock")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="harnesses at once")
    parser.add_argument("--findings", type=int, default=10, help="after which a harness stops")
    options = parser.parse_args()
    harnesses = options.harnesses or list(SEEDS)
    for unknown in set(harnesses) - set(SEEDS):
        parser.error(f"there is no harness '{unknown}'")
    build(harnesses)
    with ThreadPoolExecutor(options.jobs) as pool:
        seconds = round(options.minutes * 60)
        outcomes = list(pool.map(lambda name: fuzz(name, seconds, options.findings), harnesses))
    print("| harness | minutes | CPU minutes | executions | findings |\n|---|---|---|---|---|")
    for done in outcomes:
        minutes = f"{done.seconds / 60:.1f} | {done.cpu_seconds / 60:.1f}"
        print(f"| {done.harness} | {minutes} | {done.executions:,} | {done.findings} |")
    return any(done.findings for done in outcomes)


if __name__ == "__main__":
    sys.exit(main())
