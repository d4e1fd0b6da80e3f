"""The devices that kernels run on: GPUs, and the simulator behind the same interface."""

import ctypes
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from ctypes import byref, c_char_p, c_size_t, c_void_p
from typing import Any

from ._compiler import executable
from ._cuda import BaseDevice
from ._errors import LaunchError

# Values from cuda.h, under its names.
CU_MEMHOSTREGISTER_DEVICEMAP = 2
CU_TENSOR_MAP_L2_PROMOTION_L2_128B = 2

TARGETS = ("sm_80", "sm_86", "sm_89", "sm_90a", "sm_100a", "sm_120a")


class Device(BaseDevice):
    """A GPU whose context is current only within a `with`."""

    error = LaunchError

    def __init__(self, library: ctypes.CDLL, ordinal: int) -> None:
        super().__init__(library, ordinal)
        self.loaded: dict[str, Any] = {}  # what lives as long as the context's modules do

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
