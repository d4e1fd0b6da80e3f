"""Whole models in Transformers, on the simulator."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from driver import ROOT, Folder

import tensorc
from tensorc import _compiler
from tensorc._program import PROGRAMS

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
load_file = pytest.importorskip("safetensors.torch").load_file
from_pretrained = pytest.importorskip("tensorc.transformers").from_pretrained

MODELS = ROOT.parent / "shared/models"
NAMES = ["bnb_nf4", "ct_nvfp4", "ct_int4_moe", "gguf_q4_k_m", "mlx_4bit", "gptq_act_order"]
needs_models = pytest.mark.skipif(not MODELS.is_dir(), reason="no shared data")
IDS = torch.tensor([[5, 1, 9, 30]])


def median_error(found, wanted):
    """A near tie in a router may fall either way, so the median token is judged."""
    wanted = wanted.float().reshape(found.shape)
    return float(((found.detach() - wanted).norm(dim=-1) / wanted.norm(dim=-1)).median())


def assert_matches(model, name):
    expected = load_file(MODELS / f"{name}.expected.safetensors")
    assert median_error(model(expected["ids"]).logits, expected["logits"]) < 0.03


@needs_models
@pytest.mark.parametrize("name", NAMES)
def test_logits(name):
    model = from_pretrained(MODELS / name)
    assert_matches(model, name)
    layers = [plane.nbytes for key, plane in model.state_dict().items() if ".layers." in key]
    assert sum(layers) < sum(file.stat().st_size for file in (MODELS / name).iterdir()) * 1.1


@pytest.fixture
def tied(tmp_path):
    """A Llama whose head is its table, converted with that packed too; and its bf16 twin."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "vocab_size": 32}
    config = transformers.LlamaConfig(**sizes, num_attention_heads=2, tie_word_embeddings=True)
    plain = transformers.LlamaForCausalLM(config).bfloat16()
    plain.save_pretrained(tmp_path / "plain")
    words = ["--type", "RowInt8", "--layers", "*_proj.weight,*embed*"]
    Folder(tmp_path).tensorc("convert", "plain", "-o", "packed", *words)
    return tmp_path / "packed", plain


@torch.no_grad()
def test_generating_compiling_and_attention(tied):
    folder, plain = tied
    model = from_pretrained(folder, attn_implementation="tensorc", dtype=torch.bfloat16)
    assert model.lm_head.weight is model.model.embed_tokens.weight
    logits = model(IDS).logits
    assert median_error(logits, plain(IDS).logits) < 0.03
    tokens = model.generate(IDS, max_new_tokens=2, min_new_tokens=2, do_sample=False)
    assert tokens.shape == (1, 6) and tokens[0, 4] == logits[0, -1].argmax()
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(IDS, use_cache=False).logits, logits)
    scales = model.lm_head.weight.scales
    assert model.to(torch.bfloat16).lm_head.weight.scales.dtype == scales.dtype == torch.float32


def test_a_second_process_compiles_nothing(tied, monkeypatch):
    commands, run = [], _compiler._run
    monkeypatch.setattr(_compiler, "_run", lambda *words: commands.append(words) or run(*words))
    for wanted in (3, 0):  # the layers' one shape, the head and the table
        commands.clear()
        for program in PROGRAMS.values():
            program._builds.clear()
        for device in tensorc._driver._simulators.values():
            device.loaded.clear()
        from_pretrained(tied[0])(IDS)
        assert sum("--emit=ptx" in command for command in commands) == wanted
    assert not commands


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "t5"}, "'t5' is not a causal language model"),
        ({"num_hidden_layers": 2}, "lacks 'model.layers.1"),
        ({"intermediate_size": 96}, r"gate_proj.weight' is \[64, 64\], and should be \[96, 64\]"),
    ],
)
def test_refusals(tied, change, message):
    config = tied[0] / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(tensorc.CheckpointError, match=message):
        from_pretrained(tied[0])


@needs_models
def test_another_architecture_of_gguf(tmp_path):
    file = shutil.copyfile(MODELS / "gguf_q4_k_m/model.gguf", tmp_path / "m.gguf")
    file.write_bytes(file.read_bytes().replace(b"llama", b"mamba", 1))
    with pytest.raises(tensorc.CheckpointError, match="architecture 'mamba'"):
        from_pretrained(file)


@needs_models
def test_two_ranks(tmp_path):
    """Columns of whole blocks, columns in another order, experts, and a head that both share."""
    command = [sys.executable, "-B", __file__, f"file://{tmp_path}/meeting"]
    ranks = [subprocess.Popen(command, env=os.environ | {"RANK": rank}) for rank in "01"]
    assert [rank.wait(300) for rank in ranks] == [0, 0]


def run_rank():
    torch.distributed.init_process_group(
        "gloo", sys.argv[1], rank=int(os.environ["RANK"]), world_size=2
    )
    for name in ("ct_int4_moe", "gptq_act_order"):
        model = from_pretrained(MODELS / name, tp_plan="auto", tp_size=2)
        assert model.model.layers[0].self_attn.o_proj.weight.shape.numel() == 256 * 256 // 2
        assert_matches(model, name)
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    run_rank()
