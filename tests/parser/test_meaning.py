"""What sema rewrites keeps its meaning: the shorthand, unnamed axes and inlined functions.

Each kernel must pass `check`, and equal NumPy on the reference evaluator. The inputs are small
whole numbers, so every result is exact.
"""

import numpy as np
import pytest
from driver import Folder

LENGTHS = {"B": 3, "M": 130, "N": 35, "K": 70}
FUNCTIONS = """
fn relu(x: f32) -> f32 { return max(x, 0); }
fn less_rows<R, C>(x: Tensor<f32, [R, C]>, r: Tensor<f32, [R]>) -> Tensor<f32, [R, C]> {
    return x - r - sum(x, over: C);
}
"""

# The shapes of the inputs a, b, c and of the output y, the kernel's body, and its meaning.
CASES = [
    ("M,K N,K N M,N", "y = relu(a @ b.T + c);", lambda a, b, c: np.maximum(a @ b.T + c, 0)),
    ("M,K N,K M N,M", "y = c * matmul(a, b.T);", lambda a, b, c: (c[:, None] * (a @ b.T)).T),
    ("B,M,K K,N B B,M,N", "y = a @ b + c;", lambda a, b, c: a @ b + c[:, None, None]),
    ("M,K K,N N,K M,K", "y = (a @ b) @ c - a;", lambda a, b, c: a @ b @ c - a),
    ("M,K K K M,M", "y = (b + a) @ (a * c).T;", lambda a, b, c: (b + a) @ (a * c).T),
    ("M,K K N M,N", "y = (a @ b) * c;", lambda a, b, c: np.outer(a @ b, c)),
    ("B,M,K K K B,M", "y = a @ b + b @ c;", lambda a, b, c: a @ b + b @ c),
    ("N,N N,N N N,N", "y = a.T @ b - b.T + c;", lambda a, b, c: a.T @ b - b.T + c),
    ("B,N,N 1 1 B,N,N", "y = a.T * b[0];", lambda a, b, c: a.transpose(0, 2, 1) * b[0]),
    (
        "8,8 8,8 8 8,8",
        "grid i in 1 { if i == 0 { y[:, :] = a[:, :] @ b[:, :].T + a[:, :].T + c[:]; } }",
        lambda a, b, c: a @ b.T + a.T + c,
    ),
    (
        "8,8 8 1 8,8",
        "grid i in 1 { if i == 0 { y[:, :] = less_rows(a[:, :].T, b[:]); } }",
        lambda a, b, c: a.T - b[:, None] - a.T.sum(axis=1, keepdims=True),
    ),
]


@pytest.mark.parametrize(("shapes", "body", "meaning"), CASES)
def test_equals_numpy(tmp_path, shapes, body, meaning):
    folder = Folder(tmp_path)
    *input_shapes, output_shape = shapes.split()
    extents = ", ".join(name for name in LENGTHS if name in shapes)
    random = np.random.default_rng(1)
    parameters, inputs, flags = [], [], []
    for name, shape in zip("abc", input_shapes, strict=True):
        lengths = [LENGTHS.get(length) or int(length) for length in shape.split(",")]
        inputs.append(random.integers(-3, 4, lengths).astype(np.float32))
        np.save(folder / f"{name}.npy", inputs[-1])
        parameters.append(f"{name}: Tensor<f32, [{shape}]>")
        flags += ["--in", f"{name}={name}.npy"]
    parameters.append(f"y: mut Tensor<f32, [{output_shape}]>")
    kernel = f"kernel k<{extents}>({', '.join(parameters)}) {{ {body} }}"
    (folder / "k.tsr").write_text(FUNCTIONS + kernel)

    folder.tensorc("check", "k.tsr")
    folder.tensorc("run", "k.tsr", "--on", "reference", "--out", "y=y.npy", *flags)
    np.testing.assert_array_equal(np.load(folder / "y.npy"), meaning(*inputs))
