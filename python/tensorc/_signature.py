"""A kernel's parameters and planes, which are the same on every target."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ._errors import ArgumentError
from ._formulas import Value, dimension, read_formulas

SWIZZLE_ROWS, SWIZZLE_COLUMNS = 128, 4


def ceil_div(a: int, b: int) -> int:
    return (a + b - 1) // b


@dataclass(frozen=True)
class Plane:
    """One array of a tensor."""

    name: str  # such as "w.scales"
    role: str
    format: str
    bits: int
    block: tuple[int | None, ...]
    layout: str
    blank: int  # what the entries of a new one are
    is_mut: bool
    is_loaded: bool
    is_filled: bool  # the kernel writes every byte of it, and reads none
    is_unsigned: bool  # although its format has a sign
    tensor_shape: tuple[Value, ...]
    per_record: int  # the entries that a record has in it, or 0 if the tensor has none

    @property
    def shows_shape(self) -> bool:
        return self.role == "values" or self.per_record > 0

    @property
    def swizzled(self) -> bool:
        return self.layout == "swizzled"

    def entries(self, tensor_shape: list[int]) -> list[int]:
        """Along each dimension, in the order in which those are stored."""
        blocks = enumerate(self.block)
        counts = [ceil_div(tensor_shape[d], block) if block else 1 for d, block in blocks]
        if self.per_record:
            counts[-1] *= self.per_record
        return [*counts[:-2], counts[-1], counts[-2]] if self.layout == "transposed" else counts

    def stored_shape(self, tensor_shape: list[int]) -> list[int]:
        """The array's shape: padded if it is swizzled, and with packed rows counted in bytes."""
        shape = self.entries(tensor_shape)
        if self.swizzled:
            shape[-2] = ceil_div(shape[-2], SWIZZLE_ROWS) * SWIZZLE_ROWS
            shape[-1] = ceil_div(shape[-1], SWIZZLE_COLUMNS) * SWIZZLE_COLUMNS
        if shape and self.bits < 8:
            shape[-1] = ceil_div(shape[-1] * self.bits, 8)
        return shape


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str  # as the source writes it
    is_mut: bool
    is_optional: bool
    planes: tuple[Plane, ...]  # a scalar has none


def _is_unsigned(tensor: dict[str, Any], plane: dict[str, Any]) -> bool:
    """Blackwell's instruction ignores the sign of NVFP4's block scales."""
    formats = tensor["planes"][0]["format"], plane["format"]
    return plane["role"] == "scales" and formats == ("f4e2m1", "f8e4m3")


def _parameter(item: dict[str, Any]) -> Parameter:
    is_mut, shape = item.get("mut", False), tuple(item.get("shape", ()))
    planes = tuple(
        Plane(
            plane["name"],
            plane["role"],
            plane["format"],
            plane["bits"],
            tuple(plane["block"]),
            plane["layout"],
            plane.get("blank", int(plane["role"] == "tensor_scale")),
            is_mut,
            item.get("loaded", True),
            plane.get("filled", False),
            _is_unsigned(item, plane),
            shape,
            plane.get("entries", 0),
        )
        for plane in item.get("planes", ())
    )
    return Parameter(item["name"], item["type"], is_mut, item.get("optional", False), planes)


class Signature:
    def __init__(self, manifest: dict[str, Any]) -> None:
        self.name: str = manifest["name"]
        self.extents: tuple[str, ...] = tuple(manifest["extents"])
        self.formulas = read_formulas(manifest["formulas"])
        self.parameters = tuple(_parameter(item) for item in manifest["parameters"])
        self.planes = tuple(plane for parameter in self.parameters for plane in parameter.planes)
        self.written = tuple(i for i, plane in enumerate(self.planes) if plane.is_mut)
        self.optional = tuple(p.name for p in self.parameters if p.is_optional)
        self.scalars = tuple(parameter for parameter in self.parameters if not parameter.planes)

    def shape_of(self, plane: Plane, extents: Sequence[int]) -> list[int]:
        """That of the plane's tensor."""
        known = dict(zip(self.extents, extents, strict=True))
        shape = []
        for value in plane.tensor_shape:
            length = dimension(self.formulas, value, known)
            assert length is not None
            if not 0 <= length < 2**31:
                raise ArgumentError(f"a dimension of '{plane.name}' would be {length}")
            shape.append(length)
        return shape

    def __str__(self) -> str:
        extents = f"<{', '.join(self.extents)}>" if self.extents else ""
        parameters = [f"{p.name}: {'mut ' * p.is_mut}{p.type}" for p in self.parameters]
        return f"{self.name}{extents}({', '.join(parameters)})"
