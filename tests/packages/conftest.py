import shutil

import pytest
from driver import ROOT


@pytest.fixture
def folder(tmp_path):
    """A place outside the checkout, with a copy of the examples."""
    path = tmp_path / "my work"
    shutil.copytree(ROOT / "examples", path / "examples")
    yield path
    shutil.rmtree(path)  # pytest would keep it, and it is large
