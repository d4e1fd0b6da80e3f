// One element in the reference evaluator: its value, and the interval that holds whatever a correct
// kernel may compute in its place. Each operation maps intervals to intervals and adds the rounding
// that docs/numerics.md allows it, so a tolerance is derived and never chosen.
//
// There are three kinds of cell. An ordinary one has low <= value <= high. A NaN that is certain
// has NaN throughout. An unknown one spans both infinities, and may also be NaN.
#pragma once

#include "ir/tile.h"

#include <math.h>

typedef struct Cell {
    union {
        double real;
        int64_t integer; // also a bool; a u64 keeps its bits
    };
    double low, high;
} Cell;

static inline Cell cell_real(double value) {
    return (Cell){.real = value, value, value};
}

static inline Cell cell_unknown(double value) {
    return (Cell){.real = value, -INFINITY, INFINITY};
}

static inline bool cell_is_unknown(Cell cell) {
    return cell.low == -INFINITY && cell.high == INFINITY;
}

static inline bool cell_is_nan(Cell cell) {
    return isnan(cell.low);
}

static inline bool cell_is_certain(Cell cell) {
    return !(cell.low < cell.high);
}

// The largest finite end of the interval, in magnitude.
static inline double cell_magnitude(Cell cell) {
    double low = isfinite(cell.low) ? fabs(cell.low) : 0;
    double high = isfinite(cell.high) ? fabs(cell.high) : 0;
    return low > high ? low : high;
}

// Half the distance from 1 to the next value of a float format.
static inline double unit_roundoff(const Format *format) {
    return ldexp(1, -1 - format->mantissa_bits);
}

// The same value, where a kernel may have any.
static inline Cell cell_anything(const Format *format, Cell cell) {
    cell.low = format_is_float(format) ? -INFINITY : format->lowest;
    cell.high = format_is_float(format) ? INFINITY : format->largest;
    return cell;
}

// Wraps `bits` to the format.
Cell cell_integer(const Format *format, uint64_t bits);
Cell cell_decode(const Format *format, uint64_t code);
uint64_t cell_encode(const Format *format, Cell cell);
double cell_value(const Format *format, Cell cell);
// The same number as a float, with nothing rounded.
Cell cell_as_real(const Format *format, Cell cell);

// The value of `cell`, and an interval that covers both.
Cell cell_either(Cell cell, Cell other);
// Moves each finite end outward by `relative` of its own magnitude, plus `absolute`.
Cell cell_widen(Cell cell, double relative, double absolute);
// Keeps the value, and lets a kernel have rounded it to the float format, or not.
Cell cell_may_round(const Format *format, Cell cell);
Cell cell_convert(const Format *from, const Format *to, Cell cell);
Cell cell_bitcast(const Format *from, const Format *to, Cell cell);

// Arithmetic on floats that allows for no rounding.
Cell cell_add(Cell a, Cell b);
Cell cell_negate(Cell a);
Cell cell_multiply(Cell a, Cell b);
Cell cell_divide(Cell a, Cell b);

// `format` is that of the last operand. An operation on one operand takes it twice.
Cell cell_math(Math math, const Format *format, const Cell *operands);
// Of `count` neighbours, taken in any order.
Cell cell_reduce(Math math, const Format *format, const Cell *cells, int64_t count);
// What `additions` roundings can cost a sum, relative to its largest partial sum.
double sum_error(const Format *format, int64_t additions);
