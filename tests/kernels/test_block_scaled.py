"""On sm_120a narrow floats and their block scales go into the instruction, and nothing decodes."""

import itertools
import random
import re
from pathlib import Path

import pytest
from catalog import LAYOUTS
from program import Program

SCALED = Path(__file__).parent / "programs" / "scaled.tsr"
MX = "Scale<f8e8m0, block: 32>"
NARROW = ["f8e4m3", "f8e5m2", "f6e3m2", "f6e2m3", "f4e2m1"]
PAIRS = [(a, b, scale) for a, b in itertools.product(NARROW, NARROW) for scale in (MX, None)]
PAIRS += [
    ("f4e2m1", "f4e2m1", "Scale<f8e4m3, block: 16>, Scale<f32>"),
    ("f4e2m1", "f4e2m1", "Scale<f8e4m3, block: [16, 16]>"),
    ("f4e2m1", "f4e2m1", "Scale<f8e8m0, block: 32, layout: swizzled>"),
    ("f8e4m3", "f8e4m3", "Scale<f8e8m0, block: [128, 128]>"),
]
# The windows m, n and k, then warps.
TILES = [(64, 64, 128, 4), (1, 64, 256, 2), (128, 32, 64, 8), (48, 96, 192, 1), (8, 8, 32, 4)]


def product(a, b, scale, tile, flags):
    facet = f", {scale}" if scale else ""
    source = f"""\
kernel narrow<M, N, K>(
    x: Tensor<{a}, [M, K]{facet}>,
    w: Tensor<{b}, [N, K]{facet}>,
    y: mut Tensor<f32, [M, N]>,
) {{
    grid m in M by {tile[0]}, n in N by {tile[1]} with (warps: {tile[3]}) {{
        var acc: Tensor<f32, [m, n]> = 0;
        for k in K by {tile[2]} {{ acc += x[m, k] @ w[n, k].T; }}
        y[m, n] = acc;
    }}
}}
"""
    return Program(source, ["--target", "sm_120a", *flags])


@pytest.mark.parametrize(("a", "b", "scale"), PAIRS)
def test_every_pair_is_consumed_as_stored(tmp_path, a, b, scale):
    rng = random.Random(f"{a} {b} {scale}")
    sizes = ["--extent", "M=67", "--extent", "N=99", "--extent", "K=299"]
    program = product(a, b, scale, rng.choice(TILES), ["--layout", rng.choice(LAYOUTS), *sizes])
    fault = program.fault(tmp_path, assemble=rng.randrange(4) == 0)
    assert not fault, program.text() + fault
    (path,) = program.report("explain", tmp_path)["kernels"][0]["launches"][0]["products"]
    for operand in path["operands"]:
        assert operand["until"] == "mma"
        assert operand.get("block_scale") == (scale and "by the instruction")


@pytest.mark.parametrize("rows", [1, 130])
def test_nvfp4_uses_tma_at_a_ragged_k(folder, rows):
    sizes = ["--extent", f"M={rows}", "--extent", "N=137", "--extent", "K=2880"]
    flags = ["--random", "--verify", "--stats", "--layout", "aligned", *sizes]
    stats = folder.tensorc("run", SCALED, *flags).stdout
    assert re.search(r"bulk copies: loads: [1-9]", stats) and "bank conflicts: 0" in stats


def test_nvfp4_converts_only_its_result(folder):
    ptx = folder.tensorc("build", SCALED, "-o", "-").stdout
    assert set(re.findall(r"cvt\S*(?:f16|e\dm\d)\S*", ptx)) == {"cvt.rn.bf16x2.f32"}


def test_nvfp4_is_refused_at_its_boundary_on_hopper(folder):
    message = folder.refuses("check", SCALED, "--target", "sm_90a")
    assert "E6012" in message and "until: mma" in message
