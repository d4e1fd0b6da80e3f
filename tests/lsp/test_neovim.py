"""Headless Neovim drives the server, set up as docs/editor.md says. NVIM names another one."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from driver import ROOT, TENSORC
from editor import NVFP4, linear

NVIM = shutil.which(os.environ.get("NVIM", "nvim"))
pytestmark = pytest.mark.skipif(not NVIM, reason="Neovim is not installed")

STEP = "/* é😀 */ acc += x[m, k] @ w[n, k].T;"
TEXT = linear(x="Tensor<f4e2m1, [M, K]>", w=NVFP4, step=STEP, top="/// y = x · wᵀ 😀")
ROW = next(row for row, line in enumerate(TEXT.split("\n")) if STEP in line)


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """What session.lua saw."""
    folder = tmp_path_factory.mktemp("neovim")
    setup = re.findall(r"```lua\n(.*?)```", (ROOT / "docs" / "editor.md").read_text(), re.DOTALL)[0]
    (folder / "init.lua").write_text(setup.replace("/path/to/tensorc", str(ROOT)))
    (folder / "linear.tsr").write_text(TEXT)
    homes = {f"XDG_{kind}_HOME": str(folder) for kind in ["CONFIG", "DATA", "STATE", "CACHE"]}
    path = f"{Path(TENSORC).parent}{os.pathsep}{os.environ['PATH']}"
    script = Path(__file__).with_name("session.lua")
    done = subprocess.run(
        [NVIM, "--headless", "-n", "-u", "init.lua", "linear.tsr", "-S", script],
        cwd=folder,
        env={**os.environ, **homes, "PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert done.returncode == 0 and "Error" not in done.stderr, done.stderr
    return json.loads((folder / "seen.json").read_text())


def test_the_scaling_error_is_at_its_column(seen):
    line = TEXT.split("\n")[ROW].encode()
    (error,) = seen["opened"]
    assert (error["lnum"], error["col"], error["end_col"]) == (
        ROW,
        *[line.index(b"@") + i for i in (0, 1)],
    )
    assert error["code"] == "E6002"
    assert error["message"].startswith("matmul operands disagree on block scaling\nnote: lhs is")


def test_a_fix_clears_it(seen):
    assert seen["titles"][0] == "Insert `as bf16` after `x[m, k]`"
    assert seen["fixed_line"].strip() == STEP.replace(" @", " as bf16 @")
    assert not seen["after_fix"]


def test_typing_and_settings_reach_the_server(seen):
    assert seen["after_typing"] == "E6012"
    assert not seen["after_setting"]
    assert "wgmma" in seen["hover"]


def test_highlighting(seen):
    assert seen["groups"] == {
        "///": "tsrDocComment",
        "kernel": "tsrDeclaration",
        "linear": "tsrFunctionName",
        "f4e2m1": "tsrFormat",
        "block": "tsrLabel",
        "by": "tsrKeyword",
        "128": "tsrNumber",
        "é": "tsrComment",
        "@": "tsrOperator",
        "T;": "tsrField",
    }


def test_the_syntax_file_has_every_format():
    table = re.findall(r'\{"(\w+)",', (ROOT / "src" / "syntax" / "format.c").read_text())
    syntax = (ROOT / "editors" / "nvim" / "syntax" / "tsr.vim").read_text()
    assert " ".join(re.findall(r"keyword tsrFormat (.*)", syntax)).split() == table
