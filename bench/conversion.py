"""Times repacking and quantizing a 4096 x 14336 layer, beside the plain ways in NumPy and PyTorch.

Each side starts from the same mapped file and ends with arrays in memory, which must be equal.
"""

import json
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch

import tensorc

N, K, GROUP = 4096, 14336, 128
SHIFTS = np.arange(0, 32, 4, dtype=np.uint32)
INTERLEAVED = [0, 2, 4, 6, 1, 3, 5, 7]


def repacked(codes: Any) -> Any:
    codes = codes.reshape(N, -1, 8)[:, :, INTERLEAVED].reshape(N, K)
    return codes[:, ::2] | codes[:, 1::2] << 4


def numpy_gptq(path: Path) -> Any:
    words = safetensors.numpy.load_file(path)["w.qweight"].view(np.uint32)
    codes = (words[:, None] >> SHIFTS[:, None] & 15).astype(np.uint8).reshape(K, N)
    return repacked(np.ascontiguousarray(codes.T))


def numpy_awq(path: Path) -> Any:
    words = safetensors.numpy.load_file(path)["w.qweight"].view(np.uint32)
    codes = (words[..., None] >> SHIFTS[np.argsort(INTERLEAVED)] & 15).astype(np.uint8)
    return repacked(np.ascontiguousarray(codes.reshape(K, N).T))


def blocks_of(path: Path, length: int) -> Any:
    return safetensors.torch.load_file(path)["w.weight"].float().view(N, -1, length)


def paired(codes: Any) -> Any:
    codes = codes.view(N, K)
    return (codes[:, ::2] | codes[:, 1::2] << 4).numpy()


def torch_int4(path: Path) -> Any:
    x = blocks_of(path, GROUP)
    scales = (x.abs().amax(2, keepdim=True) / 7).half().float()
    return paired((x / scales).round_().add_(8).clamp_(0, 15).to(torch.uint8))


def torch_nvfp4(path: Path) -> Any:
    x = blocks_of(path, 16)
    amax = x.abs().amax(2, keepdim=True)
    factor = amax.max() / (6 * 448)
    x /= (amax / (6 * factor)).to(torch.float8_e4m3fn).float() * factor
    # A tie goes to the even code.
    edges = torch.tensor([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5])
    edges[1::2] = edges[1::2].nextafter(torch.zeros(()))
    codes = torch.bucketize(x.abs(), edges, out_int32=True).to(torch.uint8)
    return paired(codes | x.signbit().to(torch.uint8) << 3)


def torch_fp8(path: Path) -> Any:
    x = blocks_of(path, K)
    x /= x.abs().amax(2, keepdim=True) / 448
    return x.to(torch.float8_e4m3fn).view(torch.uint8).view(N, K).numpy()


def write(folder: Path, method: str) -> Path:
    rng = np.random.default_rng(0)
    (folder := folder / method).mkdir()
    if method == "bf16":
        weight = torch.randn(N, K).bfloat16()
        safetensors.torch.save_file({"w.weight": weight}, folder / "model.safetensors")
        return folder / "model.safetensors"
    arrays = {
        "w.qweight": rng.integers(0, 2**32, (K // 8, N) if method == "gptq" else (K, N // 8), "u4"),
        "w.qzeros": rng.integers(0, 2**32, (K // GROUP, N // 8), "u4") & 0x77777777,
    }
    scales = {"w.scales": rng.random((K // GROUP, N)).astype(np.float16)}
    words = {name: array.view(np.int32) for name, array in arrays.items()}
    safetensors.numpy.save_file(words | scales, folder / "model.safetensors")
    config = {"quant_method": method, "bits": 4, "group_size": GROUP}
    (folder / "config.json").write_text(json.dumps({"quantization_config": config}))
    return folder / "model.safetensors"


def ours(path: Path, type: str | None) -> Any:
    with tensorc.Checkpoint(path) as checkpoint:
        return checkpoint.read("w.weight", type).planes["values"]


def compare(name: str, path: Path, type: str | None, plain: Callable[[Path], Any]) -> None:
    calls = [partial(ours, path, type), partial(plain, path)]
    if not np.array_equal(*[call() for call in calls]):
        raise SystemExit(f"{name}: the two give different codes")
    mine, theirs = (min(timeit.repeat(call, number=1, repeat=3)) for call in calls)
    print(f"{name:22} {mine * 1e3:6.0f} ms, against {theirs * 1e3:6.0f}: {theirs / mine:4.1f}x")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        gptq, awq, plain = (write(Path(scratch), method) for method in ("gptq", "awq", "bf16"))
        compare("repack GPTQ", gptq, None, numpy_gptq)
        compare("repack AWQ", awq, None, numpy_awq)
        compare("quantize to SymInt4", plain, "SymInt4", torch_int4)
        compare("quantize to NVFP4", plain, "NVFP4", torch_nvfp4)
        compare("quantize to RowFP8", plain, "RowFP8", torch_fp8)


if __name__ == "__main__":
    main()
