"""On every target, every example stays in registers and has no bank conflicts."""

import re
import subprocess

import pytest
from catalog import TARGETS
from driver import ROOT, Folder
from manuals import FILES, header_commands
from program import PTXAS
from sampling import FULL_WALK

VARIANTS = [*map(str, FILES), "examples/grouped_attention.tsr -D D=64"]
# sm_86 has the instructions of sm_80 and the shared memory of sm_89.
EACH_TARGET = pytest.mark.parametrize("target", [t for t in TARGETS if FULL_WALK or t != "sm_86"])


@EACH_TARGET
@pytest.mark.parametrize("file", [file for file in FILES if file.stem != "formats"], ids=str)
def test_no_banks_conflict(file, target):
    """The 16 million weights of formats.tsr are left to the test of its header."""
    words = [word for word in header_commands(file)[0][1:] if word != "--verify"]
    report = Folder(ROOT).tensorc(*words, "--stats", "--layout", "aligned", "--target", target)
    assert set(re.findall(r"bank conflicts: (\d+)", report.stdout)) == {"0"}, report.stdout


@pytest.mark.skipif(not PTXAS, reason="no ptxas")
@EACH_TARGET
@pytest.mark.parametrize("variant", VARIANTS)
def test_nothing_spills(tmp_path, variant, target):
    file, *flags = variant.split()
    Folder(tmp_path).tensorc("build", ROOT / file, "--target", target, "-o", "out.ptx", *flags)
    command = [PTXAS, "-v", "-arch", target, "out.ptx", "-o", "out.cubin"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", done.stderr)) == {"0"}, done.stderr
    assert "serialized" not in done.stderr
