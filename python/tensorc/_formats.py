"""The element formats as Python's array libraries spell them, and scalars as bytes."""

import math
import struct

from ._errors import ArgumentError

# PyTorch, NumPy and ml_dtypes agree on these names. The formats that are absent have no dtype.
DTYPES = {
    "f64": "float64",
    "f32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "bool": "bool",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    "f8e8m0": "float8_e8m0fnu",
    "f4e2m1": "float4_e2m1fn_x2",
}
CODES_OF_ONE = {"f8e4m3": 0x38, "f8e8m0": 127}  # of the coded formats that a scale may have
FLOATS = {"f64": "<d", "f32": "<f", "f16": "<e", "bf16": "<f"}
INTEGERS: dict[str, tuple[int, int]] = {
    "bool": (0, 1),
    **{f"i{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 32, 64)},
    **{f"u{bits}": (0, 2**bits - 1) for bits in (8, 16, 32, 64)},
}


def is_coded(format: str) -> bool:
    """Whether it has no arithmetic, so that uint8 may hold its codes."""
    return format not in FLOATS and format not in INTEGERS


def dtypes_for(format: str) -> list[str]:
    native = [DTYPES[format]] if format in DTYPES else []
    return native + ["uint8"] * is_coded(format)


def _round_to_bf16(value: float) -> float:
    """In one step: going through f32 would round twice."""
    if not math.isfinite(value):
        return value
    step = max(math.frexp(value)[1] - 8, -133)
    return math.copysign(math.ldexp(round(math.ldexp(value, -step)), step), value)


def scalar_bytes(name: str, format: str, value: float) -> bytes:
    """Padded to 8 bytes, of which the driver reads as many as the kernel takes."""
    try:
        if format == "bf16":
            return struct.pack("<f", _round_to_bf16(value))[2:].ljust(8, b"\0")
        if format in FLOATS:
            return struct.pack(FLOATS[format], value).ljust(8, b"\0")
        lowest, largest = INTEGERS[format]
        if lowest <= value <= largest:
            return (int(value) % 2**64).to_bytes(8, "little")
    except (OverflowError, struct.error):
        pass
    raise ArgumentError(f"'{name}' is {value}, which {format} cannot hold")
