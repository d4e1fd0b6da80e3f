"""The fixtures that several suites share. A suite's own `folder` builds on this one."""

import os

import pytest


@pytest.fixture
def folder(tmp_path):
    from driver import Folder  # late, since it takes a sanitizer's preload out of the environment

    return Folder(tmp_path)


@pytest.fixture
def only_the_stand_in(monkeypatch):
    """Commands find the stand-in, and never a real driver."""
    from driver import STAND_IN

    assert (STAND_IN / "libcuda.so.1").exists()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(STAND_IN), prepend=os.pathsep)
    monkeypatch.setenv("TENSORC_STAND_IN_MIB", "64")
