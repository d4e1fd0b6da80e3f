"""Compiles Triton's kernels ahead of time, without a GPU.

Each build_* function gives a kernel its types, tile and target; cases.py picks among them.
"""

from dataclasses import dataclass
from typing import Any

import triton
import triton_kernels as kernels
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, CompiledKernel


@dataclass(frozen=True)
class Build:
    """`types` lists the run-time arguments that are not i32. Pointers and integers are declared
    divisible by 16, as Triton's JIT would on seeing such values, except those in `unaligned`."""

    arch: int
    kernel: triton.JITFunction
    types: dict[str, str]
    constants: dict[str, Any]
    warps: int
    stages: int
    unaligned: frozenset[str] = frozenset()

    def signature(self) -> dict[str, str]:
        return {
            name: "constexpr" if name in self.constants else self.types.get(name, "i32")
            for name in self.kernel.arg_names
        }

    def compile(self) -> CompiledKernel:
        signature = self.signature()
        attrs = {
            (index,): [["tt.divisibility", 16]]
            for index, (name, kind) in enumerate(signature.items())
            if (kind.startswith("*") or kind == "i32") and name not in self.unaligned
        }
        return triton.compile(
            ASTSource(self.kernel, signature, self.constants, attrs),
            target=GPUTarget("cuda", self.arch, 32),
            options={"num_warps": self.warps, "num_stages": self.stages},
        )


def tensor_map(dtype: str, *box: int) -> str:
    return f"tensordesc<{dtype}[{', '.join(map(str, box))}]>"


@dataclass(frozen=True)
class ScaledFormat:
    element: str
    storage: str
    per_byte: int
    scale: str
    group: int


SCALED_FORMATS = {
    "mxfp8": ScaledFormat("e4m3", "fp8e4nv", 1, "u8", 32),
    "mxfp4": ScaledFormat("e2m1", "u8", 2, "u8", 32),
    "nvfp4": ScaledFormat("e2m1", "u8", 2, "fp8e4nv", 16),
}

Tile = tuple[int, int, int]


def build_gemm(arch: int, tile: Tile, warps: int, stages: int) -> Build:
    bm, bn, bk = tile
    types = dict.fromkeys(("a", "b", "c"), "*fp16")
    return Build(arch, kernels.gemm, types, {"BM": bm, "BN": bn, "BK": bk}, warps, stages)


def build_gemm_tma(
    arch: int, tile: Tile, warps: int, stages: int, *, specialize: bool = False
) -> Build:
    bm, bn, bk = tile
    types = {
        "a": tensor_map("fp16", bm, bk),
        "b": tensor_map("fp16", bn, bk),
        "c": tensor_map("fp16", bm, bn),
    }
    constants = {"BM": bm, "BN": bn, "BK": bk, "SPECIALIZE": specialize}
    return Build(arch, kernels.gemm_tma, types, constants, warps, stages)


def build_fp8_block(arch: int, bm: int, bn: int, warps: int, stages: int) -> Build:
    types = {"a_scale": "*fp32", "b_scale": "*fp32"}
    constants = {"BM": bm, "BN": bn}
    if arch < 90:
        types |= {"a": "*fp8e4nv", "b": "*fp8e4nv", "c": "*bf16"}
        return Build(arch, kernels.gemm_fp8_block, types, constants, warps, stages)
    types |= {
        "a": tensor_map("fp8e4nv", bm, 128),
        "b": tensor_map("fp8e4nv", bn, 128),
        "c": tensor_map("bf16", bm, bn),
    }
    return Build(
        arch, kernels.gemm_fp8_block_tma, types, constants | {"STAGES": stages}, warps, stages
    )


def build_w4a16(arch: int, bm: int, bn: int, warps: int, stages: int) -> Build:
    types = {"a": "*fp16", "w": "*u8", "w_scale": "*fp16", "c": "*fp16"}
    return Build(
        arch, kernels.gemm_w4a16, types, {"BM": bm, "BN": bn}, warps, stages, frozenset({"M"})
    )


def build_bf16_mxfp4(arch: int, tile: Tile, warps: int, stages: int) -> Build:
    bm, bn, bk = tile
    types = {
        "a": tensor_map("bf16", bm, bk),
        "w": tensor_map("u8", bn, bk // 2),
        "w_scale": "*u8",
        "c": tensor_map("bf16", bm, bn),
    }
    return Build(
        arch, kernels.gemm_bf16_mxfp4, types, {"BM": bm, "BN": bn, "BK": bk}, warps, stages
    )


def build_scaled(
    arch: int, name: str, tile: Tile, warps: int, stages: int, *, tma: bool = True
) -> Build:
    bm, bn, bk = tile
    both = SCALED_FORMATS[name]
    constants = {"BM": bm, "BN": bn, "BK": bk, "FORMAT": both.element, "GROUP": both.group}
    if not tma:
        values, scales = f"*{both.storage}", f"*{both.scale}"
        types = {"a": values, "b": values, "a_scale": scales, "b_scale": scales, "c": "*bf16"}
        return Build(arch, kernels.gemm_scaled, types, constants, warps, stages)
    atoms = bk // both.group // 4
    types = {
        "a": tensor_map(both.storage, bm, bk // both.per_byte),
        "b": tensor_map(both.storage, bn, bk // both.per_byte),
        "a_scale": tensor_map(both.scale, 1, bm // 128, atoms, 2, 256),
        "b_scale": tensor_map(both.scale, 1, bn // 128, atoms, 2, 256),
        "c": tensor_map("bf16", bm, bn),
    }
    return Build(arch, kernels.gemm_scaled_tma, types, constants, warps, stages)


def build_attention(arch: int, tile: Tile, warps: int, stages: int) -> Build:
    bm, bn, d = tile
    types = dict.fromkeys(("q", "k", "v", "out"), "*fp16") | {"scale": "fp32"}
    constants = {"BM": bm, "BN": bn, "D": d, "CAUSAL": False}
    return Build(arch, kernels.attention, types, constants, warps, stages)


def build_attention_tma(arch: int, tile: Tile, warps: int, stages: int) -> Build:
    bm, bn, d = tile
    queries, keys = tensor_map("fp16", bm, d), tensor_map("fp16", bn, d)
    types = {"q": queries, "k": keys, "v": keys, "out": queries, "scale": "fp32"}
    return Build(arch, kernels.attention_tma, types, {"BM": bm, "BN": bn, "D": d}, warps, stages)


def build_rmsnorm_fp8(arch: int, bn: int, warps: int) -> Build:
    types = {"x": "*bf16", "gain": "*bf16", "out": "*fp8e4nv", "out_scale": "*fp32", "eps": "fp32"}
    return Build(arch, kernels.rmsnorm_fp8, types, {"BN": bn}, warps, 1)


def build_quantize_nvfp4(arch: int, groups: int, warps: int) -> Build:
    types = {"x": "*bf16", "out": "*u8", "out_scale": "*fp8e4nv", "tensor_scale": "fp32"}
    return Build(arch, kernels.quantize_nvfp4, types, {"BG": groups}, warps, 1)


def build_softmax(arch: int, bn: int, warps: int) -> Build:
    return Build(arch, kernels.softmax, {"x": "*fp16", "out": "*fp16"}, {"BN": bn}, warps, 1)
