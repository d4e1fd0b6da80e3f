// The arithmetic of a tensor core, on one tile of 16 rows and 8 columns.
#pragma once

#include "sim/program.h"

enum { TILE_ROWS = 16, TILE_COLUMNS = 8, MAX_DEPTH = 64 };

// Every element is held exactly as a double. Rows run fastest, so that they fill host vectors.
typedef struct MatrixTile {
    _Alignas(64) double a[MAX_DEPTH][TILE_ROWS];
    double b[MAX_DEPTH][TILE_COLUMNS];
    double sums[TILE_COLUMNS][TILE_ROWS];
    int depth;
    const PtxType *a_type, *b_type, *sum_type;
} MatrixTile;

// Adds the product of `a` and `b` to `sums`, rounding as `model` says. Integer sums are exact.
void sim_tile_multiply(MatrixTile *tile, DotModel model);
