"""ptxas keeps both entries of every example in registers, on every target."""

import re
import subprocess

import pytest
from catalog import TARGETS
from driver import ROOT, Folder
from manuals import FILES
from program import PTXAS

VARIANTS = [*map(str, FILES), "examples/grouped_attention.tsr -D D=64"]


@pytest.mark.skipif(not PTXAS, reason="no ptxas")
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("variant", VARIANTS)
def test_nothing_spills(tmp_path, variant, target):
    file, *flags = variant.split()
    Folder(tmp_path).tensorc("build", ROOT / file, "--target", target, "-o", "out.ptx", *flags)
    command = [PTXAS, "-v", "-arch", target, "out.ptx", "-o", "out.cubin"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", done.stderr)) == {"0"}, done.stderr
