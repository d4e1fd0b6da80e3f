"""Finding a model's shards and configs from any one of its files."""

import json

import numpy as np
import pytest
from driver import write_safetensors
from layers import (
    FLOATS,
    GPTQ_TYPES,
    INT8,
    Groups,
    assert_means,
    gptq_config,
    nvfp4,
    steps,
    write_model,
)


def write_shards(folder, arrays, has_index=True):
    """An array in each, and their paths."""
    (folder / "m").mkdir()
    files = {
        f"l.{name}": f"model-{number:05}-of-{len(arrays):05}.safetensors"
        for number, name in enumerate(arrays, 1)
    }
    for (name, file), array in zip(files.items(), arrays.values(), strict=True):
        write_safetensors(folder / "m" / file, {name: array})
    if has_index:
        (folder / "m/model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    return [f"m/{file}" for file in files.values()]


@pytest.mark.parametrize("has_index", [False, True])
def test_any_shard_brings_the_others(folder, has_index):
    arrays, meaning = nvfp4(2, 32)
    shards = write_shards(folder, arrays, has_index)
    for place in (shards[0], shards[2], f"{shards[0]}:l", f"{shards[1]}:l.weight"):
        assert_means(folder, place, meaning, "NVFP4<N, K>")
    (folder / shards[2]).unlink()
    cause = "model-00003" if has_index else "lacks 'l.weight_scale_2'"
    assert cause in folder.convert_error("NVFP4<N, K>", f"{shards[0]}:l")


@pytest.mark.parametrize("last", ["weight_scale", "weight_zero_point", "pre_quant_scale"])
def test_a_missing_shard_is_not_taken_to_hold_nothing(folder, last):
    shards = write_shards(folder, INT8 | {last: np.int8([1, 2])}, has_index=False)
    (folder / shards[-1]).unlink()
    if last == "pre_quant_scale":
        config = {"quantization": {"quant_algo": "W8A8_SQ_PER_CHANNEL"}}
        (folder / "m/hf_quant_config.json").write_text(json.dumps(config))
    assert "safetensors', which is missing" in folder.convert_error(FLOATS, f"{shards[0]}:l")


def test_the_config_is_found_however_the_file_is_named(folder):
    weight = Groups()
    write_model(folder, weight.gptq(2))
    # As in a download cache, the file links to a blob. A user's link leads to the file.
    (folder / "m/model.safetensors").rename(folder / "blob")
    (folder / "m/4bit.safetensors").symlink_to("../blob")
    (folder / "link.safetensors").symlink_to("m/4bit.safetensors")
    (folder / "config.json").write_text('{"about": "something else"}')
    config = gptq_config(checkpoint_format="gptq_v2")
    nested = {"text_config": {"quantization_config": config}, "limit": [0, -np.inf, np.nan, 2**70]}
    for name, document in (("quantize_config.json", config), ("config.json", nested)):
        (folder / "m" / name).write_text(
            json.dumps(document, indent=2), "utf-8-sig", newline="\r\n"
        )
        for place in ("m", "m/", "m/4bit.safetensors", "link.safetensors"):
            np.testing.assert_array_equal(folder.convert(GPTQ_TYPES[1], place), weight.meaning())
        (folder / "m" / name).unlink()


def test_configs_that_are_broken_or_disagree_stop_only_quantized_layers(folder):
    arrays = Groups().gptq() | {"bias": steps(2, 2)}
    place = write_model(folder, arrays, gptq_config(checkpoint_format="gptq"))
    for text, cause in (
        ('{"checkpoint_format": "gptq_v2"}', "disagree"),
        ('{"bits": 4,', "line 1"),
    ):
        (folder / "m/quantize_config.json").write_text(text)
        message = folder.convert_error(FLOATS, place)
        assert cause in message and "m/quantize_config.json" in message
        assert (folder.convert(FLOATS, f"{place}.bias") == steps(2, 2)).all()
