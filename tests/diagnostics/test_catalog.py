"""Every diagnostic code has a case here, a page and a row in the docs, and run.py can fail."""

import re
from pathlib import Path

import pytest

from run import compare, read_expected

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent


def read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")


ROWS = re.findall(
    r'^DIAGNOSTIC\(\w+,\s*"(\w+)",\s*"(.*)"\)',
    read(ROOT / "src/syntax/diagnostics.def"),
    re.MULTILINE,
)


def test_codes_are_distinct():
    assert len(dict(ROWS)) == len(ROWS)


def test_every_code_has_a_case():
    cases = {want.code for path in HERE.glob("*.tsr") for want in read_expected(read(path))}
    assert cases == set(dict(ROWS))


def test_docs_list_every_code():
    page = read(ROOT / "docs/diagnostics.md")
    assert re.findall(r"^\| \[(\w+)\]\(errors/\1.md\) \| (.*) \|$", page, re.MULTILINE) == ROWS


def test_every_code_has_a_page():
    pages = {path.stem: read(path).splitlines()[0] for path in (ROOT / "docs/errors").iterdir()}
    assert pages == {code: f"# {code}: {summary}" for code, summary in ROWS}


def test_the_runner_fails_on_any_difference():
    expected = read_expected("x\n//~^ E2001 `x`\n//~ help: `y`\n")
    advice = {"kind": "help", "message": "did you mean `y`?"}
    found = {"line": 1, "code": "E2001", "message": "unknown name `x`", "notes": [advice]}
    assert compare(expected, [found]) == []
    assert "missing" in compare(expected, [])[0]
    assert "unexpected" in compare(expected, [found, found])[0]
    for change in ({"line": 2}, {"code": "E2002"}, {"message": "other"}, {"notes": []}):
        assert len(compare(expected, [found | change])) == 2


def test_a_malformed_annotation_is_not_ignored():
    with pytest.raises(ValueError, match="malformed"):
        read_expected("x //~ E201 short\n")
