// The arithmetic of a tensor core, on one tile of 16 rows and 8 columns.
#pragma once

#include "sim/program.h"

enum { TILE_ROWS = 16, TILE_COLUMNS = 8, MAX_DEPTH = 64, MAX_SCALES = 4 };

// Every element is held exactly as a double. Rows run fastest, so that they fill host vectors.
typedef struct MatrixTile {
    _Alignas(64) double a[MAX_DEPTH][TILE_ROWS];
    double b[MAX_DEPTH][TILE_COLUMNS];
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

// Adds the product of `a` and `b` to `sums`, rounding as `model` says. Integer sums are exact.
void sim_tile_multiply(MatrixTile *tile, DotModel model);
// The same for a block-scaled product into f32. A depth of 64 means one of the mxf4 kinds.
void sim_tile_multiply_scaled(MatrixTile *tile, const TileScales *scales);

static inline uint32_t integer_sum(double sum, bool saturate) {
    return (uint32_t)(int64_t)(saturate ? fmax(INT32_MIN, fmin(INT32_MAX, sum)) : sum);
}
