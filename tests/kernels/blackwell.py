"""Pipelines for tcgen05, and for the block-scaled products of both Blackwell targets."""

import random

from catalog import LAYOUTS, NARROW_FLOATS
from expressions import Axis, listed
from pipelines import Pipeline
from program import Program


class Blackwell(Pipeline):
    wide_lengths = [64, 128, 128, 128, 128, 128, 256]

    def __init__(self, rng: random.Random, target: str) -> None:
        super().__init__(rng, target)
        self.states_tma = self.chance(0.1)
        self.narrow_share = 1.0 if target == "sm_120a" else 0.5

    def narrow(self, rows: Axis, k: Axis, element: str, block: str, tensor_scale: bool) -> str:
        """An operand over [rows, k]. `block` is a scale format and the length along k, or empty."""
        flipped = self.chance(0.1) and self.leaf_clause != "mma(ldmatrix)"
        dimensions, indices = self.subscripts([k, rows] if flipped else [rows, k])
        facets = ""
        if block and set(dimensions[-2:]) == {rows.dimension, k.dimension}:
            scale, length = block.split()
            height = self.rng.choice(["1"] * 6 + ["16", "128"])
            sides = listed([length, height] if flipped else [height, length])
            swizzled = scale != "f32" and height == "1" and not flipped and self.chance(0.6)
            layout = "swizzled" if swizzled else self.rng.choice(["plain"] * 3 + ["transposed"])
            facets = f", Scale<{scale}, block: {sides}, layout: {layout}>"
        elif block:
            return self.narrow(rows, k, element, block, tensor_scale)
        declared = f"Tensor<{element}, {listed(dimensions)}{facets}{', Scale<f32>' * tensor_scale}>"
        clauses = self.clauses()
        name = self.declare(declared + f" with ({clauses})" * bool(clauses))
        return name + listed(indices) + ".T" * flipped

    def term(self, m: Axis, k: Axis, n: Axis) -> str:
        if not self.chance(self.narrow_share):
            return super().term(m, k, n)
        pick = self.rng.choice
        if self.chance(0.5):
            elements = ["f4e2m1"] * 2
            block = pick(["f8e4m3 16", "f8e4m3 16", "f8e4m3 32", "f8e8m0 32", "f8e8m0 64"])
        else:
            elements = [pick(NARROW_FLOATS), pick(NARROW_FLOATS)]
            block = pick(["f8e8m0 32"] * 4 + ["f8e8m0 128", "f32 64", ""])
        if k.is_window and k.dimension not in self.facts and self.chance(0.8):
            self.facts[k.dimension] = multiple = pick([4, 32, 32, 128, 128])
            self.extents[k.dimension] = -(-self.extents[k.dimension] // multiple) * multiple
        tensor_scale = self.chance(0.3)
        a, b = (
            self.narrow(rows, k, element, block, tensor_scale)
            for rows, element in zip((m, n), elements, strict=True)
        )
        return f"{a} @ {b}.T"


def blackwell(rng: random.Random) -> Program:
    target = rng.choice(["sm_100a"] * 7 + ["sm_120a"])
    kernel = Blackwell(rng, target)
    kernel.grid()
    return kernel.program(target, rng.choice([*LAYOUTS, "aligned", "aligned", "aligned"]))
