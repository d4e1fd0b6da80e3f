#include "choose/sizes.h"

#include "ir/tile_query.h"

#include <math.h>
#include <string.h>

// An extent that is used in several ways is of the last kind.
typedef enum ExtentUse {
    USE_NONE,  // no window of an open grid walks it
    USE_ROWS,  // as M and a sequence's length
    USE_COUNT, // it is taken a position at a time, as heads are
    USE_WIDTH, // some matrix is dense along it
} ExtentUse;

// From decoding one token to a long prompt; and from a narrow shard to a 70B model's MLP.
static const int rows[] = {1,   1,   2,   4,   7,   12,   16,   23,   32,   45,   64,   90,  128,
                           180, 256, 360, 512, 720, 1024, 1450, 2048, 2900, 4096, 5800, 8192};
static const int counts[] = {1, 2, 4, 8, 8, 16, 32, 64, 128};
static const int widths[] = {256,  512,  768,  1024, 1280, 1792, 2048,  2560,  3072, 3584,
                             4096, 4096, 5120, 6144, 7168, 8192, 11008, 14336, 28672};

static const struct {
    int large, count;
    const int *values;
} usual[] = {
    [USE_NONE] = {4096},
    [USE_ROWS] = {4096, COUNT_OF(rows), rows},
    [USE_COUNT] = {8, COUNT_OF(counts), counts},
    [USE_WIDTH] = {4096, COUNT_OF(widths), widths},
};

static void mark(const Extent *extent, ExtentUse use, ExtentUse *uses) {
    if (extent && extent->kind == EXTENT_SYMBOL && use > uses[extent->value])
        uses[extent->value] = use;
    if (extent && extent->left) {
        mark(extent->left, use, uses);
        mark(extent->right, use, uses);
    }
}

// A grid's only window mostly walks tokens, as a norm's does, even a position at a time.
static void mark_window(const Freedom *freedom, const Window *window, ExtentUse *uses) {
    bool is_alone = !freedom->has_product && freedom->grid->windows.count == 1;
    mark(window->dimension, window->axis || is_alone ? USE_ROWS : USE_COUNT, uses);
}

static void mark_grid(Arena *arena, const Freedom *freedom, ExtentUse *uses) {
    const Op *grid = freedom->grid;
    Ops ops = {0};
    block_flatten(arena, &grid->body, &ops);
    VEC_FOR (window, &grid->windows)
        mark_window(freedom, *window, uses);
    VEC_FOR (op, &ops) {
        if ((*op)->kind != OP_FOR)
            continue;
        mark_window(freedom, (*op)->window, uses);
        mark(cut_dimension(*op), USE_ROWS, uses);
    }
}

// A dimension such as `H * D` leaves H a count.
static void mark_widths(const Kernel *kernel, ExtentUse *uses) {
    VEC_FOR (param, &kernel->params) {
        const TensorType *type = &(*param)->type;
        const Extent *last = type->rank > 1 ? type->shape[type->rank - 1] : NULL;
        if (last && last->kind == EXTENT_SYMBOL && uses[last->value] == USE_ROWS)
            uses[last->value] = USE_WIDTH;
    }
}

// A Kronecker sequence: each extent goes round its values by an irrational step of its own.
static int64_t spread(ExtentUse use, int dimension, int call) {
    static const int primes[] = {5, 2, 3, 7, 11, 13, 17, 19};
    double turns = call * sqrt(primes[dimension % COUNT_OF(primes)]) / 2;
    return usual[use].values[(int)((turns - floor(turns)) * usual[use].count)];
}

static bool is_listed(const Calls *calls, const int64_t *extents, int count) {
    for (int i = 0; i < calls->count; i++)
        if (memcmp(calls->extents[i], extents, count * sizeof *extents) == 0)
            return true;
    return false;
}

Calls *usual_calls(Arena *arena, const Kernel *kernel, const Freedom *freedoms, int count,
                   bool may_vary) {
    int extent_count = kernel->extents.count;
    ExtentUse *uses = ARENA_ARRAY(arena, ExtentUse, extent_count);
    for (int i = 0; i < count; i++)
        mark_grid(arena, &freedoms[i], uses);
    mark_widths(kernel, uses);
    Calls *calls = ARENA_NEW(arena, Calls);
    for (int call = 0; call < (may_vary ? MOST_CALLS : 1); call++) {
        int64_t *extents = ARENA_ARRAY(arena, int64_t, extent_count);
        for (int i = 0, dimension = 0; i < extent_count; i++)
            extents[i] =
                call && uses[i] ? spread(uses[i], dimension++, call) : usual[uses[i]].large;
        if (!is_listed(calls, extents, extent_count))
            calls->extents[calls->count++] = extents;
    }
    return calls;
}
