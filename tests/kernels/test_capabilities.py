"""Each cell of the capability table matches the reference at ragged extents, or is refused."""

import random
from dataclasses import replace

import pytest
from capabilities import MANUAL, NONE, WHOLE, cells, current_manual, documented_rows
from catalog import LAYOUTS, TARGETS
from sampling import SEED, covering

RNG = random.Random(SEED)


def placed(cell):
    """Mostly on a target that has the cell's delivery and leaf."""
    target = RNG.choice(cell.targets if RNG.random() < 0.8 else TARGETS)
    return replace(cell, target=target, on_left=RNG.random() < 0.3)


CELLS = [placed(cell) for cell in cells()]
OPEN = covering(
    [cell for cell in CELLS if not cell.refusal()],
    lambda c: (c.element, c.scaling),
    lambda c: (c.element, c.leaf, c.until),
    lambda c: (c.element, c.leaf, c.column_major),
    lambda c: (c.scaling, c.leaf, c.until),
    lambda c: (c.scaling, c.leaf, c.column_major),
    lambda c: (c.scaling, c.scale),
    lambda c: (c.delivery, c.leaf, c.until, c.paired, c.on_left, c.column_major),
    lambda c: (c.delivery, c.element, c.leaf),
    lambda c: (c.delivery, c.scaling, c.leaf),
)
REFUSED = covering(
    [cell for cell in CELLS if cell.refusal()],
    lambda c: (c.element, c.delivery, c.leaf, c.until, c.refusal()),
    lambda c: (c.scaling, c.leaf, c.until, c.paired, c.refusal()),
    lambda c: (c.element, c.target, c.refusal()),
)
DOCUMENTED = [cell for rows in documented_rows() for _, row in rows for cell in row]
ASSEMBLED_ONE_IN = 6


def assert_obeyed(cell, product):
    leaf, _, method = cell.leaf.rstrip(")").partition("(")
    assert product["leaf"] == leaf
    stated = product["operands"] if cell.paired else [product["operands"][not cell.on_left]]
    for operand in stated:
        assert (operand["stored"], operand["delivery"]) == (cell.element, cell.delivery)
        if method:
            assert operand["read"].startswith(method)
        if cell.until and cell.is_quantized:
            assert operand["until"] == cell.until
        if cell.until == "mma":
            assert operand["served"] == cell.element
        if cell.until == "mma" and cell.scaling.block:
            factors_out = cell.scaling.block[1] == WHOLE
            place = "once at the drain" if factors_out else "once per block of k"
            place = "by the instruction" if cell.scales_reach_the_instruction else place
            assert operand["block_scale"] == place
        if cell.scaling.second or (cell.scaling != NONE and not cell.scaling.block):
            assert operand["tensor_scale"] == "once at the drain"


@pytest.mark.parametrize("cell", OPEN + [c for c in DOCUMENTED if not c.refusal()], ids=str)
def test_an_open_cell_runs_as_stated(cell, tmp_path):
    rng = random.Random(str(cell))
    # Only the fast entry uses TMA.
    layouts = LAYOUTS + ["aligned"] * (9 if cell.delivery == "tma" else 0)
    program = cell.program(rng.choice(layouts), rng.choice(cell.tiles))
    fault = program.fault(tmp_path, assemble=rng.randrange(ASSEMBLED_ONE_IN) == 0)
    assert not fault, program.text() + fault
    launch = program.report("explain", tmp_path)["kernels"][0]["launches"][0]
    assert_obeyed(cell, launch["products"][0])


@pytest.mark.parametrize("cell", REFUSED + [c for c in DOCUMENTED if c.refusal()], ids=str)
def test_a_closed_cell_is_refused_at_its_line(cell, tmp_path):
    program = cell.program()
    found = program.report("check", tmp_path)["diagnostics"]
    errors = [each for each in found if each["severity"] == "error"]
    assert {error["code"] for error in errors} == {cell.refusal()}, program.text()
    for error in errors:
        line = program.source.splitlines()[error["line"] - 1]
        assert "delivery:" in line or (not cell.operand_refusal() and "@" in line)
        assert any(note["kind"] == "help" for note in error["notes"])


def test_the_manual_s_tables_are_current():
    assert MANUAL.read_text() == current_manual(), "run tests/kernels/capabilities.py"
