import os

import pytest
from driver import ROOT, Folder

os.environ.pop("LD_PRELOAD", None)  # it is for this process alone


@pytest.fixture
def folder(tmp_path):
    """A folder with the examples."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    return Folder(tmp_path)
