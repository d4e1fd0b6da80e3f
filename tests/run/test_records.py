"""Formats of records, and the files that hold them. NumPy decodes each from its description."""

import json
import struct

import numpy as np
import pytest
from driver import SHARED, numbers, read_safetensors, write_safetensors
from gguf import gguf_bytes

needs_shared = pytest.mark.skipif(not (SHARED / "gguf").is_dir(), reason="no shared files")
TARGETS = ["sm_80", "sm_86", "sm_89", "sm_90a", "sm_100a", "sm_120a"]
GGUF_TYPES = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K"]
GGUF_TYPES += ["IQ4_NL", "IQ4_XS", "MXFP4"]
LAYER = "model.layers.1.self_attn.o_proj"
Q4_1, Q8_0 = 3, 8

BOTH = """
import std.formats;
format Own<i in 32>(d: f16, m: f16, codes: Tensor<u4, [32]>) {
    return d as f32 * codes[i % 16 * 2 + i / 16] as f32 + m as f32;
}
type W<R, C> = Tensor<Own, [R, C]>;
kernel both<M, N, K>(
    x: Tensor<f16, [M, K]>, w: W<N, K>, meaning: mut Tensor<f32, [N, K]>,
    y: mut Tensor<f32, [M, N]>,
) {
    meaning = w as f32;
    y = x @ w.T;
}
"""


def run_both(folder, *options):
    (folder / "both.tsr").write_text(BOTH)
    options += ("--random", "--verify", "--extent", "M=9", "--out", "meaning=meaning.npy")
    folder.tensorc("run", "both.tsr", *options)
    return np.load(folder / "meaning.npy")


def expected(path):
    return numbers(read_safetensors(path.with_suffix(".expected.safetensors"))[0]["w"])


@needs_shared
@pytest.mark.parametrize("name", GGUF_TYPES)
def test_gguf_types_match_ggml(folder, name):
    file, turn = SHARED / "gguf" / f"{name}.gguf", GGUF_TYPES.index(name)
    for at, layout in enumerate([name] if name == "MXFP4" else [name, f"Planar<{name}>"]):
        target = TARGETS[(turn + 3 * at) % len(TARGETS)]
        meaning = run_both(folder, "-D", f"W={layout}", "--in", f"w={file}", "--target", target)
        assert np.array_equal(meaning, expected(file))


@needs_shared
@pytest.mark.parametrize(
    ("model", "layer", "name"),
    [
        ("bnb_nf4", LAYER, "NF4"),
        ("mlx_4bit", LAYER, "Planar<MLXAffine<u4, f16, 64>>"),
        ("gguf_q4_k_m", "blk.1.attn_output", "Q4_K"),
    ],
)
def test_models_match_their_libraries(folder, model, layer, name):
    path = SHARED / "models" / model
    meaning = run_both(folder, "-D", f"W={name}", "--in", f"w={path}:{layer}")
    assert np.array_equal(meaning, expected(path))
    assert np.array_equal(folder.convert("f32, [N, K]", f"{path}:{layer}.weight"), meaning)


ORDERED = """
import std.formats;
kernel ordered<M, N, K>(
    x: Tensor<f16, [M, K]>, w: Int4<N, K>, order: Tensor<i32, [K]>, y: mut Tensor<f32, [M, N]>,
) {
    var sorted: Tensor<f16, [M, K]>;
    grid m in M by auto, k in K by auto { sorted[m, k] = x[m, order[k]]; }
    y = sorted @ w.T;
}
"""


@needs_shared
def test_activation_order_is_sorted_for_a_kernel_that_takes_the_order(folder):
    path = SHARED / "models" / "gptq_act_order"
    (folder / "k.tsr").write_text(ORDERED)
    np.save(folder / "x.npy", np.eye(256, dtype=np.float16))
    given = ["--in", "x=x.npy", "--in", f"w={path}:{LAYER}", "--out", "y=y.npy"]
    folder.tensorc("run", "k.tsr", *given, "--in", f"order={path}:{LAYER}.column_order")
    assert np.allclose(np.load(folder / "y.npy").T, expected(path), rtol=2**-11, atol=0)
    assert "column_order" in folder.refuses("run", "k.tsr", *given, "--in", "order=0")


def q4_1(shape, seed=0):
    """The bytes of random blocks, and their meaning."""
    random, count = np.random.default_rng(seed), int(np.prod(shape)) // 32
    heads = random.uniform(-1, 1, (count, 2)).astype(np.float16)
    codes = random.integers(0, 256, (count, 16), np.uint8)
    wide = heads.astype(np.float32)
    meaning = wide[:, :1] * np.hstack([codes & 15, codes >> 4]) + wide[:, 1:]
    return np.hstack([heads.view(np.uint8), codes]).tobytes(), meaning.reshape(shape)


def test_a_declared_format_takes_bytes_files_and_its_own_planes(folder):
    stored, meaning = q4_1((5, 96))
    np.save(folder / "bytes.npy", np.frombuffer(stored, np.uint8).reshape(5, -1))
    (folder / "w.gguf").write_bytes(gguf_bytes({"w": (Q4_1, (5, 96), stored)}))
    assert np.array_equal(run_both(folder, "--in", "w.bytes=bytes.npy"), meaning)
    planar = ["-D", "W=Planar<Own>"]
    folder.tensorc("convert", "both.tsr", *planar, "--in", "w=w.gguf", "--out", "w=p.safetensors")
    assert set(read_safetensors(folder / "p.safetensors")[0]) == {"w.d", "w.m", "w.codes"}
    assert np.array_equal(run_both(folder, *planar, "--in", "w=p.safetensors"), meaning)
    assert np.array_equal(run_both(folder, "--in", "w=p.safetensors:w"), meaning)
    assert "records of `Own`" in folder.convert_error("Tensor<Q4_1, [N, K]>", "p.safetensors")


def test_records_of_the_same_size_and_another_meaning_are_refused(folder):
    (folder / "w.gguf").write_bytes(gguf_bytes({"w": (2, (2, 32), b"\x00\x3c" * 18)}))
    message = folder.convert_error("Tensor<IQ4_NL, [N, K]>", "w.gguf")
    assert "would read -8 as -127" in message and "fits is Tensor<Q4_0, [N, K]>" in message
    np.save(folder / "w.npy", np.ones((2, 32), np.float32))
    assert "how to quantize" in folder.convert_error("Tensor<Q4_0, [N, K]>", "w.npy")


def test_split_files_experts_and_metadata(folder):
    stored, meaning = q4_1((3, 2, 64))
    keys = {"split.count": 2, "general.alignment": 64, "tokens": [["a", "bc"], ["d"]]}
    plain = np.arange(6, dtype=np.float16).reshape(2, 3)
    first, second = {"n": (1, (2, 3), plain.tobytes())}, {"e.weight": (Q4_1, (3, 2, 64), stored)}
    (folder / "m").mkdir()
    for number, tensors in enumerate([first, second], 1):
        (folder / f"m/m-0000{number}-of-00002.gguf").write_bytes(gguf_bytes(tensors, keys))
    assert np.array_equal(folder.convert("Tensor<Q4_1, [N, K]>", "m:e[2]"), meaning[2])
    assert np.array_equal(folder.convert("f32, [N, K]", "m/m-00002-of-00002.gguf:n"), plain)
    assert "it has 'n', 'e.weight'" in folder.convert_error("f32, [N, K]", "m:other")
    (folder / "m/m-00002-of-00002.gguf").unlink()
    assert "m-00002-of-00002.gguf" in folder.convert_error("f32, [N, K]", "m:e[0]")


def test_a_truncated_file_is_refused(folder):
    whole = gguf_bytes({"w": (Q8_0, (2, 32), bytes(68))}, {"name": "x", "list": [1, 2]})
    for length in range(0, len(whole), 7):
        (folder / "w.gguf").write_bytes(whole[:length])
        assert "cannot read" in folder.convert_error("f32, [N, K]", "w.gguf:w")


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (gguf_bytes({"w": (16, (1, 256), bytes(66))}), "type 16, which tensorc does not read"),
        (gguf_bytes({"w": (Q8_0, (2, 48), bytes(102))}), "whole blocks of 32"),
        (gguf_bytes({"w": (0, (2**31, 2), b"")}), "sizes below 2^31"),
        (gguf_bytes({"w": (0, (2**30,) * 4, b"")}), "past the end"),
        (gguf_bytes({"w": (0, (1, 1), bytes(4))}, {"general.alignment": 24}), "power of two"),
        (b"GGUF" + struct.pack("<IQQ", 3, 2**60, 0), "more than 1,048,576"),
        (b"GGUF" + struct.pack(">IQQ", 3, 0, 0), "little-endian"),
        (b"version https://git-lfs.github.com", "LFS pointer"),
    ],
)
def test_an_inconsistent_file_is_refused(folder, contents, cause):
    (folder / "w.gguf").write_bytes(contents)
    assert cause in folder.convert_error("f32, [N, K]", "w.gguf:w")


def bitsandbytes_fp4(block):
    random = np.random.default_rng(0)
    levels = np.float32([0, 0.0625, 8, 12, 4, 6, 2, 3]) / np.float32(12)
    levels, codes = np.concatenate([levels, -levels]), random.integers(0, 16, 512, np.uint8)
    largest = random.uniform(1, 2, 512 // block).astype(np.float32)
    state = json.dumps({"quant_type": "fp4", "blocksize": block, "shape": [4, 128]}).encode()
    arrays = {
        "l.weight": (codes[::2] << 4 | codes[1::2]).reshape(-1, 1),
        "l.weight.absmax": largest,
        "l.weight.quant_map": levels,
        "l.weight.quant_state.bitsandbytes__fp4": np.frombuffer(state, np.uint8),
    }
    return arrays, (levels[codes] * largest.repeat(block)).reshape(4, 128)


def test_bitsandbytes_fp4_in_longer_blocks(folder):
    arrays, meaning = bitsandbytes_fp4(256)
    write_safetensors(folder / "m.safetensors", arrays)
    assert np.array_equal(folder.convert("Tensor<BnbFP4, [N, K]>", "m.safetensors:l"), meaning)
    arrays["l.weight.quant_map"] = arrays["l.weight.quant_map"] * 2
    write_safetensors(folder / "m.safetensors", arrays)
    assert "levels of BnbFP4" in folder.convert_error("f32, [N, K]", "m.safetensors:l")


def bit_stream(codes, bits):
    spread = (codes[..., None] >> np.arange(bits) & 1).reshape(*codes.shape[:-1], -1)
    return np.packbits(spread.astype(np.uint8), -1, bitorder="little")


@pytest.mark.parametrize(("bits", "group"), [(2, 128), (3, 64), (5, 32), (6, 32), (8, 32)])
def test_mlx_affine(folder, bits, group):
    random = np.random.default_rng(bits)
    codes = random.integers(0, 2**bits, (3, 256))
    scales, biases = random.uniform(-1, 1, (2, 3, 256 // group)).astype(np.float16)
    arrays = {
        "l.weight": bit_stream(codes, bits).view("<u4"),
        "l.scales": scales,
        "l.biases": biases,
    }
    write_safetensors(folder / "m.safetensors", arrays)
    config = {
        "quantization": {"bits": 4, "group_size": 64, "l": {"bits": bits, "group_size": group}}
    }
    (folder / "config.json").write_text(json.dumps(config))
    meaning = np.float32(codes) * scales.repeat(group, 1) + biases.repeat(group, 1)
    options = ["-D", f"W=MLXAffine<u{bits}, f16, {group}>", "--in", "w=m.safetensors:l"]
    assert np.array_equal(run_both(folder, *options), meaning)


@pytest.mark.parametrize("bits", [3, 5, 6])
def test_odd_widths_stay_packed(folder, bits):
    codes = np.random.default_rng(bits).integers(0, 2**bits, (3, 128))
    arrays = {"l.weight_packed": bit_stream(codes, bits).view("<i4")}
    arrays |= {"l.weight_scale": np.float16([[1, 2]] * 3), "l.weight_shape": np.int64([3, 128])}
    write_safetensors(folder / "m.safetensors", arrays)
    type_ = f"Tensor<u{bits}, [R, C], Scale<f16, block: 64, zero: {2 ** (bits - 1)}>>"
    meaning = run_both(folder, "-D", f"W={type_}", "--in", "w=m.safetensors:l")
    assert np.array_equal(meaning, (codes - 2 ** (bits - 1)) * np.repeat([1, 2], 64))


@pytest.mark.parametrize(("name", "mantissa", "bias"), [("e4m3", 3, 8), ("e5m2", 2, 16)])
def test_every_fnuz_code(folder, name, mantissa, bias):
    codes = np.arange(256).reshape(8, 32)
    exponent, fraction = (codes & 127) >> mantissa, codes % 2**mantissa / 2**mantissa
    size = np.where(exponent, 1 + fraction, 2 * fraction) * 2.0 ** (exponent - bias)
    meaning = np.where(codes == 128, np.nan, np.where(codes > 128, -size, size)) * 0.5
    stored = (f"F8_{name.upper()}FNUZ", [8, 32], codes.astype(np.uint8).tobytes())
    write_safetensors(
        folder / "m.safetensors", {"l.weight": stored, "l.weight_scale": np.float32([0.5])}
    )
    type_ = f"W=Tensor<f8{name}fnuz, [R, C], Scale<f32>>"
    found = run_both(folder, "-D", type_, "--in", "w=m.safetensors:l", "--target", "sm_90a")
    assert np.array_equal(found, meaning, equal_nan=True)


EXPERTS = """
kernel experts<E, M, N, K>(
    x: Tensor<bf16, [M, K]>,
    w: Tensor<f4e2m1, [E, N, K], Scale<f8e4m3, block: 16>, Scale<f32, block: [1, N, K]>>,
    y: mut Tensor<f32, [M, N]>,
) {
    grid m in M by 16, n in N by 16 {
        var acc: Tensor<f32, [m, n]> = 0;
        for e in E { acc += x[m, :] @ w[e, n, :].T; }
        y[m, n] = acc;
    }
}
"""


def test_each_expert_has_its_second_scale(folder):
    arrays = {"l.weight": np.full((3, 4, 16), 0x22, np.uint8)}  # all 1
    arrays |= {"l.weight_scale": ("F8_E4M3", [3, 4, 2], b"\x38" * 24)}
    write_safetensors(
        folder / "m.safetensors", arrays | {"l.weight_scale_2": np.float32([1, 10, 100])}
    )
    (folder / "k.tsr").write_text(EXPERTS)
    given = ["-DK=32", "--in", "x=1", "--extent", "M=2", "--out", "y=y.npy", "--verify"]
    folder.tensorc(
        "convert", "k.tsr", "-DK=32", "--in", "w=m.safetensors:l", "--out", "w=w.safetensors"
    )
    folder.tensorc("run", "k.tsr", *given, "--in", "w=w.safetensors")
    assert np.array_equal(np.load(folder / "y.npy"), np.full((2, 4), 32 * 111))
    np.save(
        folder / "w.npy",
        np.ones((3, 4, 32), np.float32) * np.float32([1e-6, 1, 1e6])[:, None, None],
    )
    folder.tensorc("convert", "k.tsr", "-DK=32", "--in", "w=w.npy", "--out", "w=back.npy")
    assert np.allclose(np.load(folder / "back.npy"), np.load(folder / "w.npy"), rtol=1e-6, atol=0)


def test_a_kernel_that_takes_the_column_factors_gets_the_weights_without(folder):
    arrays = {"l.weight": np.ones((2, 4), np.int8), "l.weight_scale": np.float32([1, 2])}
    write_safetensors(
        folder / "m.safetensors", arrays | {"l.pre_quant_scale": np.float32([1, 2, 3, 4])}
    )
    (folder / "k.tsr").write_text(
        "import std.formats;\n"
        "kernel k<M, N, K>(x: Tensor<f32, [M, K]>, s: Tensor<f32, [K]>, w: RowInt8<N, K>,\n"
        "                  y: mut Tensor<f32, [M, N]>) { y = (x * s) as f16 @ w.T; }"
    )
    given = ["run", "k.tsr", "--in", "x=1", "--extent", "M=1", "--in", "w=m.safetensors:l"]
    folder.tensorc(*given, "--in", "s=m.safetensors:l.pre_quant_scale", "--out", "y=y.npy")
    assert np.load(folder / "y.npy").tolist() == [[10, 20]]
    assert "pre_quant_scale" in folder.refuses(*given, "--in", "s=1")


MIXED = """
import std.formats;
kernel k<M, N, K>(x: {}<M, K> {}, w: {}, y: mut Tensor<f32, [M, N]>) {{
    grid m in M by 64, n in N by 64 {{
        var acc: Tensor<f32, [m, n]> = 0;
        for k in K by 128 {{ acc += x[m, k] @ w[n, k].T; }}
        y[m, n] = acc;
    }}
}}
"""
MEANT = "with (mix: true)"


@pytest.mark.parametrize(
    ("x", "clause", "w", "target", "instruction"),
    [
        ("RowInt8", "", "Tensor<i4, [N, K], Scale<f32, block: [1, K]>>", "sm_100a", "k32 int8"),
        ("RowInt8", "", "Tensor<i4, [N, K], Scale<f16, block: 128>>", "sm_90a", "k32 int8"),
        ("RowInt8", "", "Int4<N, K>", "sm_80", "k32 int8"),
        ("RowInt8", "", "Tensor<IQ4_XS, [N, K]>", "sm_80", "k32 int8"),
        ("RowInt8", MEANT, "Tensor<Q4_K, [N, K]>", "sm_90a", "k32 int8"),
        ("RowInt8", MEANT, "Tensor<Q2_K, [N, K]>", "sm_90a", "k16 int8"),
        ("RowFP8", "", "SymInt4<N, K>", "sm_89", "k32 fp8"),
        ("GroupFP8", MEANT, "MXFP4<N, K>", "sm_90a", "k32 fp8"),
    ],
)
def test_mixed_products_stay_on_8_bit_instructions(folder, x, clause, w, target, instruction):
    (folder / "k.tsr").write_text(MIXED.format(x, clause, w))
    assert instruction in folder.tensorc("explain", "k.tsr", "--target", target).stdout
    sizes = ["--extent", "M=70", "--extent", "N=40", "--extent", "K=256"]
    folder.tensorc("run", "k.tsr", "--target", target, "--random", "--verify", *sizes)
