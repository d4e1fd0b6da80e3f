"""Each file in programs/ states its command on its first line, and must verify and assemble."""

from pathlib import Path

import pytest
from program import Program

FILES = sorted((Path(__file__).parent / "programs").glob("*.tsr"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_program(path, tmp_path):
    fault = Program.read(path).fault(tmp_path)
    assert not fault, fault
