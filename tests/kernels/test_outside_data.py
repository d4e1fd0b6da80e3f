"""Kernels against what others recorded: libraries' checkpoints, and NVIDIA's conversion tables."""

import csv

import numpy as np
import pytest
from arrays import EXAMPLES, assert_within, run
from catalog import NARROW_FLOATS
from driver import SHARED, numbers, read_safetensors
from test_libraries import CHECKPOINTS, MXFP4, NVFP4, OWN_TYPES, assert_is_dequantized, expected_of

pytestmark = pytest.mark.skipif(not CHECKPOINTS.is_dir(), reason="no shared data")

# Without conversion instructions, with those for FP8, and with all of them.
GENERATIONS = ["sm_80", "sm_89", "sm_100a"]
BF16_ROUNDING = 2.0**-8


def linear_with(tensor_type):
    source = (EXAMPLES / "linear.tsr").read_text()
    assert NVFP4 in source
    return source.replace(NVFP4, tensor_type)


def assert_linear_matches(folder, tensor_type, layer, weights, *flags):
    """An identity for `x` reads every weight back; random rows then exercise the sums."""
    rows = np.random.default_rng(0).integers(-4, 5, (5, weights.shape[1]))
    x = np.vstack([np.eye(weights.shape[1])[:256], rows]).astype(np.float32)
    (y,) = run(folder, linear_with(tensor_type), {"x": x, "w": layer}, ["y"], "--verify", *flags)
    # The library rounds each weight, the kernel may round it too, and the result is bf16.
    assert_within(y, x @ weights.T, 3 * BF16_ROUNDING * (np.abs(x) @ np.abs(weights).T))


@pytest.mark.parametrize("target", ["sm_80", "sm_120a"])
@pytest.mark.parametrize(("name", "tensor_type"), OWN_TYPES.items())
def test_linear_on_a_checkpoint(folder, name, tensor_type, target):
    weights = numbers(expected_of(name)[0]).astype(float)
    layer = f"{CHECKPOINTS / name}.safetensors"
    assert_linear_matches(folder, tensor_type, layer, weights, "--target", target)


@pytest.mark.parametrize("expert", [0, 1])
def test_linear_on_a_gpt_oss_expert(folder, expert):
    weights = numbers(expected_of("gptoss_mxfp4")[0])[expert].astype(float)
    layer = f"{CHECKPOINTS}/gptoss_mxfp4.safetensors:block.0.mlp.mlp1_weight[{expert}]"
    assert_linear_matches(folder, MXFP4, layer, weights)


def elementwise(source, result, value):
    return f"""\
kernel convert<N, K>(x: Tensor<{source}>, y: mut Tensor<{result}>) {{
    grid n in N by 8, k in K by 128 {{
        y[n, k] = {value};
    }}
}}
"""


@pytest.mark.parametrize(("name", "tensor_type"), OWN_TYPES.items())
def test_a_kernel_dequantizes_as_the_library_does(folder, name, tensor_type):
    kernel = elementwise(tensor_type, "f32, [N, K]", "x[n, k] as f32")
    (y,) = run(folder, kernel, {"x": f"{CHECKPOINTS / name}.safetensors"}, ["y"])
    assert_is_dequantized(y, expected_of(name)[0])


# torchao's NVFP4 is another recipe: it clamps scales at 2^-6, and multiplies by a reciprocal.
@pytest.mark.parametrize("target", GENERATIONS)
@pytest.mark.parametrize(
    ("name", "recipe"),
    [
        ("modelopt_nvfp4", "nvfp4"),
        ("modelopt_mxfp8", "round_up"),
        ("torchao_mxfp4_floor", "floor"),
        ("torchao_mxfp8_roundup_swizzled", "round_up"),
    ],
)
def test_a_kernel_quantizes_as_the_library_does(folder, name, recipe, target):
    theirs = folder.convert(OWN_TYPES[name], CHECKPOINTS / f"{name}.safetensors")
    planes, _ = read_safetensors(folder / "w.safetensors")
    inputs = {"x": f"{expected_of(name)[1]}:weight"}
    if recipe == "nvfp4":
        inputs["y.tensor_scale"] = repr(numbers(planes["w.tensor_scale"]).item())
    kernel = elementwise("bf16, [N, K]", OWN_TYPES[name], f"quantize(x[n, k], recipe: {recipe})")
    (ours,) = run(folder, kernel, inputs, ["y"], "--target", target, "--out", "y=y.safetensors")
    np.testing.assert_array_equal(ours, theirs)
    assert read_safetensors(folder / "y.safetensors")[0]["y.scales"] == planes["w.scales"]


def recorded(name, *columns):
    with open(SHARED / "numerics" / "formats" / f"{name}.csv") as file:
        rows = list(csv.DictReader(file))
    return [np.array([[int(row[column], 16) for row in rows]], np.uint32) for column in columns]


def assert_same_bits(found, wanted):
    """Any NaN stands for any other."""
    found = found.astype(np.float32)
    same = (found.view(np.uint32) == wanted.view(np.uint32)) | (np.isnan(found) & np.isnan(wanted))
    assert same.all(), f"{found[~same]} should be {wanted[~same]}"


@pytest.mark.parametrize("target", GENERATIONS)
@pytest.mark.parametrize("wide", ["f32", "f16", "bf16"])
@pytest.mark.parametrize("narrow", NARROW_FLOATS)
def test_decoding_every_code(folder, narrow, wide, target):
    codes, values = recorded(f"decode_{narrow}", "code", "f32_bits")
    # `run` takes raw codes for the planes of a scaled tensor. The scale itself is not used.
    stored = f"{narrow}, [N, K], Scale<f32>"
    kernel = elementwise(stored, f"{wide}, [N, K]", f"x[n, k].values as {wide}")
    inputs = {"x.values": codes.astype(np.uint8), "x.tensor_scale": 1}
    flags = ["--target", target, "--layout", "aligned"]
    (y,) = run(folder, kernel, inputs, ["y"], *flags)
    assert_same_bits(y, values.view(np.float32))


@pytest.mark.parametrize("target", GENERATIONS)
def test_decoding_every_scale_code(folder, target):
    codes, values = recorded("decode_f8e8m0", "code", "f32_bits")
    kernel = elementwise("i8, [N, K], Scale<f8e8m0, block: 1>", "f32, [N, K]", "x[n, k] as f32")
    inputs = {"x.values": np.ones(codes.shape, np.int8), "x.scales": codes.astype(np.uint8)}
    (y,) = run(folder, kernel, inputs, ["y"], "--target", target)
    assert_same_bits(y, values.view(np.float32))


@pytest.mark.parametrize("target", GENERATIONS)
@pytest.mark.parametrize("narrow", NARROW_FLOATS)
def test_encoding_every_boundary(folder, narrow, target):
    values, codes = recorded(f"encode_{narrow}", "f32_bits", "code")
    (meanings,) = recorded(f"decode_{narrow}", "f32_bits")
    kernel = elementwise("f32, [N, K]", f"{narrow}, [N, K]", f"x[n, k] as {narrow}")
    (y,) = run(folder, kernel, {"x": values.view(np.float32)}, ["y"], "--target", target)
    assert_same_bits(y, meanings[0][codes].view(np.float32))


@pytest.mark.parametrize("target", GENERATIONS)
def test_a_given_scale_rounds_up_to_f8e8m0(folder, target):
    values, codes = recorded("encode_f8e8m0", "f32_bits", "rp")
    (meanings,) = recorded("decode_f8e8m0", "f32_bits")
    values = values.view(np.float32)
    usable = np.isfinite(values) & (values > 0)
    result = "i8, [N, K], Scale<f8e8m0, block: 1>"
    kernel = elementwise("f32, [N, K]", result, "quantize(x[n, k], scale: x[n, k])")
    (y,) = run(folder, kernel, {"x": values[usable][None]}, ["y.scales"], "--target", target)
    assert_same_bits(y, meanings[0][codes[usable][None]].view(np.float32))
