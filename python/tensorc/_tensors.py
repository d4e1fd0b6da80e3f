"""Where PyTorch's tensors lie, and how new ones are made."""

from functools import cache
from typing import Any

import torch

from ._formats import DTYPES, is_coded
from ._layout import Layout
from ._signature import Plane

# Releases before 2.8 lack the narrowest formats, whose codes then stay uint8.
TORCH_DTYPES = {format: getattr(torch, name, torch.uint8) for format, name in DTYPES.items()}

# torch.cuda.current_stream() takes longer than a whole call. A build for the CPU has neither.
current_stream: Any = getattr(torch._C, "_cuda_getCurrentRawStream", None)


@cache
def _name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def gpu_of(device: torch.device) -> int | None:
    return device.index if device.type == "cuda" else None


def layout_of(tensor: torch.Tensor) -> Layout:
    return Layout(_name_of(tensor.dtype), tensor.shape, tensor.stride())


class Tensors:
    """Coded planes are made as uint8, because Inductor can fill neither FP4 nor E8M0."""

    def filled(self, plane: Plane, shape: list[int], value: float, like: Any) -> torch.Tensor:
        dtype = torch.uint8 if is_coded(plane.format) else TORCH_DTYPES[plane.format]
        if plane.is_filled:
            return torch.empty(shape, dtype=dtype, device=like.device)
        return torch.full(shape, value, dtype=dtype, device=like.device)

    def presented(self, plane: Plane, array: torch.Tensor) -> torch.Tensor:
        dtype = TORCH_DTYPES.get(plane.format, torch.uint8)
        return array if array.dtype == dtype else array.view(dtype)
