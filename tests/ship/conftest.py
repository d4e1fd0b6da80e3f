import pytest
from driver import ROOT, Folder


@pytest.fixture
def folder(tmp_path):
    """A folder with the examples."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    return Folder(tmp_path)
