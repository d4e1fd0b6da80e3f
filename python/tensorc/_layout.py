"""Checks an array against its plane, and gives its rows as the kernel sees them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ._errors import ArgumentError
from ._formats import dtypes_for
from ._signature import Plane


class Layout(NamedTuple):
    """An array without its address."""

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements


class Rows(NamedTuple):
    """A plane in memory."""

    counts: tuple[int, ...]  # along each dimension that has a stride
    strides: tuple[int, ...]  # in bytes
    row_bytes: int
    row_entries: int

    def span(self) -> int:
        """The bytes from the first to the last."""
        if self.row_bytes == 0 or 0 in self.counts:
            return 0
        steps = zip(self.counts, self.strides, strict=True)
        return self.row_bytes + sum((count - 1) * stride for count, stride in steps)

    def solid_bytes(self) -> int:
        """The bytes before the first gap."""
        solid = min(self.row_bytes, self.span())
        for stride, count in sorted(zip(self.strides, self.counts, strict=True)):
            solid *= count if stride == solid else 1
        return solid

    def may_overlap(self) -> bool:
        covered = self.row_bytes
        for stride, count in sorted(zip(self.strides, self.counts, strict=True)):
            if count > 1 and stride < covered:
                return self.span() > 0
            covered += (count - 1) * stride
        return False


# The stride of a dimension of one entry is never used, and libraries leave any number there.
IDLE_STRIDE_MULTIPLE = 128


def needs_copy(plane: Plane, shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether the kernel could not read an input where it lies."""
    if plane.swizzled:
        return not _is_dense(shape, strides)
    return not _is_dense(shape[-1:], strides[-1:]) or any(stride < 0 for stride in strides)


def _is_dense(shape: Sequence[int], strides: Sequence[int]) -> bool:
    steps = enumerate(zip(shape, strides, strict=True))
    return all(length <= 1 or stride == math.prod(shape[d + 1 :]) for d, (length, stride) in steps)


def _element_strides(plane: Plane, shape: list[int], layout: Layout) -> list[int]:
    """Dimensions of one entry may be added or left out, and a swizzled plane has any shape."""
    if 0 in shape and 0 in layout.shape and (plane.role != "values" or [*layout.shape] == shape):
        return [0] * len(shape)
    if plane.swizzled and math.prod(shape) == math.prod(layout.shape):
        if not _is_dense(layout.shape, layout.strides):
            raise ArgumentError(f"'{plane.name}' must be contiguous, because it is swizzled")
        return [math.prod(shape[d + 1 :]) for d in range(len(shape))]
    if [n for n in shape if n != 1] != [n for n in layout.shape if n != 1] or (
        plane.role == "values" and [*layout.shape] != shape
    ):
        unit = ", packed into bytes," if plane.bits < 8 else ""
        raise ArgumentError(
            f"'{plane.name}'{unit} must have the shape {shape}, and has {[*layout.shape]}"
        )
    given = (stride for n, stride in zip(layout.shape, layout.strides, strict=True) if n != 1)
    strides = [0 if length == 1 else next(given) for length in shape]
    if not _is_dense(shape[-1:], strides[-1:]) or any(stride < 0 for stride in strides):
        raise ArgumentError(
            f"'{plane.name}' must have a dense last dimension and no negative stride, "
            f"and its strides are {[*layout.strides]}"
        )
    return strides


def rows_of(plane: Plane, tensor_shape: list[int], layout: Layout) -> Rows:
    dtypes = dtypes_for(plane.format)
    if layout.dtype not in dtypes:
        raise ArgumentError(f"'{plane.name}' must be {' or '.join(dtypes)}, and is {layout.dtype}")
    shape = plane.stored_shape(tensor_shape)
    element_bytes = max(plane.bits // 8, 1)
    strides = [stride * element_bytes for stride in _element_strides(plane, shape, layout)]
    outer = max(len(shape) - 1 - plane.swizzled, 0)
    covered = row_bytes = math.prod(shape[outer:]) * element_bytes
    for d in reversed(range(outer)):
        if shape[d] == 1:
            strides[d] = covered + -covered % IDLE_STRIDE_MULTIPLE
        covered = max(covered, strides[d] * shape[d])
    entries = plane.entries(tensor_shape)
    rows = Rows(tuple(shape[:outer]), tuple(strides[:outer]), row_bytes, math.prod(entries[-1:]))
    if plane.is_mut and rows.may_overlap():
        raise ArgumentError(f"'{plane.name}' is written, so its rows must not overlap")
    return rows
