"""Eager calls on a GPU, at the cost of a look-up.

The first call with some shapes, strides, dtypes and numbers goes through the op. It is recorded,
and a later one that differs only in its addresses goes straight to the launcher.
"""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter

from . import _tensors
from ._arguments import Call, Quantized, complete, filling, is_array, results
from ._errors import ArgumentError
from ._formats import is_coded
from ._launcher import failure
from ._layout import needs_copy
from ._program import REMEMBERED_SHAPES, Program, Request

Replay = Callable[[list[Any], list[int]], Any]  # of a call's tensors and their addresses
Bind = Callable[[tuple[Any, ...], dict[str, Any]], tuple[Program, Call]]
Run = Callable[[Program, Call], Any]

NUMBERS = (int, float, bool)
# Looking each up on a tensor would cost as much as calling it.
is_dense, device_of, address_of = Tensor.is_contiguous, Tensor.get_device, Tensor.data_ptr
count_modes, is_tracing = torch._C._len_torch_dispatch_stack, torch._C._is_tracing
increment_version = torch._C._increment_version
current_device = getattr(torch._C, "_cuda_getDevice", int)  # a build for the CPU has none


def allocator(device: torch.device) -> Callable[..., Tensor]:
    """What Inductor's code calls, at a third of torch.empty's cost. It takes the current device."""
    empty: Callable[..., Tensor] = getattr(torch._C._dynamo.guards, f"_empty_strided_{device.type}")
    return empty


def _maker(program: Program, call: Call, index: int, first: Tensor) -> Callable[[], Tensor]:
    """Makes planes like the one that the first call made."""
    plane, like = program.signature.planes[index], {"dtype": first.dtype, "device": first.device}
    if plane.is_filled:
        return partial(allocator(first.device), tuple(first.shape), first.stride(), first.dtype)
    return partial(torch.full, first.shape, filling(plane, call.planes[index]), **like)


def _record(program: Program, call: Call, tensors: list[Tensor]) -> Replay | None:
    """None where the call needs a copy. Its tensors are distinct, so each shows its plane."""
    signature, device = program.signature, tensors[0].device
    ordinal, places = _tensors.gpu_of(device), {id(tensor): i for i, tensor in enumerate(tensors)}
    if ordinal is None:
        return None
    planes = complete(signature, call, _tensors.Tensors(), tensors[0]).planes
    if any(
        needs_copy(p, t.shape, t.stride()) for p, t in zip(signature.planes, planes, strict=True)
    ):
        return None
    new = [i for i, plane in enumerate(call.planes) if not is_array(plane)]
    places |= {id(planes[i]): len(tensors) + n for n, i in enumerate(new)}
    order, layouts = [places[id(t)] for t in planes], tuple(map(_tensors.layout_of, planes))
    request = Request(order, layouts, call.scalars, tuple(call.extents))
    recording = program.record(request, ordinal)
    makers = [_maker(program, call, i, planes[i]) for i in new]
    if size := recording.workspace_bytes:
        makers.append(partial(allocator(device), (size,), (1,), torch.uint8))
    changed = [order[i] for i in signature.written if i not in new]
    present, extents = _presenter(program, new, order), request.extents
    launch, pack, count = recording.replay, recording.pack, recording.count
    stream_of = _tensors.current_stream

    def replay(tensors: list[Any], addresses: list[int]) -> Any:
        if current_device() != ordinal:
            with torch.cuda.device(ordinal):
                return replay(tensors, addresses)
        for make in makers:
            tensors.append(made := make())
            addresses.append(address_of(made))
        if outcome := launch(pack(recording.handle, stream_of(ordinal), count, *addresses)):
            error = failure(outcome)
            raise program.refusal(error, extents) if isinstance(error, ArgumentError) else error
        if changed:
            increment_version([tensors[i] for i in changed])
        return present(tensors)

    return replay


def _presenter(program: Program, new: list[int], order: list[int]) -> Callable[[list[Any]], Any]:
    """Gives a call's result from its tensors, of which the planes `new` were not given."""
    signature = program.signature
    if len(signature.written) == 1 and not is_coded(signature.planes[signature.written[0]].format):
        return itemgetter(order[signature.written[0]])

    def present(tensors: list[Any]) -> Any:
        planes = [tensors[i] for i in order]
        given = [None if i in new else plane for i, plane in enumerate(planes)]
        return results(signature, Call(given, [], []), Call(planes, [], []), _tensors.Tensors())

    return present


def eager(bind: Bind, run: Run) -> Callable[[tuple[Any, ...], dict[str, Any]], Any]:
    """`bind` and `run` are the two halves of a kernel's general call.

    The way to a replay is written out in one function, because every call on it counts.
    """
    replays: dict[tuple[Any, ...], Replay | None] = {}
    latest: tuple[list[Any], Replay | None] = [], None

    def call(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        key: list[Any] = [(*kwargs, len(args))] if kwargs else []
        tensors = []
        try:
            for argument in (*args, *kwargs.values()) if kwargs else args:
                planes: Any = (argument,)
                if (kind := type(argument)) is Quantized:
                    planes = argument
                    key.append(kind)
                elif kind is dict:
                    planes = argument.values()
                    key.append(tuple(argument))
                for x in planes:
                    if (kind := type(x)) is Tensor or kind is Parameter:
                        tensors.append(x)
                        key += x.shape, is_dense(x) or x.stride(), x.dtype, device_of(x)
                    elif x is None:
                        key.append(None)
                    elif kind in NUMBERS:
                        key.append(repr(x))  # 0.0 equals -0.0, and 1 equals True
                    else:
                        raise NotImplementedError
            addresses = [*map(address_of, tensors)]
        except RuntimeError:  # also where a tensor has no memory of its own, as under vmap
            tensors.clear()
        if not tensors or count_modes() or is_tracing():
            return run(*bind(args, kwargs))
        nonlocal latest
        known, replay = latest
        if key != known:  # comparing is quicker than hashing
            replay = replays.get(tuple(key))
            latest = key, replay
        if replay:
            return replay(tensors, addresses)
        program, bound = bind(args, kwargs)
        result = run(program, bound)
        if len(replays) >= REMEMBERED_SHAPES:
            replays.clear()
        if tuple(key) not in replays and len({*map(id, tensors)}) == len(tensors):
            replays[tuple(key)] = _record(program, bound, tensors)
        latest = key, replays.get(tuple(key))
        return result

    return call
