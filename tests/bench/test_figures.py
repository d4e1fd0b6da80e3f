"""No figure that needs no clock is worse than docs/benchmarks.md says."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from driver import ROOT, TENSORC

sys.path.insert(0, str(ROOT / "bench"))
os.environ["PATH"] += os.pathsep + "/usr/local/cuda/bin"

from cases import CASES  # noqa: E402
from figures import Simulated, build, run  # noqa: E402

PAGE = (ROOT / "docs" / "benchmarks.md").read_text()
EACH_CASE = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def published(case, column):
    """tensorc's side of a cell of the first table."""
    rows = [line.strip("| ").split(" | ") for line in PAGE.splitlines() if line.startswith("| ")]
    row = next(row for row in rows if row[:2] == [case.name, case.target])
    return float(row[rows[0].index(column)].split(" / ")[0])


@EACH_CASE
def test_memory(case):
    counted = Simulated.of(Path(TENSORC), case)
    assert counted.bank_conflicts <= published(case, "Bank conflicts")
    if case.traffic:
        assert round(counted.global_bytes / case.traffic, 3) <= published(case, "Bytes moved")


@pytest.mark.skipif(not (shutil.which("ptxas") and shutil.which("nvdisasm")), reason="no CUDA")
@EACH_CASE
def test_machine_code(case, tmp_path):
    ours = build(Path(TENSORC), case, tmp_path / "kernel.ptx")
    assert ours.stats.spill_store_bytes == 0 and not ours.stats.ptxas_notes
    # Another release of ptxas schedules a little differently.
    same = f"release {re.search(r'ptxas ([0-9.]+[0-9])', PAGE)[1]}" in run("ptxas", "--version")
    slack = 1 if same else 1.1
    assert ours.other_instructions <= slack * published(case, "Non-tensor")
    assert ours.stats.registers <= slack * published(case, "Registers")
