import itertools
import os

import pytest

import tensorc


@pytest.fixture(autouse=True, scope="session")
def inductor(tmp_path_factory):
    """Its cache starts empty. The rest spares it worker processes and probing for SIMD."""
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(tmp_path_factory.mktemp("inductor"))
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    os.environ["TORCHINDUCTOR_VEC_ISA_OK"] = "0"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORC_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def load(tmp_path):
    """Loads a kernel from its text."""
    numbers = itertools.count()

    def load_text(text, *arguments, **options):
        path = tmp_path / f"kernel{next(numbers)}.tsr"
        path.write_text(text)
        return tensorc.load(path, *arguments, **options)

    return load_text
