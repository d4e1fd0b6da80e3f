#include "choose/start.h"

#include "choose/trial.h"
#include "support/checked.h"

#include <assert.h>

enum {
    WARPS = 4,
    BAND = 8,
    SQUARE_TILE = 128,
    MOST_SUMS = 128 * 256,
    STAGE_BITS = 8 * 48 * 1024,
    THIN_ROWS = 32,  // with no more, a product mostly streams its other operand
    ROW_BITS = 1024, // the rows that TMA and descriptors move best
    RUN_BITS = 128,  // what a thread moves in one access
    FEWEST_ELEMENTS = 1024,
    MOST_ELEMENTS = 4096,
    ROW_RUN = 256,
    TRANSPOSED_RUN = 64,
};

static const struct {
    int shortest, longest;
} limits[] = {
    [ROLE_PLAIN] = {1, MOST_ELEMENTS},
    [ROLE_DENSE] = {4, MOST_ELEMENTS}, // 4 values fill whole bytes in every format
    [ROLE_SIDE] = {8, 256},
    [ROLE_CONTRACTED] = {16, 512},
    [ROLE_OUTER] = {64, 1 << 16},
};

int64_t window_range(const Window *window, const int64_t *extents) {
    const Extent *range = window->dimension;
    if (!range || (!extents && range->kind != EXTENT_CONSTANT))
        return INT32_MAX;
    return extent_value(range, extents);
}

bool is_likely_length(const OpenWindow *open, int64_t length) {
    bool is_least = length / 2 < max_i64(limits[open->role].shortest, open->multiple);
    // The model knows only the average of ranges from memory, which an odd length may fit by
    // chance.
    if (window_origins(open->window) & FROM_DATA && length % 3 == 0 && open->multiple % 3 != 0)
        return false;
    return length % open->multiple == 0 && length >= limits[open->role].shortest &&
           (is_least || (length <= limits[open->role].longest &&
                         length / 2 < window_range(open->window, NULL)));
}

// Halves the length while it still covers the range.
static int fit(const OpenWindow *open, int64_t length, const int64_t *extents) {
    length = max_i64(length, limits[open->role].shortest);
    while (length > limits[open->role].shortest &&
           length / 2 >= window_range(open->window, extents))
        length /= 2;
    return (int)round_up(length, open->multiple);
}

static void start_products(const Freedom *freedom, const int64_t *extents, Pick *picks) {
    int sides = 0;
    VEC_FOR (open, &freedom->windows)
        sides += open->role == ROLE_SIDE && window_range(open->window, extents) > THIN_ROWS;
    bool is_thin = sides < 2;
    for (int i = 0; i < freedom->windows.count; i++) {
        const OpenWindow *open = &freedom->windows.items[i];
        int length = open->role == ROLE_DENSE ? TRANSPOSED_RUN : 1;
        if (open->role == ROLE_SIDE)
            length = is_thin ? SQUARE_TILE / 2 : SQUARE_TILE;
        else if (open->role == ROLE_CONTRACTED)
            length = ROW_BITS / (open->operand_bits > 8 ? 16 : 8);
        else if (open->role == ROLE_OUTER)
            length = FEWEST_ELEMENTS;
        picks[i].length = fit(open, length, extents);
    }
}

// Enough to give each thread a full access of the narrowest format.
static int64_t element_budget(const Freedom *freedom) {
    int64_t bits = RUN_BITS;
    VEC_FOR (op, &freedom->accesses)
        bits = min_i64(bits, (*op)->access.param->type.element->bits);
    int64_t budget = FEWEST_ELEMENTS;
    while (budget < MOST_ELEMENTS && budget * bits < WARPS * WARP_SIZE * RUN_BITS)
        budget *= 2;
    return budget;
}

// Shares a budget among the windows of a tile that have no length yet: first a run along each
// dense one, then the others from the last, and what they cannot use goes back to the dense ones.
static void share_elements(const Freedom *freedom, const TileType *tile, int64_t budget,
                           const int64_t *extents, Pick *picks) {
    int fresh[MAX_RANK], count = 0, dense = 0;
    int64_t taken = 1;
    bool has_tall_blocks = false;
    for (int d = tile->rank - 1; d >= 0; d--) {
        int index = open_window_of(freedom, tile->axes[d]);
        if (index >= 0 && !picks[index].length) {
            const OpenWindow *open = &freedom->windows.items[fresh[count++] = index];
            dense += open->role == ROLE_DENSE;
            has_tall_blocks |= open->role != ROLE_DENSE && open->multiple > 1;
        } else {
            taken = size_mul(taken, index < 0 ? tile->axes[d]->length : picks[index].length);
        }
    }
    budget = (dense > 1 ? MOST_ELEMENTS : budget) >> floor_log2(min_i64(taken, MOST_ELEMENTS));
    int64_t run = dense > 1 || has_tall_blocks ? TRANSPOSED_RUN : ROW_RUN;
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < count; i++) {
            const OpenWindow *open = &freedom->windows.items[fresh[i]];
            int *length = &picks[fresh[i]].length, before = (int)max_i64(*length, 1);
            if ((open->role == ROLE_DENSE) == (round == 1))
                continue;
            int64_t more = max_i64(round == 0 ? min_i64(run, budget) : budget, 1);
            *length = fit(open, before << floor_log2(more), extents);
            budget = budget * before / *length;
        }
    }
}

static void start_elements(const Freedom *freedom, const int64_t *extents, Pick *picks) {
    int64_t budget = element_budget(freedom);
    for (int rank = MAX_RANK; rank > 0; rank--)
        VEC_FOR (op, &freedom->accesses)
            if ((*op)->type.rank == rank)
                share_elements(freedom, &(*op)->type, budget, extents, picks);
    for (int i = 0; i < freedom->windows.count; i++) {
        const OpenWindow *open = &freedom->windows.items[i];
        if (!picks[i].length)
            picks[i].length = fit(open, open->role == ROLE_OUTER ? MOST_ELEMENTS : 1, extents);
    }
}

static int length_in(const Freedom *freedom, const Partition *partition, const Window *window) {
    int index = open_window_of(freedom, window->axis);
    return index < 0 ? window->length : partition->lengths.items[index].length;
}

// A band lets the blocks that run together share both operands of a product.
int band_for(const Freedom *freedom, const Partition *partition) {
    int count = freedom->grid->windows.count;
    if (!freedom->has_product || count < 2)
        return 0;
    for (int i = count - 2; i < count; i++) {
        const Window *window = freedom->grid->windows.items[i];
        if (!window->axis || window_range(window, NULL) <= length_in(freedom, partition, window))
            return 0;
    }
    return BAND;
}

Partition start_partition(Arena *arena, const Freedom *freedom, const int64_t *extents) {
    Partition partition = {.warps = WARPS};
    VEC_FOR (open, &freedom->windows)
        VEC_PUSH(arena, &partition.lengths, (Pick){open->window->name});
    assert(partition.lengths.items);
    (freedom->has_product ? start_products : start_elements)(freedom, extents,
                                                             partition.lengths.items);
    int64_t area = 1;
    for (int i = 0; i < freedom->windows.count; i++)
        if (freedom->windows.items[i].in_grid && freedom->windows.items[i].role != ROLE_OUTER)
            area = size_mul(area, partition.lengths.items[i].length);
    partition.warps *= area >= (int64_t)SQUARE_TILE * SQUARE_TILE ? 2 : 1;
    partition.warps = freedom->grid->states_warps ? freedom->grid->warps : partition.warps;
    partition.band = band_for(freedom, &partition);
    return partition;
}

// Steps are as deep as keeps a stage near one size, and the warps follow the tile's area. A tile
// that `streams` has its narrower operand along its longer side.
static void fit_to_sides(const Freedom *freedom, Partition *partition, int first, int second,
                         bool streams) {
    for (int i = 0; i < freedom->windows.count; i++) {
        const OpenWindow *open = &freedom->windows.items[i];
        int64_t few = min_i64(first, second), wide = max_i64(open->operand_bits, 8);
        int64_t streamed = streams ? max_i64(open->narrow_bits, 4) : wide;
        int64_t depth = STAGE_BITS / (few * wide + max_i64(first, second) * streamed);
        if (open->role == ROLE_CONTRACTED)
            partition->lengths.items[i].length = fit(
                open, min_i64((int64_t)1 << floor_log2(depth), limits[open->role].longest), NULL);
    }
    int area = first * second;
    if (!freedom->grid->states_warps)
        partition->warps = area > SQUARE_TILE * SQUARE_TILE / 2        ? 2 * WARPS
                           : max_i64(first, second) >= SQUARE_TILE / 2 ? WARPS
                                                                       : WARPS / 2;
    partition->band = band_for(freedom, partition);
}

Partitions side_partitions(Arena *arena, const Freedom *freedom) {
    static const int lengths[] = {8, 16, 32, 64, 96, 128, 192, 256};
    enum { COUNT = COUNT_OF(lengths) };
    int sides[2] = {-1, -1};
    for (int i = 0, found = 0; i < freedom->windows.count && found < 2; i++)
        if (freedom->windows.items[i].role == ROLE_SIDE)
            sides[found++] = i;
    Partitions list = {0};
    for (int n = 0; sides[0] >= 0 && n < (sides[1] < 0 ? COUNT : COUNT * COUNT); n++) {
        Partition partition = start_partition(arena, freedom, NULL);
        const int pair[] = {lengths[n % COUNT], sides[1] < 0 ? SQUARE_TILE : lengths[n / COUNT]};
        bool is_likely = pair[0] * pair[1] <= MOST_SUMS;
        for (int i = 0; i < 2 && sides[i] >= 0; i++) {
            partition.lengths.items[sides[i]].length = pair[i];
            is_likely &= is_likely_length(&freedom->windows.items[sides[i]], pair[i]);
        }
        for (int streams = min_i64(pair[0], pair[1]) <= THIN_ROWS; is_likely && streams >= 0;
             streams--) {
            fit_to_sides(freedom, &partition, pair[0], pair[1], streams);
            VEC_PUSH(arena, &list, partition_copy(arena, partition));
        }
    }
    return list;
}

// A stated leaf or delivery may need whole instructions or rows, however small the tensors are.
// Otherwise the tiles are too large.
bool fall_back(const Freedom *freedom, int attempt, Partition *partition) {
    int longest = -1;
    Pick *picks = partition->lengths.items;
    for (int i = 0; i < freedom->windows.count; i++) {
        const OpenWindow *open = &freedom->windows.items[i];
        if (attempt == 0 && (open->role == ROLE_SIDE || open->role == ROLE_CONTRACTED))
            picks[i].length = (int)round_up(SQUARE_TILE, open->multiple);
        if (picks[i].length % (2 * open->multiple) == 0 && open->role != ROLE_OUTER &&
            picks[i].length > limits[open->role].shortest &&
            (longest < 0 || picks[i].length >= picks[longest].length))
            longest = i;
    }
    if (attempt == 0 && freedom->has_product && !freedom->grid->states_warps)
        partition->warps = WARPS;
    if (attempt > 0 && longest >= 0)
        picks[longest].length /= 2;
    return attempt == 0 || longest >= 0;
}
