"""Times the host's share of an eager call from PyTorch, with a driver that does not launch.

CPU tensors are sent down the GPU's path, to the stand-in. Its launches and tensor maps are replaced
by a C function that does nothing, so the time is that of Python, the dispatcher and ctypes.
"""

import ctypes
import ctypes.util
import time
import timeit
from functools import partial, partialmethod
from pathlib import Path
from unittest.mock import patch

import torch

import tensorc
from tensorc._compiler import executable
from tensorc._program import Program

LINEAR = Path(__file__).resolve().parents[1] / "examples/linear.tsr"
CALLS, REPEATS = 2000, 9


def main() -> None:
    ctypes.CDLL(str(executable().with_name("stand-in") / "libcuda.so.1"))
    library = tensorc._driver.gpu(0).library
    returns_zero = ctypes.CDLL(ctypes.util.find_library("m")).fegetround
    vars(library).update(cuLaunchKernelEx=returns_zero, cuTensorMapEncodeTiled=returns_zero)

    x, y = torch.zeros(2, 16, 4096, dtype=torch.bfloat16)
    values, scales = (torch.zeros(4096, columns, dtype=torch.uint8) for columns in (2048, 256))
    w = tensorc.Quantized(values, scales, tensor_scale=torch.ones(()))
    linear = tensorc.load(LINEAR)
    calls = {
        "linear(x, w, y)": partial(linear, x, w, y),
        "the op alone, as in a compiled graph": partial(
            linear.op, x, values, scales, w.tensor_scale, y, 16, 4096, 4096
        ),
    }
    with patch.object(Program, "simulate", partialmethod(Program.launch, ordinal=0, stream=0)):
        for name, call in calls.items():
            best = min(timeit.repeat(call, timer=time.process_time, number=CALLS, repeat=REPEATS))
            print(f"{best / CALLS * 1e6:5.1f} µs  {name}")


if __name__ == "__main__":
    main()
