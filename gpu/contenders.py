"""What gets timed on a problem, and tensorc's own entries among those."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from devices import Device
from operands import Tensor
from problems import Problem, Results
from rows import ROOT, Setup

import tensorc


@dataclass(frozen=True)
class Call:
    """`function(*tensors)` queues the work. It is called on many copies of the tensors."""

    function: Callable[..., Any]
    tensors: list[Tensor]
    # The meanings of what the function returns, unless that is the problem's one output.
    results: Callable[[Any], Results] | None = None
    expected: Results | None = None  # for a peer that can only do something simpler


@dataclass(frozen=True)
class Contender:
    library: str
    detail: str
    prepare: Callable[[Problem, Device], Call]
    is_limit: bool = False  # it does other work, so it is neither checked nor a peer


Planes = dict[str, list[Tensor]]  # by parameter


def launcher_of(kernel: tensorc.Kernel, problem: Problem, names: list[str]) -> Call:
    """It takes the planes of those operands."""
    operands = {name: problem.operands[name] for name in names}

    def launch(*tensors: Tensor) -> Planes:
        rest, planes, arguments = list(tensors), {}, {}
        for name, operand in operands.items():
            planes[name], rest = rest[: len(operand.planes)], rest[len(operand.planes) :]
            by_role = dict(zip(operand.planes, planes[name], strict=True))
            arguments[name] = tensorc.Quantized(**by_role) if len(by_role) > 1 else planes[name][0]
        kernel(**arguments, **problem.workload.scalars)
        return planes

    return Call(launch, [plane for each in operands.values() for plane in each.planes.values()])


def our_call(
    setup: Setup,
    problem: Problem,
    _: Device,
    defines: dict[str, Any] | None = None,
    tuning: Path | None = None,
) -> Call:
    workload = problem.workload
    defines = workload.constants | (defines or {})
    if setup.is_rehearsal and workload.kernel:  # one variant compiles sooner than all
        defines |= problem.extents
    load = partial(
        tensorc.load, kernel=workload.kernel or None, target=setup.target, defines=defines
    )
    # It is aligned as it was tuned.
    kernel = load(workload.path(ROOT), aligned=tuning is not None, tuning=tuning or ())
    scratch: Planes = {}
    if problem.scratch:
        twin = launcher_of(load(problem.source), problem, list(problem.operands))
        scratch = twin.function(*[tensor.clone() for tensor in twin.tensors])

    def results(own: Planes) -> Results:
        planes = scratch | own
        return {n: problem.operands[n].with_planes(planes[n]).meaning for n in problem.outputs}

    names = [name for name in problem.operands if name not in problem.scratch]
    return replace(launcher_of(kernel, problem, names), results=results)
