"""The examples and the manual."""

import os
import re
import runpy
import subprocess
import sys

import pytest
from driver import PRELOAD, ROOT

pytest.importorskip("torch")
pytest.importorskip("safetensors")


def output_of(*arguments):
    command = [sys.executable, "-B", *arguments]
    return subprocess.check_output(command, env=os.environ | PRELOAD, text=True, timeout=600)


def test_the_layer(capsys):
    runpy.run_path(ROOT / "examples/python/quantized_linear.py", run_name="__main__")
    assert capsys.readouterr().out.count("all 480 outputs are right") == 2


def test_the_layer_over_two_ranks(cache):
    lines = output_of(ROOT / "examples/python/tensor_parallel.py").splitlines()
    assert sorted(line for line in lines if line.startswith("rank")) == [
        f"rank {rank}, {side} split: all 480 outputs are right"
        for rank in (0, 1)
        for side in ("inputs", "outputs")
    ]
    assert len(list(cache.glob("*.ptx"))) == 1


@pytest.mark.parametrize(
    "page", ["README.md", "docs/python.md", "docs/standard.md", "docs/models.md"]
)
def test_the_manual(monkeypatch, page):
    monkeypatch.chdir(ROOT)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})


def test_torch_may_be_imported_after_loading():
    script = """if True:
        import sys, tensorc
        softmax = tensorc.load(sys.argv[1])
        import torch
        compiled = torch.compile(lambda x: softmax(x), fullgraph=True, backend="eager")
        print(compiled(torch.ones(1, 4, dtype=torch.float16)).tolist())"""
    assert output_of("-c", script, ROOT / "examples/softmax.tsr") == f"{[[0.25] * 4]}\n"
