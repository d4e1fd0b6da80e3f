""".npy files, and how plain arrays are rounded and quantized on their way in."""

import io

import numpy as np
import pytest
from driver import read_safetensors, to_bf16

FORMATS = {"f8": "f64", "f4": "f32", "f2": "f16", "i1": "i8", "i2": "i16", "i4": "i32"}
FORMATS |= {"i8": "i64", "u1": "u8", "u2": "u16", "u4": "u32", "u8": "u64", "b1": "bool"}


def convert(folder, tensor_type, array, *options):
    np.save(folder / "x.npy", array)
    return folder.convert(tensor_type, "x.npy", *options)


@pytest.mark.parametrize("dtype", FORMATS)
@pytest.mark.parametrize(
    ("order", "endian", "version"), [("C", "<", 1), ("F", ">", 2), ("F", "<", 3)]
)
def test_every_kind_of_npy_reads_and_writes(folder, dtype, order, endian, version):
    values = np.random.default_rng(0).integers(0, 2 if dtype == "b1" else 100, (2, 3, 5))
    array = values.astype(endian + dtype, order=order)
    with open(folder / "x.npy", "wb") as file:
        np.lib.format.write_array(file, array, version=(version, 0))
    result = folder.convert(f"{FORMATS[dtype]}, [A, B, C]", "x.npy", extents="A, B, C")
    assert result.dtype == np.dtype(dtype) and (result == values).all()


def test_floats_round_to_the_parameter(folder):
    values = np.random.default_rng(0).normal(size=(9, 99)) * 10.0 ** np.arange(-8, 1)[:, None]
    values = values.astype(np.float32)
    assert (convert(folder, "f16, [N, K]", values) == values.astype(np.float16)).all()
    assert (convert(folder, "bf16, [N, K]", values) == to_bf16(values)).all()
    assert convert(folder, "i4, [N, K]", [[0.5, 1.5, -7.6]]).tolist() == [[0, 2, -8]]


@pytest.mark.parametrize(
    ("element", "value"), [("i8", 128), ("u64", -1), ("i64", 2**63), ("i32", np.nan), ("u4", 15.6)]
)
def test_an_integer_that_does_not_fit_is_refused(folder, element, value):
    np.save(folder / "x.npy", np.array([[0, value]], np.array(value).dtype))
    message = folder.convert_error(f"{element}, [N, K]", "x.npy")
    assert f"{element} cannot hold" in message and "at [0, 1]" in message


def test_fp4_puts_the_even_element_in_the_low_nibble(folder):
    convert(folder, "f4e2m1, [N, K]", [[0.5, 1.0]])
    assert read_safetensors(folder / "w.safetensors")[0]["w.values"] == ("F4", [1, 2], b"\x21")


def test_int8_rows_are_scaled_by_their_largest_magnitude(folder):
    values = np.random.default_rng(0).normal(size=(4, 50)).astype(np.float32)
    scales = np.abs(values).max(1, keepdims=True) / np.float32(127)
    meaning = convert(folder, "i8, [N, K], Scale<f32, block: [1, K]>", values)
    np.testing.assert_array_equal(meaning, np.rint(values / scales) * scales)


def test_zero_points_follow_each_block_s_range(folder):
    values = np.array([np.arange(-3, 13), np.arange(-15, 1) / 4], np.float32)
    assert (convert(folder, "u4, [N, K], Scale<f16, block: 16, zero: u4>", values) == values).all()


@pytest.mark.parametrize(("recipe", "wanted"), [("floor", [6, 0.5]), ("round_up", [8, 0])])
def test_mx_recipes_differ_above_the_largest_element(folder, recipe, wanted):
    tensor_type = "f4e2m1, [N, K], Scale<f8e8m0, block: 32>"
    meaning = convert(folder, tensor_type, [[7.5, 0.5]], "--recipe", recipe)
    assert meaning.tolist() == [wanted]


@pytest.mark.parametrize(
    "scales",
    ["Scale<f8e4m3, block: 16>, Scale<f32>", "Scale<f8e8m0, block: 32>", "Scale<f32, block: 32>"],
)
def test_zeros_stay_zero_and_nan_marks_its_block(folder, scales):
    values = np.zeros((2, 64))
    assert (convert(folder, f"f4e2m1, [N, K], {scales}", values) == 0).all()
    values[1] = 6
    values[1, 5] = np.nan
    meaning = convert(folder, f"f4e2m1, [N, K], {scales}", values)
    assert (meaning[0] == 0).all() and np.isnan(meaning[1, :16]).all()
    np.testing.assert_allclose(meaning[1, 32:], 6, rtol=2e-7)


def npy_bytes(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


GOOD = npy_bytes(np.zeros((2, 3), np.float32))


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "too short to be a .npy file"),
        (b"1.0, 2.0, 3.0\n", "not a .npy file"),
        (b"PK\x03\x04" + bytes(9), "may be cut short"),
        (GOOD[:6] + b"\x09" + GOOD[7:], "version 9"),
        (GOOD[:40], "ends inside its header"),
        (GOOD[:-1], "too short for its f32 [2, 3]"),
        (GOOD.replace(b"(2, 3), }" + b" " * 20, b"(99999999999999999999999, 3)}"), "too short"),
        (GOOD.replace(b"(2, 3)", b"(2,-3)"), "not a tuple of sizes"),
        (GOOD.replace(b"shape", b"shope"), "no 'shape'"),
        (npy_bytes(np.zeros((2, 3), np.complex64)), "dtype '<c8'"),
        (npy_bytes(np.zeros((2, 3), [("a", "f4")])), "records"),
        (npy_bytes(np.zeros(6)), "it is [6], but Tensor<f32, [N, K]> has 2 dimensions"),
        (npy_bytes(np.zeros((0, 2**31))), "below 2^31"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_npy_is_refused(folder, contents, cause):
    (folder / "x.npy").write_bytes(contents)
    assert cause in folder.convert_error("f32, [N, K]", "x.npy")
