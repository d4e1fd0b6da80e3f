"""A kernel's tensors in PyTorch: random planes, what they mean, and how far a result may be off.

The manifest says which planes a parameter has. Their meaning is worked out here, from the manual.
"""

import math
import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch

Json = dict[str, Any]
Tensor = Any

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16, "i32": torch.int32}
DTYPES["i64"] = torch.int64
E2M1 = [0, 0.5, 1, 1.5, 2, 3, 4, 6]
# Half a step of a format, relative to the value.
ROUNDING = {"f32": 2**-24, "f16": 2**-11, "bf16": 2**-8, "f8e4m3": 2**-4}
# Of the root mean square of its row. Two operands that are rounded to bf16 leave an error of 2^-8.7
# of that, so this is 13 standard deviations. Leaving out 16 terms of 8,192 leaves 2^-4.5.
NOISE = 2**-5


def nibbles(packed: Tensor) -> Tensor:
    return torch.stack([packed & 15, packed >> 4], -1).flatten(-2)


def entries_of(shape: list[int], plane: Json) -> list[int]:
    blocks = zip(shape, plane["block"], strict=False)  # a tensor's one scale has none
    return [math.ceil(length / block) if block else 1 for length, block in blocks]


def stored_shape(shape: list[int], plane: Json) -> list[int]:
    entries = entries_of(shape, plane)
    if plane["layout"] == "transposed":
        entries[-2:] = entries[-1], entries[-2]
    if plane["bits"] == 4:
        entries[-1] = math.ceil(entries[-1] / 2)
    return entries


def encoded(numbers: Tensor, format: str) -> Tensor:
    if format == "f8e4m3":
        return numbers.to(torch.float8_e4m3fn).view(torch.uint8)
    if format == "f8e8m0":
        return (numbers.log2().round() + 127).to(torch.uint8)
    return numbers.to(DTYPES[format])


def decoded(codes: Tensor, format: str) -> Tensor:
    if format == "f4e2m1":
        values = torch.tensor(E2M1 + [-value for value in E2M1], device=codes.device)
        return values[codes.int()]
    if format == "f8e4m3":
        return codes.view(torch.float8_e4m3fn).float()
    if format == "f8e8m0":
        return torch.exp2(codes.float() - 127)
    return codes.float()


def random_plane(parameter: Json, plane: Json, device: str) -> Tensor:
    """Products of these stay within every format's range, and scales are exact in bf16."""
    shape = stored_shape(parameter["shape"], plane)
    if plane["bits"] == 4:
        return torch.randint(256, shape, dtype=torch.uint8, device=device)
    if plane["role"] == "values":
        return encoded(torch.randn(shape, device=device), plane["format"])
    if plane["role"] == "scales":
        return encoded(torch.randint(64, 256, shape, device=device) / 512, plane["format"])
    is_weight = len(parameter["planes"]) > 2
    return torch.full(shape, parameter["shape"][-1] ** -0.5 if is_weight else 0.75, device=device)


def poisoned_plane(parameter: Json, plane: Json, device: str) -> Tensor:
    """NaN, so that what a kernel leaves unwritten is wrong. A tensor's one scale is an input."""
    shape = stored_shape(parameter["shape"], plane)
    if plane["role"] == "tensor_scale":
        return torch.full(shape, 1 / 32, device=device)
    dtype = DTYPES.get(plane["format"], torch.uint8)
    return torch.full(
        shape, math.nan if dtype.is_floating_point else 255, dtype=dtype, device=device
    )


@dataclass(frozen=True)
class Operand:
    parameter: Json  # from a manifest whose extents are fixed
    planes: dict[str, Tensor]  # by role

    @property
    def bytes(self) -> int:
        return sum(plane.nbytes for plane in self.planes.values())

    def plane(self, role: str) -> Json:
        return next(plane for plane in self.parameter["planes"] if plane["role"] == role)

    def with_planes(self, planes: list[Tensor]) -> "Operand":
        return replace(self, planes=dict(zip(self.planes, planes, strict=True)))

    def entries(self, role: str) -> Tensor:
        """A plane's entries, one to an element, in the plain layout."""
        plane, codes = self.plane(role), self.planes[role]
        if plane["bits"] == 4:
            codes = nibbles(codes)
        if plane["layout"] == "interleaved":
            codes = codes.unflatten(-1, (-1, 2, 4)).transpose(-1, -2).flatten(-3)
        elif plane["layout"] == "transposed":
            codes = codes.transpose(-1, -2)
        elif plane["layout"] != "plain":
            raise NotImplementedError(f"the layout {plane['layout']}")
        return codes[tuple(map(slice, entries_of(self.parameter["shape"], plane)))]

    def spread(self, role: str) -> Tensor:
        """A plane's value at each element of the tensor."""
        plane, shape = self.plane(role), self.parameter["shape"]
        values = decoded(self.entries(role), plane["format"])
        for dimension, block in enumerate(plane["block"]):
            if block and block > 1:
                values = values.repeat_interleave(block, dimension)
                values = values.narrow(dimension, 0, shape[dimension])
        return values

    @cached_property
    def meaning(self) -> Tensor:
        """In f32."""
        values = self.spread("values")
        if "zeros" in self.planes:
            values = values - self.spread("zeros")
        elif zero := re.search(r"zero: (\d+)", self.parameter["type"]):
            values = values - int(zero[1])
        for role in {"scales", "tensor_scale"} & self.planes.keys():
            values = values * self.spread(role)
        return values

    def allowed_error(self, expected: Tensor) -> Tensor:
        noise = NOISE * expected.square().mean(-1, keepdim=True).sqrt()
        format = self.plane("values")["format"]
        if format == "i32":
            return torch.zeros_like(expected)
        if format != "f4e2m1":
            return noise + ROUNDING[format] * expected.abs()
        # A block's largest value is 6, half the widest step is 1, and the scale is rounded.
        block = self.plane("scales")["block"][-1]
        largest = expected.abs().unflatten(-1, (-1, block)).amax(-1).repeat_interleave(block, -1)
        return noise + largest / 6 * (1 + ROUNDING["f8e4m3"])


def make_operand(parameter: Json, is_read: bool, device: str) -> Operand:
    make = random_plane if is_read else poisoned_plane
    planes = {plane["role"]: make(parameter, plane, device) for plane in parameter["planes"]}
    return Operand(parameter, planes)
