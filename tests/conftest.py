"""What several suites share. A suite's own `folder` builds on this one."""

import itertools
import math
import os
import random

import pytest


def pytest_collection_modifyitems(config, items):
    """Keeps a seeded one in TENSORC_ONE_IN of each test's cases."""
    one_in, kept = int(os.environ.get("TENSORC_ONE_IN", "1")), set()
    for name, group in itertools.groupby(items, lambda item: item.originalname):
        cases, rng = list(group), random.Random(name + os.environ.get("TENSORC_WALK_SEED", "0"))
        kept.update(rng.sample(cases, math.ceil(len(cases) / one_in)))
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]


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
