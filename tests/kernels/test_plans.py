"""What the planner picks, and the store methods that it is told."""

import re

import pytest
from program import Program, assembly_fault

LINEAR = """\
kernel linear<M, N, K>(
    x: Tensor<bf16, [M, K]>,
    w: Tensor<f4e2m1, [N, K], Scale<f8e4m3, block: 16>, Scale<f32>> with (until: {until}),
    y: mut Tensor<bf16, [M, N]>,
) {{
    grid m in M by 64, n in N by 128 {{
        var acc: Tensor<f32, [m, n]> with (store: {store}) = {start};
        for k in K by 64 {{
            acc += x[m, k] @ w[n, k].T;
        }}
        y[m, n] = acc as bf16;
    }}
}}
"""


def linear(target="sm_80", until="read", store="manual", start=0):
    flags = ["--target", target, "--extent", "M=70", "--extent", "N=136", "--extent", "K=160"]
    return Program(LINEAR.format(until=until, store=store, start=start), flags)


def launch_of(program, path):
    return program.report("explain", path)["kernels"][0]["launches"][0]


def test_decoding_at_the_load_lowers_the_automatic_depth(tmp_path):
    packed, served = (launch_of(linear(until=u), tmp_path)["loops"][0] for u in ("read", "load"))
    x_bytes = 64 * 64 * 2
    assert packed["stage_bytes"] == x_bytes + 128 * 64 // 2 + 128 * 64 // 16
    assert served["stage_bytes"] == x_bytes + 128 * 64 * 2
    assert (packed["stages"], served["stages"]) == (5, 3)


@pytest.mark.parametrize(("start", "place"), [(0, "once at the drain"), (1, "to each product")])
def test_a_scale_moves_to_the_drain_only_from_a_zero_start(tmp_path, start, place):
    program = linear(start=start)
    assert launch_of(program, tmp_path)["products"][0]["operands"][1]["tensor_scale"] == place
    assert not program.fault(tmp_path)


@pytest.mark.parametrize("target", ["sm_90a", "sm_120a"])
@pytest.mark.parametrize("store", ["manual", "stmatrix"])
def test_the_store_method_is_obeyed(tmp_path, store, target):
    program = linear(target, store=store)
    assert not program.fault(tmp_path, assemble=False)
    assert not assembly_fault(tmp_path, "program.tsr", program.compile_flags())
    assert ("stmatrix" in (tmp_path / "program.ptx").read_text()) == (store == "stmatrix")


@pytest.mark.parametrize(("rows", "threads"), [(96, 128), (128, 256)])
def test_unstated_warps_leave_registers_for_decoding(tmp_path, rows, threads):
    program = linear()
    program.source = program.source.replace("M by 64", f"M by {rows}")
    assert launch_of(program, tmp_path)["threads"] == threads


CONVERSIONS = {
    "nvfp4": ("bf16, [N]", "f4e2m1, [N], Scale<f8e4m3, block: 16>", "quantize(x[n] as f32)"),
    "mxfp8": ("f32, [N]", "f8e4m3, [N], Scale<f8e8m0, block: 32>", "quantize(x[n])"),
    "block_fp8": ("bf16, [N]", "f8e4m3, [N], Scale<f32, block: 128>", "quantize(x[n] as f32)"),
    "widening": ("f4e2m1, [N]", "f32, [N]", "x[n] as f32"),
}
BITS = {"nvfp4": 16 + 4.5, "mxfp8": 32 + 8.25, "block_fp8": 16 + 8.25, "widening": 4 + 32}


@pytest.mark.parametrize("target", ["sm_80", "sm_120a"])
@pytest.mark.parametrize("name", CONVERSIONS)
def test_a_conversion_moves_only_whole_sectors(folder, name, target):
    source, result, value = CONVERSIONS[name]
    (folder / "k.tsr").write_text(
        f"kernel k<N>(x: Tensor<{source}>, y: mut Tensor<{result}>) {{\n"
        f"    grid n in N by 4096 with (warps: 4) {{ y[n] = {value}; }}\n"
        "}\n"
    )
    flags = ["--target", target, "--extent", "N=4096", "--random", "--verify", "--stats"]
    done = folder.tensorc("run", "k.tsr", *flags)
    planes = re.findall(r"loaded (\d+), stored (\d+)", done.stdout + done.stderr)
    assert sum(int(count) for plane in planes for count in plane) == 4096 * BITS[name] / 8


RESIDUAL = """\
import std.formats;
type W<R, C> = Int4<R, C>;
kernel k<M, N, K>(
    x: Tensor<f16, [M, K]>, w: W<N, K>, r: Tensor<f16, [M, N]>, y: mut Tensor<f16, [M, N]>,
) { y = (x @ w.T + r as f32) as f16; }
"""


@pytest.mark.parametrize("target", ["sm_90a", "sm_100a"])
@pytest.mark.parametrize("weights", ["Int4", "RepackedInt4"])
def test_weights_and_a_residual_are_read_wide_and_without_conflicts(folder, weights, target):
    """The result lies across the lanes, and the residual must turn to meet it."""
    program = Program(RESIDUAL, ["--target", target, "-D", f"W={weights}"])
    assert launch_of(program, folder.path)["products"][0]["operands"][1]["read_bytes"] == 16
    sizes = [f"--extent={size}" for size in ("M=70", "N=96", "K=256")]
    flags = [*program.flags, *sizes, "--random", "--verify", "--stats"]
    report = folder.tensorc("run", "program.tsr", *flags).stdout
    assert "(fast)" in report and "bank conflicts: 0\n" in report
