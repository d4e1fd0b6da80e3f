"""The CUDA driver through ctypes: memory, modules, tensor maps, launches and timing."""

import ctypes
import statistics
import time
from collections.abc import Callable
from ctypes import byref, c_char_p, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

# Values from cuda.h, under its names.
CUDA_ERROR_STUB_LIBRARY = 34
CUDA_ERROR_NO_DEVICE = 100
CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16
CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE = 38
CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75
CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76
CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
CU_JIT_ERROR_LOG_BUFFER = 5
CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 6
CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION = 4
MAP_TYPES = {"UINT8": 0, "UINT16": 1, "UINT32": 2, "UINT64": 4}
MAP_TYPES |= {"16U4_ALIGN16B": 14, "16U6_ALIGN16B": 15}
# By the key of case.json that holds them, in the order that cuTensorMapEncodeTiled takes them.
MAP_MODES = {
    "interleave": {"NONE": 0},
    "swizzle": {"NONE": 0, "32B": 1, "64B": 2, "128B": 3},
    "l2Promotion": {"L2_128B": 2},
    "oobFill": {"NONE": 0},
}
MAP_BYTES = 128

# Writing several caches' worth also keeps the GPU busy while the host queues the launches.
CACHES_PER_FLUSH = 4
TIMING_SECONDS = 0.25
FEWEST_REPEATS, MOST_REPEATS = 3, 100


class DriverError(Exception):
    """A failure to report without a traceback."""


class Attribute(ctypes.Structure):
    _fields_ = [("id", c_uint), ("padding", c_uint), ("value", c_uint * 16)]


class Shape(ctypes.Structure):
    """CUlaunchConfig"""

    _fields_ = [
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_bytes", c_uint),
        ("stream", c_void_p),
        ("attributes", ctypes.POINTER(Attribute)),
        ("attribute_count", c_uint),
    ]


def launch_shape(grid: list[int], block: list[int], shared_bytes: int, cluster: int) -> Shape:
    attribute = Attribute(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, 0, (cluster, 1, 1))
    pointer = ctypes.pointer(attribute)
    return Shape(tuple(grid), tuple(block), shared_bytes, None, pointer, cluster > 1)


def host_pointer(array: Bytes) -> c_void_p:
    return c_void_p(array.ctypes.data)


class Gpu:
    """The first visible device, in its primary context, which PyTorch uses too.

    Nothing is freed: a process runs one kernel's cases, and ends.
    """

    def __init__(self) -> None:
        try:
            self.library = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            raise DriverError(f"there is no CUDA driver: {error}") from None
        if not hasattr(self.library, "cuTensorMapEncodeTiled"):
            raise DriverError("the CUDA driver must be for CUDA 12.0 or later")
        result = self.library.cuInit(0)
        if result == CUDA_ERROR_STUB_LIBRARY:
            raise DriverError("there is no CUDA driver: libcuda.so.1 is the toolkit's stub")
        if result == CUDA_ERROR_NO_DEVICE:
            raise DriverError("there is no GPU: the CUDA driver finds no device")
        self.check("cuInit", result)
        self.device = self.count("cuDeviceGet", 0)
        name = ctypes.create_string_buffer(256)
        self.call("cuDeviceGetName", name, len(name) - 1, self.device)
        self.name = name.value.decode()
        major = self.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
        self.capability = 10 * major + self.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
        self.call("cuCtxSetCurrent", self.handle("cuDevicePrimaryCtxRetain", self.device))
        self.flush_bytes = CACHES_PER_FLUSH * self.attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)
        self.flushed = 0
        self.modules: dict[bytes, c_void_p] = {}

    def check(self, function: str, result: int) -> None:
        if result != 0:
            name = c_char_p()
            self.library.cuGetErrorName(result, byref(name))
            raise DriverError(f"{function} failed with {(name.value or b'').decode()} ({result})")

    def call(self, function: str, *arguments: Any) -> None:
        """A plain int is passed as 32 bits, so sizes and addresses must come wrapped."""
        self.check(function, getattr(self.library, function)(*arguments))

    def count(self, function: str, *arguments: Any) -> int:
        result = c_int()
        self.call(function, byref(result), *arguments)
        return result.value

    def handle(self, function: str, *arguments: Any) -> c_void_p:
        result = c_void_p()
        self.call(function, byref(result), *arguments)
        return result

    def attribute(self, attribute: int) -> int:
        return self.count("cuDeviceGetAttribute", attribute, self.device)

    def runs(self, target: str) -> bool:
        wanted = int(target.removeprefix("sm_").removesuffix("a"))
        return self.capability == wanted if target.endswith("a") else self.capability >= wanted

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
            self.modules[ptx] = self.compile(ptx)
        return self.modules[ptx]

    def compile(self, ptx: bytes) -> c_void_p:
        log = ctypes.create_string_buffer(4096)
        options = (c_uint * 2)(CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
        values = (c_void_p * 2)(ctypes.addressof(log), len(log) - 1)
        try:
            return self.handle("cuModuleLoadDataEx", ptx, len(options), options, values)
        except DriverError as error:
            raise DriverError(f"{error}: {log.value.decode(errors='replace')}") from None

    def function(self, module: c_void_p, name: str, shared_bytes: int) -> c_void_p:
        function = self.handle("cuModuleGetFunction", module, name.encode())
        opt_in = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        self.call("cuFuncSetAttribute", function, opt_in, shared_bytes)
        return function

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

    def resident_blocks(self, function: c_void_p, shape: Shape, cluster: int) -> int:
        """How many blocks the device holds at once, in whole clusters and at least one."""
        if cluster > 1:
            clusters = self.count("cuOccupancyMaxActiveClusters", function, byref(shape))
            return max(clusters, 1) * cluster
        query = "cuOccupancyMaxActiveBlocksPerMultiprocessor"
        each = self.count(query, function, shape.block[0], c_size_t(shape.shared_bytes))
        return max(each * self.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT), 1)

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
