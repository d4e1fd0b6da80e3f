"""The manifest's integer formulas: evaluating them, and solving shapes for extents."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from ._formats import INTEGERS

Value = int | str  # a number, or the name of an extent, a scalar or a formula


class Formula(NamedTuple):
    op: str
    type: str
    operands: tuple[Value, ...]


def _divide(a: int, b: int) -> int:
    if b == 0:
        return 0
    return a // b if (a >= 0) == (b > 0) else -(-a // b)


def _remainder(a: int, b: int) -> int:
    return a - _divide(a, b) * b if b else 0


COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
OPERATIONS: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": _divide,
    "rem": _remainder,
    "neg": operator.neg,
    "abs": abs,
    "min": min,
    "max": max,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "select": lambda condition, a, b: a if condition else b,
    "convert": int,
}


def _apply(formula: Formula, operands: list[int]) -> int:
    lowest, largest = INTEGERS[formula.type]
    span = largest - lowest + 1

    def wrap(number: int) -> int:
        return (number - lowest) % span + lowest

    if formula.op == "convert" and formula.type == "bool":
        return int(operands[0] != 0)
    operands = [wrap(operand) for operand in operands]  # a large u64 is written as negative
    if formula.op in COMPARISONS:
        return int(COMPARISONS[formula.op](*operands))
    if formula.op in ("shl", "shr"):
        operands[1] %= (span - 1).bit_length()
    return wrap(OPERATIONS[formula.op](*operands))


def read_formulas(items: list[dict[str, Any]]) -> dict[str, Formula]:
    return {f["name"]: Formula(f["op"], f["type"], tuple(f["operands"])) for f in items}


def look_up(value: Value, known: dict[str, int]) -> int:
    return known[value] if isinstance(value, str) else value


def evaluate(formulas: dict[str, Formula], inputs: dict[str, int]) -> dict[str, int]:
    """Returns the inputs and every formula, by name."""
    known = dict(inputs)
    for name, formula in formulas.items():
        known[name] = _apply(formula, [look_up(operand, known) for operand in formula.operands])
    return known


# What follows serves only shapes, which never wrap. torch.compile runs it on symbolic integers.


def dimension(formulas: dict[str, Formula], value: Value, extents: dict[str, int]) -> int | None:
    """None if it depends on an extent that is not known yet."""
    if not isinstance(value, str):
        return value
    if value not in formulas:
        return extents.get(value)
    left, right = [dimension(formulas, operand, extents) for operand in formulas[value].operands]
    return None if left is None or right is None else OPERATIONS[formulas[value].op](left, right)


def solve(
    formulas: dict[str, Formula], value: Value, length: int, extents: dict[str, int], guess: bool
) -> None:
    """Adds to `extents` the one that makes `value` equal `length`, if only one is missing.

    A guess takes a quotient to be exact.
    """
    if isinstance(value, int):
        return
    if value not in formulas:
        extents.setdefault(value, length)
        return
    op, _, operands = formulas[value]
    left, right = [dimension(formulas, operand, extents) for operand in operands]
    unknown, other = (operands[0], right) if left is None else (operands[1], left)
    if other is None or (left is not None and right is not None):
        return
    if op == "add":
        solve(formulas, unknown, length - other, extents, guess)
    elif op == "sub":
        solve(formulas, unknown, length + other if left is None else other - length, extents, guess)
    elif op == "mul" and other != 0:
        solve(formulas, unknown, length // other, extents, guess)
    elif op == "div" and guess:
        solve(formulas, unknown, length * other, extents, guess)
