"""Finds the examples, and the commands that their headers and the manuals give."""

import re
import shlex

from driver import ROOT

FILES = sorted(path.relative_to(ROOT) for path in (ROOT / "examples").rglob("*.tsr"))


def commands(script):
    """The words of each command in a shell script."""
    lines = script.replace("\\\n", " ").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def header_commands(file):
    header = (ROOT / file).read_text().split("\n\n")[0]
    return commands("\n".join(re.findall(r"^// {5}(.*)", header, re.MULTILINE)))
