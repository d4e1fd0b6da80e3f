"""Definition, references and rename."""

from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest
from driver import ROOT, Folder
from editing_client import RefusedError, offset_of
from editor import edited, linear

LIBRARY = "const DEPTH = 64;\nfn twice<E>(x: E) { return x + x; }\nconst MORE = DEPTH + 1;\n"
USER = linear(top='import "lib/lib.tsr";', step="let t = twice(acc) * ‸DEPTH;")


def path_of(uri):
    return Path(unquote(urlparse(uri).path))


@pytest.fixture
def project(editor):
    (editor.folder / "lib").mkdir()
    (editor.folder / "lib" / "lib.tsr").write_text(LIBRARY)
    (editor.folder / "closed.tsr").write_text(
        'import "lib/lib.tsr";\nconst A = DEPTH; const B = 2;'
    )
    (editor.folder / "apart.tsr").write_text("const DEPTH = 1; const A = DEPTH;")
    return editor.open(USER)


@pytest.mark.parametrize(
    "text",
    [
        linear(step="let t = 1; let §t = t; let u = ‸t;"),
        linear(step="let §t = 1; let t = ‸t;"),
        linear(step="let §t = 1; if true { let t = 2; } let u = t‸;"),
        linear(step="let (a, §b) = split(acc, over: n); let u = ‸b;"),
        linear(top="fn §sum(x: f32) { return x; }", step="let sum = 1; let u = ‸sum(acc);"),
        linear(step="let u = nothing(sum(acc, over: ‸k));").replace("for k", "for §k"),
        linear(step="acc += x[m, ‸k").replace("for k", "for §k"),
        linear(step="let §t = 1 +; let u = ‸t;"),
        linear(step="for §j in K by { let u = ‸j; }"),
        linear(w="Tensor<", step="let u = ‸y;").replace("y: mut", "§y: mut"),
        "type T<§R> = Tensor<f16, [‸R]>; const R = 1;",
        "const A = ‸B; const §B = 1;",
    ],
    ids=range(12),
)
def test_definition(editor, text):
    file = editor.open(text.replace("§", ""))
    found = offset_of(file.text, file.at("definition")["range"]["start"])
    assert found == text.replace("‸", "").index("§")


def test_definition_in_other_files(editor, project):
    library = (editor.folder / "lib" / "lib.tsr").as_uri()
    assert project.at("definition")["uri"] == library
    assert project.at("definition", "twice")["range"]["start"] == {"line": 1, "character": 3}
    assert project.at("definition", "lib.tsr")["uri"] == library


def test_definition_in_the_standard_library(editor):
    found = editor.open(linear(step="let t = ‸silu(acc);")).at("definition")
    text = path_of(found["uri"]).read_text()
    assert path_of(found["uri"]).is_relative_to(editor.folder / ".cache")
    assert text == (ROOT / "std" / "math.tsr").read_text()
    assert text[offset_of(text, found["range"]["start"]) :].startswith("silu<")


@pytest.mark.parametrize(("with_declaration", "in_library"), [(True, 2), (False, 1)])
def test_references_reach_closed_files(project, with_declaration, in_library):
    found = project.at("references", context={"includeDeclaration": with_declaration})
    names = sorted(path_of(each["uri"]).name for each in found)
    assert names == ["closed.tsr", *["lib.tsr"] * in_library, "main.tsr"]


def test_highlights(editor):
    file = editor.open(
        linear(step="let ‸block = 1; let t: Tensor<i8, [4], Scale<f16, block: block>> = 0;")
    )
    first, second = (each["range"]["start"]["character"] for each in file.at("documentHighlight"))
    assert second - first == len("block = 1; let t: Tensor<i8, [4], Scale<f16, block: ")


def test_rename_across_files(editor, project):
    unsaved = editor.open("// é😀\n" + LIBRARY, "lib/lib.tsr")
    assert project.covered(project.at("prepareRename")) == "DEPTH"
    changes = project.at("rename", newName="BK")["changes"]
    assert edited(project.text, changes.pop(project.uri)) == project.text.replace("DEPTH", "BK")
    assert edited(unsaved.text, changes.pop(unsaved.uri)) == unsaved.text.replace("DEPTH", "BK")
    assert [path_of(uri).name for uri in changes] == ["closed.tsr"]


@pytest.mark.parametrize(
    ("place", "name", "reason"),
    [
        ("DEPTH", "for", "not a keyword"),
        ("DEPTH", "a b", "letters"),
        ("DEPTH", "", "letters"),
        ("DEPTH", "acc", "would change what `DEPTH` means at main.tsr:10"),
        ("DEPTH", "B", "closed.tsr:2"),
        ("DEPTH", "MORE", "would bring an error"),
        ("DEPTH", "f32", "what `f32` means"),
        ("x: ", "w", "would bring an error"),
        ("bf16", "other", "no declared name"),
    ],
)
def test_rename_is_refused(project, place, name, reason):
    with pytest.raises(RefusedError, match=reason):
        project.at("rename", place, newName=name)


def test_the_standard_library_cannot_be_renamed(editor):
    with pytest.raises(RefusedError, match="std/math.tsr"):
        editor.open(linear(step="let t = ‸silu(acc);")).at("prepareRename")


@pytest.mark.parametrize("name", ["attention", "softmax", "rope", "experts"])
def test_renaming_every_local_leaves_the_code_the_same(editor, name):
    text = (ROOT / "examples" / f"{name}.tsr").read_text()
    # Open windows of one name share a length, which distinct names would undo.
    file = editor.open(text.replace("for n in N by auto", "for n in N by 256"))

    def instructions():
        file.path.write_text(file.text)
        ptx = Folder(editor.folder).tensorc("build", file.path, "-o", "-").stdout
        return [line for line in ptx.split("\n") if line.startswith("\t") and "param" not in line]

    def names():
        return [child for symbol in file.ask("documentSymbol") for child in symbol["children"]]

    before = instructions()
    for index in range(len(names())):
        place = offset_of(file.text, names()[index]["selectionRange"]["start"])
        file.apply(file.ask("rename", place, newName=f"name{index}")["changes"][file.uri])
    assert len(names()) > 10 and all(each["name"].startswith("name") for each in names())
    assert instructions() == before != []


def test_a_merge_names_the_variables_of_its_loop(editor):
    text = """kernel k<N>(x: Tensor<f32, [N]>, y: mut Tensor<f32, [1]>) {
        grid i in 1 {
            var ‸total = 0.0;
            for n in N by 64 { total += sum(x[n], over: n); } merge other { total += other.total; }
            y[i] = total;
        }
    }"""
    file = editor.open(text)
    changes = file.at("rename", newName="all_of_it")["changes"][file.uri]
    assert edited(file.text, changes) == file.text.replace("total", "all_of_it")
