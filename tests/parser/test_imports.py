"""What a name means across files, and what is said when a file is wrong or missing."""

import json
import os

import numpy as np
import pytest
from driver import Folder

KERNEL = "kernel k(y: mut Tensor<f32, [1]>) {{ y = {}; }}"


@pytest.fixture(name="write")
def write_files(tmp_path):
    def write(**files):
        for name, text in files.items():
            path = tmp_path / (name.replace("__", "/") + ".tsr")
            path.parent.mkdir(exist_ok=True)
            path.write_text(text, encoding="utf-8")
        return Folder(tmp_path)

    return write


def result(folder, *flags):
    folder.tensorc("run", "main.tsr", "--on", "reference", "--out", "y=y.npy", *flags)
    return np.load(folder / "y.npy")[0]


def test_a_name_means_what_it_does_in_its_own_file(write):
    folder = write(
        main='import "lib/a.tsr"; const C = 1;' + KERNEL.format("f(C) + A"),
        lib__a='\ufeffimport "b.tsr";\r\nconst A = 100; fn f(x: f32) -> f32 { return x + C; }',
        lib__b="const C = 10;",
    )
    assert result(folder) == 111
    assert result(folder, "-D", "A=200") == 211


def test_diamonds_and_cycles_read_each_file_once(write):
    folder = write(
        main='import "a.tsr"; import "lib/../a.tsr"; import "link.tsr"; import "lib/b.tsr";'
        "const TOP = 1;" + KERNEL.format("A + B"),
        a='import "main.tsr"; import "a.tsr"; const A = TOP + 1;',
        lib__b='import "../a.tsr"; const B = 10 * A;',
    )
    (folder / "link.tsr").symlink_to("a.tsr")
    assert result(folder) == 22


def test_targets_kernels_and_further_imports_stay_behind(write):
    folder = write(
        main='import "a.tsr";' + KERNEL.format("A"),
        a='target sm_90a; import "b.tsr"; const A = 1; kernel other() { mistake; }',
        b="const B = 2;",
    )
    assert result(folder) == 1
    assert "sm_80" in folder.tensorc("build", "main.tsr", "-o", "-").stdout
    write(main='import "a.tsr";' + KERNEL.format("B"))
    assert "unknown name `B`" in folder.refuses("check", "main.tsr")


def test_a_kernel_calls_imported_kernels(write):
    folder = write(
        lib="""kernel odd<N>(x: Tensor<f32, [2 * N]>, y: mut Tensor<f32, [N]>) where N % 4 == 0 {
                   grid n in N by 32 { y[n] = x[2 * index(n) + 1]; }
               }
               kernel scale<N>(x: Tensor<f32, [N]>, by: f32, y: mut Tensor<f32, [N]>) {
                   y = x * by;
               }
            """,
        main="""import "lib.tsr";
                kernel both<M>(x: Tensor<f32, [2 * M]>, y: mut Tensor<f32, [M]>) {
                    odd(x, y);
                    scale(y, 3, y);
                }""",
    )
    arguments = ["run", "main.tsr", "--in", "x=x.npy", "--out", "y=y.npy", "--verify"]
    np.save(folder / "x.npy", np.arange(80, dtype=np.float32))
    folder.tensorc(*arguments)
    np.testing.assert_array_equal(np.load(folder / "y.npy"), 3 * np.arange(1, 80, 2))
    np.save(folder / "x.npy", np.arange(6, dtype=np.float32))
    assert "M % 4" in folder.refuses(*arguments)


def test_a_clash_matters_only_where_the_name_is_used(write):
    imports = 'import "a.tsr"; import "b.tsr";'
    folder = write(main=imports + KERNEL.format("1"), a="const C = 2;", b="\nconst C = 3;")
    assert result(folder) == 1
    write(main=imports + "const C = 4;" + KERNEL.format("C"))
    assert result(folder) == 4
    write(main=imports + KERNEL.format("C"))
    message = folder.refuses("check", "main.tsr")
    assert "E2010" in message and "a.tsr:1:7" in message and "b.tsr:2:7" in message


def test_a_function_hides_the_library_only_from_its_own_file(write):
    own = "fn erfc(x: f32) -> f32 { return 7; } kernel relu() { }"
    folder = write(main=own + KERNEL.format("erfc(0.0) + gelu(20.0) + relu(-1.0)"))
    assert result(folder, "--kernel", "k") == 27


def test_a_mistake_in_another_file_names_both_places(write):
    message = write(main="\n" + KERNEL.format("silu(1 as i8)")).refuses("check", "main.tsr")
    assert message.startswith("std/math.tsr:") and "this takes floats, not i8" in message
    assert "in this call to `silu`\n    main.tsr:2:" in message


@pytest.mark.parametrize(
    ("imported", "start"),
    [
        ("none.tsr", "main.tsr:1:8: error: E2009: cannot read 'none.tsr': No such file"),
        ("lib", "main.tsr:1:8: error: E2009: cannot read 'lib': it is not a file"),
        ("pipe", "main.tsr:1:8: error: E2009: cannot read 'pipe': it is not a file"),
        ("lib/open.tsr", "lib/open.tsr:1:8: error: E1004"),
    ],
)
def test_a_failed_import_is_the_only_error(write, imported, start):
    folder = write(main=f'import "{imported}";' + KERNEL.format("f(C)"), lib__open="fn f() {")
    os.mkfifo(folder / "pipe")
    message = folder.refuses("check", "main.tsr")
    assert message.startswith(start) and message.count("error:") == 1


def test_the_number_of_files_is_limited(write):
    chain = {f"f{i}": f'import "f{i + 1}.tsr";' for i in range(300)}
    assert "at most 256 files" in write(**chain).refuses("check", "f0.tsr")


def test_a_clause_in_another_file_is_not_taken_for_one_at_the_same_offset(write):
    main = 'import "a.tsr"; kernel k(w: W with (leaf: cmma,' + " " * 40 + "promote: true)) {}"
    folder = write(main=main, a="type W = Tensor<f8e4m3, [64, 64]>     with (until: read);")
    message = folder.refuses("check", "main.tsr")
    assert message.startswith("main.tsr:1:37: error: E6011")
    assert "`until: read` is stated here\n    a.tsr:1:45" in message


@pytest.mark.parametrize(
    "value", ["Tensor<fp16, [4]>", "Tensor<f8e4m3, [4]> with (leaf: cmma, until: read)"]
)
def test_no_fix_edits_the_text_of_a_define(write, value):
    def fixes(text, *flags):
        done = write(main=text).tensorc("check", "main.tsr", "--format", "json", *flags, status=1)
        return json.loads(done.stdout)["diagnostics"][0]["fixes"]

    assert fixes(f"type W = {value};")
    assert fixes("type W = f16;", "-D", f"W={value}") == []
