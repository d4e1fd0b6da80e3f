"""Times the host's share of an eager call from PyTorch, with a driver that does not launch.

CPU tensors are sent down the GPU's path, to launch/idle_driver.c, so the time is that of Python,
the dispatcher and the launcher. Building that driver needs a C compiler and cuda.h.
"""

import ctypes
import os
import subprocess
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch

import tensorc
from tensorc import _tensors
from tensorc._compiler import executable

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parent / "examples"
CALLS, ROUNDS = 2000, 9


def load_idle_driver() -> None:
    """As libcuda.so.1. The simulator's library supplies the functions that it lacks."""
    include = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include")
    rest = executable().with_name("libtensorc_simulator.so")
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/libcuda.so.1"
        command = ["cc", "-O2", "-shared", "-fPIC", f"-I{include}", "-o", library]
        command += [f"{HERE}/launch/idle_driver.c", "-Wl,-soname,libcuda.so.1,--no-as-needed"]
        subprocess.run([*command, rest], check=True)
        ctypes.c_int.in_dll(ctypes.CDLL(library), "idle_driver").value = 90  # its capability


def seconds(call: Callable[[], object]) -> float:
    return timeit.timeit(call, timer=time.thread_time, number=CALLS) / CALLS


def main() -> None:
    load_idle_driver()
    x, y = torch.zeros(2, 16, 4096, dtype=torch.bfloat16)
    values, scales = (torch.zeros(4096, columns, dtype=torch.uint8) for columns in (2048, 256))
    w = tensorc.Quantized(values, scales, tensor_scale=torch.ones(()))
    linear, softmax = tensorc.load(EXAMPLES / "linear.tsr"), tensorc.load(EXAMPLES / "softmax.tsr")
    calls = {
        "softmax(x)": partial(softmax, x.half()),
        "linear(x, w)": partial(linear, x, w),
        "linear(x, w, y)": partial(linear, x, w, y),
        "the op alone, as in a compiled graph": partial(
            linear.op, x, values, scales, w.tensor_scale, y, 16, 4096, 4096
        ),
    }
    calls["torch.add"] = partial(torch.add, torch.ones(8), torch.ones(8))
    with patch.multiple(_tensors, gpu_of=lambda device: 0, current_stream=abs):
        rounds = [{name: seconds(call) for name, call in calls.items()} for _ in range(ROUNDS)]
    best = {name: min(each[name] for each in rounds) for name in calls}
    for name, time_taken in best.items():
        print(f"{time_taken * 1e6:5.1f} µs {time_taken / best['torch.add']:5.1f}x  {name}")


if __name__ == "__main__":
    main()
