"""Times the whole process of `tensorc check` on every example."""

import os
import shutil
import statistics
import sys
import time
from pathlib import Path

from cases import ROOT
from figures import BenchError

GOAL_MS = 3
REPEATS = 50


def process_ms(command: list[str]) -> float:
    """Without pipes or subprocess's own work, which would be a third of the figure."""
    start = time.perf_counter()
    _, status = os.waitpid(os.posix_spawn(command[0], command, {}), 0)
    if status != 0:
        raise BenchError(f"{' '.join(command)} failed")
    return (time.perf_counter() - start) * 1e3


def report(tensorc: Path) -> str:
    files = sorted(ROOT.glob("examples/**/*.tsr"))
    commands = {file.name: [str(tensorc), "check", str(file)] for file in files}
    commands["true"] = [shutil.which("true") or "true"]
    turns = [[process_ms(command) for command in commands.values()] for _ in range(REPEATS)]
    ms = dict(zip(commands, map(min, zip(*turns, strict=True)), strict=True))
    empty = ms.pop("true")
    ranked = sorted(ms, key=lambda name: -ms[name])
    named = [name for name in ranked if ms[name] >= GOAL_MS]
    slowest = ", ".join(f"{ms[name]:.1f} on `{name}`" for name in ranked[: len(named) + 1])
    return (
        f"`check` takes {statistics.median(ms.values()):.1f} ms on the median of {len(ms)} "
        f"examples, where `true` takes {empty:.1f}.\nThe slowest are {slowest}. "
        f"Each is the fastest of {REPEATS}."
    )


if __name__ == "__main__":
    print(report(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "build" / "tensorc"))
