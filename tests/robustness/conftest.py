import os
import sys

import pytest
from driver import ROOT, Folder

os.environ.pop("LD_PRELOAD", None)  # it is for this process alone
sys.path += [str(ROOT / "bench"), str(ROOT / "tests" / "ship")]


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)
