"""The devices that kernels run on: GPUs, and the simulator behind the same interface."""

import ctypes
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from functools import partial
from typing import Any

from ._compiler import library_path
from ._errors import LaunchError
from ._launcher import Allocate, Launcher, device_runs

# Values from cuda.h, under its names.
CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75
CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76
CU_MEMHOSTREGISTER_DEVICEMAP = 2

TARGETS: tuple[str, ...] = ("sm_80", "sm_86", "sm_89", "sm_90a", "sm_100f", "sm_100a", "sm_103a")
TARGETS += ("sm_120f", "sm_120a", "sm_121a")


class Device:
    """One GPU in its primary context, which PyTorch uses too. It is current within a `with`."""

    def __init__(self, library: ctypes.CDLL, ordinal: int) -> None:
        self.library = library
        self.call("cuInit", 0)
        self.device = self.integer("cuDeviceGet", ordinal)
        self.context = self.handle("cuDevicePrimaryCtxRetain", self.device)
        major = self.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
        self.capability = 10 * major + self.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
        self.loaded: dict[str, Launcher] = {}  # they live as long as the context's modules do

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

    def attribute(self, attribute: int) -> int:
        return self.integer("cuDeviceGetAttribute", attribute, self.device)

    def target_for(self, stated: str | None) -> str:
        """The stated target, or else the newest, if this device runs it."""
        wanted = [stated] if stated else TARGETS
        runnable = [target for target in wanted if device_runs(self.capability, target)]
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
        if "executed a trap" in message:
            message += "\n  note: the bound of a loop's range does not fit 32 bits"
        return f"in the simulator: {message}"

    def _allocate(self, stack: ExitStack, size: int) -> int:
        address = self.handle("cuMemAlloc_v2", c_size_t(size))
        stack.callback(self.library.cuMemFree_v2, address)
        return address.value or 0

    @contextmanager
    def mapping(
        self, spans: Sequence[tuple[int, int]], watched: Mapping[int, int]
    ) -> Iterator[Allocate]:
        """Lets launches reach these (address, bytes) and nothing else, and waits for them.

        `watched` gives, for the address of a span that touches no other, that of a flag for each
        of its bytes. Launches raise the flags of what they write.

        It yields a function that allocates a workspace, which lasts until the launches have ended.
        """
        try:
            with self, ExitStack() as stack:
                for start, end in _merged(spans):
                    flags = CU_MEMHOSTREGISTER_DEVICEMAP
                    self.call("cuMemHostRegister_v2", c_void_p(start), c_size_t(end - start), flags)
                    stack.callback(self.library.cuMemHostUnregister, c_void_p(start))
                    if start in watched:
                        flags_at = c_void_p(watched[start])
                        self.call("tensorc_stand_in_watch", c_void_p(start), flags_at)
                yield partial(self._allocate, stack)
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
        library = _open(library_path("libtensorc_simulator.so"), "the simulator")
        library.tensorc_stand_in_message.restype = c_char_p
        library.tensorc_stand_in_configure(",".join(TARGETS).encode())
        _simulators.update({name: Simulator(library, i) for i, name in enumerate(TARGETS)})
    return _simulators[target]
