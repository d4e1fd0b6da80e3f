"""The reference evaluator against NumPy, one kind of operation at a time."""

import numpy as np
import pytest
from driver import Folder, to_bf16

RANDOM = np.random.default_rng(5)


@pytest.fixture
def evaluate(tmp_path):
    """Runs a kernel on keyword inputs (w__scales is w.scales), and returns `outputs`."""
    folder = Folder(tmp_path)

    def run(source, *options, outputs=("y",), **inputs):
        (folder / "k.tsr").write_text(source)
        arguments = list(options)
        for name, array in inputs.items():
            np.save(folder / f"{name}.npy", array)
            arguments += ["--in", f"{name.replace('__', '.')}={name}.npy"]
        for name in outputs:
            arguments += ["--out", f"{name}=out.{name}.npy"]
        folder.tensorc("run", "k.tsr", "--on", "reference", *arguments)
        results = [np.load(folder / f"out.{name}.npy") for name in outputs]
        return results[0] if len(results) == 1 else results

    return run


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def elementwise(expression, element="f32", result="f32"):
    return f"""
        kernel k<N>(a: Tensor<{element}, [N]>, b: Tensor<{element}, [N]>,
                    y: mut Tensor<{result}, [N]>) {{
            grid n in N by 16 {{ y[n] = {expression}; }}
        }}"""


@pytest.mark.parametrize(
    ("expression", "function"),
    [
        ("a[n] * b[n] - a[n] / b[n]", lambda a, b: a * b - a / b),
        ("exp(a[n]) + exp2(b[n])", lambda a, b: np.exp(a) + np.exp2(b)),
        ("log(abs(a[n])) - log2(abs(b[n]))", lambda a, b: np.log(abs(a)) - np.log2(abs(b))),
        ("sqrt(abs(a[n])) * rsqrt(abs(b[n]))", lambda a, b: np.sqrt(abs(a / b))),
        ("tanh(a[n]) + sin(b[n]) * cos(-a[n])", lambda a, b: np.tanh(a) + np.sin(b) * np.cos(a)),
        (
            "floor(a[n]) + ceil(b[n]) * round(a[n])",
            lambda a, b: np.floor(a) + np.ceil(b) * a.round(),
        ),
        (
            "select(a[n] < b[n], min(a[n], 0.5), max(b[n], 0))",
            lambda a, b: np.where(a < b, a.clip(max=0.5), b.clip(min=0)),
        ),
        ("(a[n] as bf16) as f32 + b[n]", lambda a, b: to_bf16(a) + b),
        (
            "index(n) as f32 + (n.end as f32)",
            lambda a, _: np.arange(a.size) + (np.arange(a.size) // 16 * 16 + 16).clip(max=a.size),
        ),
    ],
)
def test_float_math_is_f64_rounded_at_the_store(evaluate, expression, function):
    a, b = normal(2, 37) * 3
    wanted = function(a.astype(np.float64), b.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(evaluate(elementwise(expression), a=a, b=b), wanted, rtol=1.2e-7)


def test_64_bit_integers_are_exact(evaluate):
    a, b = RANDOM.integers(-(2**63), 2**63, (2, 20))
    result = evaluate(elementwise("(a[n] * b[n] + (a[n] >> 7)) ^ b[n]", "i64", "i64"), a=a, b=b)
    assert (result == (a * b + (a >> 7)) ^ b).all()


def test_floats_become_integers_by_truncating_and_saturating(evaluate):
    a = np.float32([1.9, -1.9, 300, -np.inf, np.nan])
    assert evaluate(elementwise("a[n] as i8", result="i8"), a=a, b=a).tolist() == [
        1,
        -1,
        127,
        -128,
        0,
    ]


def test_dead_positions_stay_out_of_reductions(evaluate):
    source = """
        kernel k<M, N>(x: Tensor<f32, [M, N]>, y: mut Tensor<f32, [M]>) {
            grid m in M by 4 {
                var total: Tensor<f32, [m]> = 0;
                var top: Tensor<f32, [m]> = -inf;
                for n in N by 16 {
                    total += sum(exp(x[m, n]), over: n);
                    top = max(top, max(x[m, n], over: n));
                }
                y[m] = total + top;
            }
        }"""
    x = -abs(normal(7, 21)) - 1
    np.testing.assert_allclose(evaluate(source, x=x), np.exp(x).sum(1) + x.max(1), atol=1e-6)


def test_indices_outside_read_zero_and_write_nothing(evaluate):
    source = """
        kernel k<N, R>(x: Tensor<f32, [R, 4]>, at: Tensor<i32, [N]>, y: mut Tensor<f32, [N, 4]>,
                       z: mut Tensor<f32, [R]>) {
            grid n in N by 8 {
                y[n, :] = x[at[n], :];
                atomic z[at[n]] += 1.0;
            }
        }"""
    x, at = normal(3, 4), np.int32([2, -1, 0, 3, 2])
    y, z = evaluate(source, outputs=("y", "z"), x=x, at=at, z=np.float32([10, 20, 30]))
    assert (y == [x[2], np.zeros(4), x[0], np.zeros(4), x[2]]).all()
    assert z.tolist() == [11, 20, 32]


def test_assignment_transposes_and_grids_run_in_order(evaluate):
    source = """
        kernel k<M, N>(x: Tensor<f16, [M, N]>, t: mut Tensor<f16, [N, M]>,
                       y: mut Tensor<f16, [N, M]>) {
            grid m in M by 8, n in N by 4 { t[n, m] = x[m, n]; }
            grid n in N, m in M by 16 { if n % 2 == 0 { y[n, m] = t[n, m] * 2; } }
        }"""
    x = normal(9, 5, dtype=np.float16)
    assert (evaluate(source, x=x) == 2 * x.T * [[1], [0], [1], [0], [1]]).all()


def test_split_k_with_run_time_bounds_and_a_batch_axis(evaluate):
    source = """
        kernel k<B, N, K>(x: Tensor<i8, [B, K]>, w: Tensor<i8, [B, N, K]>, length: i32,
                          y: mut Tensor<i32, [B, N]>) {
            grid b in B by 2, n in N by 8, s in 0..length by 64 {
                var acc: Tensor<i32, [b, n]> = 0;
                for k in s by 16 { acc += w[b, n, k] @ x[b, k].T; }
                atomic y[b, n] += acc;
            }
        }"""
    x, w = RANDOM.integers(-128, 128, (3, 200)), RANDOM.integers(-128, 128, (3, 11, 200))
    wanted = np.einsum("bk,bnk->bn", x[:, :150], w[..., :150])
    assert (evaluate(source, "--in", "length=150", x=x, w=w) == wanted).all()


@pytest.mark.parametrize("k", [0, 40])
def test_a_scaled_operand_means_value_minus_zero_times_scale(evaluate, k):
    source = """
        kernel k<M, N, K>(x: Tensor<f16, [M, K]>,
                          w: Tensor<u4, [N, K], Scale<f16, block: 16, zero: u4 + 1>,
                                    Scale<f32, inverse>>,
                          y: mut Tensor<f32, [M, N]>) {
            y = matmul(x, w.T);
        }"""
    x, scales = normal(3, k, dtype=np.float16), normal(5, -(-k // 16), dtype=np.float16)
    values, zeros = RANDOM.integers(0, 16, (5, k)), RANDOM.integers(0, 16, scales.shape)
    w = (values - zeros.repeat(16, 1)[:, :k] - 1) * scales.repeat(16, 1)[:, :k].astype(float) / 3
    planes = {"w__values": values, "w__scales": scales, "w__zeros": zeros}
    result = evaluate(source, "--in", "w.tensor_scale=3", x=x, **planes)
    np.testing.assert_allclose(result, x @ w.T, rtol=1.2e-7)


def test_e8m0_scales_at_their_ends(evaluate):
    source = """
        kernel k<N>(w: Tensor<f8e4m3, [N], Scale<f8e8m0, block: 32>>, y: mut Tensor<f32, [N]>) {
            grid n in N by 64 { y[n] = w[n] as f32; }
        }"""
    result = evaluate(source, w__values=np.ones(96), w__scales=np.uint8([0, 127, 255]))
    np.testing.assert_array_equal(result, np.repeat([2.0**-127, 1, np.nan], 32))


def quantizer(facets, options=""):
    return f"""
        kernel k<M, N>(x: Tensor<f32, [M, N]>, y: mut Tensor<{facets}>) {{
            grid m in M by 1, n in N by 64 {{ y[m, n] = quantize(x[m, n]{options}); }}
        }}"""


@pytest.mark.parametrize(
    ("recipe", "exponent"),
    [
        ("round_up", lambda amax: np.ceil(np.log2(amax / 6))),
        ("floor", lambda amax: np.floor(np.log2(amax)) - 2),
    ],
)
def test_mx_recipes(evaluate, recipe, exponent):
    x = normal(9, 96)
    source = quantizer("f4e2m1, [M, N], Scale<f8e8m0, block: 32>", f", recipe: {recipe}")
    values, scales = evaluate(source, outputs=("y.values", "y.scales"), x=x)
    assert (scales == 2 ** exponent(abs(x).reshape(9, 3, 32).max(2))).all()
    grid = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    nearest = abs(abs(x / scales.repeat(32, 1))[..., None] - grid).argmin(2)
    assert (values == np.sign(x) * grid[nearest]).all()


def test_amax_with_a_tensor_scale_a_zero_point_and_special_blocks(evaluate):
    x = np.zeros((1, 56), np.float32)
    x[0, :3], x[0, 32], x[0, 48:50] = (-14, 3, 5), np.inf, (1, -3.5)
    source = quantizer("u4, [M, N], Scale<f16, block: 16, zero: 8>, Scale<f32>")
    options = ["--in", "y.tensor_scale=0.5"]
    values, scales = evaluate(source, *options, outputs=("y.values", "y.scales"), x=x)
    np.testing.assert_array_equal(scales, [[4, 1, np.nan, 1]])
    assert values[0, :4].tolist() == [1, 10, 10, 8] and values[0, 48:51].tolist() == [10, 1, 8]


def test_a_given_scale_is_used_and_stored(evaluate):
    source = quantizer("i8, [M, N], Scale<f32, block: [1, N]>", ", scale: 0.25")
    x = normal(2, 150) * 20
    values, scales = evaluate(source, outputs=("y.values", "y.scales"), x=x)
    assert (values == (x * 4).round().clip(-128, 127)).all() and (scales == 0.25).all()
