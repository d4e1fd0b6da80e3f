"""Random kernels with tiles large enough for wgmma and TMA: products in loops, then an epilogue."""

import random
from dataclasses import replace

from catalog import DATA, FP8, LAYOUTS
from expressions import Axes, Axis, Value, listed, positions
from program import Program
from writer import Writer

WIDE = [64, 64, 64, 128, 128, 128, 192, 256]
NARROW = [8, 16, 24, 32, 40, 48, 64, 64, 64, 96, 128, 128, 192, 256]
DEPTHS = [8, 16, 16, 32, 32, 32, 48, 64, 64, 64, 64, 64, 96, 128, 128, 256]
ACCUMULATORS_PER_THREAD = 128
HALVES = ["f16", "bf16"]
WIDE_LEAVES = {"sm_90a": "wgmma", "sm_100a": "tcgen05"}


class Pipeline(Writer):
    wide_lengths = WIDE
    quantizes = True

    def __init__(self, rng: random.Random, target: str) -> None:
        self.warps = rng.choice([4, 4, 4, 8, 8, 12, 16])
        super().__init__(rng, ACCUMULATORS_PER_THREAD * 32 * min(self.warps, 8))
        # sm_120a has TMA but no wide leaf, so there only a clause reaches anything of interest.
        wide_leaf = WIDE_LEAVES.get(target)
        self.has_clusters = target != "sm_120a"
        self.states_tma = not wide_leaf or self.chance(0.2)
        stated = ([wide_leaf] * 3 if wide_leaf else []) + ["mma", "mma(manual)", "mma(ldmatrix)"]
        self.leaf_clause = rng.choice(stated) if self.chance(0.35) else ""
        self.is_tidy = self.chance(0.7)  # no gathers or shifts, which keep TMA away
        while True:
            lengths = rng.sample([rng.choice(self.wide_lengths), rng.choice(NARROW)], 2)
            self.m, self.n = (
                Axis(x, x.upper(), length) for x, length in zip("mn", lengths, strict=True)
            )
            if positions([self.m, self.n]) <= self.most_positions:
                break

    def size(self, axis: Axis, steps: int) -> None:
        self.extent(axis.dimension, axis.length, steps)
        if self.chance(0.5):
            self.extents[axis.dimension] = -(-self.extents[axis.dimension] // 16) * 16
        if self.chance(0.02):
            self.extents[axis.dimension] = 0

    def subscripts(self, axes: Axes) -> tuple[list[str], list[str]]:
        dimensions, indices = [axis.dimension for axis in axes], [axis.index for axis in axes]
        if not self.is_tidy or not axes:
            dimensions, indices = super().subscripts(axes)
        elif self.scope.points and self.chance(0.7):
            place = self.rng.choice([0, 0, 0, 1]) if len(axes) > 1 else 0
            dimensions.insert(place, "B")
            indices.insert(place, self.rng.choice(["b", "b", "b / 2", "b - 1", self.number("b")]))
        return dimensions, indices

    def number(self, index: str) -> str:
        """A run-time integer in [0, 32), or 0."""
        return f"numbers[{index}]"

    def clauses(self, *more: str) -> str:
        words = [f"leaf: {self.leaf_clause}"] * bool(self.leaf_clause)
        words += ["delivery: tma"] * (self.states_tma and self.chance(0.7))
        return ", ".join([*words, *more])

    def decoded(self, axes: Axes) -> str:
        until = self.rng.choice(["", "", "read", "load"])
        clauses = self.clauses()
        if self.leaf_clause == "mma(ldmatrix)" or until == "load":
            clauses, until = clauses.replace("delivery: tma", "delivery: strided"), "load"
        clauses = ", ".join(filter(None, [clauses, f"until: {until}" * bool(until)]))
        return self.load(self.rng.choice(DATA), axes, scaled=True, clauses=clauses)

    def native(self, rows: Axis, k: Axis, element: str, facets: str) -> str:
        """An 8-bit operand over [rows, k]."""
        flipped = not facets and self.chance(0.2)
        dimensions, indices = self.subscripts([k, rows] if flipped else [rows, k])
        clauses = self.clauses()
        declared = f"Tensor<{element}, {listed(dimensions)}{facets}>"
        name = self.declare(declared + f" with ({clauses})" * bool(clauses))
        return name + listed(indices) + ".T" * flipped

    def term(self, m: Axis, k: Axis, n: Axis) -> str:
        """An f32 product over [m, n]."""
        pick = self.rng.choice
        family = pick(["plain"] * 4 + ["decoded"] * 3 + ["native"] * 3 + ["computed"])
        if family == "native":
            elements = pick([FP8, FP8, ["i8", "u8"]])
            block = f", Scale<{pick(['f32', 'f8e8m0'])}, block: {pick([32, 64, 128])}"
            block += pick([">", ">", ", layout: transposed>"])
            facets = pick(["", ", Scale<f32>", f", Scale<f32, block: {k.dimension}>", block, block])
            facets = facets if self.is_tidy and not self.scope.points and k.is_window else ""
            a, b = (self.native(rows, k, pick(elements), facets) for rows in (m, n))
            return f"({a} @ {b}.T) as f32" if elements != FP8 and not facets else f"{a} @ {b}.T"
        element = pick(HALVES + ["f32"] * (family == "plain" and bool(self.leaf_clause)))
        special, texts = self.rng.randrange(2), []
        for side, axes in enumerate([[m, k], [k, n]]):
            if side == special and family == "decoded":
                texts.append(self.decoded(axes))
            elif side == special and family == "computed":
                texts.append(f"({self.load(element, axes)} * 2)")
            else:
                texts.append(self.load(element, axes, clauses=self.clauses()))
        return " @ ".join(texts)

    def open_loop(self, length: int, steps: int) -> tuple[Axis, int]:
        """Returns the window, and how many braces it opened."""
        name = self.fresh("k")
        k = Axis(name, name.upper(), length)
        self.size(k, steps)
        over, opened = k.dimension, 1
        if self.chance(0.25):
            late = self.number(self.rng.choice(["1", "m.start / 64", "n.start / 64"]))
            ranges = [f"0..{over}", f"0..{late} * 8", f"{late} / 8 * 64..{over}", "0..m.end"]
            over = self.rng.choice([*ranges, f"n.start..{over}", f"3..{over} + 2"])
        elif self.chance(0.15):
            outer = self.fresh("s")
            self.line(f"for {outer} in {over} by {length * self.rng.randint(1, 3)} {{")
            over, opened = outer, 2
        clause = f" with (stages: {self.rng.randint(1, 5)})" if self.chance(0.6) else ""
        self.line(f"for {name} in {over} by {length}{clause} {{")
        return k, opened

    def condition(self, *windows: Axis) -> str:
        window = self.rng.choice([self.m, self.n, *windows])
        step = f"{window.name}.start / {window.length}"
        return self.rng.choice([f"{step} % 2 == 0", f"{step} > 0", f"{self.number(step)} < 20"])

    def ring(self) -> None:
        opened = 0
        if self.chance(0.15):
            self.line(
                f"for {self.fresh('r')} in 0..{self.rng.choice([2, self.number('0') + ' % 3'])} {{"
            )
            opened += 1
        if self.chance(0.15):
            self.line(f"if {self.condition()} {{")
            opened += 1
        body = self.rng.choice([self.sums, self.sums, self.sums, self.chain])
        for _ in range(opened + body()):
            self.line("}")

    def sums(self) -> int:
        k, opened = self.open_loop(self.rng.choice(DEPTHS), self.rng.choice([1, 3, 7]))
        for place in range(self.rng.choice([1, 1, 1, 2])):
            name = self.rng.choice(self.accumulators)
            forms = ["{0} += {1};"] * 8 + ["{0} = {0} * 0.5 + ({1});", "{0} = max({0}, {1});"]
            forms += ["{0} -= {1};", "{0} = {1};"]
            text = self.rng.choice(forms).format(name, self.term(self.m, k, self.n))
            self.line(
                f"if {self.condition(k)} {{ {text} }}" if place and self.chance(0.4) else text
            )
        if self.chance(0.3):
            self.aside(k)
        return opened

    def aside(self, k: Axis) -> None:
        """Other work in the loop, some of it on a tile that a product reads too."""
        pick, name = self.rng.choice, self.accumulators[0]
        side, other = self.shuffled([self.m, self.n])
        if positions([side, k]) > self.most_positions // 4:
            return
        half, tile = pick(HALVES), self.fresh("v")
        self.line(f"let {tile} = {self.load(half, [side, k])};")
        if self.chance(0.7):
            pair = [tile, self.load(half, [other, k])][:: 1 if side == self.m else -1]
            self.line(f"{name} += {pair[0]} @ {pair[1]}.T;")
        before = self.scope
        self.scope = replace(before, axes=[side, k], values=[Value(tile, half, [side, k])])
        value = self.expression("f32", [side, k], self.rng.randint(0, 2))
        self.scope = before
        if self.chance(0.6):
            reduced = f"{pick(['sum', 'max'])}({value}, over: {k.name})"
            self.line(f"{pick([name, f'beside_{side.name}'])} += {reduced};")
            return
        every = [*self.scope.points, side, k]
        copy = self.declare(f"mut Tensor<f32, {listed([x.dimension for x in every])}>")
        self.line(f"atomic {copy}{listed([x.index for x in every])} += {value};")

    def beside_m(self, lengths: list[int]) -> int:
        """A length for a further tile in registers."""
        room = self.most_positions // 2 // positions([self.m])
        return self.rng.choice([length for length in lengths if length <= room])

    def chain(self) -> int:
        """As in attention, a product over [m, j] is the left operand of the next."""
        half, length = self.rng.choice(HALVES), self.beside_m([16, 32, 64, 96, 128])
        name = self.fresh("D")
        self.constants.append(f"const {name} = {length};")
        d, queries = Axis(name, name, length, is_window=False), self.fresh("q")
        self.line(f"let {queries} = {self.load(half, [self.m, d])};")
        j, opened = self.open_loop(self.beside_m([16, 32, 64, 64, 128]), 4)
        scores = f"({queries} @ {self.load(half, [d, j], clauses=self.clauses())})"
        if self.chance(0.5):
            shift = self.number("2")
            near = f"index(m) + {shift} >= index({j.name})"
            near += f" && index({j.name}) > index(m) - {shift} * 3" * self.chance(0.5)
            scores = f"select({near}, {scores}, 0)"
        weights = self.fresh("p")
        self.line(f"let {weights} = {scores} * 0.125;")
        if self.chance(0.5):
            self.line(f"let {weights} = {weights} - max({weights}, over: {j.name});")
        axes = [j, self.n]
        values = self.load(half, axes, clauses=self.clauses())
        self.line(f"{self.rng.choice(self.accumulators)} += ({weights} as {half}) @ {values};")
        return opened

    def epilogue(self, value: str) -> None:
        pick = self.rng.choice
        axes = [self.n, self.m] if self.chance(0.2) else [self.m, self.n]
        if self.chance(0.3):
            value = f"({value} + {self.load('f32', pick([axes, axes[:1], axes[1:]]))})"
        if any(line.lstrip().startswith("beside_") for line in self.lines):
            value = f"({value} + beside_m + beside_n)"
        if self.chance(0.15):
            self.scope = replace(self.scope, axes=axes, values=[Value(value, "f32", axes)])
            value = f"({value} + {self.expression('f32', self.subset(axes), 2)})"
        if self.chance(0.1):
            value = f"({value} - max({value}, over: {pick('mn')}))"
        every = [*self.scope.points, *axes]
        shape, at = listed([x.dimension for x in every]), listed([x.index for x in every])
        blocks = [block for block in (8, 16, 32, 128) if axes[-1].length % block == 0]
        form = pick(["plain"] * 6 + ["quantize"] * 2 * self.quantizes + ["atomic", "add"])
        if form == "quantize":
            facet = f"Scale<{pick(['f32', 'f8e8m0', 'f8e4m3'])}, block: {pick(blocks)}>"
            name = self.declare(f"mut Tensor<{pick([*FP8, 'f4e2m1', 'i8'])}, {shape}, {facet}>")
            self.line(f"{name}{at} = quantize({value});")
            return
        element = pick([*HALVES, *HALVES, "f32", "f32", "f8e4m3", "i8", "f64"])
        element = element if form == "plain" else "f32"
        name = self.declare(f"mut Tensor<{element}, {shape}>")
        sign = "=" if form == "plain" else "+="
        self.line(f"{'atomic ' * (form == 'atomic')}{name}{at} {sign} {value} as {element};")

    def grid(self) -> None:
        self.parameters.append("numbers: Tensor<i32, [8]>")
        self.size(self.m, 3)
        self.size(self.n, 2)
        headers = [
            f"{x.name} in {x.dimension} by {x.length}" for x in self.shuffled([self.m, self.n])
        ]
        if self.chance(0.25):
            self.scope = replace(self.scope, points=[Axis("b", self.extent("B", 1, 2), 1)])
            headers.insert(self.rng.choice([0, 0, 1]), "b in B")
        clauses = [f"warps: {self.warps}"]
        clauses += [f"cluster: {self.rng.choice([2, 2, 4])}"] * (
            self.has_clusters and self.chance(0.2)
        )
        clauses += ["order: 2"] * self.chance(0.15)
        clauses += [f"persistent: {self.rng.choice(['true', 'false'])}"] * self.chance(0.3)
        self.line(f"grid {', '.join(headers)} with ({', '.join(clauses)}) {{")
        has_room = 2 * positions([self.m, self.n]) <= self.most_positions
        self.accumulators = [self.fresh("acc") for _ in range(1 + (has_room and self.chance(0.25)))]
        for name in self.accumulators:
            start = self.rng.choice(["0"] * 6 + ["1", self.load("f32", [self.n])])
            clause = self.rng.choice(["promote: false", "store: manual", "store: stmatrix"])
            clause = f" with ({clause})" * self.chance(0.15)
            self.line(f"var {name}: Tensor<f32, [m, n]>{clause} = {start};")
        for side in "mn":
            self.line(f"var beside_{side}: Tensor<f32, [{side}]> = 0;")
        for _ in range(self.rng.choice([1, 1, 1, 2])):
            self.ring()
            if self.chance(0.1):
                self.epilogue(self.accumulators[0])
        for name in self.accumulators:
            self.epilogue(name)
        self.line("}")


def pipeline(rng: random.Random) -> Program:
    target = rng.choice(["sm_90a"] * 10 + ["sm_120a"])
    kernel = Pipeline(rng, target)
    kernel.grid()
    return kernel.program(target, rng.choice([*LAYOUTS, "aligned", "aligned", "aligned"]))
