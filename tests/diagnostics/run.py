"""Checks .tsr files with `tensorc check`, against the diagnostics written beside their lines.

    // flags: --target sm_89 -D K=64     on the first line: further arguments
    code  //~ E6001 text                 this line has that diagnostic, and its message has the text
    //~^ E6001 text                      the same for an earlier line, one line up for each ^
    //~ note: text                       the diagnostic before has such a note; likewise `help:`

A diagnostic that is missing, and one that nothing expects, both fail the file.

Usage: run.py TENSORC FILE...     A .md file stands for its ```tsr blocks.
"""

import json
import re
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

ANNOTATION = re.compile(r"//~(\^*) *(?:([EW]\d{4})|(note|help):) *(.*?) *(?=//~|$)")


@dataclass
class Expected:
    line: int
    code: str
    text: str
    notes: list[tuple[str, str]] = field(default_factory=list)

    def matches(self, found: dict) -> bool:
        return (
            (found.get("line"), found["code"]) == (self.line, self.code)
            and self.text in found["message"]
            and all(
                any(note["kind"] == kind and text in note["message"] for note in found["notes"])
                for kind, text in self.notes
            )
        )


def read_expected(source: str) -> list[Expected]:
    expected: list[Expected] = []
    for number, line in enumerate(source.split("\n"), 1):
        annotations = ANNOTATION.findall(line)
        if len(annotations) != line.count("//~"):
            raise ValueError(f"line {number} has a malformed annotation")
        for carets, code, kind, text in annotations:
            if code:
                expected.append(Expected(number - len(carets), code, text))
            else:
                expected[-1].notes.append((kind, text))
    return expected


def compare(expected: list[Expected], found: list[dict]) -> list[str]:
    problems = []
    unclaimed = list(found)
    for want in expected:
        match = next((each for each in unclaimed if want.matches(each)), None)
        if match is None:
            problems.append(f"{want.line}: missing {want.code} {want.text} {want.notes or ''}")
        else:
            unclaimed.remove(match)
    for each in unclaimed:
        notes = "".join(f"\n    {note['kind']}: {note['message']}" for note in each["notes"])
        problems.append(f"{each.get('line')}: unexpected {each['code']} {each['message']}{notes}")
    return problems


def check_file(tensorc: str, path: Path) -> list[str]:
    source = path.read_text(encoding="utf-8", errors="replace")
    directive = re.match(r"// flags:(.*)", source)
    flags = shlex.split(directive[1]) if directive else []
    command = [tensorc, "check", str(path), "--format", "json", *flags]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    if result.returncode not in (0, 1) or result.stderr:
        return [f"1: exit status {result.returncode}\n{result.stderr}"]
    expected = read_expected(source)
    problems = compare(expected, json.loads(result.stdout)["diagnostics"])
    if result.returncode != any(want.code.startswith("E") for want in expected):
        problems.append(f"1: exit status {result.returncode}")
    return problems


def check_document(tensorc: str, path: Path) -> list[str]:
    text = path.read_text(encoding="utf-8")
    blocks = list(re.finditer(r"^```tsr\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
    problems = [] if blocks else ["1: there is no tsr block"]
    with tempfile.TemporaryDirectory() as folder:
        example = Path(folder, "example.tsr")
        for block in blocks:
            # The padding makes the example's line numbers the document's.
            padding = "\n" * text.count("\n", 0, block.start(1))
            example.write_text(padding + block[1], encoding="utf-8")
            problems += check_file(tensorc, example)
    return problems


def main(tensorc: str, paths: list[Path]) -> int:
    problems = [
        f"{path}:{problem}"
        for path in paths
        for problem in (check_document if path.suffix == ".md" else check_file)(tensorc, path)
    ]
    print("\n".join(problems))
    return 1 if problems else 0


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    sys.exit(main(sys.argv[1], [Path(name) for name in sys.argv[2:]]))
