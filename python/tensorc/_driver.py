"""The CUDA driver through ctypes. The simulator has the same interface."""

import ctypes
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_void_p
from typing import Any

from ._compiler import executable
from ._errors import LaunchError

# Values from cuda.h, under its names.
CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16
CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75
CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76
CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
CU_JIT_ERROR_LOG_BUFFER = 5
CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 6
CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION = 4
CU_MEMHOSTREGISTER_DEVICEMAP = 2
CU_TENSOR_MAP_L2_PROMOTION_L2_128B = 2
MAP_BYTES = 128

TARGETS = ("sm_80", "sm_86", "sm_89", "sm_90a", "sm_100a", "sm_120a")


class CUlaunchAttribute(ctypes.Structure):
    _fields_ = [("id", c_uint), ("pad", c_uint), ("value", c_uint * 16)]


class CUlaunchConfig(ctypes.Structure):
    _fields_ = [
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("sharedMemBytes", c_uint),
        ("hStream", c_void_p),
        ("attrs", ctypes.POINTER(CUlaunchAttribute)),
        ("numAttrs", c_uint),
    ]


class Device:
    """One GPU in its primary context, which is the one that PyTorch uses."""

    def __init__(self, library: ctypes.CDLL, ordinal: int) -> None:
        self.library = library
        self.call("cuInit", 0)
        self.device = self.integer("cuDeviceGet", ordinal)
        self.context = self.handle("cuDevicePrimaryCtxRetain", self.device)
        self.multiprocessors = self._attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
        major = self._attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
        self.capability = 10 * major + self._attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
        self.loaded: dict[str, Any] = {}  # what lives as long as the context's modules do

    def call(self, function: str, *arguments: Any) -> None:
        """A plain int is passed as 32 bits, so sizes and addresses must come wrapped."""
        result = getattr(self.library, function)(*arguments)
        if result != 0:
            raise LaunchError(self.explain(function, result))

    def explain(self, function: str, result: int) -> str:
        name = c_char_p()
        self.library.cuGetErrorName(result, byref(name))
        return f"{function} failed with {(name.value or b'an unknown error').decode()} ({result})"

    def integer(self, function: str, *arguments: Any) -> int:
        result = c_int()
        self.call(function, byref(result), *arguments)
        return result.value

    def handle(self, function: str, *arguments: Any) -> c_void_p:
        result = c_void_p()
        self.call(function, byref(result), *arguments)
        return result

    def _attribute(self, attribute: int) -> int:
        return self.integer("cuDeviceGetAttribute", attribute, self.device)

    def runs(self, target: str) -> bool:
        wanted = int(target.removeprefix("sm_").removesuffix("a"))
        return self.capability == wanted if target.endswith("a") else self.capability >= wanted

    def target_for(self, stated: str | None) -> str:
        """The stated target, or else the newest, if this device runs it."""
        wanted = [stated] if stated else TARGETS
        runnable = [target for target in wanted if self.runs(target)]
        if not runnable:
            capability = f"{self.capability // 10}.{self.capability % 10}"
            raise LaunchError(f"a GPU of compute capability {capability} cannot run {wanted[0]}")
        return runnable[-1]

    def __enter__(self) -> None:
        self.call("cuCtxPushCurrent_v2", self.context)

    def __exit__(self, *exception: object) -> None:
        self.library.cuCtxPopCurrent_v2(byref(c_void_p()))

    def load_module(self, ptx: bytes) -> c_void_p:
        log = ctypes.create_string_buffer(4096)
        options = (c_uint * 2)(CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
        values = (c_void_p * 2)(ctypes.addressof(log), len(log) - 1)
        try:
            return self.handle("cuModuleLoadDataEx", ptx, len(options), options, values)
        except LaunchError as error:
            raise LaunchError(f"{error}\n{log.value.decode(errors='replace')}".rstrip()) from None

    def resident_blocks(self, function: c_void_p, config: CUlaunchConfig, cluster: int) -> int:
        """How many blocks the device holds at once, in whole clusters and at least one."""
        if cluster > 1:
            clusters = self.integer("cuOccupancyMaxActiveClusters", function, byref(config))
            return max(clusters, 1) * cluster
        query = "cuOccupancyMaxActiveBlocksPerMultiprocessor"
        each = self.integer(query, function, config.block[0], c_size_t(config.sharedMemBytes))
        return max(each * self.multiprocessors, 1)


class Simulator(Device):
    """A device whose memory is the host's. It serves one call at a time, under SIMULATOR_LOCK."""

    def explain(self, function: str, result: int) -> str:
        message = self.library.tensorc_stand_in_message().decode(errors="replace")
        return f"in the simulator: {message}"

    @contextmanager
    def mapping(self, spans: Sequence[tuple[int, int]]) -> Iterator[None]:
        """Lets launches reach these (address, bytes) and nothing else, and waits for them."""
        try:
            with self, ExitStack() as stack:
                for start, end in _merged(spans):
                    flags = CU_MEMHOSTREGISTER_DEVICEMAP
                    self.call("cuMemHostRegister_v2", c_void_p(start), c_size_t(end - start), flags)
                    stack.callback(self.library.cuMemHostUnregister, c_void_p(start))
                yield
                self.call("cuCtxSynchronize")
        except LaunchError:  # a fault sticks to the context
            self.loaded.clear()
            self.call("cuDevicePrimaryCtxReset_v2", self.device)
            raise


def _merged(spans: Sequence[tuple[int, int]]) -> list[list[int]]:
    ranges: list[list[int]] = []
    for start, size in sorted(span for span in spans if span[1]):
        if ranges and start < ranges[-1][1]:
            ranges[-1][1] = max(ranges[-1][1], start + size)
        else:
            ranges.append([start, start + size])
    return ranges


SIMULATOR_LOCK = threading.Lock()
_gpus: dict[int, Device] = {}
_simulators: dict[str, Simulator] = {}


def _open(path: str, what: str) -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(path)
    except OSError as error:
        raise LaunchError(f"cannot load {what}: {error}") from None
    if not hasattr(library, "cuTensorMapEncodeTiled"):
        raise LaunchError(f"{what} must be for CUDA 12.0 or later")
    return library


def gpu(ordinal: int) -> Device:
    if ordinal not in _gpus:
        _gpus.setdefault(ordinal, Device(_open("libcuda.so.1", "the CUDA driver"), ordinal))
    return _gpus[ordinal]


def simulator(target: str) -> Simulator:
    if not _simulators:
        library = _open(str(executable().with_name("libtensorc_simulator.so")), "the simulator")
        library.tensorc_stand_in_message.restype = c_char_p
        library.tensorc_stand_in_configure(",".join(TARGETS).encode())
        _simulators.update({name: Simulator(library, i) for i, name in enumerate(TARGETS)})
    return _simulators[target]
