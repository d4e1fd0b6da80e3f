// Picks the lengths of the windows for a whole-tensor expression. The rules here are for what
// tile_search.c does not model: elementwise work, vectors, and products of products.
#include "sema/shorthand.h"

#include "support/checked.h"

enum {
    WARPS = 4,
    THIN_ROWS = 16,
    SQUARE_TILE = 128,
    BAND = 8,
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

int whole_block(const TensorType *type, int d) {
    if (type->scale_count == 0 || type->scales[0].per_tensor)
        return 1;
    int64_t block = type->scales[0].block[d];
    if (block == BLOCK_WHOLE)
        block = type->shape[d]->kind == EXTENT_CONSTANT ? type->shape[d]->value : 1;
    return block < 1 || block > MAX_TILE_LENGTH ? 1 : (int)block;
}

static void tile_products(const Term *term, const TensorType *type, Tiling *tiling) {
    int n = type->rank - 1, m = term->has_deep_operand ? -1 : n - 1;
    tiling->is_thin = m < 0 || is_at_most(type->shape[m], THIN_ROWS);
    // Wide values and several accumulators both need more registers for each position.
    int side = term->has_wide_operand ? SQUARE_TILE / 2 : SQUARE_TILE;
    int columns = term->matmul_count > 1 ? SQUARE_TILE / 2 : side;
    if (tiling->is_thin)
        columns = is_at_most(type->shape[n], MANY_COLUMNS - 1) ? 32 : 64;
    tiling->lengths[n] = fit(type->shape[n], columns, 16);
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

static int choose_warps(const Term *term, const Tiling *tiling, int rank) {
    int64_t held = term->matmul_count > 1 ? 2 : 1;
    for (int d = 0; d < rank; d++)
        held = min_i64(held * max_i64(tiling->lengths[d], 1), INT32_MAX);
    return held < (int64_t)SQUARE_TILE * SQUARE_TILE ? WARPS : 2 * WARPS;
}

Tiling choose_tiling(Sema *sema, const Term *term, const TensorType *destination, bool is_atomic) {
    Tiling tiling = {.warps = WARPS, .least_depth = 16};
    if (term->matmul_count > 0 && search_tiling(sema, term, destination, is_atomic, &tiling))
        return tiling;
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
    if (tiling->depth)
        depth = tiling->depth;
    else if (tiling->is_thin && matmul->matmul_count == 1)
        depth = matmul->narrowest <= 4 ? 256 : matmul->narrowest <= 16 ? 128 : 64;
    return fit(matmul->parts.items[1]->shape.dimensions[0], depth, tiling->least_depth);
}
