"""Runs `tensorc tune` on a workload, and gathers the times of all candidates in one table."""

import csv
import json
from pathlib import Path

import numpy as np
from rows import RIGHT, Row, Setup, command
from workloads import Extents, Workload

# The most instructive come first, since time runs out. `tune` draws its inputs on one core, so
# the largest workloads are left out.
TUNED = ["gemm_4096", "int4_m16", "block_fp8_4096", "prefill", "nvfp4_m2048", "decode_1"]
TUNED += ["int4_m2048", "int4_m1", "int4_m64", "norm_quantize", "gemm_8192"]
CANDIDATES = 12


def tuning_file(setup: Setup, workload: Workload) -> Path:
    return setup.scratch / f"{workload.name}.tuning.json"


def input_words(setup: Setup, workload: Workload, extents: Extents) -> list[str]:
    words = [f"--extent={name}={value}" for name, value in extents.items()]
    words += [f"--in={name}={value}" for name, value in workload.scalars.items()]
    for name, make in workload.indices.items():
        path = setup.scratch / f"{workload.name}.{name}.npy"
        np.save(path, make(extents).astype(np.int32))
        words.append(f"--in={name}={path}")
    return words


def tune(setup: Setup, workload: Workload, extents: Extents, table: Path, seconds: float) -> Row:
    """Only the fast entry is timed, so --aligned spares the driver compiling the other."""
    result, times = tuning_file(setup, workload), setup.scratch / f"{workload.name}.csv"
    words = [setup.tensorc, "tune", workload.source, *workload.options, "--aligned"]
    words += [*input_words(setup, workload, extents), "--times", times, "-o", result]
    words += (
        ["--top=1", "--repeats=1", "--budget=20"] if setup.is_rehearsal else [f"--top={CANDIDATES}"]
    )
    output = command(words, seconds)
    heads, *rows = csv.reader(times.read_text().splitlines())
    with table.open("a", newline="") as file:
        writer = csv.writer(file)
        writer.writerows([["workload", *heads]] if file.tell() == 0 else [])
        writer.writerows([workload.name, *row] for row in rows)
    launches = [dict(zip(heads, row, strict=True)) for row in rows]
    candidates = [
        {"choices": each["choices"]} | {n: float(each[n]) for n in ("measured_us", "modelled_us")}
        for each in launches
        if each["launch"] == "1"
    ]
    row = {"status": RIGHT, "candidates": candidates, "tuning": json.loads(result.read_text())}
    return row | {"warnings": [line for line in output.splitlines() if "warning:" in line]}
