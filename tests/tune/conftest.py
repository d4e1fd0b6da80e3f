import os

import pytest
from driver import ROOT, Folder

STAND_IN = os.environ.get("STAND_IN", str(ROOT / "build" / "stand-in"))

GEMM = """\
import std.formats;
const BM = 64;
const BN = 32;
const STAGES = 2;
const GAIN = 2;
const K = 64;
kernel gemm<M, N>(x: Tensor<bf16, [M, K]>, w: MXFP4<N, K>, y: mut Tensor<f32, [M, N]>) {
    grid m in M by BM, n in N by BN with (warps: 2) {
        var acc: Tensor<f32, [m, n]> = 0;
        for k in K by 32 with (stages: STAGES) {
            acc += x[m, k] @ w[n, k].T;
        }
        y[m, n] = acc * GAIN;
    }
}
"""
LINEAR = """\
import std.formats;
kernel linear<M, N, K>(x: Tensor<bf16, [M, K]>, w: MXFP4<N, K>, y: mut Tensor<f32, [M, N]>) {
    y = matmul(x, w.T);
}
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Its commands find the stand-in, with no device, and never a real driver."""
    assert os.path.exists(f"{STAND_IN}/libcuda.so.1")
    monkeypatch.setenv("LD_LIBRARY_PATH", STAND_IN, prepend=os.pathsep)
    monkeypatch.setenv("TENSORC_DEVICES", "none")
    monkeypatch.setenv("TENSORC_STAND_IN_MIB", "64")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "gemm.tsr").write_text(GEMM)
    (tmp_path / "linear.tsr").write_text(LINEAR)
    return Folder(tmp_path)
