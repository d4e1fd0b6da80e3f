"""Generated headers compile against NVIDIA's cuda.h, and whole programs run on them."""

import re
import shutil
from pathlib import Path

import pytest
from driver import ROOT, STAND_IN, TENSORC, read_safetensors, write_safetensors
from toolkit import (
    CHECKING_CC,
    CUDA_HEADER,
    LANGUAGES,
    TARGETS,
    build_program,
    call,
    compile_c,
    needs_cuda_h,
    needs_ptxas,
    run_program,
)

pytestmark = needs_cuda_h

SCALE = """\
kernel scale<N>(x: Tensor<i32, [N]>, factor: i32, y: mut Tensor<i32, [N]>) {
    grid n in N by 128 { assert(N > 0, "\\"é\\\\??/ */"); y[n] = x[n] * factor; }
}
"""

KEYWORDS = """
alignas alignof and asm auto bool break case catch char class compl concept constexpr continue
decltype default delete do double enum explicit extern float friend goto inline int long namespace
new not nullptr operator or private register requires restrict short signed sizeof static struct
switch template this throw try typedef typeof union unsigned using void volatile while xor _Bool
_Generic __attribute__ __LINE__
"""
LIBRARY = """
errno stdin unix linux NULL EOF BUFSIZ I complex INT32_MAX INT64_MIN int64_t size_t P_tmpdir
st_mtime CUDA_SUCCESS CUresult CUtensorMap cuMemAlloc cuMemAlloc_v2 tsr_plane TSR_TRY TSR_ENTRIES
args error values defined offsetof int_ int__ k_Bool _
"""


def test_the_manuals_program_is_right_on_every_gpu(folder):
    page = (ROOT / "docs/deploy.md").read_text()
    script = re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1]
    script = script.replace("\ncc ", f"\n{CHECKING_CC} ").replace("tensorc ", '"$TENSORC" ', 1)
    variables = {"CUDA_HOME": str(CUDA_HEADER.parents[1]), "STAND_IN": str(STAND_IN)}
    done = call(folder, "bash", "-ec", script, TENSORC=TENSORC, **variables)
    assert re.findall(r"ran the (\w+) code: right", done.stdout) == [
        target.replace("f", "a")
        for target in TARGETS  # those devices have a target of their own
    ]
    needed = call(folder, "readelf", "-d", "linear").stdout
    assert "[libcuda.so.1]" in needed and str(STAND_IN) not in needed

    shutil.copytree(ROOT / "examples/data", folder / "spoilt")
    entries, _ = read_safetensors(folder / "spoilt/ct_nvfp4.safetensors")
    dtype, shape, data = entries["layer.weight_packed"]
    entries["layer.weight_packed"] = (dtype, shape, data[1:] + data[:1])
    write_safetensors(folder / "spoilt/ct_nvfp4.safetensors", entries)
    (folder / "linear").rename(folder / "program")
    assert "WRONG" in run_program(folder, "spoilt", status=1).stdout
    refusal = run_program(folder, "spoilt", devices="sm_80,h100", status=1).stderr
    assert "such as `sm_80,sm_90a`, and not `sm_80,h100`" in refusal

    (folder / "page.c").write_text("".join(re.findall(r"```c\n(.*?)```", page, re.DOTALL)))
    compile_c(folder, "-fsyntax-only", "page.c", "examples/c/linear.c")


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ([], ["-DCUDA_API_PER_THREAD_DEFAULT_STREAM"]),
        pytest.param(["--assemble"], [], marks=needs_ptxas),
    ],
    ids=["ptx", "assembled"],
)
def test_threads_and_devices_in_cpp(folder, options, flags):
    (folder / "scale.tsr").write_text(SCALE)
    folder.tensorc("scale.tsr", "--emit", "header", "--target", "sm_80,sm_90a", *options)
    assert ("0x100001ba55ed50" in (folder / "scale.h").read_text()) == bool(options)
    source = Path(__file__).with_name("serve.cpp")
    build_program(folder, source, "-pthread", *flags, language="c++")
    done = run_program(folder, devices="sm_90a,sm_120a,sm_90a")
    assert done.stdout.split() == ["sm_90a", "sm_80", "sm_90a"]


def test_any_name_gives_a_valid_header(folder):
    def kernel(name, words):
        params = "".join(f"{word}: Tensor<i8, [true_]>, " for word in words.split())
        return f"kernel {name}<true_>({params}) {{ grid i in 1 {{ }} }}\n"

    (folder / "k.tsr").write_text(
        kernel("int", KEYWORDS)
        + kernel("int_load", LIBRARY)
        + "kernel __atomic<I, class>(new: i8) { grid i in 0..(new as i32 + I + class) { } }\n"
        + "kernel k__atomic() { grid i in 1 { } }\n"
        + "kernel tsr() { }\n"
    )
    folder.tensorc("k.tsr", "--emit", "header", "--aligned")
    (folder / "use.c").write_text(
        '#include <errno.h>\n#include <sys/stat.h>\n#define I (1 +)\n#include "k.h"\n'
        "#if !defined EOF || !defined I || !defined INT32_MAX\n#error\n#endif\n"
        "int use(int_args *a, int_load_args *b, k__atomic__args *c, tsr_kernel *k) {\n"
        "    return a->int_.data && a->k_Bool.data && b->errno_.data && b->int__.data &&\n"
        "           c->class_ && c->new_ && tsr_load(k, NULL) && EOF;\n"
        "}\n"
    )
    for language in LANGUAGES:
        compile_c(folder, "-D_GNU_SOURCE", "-fsyntax-only", "use.c", language=language)


def test_awkward_paths_and_several_headers_in_one_file(folder):
    names = ['a b/it\'s "so" é.tsr', "c*/??/ \\\n#error\n*\\"]
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True)
        (folder / name).write_text(SCALE)
        options = ["--line-info", f"--prefix=v{number}_", f"-DN={number + 1}"]
        folder.tensorc(name, "--emit", "header", *options, "-o", f"{number}.h")
    (folder / "use.c").write_text(
        '#include "0.h"\n#include "1.h"\n#include "0.h"\n'
        "int main(void) {\n"
        "    v0_scale_kernel first;\n    v1_scale_kernel second;\n    CUcontext context;\n"
        "    return cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) ||\n"
        "    cuCtxSetCurrent(context) || v0_scale_load(&first, 0) || v1_scale_load(&second, 0);\n"
        "}\n"
    )
    build_program(folder, "use.c")
    run_program(folder)
    header = (folder / "1.h").read_text()
    (folder / "1.h").write_text(re.sub(r"(TSR_RUNTIME (!= )?)0x\w+", r"\g<1>1", header))
    assert "different releases" in compile_c(folder, "-fsyntax-only", "use.c", status=1).stderr


def test_the_stand_in_has_each_symbol_that_cuda_h_asks_for(folder):
    tables = "".join((ROOT / "src" / h).read_text() for h in ("runtime/driver.h", "stand_in/api.h"))
    names = [*re.findall(r"X\((cu\w+),", tables), "cuCtxCreate", "cuGraphInstantiate"]
    assert len(names) > 60
    uses = "".join(f"(void (*)(void)){name},\n" for name in names)
    (folder / "all.c").write_text(
        f"#include <cuda.h>\nvoid (*all[])(void) = {{{uses}}};\nint main(void) {{ return 0; }}\n"
    )
    build_program(folder, "all.c")
    build_program(folder, "all.c", "-DCUDA_API_PER_THREAD_DEFAULT_STREAM")


def test_the_benchmark_launches(folder):
    script, include = ROOT / "bench/launch/run.sh", str(CUDA_HEADER.parent)
    table = call(folder, script, "2", TENSORC=TENSORC, CUDA_INCLUDE=include).stdout
    counts = r"^\| \w+ \| sm_\w+ \| [1-9]\d* \| \d+ \|"
    page = (ROOT / "docs/deploy.md").read_text()
    assert len(re.findall(counts, table, re.M)) == len(re.findall(counts, page, re.M)) > 0
