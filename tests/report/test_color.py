"""Colour follows the terminal, NO_COLOR and TERM."""

import os
import pty
import subprocess

import pytest
from driver import TENSORC

COMMANDS = ["check bad.tsr", "fmt bad.tsr", "check absent.tsr", "explain E2002"]


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("on_terminal", "environment", "colored"),
    [
        (True, {"TERM": "xterm"}, True),
        (True, {"TERM": "xterm", "NO_COLOR": ""}, True),
        (True, {"TERM": "xterm", "NO_COLOR": "0"}, False),
        (True, {"TERM": "dumb"}, False),
        (True, {}, False),
        (False, {"TERM": "xterm"}, False),
    ],
)
def test_color(folder, command, on_terminal, environment, colored):
    (folder / "bad.tsr").write_text("const A = ;\n")
    ours, theirs = pty.openpty() if on_terminal else os.pipe()
    arguments = [TENSORC, *command.split()]
    subprocess.run(
        arguments, cwd=folder.path, env=environment, stdout=theirs, stderr=theirs, check=False
    )
    printed = os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert printed and (b"\033[" in printed) == colored
