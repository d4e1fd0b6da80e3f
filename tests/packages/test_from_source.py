"""pip and FetchContent build the last commit, from a git URL."""

import os
import shutil

import pytest
from driver import ROOT
from outside import BUILD, check_python, configure, new_environment, pip, run


@pytest.fixture
def url(folder, tmp_path):
    run("git", "clone", "--bare", ROOT, tmp_path / "tensorc.git")
    return (tmp_path / "tensorc.git").as_uri()


def llvm_config():
    lines = (BUILD / "CMakeCache.txt").read_text().splitlines()
    return next(line.partition("=")[2] for line in lines if line.startswith("LLVM_CONFIG:"))


def test_pip_install(folder, url, tmp_path):
    programs = new_environment(folder / "venv")
    setting = f"--config-settings=cmake.define.LLVM_CONFIG={llvm_config()}"
    pip("--python", programs / "python", "install", f"git+{url}", setting)
    shutil.rmtree(tmp_path / "tensorc.git")
    check_python(folder, programs)


def test_fetch_content(folder, url):
    options = [f"-DTENSORC_GIT={url}", f"-DLLVM_CONFIG={llvm_config()}"]
    configure(folder, "examples/cmake", "fetched", *options)
    assert "\nCMAKE_BUILD_TYPE:STRING=\n" in (folder / "fetched/CMakeCache.txt").read_text()
    run("cmake", "--build", "fetched", "-j", os.cpu_count(), cwd=folder)
    assert "0 tests failed out of 1\n" in run("ctest", cwd=folder / "fetched")
    run("cmake", "--install", "fetched", "--prefix", "installed", cwd=folder)
    assert not (folder / "installed").exists()
