"""Generated programs match the reference. `generator.py` runs further seeds."""

import pytest
from generator import ASSEMBLED_ONE_IN, generate
from sampling import FULL_WALK


@pytest.mark.parametrize("seed", range(5000 if FULL_WALK else 200))
def test_generated_program(seed, tmp_path):
    program = generate(seed, tmp_path)
    fault = program.fault(tmp_path, assemble=seed % ASSEMBLED_ONE_IN == 0)
    assert not fault, program.text() + fault
