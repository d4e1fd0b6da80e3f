import shutil

import pytest
from driver import ROOT, Folder


@pytest.fixture
def folder(tmp_path):
    """A scratch folder with a copy of examples/, where documented commands work as written."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    return Folder(tmp_path)
