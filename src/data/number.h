// Codes and the numbers that they stand for, worked out from each format's row alone. A code is
// the element's bits, zero-extended.
#pragma once

#include "syntax/format.h"

#include <stdint.h>

// f16, bf16, f32 or f64: a format of plain numbers, and not of codes.
static inline bool format_is_wide_float(const Format *format) {
    return format_is_float(format) && format->role == ROLE_COMPUTATIONAL;
}

// Exact, except for a 64-bit integer beyond 2^53.
double number_decode(const Format *format, uint64_t code);

// As `as` converts from a float. A float rounds to nearest even; it overflows to infinity in a
// computational format and saturates in any other. f8e8m0 rounds the magnitude up. An integer
// truncates and saturates, with 0 for NaN.
uint64_t number_encode(const Format *format, double value);

// The value after encoding.
double number_round(const Format *format, double value);

// Whether rounding to nearest keeps the value: it neither overflows nor loses its sign, and an
// infinity or a NaN stays one. A bool takes only 0 and 1, and f8e8m0 only its own values.
bool number_in_range(const Format *format, double value);

// The distance between neighbours of a float format near `value`.
double number_spacing(const Format *format, double value);

// Element `index` of a row. It starts at bit index * bits, little-endian.
static inline uint64_t code_read(const uint8_t *row, int64_t index, int bits) {
    int shift = (int)(index * bits & 7);
    const uint8_t *bytes = row + (index * bits >> 3);
    uint64_t word = bytes[0];
    for (int i = 1; 8 * i < shift + bits; i++)
        word |= (uint64_t)bytes[i] << 8 * i;
    return word >> shift & UINT64_MAX >> (64 - bits);
}

static inline void code_write(uint8_t *row, int64_t index, int bits, uint64_t code) {
    int shift = (int)(index * bits & 7);
    uint8_t *bytes = row + (index * bits >> 3);
    uint64_t mask = UINT64_MAX >> (64 - bits) << shift, word = code << shift & mask;
    for (int i = 0; 8 * i < shift + bits; i++)
        bytes[i] = (uint8_t)((bytes[i] & ~(mask >> 8 * i)) | word >> 8 * i);
}
