import os

import pytest
from driver import ROOT, Folder

STAND_IN = os.environ.get("STAND_IN", str(ROOT / "build" / "stand-in"))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A folder with the examples, in which commands find the stand-in and never a real driver."""
    assert os.path.exists(f"{STAND_IN}/libcuda.so.1")
    monkeypatch.setenv("LD_LIBRARY_PATH", STAND_IN, prepend=os.pathsep)
    monkeypatch.setenv("TENSORC_STAND_IN_TRACE", "1")
    monkeypatch.setenv("TENSORC_STAND_IN_MIB", "64")
    monkeypatch.delenv("TENSORC_DEVICES", raising=False)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    return Folder(tmp_path)


@pytest.fixture
def broken_driver(folder, monkeypatch):
    """The loader stops at a libcuda.so.1 that it cannot read, also where a real one follows."""
    (folder / "libcuda.so.1").write_text("")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder.path), prepend=os.pathsep)
