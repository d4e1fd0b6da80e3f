"""Every example is typed in, a character at a time, with slips. After each keystroke the server's
diagnostics must be `check`'s, and now and then every feature is tried on the half-typed text.

check_each judges each keystroke, and `tensorc check` itself one in CHECK_EVERY.
"""

import contextlib
import json
import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest
from driver import ROOT, TENSORC
from editing_client import RefusedError
from editor import assert_same, check

CHECK_EVERY = int(os.environ.get("CHECK_EVERY", 40))
ASK_EVERY = int(os.environ.get("ASK_EVERY", 60))
SEED = os.environ.get("SEED", "0")
EXAMPLES = sorted(path.relative_to(ROOT) for path in (ROOT / "examples").rglob("*.tsr"))
PAIRS = {"(": ")", "[": "]", "{": "}"}
SLIPS = 'x9_.,;:<>()[]{}@"/*\n é😀'


def keystrokes(text, chance):
    """Edits that make the text. Most editors close a bracket as it is opened, and some do not."""
    closes_brackets = chance.random() < 0.8
    ahead = []
    for at, character in enumerate(text):
        if chance.random() < 0.01:
            yield at, at, chance.choice(SLIPS)
            yield at, at + 1, ""
        if ahead and ahead[-1] == character:
            ahead.pop()
            continue
        yield at, at, character
        if closes_brackets and character in PAIRS:
            ahead.append(PAIRS[character])
            yield at + 1, at + 1, ahead[-1]
    if ahead:
        yield len(text), len(text) + len(ahead), ""


def ask_everything(file, offset):
    for method in ["hover", "completion", "signatureHelp", "definition", "documentHighlight"]:
        file.ask(method, offset)
    for method in ["documentSymbol", "semanticTokens/full", "formatting"]:
        file.ask(method)
    file.ask("inlayHint", range=file.range(0, len(file.text)))
    file.ask("references", offset)
    with contextlib.suppress(RefusedError):
        file.ask("rename", offset, newName="other")


class Judge:
    def __init__(self, path, target):
        command = [Path(TENSORC).parent / "tests" / "lsp" / "check_each", path, target]
        self.process = subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def check(self, text):
        self.process.stdin.write(text.encode() + b"\0")
        answer = b""
        while not answer.endswith(b"\0"):
            piece = self.process.stdout.read(65536)
            assert piece, f"check ended on:\n{text}"
            answer += piece
        return json.loads(answer[:-1])["diagnostics"]


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
def test_typing(editor, example):
    chance = random.Random(f"{SEED} {example.name}")
    shutil.copytree(ROOT / "examples", editor.folder / "examples", ignore=lambda *_: ["data"])
    text = (ROOT / example).read_text()
    target = "" if "\ntarget " in text else chance.choice(["sm_89", "sm_90a", "sm_120a"])
    editor.configure(target=target)
    file = editor.open("", example)
    judge = Judge(file.path, target)
    codes = set()
    for start, end, typed in keystrokes(text, chance):
        file.edit(start, end, typed)
        expected = judge.check(file.text)
        assert_same(file.diagnostics(), expected, file.path, file.text)
        codes |= {each["code"] for each in expected}
        if chance.randrange(CHECK_EVERY) == 0:
            file.path.write_text(file.text)
            assert check(file.path, *(["--target", target] if target else [])) == expected
        if chance.randrange(ASK_EVERY) == 0:
            ask_everything(file, start + len(typed))
    judge.process.communicate()
    assert file.text == text
    assert "E1003" in codes
    assert all(each["severity"] == 2 for each in file.diagnostics())
