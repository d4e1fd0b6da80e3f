// PTX's types, and exact conversion between its floating-point formats and double.
// The conversions have no branches, so that loops over a warp's lanes vectorize.
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { LANES = 32 };
#define FOR_LANES(lane)                                                                            \
    for (int lane = 0; lane < LANES; lane++) // NOLINT(bugprone-macro-parentheses)

// Compiles a function once per x86-64 vector level; the loader picks the best for the machine.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__) &&                 \
    (__GNUC__ >= 12 || __clang_major__ >= 19)
#define VECTORIZED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define VECTORIZED
#endif
#define INLINE static inline __attribute__((always_inline))

typedef struct FloatFormat {
    int exponent_bits, mantissa_bits;
    uint32_t largest;  // the code of the largest finite value
    uint32_t infinity; // what overflow gives without saturation
    uint32_t nan;      // what NaN converts to
    int padding;       // unused low bits
    int scale_only;    // 1 for no sign, no zero and no subnormals
} FloatFormat;

typedef enum TypeKind {
    KIND_BITS,
    KIND_UNSIGNED,
    KIND_SIGNED,
    KIND_FLOAT,
    KIND_PREDICATE
} TypeKind;

typedef struct PtxType {
    const char *name;
    int bits; // of the whole value
    TypeKind kind;
    int parts;                 // elements packed in it
    const FloatFormat *format; // of each element; NULL for f64, which needs no conversion
} PtxType;

// Returns NULL if `name` (without its dot) is no type.
const PtxType *ptx_find_type(const char *name, size_t length);

static inline const PtxType *type_named(const char *name) {
    return name ? ptx_find_type(name, strlen(name)) : NULL;
}

extern const FloatFormat ptx_f16, ptx_f32;
extern const PtxType ptx_e2m1_in_byte; // in bits 5:2, as the f8f6f4 kinds hold it

typedef enum Rounding { ROUND_EVEN, ROUND_ZERO, ROUND_DOWN, ROUND_UP, ROUND_AWAY } Rounding;

INLINE double double_of(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

INLINE uint64_t bits_of(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

INLINE float single(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

INLINE uint32_t raw_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

// Any NaN becomes the one that a GPU produces.
INLINE uint32_t single_bits(float value) {
    return isnan(value) ? 0x7fffffff : raw_bits(value);
}

INLINE uint64_t low_bits(int count) {
    return count >= 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}

// Element `index` of a run of elements of up to 8 bits, lowest bits first.
INLINE uint8_t packed_element(const uint8_t *bytes, int index, int bits) {
    int first = index * bits, last = first + bits - 1;
    return (bytes[first / 8] | bytes[last / 8] << 8) >> first % 8 & low_bits(bits);
}

INLINE int64_t format_bias(FloatFormat format) {
    return (1 << (format.exponent_bits - 1)) - 1;
}

// With the sign, and without padding.
INLINE int format_bits(FloatFormat format) {
    return format.exponent_bits + format.mantissa_bits + 1 - format.scale_only;
}

INLINE double smallest_normal(FloatFormat format) {
    return double_of((uint64_t)(1024 - format_bias(format)) << 52);
}

// Bits above the format's own are ignored.
INLINE double float_decode(FloatFormat format, uint64_t bits) {
    int width = format.exponent_bits + format.mantissa_bits;
    int64_t code = (bits >> format.padding) & low_bits(width);
    uint64_t sign = (bits >> (format.padding + width) & (1 - format.scale_only)) << 63;
    int64_t first_normal = (int64_t)(1 - format.scale_only) << format.mantissa_bits;
    int64_t infinity = format.infinity == format.nan ? -1 : (int64_t)format.infinity;
    uint64_t wide = (code << (52 - format.mantissa_bits)) + ((1023 - format_bias(format)) << 52);
    double subnormal = double_of(wide + (UINT64_C(1) << 52)) - smallest_normal(format);
    wide = code < first_normal ? bits_of(subnormal) & INT64_MAX : wide;
    wide = code > format.largest ? bits_of(NAN) : wide;
    wide = code == infinity ? bits_of(INFINITY) : wide;
    return double_of(wide | sign);
}

// The same in half the width, for any format with a sign and at most 8 exponent bits.
INLINE float float_decode_single(FloatFormat format, uint32_t bits) {
    int width = format.exponent_bits + format.mantissa_bits;
    int32_t code = (int32_t)(bits >> format.padding & (uint32_t)low_bits(width));
    uint32_t sign = bits >> (format.padding + width) << 31;
    int32_t infinity = format.infinity == format.nan ? -1 : (int32_t)format.infinity;
    uint32_t rebias = (uint32_t)(127 - format_bias(format)) << 23;
    float value = single(((uint32_t)code << (23 - format.mantissa_bits)) + rebias);
    float subnormal = value + value - single(rebias + (1 << 23));
    value = rebias && code < 1 << format.mantissa_bits ? subnormal : value;
    value = code > (int32_t)format.largest ? NAN : value;
    value = code == infinity ? INFINITY : value;
    return single(raw_bits(value) | sign);
}

INLINE uint64_t float_encode(FloatFormat format, double value, Rounding rounding, bool saturate) {
    int64_t magnitude = bits_of(value) & INT64_MAX, negative = bits_of(value) >> 63;
    negative &= (1 - format.scale_only);
    int64_t exponent = magnitude >> 52, lowest = 1024 - format_bias(format) - format.scale_only;
    uint64_t significand = magnitude - ((exponent > 1 ? exponent - 1 : 0) << 52);
    int64_t above = exponent > lowest ? exponent - lowest : 0;
    int64_t below = exponent < lowest ? lowest - exponent : 0;
    int64_t cut = 52 - format.mantissa_bits + below;
    cut = cut < 60 ? cut : 60;

    // The magnitude goes up if the dropped bits, moved to the top of a word, pass a threshold.
    static const uint64_t thresholds[][2] = {
        // for a positive and for a negative value
        [ROUND_EVEN] = {UINT64_C(1) << 63, UINT64_C(1) << 63},
        [ROUND_ZERO] = {UINT64_MAX, UINT64_MAX},
        [ROUND_DOWN] = {UINT64_MAX, 0},
        [ROUND_UP] = {0, UINT64_MAX},
        [ROUND_AWAY] = {INT64_MAX, INT64_MAX},
    };
    uint64_t threshold =
        (thresholds[rounding][0] & (negative - 1)) | (thresholds[rounding][1] & -negative);
    uint64_t kept = significand >> cut, dropped = significand << (64 - cut);
    uint64_t breaks_tie = kept & (threshold >> 63);
    int64_t code = (dropped | breaks_tie) > threshold ? kept + 1 : kept;
    code += above << format.mantissa_bits;
    code -= format.scale_only;
    code = code < 0 ? 0 : code;

    int64_t beyond = format.infinity - (format.infinity - format.largest) * saturate;
    int64_t overflow = threshold == UINT64_MAX ? format.largest : beyond;
    code = code > format.largest ? overflow : code;
    code = exponent == 2047 ? beyond : code;
    code |= negative << (format.exponent_bits + format.mantissa_bits);
    code = magnitude > (int64_t)bits_of(INFINITY) ? format.nan : code;
    return (uint64_t)code << format.padding;
}

// Decodes the element at bit `shift` of each lane. A NULL format is f64.
void sim_decode_lanes(const FloatFormat *format, const uint64_t *restrict bits, int shift,
                      double *restrict values);
// Encodes each lane and ORs it in at bit `shift`.
void sim_encode_lanes(const FloatFormat *format, const double *restrict values, Rounding rounding,
                      bool saturate, int shift, uint64_t *restrict bits);
// Decodes the element at bit `shift` of each word, which a float must hold exactly. `count` is a
// multiple of 32.
void sim_decode_operands(const PtxType *type, const uint32_t *restrict words, int shift, int count,
                         float *restrict values);
