"""Random kernels that rearrange, scan and mask a tile, which may be a product's result."""

import random

from catalog import LAYOUTS, TARGETS
from expressions import Axis
from program import Program
from writer import Writer

ROWS = [1, 2, 4, 8, 16, 16, 24, 32, 64, 64, 128]
COLUMNS = [4, 8, 16, 32, 32, 64, 64, 128, 256]
VALUES_PER_THREAD = 64


class Shapes(Writer):
    """Each step takes the name of a tile over [m, n] and gives another."""

    def __init__(self, rng: random.Random) -> None:
        self.warps = rng.choice([1, 2, 4, 4, 4, 8])
        super().__init__(rng, VALUES_PER_THREAD * 32 * self.warps)
        self.element = rng.choice(["f32", "f32", "f32", "i32", "i32", "f16", "bf16", "i8", "i64"])
        columns = rng.choice(COLUMNS)
        rows = rng.choice([rows for rows in ROWS if rows * columns <= self.most_positions])
        self.m = Axis("m", self.extent("M", rows, 5), rows)
        self.group = rng.choice([size for size in (2, 4, 8, 16, 32) if size < columns])
        if self.chance(0.3):
            self.constants.append(f"const D = {columns};")
            self.n = Axis("D", "D", columns, is_window=False)
        else:
            self.extent("N", columns // self.group, 2)
            self.n = Axis("n", f"{self.group} * N", columns)

    def bind(self, value: str) -> str:
        name = self.fresh("v")
        self.line(f"let {name} = {value};")
        return name

    def source_tile(self) -> str:
        if self.element not in ("f32", "i32") or self.chance(0.5):
            return self.bind(self.load(self.element, [self.m, self.n]))
        name = self.fresh("k")
        k = Axis(name, name.upper(), self.rng.choice([16, 32, 64]))
        self.extent(k.dimension, k.length, 3)
        operand, total = "i8" if self.element == "i32" else "f16", self.fresh("acc")
        self.line(f"var {total}: Tensor<{self.element}, [m, {self.n.name}]> = 0;")
        self.line(f"for {name} in {k.dimension} by {k.length} {{")
        a, b = self.load(operand, [self.m, k]), self.load(operand, [k, self.n])
        self.line(f"{total} += {a} @ {b};")
        self.line("}")
        return total

    def pairs(self, tile: str) -> str:
        a, b, axis = self.fresh("a"), self.fresh("b"), self.n.name
        cut, mend = "split", "join"
        if not self.n.is_window:
            cut, mend = self.rng.choice([cut, "halves"]), self.rng.choice([mend, "concat"])
        self.line(f"let ({a}, {b}) = {cut}({tile}, over: {axis});")
        first, second = self.rng.choice(
            [(b, a), (f"{a} + {b}", f"{a} - {b}"), (a, f"max({a}, {b})")]
        )
        return f"{mend}({first}, {second}, into: {axis})"

    def groups(self, tile: str) -> str:
        axis, size = self.n.name, self.group
        self.constants += [] if f"const G = {size};" in self.constants else [f"const G = {size};"]
        parts = f"[{f'n / {size}' if self.n.is_window else self.n.length // size}, G]"
        cut = self.bind(f"reshape({tile}, from: {axis}, to: {parts})")
        forms = ["{0} - max({0}, over: G)", "{0} + sum({0}, over: G)", "cumsum({0}, over: G)"]
        value = self.rng.choice(forms).format(cut)
        return f"reshape({value}, from: {parts}, to: {axis})"

    def scan(self, tile: str) -> str:
        return f"cumsum({tile}, over: {self.rng.choice(['m', self.n.name])})"

    def place(self, tile: str) -> str:
        """Only an exact tile has one right answer."""
        exact = self.load(self.rng.choice(["i8", "f16", "f32", "i32"]), [self.m, self.n])
        exact = tile if self.element[0] == "i" else exact
        over = self.rng.choice(["m", self.n.name] if self.n.is_window else ["m"])
        found = f"{self.rng.choice(['argmax', 'argmin'])}({exact}, over: {over})"
        return f"{tile} + {found} as {self.element}"

    def band(self, tile: str) -> str:
        """A sliding window of keys, whose offset and width arrive at run time."""
        name = self.fresh("j")
        j = Axis(name, name.upper(), self.rng.choice([8, 16, 32, 64]))
        self.extent(j.dimension, j.length, 6)
        offset = self.bind(f"{self.declare('i32')} - {self.rng.choice([0, 0, 16, 40])}")
        width = self.rng.choice([f"{self.declare('i32')} * 3", "1", "48"])
        row, column = f"index(m) + {offset}", f"index({name})"
        bounds = [f"{row} {self.rng.choice(['>=', '>'])} {column}"]
        bounds += [self.rng.choice([f"{row} - {width} < {column}", f"{row} - {column} <= {width}"])]
        mask = " && ".join(self.rng.sample(bounds, self.rng.choice([1, 2, 2])))
        first = self.rng.choice(["0", f"max(m.start + {offset} - {width}, 0)"])
        last = self.rng.choice([j.dimension, f"min(m.end + {offset}, {j.dimension})"])
        total = self.fresh("acc")
        self.line(f"var {total}: Tensor<f32, [m, {self.n.name}]> = 0;")
        self.line(f"for {name} in {first}..{last} by {j.length} {{")
        weights = self.bind(f"select({mask}, {self.load('f16', [self.m, j])}, 0)")
        self.line(f"{total} += {weights} @ {self.load('f16', [j, self.n])};")
        self.line("}")
        return f"{tile} + {total} as {self.element}"

    def store(self, tile: str) -> None:
        axes = self.shuffled([self.m, self.n])
        dimensions, indices = [x.dimension for x in axes], [x.index for x in axes]
        if self.n.is_window and self.chance(0.3):
            a, b = self.fresh("a"), self.fresh("b")
            self.line(f"let ({a}, {b}) = split({tile}, over: n);")
            tile, place = f"{a} - {b}", axes.index(self.n)
            dimensions[place], indices[place] = (
                f"{self.group // 2} * N".removeprefix("1 * "),
                "n / 2",
            )
        name = self.declare(f"mut Tensor<{self.element}, [{', '.join(dimensions)}]>")
        self.line(f"{name}[{', '.join(indices)}] = {tile};")

    def grid(self) -> None:
        windows = self.shuffled([axis for axis in (self.m, self.n) if axis.is_window])
        clauses = [f"warps: {self.warps}"]
        clauses += [f"order: {self.rng.choice([2, 3, 8])}"] * (
            len(windows) > 1 and self.chance(0.4)
        )
        clauses += ["persistent: true"] * self.chance(0.4)
        headers = [f"{x.name} in {x.dimension} by {x.length}" for x in windows]
        self.line(f"grid {', '.join(headers)} with ({', '.join(clauses)}) {{")
        tile = self.source_tile()
        steps = [self.pairs, self.groups, self.scan, self.place]
        for _ in range(self.rng.randint(1, 3)):
            tile = self.bind(self.rng.choice(steps + [self.band] * (self.element == "f32"))(tile))
        self.store(tile)
        self.line("}")


def shapes(rng: random.Random) -> Program:
    kernel = Shapes(rng)
    kernel.grid()
    return kernel.program(rng.choice([*TARGETS, "sm_90a", "sm_90a"]), rng.choice(LAYOUTS))
