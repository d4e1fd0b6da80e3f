"""One token of an 8B Llama with random weights, compiled and in a graph: in bf16, and in 4 bits.

Both have the same weights, so the first judges the second.
"""

import statistics
from typing import Any

import torch
from devices import Device
from operands import Tensor
from rows import RIGHT, WRONG, Row, Stopped

import tensorc

LLAMA_8B = {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32}
LLAMA_8B |= {"num_attention_heads": 32, "num_key_value_heads": 8, "vocab_size": 128256}
SMALL = {"hidden_size": 128, "intermediate_size": 128, "num_hidden_layers": 1}
SMALL |= {"num_attention_heads": 1, "num_key_value_heads": 1, "vocab_size": 64}
PROMPT, CACHE, GROUP = 128, 512, 128
TOLERANCE = 0.1  # of the logits' root mean square, through all the layers


def quantized(name: str, linear: Any) -> tensorc.Layer:
    """Also leaves the linear layer with what its 4 bits mean."""
    blocks = linear.weight.float().unflatten(1, (-1, GROUP))
    scales = (blocks.abs().amax(2, keepdim=True) / 7).bfloat16()
    codes = (blocks / scales).round()
    linear.weight.copy_((codes * scales).flatten(1))
    nibbles = (codes + 8).byte().view(len(codes), -1, 4, 2).mT.flatten(1)
    planes = {"values": nibbles[:, ::2] | nibbles[:, 1::2] << 4}
    planes["scales"] = scales[..., 0].T.contiguous()
    type = "Tensor<u4, [R, C], Scale<bf16, block: 128, zero: 8, layout: repacked>>"
    return tensorc.Layer(name, type, tuple(linear.weight.shape), True, planes, {})


class Llama:
    def __init__(self, device: Device, is_rehearsal: bool) -> None:
        import transformers

        torch.manual_seed(0)
        torch.set_grad_enabled(False)
        self.device, config = (
            device,
            transformers.LlamaConfig(**SMALL if is_rehearsal else LLAMA_8B),
        )
        with torch.device(device.name):
            self.model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
            self.ids = torch.randint(config.vocab_size, (1, 3 if is_rehearsal else PROMPT))
        linears = [(n, m) for n, m in self.model.eval().named_modules() if n.endswith("_proj")]
        self.layers = [quantized(*each) for each in linears]
        self.expected = self.model(self.ids).logits[0, -1].float()

    def pack(self) -> None:
        from tensorc.transformers import _modules

        for layer in self.layers:
            weight = _modules.Packed(layer, torch.bfloat16)
            self.model.set_submodule(layer.name, _modules.PackedLinear(weight, None))
        _modules.load_kernels(self.model)

    def judge(self, logits: Tensor) -> float:
        error = float((logits.float() - self.expected).norm() / self.expected.norm())
        if not error <= TOLERANCE:
            raise Stopped(WRONG, f"the logits are off by {error:.2g} of their size")
        return error / TOLERANCE

    def time(self) -> Row:
        import transformers

        cache = transformers.StaticCache(self.model.config, max_cache_len=CACHE)
        self.model(self.ids[:, :-1], past_key_values=cache)
        torch.compiler.reset()
        forward = torch.compile(self.model, fullgraph=True, backend=self.device.compiler)
        token = self.ids[:, -1:].clone()

        def step() -> Tensor:
            return forward(token, past_key_values=cache).logits[0, -1]

        share = self.judge(step())
        times = [1e6 * seconds for seconds in self.device.time(self.device.capture(step))]
        row = {"us": statistics.median(times), "fastest_us": min(times), "slowest_us": max(times)}
        return row | {"status": RIGHT, "error_share": share, "tokens_per_second": 1e6 / row["us"]}
