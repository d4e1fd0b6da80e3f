import sys

import pytest
from driver import ROOT

sys.path.insert(0, str(ROOT / "bench"))
pytest.register_assert_rewrite("editor")


@pytest.fixture
def editor(tmp_path, monkeypatch):
    """A running server, whose workspace is an empty folder. It must end cleanly."""
    from editor import Editor

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    started = Editor(tmp_path)
    yield started
    assert started.close() == 0
