#include "data/number.h"

#include <assert.h>
#include <math.h>
#include <string.h>

static uint64_t low_bits(int count) {
    return (unsigned)count >= 64 ? UINT64_MAX : ((uint64_t)1 << count) - 1;
}

// 2^exponent, for the exponent of a normal double.
static double power_of_two(int exponent) {
    uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double value;
    memcpy(&value, &bits, sizeof(value));
    return value;
}

// The exponent that `value` has in the format: subnormals share the lowest.
static int exponent_in(const Format *format, double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof(bits));
    int exponent = (int)(bits >> 52 & 0x7ff) - 1023, lowest = 1 - format_bias(format);
    return exponent < lowest ? lowest : exponent;
}

static bool is_exponent_only(const Format *format) {
    return format->lowest > 0;
}

static double decode_float(const Format *format, uint64_t code) {
    int mantissa_bits = format->mantissa_bits, width = format->exponent_bits + mantissa_bits;
    assert(mantissa_bits >= 0 && mantissa_bits <= 23);
    assert(format->exponent_bits >= 1 && format->exponent_bits <= 8);
    uint64_t magnitude = code & low_bits(width), mantissa = code & low_bits(mantissa_bits);
    int exponent = (int)(magnitude >> mantissa_bits);
    double value;
    if (format->specials == SPECIALS_NAN && magnitude == low_bits(width))
        return NAN;
    if (format->specials == SPECIALS_FNUZ && !magnitude && code & (low_bits(width) + 1))
        return NAN;
    if (is_exponent_only(format))
        return power_of_two(exponent - format_bias(format));
    if (format->specials == SPECIALS_IEEE && exponent == (int)low_bits(format->exponent_bits))
        value = mantissa ? NAN : INFINITY;
    else if (exponent == 0)
        value = (double)mantissa * power_of_two(1 - format_bias(format) - mantissa_bits);
    else
        value = (double)(mantissa + low_bits(mantissa_bits) + 1) *
                power_of_two(exponent - format_bias(format) - mantissa_bits);
    return code & (low_bits(width) + 1) ? -value : value;
}

double number_decode(const Format *format, uint64_t code) {
    if (format == FORMAT(F64)) {
        double value;
        memcpy(&value, &code, sizeof(value));
        return value;
    }
    if (format_is_float(format))
        return decode_float(format, code);
    return format == FORMAT(U64) ? (double)code : (double)integer_wrap(format, code);
}

static uint64_t encode_exponent(const Format *format, double value) {
    if (isnan(value))
        return low_bits(format->bits);
    int exponent;
    double fraction = frexp(fmin(fmax(fabs(value), format->lowest), format->largest), &exponent);
    return (uint64_t)exponent - (fraction == 0.5) + format_bias(format);
}

static uint64_t encode_float(const Format *format, double value) {
    int mantissa_bits = format->mantissa_bits, width = format->exponent_bits + mantissa_bits;
    bool is_fnuz = format->specials == SPECIALS_FNUZ;
    if (isnan(value)) // all ones is the largest value in a format without NaN
        return low_bits(width) + is_fnuz;
    uint64_t sign = (uint64_t)(signbit(value) != 0) << width;
    double limit = format->role == ROLE_COMPUTATIONAL ? power_of_two(format_bias(format) + 1)
                                                      : format->largest;
    double magnitude = fabs(value) < limit ? fabs(value) : limit;
    int exponent = exponent_in(format, magnitude);
    // A carry out of the mantissa lands in the exponent, and from the top one gives infinity.
    uint64_t steps = (uint64_t)llrint(magnitude * power_of_two(mantissa_bits - exponent));
    uint64_t code = ((uint64_t)(exponent + format_bias(format) - 1) << mantissa_bits) + steps;
    return is_fnuz && !code ? 0 : sign | code;
}

static uint64_t encode_integer(const Format *format, double value) {
    int magnitude_bits = format->bits - (format->kind == KIND_SIGNED);
    if (isnan(value))
        return 0;
    if (value >= format->largest)
        return low_bits(magnitude_bits);
    value = fmax(value, format->lowest);
    return (value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value) & low_bits(format->bits);
}

uint64_t number_encode(const Format *format, double value) {
    if (format == FORMAT(F64)) {
        uint64_t code;
        memcpy(&code, &value, sizeof(code));
        return code;
    }
    if (format->kind == KIND_BOOL)
        return value != 0;
    if (!format_is_float(format))
        return encode_integer(format, value);
    return is_exponent_only(format) ? encode_exponent(format, value) : encode_float(format, value);
}

double number_round(const Format *format, double value) {
    return number_decode(format, number_encode(format, value));
}

double number_spacing(const Format *format, double value) {
    return ldexp(1, exponent_in(format, value) - format->mantissa_bits);
}

bool number_in_range(const Format *format, double value) {
    if (!isfinite(value))
        return format->specials == SPECIALS_IEEE ||
               (format->specials != SPECIALS_NONE && isnan(value));
    if (format->kind == KIND_BOOL || is_exponent_only(format))
        return number_round(format, value) == value;
    if (format_is_integer(format)) // `largest` is not exact for 64 bits
        return rint(value) >= format->lowest &&
               rint(value) < power_of_two(format->bits - (format->kind == KIND_SIGNED));
    if (fabs(value) <= format->largest)
        return true;
    double spacing = number_spacing(format, format->largest);
    return rint(fabs(value) / spacing) * spacing <= format->largest;
}
