"""Each quick fix is offered under its title, and mends its mistake."""

import pytest
from editor import NVFP4, check, linear

FP4 = "Tensor<f4e2m1, [M, K]>"
STORE = "y[m, n] = acc as bf16;"


def with_w(clauses, **parts):
    return linear(w=f"{NVFP4} with ({clauses})", **parts)


def stepping(step, **parts):
    return linear(step=step, **parts)


def shorthand(product):
    return f"let x: Tensor<f16, [16, 64]>;\nlet w: Tensor<f16, [32, 64]>;\nlet y = {product};\n"


FIXES = [
    (stepping("let t = w[n, k] * 2;"), ["Insert `as f32` after `w[n, k]`"]),
    (stepping("let t = exp(index(k) + 1);"), ["Insert `as f32` after `index(k) + 1`"]),
    (stepping("let t = x[m, k] + acc;"), ["Insert `as f32` after `x[m, k]`"]),
    (stepping("acc += x[m, 0] * x[m, 1];"), ["Insert `as f32` after `x[m, 0] * x[m, 1]`"]),
    (linear(store="y[m, n] += acc;"), ["Insert `as bf16` after `acc`"]),
    (linear(store="y[m, n] = acc * 2;"), ["Insert `as bf16` after `acc * 2`"]),
    (linear(store="y[m, n] = w[n, 0];"), ["Insert `as bf16` after `w[n, 0]`"]),
    (linear(x=FP4), ["Insert `as bf16` after `x[m, k]`", "Insert `as bf16` after `w[n, k].T`"]),
    (stepping("acc += x[m, k] @ w[n, k];"), ["Add `.T` to `w[n, k]`"]),
    (stepping("acc += x[m, k] @ w[n, k] as bf16;"), ["Add `.T` to `w[n, k] as bf16`"]),
    (stepping("acc += x[m, k].T @ w[n, k].T;"), ["Remove `.T`"]),
    (shorthand("x @ w"), ["Add `.T` to `w`"]),
    (with_w("until: mma"), ["Choose `until: read`", "Choose `until: load`"]),
    (with_w("until: mma", top="target sm_120a;"), ["Choose `until: read`", "Choose `until: load`"]),
    (with_w("leaf: cmma, until: read"), ["Choose `until: load`", "Write `leaf: mma(manual)`"]),
    (
        with_w("delivery: tma, until: load", top="target sm_90a;"),
        ["Choose `until: read`", "Write `delivery: strided`"],
    ),
    (with_w("delivery: tma"), ["Write `delivery: strided`"]),
    (with_w("leaf: wgmma"), ["Write `leaf: mma`"]),
    (linear(acc="with (store: stmatrix)"), ["Write `store: manual`"]),
    (linear(w="Tensor<bf16, [N, K]>", loop="with (stages: 9)"), ["Lower `stages` to 5"]),
    (linear().replace("y: mut", "y:"), ["Make `y` `mut`"]),
    (stepping("let t = acc; t = acc;"), ["Declare `t` with `var`"]),
    (linear(store=STORE[:-1]), ["Insert `;`"]),
    ("/// Doc.\r\nlet w: NVFP4<16, 16>;\r\n", ["Add `import std.formats;`"]),
]


@pytest.mark.parametrize(("text", "titles"), FIXES, ids=[titles[0] for _, titles in FIXES])
def test_fix(editor, text, titles):
    actions = editor.open(text).actions()
    assert [action["title"] for action in actions] == titles
    for action in actions:
        file = editor.open(text)
        file.apply(action["edit"]["changes"][file.uri])
        assert file.codes() == [], file.text


FORMATS = {
    "f8e4m3": "e4m3 float8_e4m3fn __nv_fp8_e4m3 float_e4m3_t fp8 torch.float8_e4m3fn tl.float8e4nv",
    "f4e2m1": "F4E2M1 fp4 e2m1 float4_e2m1fn_x2 Float4E2M1FN",
    "f16": "half __half half_t kFloat16 fp16 F16 torch.float16",
    "bf16": "bfloat16 __nv_bfloat16 bf61 jnp.bfloat16",
    "i8": "int8 int8_t",
    "u4": "uint4",
}

MISSPELT = [
    *[
        (f"let w: Tensor<{other}, [16, 16]>;", other, name)
        for name, others in FORMATS.items()
        for other in others.split()
    ],
    (linear(store="y[m, n] = acc as torch.bfloat16;"), "torch.bfloat16", "bf16"),
    (linear(store="y[m, n] = ac_c as bf16;"), "ac_c", "acc"),
    (linear().replace("kernel", "kernal"), "kernal", "kernel"),
    ("def same(x: f32) { return x; }", "def", "fn"),
    (stepping("lett t = 1;"), "lett", "let"),
    (linear(loop="wiht (stages: 2)"), "wiht", "with"),
    (linear(loop="with (num_stages: 2)"), "num_stages", "stages"),
    (linear(grid="with (warp: 4)"), "warp:", "warps:"),
    (with_w("leaf: wmma"), "wmma", "cmma"),
    (with_w("until: raed"), "raed", "read"),
    (stepping("acc += dot(x[m, k], w[n, k].T);"), "dot", "matmul"),
    (stepping("acc = maximum(acc, 0);"), "maximum", "max"),
    (stepping("acc = swish(acc);"), "swish", "silu"),
    (stepping("acc += sum(acc, axis: n);"), "axis", "over"),
    (stepping("let t = k.strat;"), "strat", "start"),
    (stepping("let t = w[n, k].scale;"), ".scale", ".scales"),
    (stepping("let t = True;"), "True", "true"),
    (linear().replace("Scale<f32>", "scale<f32>"), "scale<", "Scale<"),
    (linear(x="tensor<bf16, [M, K]>"), "tensor", "Tensor"),
    (linear(w="nvfp4<N, K>", top="import std.formats;"), "nvfp4", "NVFP4"),
    (linear().replace("\n) {", "\n) where alinged {"), "alinged", "aligned"),
    ("import std.format;", "std.format", "std.formats"),
    ("target sm_90;", "sm_90", "sm_90a"),
    ("target H100;", "H100", "sm_90a"),
]


@pytest.mark.parametrize(("text", "written", "meant"), MISSPELT, ids=[row[1] for row in MISSPELT])
def test_did_you_mean(editor, text, written, meant):
    file = editor.open(text)
    assert f"help: did you mean `{meant.strip('.:<')}`?" in file.diagnostics()[0]["message"]
    file.apply(file.actions()[0]["edit"]["changes"][file.uri])
    assert file.text == text.replace(written, meant)
    assert file.codes() == []


@pytest.mark.parametrize(
    "text",
    [
        "target sm_75;",
        stepping("let t = zebra;"),
        stepping("let t = silu(w[n, k]);"),  # the mistake is met in the standard library
        linear(store="y[m, n] += 1;").replace("mut Tensor<bf16", "mut Tensor<f8e4m3"),
    ],
    ids=["target", "name", "library", "destination"],
)
def test_no_fix_that_would_be_wrong(editor, text):
    file = editor.open(text)
    assert file.codes() and file.actions() == []


def test_actions_are_those_of_the_lines_and_kinds_asked_for(editor):
    file = editor.open("const LONG = 1;\nconst B = LONH;\n")
    assert file.ask("codeAction", range=file.range(0, 0)) == []
    assert len(file.ask("codeAction", range=file.range(16, 16))) == 1
    assert file.ask("codeAction", range=file.range(16, 16), context={"only": ["source"]}) == []


def test_check_lists_fixes_too(tmp_path):
    (tmp_path / "a.tsr").write_text("let w: Tensor<half, [4]>;")
    (fix,) = check(tmp_path / "a.tsr")[0]["fixes"]
    assert (fix["replacement"], fix["column"], fix["end_column"]) == ("f16", 15, 19)
