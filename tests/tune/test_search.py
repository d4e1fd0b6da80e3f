"""`tensorc tune`, by the model and on the stand-in driver, whose clock counts instructions."""

import csv
import itertools
import json
import os
import pty
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from driver import ROOT, TENSORC, TILED_GEMM

LARGE = ["--extent=M=1,4096", "--extent=N=4096"]
SMALL = ["--extent=M=8,64", "--extent=N=32"]
MODEL = ["--on=model", "--top=0"]


def tune(folder, *arguments):
    """The result, and the report."""
    done = folder.tensorc("tune", *arguments, "-o", "-")
    return json.loads(done.stdout), done.stderr


def modelled(folder, *arguments):
    """The time of the kernel as it is, at each size."""
    winners = tune(folder, *arguments, *MODEL, "--budget=1")[0]["winners"]
    return [winner["modelled_us"]["default"] for winner in winners]


def searched(report):
    return re.search(r"^searched: (.*)", report, re.M)[1].split()


def test_it_searches_what_is_open_and_cannot_change_the_result(folder):
    report = tune(folder, "gemm.tsr", *LARGE, *MODEL, "--budget=5")[1]
    assert searched(report) == [
        "BM",
        "BN",
        "STAGES",
        "grid.w.until",
        "grid.order",
        "grid.persistent",
    ]
    assert "planned: 5 of " in report
    options = ["--extent=K=64", "--budget=5", "--target=sm_90a", "-Dgrid.n=64"]
    report = tune(folder, "linear.tsr", *LARGE, *MODEL, *options)[1]
    names = ["m", "warps", "k", "k.stages", "k.parts", "w.until", "order", "cluster", "persistent"]
    assert searched(report) == [f"grid.{name}" for name in names]


def test_the_default_is_the_variant_that_a_call_would_take(folder):
    sizes = ["linear.tsr", "--target=sm_90a", "--extent=N=1024", "--extent=K=8192"]
    result = tune(folder, *sizes, "--extent=M=1,100,4096", *MODEL, "--budget=40")[0]
    for winner in result["winners"]:
        options = [*sizes, f"--extent=M={winner['size']}", "--format=json"]
        (launch,) = json.loads(folder.tensorc("explain", *options).stdout)["kernels"][0]["launches"]
        times = winner["modelled_us"]
        assert times["default"] == pytest.approx(launch["estimate"]["microseconds"], rel=1e-3)
        assert times["tuned"] <= times["default"]


PLAIN = "--kernel=prefill -Dwindow_left=none -Dsoft_cap=none -Dsinks=none"


@pytest.mark.parametrize(
    ("kernel", "sizes"),
    [
        (f"std.attention {PLAIN}", "T=8192 S=8192 B=4"),
        ("std.quantize --kernel=per_token", "M=4096 N=7168"),
    ],
)
def test_ragged_loops_and_long_grids_of_rows_take_a_good_variant(folder, kernel, sizes):
    options = [*kernel.split(), *(f"--extent={size}" for size in sizes.split()), "--target=sm_90a"]
    times = tune(folder, *options, *MODEL, "--budget=300")[0]["winners"][0]["modelled_us"]
    assert times["default"] < 1.1 * times["tuned"]


def test_a_loop_within_a_ragged_step_is_modelled_as_long_as_that(folder):
    options = ["--kernel=mamba2", *(f"--extent={size}" for size in ["T=4096", "H=1", "G=1", "B=4"])]
    report = folder.tensorc("explain", "std.recurrent", *options, "--format=json").stdout
    (launch,) = json.loads(report)["kernels"][0]["launches"]
    chunk, d, state = 64, 64, 128
    wanted = 2 * 4096 * (2 * d * state + chunk * state + chunk * d)
    assert launch["estimate"]["operations"] == wanted


def test_a_large_budget_finds_the_best_of_all(folder):
    values = {"BM": [8, 64, 128], "STAGES": [2, 3], "grid.warps": [2, 4]}
    tries = [f"--try={name}={','.join(map(str, each))}" for name, each in values.items()]
    result, report = tune(folder, "gemm.tsr", *LARGE, *MODEL, *tries)
    assert "planned: 18 of 18 candidates" in report  # the stated warps count as a third value
    times = [
        modelled(folder, "gemm.tsr", *LARGE, *map("-D{}={}".format, values, combination))
        for combination in itertools.product(*values.values())
    ]
    best = [winner["modelled_us"]["tuned"] for winner in result["winners"]]
    assert best == [min(column) for column in zip(*times, strict=True)]
    few, many = (int(winner["choices"]["BM"]) for winner in result["winners"])
    assert few == 8 < many


def test_what_cannot_fit_is_discarded_before_any_code_is_made(folder):
    alone = shutil.copy(TENSORC, folder.path)  # without the code generator beside it
    command = [alone, "tune", "gemm.tsr", *LARGE, *MODEL, "--try=BM=128,65536", "--try=STAGES=16"]
    done = subprocess.run(command, cwd=folder.path, capture_output=True, text=True, check=True)
    assert "planned: 6 of 6 candidates, and 4 fit" in done.stdout
    assert "wrote gemm.tuning.json" in done.stdout and not done.stderr


@pytest.mark.parametrize(
    ("better", "worse"),
    [
        ("-DSTAGES=4", "-DSTAGES=1"),  # latency
        ("-DBM=128 -DBN=64", "-DBM=16 -DBN=16"),  # bytes
        ("-DBM=64 -DBN=128", "-DBM=256 -DBN=128"),  # registers
        ("-DBM=128 -DBN=64 -Dgrid.order=8", "-DBM=128 -DBN=64"),  # the cache
    ],
)
def test_the_model_prefers_what_an_engineer_would(folder, better, worse):
    large = ["gemm.tsr", "--extent=M=16384", "--extent=N=16384", "-DK=4096"]
    assert modelled(folder, *large, *better.split()) < modelled(folder, *large, *worse.split())


def test_the_model_counts_waves_and_never_beats_the_peaks(folder):
    gemm = [TILED_GEMM, "--extent=N=128", "--extent=K=4096"]
    one, full, over = modelled(folder, *gemm, f"--extent=M=128,{128 * 108},{128 * 109}")
    assert one <= full < 1.2 * one and over > 1.5 * full  # an A100 has 108 SMs
    assert full > 2 * 128 * 108 * 128 * 4096 / 312e6
    (thin,) = modelled(folder, "linear.tsr", "-DM=1", "-DN=16384", "-DK=16384")
    assert 1 < thin / (16384**2 * 4.25 / 8 / 2.039e6) < 1.5


@pytest.mark.skipif(not shutil.which("ptxas"), reason="no ptxas")
def test_without_a_gpu_it_says_that_nothing_was_measured(folder):
    result, report = tune(folder, "gemm.tsr", *SMALL, "--try=BM=16", "--aligned")
    assert "cost model of one A100 SXM 80 GB; nothing was measured" in report
    assert "because there is no GPU" in report and "ptxas found them in 0 of" in report
    assert result["ranked_by"] == "model" and "measured_us" not in json.dumps(result)
    assert "there is no GPU" in folder.refuses("tune", "gemm.tsr", *SMALL, "--on=gpu")


def test_a_finalist_that_spills_gives_way_to_the_next(folder):
    """This ptxas says that a block of 128 threads spills."""
    ptxas = folder / "ptxas"
    ptxas.write_text(
        '#!/bin/sh\nfor word; do\n  [ "$last" = -o ] && echo code > "$word"\n  last=$word\n'
        '  case $word in *.ptx) grep -qE "ntid 128" "$word" && n=10;; esac\ndone\n'
        "echo \"Compiling entry function 'gemm_fast'\" >&2\n"
        'echo "    0 bytes stack frame, ${n:-0} bytes spill stores" >&2\n'
    )
    ptxas.chmod(0o755)
    options = ["gemm.tsr", "--extent=M=64", "--extent=N=32", "--try=grid.warps=4", "--aligned"]
    assert tune(folder, *options, *MODEL)[0]["winners"][0]["choices"] == {"grid.warps": "4"}
    result, report = tune(folder, *options, "--ptxas", ptxas)
    assert result["winners"][0]["choices"] == {} and "found them in 1 of the 2" in report
    assert "a winner has some" in tune(folder, *options, "--ptxas", ptxas, "--top=1")[1]
    assert "absent" in folder.refuses("tune", *options, "--ptxas=./absent")


def test_a_gpu_times_the_finalists_as_bench_does(folder, monkeypatch):
    monkeypatch.setenv("TENSORC_DEVICES", "sm_86")
    result, report = tune(folder, "gemm.tsr", *SMALL, "--try=BM=8,16", "--repeats=1")
    assert (result["target"], result["ranked_by"]) == ("sm_86", "gpu")
    assert "timed: 3 on " in report and "modelled" not in report + json.dumps(result)
    for winner in result["winners"]:
        bench = ["bench", "gemm.tsr", "--random", "--repeats=1", "--extent=N=32"]
        bench.append(f"--extent=M={winner['size']}")
        reports = {
            rows: folder.tensorc(*bench, f"-DBM={rows}").stdout for rows in ["8", "16", "64"]
        }
        times = {rows: float(re.search(r"time: (\S+)", text)[1]) for rows, text in reports.items()}
        assert winner["choices"] == {"BM": min(times, key=times.get)}
        expected = {"tuned": min(times.values()), "default": times["64"]}
        assert winner["measured_us"] == pytest.approx(expected, abs=0.006)
    assert result["winners"][0]["choices"] != result["winners"][1]["choices"]


def test_each_candidates_time_stands_beside_the_models(folder, monkeypatch):
    options = ["gemm.tsr", "--extent=M=8", "--extent=N=32", "--try=BM=8,16", "--times=t.csv"]
    assert "there is no GPU" in folder.refuses("tune", *options)
    monkeypatch.setenv("TENSORC_DEVICES", "sm_86")
    (winner,) = tune(folder, *options, "--repeats=1")[0]["winners"]
    rows = list(csv.DictReader((folder / "t.csv").read_text().splitlines()))
    assert sorted(row["choices"] for row in rows) == ["-D BM=16", "-D BM=64", "-D BM=8"]
    fastest = min(float(row["measured_us"]) for row in rows)
    assert fastest == pytest.approx(winner["measured_us"]["tuned"], rel=1e-4)
    for row in rows:
        fixed = [*options[:3], *row["choices"].split(), "--target=sm_86", "--budget=1", *MODEL]
        modelled = tune(folder, *fixed)[0]["winners"][0]["modelled_us"]["default"]
        assert float(row["modelled_us"]) == pytest.approx(modelled, rel=1e-4)
    # A field that the table lacked could not be fitted.
    model = re.sub("//.*", "", (ROOT / "src/target/model.h").read_text())
    fields = re.findall(r"(\w+)[,;]", re.search(r"struct Workload \{(.*?)\}", model, re.DOTALL)[1])
    assert len(fields) > 10 and set(fields) <= set(rows[0])
    assert "both name" in folder.refuses("tune", *options, "-o", "./t.csv", status=2)


def test_a_gpu_that_cannot_run_the_target_leaves_it_to_the_model(folder, monkeypatch):
    monkeypatch.setenv("TENSORC_DEVICES", "sm_86")
    options = ["gemm.tsr", *SMALL, "--target=sm_90a", "--budget=1", "--aligned"]
    result, report = tune(folder, *options)
    assert result["ranked_by"] == "model" and "cannot run this target" in report


def test_a_candidate_that_the_gpu_refuses_is_left_out(folder, monkeypatch):
    monkeypatch.setenv("TENSORC_DEVICES", "sm_86")  # with less shared memory than sm_80
    options = ["--extent=M=8", "--extent=N=8", "--target=sm_80", "--aligned", "--repeats=1"]
    result, report = tune(folder, "gemm.tsr", *options, "-DBM=128", "--try=STAGES=16")
    assert "warning: `-D STAGES=16` is left out: gemm: the sm_80 code needs" in report
    assert result["winners"][0]["choices"] == {"STAGES": "2"}


def test_a_terminal_gets_a_bar_that_is_erased(folder):
    reader, writer = pty.openpty()
    command = [TENSORC, "tune", "gemm.tsr", *LARGE, *MODEL, "--budget=4"]
    environment = {**os.environ, "TERM": "xterm"}
    subprocess.run(
        command, cwd=folder.path, env=environment, stdout=subprocess.PIPE, stderr=writer, check=True
    )
    os.close(writer)
    shown = b""
    while not shown.endswith(b"\r\033[K"):
        shown += os.read(reader, 4096)
    os.close(reader)
    assert re.findall(rb"\rplanning \[[# ]{30}\] (\d+)% of 4", shown) == b"25 50 75 100".split()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--extent M=1", "give N with --extent N=VALUE"),
        ("--extent M=1,2 --extent N=1,2", "only one extent may have several sizes"),
        ("--extent M=1,,2 --extent N=1", "takes whole numbers below 2^31, not ''"),
        ("--extent M=2,1,2 --extent N=1", "--extent M gives 2 twice"),
        (f"--extent M={','.join(map(str, range(33)))}", "at most 32 sizes"),
        ("--extent Q=1", "has no extent 'Q'"),
        ("--try STAGE=1", "did you mean 'STAGES'?"),
        ("--try K=128", "--try K=128: that changes the kernel's parameters"),
        ("--try BM=wide", "it must be a whole number"),
        ("--try grid.warps=3", "it must be 12 or a power of two"),
        ("--try BM=8 -D BM=8", "-D has already fixed it"),
        ("--budget 0", "--budget takes a whole number from 1"),
        ("--top 0", "needs --on model"),
        ("--on model --repeats 2", "--repeats has no effect"),
        ("-o gemm.tsr", "the output would replace 'gemm.tsr'"),
    ],
)
def test_misuse(folder, options, message):
    assert message in folder.refuses("tune", "gemm.tsr", *options.split(), status=2)
    assert not (folder / "gemm.tuning.json").exists()


def test_the_manual(folder):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tuning.md").read_text(), re.DOTALL)
    commands = "".join(blocks).replace("\\\n", "").splitlines()
    assert commands
    for command in commands:
        folder.tensorc(*shlex.split(command, comments=True)[1:])


def test_the_picks_are_near_the_best_in_the_model():
    exhaust = Path(TENSORC).parent / "tests/tune/exhaust"
    command = [sys.executable, ROOT / "bench/partitions.py", "--exhaust", exhaust]
    command += ["--targets", "sm_90a", "--formats", "bf16", "--shapes=12"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    launched, _, fixed = re.findall(r"([\d.]+) / ([\d.]+) / ", report)
    assert 0.99 < float(launched[0]) < 1.2 and float(launched[1]) < 1.6, report
    assert 0.99 < float(fixed[0]) < 1.1 and float(fixed[1]) < 1.35, report
