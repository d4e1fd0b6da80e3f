"""Completion offers what may come, and of a clause's values only those that are open."""

import pytest
from driver import ROOT
from editor import NVFP4, check, edited, linear

FP8 = {"x": "Tensor<f8e4m3, [M, K]>", "top": "target sm_89;"}
LIBRARIES = sorted(path.stem for path in (ROOT / "std").glob("*.tsr"))
HOPPER = {"top": "target sm_90a;"}


def labels(editor, text, **params):
    return [item["label"] for item in editor.open(text).at("completion", **params) or []]


def with_w(clauses, w=NVFP4, **parts):
    return linear(w=f"{w} with ({clauses})", **parts)


def up_to_cursor(text):
    return text[: text.index("‸") + 1]


def unclosed(text):
    return text.replace("‸)", "‸")


OPEN = [
    (with_w("until: ‸"), "load read"),
    (with_w("until: r‸ea"), "load read"),
    (with_w("leaf: cmma, until:‸"), "load"),
    (with_w("until: ‸, leaf: mma(ldmatrix)"), "load"),
    (with_w("delivery: tma, until: ‸", **HOPPER), "read"),
    (with_w("until: ‸", w="Tensor<f8e4m3, [N, K]>", **FP8), "load read mma"),
    (with_w("until: ‸", w="Tensor<f8e4m3, [N, K]>", top="target sm_89;"), "load read"),
    (with_w("until: ‸", w="Tensor<bf16, [N, K]>"), ""),
    (with_w("delivery: ‸"), "strided"),
    (with_w("delivery: ‸", **HOPPER), "strided tma"),
    (with_w("until: load, delivery: ‸", **HOPPER), "strided"),
    (with_w("until: read, leaf: ‸", acc="with (leaf: mma)"), "mma mma(manual)"),
    (with_w("until: read, leaf: mma(‸)", acc="with (leaf: mma)"), "mma mma(manual)"),
    (with_w("leaf: ‸", x="Tensor<bf16, [M, K]> with (leaf: cmma)"), "cmma"),
    (linear(acc="with (store: ‸)"), "manual"),
    (linear(acc="with (leaf: ‸)", **HOPPER), "memory cmma mma wgmma"),
    (linear(w="Tensor<bf16, [N, K]>", loop="with (stages: ‸)"), "1 2 3 4 5"),
    (linear(grid="with (cluster: ‸)"), "1"),
    (linear(w="Tensor<i8, [N, K], Scale<f16, block: 32, layout: ‸>>"), "plain transposed"),
]


@pytest.mark.parametrize(("text", "expected"), OPEN, ids=range(len(OPEN)))
def test_only_open_values(editor, text, expected):
    file = editor.open(text)
    items = file.at("completion")
    assert [item["label"] for item in items] == expected.split()
    for item in items:
        file.path.write_text(edited(file.text, [item["textEdit"]]))
        assert [each for each in check(file.path) if each["severity"] == "error"] == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (unclosed(with_w("leaf: cmma, until: ‸")), "load"),
        (with_w("leaf: cmma, until: ‸").replace("‸),", "‸"), "load"),
        (up_to_cursor(with_w("leaf: cmma, until: ‸")), "load"),
        (up_to_cursor(with_w("delivery: ‸")) + "))", "strided"),
        (up_to_cursor(linear(acc="with (store: ‸)")), "manual"),
        (up_to_cursor(linear(grid="with (cluster: ‸)")) + ")\n}", "1"),
        (f"type W<N, K> = {NVFP4} with (until: ‸", "load read"),
        (with_w("until: ‸", store="y[m, n] = oops;"), "load read"),
    ],
    ids=range(8),
)
def test_open_values_in_half_typed_code(editor, text, expected):
    assert labels(editor, text) == expected.split()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (with_w("‸"), "delivery leaf until promote mix"),
        (with_w("leaf: mma(manual), ‸, until: read"), "delivery promote mix"),
        (linear(acc="with (‸)"), "leaf promote store"),
        (linear(grid="with (warps: 4, ‸"), "order persistent cluster"),
        (linear(loop="with (st‸)"), "stages parts"),
        ("target sm_80 with (‸", "global shared"),
        ("target ‸", "sm_80 sm_86 sm_89 sm_90a sm_100f sm_100a sm_103a sm_120f sm_120a sm_121a"),
        ("import ‸", " ".join(f"std.{name}" for name in LIBRARIES)),
        ("import std.‸", " ".join(LIBRARIES)),
        ("const A = 1;\nk‸", "kernel fn const type format let import target"),
        ("let w: Tensor<i8, [4], Scale<‸", "f32 f16 bf16 f8e4m3 f8e8m0"),
        ("let w: Tensor<i8, [4], Scale<f16, block: 2, ‸", "inverse layout zero"),
        ("let w: Tensor<i8, [4], ‸", "Scale"),
        (linear(step="let t = w[n, k].‸"), "T values scales tensor_scale"),
        (linear(step="let t = w.T[k, n].sc‸"), "T values scales tensor_scale"),
        (linear(step="let t = x.‸"), "T"),
        (linear(step="let t = k.‸"), "start end"),
        (linear(step="let ‸"), ""),
        (linear(step="let t = 1.‸"), ""),
        (linear(step="// acc.‸"), ""),
        (linear(step="/* w.‸ */"), ""),
        (linear(step='print("w.‸");'), ""),
    ],
    ids=range(22),
)
def test_exactly(editor, text, expected):
    assert labels(editor, text) == expected.split()


def test_names_in_scope(editor):
    (editor.folder / "lib.tsr").write_text("const FAR = 1; let hidden: Tensor<f32, [1]>;")
    top = 'import "lib.tsr";'
    inside = labels(editor, linear(top=top, step="let a = 1; let b = ‸; let c = 2;"))
    assert inside[:4] == ["a", "k", "acc", "n"]
    assert {"FAR", "K", "w", "silu", "sum", "exp"} <= set(inside)
    assert not {"b", "c", "hidden"} & set(inside)
    after = labels(editor, linear(step="let a = 1;", store="‸"))
    assert {"acc", "for"} <= set(after) and not {"a", "k"} & set(after)


def test_names_in_unfinished_code(editor):
    assert labels(editor, up_to_cursor(linear(step="let a = 1; acc += ‸")))[:2] == ["a", "k"]
    assert labels(editor, "kernel f<M, N>(x: Tensor<f16, [‸")[:3] == ["x", "N", "M"]


def test_formats_after_as(editor):
    found = labels(editor, linear(step="let t = acc as ‸"))
    assert "bf16" in found and "f8e8m0" not in found and "acc" not in found


def test_labels_of_a_call(editor):
    assert labels(editor, linear(step="let t = sum(acc, ‸"))[:2] == ["over", "k"]


def test_a_bracket_alone_does_not_list_every_name(editor):
    context = {"triggerCharacter": "("}
    assert labels(editor, linear(step="let t = exp(‸"), context=context) == []
    assert labels(editor, linear(loop="with (‸"), context=context) == ["stages", "parts"]
