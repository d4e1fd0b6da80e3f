"""Calls tensorc's kernels on PyTorch tensors and NumPy arrays.

    linear = tensorc.load("linear.tsr")
    y = linear(x, tensorc.Quantized(values, scales, tensor_scale=scale))

Tensors on a GPU launch on the current stream. Those on the CPU run in the PTX simulator.
"""

from ._arguments import Quantized
from ._checkpoint import Checkpoint, Layer
from ._compiler import cmake_prefix
from ._errors import (
    ArgumentError,
    CheckpointError,
    CompileError,
    CompileWarning,
    Diagnostic,
    Error,
    LaunchError,
)
from ._kernel import Kernel, load

__all__ = [
    "ArgumentError",
    "Checkpoint",
    "CheckpointError",
    "CompileError",
    "CompileWarning",
    "Diagnostic",
    "Error",
    "Kernel",
    "LaunchError",
    "Layer",
    "Quantized",
    "cmake_prefix",
    "load",
]
