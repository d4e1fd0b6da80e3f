"""Measures the language server: the time from an edit to its diagnostics, and its memory.

The files are the examples, repeated under new names. Each edited number is new, so the server has
not planned that text. Prints the tables of docs/editor.md, and fails if a figure misses its goal.
"""

import argparse
import random
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

from editing_client import Client, Document

ROOT = Path(__file__).resolve().parents[1]
GOAL_MS = 5.0  # at 1,000 lines, for an edit that needs no more than one new plan
GOAL_GROWTH = 1.25  # the time for each line at 10,000 lines, over that at 1,000
GOAL_MEMORY = 1.05  # after all of the edits, over after the first tenth
EDITS_IN_ROUND = 20  # so the slowest but one is the 95th percentile
MOST_SHOWN = 200  # diagnostics

# Every kernel starts with this statement, so that an edit can reach one kernel or all of them.
OWN, SHARED = "let edited = SHARED + ", "const SHARED = "
WIDTH = 6  # of the numbers that follow those


def renamed(text: str, suffix: str) -> str:
    text = re.sub(r"(?m)^(import|target) .*\n", "", text)
    for name in re.findall(r"(?m)^(?:const|type|kernel|fn|let) (\w+)", text):
        text = re.sub(rf"\b{name}\b", f"{name}_{suffix}", text)
    return re.sub(r"(?ms)^(kernel .*?\{)$", rf"\1\n    {OWN}{'0' * WIDTH};", text)


def source_of(lines: int) -> str:
    texts = [path.read_text() for path in sorted((ROOT / "examples").rglob("*.tsr"))]
    texts = [text for text in texts if 'import "' not in text and not re.search(r"(?m)^let", text)]
    imports = sorted({line for text in texts for line in re.findall(r"(?m)^import .*\n", text)})
    parts = [f"{''.join(imports)}{SHARED}{'0' * WIDTH};\n"]
    while sum(part.count("\n") for part in parts) < lines:
        parts.append(renamed(texts[len(parts) % len(texts)], str(len(parts))))
    return "".join(parts)


class Session:
    """A server with one open file."""

    def __init__(self, tensorc: str, target: str, lines: int, counts_cpu: bool = False) -> None:
        self.counts_cpu = counts_cpu
        self.client = Client([tensorc, "lsp", "--target", target])
        self.client.initialize()
        self.document = Document(self.client, "file:///edited.tsr", source_of(lines))
        self.expect(errors=0)
        text = self.document.text
        self.places = [match.end() for match in re.finditer(re.escape(OWN), text)]
        self.shared = text.index(SHARED) + len(SHARED)
        self.random = random.Random(0)
        self.edits = 0

    def expect(self, errors: int) -> None:
        found = [each for each in self.document.diagnostics() if each["severity"] == 1]
        if len(found) != errors:
            sys.exit(f"expected {errors} errors, but found {found}")

    def now(self) -> float:
        """In milliseconds. Linux has a clock for each process's CPU time."""
        cpu_clock = ~self.client.process.pid << 3 | 2
        return (time.clock_gettime(cpu_clock) if self.counts_cpu else time.perf_counter()) * 1e3

    def timed(self, place: int, text: str) -> float:
        """Types over what is there. The time is from sending that to reading its diagnostics."""
        self.edits += 1
        message = self.document.change(place, place + len(text), text)
        start = self.now()
        self.client.write(message)
        self.document.diagnostics()
        return self.now() - start

    def fresh(self, lead: str = "1") -> str:
        return f"{lead}{self.edits:0{WIDTH - 1}}"

    def edit_one(self) -> float:
        took = self.timed(self.random.choice(self.places), self.fresh())
        self.expect(errors=0)
        return took

    def break_one(self) -> float:
        place = self.random.choice(self.places)
        took = self.timed(place, self.fresh("x"))
        self.expect(errors=1)
        self.timed(place, self.fresh())
        return took

    def edit_all(self) -> float:
        took = self.timed(self.shared, self.fresh())
        self.expect(errors=0)
        return took

    def break_all(self) -> float:
        name = self.shared - len("D = ")
        took = self.timed(name, "T")
        self.expect(errors=min(len(self.places), MOST_SHOWN))
        self.document.edit(name, name + 1, "D")
        self.expect(errors=0)
        return took

    def look(self) -> None:
        """What an editor asks for after a pause."""
        place = self.random.choice(self.places)
        self.document.ask("inlayHint", range=self.document.range(place, place + 2000))
        self.document.ask("semanticTokens/full")
        self.document.ask("completion", place)

    def resident_mib(self) -> float:
        status = Path(f"/proc/{self.client.process.pid}/status").read_text()
        return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) / 1024


EDITS: dict[str, Callable[[Session], float]] = {
    "a number in one kernel": Session.edit_one,
    "an error in one kernel": Session.break_one,
    "an error in every kernel": Session.break_all,
    "a new plan for every kernel": Session.edit_all,
}


def measure_time(tensorc: str, target: str, rounds: int, counts_cpu: bool) -> list[str]:
    """Prints a row for each kind of edit, and returns the goals that were missed."""
    small, large = (Session(tensorc, target, lines, counts_cpu) for lines in (1000, 10000))
    sizes = [session.document.text.count("\n") for session in (small, large)]
    missed = []
    for name, edit in EDITS.items():
        # The two sizes take turns, so that a busy spell slows both.
        runs = [
            [sorted(edit(session) for _ in range(EDITS_IN_ROUND)) for session in (small, large)]
            for _ in range(rounds)
        ]
        best = [min(each, key=statistics.median) for each in zip(*runs, strict=True)]
        medians = [statistics.median(times) for times in best]
        cells = [f"{statistics.median(times):.1f} ms ({times[-2]:.1f})" for times in best]
        growth = (medians[1] / sizes[1]) / (medians[0] / sizes[0])
        print(f"| {target} | {name} | {cells[0]} | {cells[1]} | {growth:.2f} |", flush=True)
        if (medians[0] >= GOAL_MS and edit is not Session.edit_all) or growth > GOAL_GROWTH:
            missed.append(f"{target}, {name}")
    small.client.close()
    large.client.close()
    return missed


def measure_memory(tensorc: str, edits: int) -> list[str]:
    session = Session(tensorc, "sm_80", 1000)
    samples = []
    for tenth in range(1, 11):
        while session.edits < edits * tenth // 10:
            for _ in range(17):
                session.edit_one()
            session.break_one()
            session.edit_all()
            session.look()
        samples.append((session.edits, session.resident_mib()))
    session.client.close()
    shown = [samples[0], samples[1], samples[4], samples[9]]
    print("\n| edits |", " | ".join(f"{count:,}" for count, _ in shown), "|")
    print("|---" * (len(shown) + 1) + "|")
    print("| resident MiB |", " | ".join(f"{mib:.1f}" for _, mib in shown), "|")
    return ["memory"] if samples[-1][1] > samples[0][1] * GOAL_MEMORY else []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tensorc", default=str(ROOT / "build" / "tensorc"))
    parser.add_argument("--targets", nargs="+", default=["sm_80", "sm_90a"])
    parser.add_argument("--rounds", type=int, default=10, help="the best one is reported")
    parser.add_argument("--edits", type=int, default=10000, help="for the memory figures")
    parser.add_argument("--cpu", action="store_true", help="count the server's CPU time instead")
    arguments = parser.parse_args()
    print("| target | edit | 1,000 lines | 10,000 lines | growth for each line |")
    print("|---|---|---|---|---|")
    missed = []
    for target in arguments.targets:
        missed += measure_time(arguments.tensorc, target, arguments.rounds, arguments.cpu)
    missed += measure_memory(arguments.tensorc, arguments.edits)
    if missed:
        sys.exit(f"missed: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
