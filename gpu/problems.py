"""What each family of workloads computes, in plain PyTorch and f32."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import standard
import torch
from operands import DTYPES, Json, Operand, Tensor, make_operand
from rows import ROOT, Setup, command
from torch.nn import functional
from workloads import Extents, Workload

Results = dict[str, Tensor]  # meanings, by parameter
IN_PLACE = {"residual"}  # the `mut` tensors that kernels read first
INTEGERS = (torch.int32, torch.int64)


def opened(workload: Workload, folder: Path) -> tuple[str, list[str]]:
    """A twin whose scratch tensors are `mut` parameters, so that each launch can be judged alone.

    Also returns their names. Without any, the twin is the source itself.
    """
    source = Path(workload.path(ROOT))
    text = "" if workload.kernel else source.read_text()
    scratch = re.compile(r"^    var (\w+): ([^=\n]*);\n", re.MULTILINE)
    types = dict(scratch.findall(text))
    if not types:
        return str(source), []
    parameters = "".join(f"    {name}: mut {type},\n" for name, type in types.items())
    head, body = scratch.sub("", text).rsplit("\n) {", 1)
    head = head.replace('import "', f'import "{source.parent}/')
    twin = folder / f"opened_{source.name}"
    twin.write_text(f"{head}\n{parameters}) {{{body}")
    return str(twin), list(types)


class Problem:
    """A workload's random inputs. `problem[name]` is an input's meaning."""

    def __init__(self, setup: Setup, workload: Workload, device: str) -> None:
        self.workload, self.family, self.device = workload, FAMILIES[workload.family], device
        small = self.family.rehearsal | workload.rehearsal
        self.extents = workload.extents | (small if setup.is_rehearsal else {})
        self.indices = {name: make(self.extents) for name, make in workload.indices.items()}
        self.source, self.scratch = opened(workload, setup.scratch)
        self.in_place = IN_PLACE | standard.IN_PLACE.get(workload.kernel, set())
        torch.manual_seed(0)
        self.operands = {
            parameter["name"]: self.operand(parameter)
            for parameter in self.parameters(setup)
            if parameter["kind"] == "tensor"
        }
        self.outputs = [name for name, each in self.operands.items() if each.parameter["mut"]]

    def parameters(self, setup: Setup) -> Any:
        fixed = [*self.workload.options, *[f"-D{n}={value}" for n, value in self.extents.items()]]
        words = [setup.tensorc, "build", self.source, "--target", setup.target]
        manifest = setup.scratch / "manifest.json"
        command([*words, *fixed, "--emit", "manifest", "-o", manifest], 600)
        (kernel,) = json.loads(manifest.read_text())["kernels"]
        return kernel["parameters"]

    def operand(self, parameter: Json) -> Operand:
        name = parameter["name"]
        if name in self.indices:
            dtype = DTYPES[parameter["planes"][0]["format"]]
            values = torch.from_numpy(self.indices[name]).to(self.device, dtype)
            return Operand(parameter, {"values": values})
        return make_operand(parameter, not parameter["mut"] or name in self.in_place, self.device)

    def __getitem__(self, name: str) -> Tensor:
        return self.operands[name].meaning

    def values(self, name: str) -> Tensor:
        """As they are stored."""
        return self.operands[name].planes["values"]

    @property
    def bytes(self) -> int:
        return sum(each.bytes * (1 + (n in self.in_place)) for n, each in self.operands.items())

    @property
    def factors(self) -> tuple[str, str]:
        """The names of a product's operands, which come first."""
        x, w = list(self.operands)[:2]
        return x, w


def product(p: Problem, _: Results) -> Results:
    x, w = p.factors
    return {p.outputs[0]: p[x] @ p[w].T + (p["bias"] if "bias" in p.operands else 0)}


def attend(q: Tensor, k: Tensor, v: Tensor, scale: float, is_causal: bool = False) -> Tensor:
    scores = q @ k.transpose(-1, -2) * scale
    if is_causal:
        position = torch.arange(len(k), device=k.device)
        scores = scores.masked_fill(position[:, None] < position, -torch.inf)
    return scores.softmax(-1) @ v


def causal_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Of [S, heads, D]. One head at a time, since its scores are S by S."""
    group, scale = q.shape[1] // k.shape[1], q.shape[2] ** -0.5
    shared = [(k[:, head // group], v[:, head // group]) for head in range(q.shape[1])]
    return torch.stack([attend(q[:, h], *kv, scale, True) for h, kv in enumerate(shared)], 1)


def prefill(p: Problem, _: Results) -> Results:
    return {"o": causal_attention(p["q"], p["k"], p["v"])}


def unpaged(p: Problem, cache: str, length: str) -> list[Tensor]:
    """Each sequence's rows of a cache."""
    pairs = zip(p.values("table"), p.indices[length].tolist(), strict=True)
    return [p[cache][pages].flatten(0, 1)[:count] for pages, count in pairs]


def decode(p: Problem, _: Results) -> Results:
    caches = [[c.transpose(0, 1) for c in unpaged(p, n, "length")] for n in ("keys", "values")]
    scale, sequences = p["q"].shape[-1] ** -0.5, zip(p["q"], *caches, strict=True)
    return {"o": torch.stack([attend(q, k, v, scale) for q, k, v in sequences])}


def latent(p: Problem, _: Results) -> Results:
    width, scale = p.values("o").shape[-1], p.workload.scalars["scale"]
    pairs = zip(p["q"], unpaged(p, "kv", "len"), strict=True)
    return {"o": torch.stack([attend(q, rows, rows[:, :width], scale) for q, rows in pairs])}


def experts(p: Problem, _: Results) -> Results:
    start, rows = p.indices["start"].tolist(), p["x"][p.values("token")]
    parts = [rows[start[e] : start[e + 1]] @ w.T + p["bias"][e] for e, w in enumerate(p["w"])]
    return {"y": torch.cat(parts)}


def rms_norm(p: Problem, x: Tensor, gain: Tensor) -> Tensor:
    return functional.rms_norm(x, gain.shape, gain, p.workload.scalars["eps"])


def norm(p: Problem, _: Results) -> Results:
    return {"y": rms_norm(p, p["x"], p["gain"])}


def rope(x: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
    low, high = x.chunk(2, -1)
    return torch.cat([low * cosines - high * sines, high * cosines + low * sines], -1)


def layer(p: Problem, given: Any, attention: Callable[..., Tensor], found: Results) -> Results:
    """A decoder layer. Each step starts from what was `found`, if anything was, so that errors do
    not compound, and each launch is judged alone."""
    made: Results = {}

    def step(name: str, value: Tensor) -> Tensor:
        made[name] = value
        return found.get(name, value)

    angles = [given[name][p.values("position")][:, None] for name in ("cosines", "sines")]
    heads = (-1, p.values("q").shape[-1])
    stream = (given["residual"] + given["x"]).bfloat16().to(given["x"].dtype)
    normed = step("normed", rms_norm(p, stream, given["attention_gain"]))
    q, k, v = (step(n, (normed @ given[f"w{n}"].T).unflatten(-1, heads)) for n in "qkv")
    q, k = step("turned_q", rope(q, *angles)), step("turned_k", rope(k, *angles))
    mixed = step("mixed", attention(q, k, v))
    attended = step("attended", mixed.flatten(1) @ given["wo"].T)
    stream = step("residual", stream + attended)
    normed = step("renormed", rms_norm(p, stream, given["mlp_gain"]))
    hidden = step("hidden", functional.silu(normed @ given["gate"].T) * (normed @ given["up"].T))
    step("y", hidden @ given["down"].T)
    return made


def chain(p: Problem, found: Results) -> Results:
    return layer(p, p, causal_attention, found)


def standard_kernel(p: Problem, found: Results) -> Results:
    names = [name for name in p.operands if name not in p.outputs or name in p.in_place]
    tensors = {n: p[n] if p.values(n).dtype not in INTEGERS else p.values(n) for n in names}
    return standard.expected(p.workload.kernel, tensors | p.workload.scalars, found)


def product_operations(p: Problem) -> int:
    return 2 * p.extents["M"] * p.extents["N"] * p.extents["K"]


def prefill_operations(p: Problem) -> int:
    return int(2 * p.values("q").numel() * (p.extents["S"] + 1))


def paged_operations(length: str, p: Problem) -> int:
    return int(2 * (p.values("q")[0].numel() + p.values("o")[0].numel()) * p.indices[length].sum())


def expert_operations(p: Problem) -> int:
    return int(2 * p.values("y").numel() * p.values("x").shape[1])


@dataclass(frozen=True)
class Family:
    expected: Callable[[Problem, Results], Results]  # it is also given the results to be judged
    operations: Callable[[Problem], int] | None  # twice the multiply-adds that must be done
    rehearsal: Extents = field(default_factory=dict)  # small enough to simulate


FAMILIES = {
    "gemm": Family(product, product_operations, {"M": 136, "N": 144, "K": 128}),
    "block_fp8": Family(product, product_operations, {"M": 144, "N": 256, "K": 256}),
    "few_rows": Family(product, product_operations, {"N": 64, "K": 512}),
    "many_rows": Family(product, product_operations, {"M": 72, "N": 128, "K": 256}),
    "prefill": Family(prefill, prefill_operations, {"S": 128, "H": 1}),
    "decode": Family(
        decode, partial(paged_operations, "length"), {"B": 2, "H": 2, "P": 16, "T": 8}
    ),
    "mla": Family(latent, partial(paged_operations, "len"), {"B": 1, "P": 2, "T": 2}),
    "experts": Family(experts, expert_operations, {"T": 8, "R": 12, "E": 2, "N": 32}),
    "norm": Family(norm, None, {"M": 4, "N": 1280}),
    "chain": Family(chain, None, {"S": 5, "W": 128, "H": 1, "F": 128, "P": 8}),
    "standard": Family(standard_kernel, None),
}
