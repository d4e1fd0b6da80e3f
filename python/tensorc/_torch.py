"""Each kernel as a PyTorch custom op, which writes its `mut` planes and returns nothing."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from . import _tensors
from ._arguments import Call, complete, results
from ._errors import ArgumentError
from ._formats import FLOATS
from ._launcher import Strided
from ._layout import check_copied, needs_copy
from ._program import PROGRAMS, Program, Request
from ._replay import eager
from ._signature import Parameter, Plane, Signature
from ._tensors import Tensors, layout_of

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
    return f"({', '.join([*arguments, '*', 'int[] apart=[]'])}) -> ()"


def _check_devices(signature: Signature, *arguments: Any, apart: Sequence[int] = ()) -> None:
    """It is also the fake kernel, which is what runs if any one tensor is on the meta device."""
    device = arguments[0].device
    for plane, tensor in zip(signature.planes, arguments, strict=False):
        if tensor.device != device:
            first = f"'{signature.planes[0].name}' is on {device}"
            raise ArgumentError(f"{signature.name}: {first}, and '{plane.name}' on {tensor.device}")


def _place_of(tensor: torch.Tensor) -> Strided:
    size = tensor.element_size()
    return Strided(tensor.data_ptr(), size, tensor.shape, [size * s for s in tensor.stride()])


def _allocate(device: torch.device, keeper: list[torch.Tensor], size: int) -> int:
    """A workspace for one call. The allocator hands its bytes out again only to work that comes
    later on the same stream, and under capture takes them from the graph's own pool.
    """
    keeper.append(torch.empty(size, dtype=torch.uint8, device=device))
    return int(keeper[-1].data_ptr())


def _unsigned(scalars: Sequence[Parameter], numbers: Sequence[Any]) -> list[Any]:
    pairs = zip(scalars, numbers, strict=False)
    return [number % 2**64 if scalar.type == "u64" else number for scalar, number in pairs]


def _launch(program: Program, given: Sequence[torch.Tensor], numbers: Sequence[Any]) -> None:
    signature, device = program.signature, given[0].device
    tensors, layouts, copied = [], [], set()  # copies must live until they are launched on
    for i, (plane, tensor) in enumerate(zip(signature.planes, given, strict=True)):
        is_odd = not plane.is_mut and not tensor.is_contiguous()
        if is_odd and needs_copy(plane, tensor.shape, tensor.stride()):
            tensor = tensor.contiguous()
            copied.add(i)
        tensors.append(tensor)
        layouts.append(layout_of(tensor))
    if copied:
        check_copied(signature.planes, [_place_of(tensor) for tensor in given], copied)
    scalars = _unsigned(signature.scalars, numbers)
    addresses = [tensor.data_ptr() for tensor in tensors]
    request = Request(addresses, tuple(layouts), scalars, tuple(numbers[len(scalars) :]))
    if (ordinal := _tensors.gpu_of(device)) is not None:
        program.launch(
            request, ordinal, _tensors.current_stream(ordinal), partial(_allocate, device, tensors)
        )
    elif device.type == "cpu":
        program.simulate(request)
    else:
        raise ArgumentError(f"it runs on CUDA or the CPU, not on {device}")


def _separated(signature: Signature, given: Sequence[Any], apart: Sequence[int]) -> list[Any]:
    """Copies the inputs that were apart from the outputs in the program, and no longer are."""
    places = [_place_of(tensor) for tensor in given]
    return [
        tensor.clone()
        if i in apart and any(places[i].overlaps(places[j]) for j in signature.written)
        else tensor
        for i, tensor in enumerate(given)
    ]


def _execute(program: Program, *arguments: Any, apart: Sequence[int] = ()) -> None:
    """Inductor drops a clone, and may then pass one buffer both to be read and to be written."""
    signature = program.signature
    _check_devices(signature, *arguments)
    tensors, numbers = arguments[: len(signature.planes)], arguments[len(signature.planes) :]
    try:
        _launch(program, _separated(signature, tensors, apart) if apart else tensors, numbers)
    except ArgumentError as error:
        raise program.refusal(error, numbers[len(signature.scalars) :]) from None
    # Lets autograd notice that a tensor it saved has changed.
    torch.autograd.graph.increment_version([tensors[i] for i in signature.written])


def _implementation(program: Program) -> Callable[..., None]:
    """A compiled graph calls the op itself, so that has replays of its own."""
    planes, scalars = len(program.signature.planes), program.signature.scalars

    def bind(arguments: tuple[Any, ...], _: object) -> tuple[Program, Call]:
        numbers = _unsigned(scalars, arguments[planes:])
        return program, Call([*arguments[:planes]], numbers, [*arguments[planes + len(scalars) :]])

    replaying = eager(
        bind, lambda _, call: _execute(program, *call.planes, *call.scalars, *call.extents)
    )

    def execute(*arguments: Any, apart: Sequence[int] = ()) -> None:
        try:
            replaying(arguments, {})
        except ArgumentError:
            if not apart:
                raise
            _execute(program, *arguments, apart=apart)

    return execute


def _define(program: Program) -> None:
    """torch.library.custom_op would do this too, at several times the cost of each call."""
    name = program.identity
    with _defining:
        if name in _ops:
            return
        schema, tags = _schema(program.signature), (torch.Tag.pt2_compliant_tag,)
        torch.library.define(f"tensorc::{name}", schema, lib=_library, tags=tags)
        op = getattr(torch.ops.tensorc, name).default
        torch.library.register_kernel(op, None, _implementation(program), lib=_library)
        torch.library.register_fake(op, partial(_check_devices, program.signature), lib=_library)
        _ops[name] = op


def op_of(program: Program) -> "torch._ops.OpOverload":
    if program.identity not in _ops:
        _define(program)
    return _ops[program.identity]


def _traceable(plane: Plane, tensor: torch.Tensor) -> torch.Tensor:
    """Inductor fails on an op that writes anything and has an E8M0 argument."""
    if plane.format != "f8e8m0" or str(tensor.dtype) != "torch.float8_e8m0fnu":
        return tensor
    if plane.is_mut:  # nor can it write through a view of another dtype
        raise ArgumentError(f"under torch.compile, pass '{plane.name}' as uint8, or leave it out")
    return tensor.view(torch.uint8)


def _inputs_apart(signature: Signature, planes: Sequence[torch.Tensor]) -> list[int]:
    """Those that are views of no tensor that is written."""
    bases = [tensor if tensor._base is None else tensor._base for tensor in planes]
    return [
        i for i, base in enumerate(bases) if not any([base is bases[j] for j in signature.written])
    ]


def _signed(scalar: Parameter, value: Any) -> Any:
    """The op's integers have 64 bits and a sign."""
    is_large = scalar.type == "u64" and isinstance(value, int) and value >= 2**63
    return value - 2**64 if is_large else value


def run(program: Program, call: Call, like: torch.Tensor) -> Any:
    signature, op = program.signature, op_of(program)
    completed = complete(signature, call, Tensors(), like)
    scalars = [_signed(*pair) for pair in zip(signature.scalars, call.scalars, strict=True)]
    if torch.compiler.is_compiling():
        apart = _inputs_apart(signature, completed.planes)
        planes = [_traceable(*p) for p in zip(signature.planes, completed.planes, strict=True)]
        op(*planes, *scalars, *call.extents, apart=apart)
    else:
        op(*completed.planes, *scalars, *call.extents)
    return results(signature, call, completed, Tensors())


# Those that were loaded before PyTorch was imported.
for _program in list(PROGRAMS.values()):
    _define(_program)
