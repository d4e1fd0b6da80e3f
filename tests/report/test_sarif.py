"""`check --format sarif` says what the JSON form says, in SARIF's terms."""

import json
import subprocess
from urllib.parse import unquote

import pytest
from driver import ROOT, TENSORC

CASES = sorted((ROOT / "tests/diagnostics").glob("*.tsr"))
PLACE = ("file", "line", "column", "end_line", "end_column")
REGION = ("startLine", "startColumn", "endLine", "endColumn")


def only_run(text):
    log = json.loads(text)
    assert log["version"] == "2.1.0"
    (run,) = log["runs"]
    return run


def place(artifact, region):
    return [unquote(artifact["uri"]).removeprefix("file://"), *(region[key] for key in REGION)]


def located(location):
    return place(*(location["physicalLocation"][key] for key in ("artifactLocation", "region")))


def words(message):
    assert "{" not in message["text"].replace("{{", "")
    return message["text"].format()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_it_agrees_with_json(folder, case):
    as_json = subprocess.run(
        [TENSORC, "check", case, "--format", "json"], capture_output=True, check=False
    )
    done = folder.tensorc("check", case, "--format", "sarif", status=as_json.returncode)
    run, expected = only_run(done.stdout), json.loads(as_json.stdout)["diagnostics"]
    assert done.stderr == "" and run["columnKind"] == "unicodeCodePoints"
    for result, found in zip(run["results"], expected, strict=True):
        compare(result, run["tool"]["driver"]["rules"][result["ruleIndex"]], found)


def compare(result, rule, found):
    assert result["ruleId"] == rule["id"] == found["code"]
    assert result["level"] == rule["defaultConfiguration"]["level"] == found["severity"]
    assert rule["help"]["markdown"] == (ROOT / f"docs/errors/{rule['id']}.md").read_text()
    notes = [f"{note['kind']}: {note['message']}" for note in found["notes"]]
    assert words(result["message"]) == "\n".join([found["message"], *notes])
    assert [located(where) for where in result["locations"]] == [[found[key] for key in PLACE]]
    assert [(words(each["message"]), located(each)) for each in result["relatedLocations"]] == [
        (note["message"], [note[key] for key in PLACE]) for note in found["notes"] if "line" in note
    ]
    for fix, offered in zip(result["fixes"], found["fixes"], strict=True):
        (change,) = fix["artifactChanges"]
        (replacement,) = change["replacements"]
        assert words(fix["description"]) == offered["title"]
        assert replacement["insertedContent"]["text"] == offered["replacement"]
        where = place(change["artifactLocation"], replacement["deletedRegion"])
        assert where == [offered[key] for key in PLACE]


def test_a_fix_mends_a_line_that_is_not_ascii(folder):
    line = "/* wᵀ 🙂 */ let w: Tensor<half, [4]>;"
    (folder / "k.tsr").write_text(line)
    run = only_run(folder.tensorc("check", "k.tsr", "--format", "sarif", status=1).stdout)
    (edit,) = run["results"][0]["fixes"][0]["artifactChanges"][0]["replacements"]
    start, end = (edit["deletedRegion"][key] - 1 for key in ("startColumn", "endColumn"))
    (folder / "k.tsr").write_text(line[:start] + edit["insertedContent"]["text"] + line[end:])
    assert only_run(folder.tensorc("check", "k.tsr", "--format", "sarif").stdout)["results"] == []


def test_a_path_becomes_a_uri(folder):
    name = "a b#é:\udcff.tsr"
    (folder / name).write_text("const A = B;")
    run = only_run(folder.tensorc("check", f"./{name}", "--format", "sarif", status=1).stdout)
    artifact = run["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]
    assert artifact == {"uri": "a%20b%23%C3%A9%3A%FF.tsr"}


def test_dropped_diagnostics_are_counted(folder):
    (folder / "k.tsr").write_text("kernel k() {\n" + "let a = b;\n" * 230 + "}")
    run = only_run(folder.tensorc("check", "k.tsr", "--format", "sarif", status=1).stdout)
    (notice,) = run["invocations"][0]["toolExecutionNotifications"]
    assert len(run["results"]) == 200 and notice["message"]["text"].startswith("30 more")
