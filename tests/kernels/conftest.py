import pytest
from driver import Folder
from program import REMARKS


class StrictFolder(Folder):
    """All PTX here is ours, so what the simulator would only warn about is a fault."""

    def tensorc(self, *arguments, status=0):
        done = super().tensorc(*arguments, status=status)
        assert not REMARKS.search(done.stderr), done.stderr
        return done


@pytest.fixture
def folder(tmp_path):
    return StrictFolder(tmp_path)
