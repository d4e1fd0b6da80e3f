"""A transformer's operations in plain NumPy, in f64, with the bounds on a kernel's error."""

import numpy as np
from arrays import assert_within

# Half a unit in the last place, relative to the value.
F16, BF16, F32 = 2.0**-11, 2.0**-8, 2.0**-24
F16_SMALLEST = 2.0**-24


def product(x, w, served=0.0):
    """x · wᵀ and its error bound. `served` is the rounding of the operands as they are decoded."""
    x, w = x.astype(float), w.astype(float).swapaxes(-1, -2)
    return x @ w, (served + 4 * (x.shape[-1] + 2) * F32) * (np.abs(x) @ np.abs(w))


def assert_rounds(found, wanted, error, rounding):
    assert_within(found, wanted, error + rounding * (np.abs(wanted) + error) + F16_SMALLEST)


def softmax(scores):
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True, initial=-np.inf))
    return weights / weights.sum(axis=-1, keepdims=True)


def attend(q, k, v, visible=True):
    """Attention over the last two axes, and the sum of its terms' magnitudes."""
    scores = q.astype(float) @ k.astype(float).swapaxes(-1, -2) / np.sqrt(q.shape[-1])
    weights = softmax(np.where(visible, scores, -np.inf))
    return weights @ v, weights @ np.abs(v)


def swiglu(x, gate, up):
    (gated, gated_error), (linear, linear_error) = product(x, gate), product(x, up)
    silu = gated / (1 + np.exp(-gated))
    error = 1.1 * gated_error * np.abs(linear) + np.abs(silu) * linear_error  # silu's slope < 1.1
    return silu * linear, error + 2.0**-17 * np.abs(silu * linear)


def causal_attention(q, k, v):
    """For arrays of [token, head, depth], where groups of q's heads share a head of k and v."""
    k, v = (np.repeat(each, q.shape[1] // each.shape[1], axis=1) for each in (k, v))
    results = attend(*(each.swapaxes(0, 1) for each in (q, k, v)), np.tri(len(q), dtype=bool))
    return [each.swapaxes(0, 1) for each in results]


def rmsnorm(x, gain, eps):
    return x / np.sqrt(np.mean(x.astype(float) ** 2, axis=-1, keepdims=True) + eps) * gain


def rope_tables(positions, depth):
    angles = np.outer(np.arange(positions), 10000.0 ** (-np.arange(0, depth, 2) / depth))
    return np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)


def rope(x, cosines, sines):
    """Turns x[token, head, :] as complex numbers, whose real parts are the first half."""
    real, imaginary = np.split(x.astype(float), 2, axis=-1)
    turned = (real + 1j * imaginary) * (cosines + 1j * sines)[:, None]
    return np.concatenate([turned.real, turned.imag], axis=-1)
