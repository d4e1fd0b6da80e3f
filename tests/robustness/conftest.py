import sys

import pytest
from driver import ROOT, Folder

sys.path += [str(ROOT / "bench"), str(ROOT / "tests" / "ship")]


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)
