// The arithmetic of tensor_core.c in floats and 32-bit integers, which fill host vectors twice as
// well. Within the ranges below every step is as exact as it is there, so the sums have the same
// bits.
#include "sim/tensor_core.h"

// A product then lies within 2^±60, a sum that is not zero above 2^-85, and no scale overflows.
enum { OPERAND_RANGE = 30, SUM_RANGE = 64 };
enum { BIAS = 127, NO_EXPONENT = -1000 }; // that of zero
enum { LEAST_EXPONENT = -100 };           // for lining up terms that are all zero
// A term is below 2^27, so an integer holds the sum of this many.
enum { RUN = 8 };

typedef struct Exponents {
    _Alignas(32) int16_t a[MAX_DEPTH][TILE_ROWS];
    int16_t b[MAX_DEPTH][TILE_COLUMNS];
} Exponents;

INLINE int32_t exponent_of(float value) {
    return (int32_t)(raw_bits(value) >> 23 & 0xff) - BIAS;
}

INLINE float power_of_two(int32_t exponent) {
    return single((uint32_t)(exponent + BIAS) << 23);
}

// Whether every value is zero or within 2^±range.
INLINE bool is_ordinary(const float *values, int count, int32_t range) {
    uint32_t least = UINT32_MAX, most = 0;
    for (int i = 0; i < count; i++) {
        uint32_t magnitude = raw_bits(values[i]) & INT32_MAX;
        least = magnitude - 1 < least ? magnitude - 1 : least; // which zero does not lower
        most = magnitude > most ? magnitude : most;
    }
    return least >= raw_bits(power_of_two(-range)) && most < raw_bits(power_of_two(range));
}

// A subnormal has its format's lowest exponent.
INLINE void find_exponents(const float *restrict values, int count, int16_t lowest,
                           int16_t *restrict exponents) {
    for (int i = 0; i < count; i++) {
        int16_t exponent = (int16_t)exponent_of(values[i]);
        exponents[i] = (int16_t)(exponent == -BIAS   ? NO_EXPONENT
                                 : exponent > lowest ? exponent
                                                     : lowest);
    }
}

// The scales that leave `term_bits` of each sum's largest term before the point.
INLINE void find_scales(const Exponents *exponents, int first, int end, int term_bits,
                        const float *restrict sums, float *restrict scales) {
    _Alignas(32) int16_t largest[TILE_SUMS];
    for (int i = 0; i < TILE_SUMS; i++) {
        int16_t exponent = (int16_t)exponent_of(sums[i]);
        largest[i] = (int16_t)(exponent < LEAST_EXPONENT ? LEAST_EXPONENT : exponent);
    }
    for (int k = first; k < end; k++) {
        for (int column = 0; column < TILE_COLUMNS; column++) {
            int16_t *most = &largest[column * TILE_ROWS];
            FOR_ROWS (row) {
                int16_t exponent = (int16_t)(exponents->a[k][row] + exponents->b[k][column]);
                most[row] = (int16_t)(exponent > most[row] ? exponent : most[row]);
            }
        }
    }
    for (int i = 0; i < TILE_SUMS; i++)
        scales[i] = power_of_two(term_bits - largest[i]);
}

// Sums up to RUN products of one column, each cut to an integer after scaling.
INLINE void add_run(const MatrixTile *tile, int column, int first, int end,
                    const float *restrict scales, int32_t *restrict totals) {
    int32_t run[TILE_ROWS] = {0};
    for (int k = first; k < end; k++)
        FOR_ROWS (row)
            run[row] += (int32_t)(tile->a[k][row] * tile->b[k][column] * scales[row]);
    memcpy(totals, run, sizeof run);
}

INLINE void add_group(const MatrixTile *tile, int first, int end, int sum_bits,
                      const float *restrict scales, float *restrict sums) {
    _Alignas(32) double totals[TILE_SUMS];
    _Alignas(32) int32_t runs[TILE_SUMS];
    for (int i = 0; i < TILE_SUMS; i++)
        totals[i] = (int32_t)(sums[i] * scales[i]);
    for (; first < end; first += RUN) {
        for (int column = 0; column < TILE_COLUMNS; column++)
            add_run(tile, column, first, first + RUN < end ? first + RUN : end,
                    scales + column * TILE_ROWS, runs + column * TILE_ROWS);
        for (int i = 0; i < TILE_SUMS; i++)
            totals[i] += runs[i];
    }
    for (int i = 0; i < TILE_SUMS; i++) {
        float cut = (float)double_of(bits_of(totals[i]) & ~low_bits(52 - sum_bits));
        sums[i] = cut * power_of_two(-exponent_of(scales[i]));
    }
}

VECTORIZED bool sim_tile_multiply_ordinary(MatrixTile *tile, DotModel model, float a_lowest,
                                           float b_lowest) {
    const float *a = (float *)tile->a, *b = (float *)tile->b;
    double *exact = (double *)tile->sums;
    _Alignas(32) float sums[TILE_SUMS], scales[TILE_SUMS];
    uint64_t lost = 0; // tcgen05 can scale a sum below what a float holds
    for (int i = 0; i < TILE_SUMS; i++) {
        sums[i] = (float)exact[i];
        lost |= bits_of(sums[i]) ^ bits_of(exact[i]);
    }
    if (lost || !is_ordinary(sums, TILE_SUMS, SUM_RANGE) ||
        !is_ordinary(a, tile->depth * TILE_ROWS, OPERAND_RANGE) ||
        !is_ordinary(b, tile->depth * TILE_COLUMNS, OPERAND_RANGE))
        return false;
    Exponents exponents;
    find_exponents(a, tile->depth * TILE_ROWS, (int16_t)exponent_of(a_lowest),
                   (int16_t *)exponents.a);
    find_exponents(b, tile->depth * TILE_COLUMNS, (int16_t)exponent_of(b_lowest),
                   (int16_t *)exponents.b);
    for (int first = 0; first < tile->depth; first += model.group) {
        int end = first + model.group < tile->depth ? first + model.group : tile->depth;
        find_scales(&exponents, first, end, model.term_bits, sums, scales);
        add_group(tile, first, end, model.sum_bits, scales, sums);
    }
    for (int i = 0; i < TILE_SUMS; i++)
        exact[i] = sums[i];
    return true;
}
