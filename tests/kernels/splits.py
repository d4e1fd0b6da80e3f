"""Random kernels whose loop runs in parts: sums of products, flat lists, and folds that merge."""

import random

from blackwell import Blackwell
from catalog import LAYOUTS, TARGETS
from expressions import Axis, listed
from pipelines import DEPTHS, Pipeline
from program import Program
from writer import Writer

PARTS = [2, 2, 3, 3, 5, 6, 9, *["auto"] * 12]


def on_few_sms(program: Program, rng: random.Random) -> Program:
    """So that small problems have whole waves, and jobs of several tiles."""
    program.flags += ["--sms", str(rng.choice([1, 2, 3, 4, 5, 7, 11, 16, 132]))]
    return program


class SplitPipeline(Pipeline):
    """Has one loop, which only adds."""

    has_looped = False

    def ring(self) -> None:
        if self.has_looped:
            return
        self.has_looped = True
        k = Axis("k", "K", self.rng.choice(DEPTHS))
        self.size(k, self.rng.choice([3, 7, 15]))
        late = self.number(self.rng.choice(["1", "m.start / 64"]))
        odd = [f"0..{late} * 8", f"{late}..K", f"0..{late} * 32", "0..m.end", "3..K + 2"]
        over = self.rng.choice(["K"] * 6 + odd)
        clauses = [f"parts: {self.rng.choice(PARTS)}"]
        clauses += [f"stages: {self.rng.randint(1, 5)}"] * self.chance(0.5)
        self.line(f"for k in {over} by {k.length} with ({', '.join(clauses)}) {{")
        for place, name in enumerate(self.accumulators):
            text = f"{name} {self.rng.choice('+++-')}= {self.term(self.m, k, self.n)};"
            self.line(
                f"if {self.condition(k)} {{ {text} }}" if place and self.chance(0.4) else text
            )
        self.line("}")


class SplitBlackwell(SplitPipeline, Blackwell):
    pass


def split_products(rng: random.Random) -> Program:
    target = rng.choice(["sm_90a", "sm_100a"] * 4 + ["sm_120a"])
    kernel = (SplitBlackwell if target == "sm_100a" else SplitPipeline)(rng, target)
    kernel.grid()
    return on_few_sms(kernel.program(target, rng.choice([*LAYOUTS, *["aligned"] * 3])), rng)


class FlatPipeline(Pipeline):
    """Its rows are a loop over a range from memory, whose steps are independent."""

    quantizes = False

    def line(self, text: str) -> None:
        if not text.startswith("grid "):
            super().line(text)
            return
        # The ranges stay apart, and may be empty, reversed or outside M.
        self.extent("E", 1, 5)
        stride = self.m.length * self.rng.randint(1, 2)
        begin = f"e * {stride} + {self.number('e')} * min(e, {self.rng.choice([0, 1, 8])})"
        size = f"{self.number('e + 1')} * {self.m.length // 8} + 1 - min(e, 1)"
        end = f"e * {stride} + min({size}, {stride})"
        self.extents["M"] = max(self.extents["M"], self.rng.randint(1, 3 * stride))
        rows = f"m in M by {self.m.length}"
        super().line(text.replace(rows, "e in E"))
        super().line(f"for m in {begin}..{end} by {self.m.length} with (parts: auto) {{")


class FlatBlackwell(FlatPipeline, Blackwell):
    pass


def flat_lists(rng: random.Random) -> Program:
    target = rng.choice(["sm_90a", "sm_100a"] * 4 + ["sm_120a"])
    kernel = (FlatBlackwell if target == "sm_100a" else FlatPipeline)(rng, target)
    kernel.has_clusters = False
    kernel.grid()
    kernel.line("}")
    return kernel.program(target, rng.choice([*LAYOUTS, *["aligned"] * 3]))


# Each has its variables, as name: (format, first value), a step and a merge; None if it only adds.
# `x` is an f32 tile with the variables' axes and `k`, and `$` makes the names the fold's own.
Fold = tuple[dict[str, tuple[str, str]], list[str], list[str] | None]
FOLDS: list[Fold] = [
    ({"s$": ("f32", "0")}, ["s$ += sum(x, over: k);"], None),
    ({"s$": ("f64", "3")}, ["s$ -= sum(x as f64, over: k);"], None),
    ({"s$": ("i64", "-7")}, ["s$ = sum((x > 0) as i64, over: k) + s$;"], None),
    ({"s$": ("u32", "1")}, ["s$ += sum(index(k) as u32, over: k);"], None),
    ({"m$": ("f16", "-9")}, ["m$ = max(m$, max(x as f16, over: k));"], ["m$ = max(m$, o.m$);"]),
    ({"a$": ("bool", "false")}, ["a$ = a$ || any(x > 1, over: k);"], ["a$ = a$ || o.a$;"]),
    (  # the last match, so the merge does not commute
        {"l$": ("i32", "-1")},
        ["l$ = max(l$, max(select(x > 0.5, index(k), -1), over: k));"],
        ["l$ = select(o.l$ < 0, l$, o.l$);"],
    ),
    (
        {"top$": ("f32", "-1e30"), "all$": ("f32", "0")},
        [
            "let next$ = max(top$, max(x, over: k));",
            "all$ = all$ * exp(top$ - next$) + sum(exp(x - next$), over: k);",
            "top$ = next$;",
        ],
        [
            "var next$ = top$;",
            "if M > 0 { next$ = max(top$, o.top$); }",
            "all$ = all$ * exp(top$ - next$) + o.all$ * exp(o.top$ - next$);",
            "top$ = next$;",
        ],
    ),
]


class Folds(Writer):
    def headers(self) -> list[Axis]:
        """Opens the grid, and returns the windows that have an axis."""
        axes = [Axis(x, x.upper(), self.rng.choice([1, 3, 8, 16])) for x in "mn"]
        axes = axes[: self.rng.randint(1, 2)]
        headers = [
            f"{x.name} in {self.extent(x.dimension, x.length, 2)} by {x.length}" for x in axes
        ]
        most = self.rng.choice([3, 3, 9, 70])
        headers.insert(self.rng.randint(0, len(axes)), f"b in {self.extent('B', 1, most)}")
        clauses = [f"warps: {self.rng.choice([1, 2, 4, 8, 12])}"]
        clauses += ["order: 2"] * self.chance(0.2) + ["persistent: true"] * self.chance(0.3)
        self.line(f"grid {', '.join(headers)} with ({', '.join(clauses)}) {{")
        return axes

    def open_loop(self, has_merge: bool) -> None:
        length = self.rng.choice([8, 16, 24, 64])
        is_auto = self.chance(0.4)
        self.extent("K", 128 if is_auto else length, 12)
        in_memory = ["0..min(ends[b], K)", "ends[b] / 4..K", "ends[b + 1]..ends[b] * 9"]
        in_memory += ["0..ends[m.start] * 7", "m.end..ends[0] * 8 + b", "0..ends[ends[b] % B] * 5"]
        over = self.rng.choice(["K", "K", "K", "2..K", "0..b % 4 * 99", *in_memory])
        is_stated = self.chance(0.5) or not (is_auto or has_merge)
        clause = f" with (parts: {self.rng.choice(PARTS)})" * is_stated
        self.line(f"for k in {over} by {'auto' if is_auto else length}{clause} {{")

    def grid(self) -> None:
        axes = self.headers()
        shape, at = ["B", *(x.dimension for x in axes)], ["b", *(x.name for x in axes)]
        self.parameters += [f"data: Tensor<f32, {listed([*shape, 'K'])}>", "ends: Tensor<i32, [B]>"]
        folds = self.rng.sample(FOLDS[: self.rng.choice([4, len(FOLDS)])], self.rng.randint(1, 3))
        has_merge = any(merge for _, _, merge in folds)
        steps, merges, stores = [], [], []
        for number, (variables, step, merge) in enumerate(folds):
            for stem, (element, first) in variables.items():
                name = stem.replace("$", str(number))
                output = f"{name}_out{listed(at)}"
                self.parameters.append(f"{name}_out: mut Tensor<{element}, {listed(shape)}>")
                start = first if merge else "0" if has_merge else self.rng.choice([first, output])
                self.line(f"var {name}: Tensor<{element}, {listed(at[1:])}> = {start};")
                stores.append(f"{output} = {name};")
            steps += [text.replace("$", str(number)) for text in step]
            merges += [text.replace("$", str(number)) for text in merge or ["s$ += o.s$;"]]
        self.open_loop(has_merge)
        lines = [f"let x = data{listed([*at, 'k'])};", *steps]
        for text in [*lines, *["} merge o {", *merges] * has_merge, "}", *stores, "}"]:
            self.line(text)


def folds(rng: random.Random) -> Program:
    kernel = Folds(rng, 4096)
    kernel.grid()
    return on_few_sms(kernel.program(rng.choice(TARGETS), rng.choice(LAYOUTS)), rng)
