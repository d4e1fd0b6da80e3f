"""Each kernel as a PyTorch custom op, which writes its `mut` planes and returns nothing."""

import threading
from functools import cache, partial
from typing import Any

import torch

from ._arguments import Call, complete, results
from ._errors import ArgumentError
from ._formats import DTYPES, FLOATS, is_coded
from ._launcher import Request
from ._layout import Layout, needs_copy
from ._program import PROGRAMS, Program
from ._signature import Plane, Signature

# Releases before 2.8 lack the narrowest formats, whose codes then stay uint8.
TORCH_DTYPES = {format: getattr(torch, name, torch.uint8) for format, name in DTYPES.items()}

_library = torch.library.Library("tensorc", "FRAGMENT")  # type: ignore[no-untyped-call]
_ops: dict[str, "torch._ops.OpOverload"] = {}
_defining = threading.Lock()


def _schema(signature: Signature) -> str:
    """The suffixes keep a name such as `lambda` from being one of Python's keywords."""
    arguments = []
    for i, plane in enumerate(signature.planes):
        name = f"{plane.name.partition('.')[0]}_{plane.role}"
        arguments.append(f"Tensor(a{i}!) {name}" if plane.is_mut else f"Tensor {name}")
    for scalar in signature.scalars:
        kind = "float" if scalar.type in FLOATS else "bool" if scalar.type == "bool" else "SymInt"
        arguments.append(f"{kind} {scalar.name}_value")
    arguments += [f"SymInt {extent}_extent" for extent in signature.extents]
    return f"({', '.join(arguments)}) -> ()"


@cache
def _name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _check_devices(signature: Signature, *arguments: Any) -> None:
    """It is also the fake kernel, which is what runs if any one tensor is on the meta device."""
    device = arguments[0].device
    for plane, tensor in zip(signature.planes, arguments, strict=False):
        if tensor.device != device:
            first = f"'{signature.planes[0].name}' is on {device}"
            raise ArgumentError(f"{signature.name}: {first}, and '{plane.name}' on {tensor.device}")


def _execute(program: Program, *arguments: Any) -> None:
    signature, device = program.signature, arguments[0].device
    _check_devices(signature, *arguments)
    tensors, layouts = [], []  # copies must live until they are launched on
    for plane, tensor in zip(signature.planes, arguments, strict=False):
        if not plane.is_mut and not tensor.is_contiguous():
            is_unreadable = needs_copy(plane, tensor.shape, tensor.stride())
            tensor = tensor.contiguous() if is_unreadable else tensor
        tensors.append(tensor)
        layouts.append(Layout(_name_of(tensor.dtype), tensor.shape, tensor.stride()))
    numbers = arguments[len(tensors) :]
    scalars, extents = numbers[: len(signature.scalars)], numbers[len(signature.scalars) :]
    request = Request([tensor.data_ptr() for tensor in tensors], tuple(layouts), scalars, extents)
    if device.type == "cuda":
        program.launch(request, device.index, torch.cuda.current_stream(device).cuda_stream)
    elif device.type == "cpu":
        program.simulate(request)
    else:
        raise ArgumentError(f"{signature.name}: it runs on CUDA or the CPU, not on {device}")
    # Lets autograd notice that a tensor it saved has changed.
    torch.autograd.graph.increment_version([tensors[i] for i in signature.written])


def _define(program: Program) -> None:
    """torch.library.custom_op would do this too, at several times the cost of each call."""
    name = program.identity
    with _defining:
        if name in _ops:
            return
        schema, tags = _schema(program.signature), (torch.Tag.pt2_compliant_tag,)
        torch.library.define(f"tensorc::{name}", schema, lib=_library, tags=tags)
        op = getattr(torch.ops.tensorc, name).default
        torch.library.register_kernel(op, None, partial(_execute, program), lib=_library)
        torch.library.register_fake(op, partial(_check_devices, program.signature), lib=_library)
        _ops[name] = op


def op_of(program: Program) -> "torch._ops.OpOverload":
    if program.identity not in _ops:
        _define(program)
    return _ops[program.identity]


class Tensors:
    """Coded planes are made as uint8, because Inductor can fill neither FP4 nor E8M0."""

    def filled(self, plane: Plane, shape: list[int], value: float, like: Any) -> torch.Tensor:
        dtype = torch.uint8 if is_coded(plane.format) else TORCH_DTYPES[plane.format]
        return torch.full(shape, value, dtype=dtype, device=like.device)

    def presented(self, plane: Plane, array: torch.Tensor) -> torch.Tensor:
        dtype = TORCH_DTYPES.get(plane.format, torch.uint8)
        return array if array.dtype == dtype else array.view(dtype)


def _traceable(plane: Plane, tensor: torch.Tensor) -> torch.Tensor:
    """Inductor fails on an op that writes anything and has an E8M0 argument."""
    if plane.format != "f8e8m0" or str(tensor.dtype) != "torch.float8_e8m0fnu":
        return tensor
    if plane.is_mut:  # nor can it write through a view of another dtype
        raise ArgumentError(f"under torch.compile, pass '{plane.name}' as uint8, or leave it out")
    return tensor.view(torch.uint8)


def run(program: Program, call: Call, like: torch.Tensor) -> Any:
    completed = complete(program.signature, call, Tensors(), like)
    planes = completed.planes
    if torch.compiler.is_compiling():
        planes = [_traceable(*pair) for pair in zip(program.signature.planes, planes, strict=True)]
    op_of(program)(*planes, *call.scalars, *call.extents)
    return results(program.signature, call, completed, Tensors())


# Those that were loaded before PyTorch was imported.
for _program in list(PROGRAMS.values()):
    _define(_program)
