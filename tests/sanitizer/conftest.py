import pytest
from driver import ROOT, Folder


@pytest.fixture
def folder(tmp_path):
    """A folder from which `examples` can be reached."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    return Folder(tmp_path)
