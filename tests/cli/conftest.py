import pytest

SCALE = """\
const BLOCK = 64;

kernel scale<M, N>(x: Tensor<f16, [M, N]>, factor: f32, y: mut Tensor<f16, [M, N]>) {
    grid m in M by 4, n in N by BLOCK {
        y[m, n] = (x[m, n] as f32 * factor) as f16;
    }
}
"""

LINEAR = """\
kernel linear<M, N, K>(
    x: Tensor<bf16, [M, K]>,
    w: Tensor<f4e2m1, [N, K], Scale<f8e4m3, block: 16>, Scale<f32>>,
    y: mut Tensor<bf16, [M, N]>,
) {
    y = matmul(x, w.T) as bf16;
}
"""


@pytest.fixture
def folder(folder):
    """A folder that holds scale.tsr and linear.tsr."""
    (folder / "scale.tsr").write_text(SCALE)
    (folder / "linear.tsr").write_text(LINEAR)
    return folder
