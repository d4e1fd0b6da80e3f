"""Control flow, ordering, atomics, random numbers and optional parameters, against NumPy."""

import numpy as np
import pytest

import tensorc

RNG = np.random.default_rng(0)


def kernel(parameters, body, windows="m in M by 4", top=""):
    return f"{top}\nkernel k<M>({parameters}) {{ grid {windows} {{ {body} }} }}"


def test_while_break_and_return(load):
    body = """
        var n = x[m];
        if n < 1 { return; }
        var steps = 0;
        while n != 1 {
            n = select(n % 2 == 0, n / 2, 3 * n + 1);
            steps += 1;
            if steps == 100 { break; }
        }
        y[m] = steps;"""
    collatz = load(kernel("x: Tensor<i32, [M]>, y: mut Tensor<i32, [M]>", body, "m in M"))
    y = collatz(np.array([1, 6, 0, 27], np.int32), np.full(4, -1, np.int32))
    assert y.tolist() == [0, 8, -1, 100]


def test_atomics_give_old_values(load):
    parameters = "e: Tensor<i32, [M]>, x: Tensor<f32, [M]>, count: mut Tensor<i32, [3]>, "
    parameters += "top: mut Tensor<f32, [3]>, place: mut Tensor<i32, [M]>"
    body = "let old = atomic count[e[m]] += 1; place[m] = old;"
    body += "atomic top[e[m]] = max(top[e[m]], x[m]);"
    e, x = RNG.integers(0, 3, 99, np.int32), RNG.standard_normal(99, np.float32) - 3
    count, top, place = load(kernel(parameters, body, "m in M by 32"))(
        e, x, top=np.full(3, -9, "f")
    )
    for i in range(3):
        assert sorted(place[e == i]) == list(range(count[i])) and top[i] == x[e == i].max()


def test_sorting_is_stable_and_top_k_follows_it(load):
    parameters = (
        "x: Tensor<f32, [M, N]>, order: mut Tensor<i32, [M, N]>, y: mut Tensor<f32, [M, N]>"
    )
    parameters += ", best: mut Tensor<i32, [M, 3]>"
    body = """
        order[m, :] = argsort(x[m, :], over: N);
        y[m, :] = x[m, :][m, argsort(x[m, :], over: N)];
        let (values, places) = top_k(x[m, :], over: N, count: 3);
        best[m, :] = places;"""
    x = RNG.integers(-5, 5, (6, 40)).astype(np.float32)
    order, y, best = load(kernel(parameters, body, top="const N = 40;"))(x)
    assert (order == x.argsort(1, kind="stable")).all() and (y == np.sort(x, 1)).all()
    assert (best == (-x).argsort(1, kind="stable")[:, :3]).all()


def test_a_scan_with_a_function(load):
    top = "const N = 50; fn then(a: i32, x: i32, b: i32, y: i32) { return (a * b, x * b + y); }"
    body = "let (gain, sums) = scan((a[m, :], x[m, :]), over: N, with: then); y[m, :] = sums;"
    matrices = "a: Tensor<i32, [M, N]>, x: Tensor<i32, [M, N]>, y: mut Tensor<i32, [M, N]>"
    a, x = RNG.integers(-1, 2, (2, 5, 50), np.int32)
    wanted = x.copy()
    for i in range(1, 50):
        wanted[:, i] += a[:, i] * wanted[:, i - 1]
    assert (load(kernel(matrices, body, top=top))(a, x) == wanted).all()


def test_batches_slices_and_a_mask_in_another_order(load):
    parameters = (
        "a: Tensor<f16, [M, I, 48]>, b: Tensor<f16, [M, J, 48]>, y: mut Tensor<f32, [M, I, 16]>"
    )
    body = """
        let scores = a[m, :, 0..K] @ b[m, :, 0..K].T;
        for one in m {
            let seen = select(index(J) <= index(I), scores[one, :, :], 0) as f16;
            y[one, :, :] = seen @ b[one, :, 32..48];
        }"""
    a, b = RNG.integers(-2, 3, (2, 3, 16, 48)).astype(np.float16)
    y = load(kernel(parameters, body, "m in M by 2", "const I = 16; const J = 16; const K = 32;"))(
        a, b
    )
    assert (y == np.tril(a[..., :32] @ b[..., :32].swapaxes(1, 2)) @ b[..., 32:].astype("f")).all()


@pytest.mark.parametrize("limit", ["index(I)", "index(I) + 0 * index(m)"])
def test_a_mask_does_not_make_a_batch_axis_the_contracted_one(load, limit):
    parameters = (
        "a: Tensor<f16, [M, I, J]>, b: Tensor<f16, [M, J, K]>, y: mut Tensor<f32, [M, I, K]>"
    )
    body = f"y[m, :, :] = select(index(J) <= {limit}, a[m, :, :], 0) @ b[m, :, :];"
    a, b = RNG.integers(-2, 3, (2, 3, 16, 16)).astype(np.float16)
    top = "const I = 16; const J = 16; const K = 16;"
    assert (load(kernel(parameters, body, "m in M by 2", top))(a, b) == np.tril(a) @ b).all()


def test_bitcast_and_the_approximate_tanh(load):
    parameters = "x: Tensor<f32, [M]>, bits: mut Tensor<u32, [M]>, y: mut Tensor<f32, [M]>"
    x = np.linspace(-6, 6, 101, dtype=np.float32)
    bits, y = load(
        kernel(parameters, "bits[m] = bitcast(x[m], to: u32); y[m] = tanh_approx(x[m]);")
    )(x)
    assert (bits == x.view(np.uint32)).all()
    np.testing.assert_allclose(y, np.tanh(x), rtol=2.0**-11)


# From the known-answer tests of Random123: the counter, the key, and the result.
PHILOX = [
    "00000000 00000000 00000000 00000000 00000000 00000000 6627e8d5 e169c58d bc57ac4c 9b00dbd8",
    "ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff 408f276d 41c83b0e a20bc7c6 6d5451fd",
    "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1",
]


def test_philox_gives_its_published_vectors(load):
    body = """
        let (a, b, c, d) = philox(x[m, 2], x[m, 1], x[m, 0]);
        y[m, 0] = a; y[m, 1] = b; y[m, 2] = c; y[m, 3] = d;"""
    words = np.array([[int(word, 16) for word in row.split()] for row in PHILOX], np.uint32)
    parameters = "x: Tensor<u64, [M, 3]>, y: mut Tensor<u32, [M, 4]>"
    philox = load(kernel(parameters, body, top="import std.random;"))
    assert (philox(words[:, :6].copy().view(np.uint64)) == words[:, 6:]).all()


def test_random_numbers_do_not_follow_the_tiling(load):
    body = "u[m] = uniform(7, 1, index(m)); z[m] = normal(7, 2, index(m));"
    outputs = "u: mut Tensor<f32, [M]>, z: mut Tensor<f32, [M]>"
    (u, z), again = (
        load(kernel(outputs, body, f"m in M by {length}", "import std.random;"))(M=4000)
        for length in (100, 512)
    )
    assert np.array_equal((u, z), again) and u.min() > 0 and u.max() < 1
    np.testing.assert_allclose(
        [u.mean(), u.var(), z.mean(), z.var()], [0.5, 1 / 12, 0, 1], atol=0.06
    )


def test_optional_parameters(load):
    parameters = "x: Tensor<f32, [M]>, bias: Tensor<f32, [M]> = 0, gain: f32 = 2, "
    parameters += "copy: mut Tensor<f32, [M]> = 0, y: mut Tensor<f32, [M]>"
    text = kernel(parameters, "copy[m] = x[m]; y[m] = x[m] * gain + bias[m];")
    scaled, x = load(text), np.arange(5, dtype=np.float32)
    assert (scaled(x) == 2 * x).all() and (scaled(x, x, 3) == 4 * x).all()
    assert np.array_equal(scaled(x, None, copy=np.zeros_like(x)), (x, 2 * x))
    assert "bias" not in repr(load(text, defines={"bias": "none"}))


def test_a_called_standard_kernel_takes_its_types_and_sizes_from_the_call(load):
    text = """
        import std.experts;
        import std.linear;
        kernel k<M>(
            x: Tensor<f32, [M, 8]>,
            w: Tensor<i8, [6, 8], Scale<f32>>,
            weights: mut Tensor<f32, [M, 2]>,
            ids: mut Tensor<i32, [M, 2]>,
        ) {
            var logits: Tensor<f32, [M, 6]>;
            linear(x, w, none, none, logits);
            topk_softmax(logits, weights, ids);
        }"""
    x, w = RNG.standard_normal((5, 8), np.float32), RNG.integers(-9, 9, (6, 8), np.int8)
    _, ids = load(text)(x, tensorc.Quantized(w, tensor_scale=0.5))
    assert (ids == (-x @ w.T).argsort(1)[:, :2]).all()


def test_a_setting_that_does_not_exist():
    with pytest.raises(tensorc.CompileError, match="or name .*`SILU`") as caught:
        tensorc.load("std.linear", "linear", defines={"ACTIVATION": "SWISH"})
    assert len(caught.value.diagnostics) == 1


def test_a_library_that_does_not_exist():
    with pytest.raises(tensorc.CompileError, match="no library 'std.atention'.*std.attention"):
        tensorc.load("std.atention")
