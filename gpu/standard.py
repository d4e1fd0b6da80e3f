"""Each standard kernel in plain PyTorch, with its own parameters. In f32 these judge it, and in the
kernel's formats they are its peers. None waits for the GPU, so that a graph can hold them.
"""

import itertools
from collections.abc import Callable
from typing import Any

import torch
from operands import Tensor
from torch.nn import functional

Results = dict[str, Tensor]
IN_PLACE = {"rope": {"x"}, "rope_and_cache": {"q"}}
ON_HOST = {"qo_indptr", "kv_indptr", "start"}  # they come as lists


def gated(x: Tensor, gate: Tensor, up: Tensor) -> Tensor:
    return functional.silu(x @ gate.mT) * (x @ up.mT)


def topk_softmax(logits: Tensor) -> Results:
    best, ids = logits.topk(8)
    return {"topk_weights": best.softmax(1), "topk_ids": ids.float()}


def experts(
    x: Tensor, gate: Tensor, up: Tensor, down: Tensor, topk_weights: Tensor, topk_ids: Tensor
) -> Results:
    """The rows of each expert, padded to the most that any has, where picks are spread evenly."""
    count, most = len(gate), -(-topk_ids.numel() // len(gate))
    ids, order = topk_ids.flatten().long().sort()
    row = torch.arange(len(ids), device=x.device) - torch.searchsorted(ids, ids)
    rows = x.new_zeros(count, most, x.shape[1]).index_put((ids, row), x[order // topk_ids.shape[1]])
    outputs = (gated(rows, gate, up) @ down.mT)[ids, row][order.argsort()]
    return {"y": (outputs.unflatten(0, topk_ids.shape) * topk_weights[..., None]).sum(1)}


def attention(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
    """Of [batch, tokens, heads, D]."""
    operands = [each.transpose(1, 2) for each in (q, k, v)]
    o = functional.scaled_dot_product_attention(*operands, enable_gqa=True, **options)
    return o.transpose(1, 2)


def prefill(q: Tensor, k: Tensor, v: Tensor, qo_indptr: Any, sm_scale: float, **_: Any) -> Results:
    spans = [(None, slice(*pair)) for pair in itertools.pairwise(qo_indptr)]
    parts = [attention(q[s], k[s], v[s], is_causal=True, scale=sm_scale)[0] for s in spans]
    return {"o": torch.cat(parts)}


def decode(
    q: Tensor, key_cache: Tensor, value_cache: Tensor, block_table: Tensor, **more: Any
) -> Results:
    """Every sequence fills its pages. The heads of a group are its rows of queries."""
    k, v = (cache[block_table].flatten(1, 2) for cache in (key_cache, value_cache))
    rows = q.unflatten(1, (k.shape[2], -1)).transpose(1, 2)
    return {"o": attention(rows, k, v, scale=more["sm_scale"]).transpose(1, 2).flatten(1, 2)}


def mla(q: Tensor, kv_cache: Tensor, **more: Any) -> Results:
    return decode(q, kv_cache[:, :, None], kv_cache[:, :, None, :512], **more)


def rope(x: Tensor, positions: Tensor, cos_sin_cache: Tensor) -> Results:
    (cos, sin), (low, high) = cos_sin_cache[positions, None].chunk(2, -1), x.chunk(2, -1)
    return {"x": torch.cat([low * cos - high * sin, high * cos + low * sin], -1).to(x.dtype)}


def rope_and_cache(q: Tensor, k: Tensor, v: Tensor, slot_mapping: Tensor, **table: Any) -> Results:
    """Every slot is written."""
    keys, values = (
        torch.empty_like(rows).index_copy_(0, slot_mapping, rows).unflatten(0, (-1, 16))
        for rows in (rope(k, **table)["x"], v)
    )
    return {"q": rope(q, **table)["x"], "key_cache": keys, "value_cache": values}


def rms_norm(x: Tensor, weight: Tensor, eps: float, residual: Tensor) -> Results:
    stream = x + residual
    return {"residual": stream, "y": functional.rms_norm(stream, weight.shape, weight, eps)}


def layer_norm(x: Tensor, weight: Tensor, eps: float, bias: Tensor) -> Results:
    return {"y": functional.layer_norm(x, weight.shape, weight, bias, eps)}


def hadamard(x: Tensor) -> Results:
    matrix = x.new_ones(1, 1)
    for _ in range(7):
        matrix = torch.cat([torch.cat([matrix, matrix], 1), torch.cat([matrix, -matrix], 1)])
    return {"y": (x.reshape(-1, 128) @ matrix).reshape(x.shape) * 128**-0.5}


def likely(logits: Tensor, top_p: Tensor, slack: float = 0) -> tuple[Tensor, Tensor]:
    """The 50 likeliest tokens, and their probabilities, which are 0 past top-p."""
    best, ids = logits.topk(50)
    p = best.softmax(1)
    return ids, p * (p.cumsum(1) - p < top_p[:, None] + slack)


def sample(logits: Tensor, top_p: Tensor, **_: Any) -> Results:
    """Its draws are the same each time, as the kernel's are."""
    ids, p = likely(logits, top_p)
    drawn = (p.cumsum(1) < p.sum(1, keepdim=True) / 2).sum(1, keepdim=True)
    return {"token": ids.gather(1, drawn)[:, 0].float()}


def batched(start: Any, *tensors: Tensor) -> list[Tensor]:
    """All sequences have one length."""
    return [tensor.unflatten(0, (len(start) - 1, -1)) for tensor in tensors]


def causal_conv(x: Tensor, weight: Tensor, start: Any, bias: Tensor) -> Results:
    padded = functional.pad(batched(start, x)[0].mT, (weight.shape[1] - 1, 0))
    y = functional.conv1d(padded, weight[:, None], bias, groups=len(bias))
    return {"y": functional.silu(y).mT.flatten(0, 1)}


def mamba2(
    x: Tensor, dt: Tensor, a: Tensor, b: Tensor, c: Tensor, start: Any, d: Tensor
) -> Results:
    """As attention with a decaying mask."""
    b, c = (each.repeat_interleave(len(a) // b.shape[1], 1) for each in (b, c))
    step = functional.softplus(dt.float())
    x, step, b, c = (each.transpose(1, 2) for each in batched(start, x, step, b, c))
    sums = (step * a[:, None]).cumsum(2)
    weights = (sums[..., None] - sums[..., None, :]).clamp(max=0).exp().tril() * step[..., None, :]
    y = ((c @ b.mT) * weights).to(x.dtype) @ x + x * d[:, None, None]
    return {"y": y.transpose(1, 2).flatten(0, 1)}


def gated_delta_rule(
    q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor, start: Any, scale: float
) -> Results:
    """With each sequence as one chunk."""
    q, k = (each.repeat_interleave(v.shape[1] // q.shape[1], 1) for each in (q, k))
    q, k, v, g, beta = (each.transpose(1, 2).float() for each in batched(start, q, k, v, g, beta))
    sums, rate = g.cumsum(2), beta[..., None]
    left = (sums[..., None] - sums[..., None, :]).clamp(max=0).exp().tril()
    overlap = (k @ k.mT) * left * rate
    news = torch.linalg.solve_triangular(overlap, v * rate, upper=False, unitriangular=True)
    return {"o": (((q @ k.mT) * left) @ news * scale).transpose(1, 2).flatten(0, 1)}


PLAIN: dict[str, Callable[..., Results]] = {
    "linear": lambda x, w, bias, residual: {"y": functional.linear(x, w, bias).relu() + residual},
    "reorder": lambda x, order: {"y": x[:, order]},
    "embedding": lambda ids, w: {"y": w[ids]},
    "gated_linear": lambda x, gate, up: {"y": gated(x, gate, up)},
    "gated_mlp": lambda x, gate, up, down: {"y": gated(x, gate, up) @ down.T},
    # A quantizer's peer only copies.
    **dict.fromkeys(["per_token", "per_block", "nvfp4"], lambda x: {"y": x.clone()}),
}
PLAIN |= {
    f.__name__: f for f in (topk_softmax, experts, prefill, decode, mla, rope, rope_and_cache)
}
PLAIN |= {f.__name__: f for f in (rms_norm, layer_norm, hadamard, sample, causal_conv, mamba2)}
PLAIN["gated_delta_rule"] = gated_delta_rule


def expected(kernel: str, arguments: dict[str, Any], found: Results) -> Results:
    """A sampler may give any token that its filters leave."""
    results = PLAIN[kernel](**{n: v.tolist() if n in ON_HOST else v for n, v in arguments.items()})
    if kernel == "sample":
        ids, p = likely(arguments["logits"], arguments["top_p"], slack=1e-4)
        is_left = ((ids == found["token"][:, None]) & (p > 0)).any(1)
        results["token"] = torch.where(is_left, found["token"], results["token"])
    return results
