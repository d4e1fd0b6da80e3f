"""The scorecard's figures, against arithmetic, and the demands that are not met yet."""

import dataclasses
import functools
import tempfile
from pathlib import Path

import pytest
from demands import PEER_STEPS, judge
from driver import TENSORC
from scorecard import measure_step
from structure import Structure
from tools import needs_assembler
from workloads import WORKLOADS

pytestmark = needs_assembler
BY_NAME = {workload.name: workload for workload in WORKLOADS}
SCRATCH = tempfile.TemporaryDirectory()
# All other demands must stay met.
OPEN = {
    (name, "sm_90a"): set() for name in BY_NAME if not name.endswith("8192") and "." not in name
}
OPEN |= {(name, "sm_90a"): set() for name in ("attention.decode", "sampling.sample")}
OPEN |= {(name, "sm_100a"): set() for name in ("gemm_4096", "nvfp4_m2048", "prefill", "experts")}
OPEN["gemm_4096", "sm_80"] = {"128 FLOP/byte", "epilogue overlaps"}
del OPEN["decoder_layer", "sm_90a"]  # ship_dependent has its demand, and it takes long to assemble


@functools.cache
def structure(name, target, **constants):
    workload = BY_NAME[name]
    workload = dataclasses.replace(workload, constants=workload.constants | constants)
    return Structure.of(Path(TENSORC), workload, target, Path(SCRATCH.name))


@pytest.mark.parametrize(("name", "target"), OPEN)
def test_demands(name, target):
    verdicts = judge(structure(name, target))
    assert {demand for demand, met in verdicts.items() if not met} == OPEN[name, target]


@pytest.mark.parametrize("peer", PEER_STEPS, ids=lambda peer: f"{peer.name} on {peer.target}")
def test_a_step_is_nearly_as_short_as_the_peer_s(peer):
    ours = measure_step(Path(TENSORC), peer)
    assert peer.allows(ours), ours


def test_a_large_tile_in_a_cluster():
    gemm = structure("gemm_4096", "sm_90a")
    assert gemm.flop_per_l2_byte == 2 * 128 * 256 / (2 * (128 + 256 / 2))
    assert gemm.bytes_in_flight() == 3 * (128 + 256) * 64 * 2
    assert (gemm.sms_filled, gemm.computing_warps, gemm.wait_depth) == (132, 8, "1")
    assert gemm.microseconds > 2 * 4096**3 / 989.4e6  # the peak


def test_a_small_tile_shares_its_sm():
    gemm = structure("gemm_4096", "sm_90a", BM=64, BN=128, WARPS=4, STAGES=3)
    assert gemm.blocks_per_sm == 2 and gemm.spilled_bytes == 0
    assert not judge(gemm)["128 FLOP/byte"]


def test_a_range_from_memory():
    decode = structure("decode_1", "sm_90a")
    assert decode.sms_filled == 128
    assert decode.estimate["operations"] == 2 * 2 * 8 * 8 * 8192 * 128
