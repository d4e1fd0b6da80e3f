// Picks the lengths of the windows for a whole-tensor expression.
#include "sema/shorthand.h"

#include "support/checked.h"

enum {
    WARPS = 4,
    THIN_ROWS = 16,
    SQUARE_TILE = 128,
    BAND = 8,
    WGMMA_ROWS = 64,
    WGMMA_COLUMNS = 256, // the most that one instruction has
    MANY_BLOCKS = 128,   // about one for each multiprocessor of a large GPU
    // With fewer columns, tiles of 64 would leave some of a large GPU without a block.
    MANY_COLUMNS = 8192,
    RUN_BITS = 128, // what a thread moves in one access
    FEWEST_ELEMENTS = 1024,
    MOST_ELEMENTS = 4096,
    ROW_RUN = 256,
    TRANSPOSED_RUN = 64,
    WHOLE_BYTES = 4, // this many values fill whole bytes in every format
};

static bool is_at_most(const Extent *dimension, int64_t length) {
    return dimension->kind == EXTENT_CONSTANT && dimension->value <= length;
}

// Halves the length, down to `least`, while it still covers a small constant dimension.
static int fit(const Extent *dimension, int length, int least) {
    while (length > least && is_at_most(dimension, length / 2))
        length /= 2;
    return length;
}

// The positions that one tile must hold, so that `quantize` sees all of each scale block.
static int whole_block(const TensorType *type, int d) {
    if (type->scale_count == 0 || type->scales[0].per_tensor)
        return 1;
    int64_t block = type->scales[0].block[d];
    if (block == BLOCK_WHOLE)
        block = type->shape[d]->kind == EXTENT_CONSTANT ? type->shape[d]->value : 1;
    return block < 1 || block > MAX_TILE_LENGTH ? 1 : (int)block;
}

// One product of 16-bit operands: nothing decodes, and no other matrix needs registers beside the
// sum.
static bool is_plain(const Term *term) {
    return term->matmul_count == 1 && term->narrowest == 16 && term->matrix_count <= 2;
}

// Whether the widest tiles still keep a GPU busy. A run-time extent is taken to be large.
static bool fills_widest_tiles(const Extent *rows, const Extent *columns) {
    if (is_at_most(rows, SQUARE_TILE / 2) || is_at_most(columns, SQUARE_TILE))
        return false;
    return rows->kind != EXTENT_CONSTANT || columns->kind != EXTENT_CONSTANT ||
           size_mul(ceil_div(rows->value, SQUARE_TILE), ceil_div(columns->value, WGMMA_COLUMNS)) >=
               MANY_BLOCKS;
}

static void tile_products(const Term *term, const TensorType *type, Tiling *tiling) {
    int n = type->rank - 1, m = term->has_deep_operand ? -1 : n - 1;
    tiling->is_thin = m < 0 || is_at_most(type->shape[m], THIN_ROWS);
    tiling->for_wgmma &= m >= 0 && !term->has_wide_operand;
    // Wide values and several accumulators both need more registers for each position.
    int side = term->has_wide_operand ? SQUARE_TILE / 2 : SQUARE_TILE;
    int columns = term->matmul_count > 1 ? SQUARE_TILE / 2 : side;
    if (tiling->is_thin)
        columns = is_at_most(type->shape[n], MANY_COLUMNS - 1) ? 32 : 64;
    else if (tiling->for_wgmma && is_plain(term) && type->scale_count == 0 &&
             fills_widest_tiles(type->shape[m], type->shape[n]))
        columns = WGMMA_COLUMNS;
    // With few rows, the weights take the side of wgmma that must be 64 long.
    tiling->lengths[n] =
        tiling->is_thin && tiling->for_wgmma ? WGMMA_ROWS : fit(type->shape[n], columns, 16);
    if (m < 0)
        return;
    tiling->lengths[m] = fit(type->shape[m], side, 8);
    if (!is_at_most(type->shape[m], side) && !is_at_most(type->shape[n], columns))
        tiling->band = BAND;
}

// A block takes enough elements to give each thread a full access of the narrowest format. They go
// to the last dimension first, and what it cannot use goes to those before it.
static void tile_elements(const Term *term, const TensorType *type, Tiling *tiling) {
    int bits = term->narrowest ? term->narrowest : RUN_BITS, last = type->rank - 1;
    if (type->element && type->element->bits < bits)
        bits = type->element->bits;
    int64_t budget = FEWEST_ELEMENTS;
    while (budget < MOST_ELEMENTS && (budget * bits < WARPS * 32 * RUN_BITS || term->has_transpose))
        budget *= 2;
    int64_t run = term->has_transpose ? TRANSPOSED_RUN : ROW_RUN, room = 1;
    for (int d = 0; d < last; d++) {
        room = min_i64(room * fit(type->shape[d], (int)budget, 1), budget);
        if (whole_block(type, d) > 1)
            run = TRANSPOSED_RUN;
    }
    for (int d = last; d >= 0 && budget > 1; d--) {
        int length = (int)(d == last ? max_i64(run, budget / room) : budget);
        tiling->lengths[d] = fit(type->shape[d], length, d == last ? WHOLE_BYTES : 1);
        budget /= tiling->lengths[d];
    }
}

// Four warps can just hold a square accumulator. Decoding, or a second matrix, needs eight.
static int choose_warps(const Term *term, const Tiling *tiling, int rank) {
    int64_t held = term->matmul_count > 1 ? 2 : 1;
    for (int d = 0; d < rank; d++)
        held = min_i64(held * max_i64(tiling->lengths[d], 1), INT32_MAX);
    int square = SQUARE_TILE * SQUARE_TILE;
    return held < square || (held == square && is_plain(term)) ? WARPS : 2 * WARPS;
}

Tiling choose_tiling(const Target *target, const Term *term, const TensorType *destination) {
    Tiling tiling = {.warps = WARPS, .for_wgmma = target_has(target, FEATURE_WGMMA)};
    if (destination->rank == 0)
        return tiling;
    (term->matmul_count > 0 ? tile_products : tile_elements)(term, destination, &tiling);
    for (int d = 0; d < destination->rank; d++)
        if (whole_block(destination, d) > 1)
            tiling.lengths[d] =
                (int)round_up(max_i64(tiling.lengths[d], 1), whole_block(destination, d));
    tiling.warps = choose_warps(term, &tiling, destination->rank);
    return tiling;
}

int choose_depth(const Term *matmul, const Tiling *tiling) {
    int depth = matmul->narrowest <= 8 ? 64 : 32;
    // Rows of 128 bytes take the widest swizzle. Decoding that many FP6 values at once would spill.
    if (tiling->for_wgmma && matmul->narrowest != 6)
        depth *= 2;
    if (tiling->is_thin && matmul->matmul_count == 1)
        depth = matmul->narrowest <= 4 ? 256 : matmul->narrowest <= 16 ? 128 : 64;
    return fit(matmul->parts.items[1]->shape.dimensions[0], depth, 16);
}
