"""Every diagnostic code has a case here and a row in the docs, and run.py can fail."""

import re
import unittest
from pathlib import Path

from run import compare, read_expected

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent


def read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")


ROWS = re.findall(
    r'^DIAGNOSTIC\(\w+,\s*"(\w+)",\s*"(.*)"\)', read(ROOT / "src/syntax/diagnostics.def"), re.MULTILINE
)


class Catalog(unittest.TestCase):
    def test_codes_are_distinct(self) -> None:
        self.assertEqual(len(dict(ROWS)), len(ROWS))

    def test_every_code_has_a_case(self) -> None:
        cases = {want.code for path in HERE.glob("*.tsr") for want in read_expected(read(path))}
        self.assertEqual(cases, set(dict(ROWS)))

    def test_docs_list_every_code(self) -> None:
        page = read(ROOT / "docs/diagnostics.md")
        self.assertEqual(re.findall(r"^\| ([EW]\d+) \| (.*) \|$", page, re.MULTILINE), ROWS)


class Runner(unittest.TestCase):
    def test_any_difference_fails(self) -> None:
        expected = read_expected("x\n//~^ E2001 `x`\n//~ help: `y`\n")
        advice = {"kind": "help", "message": "did you mean `y`?"}
        found = {"line": 1, "code": "E2001", "message": "unknown name `x`", "notes": [advice]}
        self.assertEqual(compare(expected, [found]), [])
        self.assertRegex(compare(expected, [])[0], "missing")
        self.assertRegex(compare(expected, [found, found])[0], "unexpected")
        for change in ({"line": 2}, {"code": "E2002"}, {"message": "other"}, {"notes": []}):
            self.assertEqual(len(compare(expected, [found | change])), 2)

    def test_a_malformed_annotation_is_not_ignored(self) -> None:
        self.assertRaises(ValueError, read_expected, "x //~ E201 short\n")


if __name__ == "__main__":
    unittest.main()
