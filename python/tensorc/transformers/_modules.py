"""The modules that take the places of quantized ones, and run on the standard kernels."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .._checkpoint import Layer, PlaneLayout, argument_of
from .._errors import CheckpointError
from .._kernel import Define, Kernel, load

FORMATS = {torch.bfloat16: "bf16", torch.float16: "f16", torch.float32: "f32"}
WHOLE = 0  # as a block's length


class Wanted(NamedTuple):
    """A standard kernel, with its settings."""

    library: str
    kernel: str
    defines: tuple[tuple[str, Define], ...]


def wanted(name: str, dtype: torch.dtype, **defines: Define) -> Wanted:
    library, kernel = name.rsplit(".", 1)
    return Wanted(library, kernel, tuple((defines | {"E": FORMATS[dtype]}).items()))


class Served(nn.Module):
    """A module that runs kernels, which `load_kernels` gives it."""

    kernels: dict[str, Kernel]

    def wanted_kernels(self) -> dict[str, Wanted]:
        raise NotImplementedError


def load_kernels(model: nn.Module) -> None:
    """Each distinct one once, on all cores. The first call generates the code of them all."""
    modules = {m: m.wanted_kernels() for m in model.modules() if isinstance(m, Served)}
    distinct = list(dict.fromkeys(each for wants in modules.values() for each in wants.values()))
    with ThreadPoolExecutor() as pool:
        loaded = pool.map(lambda w: load(w.library, w.kernel, defines=dict(w.defines)), distinct)
        kernels = dict(zip(distinct, loaded, strict=True))
    programs = [kernel._program for kernel in kernels.values()]
    for program in programs:
        program.companions = programs
    for module, wants in modules.items():
        module.kernels = {role: kernels[each] for role, each in wants.items()}


def can_split(layer: Layer, dimension: int, parts: int) -> bool:
    """Whether the parts would each be whole blocks, in whole words."""
    length, rest = divmod(layer.shape[dimension], parts)
    blocks = [each.block[dimension] for each in layer.layouts.values() if each.block]
    return not rest and not any(length % block for block in [8, *blocks] if block != WHOLE)


def part_of(layer: Layer, dimension: int, parts: int, index: int) -> Layer:
    """One of equal parts along the dimension -2 or -1. What spans that is kept whole."""
    if not can_split(layer, dimension, parts):
        raise CheckpointError(
            f"'{layer.name}' is {list(layer.shape)} of {layer.type}, and its "
            f"{'rows' if dimension == -2 else 'columns'} do not make {parts} parts of whole blocks"
        )
    planes, shape = dict(layer.planes), list(layer.shape)
    for role, (block, layout) in layer.layouts.items():
        if block and block[dimension] != WHOLE:
            stored = -3 - dimension if layout == "transposed" else dimension
            planes[role] = planes[role].chunk(parts, stored)[index].contiguous().clone()
    shape[dimension] //= parts
    return replace(layer, shape=tuple(shape), planes=planes)


def stacked(name: str, layers: Sequence[Layer]) -> Layer:
    """A scale for each whole matrix becomes a plane of them."""
    first = layers[0]
    for layer in layers:
        if layer.type != first.type or layer.shape != first.shape:
            raise CheckpointError(f"'{first.name}' and '{layer.name}' differ in type or shape")
        if layer.column_order is not None or layer.pre_quant_scale is not None:
            raise CheckpointError(f"'{layer.name}' is an expert that changes its activations")
    planes, layouts = {}, {}
    for role, (block, layout) in first.layouts.items():
        stack = torch.stack([layer.planes[role] for layer in layers])
        role = "scales" if role == "tensor_scale" and "scales" not in first.planes else role
        planes[role] = stack if block else stack.view(-1, 1, 1)
        layouts[role] = PlaneLayout((1, *(block or (WHOLE, WHOLE))), layout)
    type = first.type.replace("[R, C]", "[X, R, C]", 1)
    type = re.sub(r"Scale<(\w+)\b(?!, block)", r"Scale<\1, block: [1, R, C]", type)
    return Layer(name, type, (len(layers), *first.shape), True, planes, layouts)


class Packed(nn.Module):
    """A quantized weight. Its planes are buffers, which move between devices and keep their dtypes.

    `dtype` is that of the activations, which is what a model asks a weight for.
    """

    def __init__(self, layer: Layer, dtype: torch.dtype) -> None:
        super().__init__()
        self.outline, self.dtype = (
            replace(layer, planes={}, column_order=None, pre_quant_scale=None),
            dtype,
        )
        self.roles, self.shape = tuple(layer.planes), torch.Size(layer.shape)
        for role, plane in layer.planes.items():
            self.register_buffer(role, plane)
        scale = layer.pre_quant_scale
        self.register_buffer("column_order", layer.column_order)
        self.register_buffer("pre_quant_scale", None if scale is None else scale.float().flatten())

    @property
    def planes(self) -> dict[str, Any]:
        return {role: self._buffers[role] for role in self.roles}

    @property
    def argument(self) -> Any:
        return argument_of(self.planes)

    @property
    def device(self) -> torch.device:
        return torch.device(self.planes[self.roles[0]].device)

    @property
    def layer(self) -> Layer:
        columns: dict[str, Any] = {n: self._buffers[n] for n in ("column_order", "pre_quant_scale")}
        return replace(self.outline, planes=self.planes, **columns)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "Packed":
        for name, plane in self._buffers.items():
            if plane is not None:
                moved = fn(plane)
                self._buffers[name] = (
                    moved if moved.dtype == plane.dtype else plane.to(moved.device)
                )
        return self

    def extra_repr(self) -> str:
        return f"{list(self.shape)}, {self.outline.type}"


class PackedLinear(Served):
    def __init__(self, weight: Packed, bias: Tensor | None) -> None:
        super().__init__()
        self.weight = weight
        self.bias = None if bias is None else nn.Parameter(bias.to(weight.dtype), False)

    @property
    def in_features(self) -> int:
        return int(self.weight.shape[1])

    @property
    def out_features(self) -> int:
        return int(self.weight.shape[0])

    def wanted_kernels(self) -> dict[str, Wanted]:
        layer, dtype = self.weight.layer, self.weight.dtype
        n, k = layer.shape
        absent = {"residual": "none"} | ({"bias": "none"} if self.bias is None else {})
        kernels = {"linear": wanted("std.linear.linear", dtype, W=layer.type, N=n, K=k, **absent)}
        columns = {"order": layer.column_order, "scale": layer.pre_quant_scale}
        absent = {name: "none" for name, array in columns.items() if array is None}
        if len(absent) < len(columns):
            kernels["reorder"] = wanted("std.linear.reorder", dtype, **absent)
        return kernels

    def forward(self, x: Tensor) -> Tensor:
        rows, weight = x.reshape(-1, x.shape[-1]), self.weight
        if "reorder" in self.kernels:
            columns = [weight.column_order, weight.pre_quant_scale]
            rows = self.kernels["reorder"](rows, *[each for each in columns if each is not None])
        bias = () if self.bias is None else (self.bias,)
        y: Tensor = self.kernels["linear"](rows, weight.argument, *bias)
        return y.view(*x.shape[:-1], y.shape[-1])


class PackedEmbedding(Served):
    def __init__(self, weight: Packed) -> None:
        super().__init__()
        self.weight = weight
        self.num_embeddings, self.embedding_dim = weight.shape

    def wanted_kernels(self) -> dict[str, Wanted]:
        type, dtype, width = self.weight.outline.type, self.weight.dtype, self.embedding_dim
        return {"embedding": wanted("std.linear.embedding", dtype, W=type, K=width)}

    def forward(self, ids: Tensor) -> Tensor:
        rows: Tensor = self.kernels["embedding"](ids.reshape(-1).long(), self.weight.argument)
        return rows.view(*ids.shape, self.embedding_dim)


class PackedExperts(Served):
    def __init__(self, gate: Packed, up: Packed, down: Packed, activation: str, top: int) -> None:
        super().__init__()
        self.gate, self.up, self.down = gate, up, down
        self.activation, self.top = activation, top

    def wanted_kernels(self) -> dict[str, Wanted]:
        _, n, k = self.gate.shape
        settings: dict[str, Define] = {"N": n, "K": k, "TOP": self.top}
        settings |= {"W": self.gate.outline.type, "Up": self.up.outline.type}
        settings |= {"Down": self.down.outline.type, "ACTIVATION": self.activation}
        return {"experts": wanted("std.experts.experts", self.gate.dtype, **settings)}

    def forward(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
        weights = [each.argument for each in (self.gate, self.up, self.down)]
        routing = top_k_weights.float(), top_k_index.int()
        y: Tensor = self.kernels["experts"](hidden_states, *weights, *routing)
        return y
