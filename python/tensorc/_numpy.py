"""Runs a kernel on NumPy arrays, in the simulator. NumPy lacks bf16, so float32 stands for it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arguments import Call, complete, results
from ._errors import ArgumentError
from ._formats import DTYPES, is_coded
from ._launcher import Request
from ._layout import Layout, needs_copy
from ._program import Program
from ._signature import Plane

Array = NDArray[Any]


class Arrays:
    def filled(self, plane: Plane, shape: list[int], value: float, like: None) -> Array:
        dtype = "uint8" if is_coded(plane.format) else DTYPES[plane.format]
        return np.full(shape, value, "float32" if dtype == "bfloat16" else dtype)

    def presented(self, plane: Plane, array: Array) -> Array:
        return array


def _to_bf16(array: Array) -> Array:
    """Rounds to nearest even."""
    bits = array.view(np.uint32).astype(np.int64)
    rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return np.where(np.isnan(array), bits >> 16 | 0x40, rounded).astype(np.uint16, order="C")


def _from_bf16(codes: Array) -> Array:
    return np.asarray(codes.astype(np.uint32) << np.uint32(16)).view(np.float32)


def _stored(name: str, plane: Plane, given: Any) -> Array:
    """The array that the kernel gets, which is `given` itself where that can be."""
    if not isinstance(given, np.ndarray | np.generic):
        kind = type(given).__name__
        raise ArgumentError(f"{name}: '{plane.name}' must be a tensor or an array, not {kind}")
    if plane.is_mut and not (isinstance(given, np.ndarray) and given.flags.writeable):
        raise ArgumentError(f"{name}: '{plane.name}' is written, and its array is read-only")
    array = np.asarray(given)
    if plane.format == "bf16" and array.dtype.name not in ("float32", "uint16", "bfloat16"):
        wanted = "float32, or the bits of bf16 as uint16"
        raise ArgumentError(f"{name}: '{plane.name}' must be {wanted}, and is {array.dtype}")
    is_odd = not array.dtype.isnative or not array.flags.aligned
    if is_odd or needs_copy(plane, array.shape, _strides(array)):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    return _to_bf16(array) if plane.format == "bf16" and array.dtype == np.float32 else array


def _strides(array: Array) -> tuple[int, ...]:
    return tuple(stride // max(array.itemsize, 1) for stride in array.strides)


def _layout(plane: Plane, array: Array) -> Layout:
    holds_bf16 = plane.format == "bf16" and array.dtype == np.uint16
    return Layout("bfloat16" if holds_bf16 else array.dtype.name, array.shape, _strides(array))


def run(program: Program, call: Call) -> Any:
    signature = program.signature
    completed = complete(signature, call, Arrays(), None)
    given = list(zip(signature.planes, completed.planes, strict=True))
    stored = [_stored(signature.name, plane, array) for plane, array in given]
    layouts = tuple(_layout(*pair) for pair in zip(signature.planes, stored, strict=True))
    addresses = [array.ctypes.data for array in stored]
    program.simulate(Request(addresses, layouts, call.scalars, tuple(call.extents)))
    for (plane, array), copy in zip(given, stored, strict=True):
        if plane.is_mut and not np.may_share_memory(array, copy):
            array[...] = copy if copy.itemsize == array.itemsize else _from_bf16(copy)
    return results(signature, call, completed, Arrays())
