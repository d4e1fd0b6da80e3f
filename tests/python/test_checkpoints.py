"""Whole models, through `Checkpoint` and `tensorc convert`."""

import json
import re
import shutil

import numpy as np
import pytest
from driver import ROOT, Folder, numbers, read_safetensors

import tensorc

MODELS = ROOT.parent / "shared/models"
LAYER = "model.layers.1.self_attn.o_proj.weight"
NAMES = {name: LAYER for name in ("bnb_nf4", "ct_nvfp4", "ct_int4_moe", "mlx_4bit")}
NAMES |= {"gptq_act_order": LAYER, "gguf_q4_k_m": "blk.1.attn_output.weight"}
needs_models = pytest.mark.skipif(not MODELS.is_dir(), reason="no shared data")


def meaning_of(checkpoint, name):
    """As a kernel reads it."""
    layer = checkpoint.read(name)
    rows = tensorc.load("std.linear", "embedding", defines={"W": layer.type, "E": "f32"})
    found = rows(np.arange(layer.shape[0]), layer.argument)
    return found if layer.column_order is None else found[:, layer.column_order.argsort()]


@needs_models
@pytest.mark.parametrize("model", NAMES)
def test_a_layer_means_the_same_before_and_after_converting(tmp_path, model):
    wanted = numbers(read_safetensors(MODELS / f"{model}.expected.safetensors")[0]["w"])
    Folder(tmp_path).tensorc("convert", MODELS / model, "-o", "out")
    with (
        tensorc.Checkpoint(MODELS / model) as before,
        tensorc.Checkpoint(tmp_path / "out") as after,
    ):
        assert after.types() == before.types()
        for each in (before, after):
            np.testing.assert_allclose(meaning_of(each, NAMES[model]), wanted, rtol=2.0**-8)
    configs = [(folder / "config.json").exists() for folder in (MODELS / model, tmp_path / "out")]
    assert configs[0] == configs[1]


@needs_models
def test_sorted_columns_are_not_given_without_their_order(tmp_path):
    folder = Folder(tmp_path)
    folder.tensorc("convert", MODELS / "gptq_act_order", "-o", "out")
    (tmp_path / "k.tsr").write_text("kernel k<N, K>(w: Tensor<f32, [N, K]>) {}")
    message = folder.refuses("convert", "k.tsr", "--in", f"w=out:{LAYER}", "--out", "w=w.npy")
    assert f"also takes '{LAYER}.column_order'" in message


@needs_models
def test_gptq_without_its_config_is_not_guessed(tmp_path):
    (tmp_path / "m.safetensors").write_bytes(
        (MODELS / "gptq_act_order/model.safetensors").read_bytes()
    )
    with pytest.raises(tensorc.CheckpointError, match="no config says"):
        tensorc.Checkpoint(tmp_path / "m.safetensors").read(LAYER)


@needs_models
def test_a_config_may_quote_its_numbers(tmp_path):
    model = shutil.copytree(MODELS / "mlx_4bit", tmp_path / "m", copy_function=shutil.copyfile)
    config = model / "config.json"
    config.write_text(re.sub(r'("(?:bits|group_size)": )(\d+)', r'\1"\2"', config.read_text()))
    with tensorc.Checkpoint(MODELS / "mlx_4bit") as clean, tensorc.Checkpoint(model) as quoted:
        assert quoted.types() == clean.types()


@pytest.fixture
def plain(tmp_path):
    """A model of floats, with an array that would leave the next one unaligned."""
    rng, arrays, header, at = np.random.default_rng(0), {}, {}, 0
    for name, shape in {
        "a.bias": [3],
        "a.q_proj.weight": [8, 32],
        "b.up_proj.weight": [5, 64],
    }.items():
        arrays[name] = array = rng.standard_normal(shape).astype(np.float16)
        header[name] = {
            "dtype": "F16",
            "shape": shape,
            "data_offsets": [at, at := at + array.nbytes],
        }
    text = json.dumps(header).encode()
    data = b"".join(array.tobytes() for array in arrays.values())
    (tmp_path / "m.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)
    return arrays


def test_quantizing_a_model(tmp_path, plain):
    folder = Folder(tmp_path)
    folder.tensorc("convert", "m.safetensors", "-o", "out", "--type", "RowInt8", "--layers", "b.*")
    assert [
        line.split(None, 1)[0]
        for line in folder.tensorc("convert", "out", "--list").stdout.splitlines()
    ] == [*plain]
    with tensorc.Checkpoint(tmp_path / "out") as model:
        assert np.array_equal(model.read("a.bias").argument, plain["a.bias"])
        assert model.types()["a.q_proj.weight"] == "Tensor<f16, [R, C]>"
        assert model.types()["b.up_proj.weight"] == "Tensor<i8, [R, C], Scale<f32, block: [1, C]>>"
        found = model.read("b.up_proj.weight", "f32").argument
        np.testing.assert_allclose(found, plain["b.up_proj.weight"], atol=4 / 254)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-o out --type Q4_K", "'a.q_proj.weight': it does not fit"),
        ("-o out --type NVFP5", "'NVFP5' is not a type of 2 dimensions"),
        ("-o out --type NVFP4 --layers c.*", "no tensor takes --type"),
        ("-o out --layers b.*", "--type, which is missing"),
        ("-o .", "a new or empty folder"),
    ],
)
def test_a_refusal_leaves_nothing(tmp_path, plain, words, message):
    status = 2 if "--type" in message else 1
    assert message in Folder(tmp_path).refuses(
        "convert", "m.safetensors", *words.split(), status=status
    )
    assert [path.name for path in tmp_path.iterdir()] == ["m.safetensors"]


def test_errors(tmp_path, plain):
    with pytest.raises(tensorc.CheckpointError, match="cannot read .*absent.gguf"):
        tensorc.Checkpoint(tmp_path / "absent.gguf")
    with tensorc.Checkpoint(tmp_path / "m.safetensors") as model:
        with pytest.raises(tensorc.CheckpointError, match="no tensor or layer 'c'"):
            model.read("c")
        assert model.read("a.bias").shape == (3,)
    with pytest.raises(tensorc.CheckpointError, match="closed"):
        model.read("a.bias")
