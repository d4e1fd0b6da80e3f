"""The cases of tests/kernels/test_cases.py that need a caller's own pointers and strides."""

import numpy as np
import pytest
from driver import ROOT
from shipped import Shipped
from toolkit import needs_cuda_h

from stand_in import download, make, upload, use

pytestmark = needs_cuda_h

LAST_ROW = """\
kernel last<M, K>(x: Tensor<f8e4m3, [M, K]>, y: mut Tensor<f32, [K]>) {
    grid k in K by 1024 { y[k] = x[M - 1, k] as f32; }
}
"""


def loaded(folder, source, target):
    kernel = Shipped(folder, str(source), "--target", target)
    use(target)
    assert kernel.load() == "SUCCESS"
    return kernel


def test_an_empty_quantizer_takes_null_pointers(folder):
    quantizer = loaded(folder, ROOT / "examples" / "quantize.tsr", "sm_90a")
    assert quantizer.launch(M=0, N=96) == "SUCCESS"
    assert quantizer.launch(M=1, N=96) != "SUCCESS"


def test_the_row_at_byte_2_to_the_31(folder):
    last = loaded(folder, LAST_ROW, "sm_80")
    exponents = np.random.default_rng(0).integers(1, 15, 32768)
    x, y = make("cuMemAlloc_v2", 65537 * 32768), make("cuMemAlloc_v2", 4 * 32768)
    upload((exponents << 3).astype(np.uint8), x + 2**31)
    assert last.launch(M=65537, K=32768, x=x, y=y) == "SUCCESS"
    np.testing.assert_array_equal(download(y, 32768, np.float32), 2.0 ** (exponents - 7))


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
def test_views_of_wider_buffers_give_the_same_bits(folder, target):
    gemm = loaded(folder, ROOT / "examples" / "gemm.tsr", target)
    a, b = np.random.default_rng(0).normal(size=(2, 64, 128)).astype(np.float16)
    c = np.zeros((64, 64), np.float16)
    packed = {"a": upload(a), "b": upload(b), "c": upload(c)}
    assert gemm.launch(M=64, N=64, K=128, **packed) == "SUCCESS"
    product = download(packed["c"], c.shape, np.float16)
    np.testing.assert_allclose(product, a.astype(float) @ b.T, rtol=2.0**-10, atol=1e-4)

    def widened(part):
        return np.pad(part, [(0, 0), (0, 256 - part.shape[1])], constant_values=np.nan)

    views = {name: (upload(widened(part)), 512) for name, part in dict(a=a, b=b, c=c).items()}
    assert gemm.launch(M=64, N=64, K=128, **views) == "SUCCESS"
    assert download(views["c"][0], (64, 256), np.float16).tobytes() == widened(product).tobytes()
