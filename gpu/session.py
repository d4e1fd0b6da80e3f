"""The worker's side: it checks a contender at the timed size, and then times it."""

import importlib.util
import statistics
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from checks import MULTICAST_TARGETS
from contenders import Call, Contender, our_call
from decoding import Llama
from devices import Device, Gpu, Host
from peers import library_peers
from problems import Problem, Results
from rows import RIGHT, UNAVAILABLE, WRONG, Row, Setup, Stopped
from triton_peers import triton_peers
from workloads import WORKLOADS, Workload

CACHES_PER_ROUND, MOST_COPIES = 8, 256


def judge(problem: Problem, call: Call, returned: Any) -> tuple[Results, float]:
    """Returns the results, and the largest part of its allowed error that an element takes."""
    found = call.results(returned) if call.results else {problem.outputs[0]: returned}
    found = {name: value.to(torch.float32, copy=True) for name, value in found.items()}
    expected = call.expected or problem.family.expected(problem, found)
    worst = 0.0
    assert set(expected) == set(problem.outputs), "an output has no reference"
    for name in expected:  # in the order of the launches, so that the first mistake is named
        got, wanted = found[name].reshape(expected[name].shape), expected[name]
        if not wanted.isfinite().all() or not wanted.any():
            raise Stopped(WRONG, f"nothing bounds {name}: its reference is zero or not finite")
        error, allowed = (got - wanted).abs(), problem.operands[name].allowed_error(wanted)
        is_wrong = ~(error <= allowed)  # NaN too
        if is_wrong.any():
            first = torch.unravel_index(is_wrong.flatten().byte().argmax(), wanted.shape)
            raise Stopped(
                WRONG,
                f"{int(is_wrong.sum()):,} of {got.numel():,} elements; {name}{[*map(int, first)]} "
                f"is {float(got[first]):.6g}, expected {float(wanted[first]):.6g}",
            )
        worst = max(worst, float((error / allowed).nan_to_num().max()))
    return found, worst


def copied(call: Call) -> list[Any]:
    return [tensor.clone() for tensor in call.tensors]


def measure(device: Device, problem: Problem, call: Call, eager: Any, is_limit: bool) -> Row:
    """A round calls the function on copies that push one another out of the L2 cache."""
    size = sum(tensor.nbytes for tensor in call.tensors)
    count = min(max(CACHES_PER_ROUND * device.cache_bytes // size + 1, 2), MOST_COPIES)
    copies = [copied(call) for _ in range(count)]
    returned: list[Any] = []  # while they live, a peer's outputs rotate too

    def round() -> None:
        returned[:] = [call.function(*tensors) for tensors in copies]

    row: Row = {"status": RIGHT}
    replay = device.capture(round)
    replay()
    device.wait()
    if not is_limit:
        first, row["error_share"] = judge(problem, call, eager)
        again, _ = judge(problem, call, returned[-1])
        row["equal_bits"] = all(torch.equal(first[name], again[name]) for name in first)
    times = [seconds / count * 1e6 for seconds in device.time(replay)]
    row |= {"us": statistics.median(times), "fastest_us": min(times), "slowest_us": max(times)}
    return row | {"rounds": len(times), "copies": count}


class Session:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.device: Device = Host() if setup.is_rehearsal else Gpu()
        self.latest: Problem | None = None
        self.llama: Llama | None = None
        torch.set_float32_matmul_precision("highest")

    def contenders(self, workload: Workload) -> list[Contender]:
        ours = [Contender("tensorc", "", partial(our_call, self.setup))]
        if workload.family == "gemm" and self.setup.target in MULTICAST_TARGETS:
            for size in (1, 2):
                defines = {"grid.cluster": size, "grid.persistent": True}
                prepare = partial(our_call, self.setup, defines=defines)
                ours.append(Contender("tensorc", f"persistent, clusters of {size}", prepare))

        return ours + library_peers(workload, self.setup.target) + triton_peers(workload)

    def describe(self) -> Row:
        machine = self.device.describe() | {"PyTorch": str(torch.__version__)}
        machine["Triton"] = getattr(sys.modules.get("triton"), "__version__", "absent")
        names = {w.name: [(c.library, c.detail) for c in self.contenders(w)] for w in WORKLOADS}
        return {"status": RIGHT, "machine": machine, "contenders": names}

    def problem(self, name: str) -> Problem:
        if not self.latest or self.latest.workload.name != name:
            self.latest = None  # which frees its memory first
            workload = next(workload for workload in WORKLOADS if workload.name == name)
            self.latest = Problem(self.setup, workload, self.device.name)
        return self.latest

    def race(self, problem: Problem, contender: Contender) -> Row:
        try:
            call = contender.prepare(problem, self.device)
            eager = call.function(*copied(call))
        except Exception as error:
            if contender.library == "tensorc":
                raise
            self.device.wait()  # this raises if it was a fault, and not a refusal
            raise Stopped(UNAVAILABLE, f"{type(error).__name__}: {error}") from None
        self.device.wait()
        row = measure(self.device, problem, call, eager, contender.is_limit)
        operations = problem.family.operations
        row |= {"bytes": problem.bytes, "operations": operations(problem) if operations else None}
        return row | {"extents": problem.extents, "is_limit": contender.is_limit}

    def time(self, name: str, index: int) -> Row:
        problem = self.problem(name)
        return self.race(problem, self.contenders(problem.workload)[index])

    def time_tuned(self, name: str, tuning: Path) -> Row:
        prepare = partial(our_call, self.setup, tuning=tuning)
        return self.race(self.problem(name), Contender("tensorc", "tuned", prepare))

    def time_llama(self, is_packed: bool) -> Row:
        """The peer comes first, and so leaves its model to be packed."""
        if not importlib.util.find_spec("transformers"):
            raise Stopped(UNAVAILABLE, "Transformers is not installed")
        llama = self.llama or Llama(self.device, self.setup.is_rehearsal)
        self.latest, self.llama = None, None if is_packed else llama
        if is_packed:
            llama.pack()
        return llama.time()

    def check_compiled(self, name: str) -> Row:
        """Calls the op from torch.compile."""
        workload = next(workload for workload in WORKLOADS if workload.name == name)
        problem = Problem(replace(self.setup, is_rehearsal=True), workload, self.device.name)
        call = our_call(self.setup, problem, self.device)
        compiled = torch.compile(call.function, fullgraph=True, backend=self.device.compiler)
        judge(problem, call, compiled(*copied(call)))
        return {"status": RIGHT}
