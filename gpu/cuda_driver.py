"""What a pack needs of the driver beyond the Python package's part: memory, maps and timing."""

import ctypes
import statistics
import time
from collections.abc import Callable
from ctypes import byref, c_float, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

import numpy as np
from cuda_base import MAP_BYTES, BaseDevice
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

# Values from cuda.h, under its names.
CUDA_ERROR_STUB_LIBRARY = 34
CUDA_ERROR_NO_DEVICE = 100
CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE = 38
MAP_TYPES = {"UINT8": 0, "UINT16": 1, "UINT32": 2, "UINT64": 4}
MAP_TYPES |= {"16U4_ALIGN16B": 14, "16U6_ALIGN16B": 15}
# By the key of case.json that holds them, in the order that cuTensorMapEncodeTiled takes them.
MAP_MODES = {
    "interleave": {"NONE": 0},
    "swizzle": {"NONE": 0, "32B": 1, "64B": 2, "128B": 3},
    "l2Promotion": {"L2_128B": 2},
    "oobFill": {"NONE": 0},
}

# Writing several caches' worth also keeps the GPU busy while the host queues the launches.
CACHES_PER_FLUSH = 4
TIMING_SECONDS = 0.25
FEWEST_REPEATS, MOST_REPEATS = 3, 100


class DriverError(Exception):
    """A failure to report without a traceback."""


def host_pointer(array: Bytes) -> c_void_p:
    return c_void_p(array.ctypes.data)


def open_driver() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise DriverError(f"there is no CUDA driver: {error}") from None
    if not hasattr(library, "cuTensorMapEncodeTiled"):
        raise DriverError("the CUDA driver must be for CUDA 12.0 or later")
    result = library.cuInit(0)
    if result == CUDA_ERROR_STUB_LIBRARY:
        raise DriverError("there is no CUDA driver: libcuda.so.1 is the toolkit's stub")
    if result == CUDA_ERROR_NO_DEVICE:
        raise DriverError("there is no GPU: the CUDA driver finds no device")
    return library


class Gpu(BaseDevice):
    """The first visible device, with its context current.

    Nothing is freed: a process runs one kernel's cases, and ends.
    """

    error = DriverError

    def __init__(self) -> None:
        super().__init__(open_driver(), 0)
        self.call("cuCtxSetCurrent", self.context)
        name = ctypes.create_string_buffer(256)
        self.call("cuDeviceGetName", name, len(name) - 1, self.device)
        self.name = name.value.decode()
        self.flush_bytes = CACHES_PER_FLUSH * self.attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)
        self.flushed = 0
        self.modules: dict[bytes, c_void_p] = {}

    def allocate(self, size: int) -> int:
        address = c_uint64()
        self.call("cuMemAlloc_v2", byref(address), c_size_t(size))
        return address.value

    def upload(self, data: Bytes) -> int:
        address = self.allocate(data.size)
        self.call("cuMemcpyHtoD_v2", c_uint64(address), host_pointer(data), c_size_t(data.size))
        return address

    def download(self, address: int, size: int) -> Bytes:
        data = np.empty(size, np.uint8)
        self.call("cuMemcpyDtoH_v2", host_pointer(data), c_uint64(address), c_size_t(size))
        return data

    def load(self, ptx: bytes) -> c_void_p:
        if ptx not in self.modules:
            self.modules[ptx] = self.load_module(ptx)
        return self.modules[ptx]

    def encode_map(self, description: dict[str, Any], address: int) -> Bytes:
        room = np.zeros(2 * MAP_BYTES, np.uint8)
        encoded = room[-room.ctypes.data % MAP_BYTES :][:MAP_BYTES]
        self.call(
            "cuTensorMapEncodeTiled",
            host_pointer(encoded),
            MAP_TYPES[description["tensorDataType"]],
            description["tensorRank"],
            c_void_p(address),
            *[(c_uint64 * 5)(*description[key]) for key in ("globalDim", "globalStrides")],
            *[(c_uint * 5)(*description[key]) for key in ("boxDim", "elementStrides")],
            *[values[description[key]] for key, values in MAP_MODES.items()],
        )
        return encoded

    def synchronize(self) -> None:
        self.call("cuCtxSynchronize")

    def wall_seconds(self, work: Callable[[], object]) -> float:
        start = time.perf_counter()
        work()
        self.synchronize()
        return time.perf_counter() - start

    def median_seconds(self, work: Callable[[], object]) -> float:
        """Times what `work` queues on the default stream, each time after flushing L2."""
        warm_up = min(self.wall_seconds(work) for _ in range(2))
        repeats = min(max(int(TIMING_SECONDS / warm_up), FEWEST_REPEATS), MOST_REPEATS)
        events = [[self.handle("cuEventCreate", 0) for _ in range(2)] for _ in range(repeats)]
        self.flushed = self.flushed or self.allocate(self.flush_bytes)
        for start, end in events:
            self.call(
                "cuMemsetD8Async", c_uint64(self.flushed), 0, c_size_t(self.flush_bytes), None
            )
            self.call("cuEventRecord", start, None)
            work()
            self.call("cuEventRecord", end, None)
        self.synchronize()
        return statistics.median(self.seconds_between(start, end) for start, end in events)

    def seconds_between(self, start: c_void_p, end: c_void_p) -> float:
        milliseconds = c_float()
        self.call("cuEventElapsedTime", byref(milliseconds), start, end)
        return milliseconds.value / 1e3
