"""The peers that PyTorch and CUTLASS bring, and the limits. Each gets the problem's own data, in
the nearest format that it has. One that raises an error before it runs is unavailable.
"""

import ctypes
from ctypes import POINTER, byref, c_int, c_size_t, c_void_p
from functools import partial
from typing import Any

import standard
import torch
from contenders import Call, Contender
from devices import Device
from operands import Tensor
from problems import Problem, Results, layer, rms_norm, unpaged
from rows import ROOT
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from workloads import Workload

BACKENDS = {
    "flash": SDPBackend.FLASH_ATTENTION,
    "cuDNN": SDPBackend.CUDNN_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
    "math": SDPBackend.MATH,
}
CUTLASS_GEMMS = {"sm_90a": ["cooperative", "pingpong", "stream_k"], "sm_100a": ["two_block"]}


def copy(by_kernel: bool, p: Problem, _: Device) -> Call:
    """It reads and writes as many bytes as the problem's tensors have."""
    source = torch.randn(p.bytes // 32 * 4, device=p.device)
    tensors = [source, torch.empty_like(source)]
    return Call(lambda a, b: torch.neg(a, out=b) if by_kernel else b.copy_(a), tensors)


def cublas(p: Problem, _: Device) -> Call:
    x, w = p.factors
    dtype = torch.float16 if p.values(x).dtype == torch.float16 else torch.bfloat16
    return Call(functional.linear, [p[n].to(dtype) for n in (x, w, "bias") if n in p.operands])


def scaled_mm(p: Problem, scales: list[Tensor], **options: bool) -> Call:
    def multiply(x: Tensor, w: Tensor, x_scale: Tensor, w_scale: Tensor) -> Tensor:
        x, w = x.view(torch.float8_e4m3fn), w.view(torch.float8_e4m3fn)
        return torch._scaled_mm(x, w.T, x_scale, w_scale, out_dtype=torch.bfloat16, **options)

    return Call(multiply, [*map(p.values, p.factors), *scales])


def block_scaled_mm(p: Problem, _: Device) -> Call:
    """Its scales are [M, K / 128] and [K / 128, N / 128], and both have their columns dense."""
    x_scale, w_scale = (p.operands[name].entries("scales") for name in p.factors)
    return scaled_mm(p, [x_scale.T.contiguous().T, w_scale.contiguous().T])


def unscaled_mm(p: Problem, _: Device) -> Call:
    return scaled_mm(p, 2 * [torch.ones((), device=p.device)], use_fast_accum=True)


def symmetric_int4(p: Problem) -> tuple[Tensor, Tensor, Results]:
    """The codes [N, K], the scales [K / 128, N], and the product with zeros of 8 and no bias."""
    x, w = p[p.factors[0]], p.operands[p.factors[1]]
    expected = x @ ((w.spread("values") - 8) * w.spread("scales")).T
    return w.entries("values"), w.entries("scales").T.contiguous(), {p.outputs[0]: expected}


def pytorch_int4(p: Problem, _: Device) -> Call:
    """It takes bf16, and a byte's first code in its high half."""
    codes, scales, expected = symmetric_int4(p)
    packed = torch._convert_weight_to_int4pack(codes[:, ::2] << 4 | codes[:, 1::2], 8)
    scales_and_zeros = torch.stack([scales, torch.zeros_like(scales)], -1).bfloat16()
    tensors = [p[p.factors[0]].bfloat16(), packed, scales_and_zeros]
    return Call(lambda x, w, s: torch._weight_int4pack_mm(x, w, 128, s), tensors, None, expected)


def sdpa(backend: str, q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
    with sdpa_kernel(BACKENDS[backend]):
        return functional.scaled_dot_product_attention(q, k, v, **options)


def heads_first(attention: Any, *tensors: Tensor) -> Tensor:
    """Causal attention of [S, heads, D], by one that takes [batch, heads, S, D]."""
    q, k, v = (tensor[None].transpose(1, 2) for tensor in tensors)
    return attention(q, k, v, is_causal=True, enable_gqa=True)[0].transpose(0, 1)


def sdpa_prefill(backend: str, p: Problem, _: Device) -> Call:
    q, k, v = map(p.values, "qkv")
    if backend == "efficient":  # which cannot share a head
        k, v = (each.repeat_interleave(q.shape[1] // k.shape[1], 1) for each in (k, v))
    return Call(partial(heads_first, partial(sdpa, backend)), [q, k, v])


def sdpa_decode(backend: str, p: Problem, _: Device) -> Call:
    """Over a cache in f16 that has no pages. The heads of a group are its rows of queries."""
    caches = (torch.stack(unpaged(p, name, "length")).half() for name in ("keys", "values"))
    tensors = [p.values("q"), *[cache.transpose(1, 2).contiguous() for cache in caches]]
    return Call(partial(sdpa, backend), tensors)


def sdpa_latent(backend: str, p: Problem, _: Device) -> Call:
    width, scale = p.values("o").shape[-1], p.workload.scalars["scale"]
    tensors = [p.values("q")[:, None], torch.stack(unpaged(p, "kv", "len")).bfloat16()[:, None]]
    return Call(lambda q, kv: sdpa(backend, q, kv, kv[..., :width], scale=scale), tensors)


def grouped_mm(p: Problem, _: Device) -> Call:
    """Its rows are gathered beforehand, and it adds no bias."""
    rows, start = p.values("x")[p.values("token")], p.indices["start"].tolist()
    parts = [rows[start[e] : start[e + 1]].float() @ w.T for e, w in enumerate(p["w"])]
    tensors = [rows, p["w"].bfloat16(), p.values("start")[1:]]

    def multiply(x: Tensor, w: Tensor, ends: Tensor) -> Tensor:
        return torch._grouped_mm(x, w.transpose(1, 2), offs=ends)

    return Call(multiply, tensors, None, {"y": torch.cat(parts)})


def pytorch_norm(p: Problem, _: Device) -> Call:
    return Call(partial(rms_norm, p), [p.values("x"), p.values("gain")])


def pytorch_layer(p: Problem, _: Device) -> Call:
    names = [name for name in p.operands if name == "residual" or name not in p.outputs]
    attention = partial(heads_first, functional.scaled_dot_product_attention)

    def run(*tensors: Tensor) -> Results:
        return layer(p, dict(zip(names, tensors, strict=True)), attention, {})

    return Call(run, [p[name].bfloat16() for name in names], dict)


def pytorch_plain(p: Problem, _: Device) -> Call:
    """What judges a standard kernel, with quantized tensors held in 16 bits."""
    names = [name for name in p.operands if name not in p.outputs or name in p.in_place]
    tensors = [p[n].bfloat16() if len(p.operands[n].planes) > 1 else p.values(n) for n in names]
    plain = standard.PLAIN[p.workload.kernel]
    lists = {n: v.tolist() for n, v in p.indices.items() if n in standard.ON_HOST}

    def run(*tensors: Tensor) -> Results:
        return plain(**dict(zip(names, tensors, strict=True)) | lists, **p.workload.scalars)

    return Call(run, tensors, dict)


def cutlass(kernel: str, p: Problem, device: Device) -> Call:
    """gpu/cutlass/build.py describes the layouts. Like ours, each launch is a dependent one."""
    gemm = ctypes.CDLL(str(ROOT / "lib" / f"cutlass_{kernel}.so")).cutlass_gemm
    gemm.argtypes = 5 * [c_void_p] + 3 * [c_int] + [c_void_p, POINTER(c_size_t), c_void_p, c_int]
    x, w = map(p.values, p.factors)
    extents, needed = [p.extents[name] for name in "MNK"], c_size_t()
    scales, expected = x.new_empty(0), None
    if kernel == "int4":
        codes, scales, expected = symmetric_int4(p)
        w = (codes[:, ::2] | codes[:, 1::2] << 4) ^ 0x88

    def launch(x: Tensor, w: Tensor, scales: Tensor, y: Tensor, workspace: Tensor) -> Tensor:
        tensors = [x, w, scales, y, workspace]
        a, b, b_scales, d, room = (t.data_ptr() if t.numel() else None for t in tensors)
        with device.stream_reaching(tensors) as stream:
            result = gemm(a, b, None, b_scales, d, *extents, room, byref(needed), stream, 1)
        if result:
            raise RuntimeError(f"cutlass_gemm failed with {result}")
        return y

    launch(x, w, scales, x.new_empty(0), x.new_empty(0))  # loads it, and sizes the workspace
    y, workspace = x.new_full(extents[:2], torch.nan), x.new_zeros(needed.value, dtype=torch.uint8)
    return Call(launch, [x, w, scales, y, workspace], None, expected)


def has_int4(workload: Workload) -> bool:
    return workload.name.startswith("int4")


def each_backend(prepare: Any, note: str = "") -> list[Contender]:
    return [Contender("SDPA", name + note, partial(prepare, name)) for name in BACKENDS]


DEQUANTIZED = Contender("cuBLAS", "16-bit operands", cublas)
PEERS = {
    "gemm": [Contender("cuBLAS", "", cublas)],
    "block_fp8": [
        Contender("_scaled_mm", "block scales", block_scaled_mm),
        Contender("_scaled_mm", "no block scales", unscaled_mm, is_limit=True),
        DEQUANTIZED,
    ],
    "few_rows": [DEQUANTIZED],
    "many_rows": [DEQUANTIZED],
    "prefill": each_backend(sdpa_prefill),
    "decode": each_backend(sdpa_decode, ", f16 cache"),
    "mla": each_backend(sdpa_latent),
    "experts": [Contender("_grouped_mm", "16-bit operands", grouped_mm)],
    "norm": [Contender("PyTorch", "bf16 result", pytorch_norm)],
    "chain": [Contender("PyTorch", "all in bf16, unfused", pytorch_layer)],
    "standard": [Contender("PyTorch", "unfused", pytorch_plain)],
}
COPIES = [
    Contender("copy", "by the driver", partial(copy, False), is_limit=True),
    Contender("copy", "by a kernel", partial(copy, True), is_limit=True),
]


def library_peers(workload: Workload, target: str) -> list[Contender]:
    peers = list(PEERS[workload.family])
    kernels = CUTLASS_GEMMS.get(target, []) if workload.family == "gemm" else []
    if has_int4(workload):
        peers.append(Contender("PyTorch", "int4", pytorch_int4))
        kernels = ["int4"] if target == "sm_90a" else []
    return peers + [Contender("CUTLASS", name, partial(cutlass, name)) for name in kernels] + COPIES
