// A tensor core multiplies exactly, lines a group of products and the accumulator up with the
// largest of their exponents, cuts each toward zero, adds them exactly, and cuts the sum.
// All of that is exact in doubles, which also carry infinity and NaN through as the hardware does.
#include "sim/tensor_core.h"

#define EXPONENT_MASK (UINT64_C(0x7ff) << 52)

// What is multiplied, or the powers of two that stand for its exponents.
typedef struct Factors {
    _Alignas(64) double a[MAX_DEPTH][TILE_ROWS];
    double b[MAX_DEPTH][TILE_COLUMNS];
} Factors;

typedef Factors Exponents;

// A subnormal has its format's lowest exponent. Zero, infinity and NaN take no part.
INLINE double exponent_of(double value, double lowest) {
    double power = double_of(bits_of(value) & EXPONENT_MASK);
    double raised = power > lowest ? power : lowest;
    return power > 0 && power < INFINITY ? raised : 0;
}

INLINE void widen(const MatrixTile *restrict tile, double a_lowest, double b_lowest,
                  Factors *restrict factors, Exponents *restrict exponents) {
    for (int k = 0; k < tile->depth; k++) {
        for (int row = 0; row < TILE_ROWS; row++)
            exponents->a[k][row] = exponent_of(factors->a[k][row] = tile->a[k][row], a_lowest);
        for (int column = 0; column < TILE_COLUMNS; column++)
            exponents->b[k][column] =
                exponent_of(factors->b[k][column] = tile->b[k][column], b_lowest);
    }
}

// Adds the products `first` to `end` to one column, leaving the sums exact.
INLINE void add_group(const MatrixTile *tile, const Factors *factors, const Exponents *exponents,
                      int column, int first, int end, int term_bits, double *restrict sums) {
    double lowest = smallest_normal(*tile->sum_type->format);
    double largest[TILE_ROWS], scales[TILE_ROWS], totals[TILE_ROWS];
    FOR_ROWS (row)
        largest[row] = exponent_of(sums[row], lowest);
    for (int k = first; k < end; k++) {
        FOR_ROWS (row) {
            double exponent = exponents->a[k][row] * exponents->b[k][column];
            largest[row] = exponent > largest[row] ? exponent : largest[row];
        }
    }
    FOR_ROWS (row) {
        uint64_t power = bits_of(largest[row] > 0 ? largest[row] : 1);
        scales[row] = double_of(((uint64_t)(2046 + term_bits) << 52) - power);
        largest[row] = double_of(power - ((uint64_t)term_bits << 52));
        totals[row] = trunc(sums[row] * scales[row]) + 0.0;
    }
    for (int k = first; k < end; k++) {
        FOR_ROWS (row)
            totals[row] += trunc(factors->a[k][row] * factors->b[k][column] * scales[row]);
    }
    FOR_ROWS (row)
        sums[row] = totals[row] * largest[row];
}

static void round_to_nearest(const FloatFormat *format, double sums[TILE_COLUMNS][TILE_ROWS]) {
    for (int first = 0; first < TILE_COLUMNS * TILE_ROWS; first += LANES) {
        uint64_t bits[LANES] = {0};
        sim_encode_lanes(format, (double *)sums + first, ROUND_EVEN, false, 0, bits);
        sim_decode_lanes(format, bits, 0, (double *)sums + first);
    }
}

INLINE double cut_to_single(double sum, int sum_bits) {
    double cut = double_of(bits_of(sum) & ~low_bits(52 - sum_bits));
    double subnormal = trunc(cut * 0x1p149) * 0x1p-149, overflowed = cut * INFINITY;
    return fabs(cut) < 0x1p-126 ? subnormal : fabs(cut) >= 0x1p128 ? overflowed : cut;
}

// The formats give the operands' lowest exponents.
VECTORIZED static void multiply_fused(MatrixTile *tile, DotModel model, const FloatFormat *a_format,
                                      const FloatFormat *b_format) {
    double a_lowest = smallest_normal(*a_format), b_lowest = smallest_normal(*b_format);
    bool is_single = tile->sum_type->format == &ptx_f32;
    if (is_single && sim_tile_multiply_ordinary(tile, model, (float)a_lowest, (float)b_lowest))
        return;
    Factors factors;
    Exponents exponents;
    widen(tile, a_lowest, b_lowest, &factors, &exponents);
    for (int first = 0; first < tile->depth; first += model.group) {
        int end = first + model.group < tile->depth ? first + model.group : tile->depth;
        for (int column = 0; column < TILE_COLUMNS; column++) {
            double *sums = tile->sums[column];
            add_group(tile, &factors, &exponents, column, first, end, model.term_bits, sums);
            if (is_single)
                FOR_ROWS (row)
                    sums[row] = cut_to_single(sums[row], model.sum_bits);
        }
        if (!is_single)
            round_to_nearest(tile->sum_type->format, tile->sums);
    }
}

// FP8 without its own hardware: two f16 groups from zero, the first over the k whose bit 1 is
// clear, and then an ordinary addition of the accumulator.
static void multiply_widened(MatrixTile *tile) {
    MatrixTile wide;
    wide.depth = tile->depth;
    wide.sum_type = tile->sum_type;
    memset(wide.sums, 0, sizeof wide.sums);
    for (int k = 0; k < tile->depth; k++) {
        int to = (k & 2 ? tile->depth / 2 : 0) + k / 4 * 2 + k % 2;
        memcpy(wide.a[to], tile->a[k], sizeof wide.a[to]);
        memcpy(wide.b[to], tile->b[k], sizeof wide.b[to]);
    }
    multiply_fused(&wide, (DotModel){tile->depth / 2, 25, 23}, &ptx_f16, &ptx_f16);
    for (int column = 0; column < TILE_COLUMNS; column++)
        FOR_ROWS (row)
            tile->sums[column][row] += wide.sums[column][row];
    round_to_nearest(tile->sum_type->format, tile->sums);
}

VECTORIZED static void multiply_integers(MatrixTile *tile) {
    for (int column = 0; column < TILE_COLUMNS; column++) {
        float dots[TILE_ROWS] = {0}; // below 2^21, so they are exact
        for (int k = 0; k < tile->depth; k++)
            FOR_ROWS (row)
                dots[row] += tile->a[k][row] * tile->b[k][column];
        FOR_ROWS (row)
            tile->sums[column][row] += dots[row];
    }
}

void sim_tile_multiply(MatrixTile *tile, DotModel model) {
    if (tile->sum_type->kind != KIND_FLOAT)
        multiply_integers(tile);
    else if (model.group == 0)
        multiply_widened(tile);
    else
        multiply_fused(tile, model, tile->a_type->format, tile->b_type->format);
}

// The scales are powers of two, so they only move the operands' exponents.
VECTORIZED static void multiply_shifted(MatrixTile *tile, const TileScales *scales) {
    Exponents exponents;
    Factors scaled;
    widen(tile, smallest_normal(*tile->a_type->format), smallest_normal(*tile->b_type->format),
          &scaled, &exponents);
    for (int k = 0; k < tile->depth; k++) {
        FOR_ROWS (row) {
            scaled.a[k][row] *= scales->a[0][row];
            exponents.a[k][row] *= scales->a[0][row];
        }
        for (int column = 0; column < TILE_COLUMNS; column++) {
            scaled.b[k][column] *= scales->b[0][column];
            exponents.b[k][column] *= scales->b[0][column];
        }
    }
    for (int column = 0; column < TILE_COLUMNS; column++) {
        double *sums = tile->sums[column];
        add_group(tile, &scaled, &exponents, column, 0, tile->depth, 25, sums);
        FOR_ROWS (row)
            sums[row] = cut_to_single(sums[row], 23);
    }
}

// Each 16 products are summed exactly and scaled. The four sums then stand in for products, with
// the exponents of their scales.
VECTORIZED static void multiply_in_quarters(MatrixTile *tile, const TileScales *scales) {
    enum { QUARTERS = 4, QUARTER_DEPTH = MAX_DEPTH / QUARTERS };
    double lowest = smallest_normal(*scales->type->format);
    Exponents exponents;
    Factors terms;
    for (int column = 0; column < TILE_COLUMNS; column++) {
        for (int quarter = 0; quarter < QUARTERS; quarter++) {
            int block = quarter * scales->count / QUARTERS;
            float dots[TILE_ROWS] = {0}; // of e2m1, so they are exact
            for (int k = quarter * QUARTER_DEPTH; k < (quarter + 1) * QUARTER_DEPTH; k++)
                FOR_ROWS (row)
                    dots[row] += tile->a[k][row] * tile->b[k][column];
            FOR_ROWS (row) {
                double exponent = exponent_of(scales->a[block][row], lowest);
                terms.a[quarter][row] = dots[row] * scales->a[block][row];
                exponents.a[quarter][row] = dots[row] == 0 ? 0 : exponent;
            }
            terms.b[quarter][column] = scales->b[block][column];
            exponents.b[quarter][column] = exponent_of(scales->b[block][column], lowest);
        }
        double *sums = tile->sums[column];
        add_group(tile, &terms, &exponents, column, 0, QUARTERS, 35, sums);
        FOR_ROWS (row)
            sums[row] = cut_to_single(sums[row], 23);
    }
}

void sim_tile_multiply_scaled(MatrixTile *tile, const TileScales *scales) {
    if (tile->depth == MAX_DEPTH)
        multiply_in_quarters(tile, scales);
    else
        multiply_shifted(tile, scales);
}
