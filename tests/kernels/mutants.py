"""Breaks tensorc's own PTX in one place at a time, and counts what `run --verify` catches.

    TENSORC=build/tensorc PYTHONPATH=tests/run python3 tests/kernels/mutants.py

A mutant that survives must be one that no run reaches, or match a row of HARMLESS.
"""

import argparse
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from driver import ROOT, TENSORC
from mutation import SYNCHRONIZATION, without

# Many turns of a ring; then of a persistent block, with rows that TMA stores and that it cannot.
PRODUCTS = ["M=70 N=72 K=1312", "M=1700 N=8 K=32", "M=900 N=4 K=32"]
SEQUENCES = ["H=1 S=300"]
ROWS = ["M=3 N=12500"]
KERNELS = [
    ("gemm", "sm_80", PRODUCTS),
    ("linear", "sm_80", PRODUCTS),
    ("w4a16", "sm_86", PRODUCTS),
    ("block_fp8", "sm_89", PRODUCTS),
    ("attention", "sm_80", SEQUENCES),
    ("softmax", "sm_80", ROWS),
    ("rmsnorm", "sm_120a", ROWS),
    ("gemm", "sm_90a", PRODUCTS),
    ("w4a16", "sm_90a", PRODUCTS),
    ("attention", "sm_90a", SEQUENCES),
    ("gemm", "sm_100a", PRODUCTS),
    ("w4a16", "sm_100a", PRODUCTS),
    ("attention", "sm_100a", SEQUENCES),
    ("w4a4", "sm_100a", PRODUCTS),
    ("w4a4", "sm_120a", PRODUCTS),
]
FOUR_BITS = {"linear", "w4a16", "rmsnorm", "w4a4"}

LOAD = re.compile(
    r"(?<![\w.])ld\.(?:shared|global)[\w.:]*?\.[bu](8|16|32)\s+([^\[;]+)\[([^\]]+)\];"
)
WORDS = re.compile(r"(?<![\w.])(?:ld\.shared|ldmatrix)[\w.]*\.b(?:32|16)\s+\{?\s*(%r\d+)[^;]*;")
NARROWING = re.compile(r"(cvt\S*\.e2m1x2\.f32\s+[^,]+, )([^,]+), ([^;]+);")


def replaced(ptx: str, site: re.Match[str], text: str) -> str:
    return ptx[: site.start()] + text + ptx[site.end() :]


def shifted(ptx: str, site: re.Match[str]) -> str:
    """Loads the next element. Scales and zero points are loaded one word or less at a time."""
    base, _, offset = site[3].partition("+")
    address = f"[{base}+{int(offset or 0) + int(site[1]) // 8}];"
    return replaced(ptx, site, site[0][: site[0].rindex("[")] + address)


def nibbles_swapped(ptx: str, site: re.Match[str]) -> str:
    swap = "{{ .reg .b32 up; shl.b32 up, {0}, 4; shr.u32 {0}, {0}, 4;"
    swap += "lop3.b32 {0}, up, {0}, {1}, 228; }}"
    return replaced(ptx, site, site[0] + swap.format(site[1], 0xF0F0F0F0))


@dataclass(frozen=True)
class Operator:
    name: str
    sites: re.Pattern[str]
    apply: Callable[[str, re.Match[str]], str]
    most: int  # sites in one kernel
    needs_four_bits: bool = False


OPERATORS = [
    Operator("drop a barrier, wait or fence", SYNCHRONIZATION, lambda p, s: without(p, [s]), 100),
    Operator("shift an index", LOAD, shifted, 12),
    Operator("swap nibbles", WORDS, nibbles_swapped, 8, True),
    Operator("swap nibbles", NARROWING, lambda p, s: replaced(p, s, f"{s[1]}{s[3]}, {s[2]};"), 4),
]

# What precedes a site, the site, what follows it, and why the kernel is still right without it.
JOINED = "the warp is already joined here, by a block's barrier or an aligned instruction"
AT_ENDS = "a fence around allocation or freeing, where no tensor-memory access needs it"
# fmt: off
HARMLESS = [
    (r"fence\.mbarrier_init[^;]*;\s*", r"fence\.proxy", "",
     "the barrier after it is enough to publish mbarriers"),
    ("", r"bar\.warp", "", JOINED),
    ("", r"tcgen05\.fence::before", r"\s*bar\.sync\s+0;", AT_ENDS),
    (r"bar\.sync\s+0;\s*", r"tcgen05\.fence::after", "", AT_ENDS),
    ("", r"bar\.sync\s+0", r"\s*tcgen05\.fence::after[^}]*?tcgen05\.dealloc",
     "the last store's barrier already puts every read before the freeing"),
    (r"tcgen05\.fence::after_thread_sync;\s*", r"ld\.shared", "",
     "the word is tensor memory's address, which is 0 for all 512 columns"),
    ("", r"mbarrier\.try_wait", r"(?![\s\S]{0,1200}(?:cp\.async|tcgen05\.fence|wgmma))",
     "a loader's last wait for a commit, after which a later commit has been waited for"),
]
# fmt: on


def is_caught(command: list[str], sizes: list[str], ptx: str, folder: Path) -> bool:
    (folder / "mutant.ptx").write_text(ptx)
    for size in sizes:
        extents = [word for extent in size.split() for word in ("--extent", extent)]
        words = [*command, "--random", "--verify", "--ptx", "mutant.ptx", *extents]
        done = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode != 0 or "warning" in done.stderr:
            report = done.stdout + done.stderr
            if not re.search(r"block \(|deadlock|warning|DIFFERS|padding", report):
                raise RuntimeError(f"the mutant was not run:\n{report}")
            return True
    return False


def excuse(ptx: str, site: re.Match[str]) -> str | None:
    before, after = ptx[max(site.start() - 2000, 0) : site.start()], ptx[site.end() :]
    for earlier, own, later, reason in HARMLESS:
        if (
            re.match(own, site[0])
            and re.search(f"(?:{earlier})$", before)
            and re.match(later, after)
        ):
            return reason
    return None


def fates(name: str, target: str, sizes: list[str], folder: Path) -> Iterator[tuple[str, str]]:
    """Each mutant's operator, and what became of it."""
    options = [str(ROOT / "examples" / f"{name}.tsr"), "--target", target, "--aligned"]
    ptx = subprocess.check_output([TENSORC, "build", *options, "-o", "-"], text=True)
    command, rng = [TENSORC, "run", *options], random.Random(name + target)
    if is_caught(command, sizes, ptx, folder):
        raise RuntimeError(f"{name} fails on {target} as it is")
    for operator in OPERATORS:
        sites = list(operator.sites.finditer(ptx))
        sites = sites if name in FOUR_BITS or not operator.needs_four_bits else []
        for site in rng.sample(sites, min(operator.most, len(sites))):
            trap = replaced(ptx, site, "trap;")
            if is_caught(command, sizes, operator.apply(ptx, site), folder):
                yield operator.name, "caught"
            elif not is_caught(command, sizes, trap, folder):
                yield operator.name, "never reached at these extents"
            else:
                line = ptx.count("\n", 0, site.start()) + 1
                unexplained = f"SURVIVED: {name} on {target}, line {line}: {site[0]}"
                yield operator.name, excuse(ptx, site) or unexplained


def main() -> int:
    parser = argparse.ArgumentParser(description="Counts the mutants of our PTX that are caught.")
    parser.add_argument("pattern", nargs="?", default="", help="only these, such as gemm.sm_80")
    pattern, counts = parser.parse_args().pattern, Counter[tuple[str, str]]()
    with tempfile.TemporaryDirectory() as folder:
        for name, target, sizes in KERNELS:
            if re.search(pattern, f"{name}.{target}"):
                counts.update(fates(name, target, sizes, Path(folder)))
    for (operator, fate), count in sorted(counts.items()):
        print(f"| {operator} | {count} | {fate} |")
    return any(fate.startswith("SURVIVED") for _, fate in counts)


if __name__ == "__main__":
    sys.exit(main())
