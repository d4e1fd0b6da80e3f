"""Random files that use aliases, functions, the shorthand and several grids to build a pipeline.

Each step writes a tensor over [M, N] that later steps may read.
"""

import random

from catalog import DATA, LAYOUTS, NARROW_FLOATS, TARGETS
from program import Program
from writer import Writer

ACTIVATIONS = ["relu", "silu", "sigmoid", "gelu_tanh", "softplus", "tanh", "abs"]
WEIGHTS = ["NVFP4", "MXFP4", "MXFP6", "MXFP8", "TensorFP8", "RowFP8", "GroupFP8", "BlockFP8"]
WEIGHTS += ["RowInt8", "Int4", "SymInt4"]
PAIRABLE = WEIGHTS[:7] + ["RowInt8"]
FUNCTIONS = """\
fn dot<X, W>(x: X, w: W, m: Window, n: Window, depth: i32) -> Tensor<f32, [m, n]> {
    var sum: Tensor<f32, [m, n]> = 0;
    for k in dim(w, -1) by depth {
        sum += x[m, k] @ w[n, k].T;
    }
    return sum;
}

fn range_of<E, R, C>(x: Tensor<E, [R, C]>) {
    return (min(x, over: C), max(x, over: C));
}

fn affine<E>(x: E, slope: E) -> E {
    return x * slope + 1;
}
"""


class Module(Writer):
    def __init__(self, rng: random.Random, target: str) -> None:
        super().__init__(rng, 0)
        self.may_call = target != "sm_90a"  # ptxas remarks on a call beside a wgmma
        self.constants += ["import std.formats;", FUNCTIONS]
        for name in "MNK":
            self.extent(name, rng.choice([8, 32, 64, 128]), 2)
        if self.chance(0.4):
            self.facts["K"] = multiple = rng.choice([2, 32, 128])
            self.extents["K"] = -(-self.extents["K"] // multiple) * multiple
        self.results: list[str] = []

    def operands(self) -> tuple[str, str]:
        """Tensors over [M, K] and [N, K] that agree."""
        pick = self.rng.choice
        half = pick(["f16", "bf16"])
        x, w = f"Tensor<{half}, [M, K]>", f"Tensor<{half}, [N, K]>"
        form = pick(["plain", "library", "library", "alias", "pair", "pair"])
        if form == "library":
            w = f"{pick(WEIGHTS)}<N, K>"
        elif form == "pair":
            name = pick(PAIRABLE)
            x, w = f"{name}<M, K>", f"{name}<N, K>"
        elif form == "alias":
            name, element = self.fresh("Alias"), pick(DATA)
            facets = self.scales(element, ["R", "C"])
            self.constants.append(f"type {name}<E, R, C> = Tensor<E, [R, C]{facets}>;")
            w = f"{name}<{element}, N, K>"
        return self.declare(x), self.declare(w)

    def decorated(self, value: str, at: str = "") -> str:
        """An f32 value, through a few elementwise steps. `at` indexes [M, N], or is empty."""
        for _ in range(self.rng.randint(0, 2)):
            step = self.rng.choice(["activation", "bias", "scalar", "earlier", "clamp"])
            if step == "activation":
                value = f"{self.rng.choice(ACTIVATIONS)}({value})"
            elif step == "bias":
                value = f"({value} + {self.declare('Tensor<f32, [N]>')}{'[n]' * bool(at)})"
            elif step == "scalar":
                value = f"affine({value}, {self.declare('f32')})"
            elif step == "clamp":
                value = f"clamp({value}, -2.0, 3.0)"
            elif self.results:
                value = f"({value} + {self.rng.choice(self.results)}{at} as f32)"
        return value

    def assign(self, value: str, at: str = "", columns: int = 128) -> None:
        pick = self.rng.choice
        if columns % 32 == 0 and self.chance(0.25):
            facet = pick(
                ["f8e8m0, block: 32", "f8e8m0, block: 32, layout: swizzled", "f32, block: 16"]
            )
            name = self.declare(f"mut Tensor<{pick(NARROW_FLOATS)}, [M, N], Scale<{facet}>>")
            self.line(f"{name}{at} = quantize({value});")
            return
        element = pick(["f32", "f32", "f16", "bf16"])
        name = self.declare(f"mut Tensor<{element}, [M, N]>")
        self.line(f"{name}{at} = {value} as {element};")
        self.results.append(name)

    def shorthand(self) -> None:
        terms = []
        for _ in range(self.rng.choice([0, 1, 1, 1, 2])):
            x, w = self.operands()
            terms.append(self.rng.choice([f"matmul({x}, {w}.T)", f"({x} @ {w}.T)"]))
        if not terms:
            flipped = self.chance(0.4)
            source = self.declare(f"Tensor<bf16, {'[N, M]' if flipped else '[M, N]'}>")
            terms.append(f"({source}{'.T' * flipped} as f32)")
        self.assign(self.decorated(f"({self.rng.choice([' + ', ' * ']).join(terms)})"))

    def open_grid(self, more: str = "") -> int:
        rows, columns = self.rng.choice([8, 16, 64, 128]), self.rng.choice([24, 32, 64, 128])
        clauses = ["order: 4"] * self.chance(0.2) + ["persistent: true"] * self.chance(0.2)
        stated = f" with ({', '.join(clauses)})" * bool(clauses)
        self.line(f"grid {more}m in M by {rows}, n in N by {columns}{stated} {{")
        return columns

    def call(self) -> None:
        x, w = self.operands()
        columns = self.open_grid()
        value = f"dot({x}, {w}, m, n, {self.rng.choice([32, 64, 128])})"
        if self.chance(0.3):
            self.line(f"let (low, high) = range_of({value});")
            value = f"({self.declare('Tensor<f32, [M, N]>')}[m, n] * (high - low))"
        if self.chance(0.1) and self.may_call:
            self.line('assert(index(m) < M, "a live row is inside");')
        self.assign(self.decorated(value, "[m, n]"), "[m, n]", columns)
        self.line("}")

    def split(self) -> None:
        x, w = self.operands()
        depth, total = self.rng.choice([32, 64]), self.declare("mut Tensor<f32, [M, N]>")
        self.open_grid(f"s in K by {depth * self.rng.randint(1, 3)}, ")
        self.line("var acc: Tensor<f32, [m, n]> = 0;")
        self.line(f"for k in s by {depth} {{ acc += {x}[m, k] @ {w}[n, k].T; }}")
        self.line(f"atomic {total}[m, n] += acc;")
        self.line("}")
        self.results.append(total)

    def groups(self) -> None:
        """Ranges of rows that are read from a tensor, and a gather."""
        x, w = self.operands()
        rows, starts = self.declare("Tensor<i32, [M]>"), self.declare("Tensor<i32, [3]>")
        total, length = self.declare("mut Tensor<f32, [M, N]>"), self.rng.choice([16, 64, 128])
        self.line(f"grid e in 0..2, n in N by {self.rng.choice([64, 128])} {{")
        self.line(f"for r in {starts}[e]..{starts}[e + 1] * 4 by {length} {{")
        self.line("var acc: Tensor<f32, [r, n]> = 0;")
        self.line(f"for k in K by 64 {{ acc += {x}[{rows}[r], k] @ {w}[n, k].T; }}")
        self.line(f"atomic {total}[r, n] += acc;")
        self.line("}")
        self.line("}")
        self.results.append(total)


def modules(rng: random.Random) -> Program:
    target = rng.choice(TARGETS)
    module = Module(rng, target)
    steps = [module.shorthand] * 4 + [module.call] * 2 + [module.split, module.groups]
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        rng.choice(steps)()
    return module.program(target, rng.choice([*LAYOUTS, "aligned"]))
