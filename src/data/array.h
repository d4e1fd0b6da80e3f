// An array as files hold it: row-major, little-endian and dense, each row starting on a byte.
#pragma once

#include "support/arena.h"
#include "syntax/format.h"

#include <stdint.h>

enum { ARRAY_MAX_RANK = 8 };

typedef struct Array {
    const Format *format;
    int rank;
    int64_t shape[ARRAY_MAX_RANK];
    uint8_t *data;
} Array;

// The bytes of this machine's memory, which no array can exceed.
int64_t host_memory(void);

// A zeroed array.
Array array_new(Arena *arena, const Format *format, int rank, const int64_t *shape);

// Entry `index` of the first dimension, in the same data. The rank is 2 or more, or the elements
// are whole bytes.
Array array_slice(const Array *array, int64_t index);

// These give SIZE_OVERFLOW for a shape that is too large. A row is the last dimension.
int64_t shape_count(const int64_t *shape, int rank);
int64_t array_count(const Array *array);
int64_t array_bytes(const Array *array);
int64_t array_row_bytes(const Array *array);

static inline int64_t array_columns(const Array *array) {
    return array->rank > 0 ? array->shape[array->rank - 1] : 1;
}

static inline int64_t array_row_count(const Array *array) {
    return shape_count(array->shape, array->rank - 1);
}

// Elements are numbered in row-major order.
uint64_t array_code(const Array *array, int64_t index);
void array_set_code(const Array *array, int64_t index, uint64_t code);
double array_value(const Array *array, int64_t index);

// Steps `position` through `shape` in row-major order. Returns false when it wraps to zero.
bool position_next(int64_t *position, const int64_t *shape, int rank);
// The row-major number of a position, and its inverse.
int64_t position_index(const int64_t *position, const int64_t *shape, int rank);
void position_of_index(int64_t index, const int64_t *shape, int rank, int64_t *position);
// "[96, 256]"
const char *shape_string(Arena *arena, const int64_t *shape, int rank);
// The same for the position of an element.
const char *position_string(Arena *arena, const Array *array, int64_t index);
