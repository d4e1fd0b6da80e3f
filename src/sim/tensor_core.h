// The arithmetic of a tensor core, on one tile of 16 rows and 8 columns.
#pragma once

#include "sim/program.h"

enum { TILE_ROWS = 16, TILE_COLUMNS = 8, MAX_DEPTH = 64, MAX_SCALES = 4 };
enum { TILE_SUMS = TILE_ROWS * TILE_COLUMNS };

#define FOR_ROWS(row) _Pragma("GCC unroll 4") for (int row = 0; row < TILE_ROWS; row++) // NOLINT

// Every element is held exactly. Rows run fastest, so that they fill host vectors.
typedef struct MatrixTile {
    _Alignas(64) float a[MAX_DEPTH][TILE_ROWS];
    float b[MAX_DEPTH][TILE_COLUMNS];
    double sums[TILE_COLUMNS][TILE_ROWS];
    int depth;
    const PtxType *a_type, *b_type, *sum_type;
} MatrixTile;

// The scales of a tile's rows and columns, for each of `count` equal blocks of k.
typedef struct TileScales {
    _Alignas(64) double a[MAX_SCALES][TILE_ROWS];
    double b[MAX_SCALES][TILE_COLUMNS];
    const PtxType *type;
    int count;
} TileScales;

// Flips the sign of the product.
INLINE void sim_tile_negate(MatrixTile *tile) {
    for (int k = 0; k < tile->depth; k++)
        for (int row = 0; row < TILE_ROWS; row++)
            tile->a[k][row] = -tile->a[k][row];
}

// Adds the product of `a` and `b` to `sums`, rounding as `model` says. Integer sums are exact.
void sim_tile_multiply(MatrixTile *tile, DotModel model);
// The same, faster, for f32 sums. Returns false, with nothing done, if an element is very large,
// very small or not finite.
bool sim_tile_multiply_ordinary(MatrixTile *tile, DotModel model, float a_lowest, float b_lowest);
// The same for a block-scaled product into f32. A depth of 64 means one of the mxf4 kinds.
void sim_tile_multiply_scaled(MatrixTile *tile, const TileScales *scales);

// Between f32, f16 or s32 sums, one to a word, and numbers.
INLINE void sim_decode_sums(const PtxType *type, const uint32_t *restrict words, int count,
                            double *restrict sums) {
    if (type->kind != KIND_FLOAT)
        for (int i = 0; i < count; i++)
            sums[i] = (int32_t)words[i];
    else if (type->bits == 32)
        for (int i = 0; i < count; i++)
            sums[i] = single(words[i]);
    else
        for (int i = 0; i < count; i++)
            sums[i] = float_decode_single(ptx_f16, words[i]);
}

INLINE void sim_encode_sums(const PtxType *type, const double *restrict sums, bool saturate,
                            int count, uint32_t *restrict words) {
    if (type->kind != KIND_FLOAT)
        for (int i = 0; i < count; i++)
            words[i] = (int64_t)(saturate ? fmax(INT32_MIN, fmin(INT32_MAX, sums[i])) : sums[i]);
    else if (type->bits == 32)
        for (int i = 0; i < count; i++)
            words[i] = single_bits((float)sums[i]);
    else
        for (int i = 0; i < count; i++)
            words[i] = float_encode(ptx_f16, sums[i], ROUND_EVEN, false);
}
