"""Keeps the rows as they come, in results.jsonl, and the tables of results.md up to date."""

import json
import sys
import threading
import time
from collections import Counter
from datetime import datetime
from pathlib import Path

from rows import FAILED, HUNG, NOT_RUN, RIGHT, UNAVAILABLE, WRONG, Row

REHEARSAL = "**This is a rehearsal in the simulator. No time here is a GPU's.**"


def table(heads: list[str], rows: list[list[str]]) -> list[str]:
    lines = [heads, ["---"] * len(heads), *rows]
    cells = [" | ".join(cell.replace("|", "\\|") for cell in line) for line in lines]
    return [f"| {line} |" for line in cells] + [""] if rows else []


def label(row: Row) -> str:
    return f"{row['library']} ({row['detail']})" if row["detail"] else str(row["library"])


def is_ours(row: Row) -> bool:
    return bool(row.get("library", "tensorc") == "tensorc")


def is_failure(row: Row) -> bool:
    """Tuning takes whatever time is left, so it need not finish."""
    is_missing = row["status"] == NOT_RUN and row["kind"] != "tune" and row.get("detail") != "tuned"
    return is_ours(row) and (row["status"] in (WRONG, FAILED, HUNG) or is_missing)


def fastest(rows: list[Row]) -> Row | None:
    return min((row for row in rows if "us" in row), key=lambda row: row["us"], default=None)


def time_cell(row: Row | None) -> str:
    return "-" if row is None else f"{row['us']:.1f}" if "us" in row else str(row["status"])


def speed_cell(ours: Row | None, other: Row | None) -> str:
    return f"{other['us'] / ours['us']:.2f}" if ours and other and "us" in ours else "-"


def rate_cell(row: Row | None, amount: str, unit: float) -> str:
    return f"{row[amount] / row['us'] / unit:.0f}" if row and row.get(amount) else "-"


def score_row(name: str, rows: list[Row]) -> list[str]:
    by_label = {label(row): row for row in rows}
    ours, tuned = by_label.get("tensorc"), by_label.get("tensorc (tuned)")
    peer = fastest([row for row in rows if not is_ours(row) and not row.get("is_limit")])
    copy = fastest([row for row in rows if row["library"] == "copy"])
    cells = [
        name,
        time_cell(ours),
        rate_cell(ours, "operations", 1e6),
        rate_cell(ours, "bytes", 1e3),
    ]
    cells += [label(peer) if peer else "-", time_cell(peer), speed_cell(ours, peer)]
    return [*cells, speed_cell(ours, copy), time_cell(tuned), speed_cell(tuned, peer)]


def tuning_row(row: Row) -> list[str]:
    if row["status"] != RIGHT:
        return [row["name"], row["status"], "-", "-", "-", "-", "-"]
    candidates = row["candidates"]
    best, believed = (min(candidates, key=lambda c: c[n]) for n in ("measured_us", "modelled_us"))
    times = [candidates[0]["measured_us"], believed["measured_us"], best["measured_us"]]
    cells = [f"{us:.1f}" for us in [*times, best["modelled_us"]]]
    return [row["name"], str(len(candidates)), *cells, best["choices"]]


def check_cell(row: Row) -> str:
    if "unlike_simulator" not in row:
        return str(row["status"])
    counts = "; ".join(row["unlike_simulator"])
    return f"right; unlike the simulator in {counts}" if counts else "right; the simulator's bits"


def contender_row(row: Row) -> list[str]:
    spread = f"{row['fastest_us']:.1f} to {row['slowest_us']:.1f}" if "us" in row else "-"
    share = f"{row['error_share']:.2f}" if "error_share" in row else "-"
    equal = {True: "yes", False: "no"}.get(row.get("equal_bits", ""), "-")
    return [row["name"], label(row), time_cell(row), spread, share, equal, row.get("cause", "")]


class Report:
    def __init__(self, folder: Path, is_rehearsal: bool) -> None:
        self.folder, self.is_rehearsal = folder, is_rehearsal
        self.rows: list[Row] = []
        self.machine: Row = {}
        self.lock, self.start = threading.Lock(), time.monotonic()

    def add(self, row: Row) -> Row:
        """`at` is written as clocks.csv writes times."""
        row = row | {"at": datetime.now().strftime("%Y/%m/%d %H:%M:%S.%f")[:-3]}
        with self.lock:
            self.machine |= row.get("machine", {})
            self.rows.append(row)
            with (self.folder / "results.jsonl").open("a") as file:
                print(json.dumps(row), file=file)
            (self.folder / "results.md").write_text("\n".join(self.summary() + self.details()))
            words = [row["name"], label(row) if "library" in row else row["kind"], row["status"]]
            elapsed = f"{time.monotonic() - self.start:5.0f} s"
            print(elapsed, *words, sep="  ", file=sys.stderr, flush=True)
        return row

    def of_kind(self, kind: str) -> list[Row]:
        return [row for row in self.rows if row["kind"] == kind]

    def failures(self) -> list[Row]:
        return [row for row in self.rows if is_failure(row)]

    def causes(self) -> list[str]:
        """Of our failures, and of our checks that could not be made."""
        places: dict[str, list[str]] = {}
        for row in self.rows:
            if is_failure(row) or (is_ours(row) and row["status"] == UNAVAILABLE):
                name = " ".join(filter(None, [row["name"], row.get("detail")]))
                places.setdefault(f"{row['status']}: {row['cause']}", []).append(name)
        more = {
            cause: f"; and {len(n) - 3} more" if len(n) > 3 else "" for cause, n in places.items()
        }
        return [f"- {'; '.join(n[:3])}{more[cause]}: {cause}" for cause, n in places.items()]

    def summary(self) -> list[str]:
        lines = ["# tensorc on a GPU", "", *([REHEARSAL, ""] if self.is_rehearsal else [])]
        lines += [f"- {name}: {value}" for name, value in self.machine.items()] + [""]
        timed = self.of_kind("time")
        groups = {"Checks": self.of_kind("check"), "tensorc at the timed sizes": []}
        for row in timed:
            groups.setdefault("tensorc at the timed sizes" if is_ours(row) else "Peers", []).append(
                row
            )
        for title, rows in groups.items():
            counts = Counter(row["status"] for row in rows).items()
            lines.append(
                f"{title}: {', '.join(f'{n} {status}' for status, n in counts) or 'none'}."
            )
        lines += ["", *self.causes(), "", "## Times", ""]
        lines += ["Speeds are tensorc's over the other's, so that above 1 tensorc is faster.", ""]
        heads = ["workload", "µs", "TFLOP/s", "GB/s", "fastest peer", "its µs", "speed"]
        heads += ["of a copy", "tuned µs", "tuned speed"]
        names = dict.fromkeys(row["name"] for row in timed)
        lines += table(heads, [score_row(n, [r for r in timed if r["name"] == n]) for n in names])
        speeds = [
            f"{label(r)} {r['tokens_per_second']:.1f}" for r in timed if "tokens_per_second" in r
        ]
        lines += [f"Tokens per second: {', '.join(speeds)}.", ""] if speeds else []
        heads = ["tuned", "candidates", "as it is, µs", "the model's pick, µs", "best, µs"]
        heads += ["best as modelled, µs", "best"]
        return lines + table(heads, [tuning_row(row) for row in self.of_kind("tune")])

    def details(self) -> list[str]:
        heads = [
            "workload",
            "contender",
            "µs",
            "range",
            "of the error allowed",
            "equal bits",
            "cause",
        ]
        timed = sorted(self.of_kind("time"), key=lambda row: row["name"])
        lines = ["## Every contender", "", *table(heads, [contender_row(row) for row in timed])]
        checks = sorted([row["name"], check_cell(row)] for row in self.of_kind("check"))
        return [*lines, "## Every check", "", *table(["check", "result"], checks)]
