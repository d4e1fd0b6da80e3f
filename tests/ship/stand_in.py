"""The stand-in driver, loaded into this process."""

import ctypes as C
from pathlib import Path

import numpy as np
from driver import TENSORC
from toolkit import TARGETS

DEVICES = [*TARGETS, "sm_75", "sm_87", "sm_121"]
LIBRARY = Path(TENSORC).parent / "libtensorc_simulator.so"

library = C.CDLL(str(LIBRARY))
library.tensorc_stand_in_message.restype = C.c_char_p
assert library.tensorc_stand_in_configure(",".join(DEVICES).encode()) == 0
assert library.cuInit(0) == 0


def error_name(result):
    name = C.c_char_p()
    assert library.cuGetErrorName(result, C.byref(name)) == 0
    return name.value.decode().removeprefix("CUDA_").removeprefix("ERROR_")


def attempt(function, *arguments):
    """The result's name, and after a failure its cause. Numbers go as 64 bits."""
    wide = [C.c_uint64(a) if isinstance(a, int) else a for a in arguments]
    result = getattr(library, function)(*wide)
    cause = f": {library.tensorc_stand_in_message().decode()}" if result else ""
    return error_name(result) + cause


def cu(function, *arguments):
    assert attempt(function, *arguments) == "SUCCESS"


def make(function, *arguments):
    """What a function leaves in its first argument."""
    handle = C.c_uint64()
    cu(function, C.byref(handle), *arguments)
    return handle.value


def use(device):
    """Makes a fresh context current."""
    ordinal = DEVICES.index(device)
    cu("cuDevicePrimaryCtxReset_v2", ordinal)
    context = make("cuDevicePrimaryCtxRetain", ordinal)
    cu("cuCtxSetCurrent", context)
    return context


def upload(array, to=None):
    data = np.ascontiguousarray(array).tobytes()
    to = to or make("cuMemAlloc_v2", len(data))
    cu("cuMemcpyHtoD_v2", to, data, len(data))
    return to


def download(address, shape, dtype):
    array = np.empty(shape, dtype)
    cu("cuMemcpyDtoH_v2", array.ctypes.data, address, array.nbytes)
    return array
