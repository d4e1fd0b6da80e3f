"""Random quantized tensors, built plane by plane so that NumPy alone knows what they mean."""

from dataclasses import dataclass

import numpy as np
from arrays import E4M3_VALUES, FP4_VALUES, Array, block_amax, nearest, spread


@dataclass
class Quantized:
    planes: dict
    meaning: Array


def flattened(inputs):
    """The inputs as `--in` names them, with each quantized tensor as its planes."""
    plain = {name: value for name, value in inputs.items() if not isinstance(value, Quantized)}
    return plain | {
        f"{name}.{plane}": array
        for name in inputs.keys() - plain.keys()
        for plane, array in inputs[name].planes.items()
    }


def blocks(shape, block):
    return (*shape[:-1], -(-shape[-1] // block))


def scaled(values, scales, block, zeros=0):
    meaning = (values.astype(float) - zeros) * spread(scales, block, values.shape[-1])
    return Quantized({"values": values, "scales": scales}, meaning)


def int4(rng, *shape, zero=None, step=0.02):
    """Groups of 128, with a plane of zero points unless `zero` is given."""
    values = rng.integers(0, 16, shape)
    scales = (step * rng.uniform(0.5, 2, blocks(shape, 128))).astype(np.float16)
    if zero is not None:
        return scaled(values, scales, 128, zero)
    zeros = rng.integers(0, 16, scales.shape)
    tensor = scaled(values, scales, 128, spread(zeros, 128, shape[-1]))
    tensor.planes["zeros"] = zeros
    return tensor


def rowwise_int8(rng, rows, length):
    scales = rng.uniform(0.002, 0.02, (rows, 1)).astype(np.float32)
    return scaled(rng.integers(-128, 128, (rows, length)), scales, length)


def fp8_values(rng, shape):
    return nearest(40 * rng.standard_normal(shape), E4M3_VALUES)


def block_fp8(rng, rows, length, block_rows):
    scales = rng.uniform(0.005, 0.05, blocks((-(-rows // block_rows), length), 128))
    scales = scales.astype(np.float32)
    tensor = scaled(fp8_values(rng, (rows, length)), np.repeat(scales, block_rows, 0)[:rows], 128)
    tensor.planes["scales"] = scales
    return tensor


def tensor_fp8(rng, *shape, scale):
    values = fp8_values(rng, shape)
    return Quantized({"values": values, "tensor_scale": scale}, values * scale)


def mxfp4(rng, *shape):
    return scaled(rng.choice(FP4_VALUES, shape), 2.0 ** rng.integers(-8, -3, blocks(shape, 32)), 32)


def nvfp4(rng, *shape, scale):
    scales = rng.choice(E4M3_VALUES[0x28:0x48], blocks(shape, 16))
    tensor = scaled(rng.choice(FP4_VALUES, shape), scales, 16)
    return Quantized(tensor.planes | {"tensor_scale": scale}, tensor.meaning * scale)


def nvfp4_steps(magnitudes, tensor_scale):
    """What a code of 1 means in each block."""
    scales = nearest(block_amax(magnitudes, 16) / 6 / tensor_scale, E4M3_VALUES)
    return np.maximum(scales, 2.0**-9) * tensor_scale


def fp4_codes(array, steps):
    return nearest(array / spread(steps, 16, array.shape[1]), FP4_VALUES[:8])


def to_nvfp4(array, tensor_scale):
    steps = nvfp4_steps(array, tensor_scale)
    return scaled(fp4_codes(array, steps), steps, 16).meaning


def assert_between(found, low, high):
    assert found.shape == low.shape
    assert np.all((low <= found) & (found <= high))


def assert_is_nvfp4(values, scales, tensor_scale, wanted, error):
    """The planes are those of some array within `error` of `wanted`."""
    least, most = np.maximum(np.abs(wanted) - error, 0), np.abs(wanted) + error
    steps = scales * tensor_scale
    assert_between(steps, nvfp4_steps(least, tensor_scale), nvfp4_steps(most, tensor_scale))
    assert_between(values, fp4_codes(wanted - error, steps), fp4_codes(wanted + error, steps))
