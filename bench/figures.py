"""What is measured of one compiler's PTX, and the figures that need no clock and no Triton."""

import math
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import sass_stats
from cases import Case, flags


class BenchError(Exception):
    """A failure to report without a traceback."""


def run(*command: str | Path) -> str:
    """Both output streams of a command that must succeed."""
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise BenchError(f"{' '.join(map(str, command))}\n{done.stdout}{done.stderr}".strip())
    return done.stdout + done.stderr


@dataclass(frozen=True)
class Compiled:
    stats: sass_stats.KernelStats
    warps: int  # that compute

    @staticmethod
    def of(ptx_file: Path, warps: int) -> "Compiled":
        (stats,) = sass_stats.analyse(ptx_file)
        return Compiled(stats, warps)

    @property
    def other_instructions(self) -> int:
        """For each warp in the tensor loop, with its share of what the loading warps execute."""
        hot, loading = self.stats.hot, self.stats.loading
        others = hot.instructions - hot.tensor_instructions
        if loading is None:
            return others
        loading_warps = 1 if set(loading.global_loads) <= {"UTMALDG", "UBLKCP"} else 4
        if any(opcode.startswith("UTC") for opcode in hot.tensor_opcodes):
            return others + loading.instructions * loading_warps
        return others + math.ceil(loading.instructions * loading_warps / self.warps)


@dataclass(frozen=True)
class Simulated:
    bank_conflicts: int
    global_bytes: int

    @staticmethod
    def of(tensorc: Path, case: Case) -> "Simulated":
        """Also verifies the kernel, so that no figure comes from a wrong one."""
        inputs = ["--random", *flags("--extent", case.extents), *flags("--in", case.scalars)]
        report = run(tensorc, "run", *case.arguments, *inputs, "--verify", "--stats")
        (conflicts,) = re.findall(r"bank conflicts: (\d+)", report)
        planes = re.findall(r"global bytes of \S+ loaded (\d+), stored (\d+)", report)
        return Simulated(int(conflicts), sum(int(count) for plane in planes for count in plane))
