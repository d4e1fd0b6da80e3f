"""Real programs, spaced and commented at random, keep their tokens, comments and meaning.

The `formatted` fixture also checks that each result is a fixed point.
"""

import random
import re
from pathlib import Path

import pytest
from driver import ROOT

FILES = [*sorted((ROOT / "examples").rglob("*.tsr")), *sorted((ROOT / "std").glob("*.tsr"))]
FILES.append(Path(__file__).resolve().parent / "messy.tsr")
COMMENT = r"//[^\n]*|/\*.*?\*/"
TOKEN = (
    r'"[^"]*"|1\. |0x\w+|\d+(?:\.\d+)?(?:e-?\d+)?|\w+|\.\.|->|[-+*/%&|^<>=!]=|&&|\|\||<<|>>=?|\S'
)


def tokens(text):
    found = re.findall(f"{COMMENT}|{TOKEN}", text, re.DOTALL)
    return [token for token in found if not token.startswith(("//", "/*"))]


def comments(text):
    return re.findall(r"[/*] c(\d+)", text)


def essence(text):
    """The code without spaces, empty statements and the commas that end lists."""
    return re.sub(r",(?=[])>{])|(?<=[;{}]);+", "", "".join(tokens(text)).replace(" ", ""))


def scrambled(text, chance, rate):
    """Puts comments and line breaks into that share of the gaps, and stretches some names."""
    stretched = {name: name + "_" * chance.choice([0, 0, 8, 30]) for name in "mnkxyMNK"}
    pieces = ["\n", "\n\n\n", "\t", " // c{}\n", " /* c{} */", " /* c{}\n * more */"]
    out = []
    for token in tokens(text):
        out += [stretched.get(token, token), " "]
        while chance.random() < rate:
            out.append(chance.choice(pieces).format(len(out)))
        if token == ";" and chance.random() < rate:
            out.append(";")
    return "".join(out)


@pytest.mark.parametrize("rate", [0, 0.01, 0.05, 0.2, 0.6])
def test_tokens_and_comments_are_kept(formatted, rate):
    chance = random.Random(rate)
    texts = [scrambled(file.read_text(), chance, rate) for file in FILES for _ in range(6)]
    for before, after in zip(texts, formatted(*texts), strict=True):
        assert essence(after) == essence(before)
        assert comments(after) == comments(before)
        assert not re.search(r"[ \t]$|\n\n\n", after, re.MULTILINE)
        assert rate > 0 or max(map(len, after.splitlines())) <= 100 or "MMMM" in after


def test_spacing_has_no_effect(formatted):
    programs = [tokens(file.read_text()) for file in FILES]
    on_one_line = formatted(*(" ".join(program) for program in programs))
    assert formatted(*("\n\t".join(program) for program in programs)) == on_one_line


@pytest.mark.parametrize("name", ["attention", "linear", "routing"])
def test_the_ptx_is_the_same(folder, name):
    text = (ROOT / f"examples/{name}.tsr").read_text()
    (folder / "k.tsr").write_text(scrambled(text, random.Random(name), 0.2))
    before = folder.tensorc("build", "k.tsr", "-o", "-").stdout
    folder.tensorc("fmt", "k.tsr")
    assert folder.tensorc("build", "k.tsr", "-o", "-").stdout == before
