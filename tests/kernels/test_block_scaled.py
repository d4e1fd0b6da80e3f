"""On Blackwell narrow floats and their block scales go into the instruction; nothing decodes."""

import itertools
import random
import re
from pathlib import Path

import numpy as np
import pytest
from arrays import FP4_VALUES, extents
from catalog import LAYOUTS
from program import Program
from sampling import covering

SCALED = Path(__file__).parent / "programs" / "scaled.tsr"
BLACKWELL = pytest.mark.parametrize("target", ["sm_100a", "sm_120a"])
MX = "Scale<f8e8m0, block: 32>"
NARROW = ["f8e4m3", "f8e5m2", "f6e3m2", "f6e2m3", "f4e2m1"]
PAIRS = [(a, b, scale) for a, b in itertools.product(NARROW, NARROW) for scale in (MX, None)]
PAIRS += [
    ("f4e2m1", "f4e2m1", "Scale<f8e4m3, block: 16>, Scale<f32>"),
    ("f4e2m1", "f4e2m1", "Scale<f8e4m3, block: [16, 16]>"),
    ("f4e2m1", "f4e2m1", "Scale<f8e8m0, block: 32, layout: swizzled>"),
    ("f8e4m3", "f8e4m3", "Scale<f8e8m0, block: [128, 128]>"),
]
WALK = covering(
    [(*pair, target) for pair in PAIRS for target in ("sm_100a", "sm_120a")],
    lambda case: case[:2],
    lambda case: (case[0], *case[2:]),
    lambda case: case[1:],
)
# The windows m, n and k, then warps.
TILES = {
    "sm_100a": [(128, 128, 128, 4), (1, 128, 256, 4), (128, 256, 64, 8), (48, 96, 192, 4)],
    "sm_120a": [(64, 64, 128, 4), (1, 64, 256, 2), (128, 32, 64, 8), (48, 96, 192, 1)],
}
SMALLEST_TILE = (8, 8, 32, 4)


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
    return Program(source, flags)


@pytest.mark.parametrize(("a", "b", "scale", "target"), WALK)
def test_every_pair_is_consumed_as_stored(tmp_path, a, b, scale, target):
    rng = random.Random(f"{a} {b} {scale}")
    sizes = ["--extent", "M=67", "--extent", "N=99", "--extent", "K=299"]
    flags = ["--target", target, "--layout", rng.choice(LAYOUTS), *sizes]
    program = product(a, b, scale, rng.choice([*TILES[target], SMALLEST_TILE]), flags)
    fault = program.fault(tmp_path, assemble=rng.randrange(4) == 0)
    assert not fault, program.text() + fault
    (path,) = program.report("explain", tmp_path)["kernels"][0]["launches"][0]["products"]
    for operand in path["operands"]:
        assert operand["until"] == "mma"
        assert operand.get("block_scale") == (scale and "by the instruction")


NVFP4 = "Scale<f8e4m3, block: 16, layout: swizzled>, Scale<f32>"
VARIANTS = {
    "nvfp4": ("f4e2m1", "f4e2m1"),
    "mxfp4": ("f4e2m1", "f4e2m1"),
    "mxfp6": ("f6e3m2", "f6e2m3"),
    "mxfp8": ("f8e4m3", "f8e4m3"),
    "mixed": ("f8e4m3", "f4e2m1"),
}


def variant(folder, name, multiple=32, keeps_tma=None):
    """scaled.tsr in other formats. Where TMA would have to widen, it leaves `delivery` out."""
    source = SCALED.read_text().replace("K % 32", f"K % {multiple}")
    scale = NVFP4 if name == "nvfp4" else "Scale<f8e8m0, block: 32, layout: swizzled>"
    for rows, element in zip("MN", VARIANTS[name], strict=True):
        source = source.replace(f"NVFP4<{rows}, K>", f"Tensor<{element}, [{rows}, K], {scale}>")
    if not (name in ("nvfp4", "mxfp4", "mxfp8") if keeps_tma is None else keeps_tma):
        source = source.replace("delivery: tma, ", "")
    (folder / "variant.tsr").write_text(source)
    return folder / "variant.tsr"


# The run fills a swizzled plane's padding with 0xFF, which is NaN in both scale formats.
@BLACKWELL
@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.parametrize("rows", [1, 130])
def test_each_variant_runs_at_a_ragged_k(folder, rows, name, target):
    flags = ["--random", "--verify", "--stats", "--layout", "aligned", "--target", target]
    flags += ["--save-case", "case", *extents(M=rows, N=137, K=2880)]
    stats = folder.tensorc("run", variant(folder, name), *flags).stdout
    assert "(fast)" in stats
    if name in ("nvfp4", "mxfp4", "mxfp8"):
        assert re.search(r"bulk copies: loads: [1-9]", stats) and "bank conflicts: 0" in stats
    ptx = (folder / "case/kernel.ptx").read_text()
    assert set(re.findall(r"cvt\S*(?:f16|e\dm\d)\S*", ptx)) == {"cvt.rn.bf16x2.f32"}


@pytest.mark.parametrize("name", ["mxfp6", "mixed"])
def test_tma_widens_only_multiples_of_128(folder, name):
    flags = ["--target", "sm_100a", "--random", "--verify", "--aligned", "--save-case", "case"]
    folder.tensorc("run", variant(folder, name, 128, True), *flags, *extents(M=9, N=137, K=384))
    assert "_ALIGN16B" in (folder / "case/case.json").read_text()
    message = folder.refuses("check", variant(folder, name, 64, True), "--target", "sm_100a")
    assert "E6020" in message and "multiples of 128" in message


@BLACKWELL
@pytest.mark.parametrize("layout", ["aligned", "offset"])
def test_the_spare_half_of_a_row_s_last_byte_is_ignored(folder, layout, target):
    rng = np.random.default_rng(0)
    codes = rng.integers(1, 16, (2, 9, 300), np.uint8)
    source = product("f4e2m1", "f4e2m1", MX, (128, 128, 128, 4), []).source
    source = source.replace("k in K by", "k in 0..K - 1 by")
    (folder / "odd.tsr").write_text(source)
    for name, plane in zip("xw", codes, strict=True):
        np.save(folder / f"{name}.npy", plane)
    flags = [
        f"--in={name}.{plane}" for name in "xw" for plane in (f"values={name}.npy", "scales=1")
    ]
    folder.tensorc(
        "run", "odd.tsr", "--target", target, "--layout", layout, *flags, "--out=y=y.npy"
    )
    x, w = FP4_VALUES[codes[..., :-1]]
    np.testing.assert_array_equal(np.load(folder / "y.npy"), x @ w.T)


def test_nvfp4_is_refused_at_its_boundary_on_hopper(folder):
    message = folder.refuses("check", SCALED, "--target", "sm_90a")
    assert "E6012" in message and "until: mma" in message
