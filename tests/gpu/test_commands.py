"""`run --on gpu`, `bench` and `--save-case`, with the stand-in for the driver."""

import json
import re
import shlex

import numpy as np
import pytest
from driver import ROOT, TILED_GEMM
from kernels import HOPPER, HOPPER_INPUTS, traced

SOFTMAX = ["examples/softmax.tsr", "--random", "--extent", "M=5", "--extent", "N=100"]
GEMV = ["examples/gemv.tsr", "--random", "--extent", "M=3", "--extent", "K=300"]
COMMANDS = [["run", "--on", "gpu"], ["bench"]]


@pytest.mark.parametrize("layout", ["dense", "aligned", "offset"])
@pytest.mark.parametrize("kernel", [SOFTMAX, GEMV], ids=["softmax", "gemv"])
def test_results_are_the_simulators(folder, kernel, layout):
    command = ["run", *kernel, "--layout", layout]
    done = folder.tensorc(*command, "--on", "gpu", "--verify", "--out", "y=gpu.npy")
    assert "run on the simulator (not a GPU) for sm_90a" in done.stdout
    assert ("_general" in traced(done)[-1]) == (layout != "aligned")
    folder.tensorc(*command, "--target", "sm_90a", "--out", "y=sim.npy")
    assert np.array_equal(np.load(folder / "gpu.npy"), np.load(folder / "sim.npy"))


def test_both_compares_each_launch_with_the_simulator(folder, faulty_driver, monkeypatch):
    command = ["run", "examples/w4a4.tsr", "--random", "--extent=M=3", "--in=eps=0", "--on=both"]
    assert folder.tensorc(*command, "--verify").stdout.count("gives the same bits") == 2
    monkeypatch.setenv("LD_LIBRARY_PATH", str(faulty_driver))
    monkeypatch.setenv("VICTIM", "w4a4")
    monkeypatch.setenv("FAULT", "drop 2")
    report = folder.tensorc(*command, "--verify", status=1).stdout
    assert "1: the simulator gives the same" in report and "y: DIFFERS" in report
    assert "2: the simulator differs in 192 of 192 entries" in report
    # The second launch is right for the zeros that it finds.
    monkeypatch.setenv("FAULT", "drop 1")
    report = folder.tensorc(*command).stdout
    assert "1: the simulator differs" in report and "2: the simulator gives the same" in report


def test_maps_clusters_and_occupancy(folder):
    (folder / "hopper.tsr").write_text(HOPPER)
    done = folder.tensorc("run", "hopper.tsr", *HOPPER_INPUTS, "--on", "gpu", "--verify", "--stats")
    shared_bytes = int(re.search(r"(\d+) bytes of shared memory, clusters of 2", done.stdout)[1])
    assert 48 * 1024 < shared_bytes < 113 * 1024
    assert traced(done).count("map of rank 2") >= 2
    assert traced(done)[-1] == "launch of hopper_fast with 6 blocks"  # of 12; two on each of 3 SMs


def test_a_persistent_grid_without_clusters_fills_the_device(folder):
    (folder / "plain.tsr").write_text(HOPPER.replace("cluster: 2", "cluster: 1"))
    done = folder.tensorc("run", "plain.tsr", *HOPPER_INPUTS, "--on", "gpu", "--verify")
    assert traced(done)[-1] == "launch of hopper_fast with 6 blocks"  # of 9


@pytest.mark.parametrize("options", [[], ["--aligned"]])
def test_an_empty_plane_needs_no_map(folder, options):
    (folder / "hopper.tsr").write_text(HOPPER)
    command = ["run", "hopper.tsr", "--random", "--extent", "K=0", "--on", "gpu", "--verify"]
    assert ("hopper_fast" in traced(folder.tensorc(*command, *options))[-1]) == bool(options)


@pytest.mark.parametrize(
    ("device", "target"),
    [
        (80, "sm_80"),
        (87, "sm_86"),
        (100, "sm_100a"),
        (120, "sm_120a"),
        (121, "sm_121a"),
        (125, "sm_120f"),
        (107, "sm_100f"),
        (110, "sm_89"),
    ],
)
def test_the_device_picks_the_target(folder, monkeypatch, device, target):
    monkeypatch.setenv("TENSORC_DEVICES", f"sm_{device}")
    assert f"for {target}\n" in folder.tensorc("run", *SOFTMAX, "--on", "gpu").stdout


def test_an_older_target_runs_if_its_shared_memory_fits(folder, monkeypatch):
    monkeypatch.setenv("TENSORC_DEVICES", "sm_86")
    command = ["run", TILED_GEMM, "--random", "--on", "gpu", "--target", "sm_80"]
    folder.tensorc(*command, "--verify", "-D", "STAGES=2")
    assert "sm_86 has 101376" in folder.refuses(*command, "-D", "BK=64")


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("device", "options", "message"),
    [
        ("none", [], "there is no GPU"),
        ("sm_75", [], "is sm_75, and tensorc needs sm_80 or later"),
        ("sm_86", ["--target", "sm_89"], "is sm_86, and cannot run code for sm_89"),
        ("sm_100", ["--target", "sm_90a"], "is sm_100, and cannot run code for sm_90a"),
    ],
)
def test_a_wrong_device_is_refused(folder, monkeypatch, command, device, options, message):
    monkeypatch.setenv("TENSORC_DEVICES", device)
    assert message in folder.refuses(*command, *SOFTMAX, *options)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_missing_driver_is_named(folder, broken_driver, command):
    assert "there is no CUDA driver" in folder.refuses(*command, *SOFTMAX)


def test_failures_on_the_device_name_their_place(folder):
    (folder / "k.tsr").write_text(
        "kernel k<N>(y: mut Tensor<u8, [N]>) { grid i in 0..1 { assert(N < 0); y[i] = 1; } }"
    )
    command = ["run", "k.tsr", "--on", "gpu", "--out", "y=y.npy", "--extent"]
    assert re.search("running 'k_fast': .*LAUNCH_FAILED", folder.refuses(*command, "N=16"))
    assert re.search("65 MiB for 'y': .*OUT_OF_MEMORY", folder.refuses(*command, f"N={65 << 20}"))
    assert not (folder / "y.npy").exists()


def test_bench_times_every_launch_on_copies_that_outgrow_the_cache(folder):
    done = folder.tensorc("bench", *SOFTMAX, "--repeats", "2")
    assert "7 copies in rotation" in done.stdout  # of 2,000 bytes, and the cache has 4 KiB
    kinds = [line.split()[0] for line in traced(done)]
    round = 7 * ["launch"]
    assert [kind for kind in kinds if kind in ("launch", "event", "fill")] == (
        ["launch", *2 * round, *3 * [*round, "event"]]
    )
    one = re.search(r"time: (\S+) us", done.stdout)[1]
    stats = folder.tensorc("run", *SOFTMAX, "--target", "sm_90a", "--stats").stdout
    ticks = int(re.search(r"instructions: (\d+)", stats)[1])
    assert float(one) == pytest.approx(ticks / 1e3, abs=0.006)


def test_bench_reports_the_time_of_all_launches(folder):
    done = folder.tensorc("bench", *GEMV, "--repeats", "2")
    assert "timed on the simulator (not a GPU)" in done.stdout
    # The stand-in's clock counts instructions.
    stats = folder.tensorc("run", *GEMV, "--target", "sm_90a", "--stats").stdout
    ticks = sum(map(int, re.findall(r"^  instructions: (\d+)", stats, re.MULTILINE)))
    time, rate = re.search(r"time: (\S+) us.*\n.* at (\S+) GB/s", done.stdout).groups()
    assert float(time) == pytest.approx(ticks / 1e3, abs=0.006)
    tensor_bytes = 3 * 300 * 2 + 64 * 150 + 64 * 3 * 2 + 3 * 64 * 4
    assert float(rate) == pytest.approx(tensor_bytes / ticks, abs=0.06)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("bench --random --repeats 0", 2, "from 1 to 10000"),
        ("bench --random --repeats 2 --describe d", 2, "no effect"),
        ("bench --random --out y=y.npy", 2, "does not take --out"),
        ("bench", 2, "or add --random"),
        ("bench --random --extent M=0", 1, "nothing to time"),
        ("run --random --on gpu --save-case d", 2, "needs --on sim"),
        ("run --random --save-case no/d", 1, "cannot create 'no/d'"),
    ],
)
def test_misuse(folder, words, status, message):
    assert message in folder.refuses(*words.split(), "examples/softmax.tsr", status=status)


def test_saved_cases_run_in_the_simulator(folder):
    (folder / "hopper.tsr").write_text(HOPPER)
    saving = ["--target", "sm_90a", "--verify", "--save-case"]
    folder.tensorc("run", "hopper.tsr", *HOPPER_INPUTS, *saving, "hopper")
    two_launches = [ROOT / "tests/kernels/programs/split_k.tsr", "--random", "--extent=K=300"]
    folder.tensorc("run", *two_launches, *saving, "gemv")
    for case in ["hopper/case.json", "gemv/case.json", "gemv/case2.json"]:
        assert "elements match" in folder.tensorc("sim", case).stdout
    np.save(folder / "gemv/x.npy", np.zeros_like(np.load(folder / "gemv/x.npy")))
    assert "elements differ" in folder.refuses("sim", "gemv/case2.json")


def test_a_description_needs_no_driver_and_no_data(folder, broken_driver):
    extents = ["--extent", "M=1000000", "--extent", "N=4096", "-Dgrid.m=4"]
    folder.tensorc("bench", "examples/softmax.tsr", "--random", *extents, "--describe", "d")
    assert {p.name for p in (folder / "d").iterdir()} == {"call.json", "case.json", "kernel.ptx"}
    case = json.loads((folder / "d/case.json").read_text())
    assert case["grid"] == [250000, 1, 1]
    assert case["buffers"]["x"] == {"dtype": "u8", "shape": [1000000 * 4096 * 2]}


def test_the_manuals_commands_run(folder):
    commands = re.findall(r"^tensorc (.*)", (ROOT / "docs" / "gpu.md").read_text(), re.MULTILINE)
    assert len(commands) >= 4
    for command in commands:
        folder.tensorc(*shlex.split(command, comments=True))
