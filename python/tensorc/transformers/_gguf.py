"""A GGUF model under Transformers' names, with a config from its metadata."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
import transformers

from .._checkpoint import Checkpoint, Layer
from .._errors import CheckpointError

MODEL_TYPES = {"llama": "llama", "qwen2": "qwen2", "qwen3": "qwen3", "qwen3moe": "qwen3_moe"}
FIELDS = {
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "block_count": "num_hidden_layers",
    "feed_forward_length": "intermediate_size",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
    "attention.key_length": "head_dim",
    "attention.layer_norm_rms_epsilon": "rms_norm_eps",
    "expert_count": "num_experts",
    "expert_used_count": "num_experts_per_tok",
    "expert_feed_forward_length": "moe_intermediate_size",
}
MODULES = {
    "token_embd": "model.embed_tokens",
    "output_norm": "model.norm",
    "output": "lm_head",
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "attn_q_norm": "self_attn.q_norm",
    "attn_k_norm": "self_attn.k_norm",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
    "ffn_gate_inp": "mlp.gate",
    "ffn_gate_exps": "mlp.experts.gate_proj",
    "ffn_up_exps": "mlp.experts.up_proj",
    "ffn_down_exps": "mlp.experts.down_proj",
}
ROPE_DIVISORS = "rope_freqs.weight"  # Llama 3 keeps its scaling of each frequency so


def _renamed(name: str) -> str:
    found = re.fullmatch(r"(?:blk\.(\d+)\.)?(\w+)\.(weight|bias)", name)
    if not found or found[2] not in MODULES:
        raise CheckpointError(f"the tensor '{name}' has no place in the model")
    layer, module, kind = found.groups()
    suffix = "" if module.endswith("_exps") else f".{kind}"
    return f"{f'model.layers.{layer}.' if layer else ''}{MODULES[module]}{suffix}"


def _config(checkpoint: Checkpoint, architecture: str) -> Any:
    own = {key.removeprefix(f"{architecture}."): v for key, v in checkpoint.metadata.items()}
    if own.get("rope.scaling.type", "none") != "none":
        raise CheckpointError(f"the rope scaling '{own['rope.scaling.type']}' is not served")
    fields = {field: own[key] for key, field in FIELDS.items() if key in own}
    fields["rope_parameters"] = {
        "rope_type": "default",
        "rope_theta": own.get("rope.freq_base", 1e4),
    }
    fields["vocab_size"] = checkpoint.read("token_embd.weight").shape[0]
    fields["tie_word_embeddings"] = "output.weight" not in checkpoint.names
    fields |= {f"{t}_token_id": own.get(f"tokenizer.ggml.{t}_token_id") for t in ("bos", "eos")}
    fields |= {"norm_topk_prob": True} if "num_experts" in fields else {}
    if architecture != "qwen2":
        fields["attention_bias"] = "blk.0.attn_q.bias" in checkpoint.names
    return transformers.AutoConfig.for_model(MODEL_TYPES[architecture], **fields)


def _halves_apart(layer: Layer, heads: int) -> Layer:
    """GGUF's Llama turns neighbouring rows together, and Transformers' the halves of a head."""
    order = torch.arange(layer.shape[0]).view(heads, -1, 2).mT.flatten()
    return replace(layer, planes={role: plane[order] for role, plane in layer.planes.items()})


def load(checkpoint: Checkpoint, assemble: Callable[..., Any], **kwargs: Any) -> Any:
    architecture = checkpoint.metadata.get("general.architecture")
    if architecture not in MODEL_TYPES:
        served = ", ".join(MODEL_TYPES)
        raise CheckpointError(f"GGUF's architecture '{architecture}' is not among {served}")
    config = _config(checkpoint, architecture)
    for name in [name for name in kwargs if name in config.to_dict() and name != "dtype"]:
        setattr(config, name, kwargs.pop(name))
    kwargs.setdefault("generation_config", transformers.GenerationConfig.from_model_config(config))
    stored = {_renamed(name): name for name in checkpoint.names if name != ROPE_DIVISORS}
    turned = {"q_proj": config.num_attention_heads, "k_proj": config.num_key_value_heads}

    def read(name: str, type: str | None) -> Layer:
        layer, module = checkpoint.read(stored[name], type, "cpu"), name.split(".")[-2]
        is_turned = architecture == "llama" and module in turned
        return _halves_apart(layer, turned[module]) if is_turned else layer

    loaded = assemble(config, list(stored), read, **kwargs)
    if ROPE_DIVISORS in checkpoint.names:
        rope = (loaded[0] if isinstance(loaded, tuple) else loaded).model.rotary_emb
        divisors = checkpoint.read(ROPE_DIVISORS, "f32", rope.inv_freq.device).argument
        rope.inv_freq = rope.original_inv_freq = rope.inv_freq / divisors
    return loaded
