"""Each command in the manual prints what the manual shows, where `...` stands for any text."""

import re
import shlex
import subprocess

import pytest
from driver import ROOT, TENSORC

PAGE = (ROOT / "docs/debugging.md").read_text()
SESSIONS = re.findall(r"```console\n\$ tensorc (.*?)\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.parametrize(("command", "shown"), SESSIONS, ids=range(len(SESSIONS)))
def test_session(folder, command, shown):
    for source, name in re.findall(r"```tsr\n(kernel (\w+).*?)```", PAGE, re.DOTALL):
        (folder / f"{name}.tsr").write_text(source)
    arguments = [TENSORC, *shlex.split(command)]
    done = subprocess.run(arguments, cwd=folder.path, capture_output=True, text=True, check=False)
    assert done.returncode == ("error:" in shown)
    pattern = ".*?".join(map(re.escape, shown.split("...")))
    assert re.fullmatch(pattern, done.stdout + done.stderr, re.DOTALL), done.stdout + done.stderr
