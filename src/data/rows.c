#include "data/rows.h"

#include "data/number.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { F32_MANTISSA = 23, F32_BIAS = 127, F32_INFINITY = 0x7f800000 };

static inline float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline int32_t bits_of(float value) {
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline uint32_t half_at(const uint8_t *bytes, int64_t index) {
    uint16_t half;
    memcpy(&half, bytes + sizeof half * index, sizeof half);
    return half;
}

// In f32's places, an f16 is 2^-112 of its value, also where it is subnormal.
static inline float float_of_half(uint32_t half) {
    uint32_t magnitude = (half & 0x7fff) << 13;
    uint32_t special = -(uint32_t)(magnitude >= 0x7c00 << 13) & F32_INFINITY;
    return float_of((uint32_t)bits_of(float_of(magnitude) * 0x1p112F) | special |
                    (half & 0x8000) << 16);
}

static void widen_bf16(const uint8_t *restrict bytes, int64_t count, float *restrict floats) {
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        floats[i] = float_of(half_at(bytes, i) << 16);
}

static void widen_f16(const uint8_t *restrict bytes, int64_t count, float *restrict floats) {
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        floats[i] = float_of_half(half_at(bytes, i));
}

void row_floats(const Array *array, int64_t row, float *restrict floats) {
    const uint8_t *restrict bytes = array->data + row * array_row_bytes(array);
    int64_t count = array_columns(array);
    if (array->format == FORMAT(F32)) {
        memcpy(floats, bytes, count * sizeof *floats);
    } else if (array->format == FORMAT(BF16)) {
        widen_bf16(bytes, count, floats);
    } else if (array->format == FORMAT(F16)) {
        widen_f16(bytes, count, floats);
    } else {
        for (int64_t i = 0; i < count; i++)
            floats[i] = (float)array_value(array, row * count + i);
    }
}

bool floats_range(const float *floats, int64_t count, float *low, float *high) {
    float least = 0, most = 0;
    int32_t others = 0;
#pragma omp simd reduction(min : least) reduction(max : most) reduction(| : others)
    for (int64_t i = 0; i < count; i++) {
        int32_t bits = bits_of(floats[i]), is_other = -((bits & F32_INFINITY) == F32_INFINITY);
        float value = float_of(bits & ~is_other);
        least = value < least ? value : least;
        most = value > most ? value : most;
        others |= is_other;
    }
    *low = least;
    *high = most;
    return !others;
}

bool has_quick_codes(const Format *format) {
    return format->bits <= 8 && format->specials != SPECIALS_FNUZ;
}

static inline float clamped(float value, float low, float high) {
    value = value > low ? value : low;
    return value < high ? value : high;
}

// Adding 1.5 * 2^23 rounds to a whole number, and leaves that in the low bits.
static void encode_integers(const Format *format, const float *floats, int64_t count, float step,
                            float zero, uint8_t *restrict codes) {
    float low = (float)format->lowest - zero, high = (float)format->largest - zero;
    int32_t offset = (int32_t)zero, mask = (1 << format->bits) - 1;
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        codes[i] = (bits_of(clamped(floats[i] / step, low, high) + 0x1.8p23F) + offset) & mask;
}

// Adding the power of two whose last place is the format's spacing rounds, and leaves the mantissa
// in the low bits. Its leading 1 counts as a step of the exponent.
static void encode_floats(const Format *format, const float *floats, int64_t count, float step,
                          uint8_t *restrict codes) {
    int drop = F32_MANTISSA - format->mantissa_bits, sign_drop = 32 - format->bits;
    int32_t lowest = (F32_BIAS + 1 - format_bias(format)) << F32_MANTISSA;
    int32_t lift = drop << F32_MANTISSA, sign = 1 << (format->bits - 1);
    float largest = (float)format->largest, normal = float_of(lowest);
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        float quotient = floats[i] / step, magnitude = fabsf(quotient);
        magnitude = magnitude < largest ? magnitude : largest;
        int32_t power = bits_of(magnitude > normal ? magnitude : normal) & F32_INFINITY;
        int32_t steps = bits_of(magnitude + float_of(power + lift)) - (power + lift);
        codes[i] = (((power - lowest) >> drop) + steps) | (bits_of(quotient) >> sign_drop & sign);
    }
}

void floats_encode(const Format *format, const float *floats, int64_t count, float step, float zero,
                   uint8_t *codes) {
    if (format_is_float(format))
        encode_floats(format, floats, count, step, codes);
    else
        encode_integers(format, floats, count, step, zero, codes);
}

void row_pack(const Array *array, int64_t row, const uint8_t *restrict codes) {
    uint8_t *restrict bytes = array->data + row * array_row_bytes(array);
    int64_t count = array_columns(array), bits = array->format->bits;
    int64_t pairs = bits == 4 ? count / 2 : 0;
#pragma omp simd
    for (int64_t i = 0; i < pairs; i++)
        bytes[i] = codes[2 * i] | codes[2 * i + 1] << 4;
    if (bits == 8)
        memcpy(bytes, codes, count);
    for (int64_t i = 2 * pairs; bits < 8 && i < count; i++)
        code_write(bytes, i, (int)bits, codes[i]);
}

void row_unpack(const Array *array, int64_t row, uint8_t *restrict codes) {
    const uint8_t *restrict bytes = array->data + row * array_row_bytes(array);
    int64_t count = array_columns(array), bits = array->format->bits;
    int64_t pairs = bits == 4 ? count / 2 : 0;
#pragma omp simd
    for (int64_t i = 0; i < pairs; i++) {
        codes[2 * i] = bytes[i] & 0xf;
        codes[2 * i + 1] = bytes[i] >> 4;
    }
    for (int64_t i = 2 * pairs; i < count; i++)
        codes[i] = (uint8_t)code_read(bytes, i, (int)bits);
}
