"""Random loops for sm_90a whose wgmmas stay in flight: a step late, in groups or in parts."""

import random

from catalog import FP8
from expressions import Axis
from pipelines import HALVES, Pipeline
from program import Program


class Flights(Pipeline):
    """Its tiles leave registers to spare, and nothing keeps TMA away."""

    def __init__(self, rng: random.Random) -> None:
        super().__init__(rng, "sm_90a")
        self.warps = rng.choice([4, 8, 8, 12])
        self.most_positions = 128 * 32 * self.warps
        self.is_tidy, self.states_tma, self.leaf_clause = True, False, ""
        self.m = Axis("m", "M", 16 * self.warps * rng.choice([1, 1, 1, 2]))
        self.n = Axis("n", "N", rng.choice([16, 32, 64, 64]))

    def size(self, axis: Axis, steps: int) -> None:
        super().size(axis, steps)
        if self.chance(0.7):
            self.extents[axis.dimension] = -(-self.extents[axis.dimension] // 16) * 16

    def sums(self) -> int:
        if self.chance(0.3):
            return self.chain()
        k, opened = self.open_loop(self.rng.choice([16, 32, 48, 64, 64, 128, 256]), 6)
        make = self.rng.choice([self.from_registers, self.from_registers, self.in_parts])
        for name, term in zip(self.accumulators, make(k), strict=False):
            self.line(f"{name} += {term};")
        if self.chance(0.15):
            self.aside(k)
        return opened

    def from_registers(self, k: Axis) -> list[str]:
        """The products may share their A, and the second may read it from shared memory."""
        half, a = self.rng.choice(HALVES), self.fresh("a")
        made = [f"{self.load(half, [self.m, k])} * 2", f"{self.decoded([self.m, k])} as {half}"]
        self.line(f"let {a} = {self.rng.choice(made)};")
        lefts = [a, self.rng.choice([a, self.load(half, [self.m, k])])]
        return [f"{left} @ {self.load(half, [k, self.n])}" for left in self.shuffled(lefts)]

    def in_parts(self, k: Axis) -> list[str]:
        facets = f", Scale<f32, block: {self.rng.choice([32, 64, 128])}>" * (not self.scope.points)
        a, b = (self.native(rows, k, self.rng.choice(FP8), facets) for rows in (self.m, self.n))
        return [f"{a} @ {b}.T"]

    def chain(self) -> int:
        """One or two products, some arithmetic, and then one for each accumulator."""
        pick, half = self.rng.choice, self.rng.choice(HALVES)
        name, queries, length = self.fresh("D"), self.fresh("q"), pick([16, 32, 64])
        self.constants.append(f"const {name} = {length};")
        d = self.n if self.chance(0.2) else Axis(name, name, length, is_window=False)
        self.line(f"let {queries} = {self.load(half, [self.m, d])};")
        j, opened = self.open_loop(pick([16, 32, 64]), 6)
        keys, weights, old = self.fresh("keys"), self.fresh("p"), self.fresh("old")
        self.line(f"let {keys} = {self.load(half, [j, d])};")
        self.line(f"let {old} = {self.accumulators[0]};")
        scores = f"({queries} @ {keys}.T)"
        if self.chance(0.4):
            scores = f"({scores} {pick('+*')} ({queries} @ {self.load(half, [d, j])}))"
        if self.chance(0.5):
            near = f"index(m) + 9 >= index({j.name})"
            near += f" && index({j.name}) > index(m) - 70" * self.chance(0.5)
            scores = f"select({near}, {scores}, 0)"
        self.line(f"let {weights} = {scores} * 0.0625;")
        top = f"max({weights}, over: {j.name})"
        if self.chance(0.5):
            self.line(f"let {weights} = {weights} - {top};")
        for place, total in enumerate(self.accumulators):
            values = keys if d == self.n else self.load(half, [j, self.n])
            so_far = pick([total, total if place else old])
            so_far = pick([so_far, f"{so_far} * 0.5", f"{so_far} * select({top} > 0, 0.5, 1.0)"])
            self.line(f"{total} = {so_far} + ({weights} as {half}) @ {values};")
        if self.chance(0.3):
            seen = pick([top, top, f"max({old}, over: n)", f"max({self.accumulators[0]}, over: n)"])
            self.line(f"beside_m += {seen};")
        return opened


def flights(rng: random.Random) -> Program:
    kernel = Flights(rng)
    kernel.grid()
    return kernel.program("sm_90a", "aligned")
