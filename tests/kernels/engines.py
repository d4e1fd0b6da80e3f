"""Random kernels that sort, gather, scan, leave loops early and update atomically."""

import random
from dataclasses import replace

from catalog import LAYOUTS, TARGETS, bits, is_integer
from program import Program
from writer import Writer

SORTED = ["f32", "f32", "f16", "bf16", "i32", "u32", "i16", "u8", "i8"]
ATOMIC = ["f32", "f64", "f16", "bf16", "i32", "u32", "i64", "u64"]
FUNCTIONS = """\
fn later<E>(a: E, b: E) -> E { return select(b != 0, b, a); }
fn affine<E>(a: E, x: E, b: E, y: E) { return (a * b, x * b + y); }"""


class Engines(Writer):
    def tensor(self, element: str, dimensions: str, index: str, mut: str = "") -> str:
        name = self.fresh("t")
        self.parameters.append(f"{name}: {mut}Tensor<{element}, [{dimensions}]>")
        return f"{name}[{index}]"

    def tile(self, element: str, mut: str = "") -> str:
        return self.tensor(element, *self.place, mut)

    def output(self, element: str, axis: str, value: str) -> None:
        """Along the rows, and an axis of a constant length; or along the rows alone."""
        place = (f"M, {axis}", "m, :") if axis else ("M", "m")
        if self.is_window:
            place = ("N, " + place[0], "n.start, " + place[1])
        self.line(f"{self.tensor(element, *place, 'mut ')} = {value};")

    def constant(self, length: int) -> str:
        name = self.fresh("C")
        self.constants.append(f"const {name} = {length};")
        return name

    def sorts(self) -> None:
        element, name = self.rng.choice(SORTED), self.fresh("v")
        self.line(f"let {name} = {self.tile(element)};")
        if self.chance(0.4):
            count = self.constant(self.rng.choice([1, 2, 5, 8, 20, 64]) % self.length + 1)
            self.line(f"let (best, at) = top_k({name}, over: {self.axis}, count: {count});")
            self.output(element, count, "best")
            self.output("i32", count, "at")
            return
        options = f"over: {self.axis}" + ", descending: true" * self.chance(0.5)
        if self.chance(0.2):
            options = "over: m"
        self.line(f"{self.tile(element, 'mut ')} = sort({name}, {options});")
        self.line(f"{self.tile('i32', 'mut ')} = argsort({name}, {options});")

    def indexed(self, element: str, index: str) -> str:
        return f"{self.tile(element)}[{f'{index}, m' if self.is_across else f'm, {index}'}]"

    def gathers(self) -> None:
        element = self.rng.choice([*SORTED, "f64", "bool"])
        positions = f"% {self.length + 3} - 1" + " + n.start" * self.is_window
        if self.chance(0.5):
            index = f"({self.tile('u16')} as i32) {positions}"
            self.line(f"{self.tile(element, 'mut ')} = {self.indexed(element, index)};")
        elif self.chance(0.5):
            axis = self.constant(self.rng.choice([3, 16, 40]))
            index = f"({self.tensor('u16', axis, ':')} as i32) {positions}"
            self.output(element, axis, self.indexed(element, index))
        else:
            self.output(element, "", self.indexed(element, str(self.rng.randrange(self.length))))

    def slices(self) -> None:
        element = self.rng.choice([*SORTED, "f64"])
        if self.is_window or self.chance(0.3):
            axis = self.constant(self.length)
            self.output(
                element, axis, f"rename({self.tile(element)}, from: {self.axis}, to: {axis})"
            )
        elif self.length % 2 == 0 and self.chance(0.4):
            self.line(f"let (low, high) = halves({self.tile(element)}, over: D);")
            self.line(f"{self.tile(element, 'mut ')} = concat(high, low, into: D);")
        else:
            count = self.rng.choice([1, 4, 16, 24, 32, 64]) % self.length + self.chance(0.1) or 1
            first = self.rng.randint(0, self.length - count)
            first -= first % count * self.chance(0.6)
            self.output(element, str(count), self.indexed(element, f"{first}..{first + count}"))

    def scans(self) -> None:
        element = self.rng.choice(["f32", "i32", "u64", "f16", "u8"])
        over = f"over: {self.rng.choice([self.axis, self.axis, 'm'])}"
        if self.chance(0.6):
            value = f"scan({self.tile(element)}, {over}, with: {self.rng.choice(['max', 'later'])})"
        else:
            pair = f"({self.tile(element)}, {self.tile(element)})"
            self.line(f"let (factor, total) = scan({pair}, {over}, with: affine);")
            value = "total"
        self.line(f"{self.tile(element, 'mut ')} = {value};")

    def bitcasts(self) -> None:
        pairs = [("f32", "u32"), ("f16", "i16"), ("bf16", "u16"), ("f64", "i64"), ("f8e4m3", "u8")]
        real, integer = self.rng.choice(pairs)
        value = f"bitcast({self.tile(real)}, to: {integer})"
        if self.chance(0.5):
            self.line(f"{self.tile(integer, 'mut ')} = {value};")
        else:
            self.line(f"{self.tile(real, 'mut ')} = bitcast({value} ^ 1, to: {real});")

    def atomics(self) -> None:
        element = self.rng.choice(ATOMIC)
        forms = ["{0} += {1}", "{0} -= {1}", "{0} = max({0}, {1})", "{0} = min({1}, {0})"]
        forms += ["{0} &= {1}", "{0} |= {1}", "{0} ^= {1}"] * is_integer(element)
        rows = self.tensor(element, "M", "m")
        # Each lane of a loop of swaps waits for the others.
        scatters = bits(element) > 16 and self.chance(0.5)
        index = f"{self.tensor('u8', 'M', 'm')} % 9" if scatters else "m"
        place = self.tensor(element, "7" if scatters else "M", index, "mut ")
        update = self.rng.choice(forms).format(place, rows)
        if self.chance(0.4) or self.is_window:  # the old values would depend on the blocks' order
            self.line(f"atomic {update};")
            return
        self.line(f"let old = atomic {update};")
        self.line(f"{self.tile(element, 'mut ')} = old;")

    def condition(self) -> str:
        limit = self.rng.randint(0, 5)
        return self.rng.choice(
            [f"count > {limit}", f"count % 3 == {limit % 3}", f"max(abs(held)) < {limit * 40}"]
        )

    def loop(self, depth: int) -> None:
        header = self.rng.choice(["while count < 9 {", "for k in 0..7 {", "while true {"])
        self.line(header)
        self.line("count += 1;")
        if header == "while true {":
            self.line("if count > 11 { break; }")
        for _ in range(self.rng.randint(1, 3)):
            leave = self.rng.choice(["break;", "break;", "return;"])
            choice = self.rng.randrange(6)
            if choice == 0 and depth:
                self.loop(depth - 1)
            elif choice == 1:
                self.line(f"if {self.condition()} {{ held -= 1; {leave} }}")
            elif choice == 2:
                inner = f"if {self.condition()} {{ {leave} }}"
                self.line(f"if {self.condition()} {{ {inner} }} else {{ held += 3; }}")
            elif choice == 3:
                self.product()
            else:
                self.line(f"held = held / 2 + {self.tile('i8')} as i32;")
        self.line("}")

    def options(self) -> None:
        """Parameters with defaults, which half of the programs leave out."""
        bias, gain = self.tile("f32"), self.fresh("s")
        self.parameters[-1] += " = 0"
        self.parameters.append(f"{gain}: f32 = 1")
        self.absent += [name for name in (bias.split("[")[0], gain) if self.chance(0.5)]
        value = f"tanh_approx({self.tile('f32')}) * {gain} + {bias}"
        self.line(f"{self.tile('f32', 'mut ')} = select(given({gain}), {value}, {bias} - 1);")

    def product(self) -> None:
        self.extents.setdefault("K", self.rng.choice([64, 100]))
        left = self.tensor("i8", "M, K", "m, j")
        right = self.tensor("i8", "N, K" if self.is_window else "D, K", self.index + ", j")
        self.line(f"for j in K by 64 {{ held += {left} @ {right}.T; }}")

    def loops(self) -> None:
        self.line(f"var held = {self.tile('i16')} as i32;")
        self.line("var count = 0;")
        self.line(f"{(result := self.tile('i32', 'mut '))} = held;")  # in case every block returns
        self.loop(1)
        self.line(f"{result} = held + count;")

    def draft(self) -> Program:
        pick = self.rng.choice
        self.length = pick([2, 8, 24, 32, 64, 96, 100, 128, 256, 1024])
        rows = pick([n for n in [1, 2, 4, 6, 16, 64, 128] if n * self.length <= 8192])
        self.absent: list[str] = []
        self.is_window, self.is_across = self.chance(0.5), self.chance(0.2)
        self.axis, self.index, dimension = ("n", "n", "N") if self.is_window else ("D", ":", "D")
        self.place = f"M, {dimension}", f"m, {self.index}"
        if self.is_across:
            self.place = f"{dimension}, M", f"{self.index}, m"
        self.constants += [f"const D = {self.length};", FUNCTIONS]
        windows = f"m in {self.extent('M', rows, 2)} by {rows}"
        if self.is_window:
            windows += f", n in {self.extent('N', self.length, 2)} by {self.length}"
        clause = f" with (warps: {pick([1, 2, 4, 8, 16])})" * self.chance(0.6)
        self.line(f"grid {windows}{clause} {{")
        parts = [self.sorts, self.gathers, self.slices, self.scans, self.atomics, self.loops]
        for part in self.rng.sample([*parts, self.bitcasts, self.options], 2):
            part()
        self.line("}")
        program = self.program(pick(TARGETS), pick(LAYOUTS))
        return replace(program, flags=[*program.flags, *[f"-D{name}=none" for name in self.absent]])


def engines(rng: random.Random) -> Program:
    return Engines(rng, 0).draft()
