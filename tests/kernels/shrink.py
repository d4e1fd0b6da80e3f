"""Cuts a failing program down, for as long as it fails in the same way.

PYTHONPATH=tests/run python3 tests/kernels/shrink.py failing.tsr
"""

import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from program import Program

Fault = Callable[[Program], str | None]
OPERAND = re.compile(r"\b\w+\[[^\[\]]*\](\.T)*")


def kind_of(fault: str | None) -> str | None:
    """The fault's first line, without the numbers and names that shrinking changes."""
    return (
        fault and re.sub(r"\S*[/%]\S*|(?<![EW\d])[-\d][\d.,e+-]*", "", fault.splitlines()[0])[:72]
    )


def closing(text: str, start: int) -> int:
    """Where the bracket at `start` is closed."""
    depth = 0
    for at in range(start, len(text)):
        depth += (text[at] in "({") - (text[at] in ")}")
        if depth == 0:
            return at
    return len(text) - 1


def shorter_sources(text: str) -> Iterator[str]:
    """Larger cuts come first."""
    for block in re.finditer(r"^.*\{$", text, re.MULTILINE):
        end = closing(text, block.end() - 1)
        yield text[: block.start()] + text[end + 2 :]
        yield text[: block.start()] + text[block.end() + 1 : end].rstrip(" ") + text[end + 2 :]
    for line in reversed(list(re.finditer(r"^(?!.*[{}]$).*\n", text, re.MULTILINE))):
        yield text[: line.start()] + text[line.end() :]
    for opening in re.finditer(r"( with )?\w*\(", text):
        start, end = opening.end() - 1, closing(text, opening.end() - 1)
        inside, before, after = text[start + 1 : end], text[: opening.start()], text[end + 1 :]
        if opening[1]:
            yield before + after
        elif "\n" not in inside:
            inner = [
                inside[m.start() : closing(inside, m.end() - 1) + 1]
                for m in re.finditer(r"\w*\(", inside)
            ]
            parts = [*(match[0] for match in OPERAND.finditer(inside)), *inner]
            yield from (before + part + after for part in [*parts[:6], "1"])
    for part in re.finditer(
        r", Scale<[^<>]*>|, \w+: [\w()]+(?=[,)>])|, inverse| where [^{]*(?= \{)", text
    ):
        yield text[: part.start()] + text[part.end() :]


def smaller_programs(program: Program) -> Iterator[Program]:
    yield from (Program(source, program.flags) for source in shorter_sources(program.source))
    for place, flag in enumerate(program.flags):
        setting = re.fullmatch(r"(\w+)=(\d+)", flag)
        for size in sorted({1, int(setting[2]) // 2, int(setting[2]) * 7 // 8}) if setting else []:
            if setting and 0 < size < int(setting[2]):
                flags = list(program.flags)
                flags[place] = f"{setting[1]}={size}"
                yield Program(program.source, flags)


def shrink(program: Program, fault: Fault) -> Program:
    wanted, tried = kind_of(fault(program)), set()
    while wanted:
        for candidate in smaller_programs(program):
            text = candidate.text()
            if text not in tried and candidate != program and kind_of(fault(candidate)) == wanted:
                program = candidate
                break
            tried.add(text)
        else:
            break
    return program


if __name__ == "__main__":
    path = Path(sys.argv[1])
    whole = Program.read(path)
    whole.source = whole.source.split("\n", 1)[1]
    with tempfile.TemporaryDirectory() as folder:
        print(shrink(whole, lambda each: each.fault(Path(folder))).text(path.name), end="")
