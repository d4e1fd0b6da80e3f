"""The example programs as written, against NumPy, on every target and through both entries."""

import itertools
import json

import numpy as np
import pytest
from arrays import (
    E4M3_VALUES,
    EXAMPLES,
    FP4_VALUES,
    assert_within,
    block_amax,
    nearest,
    run,
    spread,
)
from catalog import TARGETS
from driver import to_bf16
from program import PTXAS, assembly_fault
from sampling import covering

ENTRIES = ["aligned", "offset"]
PRODUCTS = [(0, 7, 7), (7, 0, 1), (7, 129, 0), (1, 1, 1), (7, 7, 7), (129, 7, 300), (7, 300, 129)]
PRODUCTS += [(300, 129, 64)]
ROWS = [(0, 7), (7, 0), (1, 1), (7, 7), (129, 300), (300, 129), (3, 2500)]
SEQUENCES = [(0, 7), (2, 0), (1, 1), (2, 7), (2, 129), (1, 300)]
# Half a unit in the last place, relative to the value.
F16_ROUNDING, BF16_ROUNDING, F32_ULP = 2.0**-11, 2.0**-8, 2.0**-23
F16_SMALLEST = 2.0**-24


def walk(shapes):
    cases = list(itertools.product(shapes, TARGETS, ENTRIES))
    sample = covering(cases, lambda c: (c[0], c[2]), lambda c: (c[1], c[2], min(c[0]) > 1))
    return pytest.mark.parametrize(("shape", "target", "layout"), sample, ids=str)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def example(folder, name, inputs, outputs, target, layout, *flags):
    flags = ["--target", target, "--layout", layout, *flags]
    return run(folder, EXAMPLES / f"{name}.tsr", inputs, outputs, *flags)


def assert_is_product(found, a, b, rounding):
    a, b = a.astype(float), b.astype(float)
    summing = (a.shape[1] + 2) * F32_ULP * (np.abs(a) @ np.abs(b).T)
    assert_within(found, a @ b.T, rounding * np.abs(a @ b.T) + 2 * summing + F16_SMALLEST)


@walk(PRODUCTS)
def test_gemm(folder, shape, target, layout):
    m, n, k = shape
    a, b = normal(m, k).astype(np.float16), normal(n, k, seed=1).astype(np.float16)
    (c,) = example(folder, "gemm", {"a": a, "b": b}, ["c"], target, layout)
    assert_is_product(c, a, b, F16_ROUNDING)


@walk(PRODUCTS)
def test_linear(folder, shape, target, layout):
    m, n, k = shape
    rng = np.random.default_rng(0)
    x = to_bf16(normal(m, k))
    codes = rng.integers(0, 16, (n, k), np.uint8)
    scales = rng.integers(0x28, 0x50, (n, -(-k // 16)), np.uint8)
    inputs = {"x": x, "w.values": codes, "w.scales": scales, "w.tensor_scale": 0.375}
    (y,) = example(folder, "linear", inputs, ["y"], target, layout)
    w = FP4_VALUES[codes] * spread(E4M3_VALUES[scales], 16, k) * 0.375
    assert_is_product(y, x, w, BF16_ROUNDING)


def softmax(scores):
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True, initial=-np.inf))
    return weights / weights.sum(axis=-1, keepdims=True)


@walk(ROWS)
def test_softmax(folder, shape, target, layout):
    x = (3 * normal(*shape)).astype(np.float16)
    (y,) = example(folder, "softmax", {"x": x}, ["y"], target, layout)
    wanted = softmax(x.astype(float))
    assert_within(y, wanted, (F16_ROUNDING + 2.0**-16) * wanted + F16_SMALLEST)


@pytest.mark.parametrize("depth", [64, 96])
@walk(SEQUENCES)
def test_attention(folder, shape, target, layout, depth):
    q, k, v = (normal(*shape, depth, seed=seed).astype(np.float16) for seed in range(3))
    flags = ["-D", "D=96"] if depth == 96 else []
    (o,) = example(folder, "attention", {"q": q, "k": k, "v": v}, ["o"], target, layout, *flags)
    scores = q.astype(float) @ k.astype(float).swapaxes(1, 2) / np.sqrt(depth)
    weights = softmax(np.where(np.tri(shape[1], dtype=bool), scores, -np.inf))
    # The weights are rounded to f16, and so is the result.
    assert_within(o, weights @ v, 2.1 * F16_ROUNDING * (weights @ np.abs(v)) + F16_SMALLEST)


@walk(ROWS)
def test_quantize(folder, shape, target, layout):
    x, gain = to_bf16(normal(*shape)), to_bf16(normal(shape[1], seed=1))
    inputs = {"x": x, "gain": gain, "eps": 1e-6}
    values, scales = example(folder, "quantize", inputs, ["y.values", "y.scales"], target, layout)
    squares = (x.astype(float) ** 2).sum(axis=1, keepdims=True) / max(shape[1], 1)
    normed = x / np.sqrt(squares + 1e-6) * gain
    # The kernel's norm is off by a few f32 roundings, which can tip a value that is near a tie.
    low, high = normed * (1 - 2.0**-19), normed * (1 + 2.0**-19)
    allowed = [2 ** np.ceil(np.log2(block_amax(each, 32) / 448)) for each in (low, high)]
    assert np.all((scales == allowed[0]) | (scales == allowed[1]))
    allowed = [nearest(each / spread(scales, 32, shape[1]), E4M3_VALUES) for each in (low, high)]
    assert np.all((values == allowed[0]) | (values == allowed[1]))


NVFP4_EPILOGUE = """\
kernel project<M, N, K>(
    a: Tensor<f16, [M, K]>,
    b: Tensor<f16, [N, K]>,
    c: mut Tensor<f4e2m1, [M, N], Scale<f8e4m3, block: 16>, Scale<f32>>,
) {
    grid m in M by 64, n in N by 64 {
        var acc: Tensor<f32, [m, n]> = 0;
        for k in K by 32 {
            acc += a[m, k] @ b[n, k].T;
        }
        c[m, n] = quantize(acc);
    }
}
"""


@walk([(1, 1, 7), (7, 129, 300), (129, 300, 40)])
def test_an_epilogue_writes_nvfp4(folder, shape, target, layout):
    m, n, k = shape
    # Small integers make the product exact, so the codes have one right answer.
    rng = np.random.default_rng(0)
    a, b = (rng.integers(1, 5, (rows, k)) * rng.choice([-1, 1], (rows, k)) for rows in (m, n))
    inputs = {"a": a.astype(np.float16), "b": b.astype(np.float16), "c.tensor_scale": 0.25}
    flags = ["--target", target, "--layout", layout]
    values, scales = run(folder, NVFP4_EPILOGUE, inputs, ["c.values", "c.scales"], *flags)
    amax = block_amax(a @ b.T, 16)
    wanted = np.where(amax == 0, 1, nearest(amax / (6 * 0.25), E4M3_VALUES))
    np.testing.assert_array_equal(scales, wanted)
    codes = nearest(a @ b.T / spread(wanted * 0.25, 16, n), FP4_VALUES[:8])
    np.testing.assert_array_equal(values, codes)


@pytest.mark.skipif(not PTXAS, reason="no ptxas")
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "command",
    ["gemm", "linear", "softmax", "attention", "attention -D D=96", "quantize", "formats"],
)
def test_ptxas_accepts(tmp_path, command, target):
    name, *flags = command.split()
    fault = assembly_fault(tmp_path, str(EXAMPLES / f"{name}.tsr"), ["--target", target, *flags])
    assert not fault, fault


def test_nvfp4_takes_nine_mebibytes(folder):
    report = folder.tensorc("explain", EXAMPLES / "formats.tsr", "--format", "json").stdout
    sizes = {tensor["name"]: tensor["bytes"] for tensor in json.loads(report)["tensors"]}
    assert (sizes["w"], sizes["m"]) == (9_437_184, 8_912_896)
    assert "9,437,184" in folder.tensorc("explain", EXAMPLES / "formats.tsr").stdout
