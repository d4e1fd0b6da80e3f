"""From a checkpoint to a model, by way of a quantizer that Transformers calls."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn
from transformers.quantizers import HfQuantizer, register_quantization_config, register_quantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

from .._checkpoint import Checkpoint, Layer
from .._errors import CheckpointError
from . import _attention, _gguf, _parallel
from ._modules import (
    FORMATS,
    Packed,
    PackedEmbedding,
    PackedExperts,
    PackedLinear,
    load_kernels,
    part_of,
    stacked,
)

Read = Callable[[str, str | None], Layer]  # of a name, and a type

ACTIVATIONS = {"silu": "SILU", "swish": "SILU", "relu": "RELU", "gelu": "GELU"}
ACTIVATIONS |= {"gelu_new": "GELU_TANH", "gelu_pytorch_tanh": "GELU_TANH"}
EXPERT_LAYERS = {"gate_proj": "w1", "up_proj": "w3", "down_proj": "w2"}  # and Mixtral's names
# How the activations were to be quantized. They stay as they are, which is more accurate.
UNUSED = re.compile(r"\.(input|output|activation|[qkv]|kv)_(global_)?(scale|zero_point)\w*$")

_attention.register()


@register_quantization_config("tensorc")
class Config(QuantizationConfigMixin):
    """Carries the packed modules to the quantizer."""

    def __init__(self, modules: dict[str, nn.Module] | None = None) -> None:
        self.quant_method = "tensorc"
        self.modules = modules or {}

    def to_dict(self) -> dict[str, Any]:
        return {"quant_method": self.quant_method}

    def __deepcopy__(self, memo: object) -> "Config":
        return self


@register_quantizer("tensorc")
class Quantizer(HfQuantizer):
    def _process_model_before_weight_loading(self, model: Any, **_: Any) -> None:
        modules = self.quantization_config.modules
        while modules:
            model.set_submodule(*modules.popitem())

    def is_serializable(self) -> bool:
        return False

    @property
    def is_trainable(self) -> bool:
        return False

    @property
    def is_compileable(self) -> bool:
        return True


def _are_plain_experts(module: nn.Module) -> bool:
    """Gated MLPs, with nothing but an activation between their products."""
    gating = getattr(getattr(type(module), "_apply_gate", None), "__name__", "")
    return (
        {name for name, _ in module.named_parameters()} == {"gate_up_proj", "down_proj"}
        and gating == "_default_apply_gate"
        and not module.is_transposed
        and bool(module.is_concatenated)
    )


class Assembly:
    """Sorts a checkpoint's tensors into packed modules, and a state for the rest of the model."""

    def __init__(self, config: Any, dtype: torch.dtype, names: Sequence[str], read: Read) -> None:
        if type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
            raise CheckpointError(f"'{config.model_type}' is not a causal language model")
        self.model_class = transformers.MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]
        with torch.device("meta"):
            self.skeleton = self.model_class(config)
        self.config, self.dtype, self.read = config, dtype, read
        self.stored = {name.replace(".block_sparse_moe.", ".mlp."): name for name in names}
        self.layers = {
            name: read(stored, None)
            for name, stored in self.stored.items()
            if not UNUSED.search(name)
        }
        self.modules: dict[str, nn.Module] = {}
        for name, module in self.skeleton.named_modules():
            if packed := self._packed(name, module):
                self.modules[name] = packed
        self._tie()

    def _take(self, name: str) -> Layer | None:
        """Only a quantized one."""
        is_there = name in self.layers and self.layers[name].is_quantized
        return self.layers.pop(name) if is_there else None

    def _packed(self, name: str, module: nn.Module) -> nn.Module | None:
        if _are_plain_experts(module):
            return self._experts(name, module)
        layer = self._take(f"{name}.weight") if type(module) in (nn.Linear, nn.Embedding) else None
        if not layer:
            return None
        if layer.shape != module.weight.shape:
            wanted = list(module.weight.shape)
            raise CheckpointError(f"'{layer.name}' is {list(layer.shape)}, and should be {wanted}")
        weight = Packed(layer, self.dtype)
        if isinstance(module, nn.Embedding):
            if not _is_alone(layer):
                raise CheckpointError(f"the embedding '{layer.name}' has its columns changed")
            return PackedEmbedding(weight)
        bias = self.layers.pop(f"{name}.bias", None)
        if module.bias is not None and not bias:
            raise CheckpointError(f"the checkpoint lacks '{name}.bias'")
        return PackedLinear(weight, bias and bias.argument)

    def _stack(self, name: str, role: str, count: int) -> Layer | None:
        if whole := self._take(f"{name}.{role}"):
            return whole
        for word in (role, EXPERT_LAYERS[role]):
            names = [f"{name}.{e}.{word}.weight" for e in range(count)]
            if all(n in self.layers and self.layers[n].is_quantized for n in names):
                return stacked(f"{name}.{role}", [self.layers.pop(n) for n in names])
        return None

    def _experts(self, name: str, module: nn.Module) -> nn.Module | None:
        found = [self._stack(name, role, len(module.down_proj)) for role in EXPERT_LAYERS]
        if both := self._take(f"{name}.gate_up_proj"):
            found[:2] = [part_of(both, -2, 2, half) for half in range(2)]
        if not any(found):
            return None
        activation = getattr(self.config, "hidden_act", None)
        if not all(found) or activation not in ACTIVATIONS:
            cause = (
                f"the activation {activation}" if all(found) else "layers that are not quantized"
            )
            raise CheckpointError(f"the experts '{name}' have {cause}")
        gate, up, down = (Packed(layer, self.dtype) for layer in found if layer)
        top = self.config.num_experts_per_tok
        return PackedExperts(gate, up, down, ACTIVATIONS[activation], top)

    def _tie(self) -> None:
        """Transformers ties only parameters, so a packed table is shared here."""
        names = {module: name for name, module in self.skeleton.named_modules()}
        table = self.modules.get(names[self.skeleton.get_input_embeddings()])
        head = names.get(self.skeleton.get_output_embeddings())
        is_tied = getattr(self.config, "tie_word_embeddings", False)
        if is_tied and head and (table or head in self.modules):
            self.config.tie_word_embeddings = False
            if isinstance(table, PackedEmbedding) and head not in self.modules:
                self.modules[head] = PackedLinear(table.weight, None)
                self.layers.pop(f"{head}.weight", None)

    def _plain(self, name: str, layer: Layer) -> torch.Tensor:
        """A quantized matrix of another kind of module, such as a router, gets its meaning."""
        if not layer.is_quantized:
            return torch.as_tensor(layer.argument)
        if len(layer.shape) != 2 or not _is_alone(layer) or ".experts." in name:
            model = self.model_class.__name__
            raise CheckpointError(f"no standard kernel serves '{layer.name}' of {model}")
        return torch.as_tensor(self.read(self.stored[name], "f32").argument)

    def state(self) -> dict[str, torch.Tensor]:
        state = {name: self._plain(name, layer) for name, layer in self.layers.items()}
        for name, module in self.modules.items():
            state |= module.state_dict(prefix=f"{name}.")
        return state


def _is_alone(layer: Layer) -> bool:
    return layer.column_order is None and layer.pre_quant_scale is None


def _dtype_of(config: Any, asked: Any) -> torch.dtype:
    dtype = getattr(config, "dtype", None) if asked in (None, "auto") else asked
    dtype = getattr(torch, dtype) if isinstance(dtype, str) else dtype or torch.bfloat16
    if dtype not in FORMATS:
        raise CheckpointError(f"a model computes in bfloat16, float16 or float32, not in {dtype}")
    return dtype


def assemble(config: Any, names: Sequence[str], read: Read, **kwargs: Any) -> Any:
    mesh = _parallel.take_mesh(kwargs)
    dtype = _dtype_of(config, kwargs.pop("dtype", kwargs.pop("torch_dtype", None)))
    wants_report = kwargs.pop("output_loading_info", False)
    vars(config).pop("quantization_config", None)  # it would call for the library that wrote it
    assembly = Assembly(config, dtype, names, read)
    model, report = assembly.model_class.from_pretrained(
        None,
        config=config,
        state_dict=assembly.state(),
        quantization_config=Config(assembly.modules),
        dtype=dtype,
        output_loading_info=True,
        **kwargs,
    )
    if missing := sorted(report["missing_keys"]):
        raise CheckpointError(f"the checkpoint lacks '{missing[0]}' of {type(model).__name__}")
    if mesh:
        _parallel.shard(model, mesh)
    load_kernels(model)
    return (model, report) if wants_report else model


def from_pretrained(path: str | os.PathLike[str], **kwargs: Any) -> Any:
    """Loads a causal language model from a folder or a .gguf file.

    Keyword arguments go to Transformers' own `from_pretrained`.

    Raises:
        CheckpointError: The files cannot be read, or hold a model that cannot be served.
    """
    folder = Path(path) if Path(path).is_dir() else Path(path).parent
    own = {n: kwargs.pop(n) for n in ("dtype", "torch_dtype", "attn_implementation") if n in kwargs}
    with Checkpoint(path) as checkpoint:
        if checkpoint.metadata:
            return _gguf.load(checkpoint, assemble, **own, **kwargs)
        if not (folder / "config.json").exists():
            raise CheckpointError(f"'{folder}' has no config.json")
        config, kwargs = transformers.AutoConfig.from_pretrained(
            folder, return_unused_kwargs=True, **kwargs
        )
        kwargs.pop("name_or_path", None)
        if "generation_config" not in kwargs:
            kwargs["generation_config"] = (
                transformers.GenerationConfig.from_pretrained(folder)
                if (folder / "generation_config.json").exists()
                else transformers.GenerationConfig.from_model_config(config)
            )
        read: Read = lambda name, type: checkpoint.read(name, type, "cpu")  # noqa: E731
        return assemble(config, checkpoint.names, read, **own, **kwargs)
