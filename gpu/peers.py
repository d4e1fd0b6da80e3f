"""What the packed kernels are timed beside: cuBLAS through PyTorch, and the benchmark's Triton.

Each function takes the extents, makes random operands, and returns the work to time. The results
are not compared. Triton is imported late, so that cuBLAS can be timed without it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from cuda_driver import Gpu

Work = Callable[[], object]


def normal(dtype: Any, *shape: int) -> Any:
    return torch.randn(shape, device="cuda").to(dtype)


def integers(dtype: Any, *shape: int) -> Any:
    return torch.randint(0, 256, shape, device="cuda", dtype=torch.uint8).view(dtype)


def cublas_linear(dtype: Any, M: int, N: int, K: int) -> Work:
    x, w, y = normal(dtype, M, K), normal(dtype, N, K), normal(dtype, M, N)
    return partial(torch.mm, x, w.T, out=y)


def cublas_batched(B: int, M: int, N: int, K: int) -> Work:
    a, b, c = (normal(torch.bfloat16, B, *shape) for shape in [(M, K), (K, N), (M, N)])
    return partial(torch.bmm, a, b, out=c)


def cublas_fp8(M: int, N: int, K: int) -> Work:
    x, w = normal(torch.float8_e4m3fn, M, K), normal(torch.float8_e4m3fn, N, K)
    one = torch.ones((), device="cuda")
    return partial(torch._scaled_mm, x, w.T, scale_a=one, scale_b=one, out_dtype=torch.bfloat16)


def cublas_int8(M: int, N: int, K: int) -> Work:
    return partial(torch._int_mm, integers(torch.int8, M, K), integers(torch.int8, N, K).T)


def mapped(tensor: Any, *box: int) -> Any:
    from triton.tools.tensor_descriptor import TensorDescriptor

    return TensorDescriptor.from_tensor(tensor, list(box))


def triton_work(name: str, grid: tuple[int, ...], *arguments: Any, **constants: Any) -> Work:
    import triton_kernels

    return partial(getattr(triton_kernels, name)[grid], *arguments, **constants)


def tiles(length: int, tile: int) -> int:
    return -(-length // tile)


# fmt: off
def triton_gemm(M: int, N: int, K: int) -> Work:
    a, b, c = (normal(torch.float16, *shape) for shape in [(M, K), (N, K), (M, N)])
    return triton_work("gemm_tma", (tiles(M, 128) * tiles(N, 256),),
                       mapped(a, 128, 64), mapped(b, 256, 64), mapped(c, 128, 256), M, N, K,
                       BM=128, BN=256, BK=64, SPECIALIZE=False, num_warps=8, num_stages=3)


def triton_fp8_block(M: int, N: int, K: int) -> Work:
    a, b = normal(torch.float8_e4m3fn, M, K), normal(torch.float8_e4m3fn, N, K)
    a_scale = normal(torch.float32, K // 128, M)
    b_scale = normal(torch.float32, tiles(N, 128), K // 128)
    return triton_work("gemm_fp8_block_tma", (tiles(M, 128) * tiles(N, 128),),
                       mapped(a, 128, 128), mapped(b, 128, 128), a_scale, b_scale,
                       mapped(normal(torch.bfloat16, M, N), 128, 128), M, N, K,
                       BM=128, BN=128, STAGES=3, num_warps=8, num_stages=3)


def triton_w4a16(M: int, N: int, K: int) -> Work:
    a, scale, c = (normal(torch.float16, *shape) for shape in [(M, K), (K // 128, N), (M, N)])
    return triton_work("gemm_w4a16", (tiles(N, 64), tiles(M, 16)),
                       a, integers(torch.uint8, N, K // 2), scale, c, M, N, K,
                       BM=16, BN=64, num_warps=4, num_stages=4)


def triton_attention(H: int, S: int) -> Work:
    q, k, v, out = (mapped(normal(torch.float16, H * S, 128), n, 128) for n in (128, 64, 64, 128))
    return triton_work("attention_tma", (S // 128, H), q, k, v, out, S, 128**-0.5,
                       BM=128, BN=64, D=128, num_warps=8, num_stages=3)


def triton_causal_attention(H: int, S: int) -> Work:
    q, k, v, out = (normal(torch.float16, H, S, 64) for _ in range(4))
    return triton_work("attention", (S // 128, H), q, k, v, out, S, 64**-0.5,
                       BM=128, BN=64, D=64, CAUSAL=True, num_warps=4, num_stages=2)


def triton_softmax(M: int, N: int) -> Work:
    x, out = normal(torch.float16, M, N), normal(torch.float16, M, N)
    return triton_work("softmax", (M,), x, out, N, BN=4096, num_warps=4)


def triton_rmsnorm_fp8(M: int, N: int) -> Work:
    x, gain = normal(torch.bfloat16, M, N), normal(torch.bfloat16, N)
    out, scale = normal(torch.float8_e4m3fn, M, N), normal(torch.float32, M, N // 128)
    return triton_work("rmsnorm_fp8", (M,), x, gain, out, scale, N, 1e-6, BN=4096, num_warps=4)
# fmt: on


# The note says what the peer computes, where that may differ from the kernel beside it.
PEERS: dict[str, tuple[Callable[..., Work], str | None]] = {
    "cublas_f16": (partial(cublas_linear, torch.float16), "f16 weights"),
    "cublas_bf16": (partial(cublas_linear, torch.bfloat16), "bf16 weights"),
    "cublas_batched": (cublas_batched, None),
    "cublas_fp8": (cublas_fp8, "no block scales"),
    "cublas_int8": (cublas_int8, "unscaled i32 output"),
    "triton_gemm": (triton_gemm, None),
    "triton_fp8_block": (triton_fp8_block, None),
    "triton_w4a16": (triton_w4a16, None),
    "triton_attention": (triton_attention, None),
    "triton_causal_attention": (triton_causal_attention, None),
    "triton_softmax": (triton_softmax, None),
    "triton_rmsnorm_fp8": (triton_rmsnorm_fp8, None),
}


def measure(gpu: Gpu, peer: str, extents: dict[str, int]) -> dict[str, Any]:
    if not torch.cuda.is_available():
        return {"unavailable": "PyTorch finds no GPU"}
    prepare, note = PEERS[peer]
    try:
        seconds = gpu.median_seconds(prepare(**extents))
    except ImportError as error:
        return {"unavailable": str(error)}
    except Exception as error:  # one peer's trouble must not cost the others' times
        return {"error": f"{type(error).__name__}: {error}"[:300]}
    return {"seconds": seconds, "note": note} if note else {"seconds": seconds}
