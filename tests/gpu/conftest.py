import os

import pytest


@pytest.fixture
def folder(folder, only_the_stand_in, monkeypatch):
    monkeypatch.setenv("TENSORC_STAND_IN_TRACE", "1")
    monkeypatch.delenv("TENSORC_DEVICES", raising=False)
    return folder.link_examples()


@pytest.fixture
def broken_driver(folder, monkeypatch):
    """The loader stops at a libcuda.so.1 that it cannot read, also where a real one follows."""
    (folder / "libcuda.so.1").write_text("")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder.path), prepend=os.pathsep)
