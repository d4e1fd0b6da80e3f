"""Options, exit statuses and messages of check, build and explain."""

import json
import re

import pytest


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "no command or file was given"),
        ("biuld scale.tsr", "did you mean 'build'?"),
        ("check", "needs FILE"),
        ("check scale.tsr linear.tsr", "one file is expected"),
        ("check scale.tsr --targt sm_80", "did you mean '--target'?"),
        ("check scale.tsr --target", "--target needs a value"),
        ("check scale.tsr --target sm_120", "did you mean 'sm_120a'?"),
        ("lsp --target sm_120", "did you mean 'sm_120a'?"),
        ("check scale.tsr --target h100", "choose from sm_80, sm_86"),
        ("check scale.tsr --aligned=yes", "takes no value"),
        ("check scale.tsr --verify", "does not take --verify"),
        ("check scale.tsr --format xml", "choose from text, json"),
        ("check scale.tsr -D BLOK=32", "did you mean 'BLOCK'?"),
        ("check scale.tsr -D n=32", "did you mean 'N'?"),
        ("check scale.tsr -D BLOCK", "-D takes NAME=VALUE"),
        ("check scale.tsr -DN=1 -DN=2", "gives 'N' twice"),
        ("check scale.tsr --kernel scael", "did you mean 'scale'?"),
        ("check scale.tsr --capacity local=1", "'global' or 'shared'"),
        ("check scale.tsr --capacity global=8MB", "'8MB' is not a size"),
        ("check scale.tsr --capacity global=0", "'0' is not a size"),
        ("build scale.tsr --emit sass", "choose from ptx, mlir, llvm"),
        ("build scale.tsr -o ./scale.tsr", "would replace 'scale.tsr'"),
        ("explain scale.tsr -o ./scale.tsr", "would replace 'scale.tsr'"),
        ("build scale.tsr -o a.ptx --depfile ./a.ptx", "both name 'a.ptx'"),
        ("explain E0000", "no diagnostic has the code E0000"),
    ],
)
def test_wrong_usage_exits_with_2(folder, command, message):
    done = folder.tensorc(*command.split(), status=2)
    assert message in done.stderr and done.stdout == ""


def test_help_and_version(folder):
    overview = folder.tensorc("--help").stdout
    for command in ["check", "build", "run", "bench", "explain", "convert", "sim"]:
        assert f"tensorc {command} " in overview
        assert f"Usage: tensorc {command} " in folder.tensorc(command, "--help").stdout
    assert "--verify" in folder.tensorc("help", "run").stdout
    assert re.fullmatch(r"tensorc \d+\.\d+\.\d+\n", folder.tensorc("--version").stdout)


@pytest.mark.parametrize("command", ["check", "build", "run", "explain", "sim"])
def test_a_missing_file_is_a_fault(folder, command):
    assert "cannot read 'absent.tsr'" in folder.refuses(command, "absent.tsr")


def test_libraries_in_the_current_folder_are_not_loaded(folder):
    for name in ["libc.so.6", "libz.so.1", "libjansson.so.4", "libstdc++.so.6"]:
        (folder / name).write_text("not a library")
    assert ".entry" in folder.tensorc("build", "scale.tsr", "-o", "-").stdout


def test_check_is_silent_on_success(folder):
    done = folder.tensorc("check", "scale.tsr", "-DBLOCK=32", "--target=sm_89", "--aligned")
    assert done.stdout + done.stderr == ""
    assert (
        json.loads(folder.tensorc("check", "scale.tsr", "--format", "json").stdout)["errors"] == 0
    )


def test_a_mistake_is_reported_at_its_place_and_builds_nothing(folder):
    (folder / "bad.tsr").write_text(
        (folder / "scale.tsr").read_text().replace("* factor", "* factr")
    )
    assert re.match(r"bad\.tsr:5:\d+: error: E\d+: ", folder.refuses("bad.tsr"))
    assert not (folder / "bad.ptx").exists()
    for command in ["check", "explain"]:
        done = folder.tensorc(command, "bad.tsr", "--format", "json", status=1)
        assert json.loads(done.stdout)["errors"] == 1


def test_capacity_reaches_the_checker(folder):
    (folder / "w.tsr").write_text("let w: Tensor<f4e2m1, [4096, 4096], Scale<f8e4m3, block: 16>>;")
    assert "E6009" in folder.refuses("check", "w.tsr", "--capacity", "global=8.5MiB")
    folder.tensorc("check", "w.tsr", "--capacity", "global=9437184")
    assert "has no kernel" in folder.refuses("build", "w.tsr")


def test_explain_a_file_or_a_code(folder):
    assert "linear" in folder.tensorc("explain", "linear.tsr").stdout
    assert json.loads(folder.tensorc("explain", "linear.tsr", "--format", "json").stdout)
    assert "E6009" in folder.tensorc("explain", "e6009").stdout


@pytest.mark.parametrize(
    ("emit", "name", "mark"),
    [
        ("ptx", "a.b.ptx", ".entry"),
        ("mlir", "a.b.mlir", "gpu.module"),
        ("llvm", "a.b.ll", "define"),
    ],
)
def test_build_writes_into_the_current_folder(folder, emit, name, mark):
    (folder / "sub").mkdir()
    (folder / "scale.tsr").rename(folder / "sub/a.b.tsr")
    folder.tensorc("sub/a.b.tsr", "--emit", emit)
    text = (folder / name).read_text()
    assert mark in text
    assert folder.tensorc("build", "--emit", emit, "-o", "-", "--", "sub/a.b.tsr").stdout == text


def test_an_unwritable_output_is_a_fault(folder):
    assert "cannot write 'no/x.ptx'" in folder.refuses("scale.tsr", "-o", "no/x.ptx")


def test_kernel_picks_one_of_several(folder):
    both = (folder / "scale.tsr").read_text() + (folder / "linear.tsr").read_text()
    (folder / "both.tsr").write_text(both)
    assert "choose from scale, linear" in folder.refuses("run", "both.tsr", "--random", status=2)
    ptx = folder.tensorc("both.tsr", "--kernel", "scale", "-o", "-").stdout
    assert ".entry scale" in ptx and ".entry linear" not in ptx


def test_a_folder_is_not_taken_for_the_assembler(folder):
    (folder / "ptxas").mkdir()
    assert "is not a program" in folder.refuses("scale.tsr", "--emit=cubin", "--ptxas=./ptxas")
