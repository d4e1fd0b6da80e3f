"""`load` with a result of `tensorc tune`."""

import pickle
import re

import numpy as np
import pytest
from driver import Folder

import tensorc

DOUBLE = """\
const ROWS = 4;
kernel double<M, N>(x: Tensor<f32, [M, N]>, y: mut Tensor<f32, [M, N]>) {
    grid m in M by ROWS, n in N by 32 with (warps: 1) { y[m, n] = 2 * x[m, n]; }
}
"""


@pytest.fixture
def paths(tmp_path):
    (tmp_path / "k.tsr").write_text(DOUBLE)
    options = ["--extent=M=1,65536", "--extent=N=32", "--on=model", "--top=0", "--try=ROWS=1,16"]
    Folder(tmp_path).tensorc("tune", "k.tsr", "--target=sm_86", *options)
    return tmp_path / "k.tsr", tmp_path / "k.tuning.json"


def test_a_call_picks_its_variant(paths, capfd, monkeypatch):
    monkeypatch.setenv("TENSORC_STAND_IN_TRACE", "1")
    kernel = pickle.loads(pickle.dumps(tensorc.load(paths[0], tuning=paths[1])))
    for rows, launch in [(1, ("double$M$1_fast", "1")), (33, ("double_fast", "3"))]:
        x = np.arange(rows * 32, dtype=np.float32).reshape(rows, 32)
        assert np.array_equal(kernel(x), 2 * x)
        (traced,) = re.findall(r"launch of (\S+)_\w+ with (\d+)", capfd.readouterr().err)
        assert (f"{traced[0]}_fast", traced[1]) == launch


def test_a_device_of_another_target_is_untuned(paths):
    source = tensorc.load(paths[0], tuning=[paths[1]])._program.source
    assert b"double$M$1" in source.build("double", "sm_86")[1]
    assert b"double$M$1" not in source.build("double", "sm_89")[1]


def test_a_stale_or_foreign_one_is_refused(paths):
    with pytest.raises(tensorc.CompileError, match="is for sm_86"):
        tensorc.load(paths[0], target="sm_80", tuning=paths[1])
    paths[0].write_text(DOUBLE.replace("2 *", "3 *"))
    with pytest.raises(tensorc.CompileError, match="is stale"):
        tensorc.load(paths[0], tuning=paths[1])
