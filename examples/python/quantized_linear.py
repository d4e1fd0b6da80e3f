"""An NVFP4 checkpoint's layer as a PyTorch module, run eagerly and under torch.compile.

It runs on a GPU if there is one, and otherwise in the simulator. It needs PyTorch and safetensors.
"""

from pathlib import Path

import torch
from safetensors.torch import load_file

import tensorc

EXAMPLES = Path(__file__).resolve().parents[1]


class QuantizedLinear(torch.nn.Module):
    def __init__(self, values: torch.Tensor, scales: torch.Tensor, tensor_scale: torch.Tensor):
        super().__init__()
        self.kernel = tensorc.load(EXAMPLES / "linear.tsr")
        self.values = torch.nn.Buffer(values)
        self.scales = torch.nn.Buffer(scales)
        self.tensor_scale = torch.nn.Buffer(tensor_scale)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        weight = tensorc.Quantized(self.values, self.scales, tensor_scale=self.tensor_scale)
        y: torch.Tensor = self.kernel(x.flatten(0, -2), weight)
        return y.view(*x.shape[:-1], y.shape[1])


def read_weight() -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """compressed-tensors stores the reciprocal of the tensor's scale."""
    file = load_file(EXAMPLES / "data/ct_nvfp4.safetensors")
    values = file["layer.weight_packed"].view(torch.float4_e2m1fn_x2)
    return values, file["layer.weight_scale"], file["layer.weight_global_scale"].reciprocal()


def read_case() -> tuple[torch.Tensor, torch.Tensor]:
    """Activations, and their exact product with the weight."""
    x = load_file(EXAMPLES / "data/original_96x256_bf16.safetensors")["x"]
    return x, load_file(EXAMPLES / "data/ct_nvfp4.expected.safetensors")["y"]


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    x, expected = read_case()
    layer = QuantizedLinear(*read_weight()).to(device)
    for name in ("eager", "compiled"):
        if name == "compiled":
            layer.compile(fullgraph=True)
        y = layer(x.to(device)).float().cpu()
        torch.testing.assert_close(y, expected, rtol=2**-8, atol=1e-5)  # one rounding to bf16
        print(f"{name} on {device}: all {y.numel()} outputs are right")


if __name__ == "__main__":
    main()
