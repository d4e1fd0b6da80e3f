// Loops over whole rows of numbers, written so that the C compiler turns them into vector code.
// Each gives the bits that number.h would, one element at a time.
#pragma once

#include "data/array.h"

// Rounds a row to f32. Rows are numbered through all but the last dimension.
void row_floats(const Array *array, int64_t row, float *floats);

// The least and the greatest of the finite values and 0. Returns whether all are finite.
bool floats_range(const float *floats, int64_t count, float *low, float *high);

// Whether floats_encode takes the format.
bool has_quick_codes(const Format *format);
// The codes of floats / step + zero, rounded and saturated. The quotients must be finite.
void floats_encode(const Format *format, const float *floats, int64_t count, float step, float zero,
                   uint8_t *codes);

// Between a row and a byte for each of its codes, which have at most 8 bits.
void row_pack(const Array *array, int64_t row, const uint8_t *codes);
void row_unpack(const Array *array, int64_t row, uint8_t *codes);
