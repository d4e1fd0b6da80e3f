"""What fuzzing has found stays fixed, and each harness still takes its seeds."""

import subprocess
from pathlib import Path

import pytest
from driver import TENSORC
from seeds import SEEDS, write_seeds

HERE = Path(__file__).parent


def test_each_harness_has_seeds_and_each_finding_a_harness():
    assert {path.stem for path in HERE.glob("harnesses/*.c")} == set(SEEDS)
    assert {path.name for path in HERE.glob("findings/*")} <= set(SEEDS)


@pytest.mark.parametrize("harness", SEEDS)
def test_findings_and_seeds_pass(harness, tmp_path):
    write_seeds(harness, Path(TENSORC), tmp_path)
    inputs = [*HERE.glob(f"findings/{harness}/*"), *tmp_path.iterdir()]
    program = Path(TENSORC).parent / "tests" / "fuzz" / f"fuzz_{harness}"
    done = subprocess.run([program, *inputs], capture_output=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr[-3000:].decode(errors="replace")
    assert done.stderr.count(b"Running: ") == len(inputs) > 0
