"""Launches a folder that `tensorc run --save-case` or `tensorc bench --describe` wrote."""

import ctypes
import json
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from cuda_base import launch_config
from cuda_driver import Bytes, Gpu
from numpy.typing import NDArray

Json = dict[str, Any]

# A prime, so that rows of a tensor that repeats the sample differ.
SAMPLE_ELEMENTS = 1_000_003


class SavedCall:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        call = self.read("call.json")
        self.planes: dict[str, Json] = call["planes"]
        self.cases: list[Json] = [self.read(item["case"]) | item for item in call["launches"]]

    def read(self, name: str) -> Json:
        parsed: Json = json.loads((self.folder / name).read_text())
        return parsed

    def array(self, name: str) -> NDArray[Any]:
        return np.asarray(np.load(self.folder / name))

    def initial(self, name: str) -> Bytes | None:
        buffer = self.cases[0]["buffers"][name]
        return self.array(buffer["file"]) if "file" in buffer else None

    def final(self, name: str) -> Bytes:
        buffer = self.cases[-1]["buffers"][name]
        return self.array(buffer.get("expected", buffer["file"]))

    def size(self, name: str) -> int:
        return int(self.cases[0]["buffers"][name]["shape"][0])

    def rows(self, name: str, data: Bytes) -> Bytes:
        """A buffer as a matrix of bytes, with each row's padding."""
        plane = self.planes[name]
        whole = np.pad(data, (0, plane["pitch"] - plane["row_bytes"]))
        return whole.reshape(plane["rows"], plane["pitch"])

    def sample(self, name: str, size: int) -> Bytes:
        """`size` bytes of elements that are drawn from a plane's initial ones."""
        plane, data = self.planes[name], self.initial(name)
        assert data is not None
        used = self.rows(name, data)[:, : plane["row_bytes"]].flatten()
        elements = used.view(f"u{(plane['bits'] + 7) // 8}")
        drawn = np.random.default_rng(list(name.encode())).choice(elements, SAMPLE_ELEMENTS)
        return np.resize(drawn.view(np.uint8), size)

    def tensor_bytes(self) -> int:
        return sum(plane["rows"] * plane["row_bytes"] for plane in self.planes.values())


class Grid:
    """One case, ready to launch."""

    def __init__(self, gpu: Gpu, module: ctypes.c_void_p, case: Json, addresses: dict[str, int]):
        shared_bytes, cluster = case["dynamic_shared_bytes"], case.get("cluster", [1])[0]
        self.function = gpu.load_function(module, case["entry"], shared_bytes)
        self.shape = launch_config(case["grid"], case["block"], shared_bytes, cluster)
        if case["persistent"]:
            resident = gpu.resident_blocks(self.function, self.shape, cluster)
            self.shape.grid[0] = min(self.shape.grid[0], resident)
        self.values = [param_bytes(gpu, param, addresses) for param in case["params"]]
        self.params = (ctypes.c_void_p * len(self.values))(*[v.ctypes.data for v in self.values])


def param_bytes(gpu: Gpu, param: Json, addresses: dict[str, int]) -> NDArray[Any]:
    if param["kind"] == "tensor_map":
        return gpu.encode_map(param, addresses[param["buffer"]])
    if param["kind"] == "pointer":
        return np.array([addresses[param["buffer"]] if param["buffer"] else 0], np.uint64)
    return np.array([param["value"]], f"int{param['kind'][1:]}")


class LoadedCall:
    """A call on the device. Planes that were saved without data are sampled from `like`."""

    def __init__(self, gpu: Gpu, call: SavedCall, like: SavedCall) -> None:
        self.gpu = gpu
        self.addresses = {}
        for name in call.planes:
            data = call.initial(name)
            data = like.sample(name, call.size(name)) if data is None else data
            self.addresses[name] = gpu.upload(data)
        module = gpu.load((call.folder / "kernel.ptx").read_bytes())
        self.grids = [Grid(gpu, module, case, self.addresses) for case in call.cases]

    def launch(self) -> None:
        for grid in self.grids:
            shape = ctypes.byref(grid.shape)
            self.gpu.call("cuLaunchKernelEx", shape, grid.function, grid.params, None)


def split_rows(call: SavedCall, name: str, data: Bytes, columns: int) -> tuple[NDArray[Any], Bytes]:
    """A plane's codes, and the bits that lie between its rows."""
    width = call.planes[name]["bits"]
    bits = np.unpackbits(call.rows(name, data), axis=1, bitorder="little")
    fields = bits[:, : columns * width].reshape(-1, width)
    codes = np.packbits(fields, axis=1, bitorder="little").view(f"<u{(width + 7) // 8}")
    return codes.ravel(), bits[:, columns * width :]


def decode(call: SavedCall, name: str, codes: NDArray[Any]) -> NDArray[Any]:
    plane = call.planes[name]
    if "codes" in plane:
        return np.asarray(call.array(plane["codes"])[codes])
    if plane["format"] == "bf16":
        return (codes.astype(np.uint32) << 16).view(np.float32)
    return codes.view(f"{plane['format'][0]}{plane['bits'] // 8}")


def compare_output(call: SavedCall, name: str, data: Bytes) -> dict[str, int]:
    """An element may differ from the simulator's within the reference evaluator's interval."""
    plane = call.planes[name]
    low, high = (call.array(plane[end]).ravel() for end in ("low", "high"))
    got, got_padding = split_rows(call, name, data, low.size // plane["rows"])
    wanted, padding = split_rows(call, name, call.final(name), low.size // plane["rows"])
    value = decode(call, name, got)
    differs = (got != wanted) & ~(np.isnan(value) & np.isnan(decode(call, name, wanted)))
    unbounded = np.isneginf(low) & np.isposinf(high)
    allowed = (low <= value) & (value <= high) | unbounded
    return {
        "elements": low.size,
        "differing": int(differs.sum()),
        "unbounded": int((differs & unbounded).sum()),
        "wrong": int((differs & ~allowed).sum()),
        "stray": int((got_padding != padding).any()),
    }


def check(gpu: Gpu, call: SavedCall) -> dict[str, int]:
    """Runs the call, and counts how its buffers differ from the simulator's."""
    loaded = LoadedCall(gpu, call, call)
    loaded.launch()
    gpu.synchronize()
    counts: Counter[str] = Counter()
    for name, plane in call.planes.items():
        data = gpu.download(loaded.addresses[name], call.size(name))
        if "low" in plane:
            counts.update(compare_output(call, name, data))
        else:
            counts.update(stray=int((data != call.final(name)).any()))
    return dict(counts)
