"""Matches a call to the parameters, finds the extents, and makes the outputs that are missing.

torch.compile traces this file, so it uses only shapes, and those may be symbolic. The launcher
checks the arrays.
"""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from ._errors import ArgumentError
from ._formats import CODES_OF_ONE, FLOATS, INTEGERS, refusal, rounded
from ._formulas import solve
from ._signature import Parameter, Plane, Signature


class Quantized(NamedTuple):
    """The planes of a scaled tensor: PyTorch tensors or NumPy arrays, as far as its type has them.

    `tensor_scale` may also be a number. In a `mut` tensor, the planes left out are allocated.
    """

    values: Any = None
    scales: Any = None
    zeros: Any = None
    tensor_scale: Any = None


class Call(NamedTuple):
    """In the signature's order."""

    planes: list[Any]
    scalars: list[Any]
    extents: list[int]


class Library(Protocol):
    """PyTorch or NumPy."""

    def filled(self, plane: Plane, shape: list[int], value: float, like: Any) -> Any:
        """A new array, where `like` lies. For a coded format, `value` is a code."""

    def presented(self, plane: Plane, array: Any) -> Any:
        """An array from `filled`, as the caller should see it."""


def is_array(value: object) -> bool:
    return hasattr(value, "shape") and hasattr(value, "dtype")


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def by_name(signature: Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    names = [parameter.name for parameter in signature.parameters]
    if len(args) > len(names):
        raise ArgumentError(f"it takes {len(names)} arguments, and was given {len(args)}")
    given = {names[i]: value for i, value in enumerate(args)}
    for name, value in kwargs.items():
        if name in given:
            raise ArgumentError(f"'{name}' is given twice")
        if name not in names and name not in signature.extents:
            raise ArgumentError(f"it has no parameter or run-time extent '{name}'")
        given[name] = value
    return given


def _planes_of(parameter: Parameter, value: Any) -> list[Any]:
    roles = [plane.role for plane in parameter.planes]
    if len(roles) > 1 and parameter.planes[0].per_record and value is not None:
        if not isinstance(value, Mapping) or set(value) != set(roles):
            raise ArgumentError(f"'{parameter.name}' must be a dict of {', '.join(roles)}")
        return [_checked(plane, value[plane.role]) for plane in parameter.planes]
    if not isinstance(value, Quantized):
        if value is not None and len(roles) > 1:
            fields = ", ".join([f"{role}=..." for role in roles])
            raise ArgumentError(f"'{parameter.name}' must be a tensorc.Quantized({fields})")
        return [_checked(plane, value) for plane in parameter.planes]
    for role, array in zip(Quantized._fields, value, strict=True):
        if array is not None and role not in roles:
            raise ArgumentError(f"'{parameter.name}' has no {role}, only {', '.join(roles)}")
    return [_checked(plane, getattr(value, plane.role)) for plane in parameter.planes]


def _checked(plane: Plane, array: Any) -> Any:
    if is_array(array) or (array is None and plane.is_mut):
        return array
    if array is None:
        raise ArgumentError(f"'{plane.name}' is missing")
    if isinstance(array, (int, float)) and plane.role == "tensor_scale" and plane.format in FLOATS:
        return array
    raise ArgumentError(f"'{plane.name}' must be a tensor or an array, not {type(array).__name__}")


def _number(name: str, format: str, value: Any) -> Any:
    wanted = float if format in FLOATS else bool if format == "bool" else int
    if isinstance(value, (int, float) if wanted is float else wanted):
        # PyTorch's op takes no more than 64 bits. The exact range is checked at the launch.
        lowest, largest = INTEGERS["u64" if format == "u64" else "i64"]
        if wanted is int and not lowest <= value <= largest:
            raise refusal(name, format, value)
        return value
    if value is None:
        raise ArgumentError(f"'{name}' is missing")
    if hasattr(value, "node"):  # symbolic, under torch.export
        return value
    # Reading a PyTorch tensor would wait for the GPU.
    if is_array(value) and value.shape == () and not is_tensor(value):
        item = value.item()
        return _number(name, format, float(item) if is_array(item) else item)
    raise ArgumentError(f"'{name}' must be of type {wanted.__name__}, not {type(value).__name__}")


def _lengths(plane: Plane, array: Any) -> list[int]:
    """The tensor's shape, if its packed rows fill their bytes."""
    shape = list(array.shape)
    if len(shape) != len(plane.tensor_shape):
        wanted = len(plane.tensor_shape)
        raise ArgumentError(f"'{plane.name}' must have {wanted} dimensions, and has {len(shape)}")
    if shape and plane.bits < 8:
        shape[-1] = shape[-1] * 8 // plane.bits
    if plane.per_record:
        shape[-1] = shape[-1] // plane.per_record * (plane.block[-1] or 1)
    return shape


def _find_extents(signature: Signature, planes: list[Any], extents: dict[str, int]) -> None:
    clues = []
    for plane, array in zip(signature.planes, planes, strict=True):
        if plane.shows_shape and array is not None:
            for d, length in enumerate(_lengths(plane, array)):
                is_exact = plane.bits >= 8 or d + 1 < len(plane.tensor_shape)
                clues.append((plane.tensor_shape[d], length, is_exact))
    guess = False
    while len(extents) < len(signature.extents):
        count = len(extents)
        for value, length, is_exact in clues:
            # One guess may give exact clues, which then come before other guesses.
            if value not in extents and ((len(extents) == count) if guess else is_exact):
                solve(signature.formulas, value, length, extents, guess)
        if guess and len(extents) == count:
            name = [name for name in signature.extents if name not in extents][0]
            raise ArgumentError(f"the shapes do not give the extent {name}: pass {name}=...")
        guess = len(extents) == count


def bind(signature: Signature, given: dict[str, Any]) -> Call:
    """A plane is None or a number where `complete` has to make it."""
    planes = []
    for parameter in signature.parameters:
        if parameter.planes:
            planes += _planes_of(parameter, given.get(parameter.name))
    scalars = [_number(p.name, p.type, given.get(p.name)) for p in signature.scalars]
    extents = {n: _number(n, "i32", given[n]) for n in signature.extents if n in given}
    _find_extents(signature, planes, extents)
    return Call(planes, scalars, [extents[name] for name in signature.extents])


def new_shape(signature: Signature, plane: Plane, call: Call) -> list[int]:
    """A swizzled matrix is flat, so that nobody takes it for a plain one."""
    shape = plane.stored_shape(signature.shape_of(plane, call.extents))
    return [*shape[:-2], shape[-2] * shape[-1]] if plane.swizzled else shape


def filling(plane: Plane, given: float | None) -> float:
    if given is None:
        if plane.blank and plane.bits < 8:  # in each part of a byte
            mask = (1 << plane.bits) - 1
            return (plane.blank & mask) * (255 // mask)
        return plane.blank and CODES_OF_ONE.get(plane.format, plane.blank)
    scale = rounded(plane.name, plane.format, given)
    if scale == 0 and given != 0:
        raise refusal(plane.name, plane.format, given)
    return scale


def complete(signature: Signature, call: Call, library: Library, like: Any) -> Call:
    """A new tensor means zero, and has a tensor-level scale of 1."""
    planes = []
    for plane, array in zip(signature.planes, call.planes, strict=True):
        if not is_array(array):
            try:
                shape, value = new_shape(signature, plane, call), filling(plane, array)
            except ArgumentError as error:
                raise ArgumentError(f"{signature.name}: {error}")  # noqa: B904
            array = library.filled(plane, shape, value, like)
        planes.append(array)
    return Call(planes, call.scalars, call.extents)


def results(signature: Signature, given: Call, completed: Call, library: Library) -> Any:
    """The `mut` tensors: None, the only one, or a tuple."""
    arrays = {}
    for plane, old, new in zip(signature.planes, given.planes, completed.planes, strict=True):
        if plane.is_mut:
            arrays[plane.name] = old if is_array(old) else library.presented(plane, new)
    tensors: list[Any] = []
    for parameter in signature.parameters:
        if parameter.is_mut:
            planes = {plane.role: arrays[plane.name] for plane in parameter.planes}
            if len(planes) == 1:
                tensors.extend(planes.values())
            else:
                tensors.append(planes if parameter.planes[0].per_record else Quantized(**planes))
    if len(tensors) > 1:
        return tuple(tensors)
    return tensors[0] if tensors else None
