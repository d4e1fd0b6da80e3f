"""A checkpoint's tensors, through the compiler's own readers; see src/binding/checkpoints.c."""

import ctypes
import json
import os
import threading
from collections.abc import Iterator
from ctypes import c_char_p, c_void_p
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from ._arguments import Quantized
from ._compiler import library_path
from ._errors import CheckpointError
from ._formats import DTYPES, is_coded


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(library_path("libtensorc_checkpoints.so"))
    for name, result, arguments in [
        ("open", c_void_p, [c_char_p]),
        ("close", None, [c_void_p]),
        ("error", c_char_p, [c_void_p]),
        ("list", c_char_p, [c_void_p]),
        ("read", c_char_p, [c_void_p, c_char_p, c_char_p]),
    ]:
        function = getattr(library, f"tensorc_reader_{name}")
        function.restype, function.argtypes = result, arguments
    return library


class PlaneLayout(NamedTuple):
    block: tuple[int, ...]  # the positions that share an entry, or 0 for a whole dimension
    layout: str


@dataclass(frozen=True)
class Layer:
    """A tensor of a checkpoint. `type` is a value for `defines`, and `argument` one for a call.

    Where `column_order` or `pre_quant_scale` is not None, the weights expect their activations as
    `(x * pre_quant_scale)[:, column_order]`, which the `reorder` of std.linear gives.
    """

    name: str
    type: str
    shape: tuple[int, ...]
    is_quantized: bool
    planes: dict[str, Any]
    layouts: dict[str, PlaneLayout]
    column_order: Any = None
    pre_quant_scale: Any = None

    @property
    def argument(self) -> Any:
        return argument_of(self.planes)


def argument_of(planes: dict[str, Any]) -> Any:
    """A tensor's planes as a kernel takes them. Only a scaled tensor has one called `values`."""
    if len(planes) == 1:
        return next(iter(planes.values()))
    return Quantized(**planes) if "values" in planes else planes


def _copied(item: dict[str, Any] | None, device: Any) -> Any:
    if item is None:
        return None
    dtype = "uint8" if is_coded(item["format"]) else DTYPES[item["format"]]
    if device is None:
        import numpy as np

        array = np.empty(item["shape"], "uint16" if dtype == "bfloat16" else dtype)
        ctypes.memmove(array.ctypes.data, item["address"], array.nbytes)
        return array
    import torch

    tensor = torch.empty(item["shape"], dtype=getattr(torch, dtype), device="cpu")
    ctypes.memmove(tensor.data_ptr(), item["address"], tensor.nbytes)
    return tensor.to(device)


class Checkpoint:
    """A model's folder, or a .safetensors or .gguf file. Iterating gives its tensors' names.

    A quantized layer is one tensor, MODULE.weight, whatever arrays its library keeps it in.
    `metadata` has a GGUF file's numbers and strings.
    """

    _handle = None

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._lock, self._close = threading.Lock(), _library().tensorc_reader_close
        self._handle = _library().tensorc_reader_open(os.fsencode(path))
        self._check()
        listing = _library().tensorc_reader_list(self._handle)
        self._check()
        document = json.loads(listing)
        self.names: tuple[str, ...] = tuple(document["names"])
        self.metadata: dict[str, Any] = document["metadata"]

    def _check(self) -> None:
        if error := _library().tensorc_reader_error(self._handle):
            raise CheckpointError(error.decode(errors="replace"))

    def _describe(self, name: str, type: str | None) -> Any:
        if not self._handle:
            raise CheckpointError("the checkpoint is closed")
        answer = _library().tensorc_reader_read(self._handle, name.encode(), type and type.encode())
        self._check()
        return json.loads(answer)

    def types(self) -> dict[str, str]:
        """The type that `read` gives each tensor. It reads them all, one at a time."""
        with self._lock:
            return {name: self._describe(name, None)["type"] for name in self.names}

    def read(self, name: str, type: str | None = None, device: Any = None) -> Layer:
        """Reads a tensor in the fastest type that holds it exactly, or else in `type`.

        Args:
            name: One of `names`.
            type: As for `defines`, such as "NVFP4". Plain floats are quantized to it, and a format
                of floats, such as "f32", gives what a quantized layer means.
            device: Where its PyTorch tensors are to lie. Without one they are NumPy arrays.
        """
        with self._lock:
            item = self._describe(name, type)
            planes = item["planes"]
            for plane in planes.values():
                if plane["layout"] == "swizzled":  # flat, as a call wants it
                    plane["shape"][-2:] = [plane["shape"][-2] * plane["shape"][-1]]
            return Layer(
                name,
                item["type"],
                tuple(item["shape"]),
                item["quantized"],
                {role: _copied(plane, device) for role, plane in planes.items()},
                {role: PlaneLayout(tuple(p["block"]), p["layout"]) for role, p in planes.items()},
                _copied(item.get("column_order"), device),
                _copied(item.get("pre_quant_scale"), device),
            )

    def close(self) -> None:
        with self._lock:
            if self._handle:
                self._close(self._handle)
            self._handle = None

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __enter__(self) -> "Checkpoint":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        if self._handle:
            self.close()
