"""The formats that are only read, such as integers of odd widths, beside each kind of scale."""

import itertools
import random
from typing import NamedTuple

import pytest
from catalog import LAYOUTS, TARGETS, is_integer
from program import Program
from sampling import covering

ELEMENTS = ["u1", "i3", "u3", "i5", "u5", "i6", "u6", "f8e4m3fnuz", "f8e5m2fnuz"]
# A scale that the activations' format does not hold goes on partial sums.
SCALES = ["f16, block: 32", "bf16, block: 16", "f32, block: 64", "f16, block: [1, K]", "f32"]
ZEROS = ["", ", zero: 1", ", zero: u8"]
ACTIVATIONS = ["Tensor<f16, [M, K]>", "Tensor<bf16, [M, K]>", "RowInt8<M, K> with (mix: true)"]
USES = [
    "x[m, k] @ w[n, k].T",
    "(w[n, k] @ x[m, k].T).T",
    "(x[m, k] as bf16) @ (w[n, k] as bf16).T",
    "sum(w[n, k] as f32, over: k)",
]
# Whole words are staged only where the rows are known to end with one.
DEPTHS = ["-D K=192", "-D K=160", "--extent K=150"]


class Case(NamedTuple):
    element: str
    scale: str
    zero: str
    x: str
    use: str
    depth: str

    def program(self):
        rng = random.Random(str(self))
        source = f"""
            import std.formats;
            kernel k<M, N, K>(
                x: {self.x},
                w: Tensor<{self.element}, [N, K], Scale<{self.scale}{self.zero}>>,
                y: mut Tensor<f32, [M, N]>,
            ) {{
                grid m in M by {rng.choice([16, 64])}, n in N by {rng.choice([64, 128])} {{
                    var acc: Tensor<f32, [m, n]> = 0;
                    for k in K by 64 {{ acc += {self.use}; }}
                    y[m, n] = acc;
                }}
            }}"""
        flags = f"--extent M=5 --extent N=70 {self.depth} --layout {rng.choice(LAYOUTS)}"
        return Program(source, [*flags.split(), "--target", rng.choice(TARGETS)])


ALL = itertools.starmap(Case, itertools.product(ELEMENTS, SCALES, ZEROS, ACTIVATIONS, USES, DEPTHS))
CASES = covering(
    [case for case in ALL if is_integer(case.element) or not case.zero],
    lambda c: (c.element, c.scale, c.x) if (c.use, c.depth) == (USES[0], DEPTHS[0]) else None,
    lambda c: (c.element, c.zero, c.use),
    lambda c: (c.scale, c.zero, c.use, c.depth),
)


@pytest.mark.parametrize("case", CASES, ids=lambda case: " ".join(case))
def test_it_matches_the_reference(case, tmp_path):
    program = case.program()
    fault = program.fault(tmp_path, assemble=False)
    assert not fault, program.text() + fault
