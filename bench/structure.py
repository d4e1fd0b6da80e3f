"""What a workload's launches and machine code say about its speed, without a GPU."""

import json
import math
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import sass_stats
from cases import ROOT, flags
from figures import run
from sass import TCGEN05_DEPTH, WARPGROUP_MMA
from workloads import Extents, Workload

SM_REGISTERS, REGISTER_STEP, WARP = 65536, 8, 32
NO_WAITS = "-"
Inputs = dict[str, Any]  # integer arrays


@dataclass(frozen=True)
class Structure:
    """The figures of a block are those of the launch that the model expects to take longest."""

    workload: Workload
    target: str
    command: list[str]  # the compiler's arguments
    tensorc: Path
    folder: Path
    ptx: str
    launches: list[dict[str, Any]]
    entries: dict[str, sass_stats.KernelStats]

    @staticmethod
    def of(tensorc: Path, workload: Workload, target: str, folder: Path) -> "Structure":
        command = [workload.path(ROOT), *workload.options, "--target", target, "--aligned"]
        ptx = folder / f"{workload.name}.{target}.ptx"
        run(tensorc, "build", *command, "-o", ptx)
        sizes = flags("--extent", workload.extents | workload.ranges)
        report = ptx.with_suffix(".json")
        run(tensorc, "explain", *command, *sizes, "--format", "json", "-o", report)
        (kernel,) = json.loads(report.read_text())["kernels"]
        entries = {entry.kernel: entry for entry in sass_stats.analyse(ptx)}
        parts = (ptx.read_text(), kernel["launches"], entries)
        return Structure(workload, target, command, tensorc, folder, *parts)

    @property
    def launch(self) -> dict[str, Any]:
        if len(self.launches) == 1:  # it has no estimate if its extents are constants
            return self.launches[0]
        return max(self.launches, key=lambda launch: launch["estimate"]["microseconds"])

    @property
    def estimate(self) -> dict[str, Any]:
        return dict(self.launch["estimate"])

    @property
    def code(self) -> sass_stats.KernelStats:
        return self.entries[self.launch["fast_entry"]]

    @property
    def microseconds(self) -> float:
        return float(sum(launch["estimate"]["microseconds"] for launch in self.launches))

    @property
    def spilled_bytes(self) -> int:
        return sum(entry.spill_store_bytes or 0 for entry in self.entries.values())

    @property
    def warnings(self) -> list[Any]:
        report = run(self.tensorc, "check", *self.command, "--format", "json")
        return list(json.loads(report)["diagnostics"])

    @property
    def sms_filled(self) -> int:
        return int(min(self.estimate["tiles"], self.estimate["sms"]))

    @property
    def blocks_per_sm(self) -> float:
        """At once, on average over the SMs that have any."""
        registers = math.ceil((self.code.registers or 1) / REGISTER_STEP) * REGISTER_STEP
        by_registers = SM_REGISTERS // (registers * self.launch["threads"])
        offered = self.estimate["tiles"] / self.sms_filled
        return float(min(self.estimate["room_for_blocks"], by_registers, offered))

    @property
    def computing_warps(self) -> float:
        return float(self.blocks_per_sm * self.launch["computing_threads"] / WARP)

    @property
    def flop_per_l2_byte(self) -> float:
        return float(self.estimate["operations"] / self.estimate["l2_bytes"])

    @property
    def flop_per_value_byte(self) -> float:
        """The same without the scales, as tiles are usually compared."""
        scales = sum(each["bytes"] for each in self.launch["buffers"] if ".scales" in each["name"])
        apart = scales * self.estimate["steps"] * self.estimate["tiles"]
        return float(self.estimate["operations"] / (self.estimate["l2_bytes"] - apart))

    @property
    def has_producer(self) -> bool:
        return bool(self.launch["loading_threads"])

    def bytes_in_flight(self, tensor: str = "") -> float:
        """The most that an SM has asked for and not yet used: of one tensor, or of all."""
        steps = max(self.estimate["steps"], 1)
        rings = [loop for loop in self.launch["loops"] if loop["stage_bytes"]]
        if not rings:  # one step's loads
            loaded = self.estimate["loaded_bytes"] / self.estimate["tiles"]
            return float(self.blocks_per_sm * loaded / steps)
        # One stage is being read.
        ahead = min(rings[-1]["stages"] - 1, steps)
        staged = [each for each in self.launch["buffers"] if each["stages"] > 1]
        own = [each for each in staged if tensor in ("", each["name"].split(".")[0])]
        return float(self.blocks_per_sm * ahead * sum(each["bytes"] for each in own))

    @property
    def wait_depth(self) -> str:
        """The groups of products that stay in flight across a wait. mma.sync has no waits."""
        hot = self.code.hot
        if WARPGROUP_MMA & set(hot.opcodes):
            return str(max(hot.wgmma_waits, default=0))
        if not set(TCGEN05_DEPTH) & set(hot.opcodes):
            return NO_WAITS
        if "LDTM" in hot.opcodes:  # the loop collects what it issues
            return "0"
        # With STTM it readies the next operand, and only then waits for the last product.
        return "1" if "STTM" in hot.opcodes else "ahead"

    def simulated(self, extents: Extents, inputs: Inputs, *options: str) -> str:
        """The simulator's counts for a small problem."""
        files = {name: self.folder / f"{name}.npy" for name in inputs}
        for name, values in inputs.items():
            np.save(files[name], np.array(values, np.int32))
        given = [*flags("--extent", extents), *flags("--in", {**files, **self.workload.scalars})]
        return run(self.tensorc, "run", *self.command, "--random", "--stats", *given, *options)

    def first_over_last(self, extents: Extents, inputs: Inputs) -> float:
        """The first block's tensor instructions, over the last block's."""
        reports = [self.simulated(extents, inputs, "--blocks", block) for block in ("0", "last")]
        first, last = (count(r"tensor instructions: (\d+)", report) for report in reports)
        return first / max(last, 1)

    def products(self, extents: Extents, inputs: Inputs) -> tuple[int, int]:
        """The tensor instructions of a whole launch, and of its busiest block."""
        report = self.simulated(extents, inputs)
        return count(r"tensor instructions: (\d+)", report), count(r"busiest (\d+)", report)

    def same_tiles(self) -> list[str]:
        """The options that give a small problem this workload's tiles, and not a variant's."""
        windows = [*self.launch["grid"], *self.launch["loops"]]
        pins = {f"grid.{each['name']}": each["length"] for each in windows if each["length"] > 1}
        pins["grid.warps"] = self.launch["computing_threads"] // WARP
        return flags("-D", pins | {"grid.cluster": self.launch["cluster"]})

    def loaded_bytes(self, tensor: str, extents: Extents, inputs: Inputs, *options: str) -> int:
        report = self.simulated(extents, inputs, *options)
        return count(rf"global bytes of {tensor}: loaded (\d+)", report)


def step_instructions(tensorc: Path, arguments: list[str], multiplies: int, masked: bool) -> float:
    """The non-tensor instructions beside so many `multiplies`, in the hot or slowest loop."""
    with tempfile.TemporaryDirectory() as scratch:
        ptx = Path(scratch, "step.ptx")
        run(tensorc, "build", *arguments, "--aligned", "-o", ptx)
        (entry,) = sass_stats.analyse(ptx)
    loops = entry.tensor_loops if masked else [entry.hot]
    return max((loop.instructions / loop.tensor_instructions - 1) * multiplies for loop in loops)


def count(pattern: str, report: str) -> int:
    (found,) = re.findall(pattern, report)
    return int(found)
