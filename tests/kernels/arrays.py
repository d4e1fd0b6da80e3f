"""Runs a kernel on NumPy arrays, and decodes narrow formats without tensorc's help."""

from pathlib import Path
from typing import Any

import numpy as np
from driver import ROOT, Folder
from numpy.typing import NDArray

Array = NDArray[Any]

EXAMPLES = ROOT / "examples"
FP4_VALUES = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
# The non-negative finite values of f8e4m3, in the order of their codes.
E4M3_VALUES = np.array(
    [m * 2.0**-9 if e == 0 else (8 + m) * 2.0 ** (e - 10) for e in range(16) for m in range(8)]
)[:-1]


def run(
    folder: Folder, kernel: str | Path, inputs: dict[str, Any], outputs: list[str], *flags: object
) -> list[Array]:
    """`kernel` is a file or a source text. An input is an array, a number or a file's name."""
    if isinstance(kernel, str):
        (folder / "kernel.tsr").write_text(kernel)
        kernel = folder / "kernel.tsr"
    words = []
    for name, value in inputs.items():
        if isinstance(value, np.ndarray):
            np.save(folder / f"in.{name}.npy", value)
            value = f"in.{name}.npy"
        words += ["--in", f"{name}={value}"]
    for name in outputs:
        words += ["--out", f"{name}=out.{name}.npy"]
    folder.tensorc("run", kernel, *words, *flags)
    return [np.load(folder / f"out.{name}.npy") for name in outputs]


def extents(**values: int) -> list[str]:
    return [word for name, value in values.items() for word in ("--extent", f"{name}={value}")]


def spread(scales: Array, block: int, length: int) -> Array:
    """Each position's block scale."""
    return np.repeat(scales, block, axis=-1)[..., :length]


def block_amax(values: Array, block: int) -> Array:
    rows, length = values.shape
    count = -(-length // block)
    padded = np.pad(np.abs(values), [(0, 0), (0, count * block - length)])
    return np.asarray(padded.reshape(rows, count, block).max(axis=2))


def nearest(values: Array, magnitudes: Array) -> Array:
    """Rounds to the signed table, with ties to the even code, and saturates."""
    middles = (magnitudes[1:] + magnitudes[:-1]) / 2
    below, above = (np.searchsorted(middles, np.abs(values), side) for side in ("left", "right"))
    return np.copysign(magnitudes[np.where(below % 2 == 0, below, above)], values)


def assert_within(found: Array, wanted: Array, tolerance: Array | float) -> None:
    assert found.shape == wanted.shape
    excess = np.abs(found - wanted) - tolerance
    assert np.all(excess <= 0), f"off by {excess.max()} beyond the tolerance"
