"""The text of a generated kernel, and the flags that run it."""

import random

from expressions import Expressions
from program import Program


class Writer(Expressions):
    def __init__(self, rng: random.Random, most_positions: int) -> None:
        super().__init__(rng, most_positions)
        self.constants: list[str] = []
        self.facts: dict[str, int] = {}  # what an extent is stated to be a multiple of
        self.lines: list[str] = []
        self.indent = 1
        self.names = 0

    def line(self, text: str) -> None:
        self.indent -= text.startswith("}")
        self.lines.append("    " * self.indent + text)
        self.indent += text.endswith("{")

    def fresh(self, prefix: str) -> str:
        self.names += 1
        return f"{prefix}{self.names}"

    def extent(self, name: str, length: int, steps: int) -> str:
        ragged = self.rng.randint(1, steps * length + 1)
        self.extents[name] = self.rng.choice([ragged, ragged, ragged, steps * length])
        return name

    def source(self) -> str:
        parameters = [f"    {parameter}," for parameter in self.parameters]
        head = [*self.constants, f"kernel generated<{', '.join(self.extents)}>(", *parameters]
        facts = ", ".join(f"{name} % {multiple} == 0" for name, multiple in self.facts.items())
        return "\n".join([*head, f") where {facts} {{" if facts else ") {", *self.lines, "}", ""])

    def program(self, target: str, layout: str) -> Program:
        flags = ["--target", target, "--layout", layout]
        flags += ["--aligned"] if layout == "aligned" and self.chance(0.3) else []
        for name, extent in self.extents.items():
            flags += ["-D" if self.chance(0.15) and extent else "--extent", f"{name}={extent}"]
        return Program(self.source(), flags)
