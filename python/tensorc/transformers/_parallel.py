"""A model's own plan of tensor parallelism, as PyTorch's styles. Planes are cut between blocks."""

import os
import re
from dataclasses import replace
from typing import Any

import torch
import torch.distributed._functional_collectives as collectives
from torch import nn
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import parallel

from .._errors import CheckpointError
from ._modules import Packed, PackedExperts, PackedLinear, can_split, part_of

# These take and give whole activations, so a module may as well stay whole.
OPTIONAL = ("colwise_gather_output", "rowwise_split_input", "embedding_rowwise", "moe_tp_experts")


def take_mesh(kwargs: dict[str, Any]) -> DeviceMesh | None:
    """Takes the arguments that would have Transformers cut planes as if they were matrices."""
    plan, size, mesh = (kwargs.pop(name, None) for name in ("tp_plan", "tp_size", "device_mesh"))
    if plan not in (None, "auto") or kwargs.get("distributed_config"):
        raise CheckpointError("only tp_plan='auto' is served")
    if mesh is not None:
        return mesh["tp"] if mesh.ndim > 1 else mesh
    if not plan and not size:
        return None
    device = "cuda" if torch.cuda.is_available() else "cpu"
    return init_device_mesh(device, (size or int(os.environ["WORLD_SIZE"]),))


def _cut(weight: Packed, dimension: int, parts: int, index: int) -> Packed:
    return Packed(part_of(weight.layer, dimension, parts, index), weight.dtype)


def _sum_outputs(module: nn.Module, mesh: DeviceMesh) -> None:
    module.register_forward_hook(
        lambda _, __, y: collectives.wait_tensor(collectives.all_reduce(y, "sum", mesh))
    )


def _gathered(x: torch.Tensor, mesh: DeviceMesh) -> torch.Tensor:
    """Along the last dimension."""
    parts = collectives.wait_tensor(collectives.all_gather_tensor(x[None].contiguous(), 0, mesh))
    return torch.cat(parts.unbind(), -1)


class Outputs(parallel.ParallelStyle):
    """Each rank gives some of the outputs. Where there are fewer parts than ranks, ranks share."""

    def __init__(self, parts: int) -> None:
        super().__init__()
        self.parts = parts

    def _apply(self, module: Any, mesh: DeviceMesh) -> Any:
        index = mesh.get_local_rank() * self.parts // mesh.size()
        module.weight = _cut(module.weight, -2, self.parts, index)
        if module.bias is not None:
            module.bias = nn.Parameter(module.bias.chunk(self.parts)[index].clone(), False)
        return module


class Inputs(parallel.ParallelStyle):
    """Each rank has some of the inputs."""

    def _apply(self, module: Any, mesh: DeviceMesh) -> Any:
        layer, parts, rank = module.weight.layer, mesh.size(), mesh.get_local_rank()
        if layer.column_order is not None or not can_split(layer, -1, parts):
            module.register_forward_pre_hook(lambda _, inputs: _gathered(inputs[0], mesh))
            module.register_forward_hook(lambda _, __, y: _gathered(y, mesh))
            return Outputs(parts)._apply(module, mesh)
        if layer.pre_quant_scale is not None:
            layer = replace(layer, pre_quant_scale=layer.pre_quant_scale.chunk(parts)[rank])
        module.weight = Packed(part_of(layer, -1, parts, rank), module.weight.dtype)
        module.bias = module.bias if rank == 0 else None
        _sum_outputs(module, mesh)
        return module


class HiddenUnits(parallel.ParallelStyle):
    """Each rank has some of every expert's."""

    def _apply(self, module: Any, mesh: DeviceMesh) -> Any:
        for role, dimension in (("gate", -2), ("up", -2), ("down", -1)):
            whole = getattr(module, role)
            setattr(module, role, _cut(whole, dimension, mesh.size(), mesh.get_local_rank()))
        _sum_outputs(module, mesh)
        return module


def _parts_of(model: Any, name: str, ranks: int) -> int:
    """A head is never cut. Ranks that outnumber the heads of keys and values share them."""
    module, _, role = name.rpartition(".")
    if role not in ("q_proj", "k_proj", "v_proj"):
        return ranks
    queries = model.config.num_attention_heads
    heads = queries if role == "q_proj" else getattr(model.config, "num_key_value_heads", queries)
    if heads % ranks == 0:
        return ranks
    if role == "q_proj" or ranks % heads:
        raise CheckpointError(f"the {heads} heads of '{name}' do not suit {ranks} ranks")
    model.get_submodule(module).num_key_value_groups = queries // ranks
    return int(heads)


def _style(model: Any, name: str, kind: str, ranks: int) -> parallel.ParallelStyle | None:
    module = model.get_submodule(name)
    if isinstance(module, PackedExperts):
        cuts = [(module.gate, -2), (module.up, -2), (module.down, -1)]
        return HiddenUnits() if all(can_split(w.layer, d, ranks) for w, d in cuts) else None
    if kind in OPTIONAL or kind.startswith("replicated"):
        return None
    is_packed = isinstance(module, PackedLinear)
    if kind == "rowwise":
        return Inputs() if is_packed else parallel.RowwiseParallel()
    parts = _parts_of(model, name, ranks)
    if kind != "colwise" or (parts != ranks and not is_packed):
        raise CheckpointError(f"'{name}' cannot be cut {kind} for {ranks} ranks")
    return Outputs(parts) if is_packed else parallel.ColwiseParallel()


def shard(model: Any, mesh: DeviceMesh) -> None:
    if not model.tp_plan:
        raise CheckpointError(f"{type(model).__name__} has no plan of tensor parallelism")
    styles = {}
    for name, _ in model.named_modules():
        kind = model.tp_plan.get(re.sub(r"\.\d+\.", ".*.", name))
        if kind and (style := _style(model, name, kind, mesh.size())):
            styles[name] = style
    parallel.parallelize_module(model, mesh, styles, src_data_rank=None)
    model.to(mesh.device_type)
