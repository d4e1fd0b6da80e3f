"""Generated programs match the reference. `generator.py` runs further seeds."""

import pytest
from generator import ASSEMBLED_ONE_IN, generate
from sampling import FULL_WALK

COUNTS = {"mixed": 200, "pipelines": 70, "blackwell": 70, "shapes": 60}
SEEDS = [(kind, seed) for kind, n in COUNTS.items() for seed in range(n * (25 if FULL_WALK else 1))]


@pytest.mark.parametrize(("kind", "seed"), SEEDS)
def test_generated_program(kind, seed, tmp_path):
    program = generate(kind, seed, tmp_path)
    fault = program.fault(tmp_path, assemble=seed % ASSEMBLED_ONE_IN == 0)
    assert not fault, program.text() + fault
