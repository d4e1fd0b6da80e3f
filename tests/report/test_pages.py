"""On each code's page, the wrong example gives that code alone, and the mended one nothing."""

import os
import re
import subprocess
import textwrap
from pathlib import Path

import pytest
from driver import ROOT, TENSORC

PAGES = sorted((ROOT / "docs/errors").glob("*.md"))
BLOCK = r"```(tsr|sh)\n(.*?)```"


def check(folder, example):
    """Saves the example's files, and runs its commands. Gives each (file, line, code)."""
    script = "tensorc check k.tsr"
    for language, text in re.findall(BLOCK, example, re.DOTALL):
        if language == "sh":
            script = text
        else:
            named = re.match(r"// (\w+\.tsr)\n", text)
            (folder / (named[1] if named else "k.tsr")).write_text(text)
    path = f"{Path(TENSORC).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", "-ec", script],
        cwd=folder.path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
    reports = re.findall(r"^(\S+):(\d+):\d+: \w+: (\w+):", done.stderr, re.MULTILINE)
    assert done.returncode == any(code[0] == "E" for _, _, code in reports), done.stderr
    return reports


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_examples(folder, page):
    _, wrong, mended = re.split(r"\n## (?:Wrong|Mended)\n", page.read_text())
    ((file, line, code),) = check(folder, wrong)
    assert code == page.stem
    if f"// {code}" in wrong:
        assert (folder / file).read_text().splitlines()[int(line) - 1].endswith(f"// {code}")
    assert check(folder, mended) == []
    if "```tsr" in mended:
        folder.tensorc("fmt", "--check", "k.tsr")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_explain_prints_the_page(folder, page):
    printed = folder.tensorc("explain", page.stem).stdout
    title, prose = page.read_text().split("\n\n")[:2]
    assert printed.startswith(f"{title[2:]}\n\n{prose}\n") and "```" not in printed
    for _, text in re.findall(BLOCK, page.read_text(), re.DOTALL):
        assert textwrap.indent(text, "    ") in printed


def test_a_code_needs_only_its_number(folder):
    folder.tensorc("explain", "W6008", "-o", "page.txt")
    for word in ("w6008", "E6008", "6008"):
        assert folder.tensorc("explain", word).stdout == (folder / "page.txt").read_text()
    assert "text only" in folder.refuses("explain", "W6008", "--format", "html", status=2)
