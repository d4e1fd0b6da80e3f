"""Checks each packed kernel against the simulator, times it beside its peers, and writes a table.

Each kernel gets a process of its own, because a fault spoils a CUDA context and a deadlock never
ends. A child saves its findings as it goes, so those that came before a hang are kept.
"""

import argparse
import fnmatch
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from cuda_driver import DriverError, Gpu
from saved_call import Json, LoadedCall, SavedCall, check

HERE = Path(__file__).resolve().parent
STAND_IN = "not a GPU"  # in the name of the stand-in's devices
LIBRARIES = {"cublas": "cuBLAS", "triton": "Triton"}
# Shares of the time limit. What the kernels leave goes to the peers.
ONE_KERNEL, ALL_KERNELS = 0.1, 0.7


def kernel_findings(kernel: Json, folder: Path) -> Iterator[tuple[str, Json]]:
    gpu = Gpu()
    shutil.unpack_archive(HERE / f"{kernel['name']}.zip", folder)
    for step in kernel["steps"]:
        call = SavedCall(folder / step)
        try:
            if step == "timing":
                loaded = LoadedCall(gpu, call, like=SavedCall(folder / "fast"))
                seconds = gpu.median_seconds(loaded.launch)
                yield step, {"seconds": seconds, "bytes": call.tensor_bytes()}
            else:
                yield step, check(gpu, call)
        except DriverError as error:
            yield step, {"error": str(error)}


def peer_findings(kernels: list[Json]) -> Iterator[tuple[str, Json]]:
    wanted = [(kernel, library) for kernel in kernels for library in LIBRARIES if kernel[library]]
    try:
        import peers  # needs PyTorch
    except ImportError as error:
        for kernel, library in wanted:
            yield f"{kernel['name']} {library}", {"unavailable": str(error)}
        return
    gpu = Gpu()
    for kernel, library in wanted:
        yield f"{kernel['name']} {library}", peers.measure(gpu, kernel[library], kernel["extents"])


def serve(request: Path) -> None:
    """The child's side of `in_child`."""
    asked, scratch = json.loads(request.read_text()), request.parent
    findings = peer_findings(asked) if isinstance(asked, list) else kernel_findings(asked, scratch)
    for key, finding in findings:
        with (scratch / "findings").open("a") as file:
            print(json.dumps([key, finding]), file=file)


def in_child(request: Json | list[Json], seconds: float) -> tuple[dict[str, Json], Json]:
    """The findings about one kernel or many kernels' peers, and what stands for a missing one."""
    if seconds <= 0:
        return {}, {"error": "not run: the time limit was reached"}
    with tempfile.TemporaryDirectory() as scratch:
        asked, answered = Path(scratch, "request"), Path(scratch, "findings")
        asked.write_text(json.dumps(request))
        answered.touch()
        command = [sys.executable, "-B", __file__, "--serve", str(asked)]
        try:
            status = subprocess.run(command, timeout=seconds, check=False).returncode
            missing = f"its process ended with status {status}"
        except subprocess.TimeoutExpired:
            missing = f"no result after {seconds:.0f} s"
        return dict(map(json.loads, answered.read_text().splitlines())), {"error": missing}


def has_failed(finding: Json) -> bool:
    return any(finding.get(key) for key in ("error", "wrong", "stray"))


def check_cell(finding: Json | None) -> str:
    if finding is None:
        return "-"
    if "error" in finding:
        return "FAILED"
    if finding["stray"]:
        return "WRONG: wrote padding or an input"
    if finding["wrong"]:
        return f"WRONG: {finding['wrong']:,} of {finding['elements']:,}"
    if not finding["differing"]:
        return "same bits"
    unbounded = f", but {finding['unbounded']:,} have none" if finding["unbounded"] else ""
    return f"{finding['differing']:,} of {finding['elements']:,} differ within bounds{unbounded}"


def time_cell(finding: Json | None) -> str:
    if finding is None:
        return "-"
    if "seconds" not in finding:
        return "FAILED" if "error" in finding else "unavailable"
    return f"{finding['seconds'] * 1e6:.1f}" + (
        f" ({finding['note']})" if "note" in finding else ""
    )


def table_row(kernel: Json, findings: dict[str, Json], is_gpu: bool) -> list[str]:
    timing = findings.get("timing")
    rates = ["-", "-"]
    if is_gpu and timing and "seconds" in timing:
        rates[0] = f"{timing['bytes'] / timing['seconds'] / 1e9:.0f}"
        if kernel["operations"]:
            rates[1] = f"{kernel['operations'] / timing['seconds'] / 1e12:.1f}"
    return [
        kernel["name"],
        *[check_cell(findings.get(step)) for step in ("fast", "general")],
        " ".join(f"{name}={value}" for name, value in kernel["extents"].items()) or "-",
        time_cell(timing),
        *rates,
        *[time_cell(findings.get(library)) for library in LIBRARIES],
    ]


def report(device: str, target: str, kernels: list[Json], found: list[dict[str, Json]]) -> str:
    is_gpu = STAND_IN not in device
    ours = "tensorc us" if is_gpu else "simulated kilo-instructions"
    heads = ["kernel", "fast entry", "general entry", "timed at", ours, "GB/s", "TFLOP/s"]
    heads += [f"{library} us" for library in LIBRARIES.values()]
    rows = [heads, ["---"] * len(heads)]
    notes: dict[str, list[str]] = {}
    for kernel, findings in zip(kernels, found, strict=True):
        rows.append(table_row(kernel, findings, is_gpu))
        for step, finding in findings.items():
            if cause := finding.get("error", finding.get("unavailable")):
                notes.setdefault(" ".join(cause.split()), []).append(f"{kernel['name']} ({step})")
    lines = [f"# tensorc's {target} kernels on {device}", ""]
    lines += ["| " + " | ".join(row) + " |" for row in rows]
    lines += ["", *[f"- {', '.join(places)}: {cause}" for cause, places in notes.items()]]
    return "\n".join(lines).rstrip() + "\n"


def run_all(kernels: list[Json], limit: float) -> list[dict[str, Json]]:
    start = time.monotonic()
    found = []
    for kernel in kernels:
        print(kernel["name"], file=sys.stderr, flush=True)
        left = start + ALL_KERNELS * limit - time.monotonic()
        findings, missing = in_child(kernel, min(ONE_KERNEL * limit, left))
        found.append({step: findings.get(step, missing) for step in kernel["steps"]})
    findings, missing = in_child(kernels, start + limit - time.monotonic())
    for kernel, own in zip(kernels, found, strict=True):
        for library in filter(kernel.get, LIBRARIES):
            own[library] = findings.get(f"{kernel['name']} {library}", missing)
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="*", metavar="PATTERN", help="kernels such as 'bench/*'")
    parser.add_argument("--out", type=Path, default=Path("results.md"), help="the table's file")
    parser.add_argument("--seconds", type=float, default=540, help="time limit (default: 540)")
    parser.add_argument("--serve", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve(options.serve)
        return 0
    if not (HERE / "manifest.json").exists():
        parser.error("run the copy of this file that `./dev pack` leaves in build/pack")
    manifest = json.loads((HERE / "manifest.json").read_text())
    kernels = [k for k in manifest["kernels"] if fnmatch.fnmatchcase(k["name"], options.only)]
    if not kernels:
        parser.error(f"no kernel matches '{options.only}'")
    gpu, target = Gpu(), manifest["target"]
    if not gpu.runs(target):
        raise DriverError(f"{gpu.name} is sm_{gpu.capability}, and this was packed for {target}")
    # Under an exclusive compute mode the children could not get a context otherwise.
    gpu.call("cuDevicePrimaryCtxRelease_v2", gpu.device)
    found = run_all(kernels, options.seconds)
    table = report(gpu.name, target, kernels, found)
    print(table, end="")
    options.out.write_text(table)
    ours = [f for findings in found for step, f in findings.items() if step not in LIBRARIES]
    return int(any(map(has_failed, ours)))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (DriverError, OSError) as failure:
        sys.exit(f"run.py: error: {failure}")
