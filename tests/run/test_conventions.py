"""Each library's layouts and configs, written here as that library's source writes them."""

import json

import numpy as np
import pytest
from driver import entry_of, write_safetensors
from layers import (
    FLOATS,
    FP4,
    GPTQ_TYPES,
    INT8,
    Groups,
    assert_means,
    ct_config,
    fp8,
    gptq_config,
    integers,
    nvfp4,
    reordered,
    small_float,
    steps,
    stream,
    write_model,
)


@pytest.mark.parametrize(
    ("fields", "version"),
    [({}, 1), ({"checkpoint_format": "gptq"}, 1), ({"checkpoint_format": "gptq_v2"}, 2)],
)
def test_the_config_gives_gptq_s_version_for_every_type(folder, fields, version):
    weight = Groups()
    weight.zeros[2] = 0
    place = write_model(folder, weight.gptq(version), gptq_config(**fields))
    assert_means(folder, place, weight.meaning(), *GPTQ_TYPES)


@pytest.mark.parametrize(("bits", "element"), [(2, "u2"), (3, "u4"), (8, "u8")])
def test_gptq_s_other_widths(folder, bits, element):
    weight = Groups(bits)
    weight.zeros[2] = 0
    place = write_model(folder, weight.gptq(), gptq_config(bits=bits))
    types = [f"{element}, [N, K], Scale<f16, block: 32, zero: {element}{o}>" for o in ("", " + 1")]
    assert_means(folder, place, weight.meaning(), *types)


def test_zero_points_that_autogptq_overwrote_are_refused(folder):
    weight = Groups()
    weight.zeros[:] = 8
    weight.zeros[2:8, 0] = [0, 1, 1, 1, 1, 1]  # GPTQModel's words for these are AutoGPTQ's for any
    place = write_model(folder, weight.gptq(), gptq_config())
    assert "'l.qzeros' has zero points of 0" in folder.convert_error(GPTQ_TYPES[0], place)
    write_model(folder, weight.gptq(), gptq_config(meta={"quantizer": ["gptqmodel:5.0"]}))
    assert_means(folder, place, weight.meaning(), *GPTQ_TYPES)


def test_gptqmodel_s_overrides_for_a_layer(folder):
    weight = Groups(8, group=128)
    config = gptq_config(
        dynamic={r"-:.*\.1\..*": {}, r"+:.*\d+\.up": {"bits": 8, "group_size": 128}}
    )
    place = write_model(folder, weight.gptq(), config, "layers.20.up.")
    assert_means(folder, place, weight.meaning(), "GPTQInt8<N, K>")
    place = write_model(folder, weight.gptq(), config, "layers.20.down.")
    assert "should hold 4 bits for each scale, as 'm/config" in folder.convert_error(FLOATS, place)


@pytest.mark.parametrize("layout", ["gptq", "pack_quantized"])
def test_activation_order_fits_only_blocks_of_one(folder, layout):
    weight = Groups()
    weight.index = np.random.default_rng(0).permutation(weight.index)
    if layout == "gptq":
        place = write_model(folder, weight.gptq(), gptq_config(desc_act=True))
    else:
        arrays = weight.pack_quantized() | {"weight_g_idx": weight.index.astype(np.int32)}
        place = write_model(folder, arrays, ct_config(actorder="group", symmetric=False))
    assert_means(folder, place, weight.meaning(), "GroupInt4<N, K, 1>")
    assert "g_idx' permutes the groups" in folder.convert_error(GPTQ_TYPES[0], place)


@pytest.mark.parametrize("has_config", [False, True])
@pytest.mark.parametrize("version", ["gemm", "gemv", "gemv_fast"])
def test_awq_s_packings(folder, version, has_config):
    weight = Groups(shape=(16, 384), group=128)
    config = {"quant_method": "awq", "bits": 4, "group_size": 128, "version": version.upper()}
    place = write_model(folder, getattr(weight, version)(), config if has_config else None)
    assert_means(folder, place, weight.meaning(), "AWQ<N, K>")


@pytest.mark.parametrize("bits", range(1, 9))
def test_compressed_tensors_widths(folder, bits):
    weight = Groups(bits, (10, 100))
    place = write_model(folder, weight.pack_quantized(), ct_config(num_bits=bits, symmetric=False))
    assert_means(folder, place, weight.meaning(), "u8, [N, K], Scale<f16, block: 32, zero: u8>")


@pytest.mark.parametrize("has_config", [False, True])
def test_compressed_tensors_stacked_with_no_index_and_unpacked_zeros(folder, has_config):
    weight = Groups(shape=(3, 12, 64))
    unpacked = {"weight_zero_point": (weight.zeros - 8).astype(np.int8)}
    for extra in ({}, {"weight_g_idx": np.full(64, -1, np.int32)}, unpacked):
        config = ct_config(symmetric=False) if has_config else None
        place = write_model(folder, weight.pack_quantized() | extra, config)
        assert_means(folder, place, weight.meaning(), "GroupInt4<E, N, K, 32>")
        assert_means(folder, f"{place}[2]", weight.meaning()[2], "GroupInt4<N, K, 32>")


def test_the_config_gives_a_block_that_the_shapes_leave_open(folder):
    weight = Groups(shape=(8, 192), group=96)
    place = write_model(folder, weight.pack_quantized())
    assert "says how long its blocks are" in folder.convert_error(FLOATS, place)
    write_model(folder, weight.pack_quantized(), ct_config(group_size=96))
    assert_means(folder, place, weight.meaning(), "GroupInt4<N, K, 32>")
    assert "the blocks differ" in folder.convert_error("Int4<N, K>", place)
    write_model(folder, weight.pack_quantized(), ct_config(group_size=64))
    assert "the blocks that 'm/config.json' gives" in folder.convert_error(FLOATS, place)


@pytest.mark.parametrize("target", ["a.7.up", r"re:.*\d\.(?:up|gate)$"])
def test_a_layer_has_the_group_that_targets_it(folder, target):
    weight, config = Groups(shape=(8, 192), group=96), ct_config("mixed-precision", group_size=128)
    other = ct_config(group_size=96)["config_groups"]["group_0"] | {"targets": [target]}
    config["config_groups"]["group_1"] = other
    place = write_model(folder, weight.pack_quantized(), config, "a.7.up.")
    assert_means(folder, place, weight.meaning())
    weight = Groups(shape=(8, 192), group=128)
    place = write_model(folder, weight.pack_quantized(), config, "a.7.down.")
    assert_means(folder, place, weight.meaning())


def mx(element_bits, *shape):
    codes, scales = integers(0, 2**element_bits, *shape), integers(120, 130, *shape[:-1], 2)
    return codes, scales.astype(np.uint8), 2.0 ** (scales.repeat(32, -1) - 127)


@pytest.mark.parametrize(
    ("scale", "shape", "alias"),
    [
        ("weight_scale", (), "TensorFP8"),
        ("weight_scale", (256,), "RowFP8"),
        ("weight_scale", (2, 1, 3, 1), "BlockFP8"),
        ("weight_scale_inv", (), "TensorFP8"),
        ("scale", (2, 3), "BlockFP8"),
    ],
)
@pytest.mark.parametrize("name", ["", ".weight"])
def test_fp8_by_any_name_has_its_scale(folder, scale, shape, alias, name):
    entry, values = fp8(256, 384)
    scales = steps(*shape, dtype=np.float32)
    arrays = {"weight": entry, scale: scales, "input_scale": scales, "bias": steps(256)}
    place = write_model(folder, arrays) + name
    factors = np.kron(scales.reshape(2, 3), np.ones((128, 128))) if len(shape) > 1 else scales
    assert_means(
        folder, place, values * factors.reshape(-1, 384 if len(shape) > 1 else 1), f"{alias}<N, K>"
    )
    assert "the type that fits is Tensor<f8e4m3, [N, K], Scale<f32" in folder.convert_error(
        "f8e4m3, [N, K]", place
    )


def test_scales_that_transformers_squeezed(folder):
    entry, values = fp8(2, 256)
    arrays = {"weight": entry, "weight_scale_inv": np.float32([2, 4])}
    place = write_model(folder, arrays, {"quant_method": "fp8", "weight_block_size": [128, 128]})
    assert_means(folder, place, values * np.repeat([2, 4], 128), "BlockFP8<N, K>")


def test_a_kernel_may_take_codes_and_scales_apart(folder):
    entry, values = fp8(2, 4)
    place = write_model(folder, {"weight": entry, "weight_scale": steps(2)})
    (folder / "k.tsr").write_text(
        "kernel k<N, K>(w: Tensor<f8e4m3, [N, K]>, s: Tensor<f32, [N]>, y: mut Tensor<i8, [1]>) {\n"
        "    grid i in 0..1 { y[i] = 0; }\n"
        "}\n"
    )
    for inputs in ([f"w={place}.weight", f"s={place}.weight_scale"], [f"w.values={place}.weight"]):
        folder.tensorc("convert", "k.tsr", *(f"--in={each}" for each in inputs), "--out=w=w.npy")
        assert (np.load(folder / "w.npy") == values).all()
    arrays, _ = nvfp4(2, 16)
    place = write_model(folder, arrays)
    assert (folder.convert("u8, [N, K]", f"{place}.weight") == arrays["weight"]).all()


def test_a_kernel_s_own_results_are_not_taken_for_a_layer(folder):
    (folder / "k.tsr").write_text(
        "kernel k(q: mut Tensor<i8, [2, 2]>, s: mut Tensor<f32, [2]>) {\n"
        "    grid i in 0..2, j in 0..2 by 2 { q[i, j] = 3; s[i] = 0.5; }\n"
        "}\n"
    )
    run = ["run", "k.tsr", "--on", "reference"]
    folder.tensorc(*run, "--out=q=o.safetensors", "--out=s=o.safetensors:q_scale")
    assert (folder.convert("i8, [N, K]", "o.safetensors:q") == 3).all()
    codes = np.full((2, 2), 3, np.int8)
    write_safetensors(
        folder / "e.safetensors", {"q": codes, "q_scale": steps(2), "B": codes, "s": steps(2)}
    )
    assert "q: matches" in folder.tensorc(*run, "--expect=q=e.safetensors:q").stdout
    assert (folder.convert("i8, [N, K]", "e.safetensors:B") == 3).all()


def test_bitsandbytes_int8(folder):
    codes, largest = integers(-127, 128, 4, 8).astype(np.int8), steps(4, dtype=np.float32)
    arrays = {"weight": codes, "SCB": largest, "weight_format": np.zeros((), np.uint8)}
    for name in ("", ".weight"):
        place = write_model(folder, arrays) + name
        assert_means(folder, place, codes * largest[:, None] / 127, "RowInt8<N, K>", rtol=3e-7)
    place = write_model(folder, arrays | {"weight_format": np.ones((), np.uint8)})
    assert "'l.weight_format'" in folder.convert_error(FLOATS, place)


@pytest.mark.parametrize("config", [None, {"quant_method": "fp8", "weight_block_size": [128, 128]}])
def test_deepseek_s_fp4_experts_and_fused_experts(folder, config):
    codes, scales, factors = mx(4, 4, 64)
    arrays = {"weight": stream(codes, 4, np.int8), "scale": entry_of(scales, "F8_E8M0")}
    assert_means(folder, write_model(folder, arrays, config), FP4[codes] * factors, "MXFP4<N, K>")
    (entry, values), scales = fp8(3, 130, 256), steps(3, 2, 2, dtype=np.float32)
    arrays = {"": entry, "_scale_inv": scales, "_bias": steps(3, 130)}
    place = write_model(folder, arrays, config, "experts.gate_up_proj")
    wanted = values * scales.repeat(128, 1).repeat(128, 2)[:, :130]
    assert_means(folder, place, wanted, "BlockFP8<E, N, K>")
    assert_means(folder, f"{place}[1]", wanted[1], "BlockFP8<N, K>")


def test_modelopt_s_factor_for_each_column_is_applied_or_named(folder):
    arrays, meaning = nvfp4(4, 32)
    place = write_model(folder, arrays | {"pre_quant_scale": steps(32)})
    assert_means(folder, place, meaning * steps(32))
    assert "'l.pre_quant_scale' gives each column" in folder.convert_error("NVFP4<N, K>", place)


@pytest.mark.parametrize("is_transposed", [False, True])
def test_modelopt_s_stacks(folder, is_transposed):
    arrays, meaning = nvfp4(3, 4, 32)
    arrays["weight_scale_2"] = np.float32([0.25, 0.75, 1.25])
    meaning, prefix = meaning * np.reshape([1, 3, 5], (3, 1, 1)), "l."
    if is_transposed:
        scales = np.frombuffer(arrays["weight_scale"][2], np.uint8).reshape(3, 4, 2)
        arrays["weight_scale"] = entry_of(scales.swapaxes(1, 2), "F8_E4M3")
        values = arrays.pop("weight").swapaxes(1, 2)
        arrays, prefix = {"": values} | {f"_{name}": a for name, a in arrays.items()}, "down_proj"
    place = write_model(folder, arrays, {"quant_method": "modelopt", "quant_algo": "NVFP4"}, prefix)
    assert_means(folder, place, meaning)
    assert_means(folder, f"{place}[1]", meaning[1], "NVFP4<N, K>")
    message = folder.convert_error("NVFP4<E, N, K>", place, extents="E, N, K")
    assert "weight_scale_2' differs between the experts" in message


@pytest.mark.parametrize("algorithm", [None, "W4A16_AWQ", "W4A8_AWQ"])
def test_modelopt_s_int4_pairs_rows(folder, algorithm):
    codes, scales = integers(-8, 8, 6, 256), steps(6, 2, dtype=np.float32)
    arrays = {"weight": stream(codes, 4, np.uint8, axis=0), "weight_scale": scales}
    arrays["weight_scale_2"] = np.float32([0.01]) if algorithm == "W4A8_AWQ" else None
    place = write_model(folder, arrays)
    if algorithm:
        layers = {"l": {"quant_algo": algorithm, "group_size": 128}}
        section = {"quant_algo": "MIXED_PRECISION", "quantized_layers": layers}
        (folder / "m/hf_quant_config.json").write_text(json.dumps({"quantization": section}))
    assert_means(folder, place, codes * scales.repeat(128, 1), "ModelOptInt4<N, K>")


def test_mlx_s_float_modes(folder):
    codes, scales, factors = mx(4, 4, 64)
    place = write_model(folder, {"weight": stream(codes, 4, np.uint32), "scales": scales})
    assert_means(folder, place, FP4[codes] * factors, "MXFP4<N, K>")
    write_model(folder, {"weight": stream(codes * 4, 8, np.uint32), "scales": scales})
    assert_means(folder, place, small_float(codes * 4, 4, 3) * factors, "MXFP8<N, K>")
    scales = integers(0x20, 0x50, 4, 4)
    write_model(folder, {"weight": stream(codes, 4, np.uint32), "scales": scales.astype(np.uint8)})
    assert_means(folder, place, FP4[codes] * small_float(scales, 4, 3).repeat(16, 1), "NVFP4<N, K>")


def quark_config(dtype, pack_method="reorder", **fields):
    spec = {"dtype": dtype, "qscheme": "per_group", "group_size": 32, "ch_axis": -1} | fields
    return {
        "quant_method": "quark",
        "export": {"pack_method": pack_method},
        "global_quant_config": {"weight": {"dtype": "fp8_e4m3", "qscheme": "per_tensor"}},
        "layer_quant_config": {"*l": {"weight": spec}},
    }


@pytest.mark.parametrize("pack_method", ["order", "reorder"])
@pytest.mark.parametrize("dtype", ["int4", "uint4", "int8", "uint8"])
def test_quark_s_integers_by_group(folder, dtype, pack_method):
    weight = Groups(int(dtype[-1]), signed=dtype[0] == "i")

    def pack(plane):
        if weight.bits == 8:
            return plane.T.astype(dtype)
        return stream(reordered(plane.T) if pack_method == "reorder" else plane.T, 4)

    arrays = {"weight": pack(weight.codes), "weight_zero_point": pack(weight.zeros)}
    arrays["weight_scale"] = weight.scales.T
    place = write_model(folder, arrays, quark_config(dtype, pack_method))
    element = dtype[0] + dtype[-1]
    tensor_type = f"{element}, [N, K], Scale<f16, block: 32, zero: {element}>"
    assert_means(folder, place, weight.meaning(), tensor_type)


def test_quark_s_other_integers(folder):
    weight = Groups(3, signed=True)
    weight.zeros[:] = 0
    arrays = {"weight": stream(weight.codes, 3, np.uint8), "weight_scale": weight.scales}
    assert_means(folder, write_model(folder, arrays, quark_config("int3")), weight.meaning())
    weight = Groups(group=128)
    arrays = {"weight": stream(reordered(weight.codes), 4), "weight_scale": weight.scales[:, 0]}
    arrays["weight_zero_point"] = stream(reordered(weight.zeros[:, 0]), 4)
    config = quark_config("uint4", qscheme="per_channel", ch_axis=0)
    assert_means(folder, write_model(folder, arrays, config), weight.meaning(), "Int4<N, K>")


@pytest.mark.parametrize("is_inline", [False, True])
@pytest.mark.parametrize(
    ("dtype", "e", "m"), [("fp4", 2, 1), ("fp6_e2m3", 2, 3), ("fp6_e3m2", 3, 2)]
)
def test_quark_s_narrow_floats(folder, dtype, e, m, is_inline):
    codes, scales, factors = mx(1 + e + m, 4, 64)
    packed, config = stream(codes, 1 + e + m, np.uint8), quark_config(dtype)
    arrays = {"weight": packed, "weight_scale": scales}
    if is_inline:
        if dtype != "fp4":
            fours = codes.reshape(-1, 4)
            tops = stream(fours[:, ::-1] >> 4, 2, np.uint8)
            packed = np.hstack([tops, stream(fours[:, [1, 0, 3, 2]] & 15, 4, np.uint8)])
        blocks = np.hstack([scales.reshape(8, 1) - np.uint8(127), packed.reshape(8, -1)])
        arrays, config = (
            {"weight": blocks.reshape(4, -1)},
            quark_config("mx", mx_element_dtype=dtype),
        )
    assert_means(folder, write_model(folder, arrays, config), small_float(codes, e, m) * factors)


def torchao_metadata(class_name, names, **data):
    return {
        "l.weight": json.dumps({"_type": class_name, "_data": data, "_tensor_data_names": names})
    }


def test_torchao_s_integers_and_fp6(folder):
    weight = Groups(8, (4, 192), 96, signed=True)
    arrays = {"_weight_qdata": weight.codes.astype(np.int8), "_weight_scale": weight.scales}
    metadata = torchao_metadata("Int8Tensor", ["qdata", "scale", "zero_point"], block_size=[1, 96])
    place = write_model(folder, arrays, metadata=metadata)
    assert "lacks 'l._weight_zero_point'" in folder.convert_error(FLOATS, place)
    for dtype in (np.int8, np.int32):
        zeros = {"_weight_zero_point": weight.zeros.astype(dtype)}
        assert_means(
            folder, write_model(folder, arrays | zeros, metadata=metadata), weight.meaning()
        )
    write_model(folder, arrays, metadata=torchao_metadata("Int4Tensor", []))
    assert "Int4Tensor" in folder.convert_error(FLOATS, place)
    codes, scales, factors = mx(6, 4, 64)
    metadata = torchao_metadata("MXTensor", [], block_size=32, elem_dtype="fp6_e3m2")
    arrays = {"_weight_qdata": codes.astype(np.uint8), "_weight_scale": scales}
    write_model(folder, arrays, metadata=metadata)
    assert_means(folder, place, small_float(codes, 3, 2) * factors, "MXFP6<N, K>")


BYTES = np.ones((2, 32), np.uint8)
ROTATION = {"config_groups": {"v": {"apply": [{"targets": ["Linear"], "location": "input"}]}}}

REFUSALS = [
    # An array that is not understood
    (INT8 | {"weight_offset": steps(2)}, None, "'l.weight_offset' may change"),
    (INT8 | {"lora_A.weight": steps(2)}, None, "'l.lora_A.weight' may change"),
    (INT8 | {"weight_scale_inv": steps(2)}, None, "'l.weight_scale_inv' may change"),
    ({"weight": INT8["weight"], "step": steps(2)}, None, "'l.step' may change"),
    (Groups().gemm() | {"s_channel": steps(2)}, None, "'l.s_channel' may change"),
    (INT8 | {"weight_zero_point": steps(2)}, None, "'l.weight_zero_point' is F16"),
    (INT8 | {"weight": steps(2, 32)}, None, "saved before it was compressed"),
    (INT8 | {"weight": BYTES}, None, "says what its bytes hold"),
    (INT8 | {"weight": np.ones((2, 4), np.int32)}, None, "no config says how it is packed"),
    ({"weight": np.ones((6, 4), np.int8), "weight_scale": steps(3)}, None, "into blocks"),
    # One that is missing
    (nvfp4(2, 32)[0] | {"weight_scale_2": None}, None, "lacks 'l.weight_scale_2'"),
    ({"weight_packed": BYTES, "weight_scale": fp8(2, 4)[0]}, None, "lacks 'l.weight_global_scale'"),
    ({"weight_packed": BYTES}, None, "lacks 'l.weight_scale'"),
    ({"weight": fp8(2, 4)[0]}, {"quant_method": "fp8"}, "lacks the scales of 'l.weight'"),
    (Groups().gptq() | {"qzeros": None}, gptq_config(), "lacks 'l.qzeros'"),
    (Groups().gptq() | {"g_idx": None}, gptq_config(desc_act=True), "lacks 'l.g_idx'"),
    (Groups().pack_quantized(), ct_config(actorder="group"), "lacks 'l.weight_g_idx'"),
    (
        Groups().pack_quantized() | {"weight_zero_point": None},
        ct_config(symmetric=False),
        "lacks 'l.weight_zero_point', which 'm/config.json' calls for",
    ),
    ({"weight": BYTES, "weight.absmax": steps(1)}, None, "lacks 'l.weight.quant_state"),
    ({"weight": steps(2, 2), "weight.absmax": steps(1)}, None, "lacks 'l.weight.quant_state"),
    (
        {"weight": BYTES.view(np.uint32), "scales": steps(2), "biases": steps(2)},
        None,
        "with a row for each of 'l.weight'",
    ),
    # A layout that is not read
    ({"B": BYTES.view(np.int32), "s": steps(2)}, None, "GPTQ's marlin"),
    ({"weight_packed": BYTES, "scale_packed": steps(2)}, None, "marlin-24"),
    ({"compressed": BYTES, "bitmask": BYTES, "weight_scale": steps(2)}, None, "sparse-bitmask"),
    (Groups().gptq(), gptq_config(checkpoint_format="marlin"), '"marlin"'),
    (Groups().gptq(), gptq_config(format="gptq_p"), '"gptq_p"'),
    (Groups().gptq(), gptq_config(format="gptq", checkpoint_format="gptq_v2"), "another format"),
    (Groups().gemm(), gptq_config(), "'l.qweight' is I32"),
    (INT8, {"quant_method": "bitnet"}, '"bitnet"'),
    (INT8, {"quant_algo": "NVFP4_SVD"}, '"NVFP4_SVD"'),
    (INT8, quark_config("fp4", scale_format="e5m3"), '"e5m3"'),
    (INT8, ct_config() | {"transform_config": ROTATION}, '"transform_config"'),
]


@pytest.mark.parametrize(("arrays", "config", "cause"), REFUSALS, ids=[row[2] for row in REFUSALS])
def test_a_refusal_names_its_cause(folder, arrays, config, cause):
    place = write_model(folder, arrays, config)
    for name in ("", f".{next(iter(arrays))}"):
        message = folder.convert_error(FLOATS, place + name)
        assert cause in message and "the type that fits" not in message


@pytest.mark.parametrize("name", ["W_q", "weight_scale"])
def test_an_array_of_codes_is_not_taken_for_numbers(folder, name):
    codes, scales, _ = mx(4, 2, 64)
    arrays = {"weight": stream(codes, 4, np.uint8), "weight_scale": scales}
    place = write_model(folder, {"W_q": BYTES, "scale": steps(2)} if name == "W_q" else arrays)
    assert f"'l.{name}'" in folder.convert_error(FLOATS, f"{place}.{name}")


def test_help_never_drops_the_scale(folder):
    place = write_model(folder, {"weight": INT8["weight"]})
    message = folder.convert_error("RowInt8<N, K>", place)
    assert "no scales" in message and "the type that fits" not in message
