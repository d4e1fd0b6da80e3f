import pytest
from driver import Folder


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)
