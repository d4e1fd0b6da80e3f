"""The diagnostics are `check`'s, across imports and settings, whatever the server has kept."""

import random
import re

import pytest
from driver import ROOT
from editor import NVFP4, Editor, assert_same, check, linear

CASES = [
    path
    for path in sorted((ROOT / "tests" / "diagnostics").glob("*.tsr"))
    if not path.read_bytes().startswith(b"// flags") and path.name != "latin1.tsr"
]

LIBRARY = """\
const DEPTH = 64;
type Weights<N, K> = Tensor<bf16, [N, K]>;
fn dot<X, W>(x: X, w: W, m: Window, n: Window) -> Tensor<f32, [m, n]> {
    var acc: Tensor<f32, [m, n]> = 0;
    for k in dim(w, 1) by DEPTH with (stages: 4) {
        acc += x[m, k] @ w[n, k].T;
    }
    return acc;
}
"""

USER = """\
import "lib.tsr";
target sm_80 with (shared: 160 KiB);
const HALF = 64;
const ROWS = 2 * HALF;
kernel inner<M, N, K>(x: Tensor<bf16, [M, K]>, w: Weights<N, K>, y: mut Tensor<f32, [M, N]>) {
    grid m in M by ROWS, n in N by 128 {
        y[m, n] = dot(x, w, m, n);
    }
}
kernel outer<M, K>(x: Tensor<bf16, [M, K]>, w: Weights<256, K>, y: mut Tensor<f32, [M, 256]>) {
    inner(x, w, y);
}
"""


def test_every_case_of_the_diagnostics_suite(editor):
    assert len(CASES) > 20
    for path in CASES:
        file = editor.open(path.read_bytes().decode(), path)
        assert_same(file.diagnostics(), check(path), path, file.text)
        file.close()


def test_related_locations(editor):
    file = editor.open("const A = 1;\nconst A = 2;\n")
    (related,) = file.diagnostics()[0]["relatedInformation"]
    assert related == {
        "location": {"uri": file.uri, "range": file.range(6, 7)},
        "message": "first declared here",
    }


def test_closing_clears(editor):
    file = editor.open("const")
    assert file.codes() == ["E1003"]
    file.close()
    assert editor.read()["params"] == {"uri": file.uri, "diagnostics": []}


def test_too_many(editor):
    file = editor.open("".join(f"const A{i} = b;\n" for i in range(203)))
    assert len(file.diagnostics()) == 201
    assert file.diagnostics()[-1]["message"] == "and 3 more, not shown"


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("main.tsr", "HALF = 64", "HALF = 128"),
        ("main.tsr", "n in N by 128", "n in N by 256"),
        ("main.tsr", "160 KiB", "64 KiB"),
        ("main.tsr", "sm_80 with (shared: 160 KiB)", "sm_86"),
        ("main.tsr", "const HALF", "type Weights<N, K> = Tensor<f32, [N, K]>; const HALF"),
        ("lib.tsr", "DEPTH = 64", "DEPTH = 128"),
        ("lib.tsr", "stages: 4", "stages: 6"),
        ("lib.tsr", "Tensor<bf16", "Tensor<f32"),
    ],
)
def test_a_kernel_is_planned_again_when_what_it_uses_changes(editor, name, old, new):
    files = {"lib.tsr": editor.open(LIBRARY, "lib.tsr"), "main.tsr": editor.open(USER)}
    main = files["main.tsr"]
    assert main.codes() == []
    files[name].replace(old, new)
    assert set(main.codes()) == {"E6010"}
    files["lib.tsr"].assert_checked()
    main.assert_checked()
    files[name].replace(new, old)
    assert main.codes() == []


def test_seeded_changes_of_numbers(editor):
    chance = random.Random(0)
    file = editor.open(
        LIBRARY + USER.replace('import "lib.tsr";', "") + linear(loop="with (stages: 4)")
    )
    seen = set()
    for _ in range(150):
        number = chance.choice(
            list(re.finditer(r"(?:(?<=by )|(?<=[H:F] )|(?<=[HF] = ))\d+", file.text))
        )
        choices = [2, 4, 8] if int(number[0]) < 16 else [16, 32, 64, 128, 160]
        file.edit(*number.span(), str(chance.choice(choices)))
        file.edit(0, 0, chance.choice(["\n", " "]))
        file.assert_checked()
        seen.add(tuple(file.codes()))
    assert {(), ("E6010",), ("E6010", "E6010")} <= seen


def test_a_mistake_in_an_import_shows_where_this_file_leads_to_it(editor):
    (editor.folder / "deep.tsr").write_text("const BAD = nothing;")
    (editor.folder / "lib.tsr").write_text(
        'import "deep.tsr";\nfn twice<E>(x: E) { return x + x; }'
    )
    file = editor.open(linear(top='import "lib.tsr";', step="let t = twice(w[n, k]);"))
    file.assert_checked()
    shown = [(file.covered(each["range"]), each["message"][:16]) for each in file.diagnostics()]
    assert shown == [('"lib.tsr"', "in deep.tsr:1:13"), ("twice(w[n, k])", "in lib.tsr:2:28:")]
    place = file.diagnostics()[0]["relatedInformation"][0]["location"]
    assert place["uri"] == (editor.folder / "deep.tsr").as_uri()


def test_unsaved_imports_count_until_they_are_closed(editor):
    (editor.folder / "lib.tsr").write_text("const A = 1;")
    (editor.folder / "link.tsr").symlink_to("lib.tsr")
    main = editor.open('import "link.tsr"; const B = A;')
    library = editor.open("const Z = 1;", "lib.tsr")
    assert main.codes() == ["E2001"]
    library.close()
    assert main.codes() == []


def test_a_missing_import_may_appear(editor):
    main = editor.open('import "new.tsr"; const B = A;')
    assert main.codes() == ["E2009"]
    never_saved = editor.open("const A = 1;", "new.tsr")
    assert main.codes() == []
    never_saved.close()
    assert main.codes() == ["E2009"]
    for text, codes in [("const A = 1;", []), ("const Z = 1;", ["E2001"])]:
        never_saved.path.write_text(text)
        editor.notify("workspace/didChangeWatchedFiles", {"changes": [{"uri": never_saved.uri}]})
        assert main.codes() == codes


def test_the_target_comes_from_the_setting_then_the_flag_then_the_file(editor):
    text = linear(w=f"{NVFP4} with (delivery: tma)", top="target sm_90a;")
    file = editor.open(text)
    assert file.codes() == []
    editor.configure(target="sm_80")
    assert file.codes() == ["E6012"]
    editor.configure(target="sm_1")
    assert file.codes() == []
    assert "sm_90a" in editor.received[-1]["params"]["message"]

    flagged = Editor(editor.folder, "--target", "sm_89")
    file = flagged.open(text)
    assert file.codes() == ["E6012"]
    flagged.configure(target="sm_90a")
    assert file.codes() == []
    assert flagged.close() == 0


def test_defines(editor):
    file = editor.open(linear(top="const S = 2;", loop="with (stages: S)"))
    assert file.codes() == []
    editor.configure(defines={"S": 16, "UNUSED": "1"})
    assert file.codes() == ["E6010"]
    file.assert_checked("-D", "S=16")
