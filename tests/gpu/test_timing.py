"""The parts of the GPU run that a rehearsal does not reach, or cannot make fail."""

import itertools
import subprocess
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import create_autospec

import pytest
from driver import ROOT, TENSORC

torch = pytest.importorskip("torch")

import checks  # noqa: E402
import peers  # noqa: E402
import results  # noqa: E402
from contenders import our_call  # noqa: E402
from devices import Gpu, Host  # noqa: E402
from problems import Problem  # noqa: E402
from rows import Stopped  # noqa: E402
from session import copied, judge, measure  # noqa: E402
from workloads import WORKLOADS  # noqa: E402

BY_NAME = {workload.name: workload for workload in WORKLOADS}
BY_FAMILY = {workload.family: workload for workload in WORKLOADS}
BY_FAMILY["standard"] = BY_NAME["rope.rope_and_cache"]


@pytest.mark.parametrize("family", BY_FAMILY)
def test_one_wrong_element_of_any_output_is_found(make_setup, family):
    setup = make_setup(is_rehearsal=True)
    problem = Problem(setup, BY_FAMILY[family], "cpu")
    call = our_call(setup, problem, Host())
    found, share = judge(problem, call, call.function(*copied(call)))
    assert 0 < share < 1
    for name, wrong in itertools.product(problem.outputs, ["nan", "lost"]):
        spoilt = found[name].clone()
        spoilt.view(-1)[spoilt.abs().argmax()] *= torch.nan if wrong == "nan" else 0.5
        with pytest.raises(Stopped, match=rf"elements; {name}\["):
            judge(problem, replace(call, results=dict), found | {name: spoilt})


def test_a_graph_that_does_nothing_is_found(make_setup):
    setup, device = make_setup(is_rehearsal=True), Host()
    problem = Problem(setup, BY_NAME["int4_m1"], "cpu")
    call = our_call(setup, problem, device)
    eager = call.function(*copied(call))
    idle = replace(call, function=lambda *tensors: {"y": [tensors[-1]]})
    with pytest.raises(Stopped, match="is nan"):
        measure(device, problem, idle, eager, is_limit=False)


@pytest.mark.parametrize(
    ("name", "prepare"),
    [
        ("int4_m16", peers.pytorch_int4),
        ("int4_m2048", peers.pytorch_int4),
        ("experts", peers.grouped_mm),
    ]
    + [("block_fp8_4096", peers.block_scaled_mm), ("block_fp8_8192", peers.unscaled_mm)],
)
def test_pytorch_accepts_the_timed_shapes(make_setup, name, prepare):
    """On the meta device, which repeats the checks of the CUDA kernels."""
    problem = Problem(make_setup(is_rehearsal=False), BY_NAME[name], "meta")
    call = prepare(problem, Host())
    assert call.function(*copied(call)).shape == problem.values("y").shape


def test_the_gpu_is_timed_through_calls_that_pytorch_has(make_setup, monkeypatch):
    """Mocks with the real signatures, and a clock by which each replay takes a millisecond."""
    names = ["Stream", "set_stream", "synchronize", "CUDAGraph", "graph", "get_device_properties"]
    mocks = {name: create_autospec(getattr(torch.cuda, name)) for name in names}
    mocks["get_device_properties"].return_value = SimpleNamespace(L2_cache_size=1 << 16)
    graph, real_event = mocks["CUDAGraph"].return_value, torch.cuda.Event

    def event(*, enable_timing):
        mark = create_autospec(real_event, instance=True)
        mark.record.side_effect = lambda: setattr(mark, "at", graph.replay.call_count)
        mark.elapsed_time.side_effect = lambda end: float(end.at - mark.at)
        return mark

    for name, mock in (mocks | {"Event": event}).items():
        monkeypatch.setattr(torch.cuda, name, mock)
    problem = Problem(make_setup(is_rehearsal=True), BY_NAME["gemm_4096"], "cpu")
    call = peers.cublas(problem, Host())
    row = measure(Gpu(), problem, call, call.function(*call.tensors), is_limit=False)
    assert (row["copies"], row["rounds"]) == (8, 80)  # of 70 KiB, for 80 ms
    assert row["us"] == pytest.approx(1000 / 8)


def test_speed_is_against_the_fastest_peer_that_is_right():
    def row(library, detail="", **fields):
        return {"library": library, "detail": detail, "status": "right"} | fields

    rows = [row("tensorc", us=10, bytes=20_000_000, operations=5e9), row("tensorc", "tuned", us=8)]
    rows += [row("slow", us=30), row("fast", "x", us=12), row("wrong", status="WRONG")]
    rows += [row("copy", us=4, is_limit=True)]
    cells = ["w", "10.0", "500", "2000", "fast (x)", "12.0", "1.20", "0.40", "8.0", "1.50"]
    assert results.score_row("w", rows) == cells


def test_the_check_of_clusters_has_multicast():
    command = [
        TENSORC,
        "build",
        "examples/gemm.tsr",
        *checks.CLUSTERS,
        "--target=sm_90a",
        "-o",
        "-",
    ]
    assert "multicast" in subprocess.check_output(command, cwd=ROOT, text=True)
