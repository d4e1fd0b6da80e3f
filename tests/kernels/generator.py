"""Generates small well-typed programs, and checks each against the reference evaluator.

A seed fixes the program, its target and its inputs. For a long run:

    PYTHONPATH=tests/run python3 tests/kernels/generator.py --kind mixed --seed 1000 --count 500
"""

import argparse
import random
import re
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from blackwell import blackwell, followers
from catalog import COMPUTATIONAL, DATA, LAYOUTS, STORAGE, TARGETS
from engines import engines
from expressions import Axes, Axis, Value, listed, positions
from flights import flights
from modules import modules
from opened import opened
from pages import pages
from pipelines import pipeline
from program import PTXAS, Program
from records import records
from reuse import reuse
from scratch import scratch
from shapes import shapes
from shrink import shrink
from softmaxes import softmaxes
from splits import flat_lists, folds, split_products
from starts import starts
from streams import decoding, streams
from walks import rows
from writer import Writer

LENGTHS = [1, 2, 3, 4, 7, 8, 8, 16, 16, 16, 24, 32, 32, 32, 64, 64, 96, 100, 128]
ATOMIC = ["f32", "f64", "f16", "i32", "u32", "i64", "u64"]
COMMON = ["f32"] * 6 + ["f16", "bf16", "i32"] * 2 + COMPUTATIONAL
VALUES_PER_THREAD = 32
SIZE_CODES = {"E6009", "E6010", "E7001"}
NO_INSTRUCTION = "E6020"
INSISTENT = ["delivery: tma", "leaf: wgmma", "leaf: tcgen05", "cluster:", "store: stmatrix"]
MOST_DRAFTS = 8
# The program is right, but its tile leaves ptxas too few registers to overlap its wgmmas.
SHORT_OF_REGISTERS = re.compile(r"status 0: ptxas info.*\(C751[12]\)")


class Kernel(Writer):
    def __init__(self, rng: random.Random) -> None:
        self.warps = rng.choice([1, 1, 2, 2, 4, 4, 4, 4, 8, 12, 16, 32])
        super().__init__(rng, VALUES_PER_THREAD * 32 * min(self.warps, 4))
        self.grid_axes: list[Axis] = []

    def length(self, beside: Axes) -> int:
        room = self.most_positions // positions(beside)
        return self.rng.choice([length for length in LENGTHS if length <= max(room, 1)])

    def tile_axes(self, required: Axes) -> list[Axis]:
        axes = list(required)
        for axis in self.shuffled(self.scope.axes):
            fits = positions([*axes, axis]) <= self.most_positions and len(axes) < 3
            if axis not in axes and fits and self.chance(0.35):
                axes.append(axis)
        return self.shuffled(axes)

    def value(self, element: str, axes: Axes) -> str:
        return self.expression(element, axes, self.rng.choice([1, 1, 2, 2, 3]))

    def ordered(self, element: str, axes: Axes, depth: int) -> str:
        """A stated type orders the axes of any value, such as another product."""
        if self.chance(0.3):
            return super().ordered(element, axes, depth)
        chained = self.product(element, axes, 0) if depth > 0 and self.chance(0.5) else None
        value, name = chained or self.expression(element, axes, depth), self.fresh("v")
        shape = listed([axis.name for axis in axes])
        self.line(
            f"{self.rng.choice(['let', 'var'])} {name}: Tensor<{element}, {shape}> = {value};"
        )
        return name

    def grid(self) -> None:
        headers = []
        if self.chance(0.25):
            self.scope.points.append(Axis("b", self.extent("B", 1, 2), 1))
            headers.append("b in B")
        for name in "mnp"[: self.rng.choice([1, 2, 2, 2, 2, 3])]:
            length = self.length(self.grid_axes)
            self.grid_axes.append(Axis(name, self.extent(name.upper(), length, 2), length))
            headers.append(f"{name} in {name.upper()} by {length}")
        self.scope.axes += self.grid_axes
        whole = self.rng.sample([2, 3, 8, 16, 24, 32, 64, 96], 2)
        if self.chance(0.5):
            self.constants.append(f"const D = {whole[0]};")
            self.scope.axes.append(Axis("D", "D", whole[0], is_window=False))
        if self.chance(0.15):
            self.scope.axes.append(Axis("", str(whole[1]), whole[1], is_window=False))
        clause = f" with (warps: {self.warps})" if self.warps != 4 else ""
        self.line(f"grid {', '.join(headers)}{clause} {{")
        for _ in range(self.rng.choice([0, 1, 1, 1, 2])):
            self.rng.choice([self.binding, self.accumulation, self.accumulation])()
        for _ in range(self.rng.choice([1, 1, 2])):
            self.store(self.grid_axes)
        self.line("}")

    def binding(self) -> None:
        element, axes, name = self.rng.choice(COMMON), self.tile_axes([]), self.fresh("v")
        self.line(f"let {name} = {self.value(element, axes)};")
        self.scope.values.append(Value(name, element, axes))

    def accumulation(self) -> None:
        element, name = self.rng.choice(COMMON), self.fresh("acc")
        axes = self.tile_axes(self.grid_axes if self.chance(0.8) else [])
        start = "false" if element == "bool" else "0"
        if self.chance(0.25):
            start = self.value(element, self.subset(axes))
        shape = listed([axis.name or axis.length for axis in axes])
        self.line(f"var {name}: {f'Tensor<{element}, {shape}>' if axes else element} = {start};")
        variable = Value(name, element, axes)
        self.loop(variable, None)
        self.scope.values.append(variable)

    def loop_header(self, outer: Axis | None) -> tuple[Axis, str]:
        name = self.fresh("k")
        length = self.length([max(self.grid_axes, key=lambda axis: axis.length)])
        if outer:
            return Axis(name, outer.dimension, min(length, outer.length)), outer.name
        dimension = self.extent(name.upper(), length, 4)
        if self.chance(0.7):
            return Axis(name, dimension, length), dimension
        window = self.grid_axes[0].name
        bound = f"{self.declare('Tensor<i32, [2]>')}[1]"
        ranges = [f"0..{bound}", f"{bound} / 4..{dimension}", f"3..{dimension} + 2"]
        ranges += [f"0..{window}.end", f"{window}.start..{dimension}"] * (length > 7)
        return Axis(name, dimension, length), self.rng.choice(ranges)

    def loop(self, variable: Value, outer: Axis | None) -> None:
        axis, over = self.loop_header(outer)
        nests = not outer and axis.length > 7 and self.chance(0.2)
        staged = not nests and self.chance(0.5)
        clause = f" with (stages: {self.rng.randint(1, 4)})" if staged else ""
        self.line(f"for {axis.name} in {over} by {axis.length}{clause} {{")
        before = self.scope
        self.scope = replace(before, values=list(before.values))
        if nests:
            self.loop(variable, axis)
        else:
            self.scope.axes = [*before.axes, axis]
            self.loop_body(variable, axis, staged)
        self.scope = before
        self.line("}")

    def loop_body(self, variable: Value, axis: Axis, staged: bool) -> None:
        if staged:
            # `stages` needs a load that can run ahead.
            tensor, name = self.declare(f"Tensor<f16, [{axis.dimension}]>"), self.fresh("v")
            self.line(f"let {name} = (sum({tensor}[{axis.name}]) as {variable.format});")
            self.line(f"{variable.text} {'^' if variable.format == 'bool' else '+'}= {name};")
        if self.chance(0.2):
            self.binding()
        if self.chance(0.15):
            self.scope.values.append(variable)
        if self.chance(0.1) and positions([*self.grid_axes, axis]) <= self.most_positions:
            element, axes = self.rng.choice(COMMON), self.shuffled([*self.grid_axes, axis])
            self.line(f"{self.destination(element, axes)} = {self.value(element, axes)};")
        if not self.chance(0.2):
            self.update(variable)
            return
        conditions = [f"{axis.name}.start > 0", f"{axis.name}.start / {axis.length} % 2 == 0"]
        self.line(f"if {self.rng.choice([*conditions, f'{self.grid_axes[0].name}.start == 0'])} {{")
        self.update(variable)
        if self.chance(0.5):
            self.line("} else {")
            if self.chance(0.5):
                self.update(variable)
            else:
                self.atomic()
        self.line("}")

    def update(self, variable: Value) -> None:
        name, element, axes = variable.text, variable.format, variable.axes
        maker = self.rng.choice([self.product, self.product, self.reduction])
        term = maker(element, axes, self.rng.randint(0, 2)) or self.value(element, axes)
        forms = ["{0} += {1};"] * 4 + ["{0} = max({0}, {1});", "{0} = {1} - {0};", "{0} = {1};"]
        self.line(
            self.rng.choice(["{0} ^= {1};"] if element == "bool" else forms).format(name, term)
        )

    def destination(self, element: str, axes: Axes, scaled: bool = False) -> str:
        every = [*self.scope.points, *axes]
        dimensions = [axis.dimension for axis in every]
        scales = self.scales(element, dimensions, written=True) if scaled else ""
        while scaled and axes[-1].length % int(scales.split("block: ")[1].split(",")[0].strip(">")):
            scales = self.scales(element, dimensions, written=True)
        name = self.declare(f"mut Tensor<{element}, {listed(dimensions)}{scales}>")
        return name + listed([axis.index for axis in every])

    def atomic(self) -> None:
        element, axes = self.rng.choice(ATOMIC), self.tile_axes(self.grid_axes[:1])
        self.line(f"atomic {self.destination(element, axes)} += {self.value(element, axes)};")

    def store(self, required: Axes) -> None:
        if self.chance(0.1):
            self.atomic()
            return
        element, axes = self.rng.choice(COMMON), self.tile_axes(required)
        unused = [value for value in self.scope.values if set(value.axes) <= set(axes)]
        packs = axes[-1].length % 8 == 0 and self.chance(0.4)
        quantizes = packs and self.chance(0.6)
        element = "f32" if quantizes else element
        text = self.value(element, axes if quantizes or self.chance(0.8) else self.subset(axes))
        for value in unused:
            text = f"({value.text} as {element}) {'^' if element == 'bool' else '+'} {text}"
        if quantizes:
            self.line(f"{self.destination(self.rng.choice(DATA), axes, True)} = quantize({text});")
        elif packs:
            stored = self.rng.choice(STORAGE)
            self.line(f"{self.destination(stored, axes)} = ({text}) as {stored};")
        else:
            sign = "+=" if element != "bool" and self.chance(0.1) else "="
            self.line(f"{self.destination(element, axes)} {sign} {text};")


def mixed(rng: random.Random) -> Program:
    kernel = Kernel(rng)
    kernel.grid()
    return kernel.program(rng.choice(TARGETS), rng.choice(LAYOUTS))


KINDS = {
    "mixed": mixed,
    "shapes": shapes,
    "modules": modules,
    "pipelines": pipeline,
    "flights": flights,
    "blackwell": blackwell,
    "reuse": reuse,
    "followers": followers,
    "streams": streams,
    "decoding": decoding,
    "folds": folds,
    "flat_lists": flat_lists,
    "split_products": split_products,
    "rows": rows,
    "scratch": scratch,
    "starts": starts,
    "softmaxes": softmaxes,
    "pages": pages,
    "records": records,
    "engines": engines,
}
KINDS["auto"] = partial(opened, kinds=list(KINDS.values()))


def is_fairly_refused(program: Program, folder: Path) -> bool:
    """Products pad their axes, so a few drafts outgrow a block. Others insist on too much."""
    codes = program.error_codes(folder)
    insists = any(clause in program.source for clause in INSISTENT)
    return bool(codes) and codes <= SIZE_CODES | ({NO_INSTRUCTION} if insists else set())


def generate(kind: str, seed: int, folder: Path) -> tuple[Program, int]:
    """The seed's first draft that is not fairly refused, and how many drafts that took."""
    rng = random.Random(seed)
    for drafts in range(1, MOST_DRAFTS + 1):
        program = KINDS[kind](rng)
        program.flags += ["--seed", str(seed), *["--schedule", str(seed)] * (seed % 2)]
        if drafts == MOST_DRAFTS or not is_fairly_refused(program, folder):
            break
    return program, drafts


def try_seed(kind: str, seed: int, keep: Path, assemble: bool) -> Counter[str]:
    """Counts the seed's drafts, and what became of the one that was kept."""
    with tempfile.TemporaryDirectory() as name:
        folder, file = Path(name), f"{kind}_{seed}.tsr"
        program, drafts = generate(kind, seed, folder)
        fault = program.fault(folder, assemble)
        if not fault:
            return Counter(drafts=drafts)
        if SHORT_OF_REGISTERS.match(fault):
            return Counter(drafts=drafts, serialized=1)
        if "cannot be checked" in fault.splitlines()[0]:  # a random bound left a loop empty, say
            return Counter(drafts=drafts, unjudged=1)
        print(f"{keep / file}: {fault.splitlines()[0]}", flush=True)
        if not fault.endswith("hangs"):  # each try would take as long
            program = shrink(program, lambda each: each.fault(folder, assemble))
        keep.mkdir(parents=True, exist_ok=True)
        (keep / file).write_text(program.text(file))
        return Counter(drafts=drafts, failed=1)


def main() -> int:
    parser = argparse.ArgumentParser(description="Checks generated programs against the reference.")
    parser.add_argument("--kind", choices=KINDS, default="mixed", help="which programs")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100, help="how many seeds")
    parser.add_argument("--jobs", type=int, default=1, help="how many to try at once")
    parser.add_argument("--keep", type=Path, default=Path(), help="where shrunk failures go")
    parser.add_argument("--no-ptxas", action="store_true", help="only simulate, which is quicker")
    arguments = parser.parse_args()
    assemble = not arguments.no_ptxas
    if assemble and not PTXAS:
        parser.error("ptxas is needed, and is not on PATH")
    seeds = range(arguments.seed, arguments.seed + arguments.count)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = pool.map(lambda s: try_seed(arguments.kind, s, arguments.keep, assemble), seeds)
    counts = sum(results, Counter[str]())
    print(
        f"{arguments.kind}: {len(seeds)} of {counts['drafts']} drafts were kept, "
        f"{counts['failed']} failed and {counts['unjudged']} could not be judged; "
        f"ptxas serialized {counts['serialized']}"
    )
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
