"""Diagnostics, options, and the cache."""

import copy
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from driver import PRELOAD
from sources import AXPY

import tensorc
from tensorc import _compiler
from tensorc._program import PROGRAMS

FILL = """
import "lib/value.tsr";
const EXTRA = 0;
kernel fill<N>(y: mut Tensor<i32, [N]>) { grid n in N by 32 { y[n] = VALUE + EXTRA; } }
"""


def write_fill(folder, value):
    (folder / "lib").mkdir(parents=True, exist_ok=True)
    (folder / "fill.tsr").write_text(FILL)
    (folder / "lib/value.tsr").write_text('import "deep.tsr"; const VALUE = DEEP;')
    (folder / "lib/deep.tsr").write_text(f"const DEEP = {value};")
    return folder / "fill.tsr"


@pytest.fixture
def fill_anew(monkeypatch):
    """Loads and calls as a new process would. Returns the value, and whether it generated code."""
    commands, run = [], _compiler._run
    monkeypatch.setattr(_compiler, "_run", lambda *words: commands.append(words) or run(*words))

    def call(path, **options):
        commands.clear()
        PROGRAMS.clear()
        for device in tensorc._driver._simulators.values():
            device.loaded.clear()
        value = tensorc.load(path, **options)(N=1)[0]
        return value, any("--emit=ptx" in command for command in commands)

    return call


def test_the_cache_follows_content(tmp_path, fill_anew):
    path = write_fill(tmp_path / "a b$#'\"\\ é", 1)
    assert fill_anew(path) == (1, True)
    assert fill_anew(path) == (1, False)
    assert fill_anew(write_fill(tmp_path / "copy", 1)) == (1, False)
    deep = path.parent / "lib/deep.tsr"
    before = deep.stat()
    write_fill(path.parent, 2)
    os.utime(deep, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert fill_anew(path) == (2, True)
    assert fill_anew(path, defines={"EXTRA": 5}) == (7, True)
    assert fill_anew(path, target="sm_89") == (2, True)
    assert fill_anew(path, aligned=True) == (2, True)
    assert fill_anew(write_fill(path.parent, 1)) == (1, False)


def test_a_failed_assert_names_its_own_copy_of_the_file(load):
    text = "kernel check(a: i32) { grid i in 0..1 { assert(a > 0); } }"
    for name in ("kernel0.tsr", "kernel1.tsr"):
        with pytest.raises(tensorc.LaunchError, match=f"{name}:1: assertion failed"):
            load(text)(0)


def test_another_compiler_builds_again(tmp_path, fill_anew, monkeypatch):
    path = write_fill(tmp_path, 3)
    assert fill_anew(path) == (3, True)
    wrapper = tmp_path / "tensorc"
    wrapper.write_text(f'#!/bin/sh\nexec "{_compiler.executable()}" "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("TENSORC", str(wrapper))
    assert fill_anew(path) == (3, True)


def test_a_damaged_or_unwritable_cache_only_costs_time(tmp_path, fill_anew, cache, monkeypatch):
    path = write_fill(tmp_path, 4)
    fill_anew(path)
    (entry,) = cache.glob("*.ptx")
    entry.write_bytes(entry.read_bytes()[:-40])
    assert fill_anew(path) == (4, True)
    assert fill_anew(path) == (4, False)
    monkeypatch.setenv("TENSORC_CACHE_DIR", str(entry / "under a file"))
    assert fill_anew(path) == (4, True)


def test_a_kernel_never_takes_code_from_edited_files(tmp_path):
    called, uncalled = (tensorc.load(write_fill(tmp_path, 10 + i)) for i in range(2))
    write_fill(tmp_path, 10)
    assert called(N=1) == 10
    write_fill(tmp_path, 12)
    assert called(N=1) == 10
    with pytest.raises(tensorc.CompileError, match="has changed: load it again"):
        uncalled(N=1)
    assert tensorc.load(tmp_path / "fill.tsr")(N=1) == 12


def test_diagnostics_are_raised(load):
    with pytest.raises(tensorc.CompileError, match=r"kernel0.tsr:2:29: error: E\d+") as raised:
        load(AXPY.replace("x: Tensor<f32", "x: Tensor<f33"))
    for error in (raised.value, pickle.loads(pickle.dumps(raised.value))):
        (found,) = error.diagnostics
        assert (found.severity, found.line, found.column) == ("error", 2, 29)
        assert found.code in str(error) and "f33" in found.message
        assert found.notes == ("help: did you mean `f32`?",)


def test_warnings_are_issued_once(load, recwarn):
    kernel = load("""
        import std.formats;
        kernel across<M, N, K>(a: MXFP8<M, K>, b: MXFP8<K, N>, c: mut Tensor<f32, [M, N]>) {
            c = a @ b;
        }""")
    empty = tensorc.Quantized(np.zeros((0, 0), np.uint8), np.zeros((0, 0), np.uint8))
    kernel(empty, empty)
    (warning,) = recwarn
    assert warning.category is tensorc.CompileWarning and "warning: " in str(warning.message)


@pytest.mark.parametrize(
    ("text", "options", "complaint"),
    [
        (AXPY, {"target": "sm_75"}, "sm_75"),
        (AXPY, {"target": "sm_80,sm_89"}, "one of sm_80"),
        (AXPY, {"kernel": "axpi"}, "axpi"),
        (AXPY, {"defines": {"Q": 1}}, "Q"),
        (AXPY + AXPY.replace("axpy", "other"), {}, "has the kernels axpy, other: name one"),
        ("const A = 1;", {}, "no kernel"),
    ],
)
def test_wrong_options(load, text, options, complaint):
    with pytest.raises(tensorc.CompileError, match=complaint):
        load(text, **options)


def test_missing_file_and_missing_compiler(tmp_path, monkeypatch):
    with pytest.raises(tensorc.CompileError, match="absent.tsr"):
        tensorc.load(tmp_path / "absent.tsr")
    monkeypatch.setenv("TENSORC", "absent")
    with pytest.raises(tensorc.Error, match="cannot find the compiler 'absent'"):
        tensorc.load(tmp_path / "absent.tsr")


def test_one_of_several_kernels_survives_copying(load):
    text = AXPY + AXPY.replace("axpy", "minus").replace("+=", "-=")
    kernel = load(text, "minus", defines={"N": 2})
    assert repr(kernel).startswith("<tensorc.Kernel minus<M>(x: Tensor<f32, ")
    for same in (kernel, copy.deepcopy(kernel), pickle.loads(pickle.dumps(kernel))):
        assert same(np.ones((1, 2), np.float32), 3).tolist() == [[-3, -3]]


def test_neither_library_is_imported_until_used(tmp_path):
    script = """if True:
        import sys, tensorc
        fill = tensorc.load(sys.argv[1])
        assert "numpy" not in sys.modules
        sys.modules["torch"] = None
        print(fill(N=2))"""
    command = [sys.executable, "-B", "-c", script, write_fill(tmp_path, 6)]
    assert subprocess.check_output(command, env=os.environ | PRELOAD, text=True) == "[6 6]\n"
