"""The standard library against Python's maths, and `-D` with its formats."""

import json
import math
import re

import numpy as np
import pytest
from driver import ROOT, Folder

erf, erfc = np.vectorize(math.erf), np.vectorize(math.erfc)
SMALL = np.geomspace(1e-30, 1, 100)
X = np.concatenate([np.linspace(-8, 8, 641), SMALL, -SMALL, [-100, 100]]).astype(np.float32)

MATHS = {
    "clamp(x, -1, 2)": lambda x: np.clip(x, -1, 2),
    "sign(x)": np.sign,
    "is_nan(sqrt(x)) as f32": lambda x: x < 0,
    "is_inf(1 / x) as f32": lambda x: x == 0,
    "is_finite(log(x)) as f32": lambda x: x > 0,
    "ceil_div(abs(x) as i32, 3) as f32": lambda x: np.ceil(np.floor(abs(x)) / 3),
    "pow(2, x)": lambda x: 2**x,
    "pow(4, 0.5) * x": lambda x: 2 * x,
    "pow(x, 3)": lambda x: x**3,
    "pow(x, 0)": lambda x: x**0,
    "pow(x, -0.5)": lambda x: x**-0.5,
    "log1p(x)": np.log1p,
    "erf(x)": erf,
    "erfc(x)": erfc,
    "relu(x)": lambda x: np.maximum(x, 0),
    "sigmoid(x)": lambda x: 1 / (1 + np.exp(-x)),
    "silu(x)": lambda x: x / (1 + np.exp(-x)),
    "gelu(x)": lambda x: x * erfc(-x / math.sqrt(2)) / 2,
    "gelu_tanh(x)": lambda x: x / (1 + np.exp(-math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))),
    "softplus(x)": lambda x: np.logaddexp(0, x),
}


def evaluate(folder, expression, *flags):
    np.save(folder / "x.npy", X)
    (folder / "k.tsr").write_text(
        f"kernel k<N>(x: Tensor<f32, [N]>, y: mut Tensor<f32, [N]>) {{ y = {expression}; }}"
    )
    folder.tensorc("run", "k.tsr", "--in", "x=x.npy", "--out", "y=y.npy", *flags)
    return np.load(folder / "y.npy")


@pytest.mark.parametrize("expression", MATHS)
def test_maths(tmp_path, expression):
    with np.errstate(all="ignore"):
        wanted = MATHS[expression](X.astype(np.float64)).astype(np.float64)
    got = evaluate(Folder(tmp_path), expression, "--verify")
    # Each is an exponential at worst, whose f32 argument is off by a few of its own roundings.
    finite = np.isfinite(wanted)
    size = abs(wanted[finite]) + 1e-30
    errors = abs(got[finite] - wanted[finite]) / size / (1 + abs(np.log(size)))
    assert errors.max() < 2**-21, X[finite][errors.argmax()]
    np.testing.assert_array_equal(got[~finite], wanted[~finite])


def test_every_function_is_tested():
    names = re.findall(r"^fn (\w+)", (ROOT / "std/math.tsr").read_text(), re.MULTILINE)
    assert set(names) == {expression.split("(")[0] for expression in MATHS}


def test_short_floats_round_once(tmp_path):
    x = X.astype(np.float16).astype(np.float64)
    got = evaluate(Folder(tmp_path), "silu(x as f16) as f32", "--on", "reference")
    np.testing.assert_array_equal(got, (x / (1 + np.exp(-x))).astype(np.float16))


@pytest.mark.parametrize("path", sorted(ROOT.glob("std/*.tsr")), ids=lambda path: path.name)
def test_the_library_checks(tmp_path, path):
    assert Folder(tmp_path).tensorc("check", path).stderr == ""


LINEAR = """
type E = f16;
type W<R, C> = Tensor<E, [R, C]>;
type Mine<R, C> = Tensor<i8, [R, C], Scale<f16, block: 64>>;
fn product<X, V>(x: X, w: V, m: Window, n: Window, k: Window) { return x[m, k] @ w[n, k].T; }
kernel linear<M>(x: Tensor<E, [M, 256]>, w: W<2, 128, 256>, y: mut Tensor<f32, [2, M, 128]>) {
    grid e in 2, m in M by 16, n in 128 by 64 {
        var acc: Tensor<f32, [m, n]> = 0;
        for k in 256 by 64 {
            acc += product(x, w[e], m, n, k);
        }
        y[e, m, n] = acc;
    }
}
"""
# The bytes for each of the two 128 by 256 matrices, which share any tensor scale.
VALUES = 128 * 256
BYTES = {
    "NVFP4": VALUES // 2 + VALUES // 16 + 2,
    "MXFP4": VALUES // 2 + VALUES // 32,
    "MXFP6": VALUES * 6 // 8 + VALUES // 32,
    "MXFP8": VALUES + VALUES // 32,
    "TensorFP8": VALUES + 2,
    "RowFP8": VALUES + 4 * 128,
    "GroupFP8": VALUES + 4 * 256,
    "BlockFP8": VALUES + 4 * 2,
    "RowInt8": VALUES + 4 * 128,
    "Int4": VALUES // 2 + 2 * 256 + 128,
    "SymInt4": VALUES // 2 + 2 * 256,
    "RepackedSymInt4": VALUES // 2 + 2 * 256,
    "RepackedInt4": VALUES // 2 + 2 * 256 + 128,
    "GroupInt4<R, C, 32>": VALUES // 2 + 2 * 1024 + 512,
    "Mine": VALUES + 2 * 512,
    "f8e5m2": VALUES,
    "E": 2 * VALUES,
    "Tensor<i4, [R, C], Scale<E, block: 32>> with (until: read)": VALUES // 2 + 2 * 1024,
}


@pytest.mark.parametrize("weight", BYTES)
def test_one_text_serves_every_format(tmp_path, weight):
    folder = Folder(tmp_path)
    (folder / "k.tsr").write_text(LINEAR)
    flags = ["k.tsr", "-D", f"W={weight}", "-D", "E=bf16", "-D", "M=5"]
    report = json.loads(folder.tensorc("explain", *flags, "--format", "json").stdout)
    x, w, _ = report["kernels"][0]["tensors"]
    assert "bf16" in x["type"]
    assert w["bytes"] == 2 * BYTES[weight]
    folder.tensorc("run", *flags, "--random", "--verify")


@pytest.mark.parametrize(
    ("define", "message"),
    [
        ("W=MXFP5", "-D W:1:16: error: E2001: unknown type `MXFP5`"),
        ("E=half", "did you mean `f16`?"),
        ("E=3", "expected a type"),
        ("E=f16; const A = 1", "it must be one type"),
        ("W=W", "defined in terms of itself"),
        ("W=GroupInt4", "takes 3 arguments"),
    ],
)
def test_a_wrong_type_is_refused(tmp_path, define, message):
    folder = Folder(tmp_path)
    (folder / "k.tsr").write_text(LINEAR)
    assert message in folder.refuses("check", "k.tsr", "-D", define)
