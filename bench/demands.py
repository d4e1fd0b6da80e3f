"""What the best hand-written kernels have, for each family of workloads, and how to tell."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from structure import NO_WAITS, Structure

Demands = dict[str, Callable[[Structure], bool]]
NEAR_PEER = 1.1  # the most instructions in a step, over a peer's at equal tiles
UNEVEN = 1.5  # the most that one block may do, over another


def epilogue_overlaps(s: Structure) -> bool:
    """With another block, or with the loads of the block's own next tile."""
    return s.blocks_per_sm >= 2 or (s.launch["persistent"] and s.has_producer)


def dense(flop_per_byte: int) -> Demands:
    return {
        "8 consumer warps": lambda s: s.computing_warps >= 8,
        f"{flop_per_byte} FLOP/byte": lambda s: s.flop_per_value_byte >= flop_per_byte,
        "epilogue overlaps": epilogue_overlaps,
    }


def has_separate_barriers(s: Structure) -> bool:
    return s.code.loading is not None and s.code.loading.mbarrier_waits >= 2


def reads_cache_once(s: Structure) -> bool:
    extents = {"B": 1, "H": s.workload.extents["H"], "P": 1, "T": 1}
    inputs = {"len": [64], "table": [[0]]}
    return s.loaded_bytes("kv", extents, inputs, *s.same_tiles()) <= 64 * 576 * 2


def repeats_no_product(s: Structure) -> bool:
    (loop,) = s.launch["loops"]
    steps = s.estimate["source_tiles"] * s.workload.ranges[loop["name"]] / loop["length"]
    needed = s.estimate["operations"] / steps
    issued = (s.code.hot.flops_per_warp or 0) * s.launch["computing_threads"] / 32
    if s.wait_depth == "ahead":  # one thread runs each loop, for the whole block
        issued = sum(loop.flops_per_warp or 0 for loop in s.code.tensor_loops)
    return bool(0 < issued <= needed)


def has_even_work(s: Structure) -> bool:
    """With one long sequence among short ones, no block does much more than an SM's share."""
    extents = {"B": 4, "H": 8, "P": 4, "T": 512}
    total, busiest = s.products(extents, {"length": [16, 8192, 700, 100]})
    return bool(busiest <= UNEVEN * total / s.estimate["sms"])


def spreads_a_long_expert(s: Structure) -> bool:
    """No block does much more than when each expert has one row."""
    extents = {"T": 8, "R": 600, "E": 2, "N": 8}
    (_, skewed), (_, least) = (s.products(extents, {"start": [0, n, n + 1]}) for n in (599, 1))
    return skewed <= UNEVEN * least


def weights_by_tma(s: Structure) -> bool:
    return any(each["tensor"] == "w" for each in s.launch["tensor_maps"])


def overlaps_launches(s: Structure) -> bool:
    """Each entry lets the next one start, and weights are asked for before the wait."""
    entries = [entry.partition("griddepcontrol.wait") for entry in s.ptx.split(".entry ")[1:]]
    return all("griddepcontrol.launch_dependents" in after for _, _, after in entries) and any(
        re.search(r"prefetch\S*\.L2", before) for before, _, _ in entries
    )


ONE_LAUNCH: Demands = {
    "one launch": lambda s: len(s.launches) == 1,
    "90% of SMs": lambda s: bool(s.sms_filled >= 0.9 * s.estimate["sms"]),
}

DEMANDS: dict[str, Demands] = {
    "gemm": dense(128),
    "block_fp8": dense(170),
    "few_rows": {
        **ONE_LAUNCH,
        "32 KB of weights in flight": lambda s: s.bytes_in_flight("w") >= 32 * 1024,
        "equal bits": lambda s: not re.search(r"\b(atom|red)\.\S*f\d\d", s.ptx),
    },
    "many_rows": {"decoding overlaps": lambda s: s.wait_depth != "0"},
    "prefill": {
        "softmax overlaps": lambda s: s.wait_depth not in ("0", NO_WAITS),
        "K and V barriers": has_separate_barriers,
        "longest first": lambda s: s.first_over_last({"S": 512, "H": 1}, {}) >= 1,
        "newest instruction": lambda s: (s.wait_depth == NO_WAITS) == (s.target == "sm_80"),
    },
    "decode": {
        **ONE_LAUNCH,
        "even work": has_even_work,
    },
    "mla": {
        "cache read once": reads_cache_once,
        "no spill": lambda s: s.spilled_bytes == 0,
        "no repeated product": repeats_no_product,
    },
    "experts": {
        "weights by TMA": weights_by_tma,
        "even work": spreads_a_long_expert,
    },
    "norm": {"read once": lambda s: s.loaded_bytes("x", {"M": 1, "N": 4096}, {}) <= 4096 * 2},
    "chain": {"dependent launch": overlaps_launches},
    "standard": {"no spill": lambda s: not s.spilled_bytes, "no warning": lambda s: not s.warnings},
}


@dataclass(frozen=True)
class PeerStep:
    """A peer's non-tensor instructions in one step of a warp's loop, as ptxas 13.0 compiles it."""

    name: str
    target: str
    instructions: int
    source: str
    partition: str  # the peer's, as values for -D
    tensor_instructions: int  # in that step, by which the steps of an unrolled loop are counted
    is_masked: bool = False

    def allows(self, instructions: float) -> bool:
        return instructions <= NEAR_PEER * self.instructions


def tiles(m: int, n: int, k: int, stages: int) -> str:
    return f"grid.m={m} grid.n={n} grid.k={k} grid.warps=8 grid.k.stages={stages} grid.k.parts=1"


def int4(m: int, n: int, k: int) -> tuple[str, str]:
    return "examples/gemv.tsr", f"W=RepackedSymInt4 {tiles(m, n, k, 4)}"


GEMM = "bench/kernels/gemm.tsr"
PREFILL = ("examples/grouped_attention.tsr", "grid.i=128 grid.j=128 grid.warps=8")
PEER_STEPS = [
    PeerStep("CUTLASS f16", "sm_90a", 44, GEMM, "BM=128 BN=256 BK=64", 4),
    PeerStep("CUTLASS f16", "sm_100a", 40, GEMM, "BM=128 BN=256 BK=64", 4),
    PeerStep("CUTLASS int4", "sm_90a", 182, *int4(128, 128, 64), 4),
    PeerStep("DeepGEMM", "sm_90a", 184, "examples/block_fp8.tsr", tiles(256, 128, 128, 3), 8),
    PeerStep("FlashAttention 3", "sm_90a", 453, *PREFILL, 16),
    PeerStep("FlashAttention 3, masked", "sm_90a", 600, *PREFILL, 16, is_masked=True),
    PeerStep("Marlin, M = 16", "sm_80", 134, *int4(16, 128, 128), 16),
    PeerStep("Marlin, M = 64", "sm_80", 142, *int4(64, 256, 64), 64),
]


def judge(structure: Structure) -> dict[str, bool]:
    demands = DEMANDS[structure.workload.family]
    return {name: bool(holds(structure)) for name, holds in demands.items()}
