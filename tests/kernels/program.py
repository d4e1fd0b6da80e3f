"""A program with the flags that run it, and the check that every such program must pass."""

import itertools
import json
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import SkipTest

from driver import TENSORC

PTXAS = shutil.which("ptxas", path=os.environ.get("PATH", "") + os.pathsep + "/usr/local/cuda/bin")
COMPILE_OPTIONS = ("--target", "--kernel", "--capacity", "-D")
HANG_SECONDS = 600
# Faults that leave the exit status 0: from a sanitizer, from the simulator, and ptxas's notes that
# it serialized wgmma, added a fence or a wait, or ignored setmaxnreg.
REMARKS = re.compile(r"runtime error|^tensorc: warning:|\(C75\d\d\)", re.MULTILINE)
CAUSES = re.compile(f"(?<!worst )error|(?i:differ)|cannot be checked|{REMARKS.pattern}")


def command_fault(command: list[str], folder: Path) -> str | None:
    """What a command printed, if it failed."""
    try:
        done = subprocess.run(
            command, cwd=folder, capture_output=True, text=True, timeout=HANG_SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        return f"{shlex.join(command)} hangs"
    if done.returncode == 0 and not REMARKS.search(done.stderr):
        return None
    lines = (done.stderr + done.stdout).splitlines()
    causes = [line for line in lines if CAUSES.search(line)]
    return "\n".join([f"status {done.returncode}: {''.join((causes or lines)[:1])}", *lines])


@dataclass
class Program:
    source: str
    flags: list[str]  # for `tensorc run`, beside `--random --verify`

    @staticmethod
    def read(path: Path) -> "Program":
        """Reads a file whose first line is `// tensorc run FILE FLAGS`."""
        source = path.read_text()
        words = shlex.split(source.splitlines()[0])
        if words[:4] != ["//", "tensorc", "run", path.name]:
            raise ValueError(f"{path} does not start with `// tensorc run {path.name}`")
        return Program(source, [word for word in words[4:] if word not in ("--random", "--verify")])

    def text(self, name: str = "program.tsr") -> str:
        return f"// tensorc run {name} --random --verify {shlex.join(self.flags)}\n{self.source}"

    def compile_flags(self) -> list[str]:
        kept = [flag for flag in self.flags if flag == "--aligned"]
        for option, value in itertools.pairwise(self.flags):
            kept += [option, value] if option in COMPILE_OPTIONS else []
        return kept

    def report(self, command: str, folder: Path) -> dict[str, Any]:
        """The JSON of `check` or `explain`."""
        (folder / "program.tsr").write_text(self.source)
        words = [TENSORC, command, "program.tsr", "--format", "json", *self.compile_flags()]
        done = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode not in (0, 1):
            return {"diagnostics": [{"severity": "error", "code": f"status {done.returncode}"}]}
        return dict(json.loads(done.stdout))

    def error_codes(self, folder: Path) -> set[str]:
        found = self.report("check", folder)["diagnostics"]
        return {each["code"] for each in found if each["severity"] == "error"}

    def fault(self, folder: Path, assemble: bool = True) -> str | None:
        """Why it fails to match the reference or to assemble."""
        (folder / "program.tsr").write_text(self.source)
        run = [TENSORC, "run", "program.tsr", "--random", "--verify", *self.flags]
        if not assemble:
            return command_fault(run, folder)
        fault = command_fault([*run, "--save-case", "saved"], folder)
        if fault and "a case cannot map" in fault:  # an empty tensor
            flags = self.compile_flags()
            return command_fault(run, folder) or assembly_fault(folder, "program.tsr", flags)
        return fault or command_fault(ptxas_command(folder / "saved/kernel.ptx"), folder)


def assembly_fault(folder: Path, file: str, flags: list[str]) -> str | None:
    fault = command_fault([TENSORC, "build", file, "-o", "program.ptx", *flags], folder)
    return fault or command_fault(ptxas_command(folder / "program.ptx"), folder)


def ptxas_command(ptx: Path) -> list[str]:
    """Only wgmma needs the slower default level, at which ptxas decides whether to serialize it."""
    if not PTXAS:
        raise SkipTest("no ptxas")
    text = ptx.read_text()
    target = text.split("\n.target ")[1].split()[0]
    level = "-O3" if "wgmma" in text else "-O1"
    return [str(PTXAS), level, "-arch", target, str(ptx), "-o", str(ptx.with_suffix(".cubin"))]
