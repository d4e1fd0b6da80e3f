"""`./dev pack`, and rehearsals of the command that it packs. Each check must be able to fail."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from driver import ROOT, TENSORC
from workloads import WORKLOADS

pytest.importorskip("torch")

BUILD = os.path.dirname(TENSORC)
BUILT = f"--compiler={BUILD}"  # which spares unpacking it
PATIENT = ["--seconds=3000", "--row-seconds=120"]
# What the CPU's PyTorch lacks, and what CI leaves out. Any other cause is a mistake of ours.
EXCUSES = {
    "Triton": "No module named 'triton'|active drivers",
    "CUTLASS": "cannot open shared object file",
    "SDPA": "No viable backend|No available kernel",
    "_scaled_mm": "scale_a.numel|scal(e|ing)",
    "PyTorch": "Could not run 'aten::_convert_weight_to_int4pack'",
}
NVIDIA_SMI = """#!/bin/sh
case $* in *-lms*) echo 'timestamp, clocks.current.sm [MHz]'; exec sleep 3000 ;; esac
echo 'A card, 580.1'
"""
SANITIZER = """#!/bin/sh
[ "$1 $3 $4" = '--tool --error-exitcode 86' ] || exit 255
[ -z "$FINDING" ] || { echo "========= $FINDING"; exit 86; }
shift 4 && exec "$@"
"""


def python(script, *arguments, status=0, **options):
    command = [sys.executable, "-B", script, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def make_pack(out, status=0):
    return python(
        ROOT / "gpu/pack.py", "--build", BUILD, "--out", out, "--no-cutlass", status=status
    )


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    out = tmp_path_factory.mktemp("packed") / "pack"
    make_pack(out)
    return out


class Machine:
    """A copy of the pack that has lost its modes, with nothing of the checkout in reach."""

    def __init__(self, packed, home):
        self.pack, self.out, tools = home / "a pack", home / "a pack/results", home / "bin"
        shutil.copytree(packed, self.pack, copy_function=shutil.copyfile)
        tools.mkdir()
        for name, text in {"nvidia-smi": NVIDIA_SMI, "compute-sanitizer": SANITIZER}.items():
            (tools / name).write_text(text)
            (tools / name).chmod(0o755)
        self.environment = {"PATH": f"{tools}:{os.environ['PATH']}", "HOME": str(home)}
        if header := os.environ.get("CUDA_HEADER"):
            self.environment["CUDA_HOME"] = os.path.dirname(os.path.dirname(header))

    def run(self, *arguments, status=0, **variables):
        options = {"cwd": self.pack, "env": self.environment | variables, "status": status}
        return python("gpu/run.py", *arguments, **options)

    def rehearse(self, *arguments, status=0, **variables):
        self.printed = self.run(
            "--rehearse", *PATIENT, *arguments, status=status, **variables
        ).stdout
        lines = (self.out / "results.jsonl").read_text().splitlines()
        self.rows = [json.loads(line) for line in lines]
        ours = [row for row in self.rows if row["kind"] in ("check", "time")]
        ours = [row for row in ours if row.get("library", "tensorc") == "tensorc"]
        return {row["name"]: row for row in ours if not row.get("detail")}

    def edit(self, name, old, new):
        text = (self.pack / name).read_text()
        assert old in text
        (self.pack / name).write_text(text.replace(old, new))

    def with_driver(self, driver):
        """The option for a compiler that has this folder in place of the stand-in's."""
        compiler = self.pack.with_name("compiler")
        compiler.mkdir()
        (compiler / "tensorc").symlink_to(TENSORC)
        (compiler / "stand-in").symlink_to(driver)
        return f"--compiler={compiler}"


@pytest.fixture
def machine(packed, tmp_path):
    return Machine(packed, tmp_path)


def statuses(rows):
    return {name: row["status"] for name, row in rows.items()}


def test_the_whole_command(machine):
    assert not any(path.is_symlink() for path in machine.pack.rglob("*"))
    ours = machine.rehearse()
    if "CUDA_HEADER" not in os.environ:
        del ours["C header"]
    assert set(statuses(ours).values()) == {"right"}
    assert {w.name for w in WORKLOADS} | {"torch.compile", "examples/gemm, racecheck"} <= set(ours)
    assert ours["examples/decoder_layer, general entry"]["unlike_simulator"] == []
    timed = [row for row in machine.rows if row["kind"] == "time"]
    for row in timed:
        excuse = EXCUSES.get(row["library"])
        is_excused = row["status"] == "unavailable" and re.search(excuse, row["cause"])
        assert row["status"] == "right" or is_excused, row
    peers = [r for r in timed if r["library"] != "tensorc" and "error_share" in r]
    assert {row["name"] for row in peers} == {w.name for w in WORKLOADS} | {"llama_8b"}

    names = sorted(path.name for path in machine.out.iterdir())
    assert names == ["clocks.csv", "results.jsonl", "results.md", "tuning.csv"]
    assert "MHz" in (machine.out / "clocks.csv").read_text()
    assert "A card, 580.1" in machine.printed and "No time here is a GPU's" in machine.printed
    assert (machine.out / "results.md").read_text().startswith(machine.printed.rstrip())
    times = list(csv.DictReader((machine.out / "tuning.csv").read_text().splitlines()))
    assert all(float(row["measured_us"]) > 0 < float(row["modelled_us"]) for row in times)
    tuned = {row["name"] for row in timed if row["detail"] == "tuned"}
    assert len(tuned) >= 10 and tuned == {row["workload"] for row in times}

    assert "earlier run's results" in machine.run("--rehearse", status=2).stderr
    assert "results/" in make_pack(machine.pack, status=1).stderr
    assert (machine.out / "results.md").exists()


@pytest.mark.parametrize(
    ("fault", "victim", "status", "cause"),
    [
        ("drop 10", "decoder_layer", "WRONG", "residual: DIFFERS"),
        ("drop 12", "decoder_layer", "WRONG", "y: DIFFERS"),
        ("corrupt", "more/layer_norm", "WRONG", "DIFFERS"),
        ("hang", "more/layer_norm", "HUNG", "no result after 8 s"),
    ],
)
def test_a_faulty_gpu_costs_one_check(machine, faulty_driver, fault, victim, status, cause):
    names = [f"examples/{victim}, fast entry", "examples/softmax, general entry"]
    options = [machine.with_driver(faulty_driver), "--only", *names]
    options += ["--row-seconds=8"] * (fault == "hang")
    rows = machine.rehearse(*options, status=1, FAULT=fault, VICTIM=victim)
    assert statuses(rows) == dict(zip(names, [status, "right"], strict=True))
    assert cause in rows[names[0]]["cause"] and cause in machine.printed


def test_the_header_and_the_sanitizer_can_fail(machine):
    machine.edit("examples/linear.tsr", "acc as bf16", "(acc * 1.02) as bf16")
    options = [BUILT, "--only", "C header", "*gemv, memcheck"]
    rows = machine.rehearse(*options, status=1, FINDING="ERROR SUMMARY: 1 error")
    assert rows["examples/gemv, memcheck"]["status"] == "WRONG"
    assert rows["C header"]["status"] == ("WRONG" if "CUDA_HEADER" in os.environ else "unavailable")


def test_a_result_without_bounds_is_no_pass(machine):
    (machine.pack / "examples/k.tsr").write_text("""
        kernel k<N>(x: Tensor<f32, [N]>, y: mut Tensor<f32, [N]>) {
            grid i in N by 64 { y[i] = 1 / (exp(x[i]) - exp(x[i]) + (index(i) > 9) as f32); }
        }""")
    (row,) = machine.rehearse(BUILT, "--only", "examples/k, fast*", status=1).values()
    assert row["status"] == "WRONG" and "no bounded error" in row["cause"]


def test_a_fault_or_a_lost_launch_costs_one_timed_row(machine):
    machine.edit("examples/experts.tsr", "var acc", "assert(N < 0); var acc")
    machine.edit("examples/decoder_layer.tsr", "y = (hidden @ down.T) as bf16;", "")
    names = ["experts", "norm_quantize", "decoder_layer"]
    rows = machine.rehearse(BUILT, "--only", *names, status=1)
    assert statuses(rows) == dict(zip(names, ["FAILED", "right", "WRONG"], strict=True))
    assert "y[0, 0] is nan" in rows["decoder_layer"]["cause"]


def test_a_hang_costs_one_timed_row(machine):
    (machine.pack / "examples/quantize.tsr").write_text("""
        kernel k<M, N>(x: Tensor<bf16, [M, N]>, gain: Tensor<bf16, [N]>, eps: f32,
                       y: mut Tensor<bf16, [M, N]>) {
            grid m in M, n in N by 256 { for i in 0..2000000000 { y[m, n] = y[m, n] + x[m, n]; } }
        }""")
    rows = machine.rehearse(BUILT, "--row-seconds=8", "--only=norm_quantize", status=1)
    assert statuses(rows) == {"norm_quantize": "HUNG"}
    assert [r["status"] for r in machine.rows if r.get("library") == "copy"] == 2 * ["right"]


def test_rows_that_had_no_time_are_failures(machine):
    rows = machine.rehearse(BUILT, "--seconds=0", "--only", "examples/rope*", status=1)
    assert list(statuses(rows).values()) == 2 * ["not run"]


def test_it_refuses_before_it_writes(machine):
    stand_in = {"LD_LIBRARY_PATH": f"{BUILD}/stand-in"}
    assert "needs --rehearse" in machine.run(BUILT, status=1, **stand_in).stderr
    assert (
        "there is no GPU" in machine.run(BUILT, status=1, TENSORC_DEVICES="none", **stand_in).stderr
    )
    assert "no row matches 'x'" in machine.run(BUILT, "--rehearse", "--only=x", status=1).stderr
    assert not machine.out.exists()
