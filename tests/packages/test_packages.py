"""The tarball, the .deb and the wheel, made from the build tree and used outside it."""

import os
import shutil
import zipfile

import pytest
from driver import ROOT, TENSORC
from outside import BUILD, check_c_program, check_command, check_python, new_environment, pip, run


def pack(folder, generator, pattern):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", generator, "-B", folder / "made")
    (package,) = (folder / "made").glob(pattern)
    return package


def check_prefix(folder, prefix):
    for path in prefix.rglob("*"):
        assert path.resolve().is_relative_to(prefix)
    texts = [path.read_text() for path in prefix.rglob("*.cmake")]
    texts += [run("readelf", "-d", prefix / "bin/tensorc", *prefix.rglob("*.so*"))]
    assert not [text for text in texts if f"{ROOT}/" in text or str(BUILD) in text]
    assert (prefix / "share/man/man1/tensorc.1").read_text().count(".SH") > 2
    assert (prefix / "share/bash-completion/completions/tensorc").exists()
    check_command(folder, prefix / "bin/tensorc")
    check_c_program(folder, prefix)


def test_the_tarball_can_be_moved(folder):
    tarball = pack(folder, "TGZ", "tensorc-*.tar.gz")
    run("tar", "xf", tarball, cwd=folder)
    shutil.rmtree(folder / "made")
    prefix = (folder / tarball.name.removesuffix(".tar.gz")).rename(folder / "moved é")
    check_prefix(folder, prefix)


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="this is not Debian")
def test_the_deb(folder):
    deb = pack(folder, "DEB", "tensorc_*.deb")
    assert run("dpkg-deb", "-f", deb, "Version") in run(TENSORC, "--version")
    needs = {item.split()[0] for item in run("dpkg-deb", "-f", deb, "Depends").split(",")}
    assert "libc6" in needs and needs <= {"libc6", "libgcc-s1", "libstdc++6", "libzstd1", "zlib1g"}
    run("dpkg-deb", "-x", deb, folder / "root")
    shutil.rmtree(folder / "made")
    assert os.listdir(folder / "root") == ["usr"]
    check_prefix(folder, folder / "root/usr")


def test_the_wheel(folder):
    settings = ["cmake.source-dir=tests/packages/prebuilt", f"cmake.define.TREE={BUILD}"]
    pip("wheel", ROOT, "-w", folder, *(f"--config-settings={item}" for item in settings))
    (wheel,) = folder.glob(f"tensorc-{run(TENSORC, '--version').split()[1]}-py3-none-linux_*.whl")
    assert "tensorc/py.typed" in zipfile.ZipFile(wheel).namelist()
    programs = new_environment(folder / "venv")
    pip("--python", programs / "python", "install", wheel)
    check_python(folder, programs)
