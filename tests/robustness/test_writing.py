"""A full disk or an interrupt leaves the old output whole, and nothing else behind."""

import os
import resource
import signal
import stat
import subprocess

import pytest
from driver import PRELOAD, ROOT, TENSORC

GEMM = ROOT / "examples" / "gemm.tsr"
UNTIDY = "".join(f"const C{i}=1;\n" for i in range(200))
CONVERT = ["convert", GEMM, "--in=a=1", "-DM=64", "-DK=64"]
WRITERS = {
    "old.ptx": ["build", GEMM, "-o", "old.ptx"],
    "old.html": ["explain", GEMM, "--format=html", "-o", "old.html"],
    "old.npy": [*CONVERT, "--out=a=old.npy"],
    "old.safetensors": [*CONVERT, "--out=a=old.safetensors"],
    "old.tsr": ["fmt", "old.tsr"],
}
each_writer = pytest.mark.parametrize("name", WRITERS)
each_signal = pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])

# Halfway through a write to a file, the disk fills up or a signal arrives.
MISHAP = """\
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>
ssize_t write(int fd, const void *data, size_t size) {
    static int writes;
    if (fd <= 2)
        return syscall(SYS_write, fd, data, size);
    if (writes++ == 0)
        return syscall(SYS_write, fd, data, size / 2);
    if (getenv("SIGNAL"))
        return raise(atoi(getenv("SIGNAL"))), syscall(SYS_write, fd, data, size);
    return errno = ENOSPC, -1;
}
"""


@pytest.fixture(scope="module")
def mishap(tmp_path_factory):
    library = tmp_path_factory.mktemp("mishap") / "mishap.so"
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", library]
    subprocess.run(command, input=MISHAP, text=True, check=True)
    return os.environ | {"LD_PRELOAD": f"{PRELOAD.get('LD_PRELOAD', '')} {library}"}


def overwrite(folder, name, **options):
    (folder / name).write_text(UNTIDY)
    command = [TENSORC, *WRITERS[name]]
    done = subprocess.run(command, cwd=folder.path, capture_output=True, text=True, **options)
    assert os.listdir(folder.path) == [name]
    assert ((folder / name).read_bytes() == UNTIDY.encode()) == (done.returncode != 0)
    return done


@each_writer
def test_a_full_disk(folder, mishap, name):
    done = overwrite(folder, name, env=mishap)
    assert done.returncode == 1 and f"'{name}': No space left on device" in done.stderr


@each_writer
def test_a_limit_on_the_size_of_files(folder, name):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    done = overwrite(folder, name, preexec_fn=limit)
    assert done.returncode == 1 and f"'{name}': File too large" in done.stderr


def with_action(number, action):
    return lambda: signal.signal(number, action)


@each_writer
@each_signal
def test_an_interrupt(folder, mishap, name, number):
    options = {"env": mishap | {"SIGNAL": str(int(number))}}
    done = overwrite(folder, name, preexec_fn=with_action(number, signal.SIG_DFL), **options)
    assert done.returncode == -number


def test_nohup_is_respected(folder, mishap):
    options = {"env": mishap | {"SIGNAL": str(int(signal.SIGHUP))}}
    ignoring = with_action(signal.SIGHUP, signal.SIG_IGN)
    assert overwrite(folder, "old.ptx", preexec_fn=ignoring, **options).returncode == 0


@each_signal
def test_an_interrupt_while_assembling(folder, number):
    (folder / "scratch").mkdir()
    (folder / "old.cubin").write_text("old")
    assembler = folder / "ptxas"
    assembler.write_text(f"#!/bin/sh\necho half > sm_80.cubin; kill -{int(number)} $PPID\n")
    assembler.chmod(0o700)
    done = subprocess.run(
        [TENSORC, GEMM, "--emit=cubin", "-o", folder / "old.cubin", "--ptxas", assembler],
        env=os.environ | {"TMPDIR": str(folder / "scratch")},
        preexec_fn=with_action(number, signal.SIG_DFL),
    )
    assert done.returncode == -number and (folder / "old.cubin").read_text() == "old"
    assert os.listdir(folder / "scratch") == []


@pytest.mark.parametrize("arguments", [["build", GEMM, "-o", "-"], ["explain", GEMM], ["--help"]])
def test_standard_output_on_a_full_disk(arguments):
    with open("/dev/full", "w") as full:
        done = subprocess.run([TENSORC, *arguments], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1 and "No space left on device" in done.stderr


@each_writer
@pytest.mark.parametrize("mode", [0o600, 0o775], ids=oct)
def test_a_replaced_file_keeps_its_permissions_and_its_links(folder, name, mode):
    real = folder / ("long" * 63)
    real.write_text(UNTIDY)
    real.chmod(mode)
    (folder / name).symlink_to(real)
    folder.tensorc(*WRITERS[name])
    assert (folder / name).is_symlink() and real.read_bytes() != UNTIDY.encode()
    assert stat.S_IMODE(real.stat().st_mode) == mode
