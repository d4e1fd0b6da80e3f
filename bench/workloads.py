"""The scorecard's workloads: what inference spends its time on, each as a shipped kernel at a size.

`./dev bench` reports their structure, and `./dev pack` has a GPU time them.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Extents = dict[str, int]
Indices = dict[str, Callable[[Extents], NDArray[Any]]]


@dataclass(frozen=True)
class Workload:
    name: str
    family: str  # its row of the scorecard, which has the demands and the peers
    source: str
    extents: Extents
    constants: dict[str, int | str] = field(default_factory=dict)
    scalars: dict[str, Any] = field(default_factory=dict)
    # Inputs that decide how much work there is, or that must lie in a range, from the extents.
    indices: Indices = field(default_factory=dict)
    # What they make of the range of each loop whose bounds come from memory.
    ranges: Extents = field(default_factory=dict)
    kernel: str = ""  # of a standard file
    rehearsal: Extents = field(default_factory=dict)  # small extents, unless its family has them

    def path(self, root: Path) -> str:
        return self.source if self.kernel else str(root / self.source)

    @property
    def options(self) -> list[str]:
        defines = [f"-D{name}={value}" for name, value in self.constants.items()]
        return defines + [f"--kernel={self.kernel}"] * bool(self.kernel)


def shuffled(count: int, limit: int) -> NDArray[np.int64]:
    return np.random.default_rng(0).permutation(count) % limit


def product(m: int, n_and_k: int) -> Extents:
    return {"M": m, "N": n_and_k, "K": n_and_k}


def paged(length: str, page: int, table: str = "table") -> Indices:
    """Sequences that fill their rows of the table, with pages that lie anywhere in the cache."""
    return {
        table: lambda n: shuffled(n["B"] * n["T"], n["P"]).reshape(n["B"], n["T"]),
        length: lambda n: np.full(n["B"], page * n["T"]),
    }


def decode(name: str, sequences: int) -> Workload:
    extents = {"B": sequences, "H": 8, "P": 512 * sequences, "T": 512}
    source = "examples/paged_attention.tsr"
    return Workload(name, "decode", source, extents, {}, {}, paged("length", 16), {"t": 8192})


def latent(name: str, heads: int) -> Workload:
    extents = {"B": 128, "H": heads, "P": 128 * 64, "T": 64}
    scalars = {"scale": 576**-0.5}
    source = "bench/kernels/mla.tsr"
    return Workload(name, "mla", source, extents, {}, scalars, paged("len", 64), {"t": 4096})


def few_rows(name: str, m: int, n_and_k: int, weights: str) -> Workload:
    return Workload(name, "few_rows", "examples/gemv.tsr", product(m, n_and_k), {"W": weights})


def sizes(text: str) -> Extents:
    return {name: int(value) for name, value in (word.split("=") for word in text.split())}


def standard(name: str, extents: str, small: str, settings: str = "", **more: Any) -> Workload:
    """A standard kernel. A bare word among the settings is a parameter that is left out."""
    library, kernel = name.split(".")
    pairs = (word.partition("=") for word in settings.split())
    constants: dict[str, int | str] = {name: value or "none" for name, _, value in pairs}
    more |= {"kernel": kernel, "rehearsal": sizes(small)}
    return Workload(name, "standard", f"std.{library}", sizes(extents), constants, **more)


def sequences(n: Extents) -> NDArray[np.int64]:
    return np.linspace(0, n["T"], n["B"] + 1).astype(np.int64)


def spread(low: float, high: float, *shape: int) -> NDArray[np.float64]:
    return np.random.default_rng(0).uniform(low, high, shape)


EPS = {"eps": 1e-6}
CALIBRATION = {f"{name}_scale": 1 / 32 for name in ("normed", "renormed", "hidden")}
ROUTED: Indices = {
    "start": lambda n: np.linspace(0, n["R"], n["E"] + 1).astype(np.int64),
    "token": lambda n: shuffled(n["R"], n["T"]),
}

POSITIONS: Indices = {"positions": lambda n: shuffled(n["T"], n["L"])}
PLAIN = "window_left soft_cap sinks"
SCALED = {"sm_scale": 128**-0.5}
ROWS, FEW_ROWS = "M=16384 N=4096", "M=4 N=1280"

# fmt: off
STANDARD = [
    standard("linear.linear", "M=16 N=4096 K=4096", "N=64 K=256", "W=MXFP4 ACTIVATION=RELU"),
    standard("linear.reorder", "M=2048 K=4096", "M=4 K=256", "scale",
             indices={"order": lambda n: shuffled(n["K"], n["K"])}),
    standard("linear.embedding", "M=2048 N=32000 K=4096", "M=4 N=9 K=256", "W=MXFP4",
             indices={"ids": lambda n: shuffled(n["M"], n["N"])}),
    standard("mlp.gated_linear", "M=2048 N=14336 K=4096", "M=9 N=64 K=128"),
    standard("mlp.gated_mlp", "M=16 N=14336 K=4096", "N=128 K=128", "W=NVFP4"),
    standard("experts.topk_softmax", "T=4096", "T=4"),
    standard("experts.experts", "T=1024 X=128 N=768 K=2048", "T=2 X=3 N=64 K=64", "W=MXFP4",
             indices={"topk_ids": lambda n: shuffled(8 * n["T"], n["X"]).reshape(-1, 8)},
             ranges={"r": 64}),
    standard("attention.prefill", "T=8192 S=8192 B=4", "T=20 S=20 B=2", f"HEADS=16 {PLAIN}",
             scalars=SCALED, indices={"qo_indptr": sequences, "kv_indptr": sequences},
             ranges={"i": 2048, "j": 1024}),
    standard("attention.decode", "B=64 P=16384 T=256", "B=1 P=2 T=2", f"Cache=TensorFP8 {PLAIN}",
             scalars=SCALED, indices=paged("seq_lens", 16, "block_table"), ranges={"t": 4096}),
    standard("attention.mla", "B=128 H=16 P=8192 T=64", "B=1 P=2 T=2", "PAGE=64",
             scalars={"sm_scale": 576**-0.5}, indices=paged("seq_lens", 64, "block_table"),
             ranges={"t": 4096}),
    standard("rope.rope", "T=8192 H=32 L=8192", "T=3 H=2 L=4", indices=POSITIONS),
    standard("rope.rope_and_cache", "T=8192 H=32 G=8 L=8192 P=512", "T=16 H=2 G=1 L=16 P=1",
             indices=POSITIONS | {"slot_mapping": lambda n: shuffled(n["T"], n["T"])}),
    standard("norm.rms_norm", ROWS, FEW_ROWS, scalars=EPS),
    standard("norm.layer_norm", ROWS, FEW_ROWS, "residual", scalars=EPS),
    standard("quantize.per_token", ROWS, FEW_ROWS),
    standard("quantize.per_block", ROWS, FEW_ROWS),
    standard("quantize.nvfp4", ROWS, FEW_ROWS),
    standard("quantize.hadamard", ROWS, FEW_ROWS),
    standard("sampling.sample", "B=128 V=128256", "B=2 V=300", "min_p temperature",
             scalars={"seed": 1},
             indices={"offset": lambda n: np.zeros(n["B"]), "top_k": lambda n: np.full(n["B"], 50),
                      "top_p": lambda n: np.full(n["B"], 0.9)}),
    standard("recurrent.causal_conv", "T=8192 C=8192 B=4", "T=12 C=32 B=2", "state",
             indices={"start": sequences}, ranges={"t": 2048}),
    standard("recurrent.mamba2", "T=4096 H=64 G=8 B=4", "T=9 H=1 G=1 B=1", "state dt_bias",
             indices={"start": sequences, "a": lambda n: spread(-1, 0, n["H"])},
             ranges={"i": 1024}),
    standard("recurrent.gated_delta_rule", "T=4096 H=32 G=16 B=4", "T=9 H=1 G=1 B=1", "state",
             scalars={"scale": 128**-0.5}, ranges={"i": 1024},
             indices={"start": sequences, "g": lambda n: spread(-0.2, 0, n["T"], n["H"]),
                      "beta": lambda n: spread(0, 1, n["T"], n["H"]),
                      "k": lambda n: spread(-0.14, 0.14, n["T"], n["G"], 128)}),
]
WORKLOADS = [
    Workload("gemm_4096", "gemm", "examples/gemm.tsr", product(4096, 4096)),
    Workload("gemm_8192", "gemm", "examples/gemm.tsr", product(8192, 8192)),
    Workload("block_fp8_4096", "block_fp8", "examples/block_fp8.tsr", product(4096, 4096)),
    Workload("block_fp8_8192", "block_fp8", "examples/block_fp8.tsr", product(8192, 8192)),
    few_rows("int4_m1", 1, 4096, "RepackedSymInt4"),
    few_rows("int4_m16", 16, 4096, "RepackedSymInt4"),
    few_rows("int4_m64", 64, 4096, "RepackedSymInt4"),
    few_rows("int4_m1_8192", 1, 8192, "RepackedSymInt4"),
    few_rows("int4_m16_8192", 16, 8192, "RepackedSymInt4"),
    few_rows("nvfp4_m16_8192", 16, 8192, "NVFP4"),
    few_rows("mxfp4_m16_8192", 16, 8192, "MXFP4"),
    Workload("int4_m2048", "many_rows", "examples/w4a16.tsr", product(2048, 4096)),
    Workload("nvfp4_m2048", "many_rows", "examples/linear.tsr", product(2048, 4096)),
    Workload("prefill", "prefill", "examples/grouped_attention.tsr", {"S": 8192, "H": 8}),
    decode("decode_1", 1),
    decode("decode_64", 64),
    latent("mla_64", 64),
    latent("mla_128", 128),
    Workload("experts", "experts", "examples/experts.tsr",
             {"T": 1024, "R": 4096, "E": 32, "N": 2880}, indices=ROUTED, ranges={"r": 128}),
    Workload("norm_quantize", "norm", "examples/quantize.tsr", {"M": 16384, "N": 4096}, {}, EPS),
    Workload("decoder_layer", "chain", "examples/decoder_layer.tsr",
             {"S": 16, "W": 4096, "H": 8, "F": 14336, "P": 2048}, {}, EPS | CALIBRATION,
             {"position": lambda n: np.arange(n["S"])}),
    *STANDARD,
]
# fmt: on
