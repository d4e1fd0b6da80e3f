import pytest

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
def folder(folder, only_the_stand_in, monkeypatch):
    """Its commands find no device."""
    monkeypatch.setenv("TENSORC_DEVICES", "none")
    (folder / "gemm.tsr").write_text(GEMM)
    (folder / "linear.tsr").write_text(LINEAR)
    return folder.link_examples()
