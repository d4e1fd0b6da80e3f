"""Follows docs/tutorial.md from top to bottom, as a reader would.

A `tsr` block is saved under the name on its first line, and a `sh` block is run. Each line of a
`text` block must be part of a line that the block before it printed, in the same order.
"""

import re

from driver import ROOT
from manuals import commands

TUTORIAL = (ROOT / "docs" / "tutorial.md").read_text()


def run_script(folder, script):
    printed = ""
    for program, *arguments in commands(script):
        assert program == "tensorc"
        done = folder.tensorc(*arguments, status=1 if "# refused" in script else 0)
        printed += done.stderr + done.stdout
    return printed


def test_the_tutorial_works(folder):
    blocks = re.findall(r"```(\w*)\n(.*?)```", TUTORIAL, re.DOTALL)
    assert {language for language, _ in blocks} == {"tsr", "sh", "text"}
    printed = ""
    for language, text in blocks:
        if language == "tsr":
            (folder / re.match(r"// (\w+\.tsr)\n", text)[1]).write_text(text)
        elif language == "sh":
            printed = run_script(folder, text)
        else:
            lines = iter(printed.splitlines())
            for quoted in text.splitlines():
                assert any(quoted.strip() in line for line in lines), f"{quoted}\n\n{printed}"
