"""The checks at small sizes, which need no PyTorch. Each takes a time limit, and returns a row."""

import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rows import RIGHT, ROOT, UNAVAILABLE, WRONG, Row, Setup, Stopped, attempt, command, failure
from workloads import WORKLOADS

RAGGED, WHOLE_K, ROWS = "M=130 N=136 K=328", "M=19 N=80 K=768", "M=5 N=2500"
# Extents, and inputs in lower case. They are ragged as far as the kernel's facts allow. A file
# without a row is checked at the sizes that --random picks.
SIZES = {
    "examples/attention": "H=2 S=200",
    "examples/batched_gemm": "B=2 M=130 N=72 K=100",
    "examples/block_fp8": RAGGED,
    "examples/decoder_layer": "S=9 H=1 eps=1e-6",
    "examples/experts": "T=20 R=40 N=72 start=examples/data/expert_start.npy",
    "examples/gemm": RAGGED,
    "examples/gemv": "M=3 N=72 K=2304",
    "examples/grouped_attention": "S=150 H=1",
    "examples/linear": RAGGED,
    "examples/paged_attention": "B=3 H=2 P=40 T=13 length=200",
    "examples/quantize": f"{ROWS} eps=1e-6",
    "examples/rmsnorm": f"{ROWS} eps=1e-6",
    "examples/rope": "T=9 H=12 P=32",
    "examples/routing": "T=300",
    "examples/softmax": ROWS,
    "examples/swiglu": "M=70 N=100 K=200",
    "examples/w4a16": RAGGED,
    "examples/w4a4": "M=130 N=136 K=320 eps=1e-6",
    "examples/w8a8": RAGGED,
    "examples/more/cross_entropy": "M=5 V=5000",
    "examples/more/layer_norm": f"{ROWS} eps=1e-6",
    "examples/more/lora": "M=70 N=136 K=300",
    "examples/more/sliding_window": "H=2 S=300 window=100",
    "examples/more/transpose_fp4": "M=131 N=77",
    "bench/kernels/attention": "H=1 S=384 scale=0.088",
    "bench/kernels/block_scaled": WHOLE_K,
    "bench/kernels/fp8_block": "M=144 N=144 K=640",
    "bench/kernels/mla": "B=2 H=20 P=32 T=3 len=150 scale=0.042",
    "bench/kernels/mxfp4": WHOLE_K,
    "bench/kernels/nvfp4": WHOLE_K,
    "bench/kernels/rmsnorm_fp8": "M=5 N=2512 eps=1e-6",
    "bench/kernels/softmax": "M=5 N=2512",
    "bench/kernels/w4a16": WHOLE_K,
}
TOO_LARGE = {"examples/formats"}  # its extents are fixed at 4096
MULTICAST_TARGETS = ("sm_90a", "sm_100f", "sm_100a", "sm_103a")
CLUSTERS = ("-Dgrid.cluster=2", "-Dgrid.persistent=true")
SANITIZED = ["examples/gemm", "examples/linear", "examples/grouped_attention", "examples/gemv"]


@dataclass(frozen=True)
class Check:
    name: str
    make: Callable[[float], Row]
    source: str = ""
    patience: float = 1  # in a row's usual time limit


def run_words(setup: Setup, stem: str, defines: tuple[str, ...], layout: str) -> list[object]:
    words: list[object] = [setup.tensorc, "run", f"{stem}.tsr", *defines, "--layout", layout]
    for setting in SIZES.get(stem, "").split():
        words += ["--extent" if setting[0].isupper() else "--in", setting]
    return [*words, "--random", "--verify"]


def judged(status: int, output: str) -> Row:
    """Reads the report of `tensorc run --verify`."""
    if wrong := re.search(r".*(DIFFERS|no bounded error|cannot be checked).*", output):
        raise Stopped(WRONG, wrong[0], output)
    if status != 0 or "matches the reference" not in output:
        raise failure(status, output)
    return {"status": RIGHT}


def has_general_entries(setup: Setup, stem: str, defines: tuple[str, ...], seconds: float) -> bool:
    report = setup.scratch / f"{stem.replace('/', '_')}{''.join(defines)}.json"
    words = [setup.tensorc, "explain", f"{stem}.tsr", *defines, "--target", setup.target]
    command([*words, "--format", "json", "-o", report], seconds)
    (kernel,) = json.loads(report.read_text())["kernels"]
    return all(launch.get("general_entry") for launch in kernel["launches"])


def check_entry(
    setup: Setup, stem: str, defines: tuple[str, ...], layout: str, seconds: float
) -> Row:
    if layout == "offset" and not has_general_entries(setup, stem, defines, seconds):
        raise Stopped(UNAVAILABLE, "the kernel has no general entry")
    status, output = attempt([*run_words(setup, stem, defines, layout), "--on", "both"], seconds)
    row = judged(status, output)
    counts = re.findall(r"the simulator differs in ([\d,]+) of ([\d,]+)", output)
    return row | {"unlike_simulator": [f"{some} of {all}" for some, all in counts]}


def check_sanitized(setup: Setup, stem: str, tool: str, seconds: float) -> Row:
    sanitizer = shutil.which("compute-sanitizer")
    if not sanitizer:
        raise Stopped(UNAVAILABLE, "compute-sanitizer is not on PATH")
    words = [sanitizer, "--tool", tool, "--error-exitcode", 86]
    words += [*run_words(setup, stem, (), "aligned"), "--on", "gpu"]
    status, output = attempt(words, seconds)
    if "Device not supported" in output:
        raise Stopped(UNAVAILABLE, "compute-sanitizer does not support this device", output)
    if status == 86:
        raise Stopped(WRONG, output.strip().splitlines()[-1], output[:3000])
    return judged(status, output)


def cuda_headers() -> Path:
    homes = [Path(nvcc).resolve().parents[1] for nvcc in filter(None, [shutil.which("nvcc")])]
    homes += [Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))]
    for home in homes:
        if (home / "include/cuda.h").exists():
            return home / "include"
    raise Stopped(UNAVAILABLE, "there is no cuda.h; set CUDA_HOME")


def check_header(setup: Setup, seconds: float) -> Row:
    """Linking takes only the stand-in's name, libcuda.so.1, so the program runs on the driver."""
    includes = [f"-I{cuda_headers()}", f"-I{setup.scratch}"]
    header, program = setup.scratch / "linear.h", setup.scratch / "linear"
    build = [setup.tensorc, "build", "examples/linear.tsr", "--target", setup.target]
    command([*build, "--emit", "header", "-o", header], seconds)
    libraries = [setup.compiler / "stand-in/libcuda.so.1", "-lm"]
    command(["cc", "examples/c/linear.c", *includes, *libraries, "-o", program], seconds)
    status, output = attempt([program, "examples/data"], seconds)
    if "WRONG" in output:
        raise Stopped(WRONG, output)
    if status != 0 or "right" not in output:
        raise failure(status, output)
    return {"status": RIGHT}


def builds(setup: Setup) -> list[tuple[str, tuple[str, ...]]]:
    """Each file's stem with each set of its -D. Those that will be timed come first."""
    found = [(w.source.removesuffix(".tsr"), tuple(w.options)) for w in WORKLOADS if not w.kernel]
    if setup.target in MULTICAST_TARGETS:
        found.append(("examples/gemm", CLUSTERS))
    for path in sorted(ROOT.glob("examples/**/*.tsr")) + sorted(ROOT.glob("bench/kernels/*.tsr")):
        found.append((str(path.relative_to(ROOT).with_suffix("")), ()))
    return [build for build in dict.fromkeys(found) if build[0] not in TOO_LARGE]


def entry_checks(setup: Setup, entry: str, layout: str) -> Iterator[Check]:
    for stem, defines in builds(setup):
        make = partial(check_entry, setup, stem, defines, layout)
        yield Check(f"{' '.join([stem, *defines])}, {entry} entry", make, f"{stem}.tsr")


def all_checks(setup: Setup) -> Iterator[Check]:
    yield from entry_checks(setup, "fast", "aligned")
    yield Check("C header", partial(check_header, setup))
    yield from entry_checks(setup, "general", "offset")
    for tool in ("memcheck", "racecheck", "synccheck"):
        for stem in SANITIZED:
            yield Check(f"{stem}, {tool}", partial(check_sanitized, setup, stem, tool), patience=2)
