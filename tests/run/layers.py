"""Small quantized layers as their libraries store them, and a model to hold one."""

import json

import numpy as np
from driver import entry_of, write_safetensors

FLOATS = "f32, [N, K]"
FP4 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
AWQ_ORDER = [0, 2, 4, 6, 1, 3, 5, 7]


def integers(low, high, *shape):
    return np.random.default_rng(len(shape) + sum(shape) + high).integers(low, high, shape)


def steps(*shape, dtype=np.float16):
    return (integers(1, 64, *shape) / 64).astype(dtype)


def small_float(codes, exponent_bits, mantissa_bits):
    exponent, mantissa = codes >> mantissa_bits & 2**exponent_bits - 1, codes % 2**mantissa_bits
    significand = (exponent > 0) + mantissa / 2**mantissa_bits
    magnitude = significand * 2.0 ** (np.maximum(exponent, 1) + 1 - 2 ** (exponent_bits - 1))
    return np.where(codes >> exponent_bits + mantissa_bits, -magnitude, magnitude)


def fp8(*shape):
    """An array's entry, and its numbers."""
    codes = integers(0x20, 0x50, *shape)
    return entry_of(codes.astype(np.uint8), "F8_E4M3"), small_float(codes, 4, 3)


def stream(fields, bits, dtype=np.int32, axis=-1):
    """Field i starts at bit i * bits of its row, which is padded to whole words."""
    rows = np.moveaxis(fields, axis, -1)
    flat = (rows[..., None] >> np.arange(bits) & 1).reshape(*rows.shape[:-1], -1)
    padding = -flat.shape[-1] % (8 * np.dtype(dtype).itemsize)
    flat = np.pad(flat, [(0, 0)] * (flat.ndim - 1) + [(0, padding)]).astype(np.uint8)
    words = np.ascontiguousarray(np.packbits(flat, -1, bitorder="little")).view(dtype)
    return np.moveaxis(words, -1, axis)


def reordered(fields):
    return fields.reshape(*fields.shape[:-1], -1, 8)[..., AWQ_ORDER].reshape(fields.shape)


class Groups:
    """An integer weight, with a scale and a zero point for each group along K."""

    def __init__(self, bits=4, shape=(32, 128), group=32, signed=False):
        low = -(2 ** (bits - 1)) if signed else 0
        planes = (*shape[:-1], -(-shape[-1] // group))
        self.bits, self.index = bits, np.arange(shape[-1]) // group
        self.codes = integers(low, low + 2**bits, *shape)
        self.zeros, self.scales = integers(low, low + 2**bits, *planes), steps(*planes)

    def meaning(self):
        return (self.codes - self.zeros[..., self.index]) * self.scales[..., self.index].astype("f")

    def gptq(self, version=1):
        zeros = stream(self.zeros.T - (version == 1 and self.bits == 3), self.bits)
        if version == 1 and self.bits != 3:
            zeros = zeros - np.int32(0xFFFFFFFF // (2**self.bits - 1))
        codes, index = stream(self.codes.T, self.bits, axis=0), self.index.astype(np.int32)
        return {"qweight": codes, "qzeros": zeros, "scales": self.scales.T, "g_idx": index}

    def gemm(self):
        codes, zeros = stream(reordered(self.codes.T), 4), stream(reordered(self.zeros.T), 4)
        return {"qweight": codes, "qzeros": zeros, "scales": self.scales.T}

    def padded(self, plane):
        return np.pad(plane, [(0, 0), (0, 32 - plane.shape[1])])

    def gemv(self):
        zeros, scales = stream(self.padded(self.zeros), 4), self.padded(self.scales)
        return {"qweight": stream(self.codes, 4), "qzeros": zeros, "scales": scales}

    def gemv_fast(self):
        n, k = self.codes.shape
        codes = reordered(self.codes.reshape(n, -1, 4, 4, 2).swapaxes(2, 3).reshape(n, k))
        codes = codes.reshape(n // 4, 4, k // 64, 64).swapaxes(1, 2).reshape(n // 4, -1)
        zeros = self.padded(-(self.scales * self.zeros).astype(np.float16)).T
        scales = self.padded(self.scales).T
        return {"qweight": stream(codes, 4, np.int16), "qzeros": zeros, "scales": scales}

    def pack_quantized(self):
        return {
            "weight_packed": stream(self.codes, self.bits),
            "weight_zero_point": stream(self.zeros, self.bits, axis=-2),
            "weight_scale": self.scales,
            "weight_shape": np.array(self.codes.shape),
        }


def write_model(folder, arrays, config=None, prefix="l.", metadata=None):
    """Returns the place of the layer."""
    (folder / "m").mkdir(exist_ok=True)
    arrays = {prefix + name: array for name, array in arrays.items() if array is not None}
    write_safetensors(folder / "m/model.safetensors", arrays, metadata)
    if config is not None:
        (folder / "m/config.json").write_text(json.dumps({"quantization_config": config}))
    return f"m/model.safetensors:{prefix.rstrip('.')}"


def assert_means(folder, place, wanted, *types, rtol=0.0):
    """In each of the types, and as plain floats."""
    extents = "E, N, K" if wanted.ndim == 3 else "N, K"
    for tensor_type in (*types, f"f32, [{extents}]"):
        meaning = folder.convert(tensor_type, place, extents=extents)
        assert meaning.shape == wanted.shape
        np.testing.assert_allclose(meaning, wanted, rtol=rtol, err_msg=tensor_type)


def gptq_config(**fields):
    return {"quant_method": "gptq", "bits": 4, "group_size": 32} | fields


def ct_config(format="pack-quantized", **fields):
    weights = {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 32} | fields
    groups = {"group_0": {"targets": ["Linear"], "weights": weights}}
    return {"quant_method": "compressed-tensors", "format": format, "config_groups": groups}


GPTQ_TYPES = ["GroupInt4<N, K, 32>", "GroupGPTQ<N, K, 32>"]


def nvfp4(*shape):
    codes = integers(0, 16, *shape)
    entry, scales = fp8(*shape[:-1], shape[-1] // 16)
    arrays = {"weight": stream(codes, 4, np.uint8), "weight_scale": entry}
    arrays["weight_scale_2"] = np.float32(0.25).reshape(())
    return arrays, FP4[codes] * scales.repeat(16, -1) / 4


INT8 = {"weight": np.ones((2, 32), np.int8), "weight_scale": steps(2)}
