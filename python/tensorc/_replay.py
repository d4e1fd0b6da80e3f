"""Eager calls on a GPU, at the cost of a look-up.

The first call with some shapes, strides, dtypes and numbers goes through the op. It is recorded,
and a later one that differs only in its addresses goes straight to the launcher.
"""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

import torch

from . import _torch
from ._arguments import Call, Quantized, complete, filling, is_array, results
from ._errors import ArgumentError
from ._formats import is_coded
from ._layout import needs_copy
from ._program import REMEMBERED_SHAPES, Program, Request

Replay = Callable[[list[Any], list[int]], Any]  # of a call's tensors and their addresses
Bind = Callable[[tuple[Any, ...], dict[str, Any]], tuple[Program, Call]]
Run = Callable[[Program, Call], Any]

Tensor, Parameter = torch.Tensor, torch.nn.Parameter
NUMBERS = (int, float, bool)
count_modes, tracing_state = torch._C._len_torch_dispatch_stack, torch._C._get_tracing_state
increment_version = torch.autograd.graph.increment_version


def _flattened(values: Any, key: list[Any]) -> list[Any]:
    """The planes of each argument side by side. The key learns where they came from."""
    flat: list[Any] = []
    for value in values:
        kind = type(value)
        if kind is Quantized:
            flat += value
            key.append(len(flat))
        elif kind is dict:
            flat += value.values()
            key.append((len(flat), *value))
        else:
            flat.append(value)
    return flat


def _maker(program: Program, call: Call, index: int, first: Tensor) -> Callable[[], Tensor]:
    """Makes planes like the one that the first call made."""
    plane, like = program.signature.planes[index], {"dtype": first.dtype, "device": first.device}
    if plane.is_filled and first.ndim:
        return partial(torch.empty, *first.shape, **like)
    return partial(torch.full, first.shape, filling(plane, call.planes[index]), **like)


def _record(program: Program, call: Call, tensors: list[Tensor]) -> Replay | None:
    """None where the call needs a copy, or does not show which tensor is which plane."""
    signature, device = program.signature, tensors[0].device
    ordinal, places = _torch.gpu_of(device), {id(tensor): i for i, tensor in enumerate(tensors)}
    if ordinal is None or len(places) < len(tensors):
        return None
    planes = complete(signature, call, _torch.Tensors(), tensors[0]).planes
    if any(needs_copy(p, t.shape, t.stride()) for p, t in zip(signature.planes, planes, strict=True)):
        return None
    new = [i for i, plane in enumerate(call.planes) if not is_array(plane)]
    places |= {id(planes[i]): len(tensors) + n for n, i in enumerate(new)}
    order, layouts = [places[id(t)] for t in planes], tuple(map(_torch.layout_of, planes))
    request = Request(order, layouts, call.scalars, tuple(call.extents))
    recording = program.record(request, ordinal, len(places))
    makers = [_maker(program, call, i, planes[i]) for i in new]
    if size := recording.workspace_bytes:
        makers.append(partial(torch.empty, size, dtype=torch.uint8, device=device))
    changed = [order[i] for i in signature.written if i not in new]
    present, extents = _presenter(program, new, order), request.extents

    def replay(tensors: list[Any], addresses: list[int]) -> Any:
        for make in makers:
            tensors.append(made := make())
            addresses.append(made.data_ptr())
        try:
            recording.launch(_torch.current_stream(ordinal), addresses)
        except ArgumentError as error:
            raise program.refusal(error, extents) from None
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
        return results(signature, Call(given, [], []), Call(planes, [], []), _torch.Tensors())

    return present


def eager(bind: Bind, run: Run) -> Callable[[tuple[Any, ...], dict[str, Any]], Any]:
    """`bind` and `run` are the two halves of a kernel's general call."""
    replays: dict[tuple[Any, ...], Replay | None] = {}

    def call(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        key: list[Any] = [*kwargs]
        tensors, addresses = [], []
        try:
            for value in _flattened((*args, *kwargs.values()) if kwargs else args, key):
                kind = type(value)
                if kind is Tensor or kind is Parameter:
                    key += value.shape, value.stride(), value.dtype, value.device
                    tensors.append(value)
                    addresses.append(value.data_ptr())
                elif value is None:
                    key.append(None)
                elif kind in NUMBERS:
                    key.append((repr(value),))  # 0.0 equals -0.0, and 1 equals True
                else:
                    tensors.clear()
                    break
        except RuntimeError:  # it has no memory of its own, as under vmap
            tensors.clear()
        if not tensors or count_modes() or tracing_state():
            return run(*bind(args, kwargs))
        if replay := replays.get(known := tuple(key)):
            return replay(tensors, addresses)
        program, bound = bind(args, kwargs)
        result = run(program, bound)
        if len(replays) >= REMEMBERED_SHAPES:
            replays.clear()
        if known not in replays:
            replays[known] = _record(program, bound, tensors)
        return result

    return call
