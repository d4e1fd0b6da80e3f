"""-D with a name such as grid.warps does what stating the clause does."""

import json

import pytest

WRITTEN = """\
import std.formats;
kernel k<M, N, K>(x: Tensor<bf16, [M, K]>, w: MXFP4<N, K> {}, y: mut Tensor<f32, [M, N]>) {{
    grid m in M by 8, n in N by 32 with (warps: 1) {{ y[m, n] = 0; }}
    grid m in M by 64, n in N by 64 {} {{
        var acc: Tensor<f32, [m, n]> = 0;
        for k in K by 64 {} {{ acc += x[m, k] @ w[n, k].T; }}
        y[m, n] = acc;
    }}
}}
"""


def ptx_of(folder, text, *options):
    (folder / "k.tsr").write_text(text)
    return folder.tensorc("k.tsr", "--aligned", "--target=sm_90a", "-o", "-", *options).stdout


@pytest.mark.parametrize(("until", "cluster"), [("load", 1), ("read", 2)])
def test_pins_give_the_code_of_stated_clauses(folder, until, cluster):
    grid = {"warps": 4, "order": 4, "cluster": cluster, "persistent": "false"}
    clauses = ", ".join(f"{name}: {value}" for name, value in grid.items())
    stated = WRITTEN.format(f"with (until: {until})", f"with ({clauses})", "with (stages: 2)")
    pins = [f"-Dgrid2.{name}={value}" for name, value in grid.items()]
    pins += ["-Dgrid2.k.stages=2", f"-Dgrid2.w.until={until}"]
    other = WRITTEN.format("", "with (warps: 8)", "with (stages: 3)")
    assert ptx_of(folder, other, *pins) == ptx_of(folder, stated)


def test_the_shorthand_writes_its_pins_out(folder):
    pins = ["grid.m=16", "grid.n=64", "grid.k=64", "grid.warps=2", "grid.k.stages=2"]
    pins = [f"-D{pin}" for pin in [*pins, "grid.order=2", "grid.persistent=true"]]
    report = json.loads(folder.tensorc("explain", "linear.tsr", "--format=json", *pins).stdout)
    written = report["kernels"][0]["partition"]
    assert "m in M by 16, n in N by 64 with (warps: 2, order: 2, persistent: true)" in written
    assert "for k in K by 64 with (stages: 2, parts: auto)" in written
    extents = ["--extent=M=19", "--extent=N=70", "--extent=K=160"]
    folder.tensorc("run", "linear.tsr", "--random", "--verify", *extents, *pins)


@pytest.mark.parametrize(
    ("pin", "message"),
    [
        ("grid.warps=3", "`grid.warps` the value `3`, but it must be 12 or a power of two"),
        ("grid.m=0", "it must be from 1 to"),
        ("grid.k.stages=many", "it must be from 1 to 16"),
        ("grid.cluster=2", "this target has no TMA multicast"),
        ("grid.persistent=1", "it must be `true` or `false`"),
        ("grid.w.until=never", "it must be `load`, `read` or `mma`"),
        ("grid.w.until=mma", "needs an instruction that consumes f4e2m1"),
    ],
)
def test_a_bad_pin_is_refused_at_its_place(folder, pin, message):
    error = folder.refuses("check", "linear.tsr", "-D", pin)
    assert error.startswith("linear.tsr:3:") and message in error


def test_a_pin_that_does_not_fit_or_names_nothing_is_refused(folder):
    deep = ["-Dgrid.k.stages=16", "-Dgrid.k=512"]
    folder.tensorc("check", "linear.tsr", *deep)  # the open lengths make room
    assert "E6010" in folder.refuses("check", "linear.tsr", *deep, "-Dgrid.m=8", "-Dgrid.n=32")
    for pin in ["grid2.warps=4", "grid.x.until=load", "grid.q.stages=2"]:
        assert pin.split("=")[0] in folder.refuses("check", "linear.tsr", "-D", pin, status=2)
