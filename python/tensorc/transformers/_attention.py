"""`attn_implementation="tensorc"`: a prompt without padding runs on the standard prefill kernel."""

from functools import cache
from typing import Any

import torch
import transformers
from torch import Tensor
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from .._errors import ArgumentError
from .._kernel import Kernel, load
from ._modules import FORMATS

_kernels: list[Kernel] = []


@cache
def _loaded(format: str, heads: int, kv_heads: int, depth: int) -> int:
    defines: dict[str, Any] = {"E": format, "HEADS": heads, "KV_HEADS": kv_heads, "D": depth}
    defines |= dict.fromkeys(["window_left", "soft_cap", "sinks"], "none")
    _kernels.append(load("std.attention", "prefill", defines=defines))
    return len(_kernels) - 1


@torch.compiler.assume_constant_result
def _index(format: str, heads: int, kv_heads: int, depth: int) -> int:
    return _loaded(format, heads, kv_heads, depth)


def attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any
) -> tuple[Tensor, None]:
    """Of [batch, heads, tokens, D]. PyTorch's serves a mask, and a step of one token."""
    if any(options.get(name) is not None for name in ("softcap", "s_aux")):
        raise ArgumentError("a soft cap or sinks need attn_implementation='eager'")
    batch, heads, length, depth = query.shape
    is_causal = options.get("is_causal") in (None, True) and getattr(module, "is_causal", True)
    is_plain = attention_mask is None and is_causal and not options.get("dropout")
    if not is_plain or length == 1 or value.shape[-1] != depth:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    prefill = _kernels[_index(FORMATS[query.dtype], heads, key.shape[1], depth)]
    q, k, v = (each[:, :, :length].transpose(1, 2).flatten(0, 1) for each in (query, key, value))
    starts = torch.arange(batch + 1, dtype=torch.int32, device=query.device) * length
    scale = options.get("scaling") or depth**-0.5
    return prefill(q, k, v, starts, starts, scale).view(batch, length, heads, depth), None


def register() -> None:
    transformers.AttentionInterface.register("tensorc", attention)
    transformers.AttentionMaskInterface.register("tensorc", sdpa_mask)
