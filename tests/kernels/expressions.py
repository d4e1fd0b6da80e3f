"""Random well-typed expressions of a given format and axes. Each declares what it loads."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from catalog import COMPUTATIONAL, DATA, FLOATS, FP8, INTEGERS, SCALES, STORAGE, bits, is_integer

# Each keeps its result finite, so that the reference can bound the error.
FLOAT_FUNCTIONS = [
    *(f"{name}({{}})" for name in ("abs", "floor", "ceil", "round", "tanh", "sin", "cos")),
    *(f"{name}(min({{}}, 3))" for name in ("exp", "exp2")),
    *(f"{name}(abs({{}}) + 1)" for name in ("log", "log2", "sqrt", "rsqrt")),
    "(-{})",
]
FLOAT_OPERATORS = ["({} + {})", "({} - {})", "({} * {})", "({} / (abs({}) + 1))"]
INTEGER_OPERATORS = [
    f"({{}} {sign} {{}})" for sign in ["+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>"]
]
BOOL_OPERATORS = [f"({{}} {sign} {{}})" for sign in ["&", "|", "^", "&&", "||", "==", "!="]]
EXTREMES = ["min({}, {})", "max({}, {})"]
COMPARISONS = ["==", "!=", "<", "<=", ">", ">="]
LEAVES = ["", "", "memory", "cmma", "mma", "mma(manual)", "mma(ldmatrix)"]
MOST_TENSORS = 24


@dataclass(frozen=True)
class Axis:
    """A window, a `:` over a const, or a `:` over a literal dimension, which has no name."""

    name: str
    dimension: str
    length: int
    is_window: bool = True

    @property
    def index(self) -> str:
        return self.name if self.is_window else ":"


Axes = Sequence[Axis]


@dataclass
class Value:
    text: str
    format: str
    axes: Axes


@dataclass
class Scope:
    axes: list[Axis] = field(default_factory=list)
    points: list[Axis] = field(default_factory=list)  # windows without `by`
    values: list[Value] = field(default_factory=list)


def positions(axes: Axes) -> int:
    return math.prod(1 << (axis.length - 1).bit_length() for axis in axes)


def listed(words: Sequence[object]) -> str:
    return "[" + ", ".join(map(str, words)) + "]"


class Expressions:
    def __init__(self, rng: random.Random, most_positions: int) -> None:
        self.rng = rng
        self.most_positions = most_positions
        self.parameters: list[str] = []
        self.extents: dict[str, int] = {}
        self.scope = Scope()

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def shuffled(self, axes: Axes) -> list[Axis]:
        return self.rng.sample(list(axes), len(axes))

    def subset(self, axes: Axes) -> list[Axis]:
        return [axis for axis in axes if self.chance(0.6)]

    def further_axes(self, axes: Axes) -> list[Axis]:
        """The named axes that a tile over `axes` has room for."""
        spare = [axis for axis in self.scope.axes if axis.name and axis not in axes]
        return [axis for axis in spare if positions([*axes, axis]) <= self.most_positions]

    def declare(self, declared: str) -> str:
        name = f"t{len(self.parameters)}"
        self.parameters.append(f"{name}: {declared}")
        return name

    def scales(self, element: str, dimensions: Sequence[str], written: bool = False) -> str:
        """Random `Scale` facets. Those of a `written` tensor are ones that `quantize` computes."""
        pick = self.rng.choice
        scale = pick(SCALES)
        blocks = [str(pick([8, 16, 32, 32, 64, 128]))]
        if not written and self.chance(0.2):
            blocks = [str(pick([1, 2, 3, 4, 24, 48, 100]))]
        if len(dimensions) > 1 and not written:
            blocks += [f"[1, {dimensions[-1]}]", f"[{pick([4, 16, 128])}, {pick([1, 16, 64])}]"]
        if not written and self.chance(0.12):
            return f", Scale<{pick(['f32', 'f32, inverse', 'f16', 'bf16'])}>"
        options = [scale, f"block: {pick(blocks[:1] * 2 + blocks[1:])}"]
        if is_integer(element) and self.chance(0.4):
            planes = [] if written else [element, f"{element} + 1"]
            options.append(f"zero: {pick(['1', *planes])}")
        if bits(scale) == 8 and len(dimensions) == 2 and "[" not in options[1] and self.chance(0.3):
            options.append("layout: swizzled")
        elif len(dimensions) > 1 and self.chance(0.5 if element in ("u4", "i4") else 0.15):
            options.append(f"layout: {self.turned_layout(element, dimensions[-1])}")
        if not written and self.chance(0.1):
            options.append("inverse")
        second = pick([", Scale<f32>", ", Scale<f32, inverse>"]) if self.chance(0.25) else ""
        return f", Scale<{', '.join(options)}>{second}"

    def turned_layout(self, element: str, columns: str) -> str:
        if element not in ("u4", "i4") or columns not in self.extents:
            return "transposed"
        self.extents[columns] += -self.extents[columns] % 8
        return "repacked"

    def subscripts(self, axes: Axes) -> tuple[list[str], list[str]]:
        """The dimensions and indices of an access, now and then with a gather or a scalar index."""
        dimensions, indices = [axis.dimension for axis in axes], [axis.index for axis in axes]
        for place, axis in enumerate(axes):
            if axis.is_window and self.chance(0.08):
                position = f"index({axis.name})"
                formulas = [f"{position} + 3", f"{position} - 2", f"{position} / 2"]
                formulas += [f"{position} * 2", f"{position} % 5"]
                indices[place] = (
                    self.rng.choice(formulas)
                    if self.chance(0.5)
                    else f"{self.declare(f'Tensor<i32, [{axis.dimension}]>')}[{axis.name}]"
                )
        points = [(point.dimension, point.name) for point in self.subset(self.scope.points)]
        if self.chance(0.05) or not (axes or points):
            points.append(("3", self.rng.choice("012")))
        for dimension, index in points:
            place = self.rng.randint(0, len(indices)) if self.chance(0.2) else 0
            dimensions.insert(place, dimension)
            indices.insert(place, index)
        return dimensions, indices

    def load(self, element: str, axes: Axes, scaled: bool = False, clauses: str = "") -> str:
        """A new tensor's tile, with `axes` in that order."""
        flip = len(axes) > 1 and self.chance(0.4)
        dimensions, indices = self.subscripts([*axes[:-2], axes[-1], axes[-2]] if flip else axes)
        scales = self.scales(element, dimensions) if scaled else ""
        clauses = f" with ({clauses})" if clauses else ""
        name = self.declare(f"Tensor<{element}, {listed(dimensions)}{scales}>{clauses}")
        return name + listed(indices) + (".T" if flip else "")

    def expression(self, element: str, axes: Axes, depth: int) -> str:
        """An expression that has exactly these axes, in any order."""
        if depth <= 0 or len(self.parameters) > MOST_TENSORS:
            return self.leaf(element, axes)
        makers: list[Callable[[str, Axes, int], str | None]]
        makers = [self.unary, self.binary, self.binary, self.select, self.conversion]
        makers += [self.reduction, self.reduction, self.product, self.product]
        return self.rng.choice(makers)(element, axes, depth - 1) or self.leaf(element, axes)

    def leaf(self, element: str, axes: Axes) -> str:
        known = [value for value in self.scope.values if set(value.axes) == set(axes)]
        if known and self.chance(0.7):
            value = self.rng.choice(known)
            return value.text if value.format == element else f"({value.text} as {element})"
        if len(axes) == 1 and axes[0].is_window and self.chance(0.15):
            return f"(index({axes[0].name}) as {element})"
        if not axes and self.chance(0.5):
            return self.declare(element)
        if self.chance(0.03):
            tile = self.load(self.rng.choice(DATA), self.shuffled(axes), scaled=True)
            plane = "scales" if "block" in self.parameters[-1] and self.chance(0.5) else "values"
            return f"({tile}.{plane} as {element})"
        if self.chance(0.2):
            stored = self.rng.choice(DATA)
            return f"({self.load(stored, self.shuffled(axes), self.chance(0.6))} as {element})"
        return self.load(element, self.shuffled(axes))

    def unary(self, element: str, axes: Axes, depth: int) -> str:
        forms = FLOAT_FUNCTIONS if element in FLOATS else ["(!{})"]
        if element[0] == "i":
            forms = ["(~{})", "(-{})", "abs({})"]
        form = "transfer({}, shared)" if axes and self.chance(0.1) else self.rng.choice(forms)
        return form.format(self.expression(element, axes, depth))

    def pair(self, element: str, axes: Axes, depth: int) -> list[str]:
        """Two operands whose axes together are `axes`."""
        left = self.subset(axes) if self.chance(0.4) else axes
        right = [axis for axis in axes if axis not in left or self.chance(0.6)]
        first = self.expression(element, left, depth)
        if not right and element != "bool" and self.chance(0.5):
            return [first, self.rng.choice(["1", "2", "3", "7"])]
        return [first, self.expression(element, right, depth)]

    def binary(self, element: str, axes: Axes, depth: int) -> str:
        if element == "bool" and self.chance(0.6):
            left, right = self.pair(self.rng.choice(FLOATS + INTEGERS), axes, depth)
            return f"({left} {self.rng.choice(COMPARISONS)} {right})"
        forms = (FLOAT_OPERATORS if element in FLOATS else INTEGER_OPERATORS) + EXTREMES
        form = self.rng.choice(BOOL_OPERATORS if element == "bool" else forms)
        left, right = self.pair(element, axes, depth)
        return form.format(left, f"({right} as {element})" if right.isdigit() else right)

    def select(self, element: str, axes: Axes, depth: int) -> str:
        condition = self.expression("bool", self.subset(axes), depth)
        return "select({}, {}, {})".format(condition, *self.pair(element, axes, depth))

    def conversion(self, element: str, axes: Axes, depth: int) -> str:
        text = self.expression(self.rng.choice(COMPUTATIONAL), axes, depth)
        through = f" as {self.rng.choice(STORAGE)}" if self.chance(0.3) else ""
        return f"({text}{through} as {element})"

    def reduction(self, element: str, axes: Axes, depth: int) -> str | None:
        over: list[Axis] = []
        while (spare := self.further_axes([*axes, *over])) and (not over or self.chance(0.3)):
            over.append(self.rng.choice(spare))
        if not over:
            return None
        name = self.rng.choice(["any", "all"] if element == "bool" else ["sum", "min", "max"])
        operand = self.expression(element, [*axes, *over], depth)
        names = over[0].name if len(over) == 1 else listed([axis.name for axis in over])
        option = f", over: {names}" if axes or self.chance(0.5) else ""
        return f"({name}({operand}{option}) as {element})"

    def product(self, element: str, axes: Axes, depth: int) -> str | None:
        spare = [axis for axis in self.scope.axes if axis.name and axis not in axes]
        if not spare or not axes:
            return None
        k = self.rng.choice(spare)
        order = self.shuffled(axes)
        batch = order[:1] if self.chance(0.5 if len(order) > 2 else 0.1) else []
        if not all(axis.name for axis in order):
            return None  # an unnamed axis is no batch axis, and a product gives it a new identity
        own = order[len(batch) :]
        cut = len(own) // 2 if len(own) > 1 and self.chance(0.9) else self.rng.randint(0, len(own))
        sides = [*batch, *own[:cut], k], [k, *batch, *own[cut:]]
        if max(map(positions, sides)) > self.most_positions:
            return None
        pairs = len(sides[1]) < 3 and self.chance(0.2)
        left, right = self.quantized_pair(sides) if pairs else self.operands(sides, depth)
        return f"(({left} @ {right}) as {element})"

    def quantized_pair(self, sides: Sequence[Axes]) -> list[str]:
        """Two quantized operands, whose blocks along the contracted axis agree."""
        family = self.rng.choice([FP8, FP8, ["i8", "u8"], ["i8", "u8"], DATA])
        scale = f"{self.rng.choice(SCALES)}, block: {self.rng.choice([16, 32, 64, 128])}"
        k = sides[0][-1]
        in_blocks = k.is_window and self.chance(0.6)
        texts = []
        for axes in (sides[0], [*sides[1][1:], k]):
            facets = self.rng.choice(["", ", Scale<f32>", f", Scale<f32, block: {k.dimension}>"])
            facets = f", Scale<{scale}>" if in_blocks else facets
            shape = listed([axis.dimension for axis in axes])
            name = self.declare(f"Tensor<{self.rng.choice(family)}, {shape}{facets}>")
            texts.append(name + listed([axis.index for axis in axes]))
        return [texts[0], texts[1] + ".T" * (len(sides[1]) - 1)]

    def operands(self, sides: Sequence[Axes], depth: int) -> list[str]:
        """At most one operand is quantized, and only one states a leaf, so that they agree."""
        element = self.rng.choice(["f16", "f16", "bf16", "bf16", "f32", "i8", "u8", "i32", "f64"])
        is_half = element in ("f16", "bf16")
        leaf = self.rng.choice(LEAVES if is_half else LEAVES[:3])
        if leaf == "cmma" and not all(set(a) - set(b) for a, b in (sides, sides[::-1])):
            leaf = "mma"  # `cmma` takes no vectors
        if element in ("f32", "i8", "u8") and self.chance(0.4):
            leaf = "mma"
        stated = self.rng.randrange(2)
        texts = []
        for side, axes in enumerate(sides):
            clauses = [f"leaf: {leaf}"] if leaf and side == stated else []
            if side == stated and is_half and self.chance(0.5):
                decodes = leaf not in ("cmma", "mma(ldmatrix)")
                until = self.rng.choice(["", "load", "read" if decodes else ""])
                clauses += [f"until: {until}"] if until else []
                stored = self.rng.choice(DATA)
                scaled = stored not in STORAGE or self.chance(0.8)
                texts.append(self.load(stored, axes, scaled, ", ".join(clauses)))
            elif clauses or self.chance(0.5):
                texts.append(self.load(element, axes, clauses=", ".join(clauses)))
            else:
                texts.append(self.ordered(element, axes, depth))
        return texts

    def ordered(self, element: str, axes: Axes, depth: int) -> str:
        """A computed operand. A sum has its left operand's order of axes, so that one is a load."""
        return f"({self.load(element, axes)} + {self.expression(element, axes, depth)})"
