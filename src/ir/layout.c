#include "ir/layout.h"

#include <assert.h>
#include <string.h>

Coord low_bits(Coord set, int count) {
    Coord taken = 0;
    for (; count > 0; count--)
        taken |= lowest_bit(set & ~taken);
    return taken;
}

int pack_bits(Coord coord, Coord set) {
    int number = 0;
    FOR_BITS (bit, coord & set)
        number |= 1 << bit_count(set & (bit - 1));
    return number;
}

Coord spread_bits(int number, Coord set) {
    Coord coord = 0;
    FOR_BITS (bit, set) {
        coord |= number & 1 ? bit : 0;
        number >>= 1;
    }
    return coord;
}

bool shape_has(const Shape *shape, const TileAxis *axis) {
    for (int i = 0; i < shape->rank; i++)
        if (shape->axes[i] == axis)
            return true;
    return false;
}

void shape_add(Shape *shape, const TileAxis *axis, Coord bits) {
    shape->mask |= bits;
    if (shape_has(shape, axis))
        return;
    assert(shape->rank < MAX_SHAPE_RANK);
    shape->axes[shape->rank++] = axis;
}

Shape shape_union(const Shape *a, const Shape *b) {
    Shape both = *a;
    for (int i = 0; i < b->rank; i++)
        shape_add(&both, b->axes[i], b->mask & b->axes[i]->bits);
    return both;
}

const TileAxis *shape_axis_of(const Shape *shape, Coord bit) {
    for (int i = 0; i < shape->rank; i++)
        if (shape->axes[i]->bits & bit)
            return shape->axes[i];
    return NULL;
}

Coord shape_core(const Shape *shape) {
    Coord core = 0;
    for (int i = 0; i < shape->rank; i++)
        core |= shape->axes[i]->core;
    return core & shape->mask;
}

bool shape_holds(const Shape *shape, Coord coord) {
    for (int i = 0; i < shape->rank; i++)
        if (axis_position(shape->axes[i], coord) >= shape->axes[i]->span)
            return false;
    return true;
}

Coord shape_spreadable(const Shape *shape) {
    Coord thirds = 0;
    for (int i = 0; i < shape->rank; i++)
        thirds |= shape->axes[i]->in_thirds ? shape->axes[i]->bits & ~shape->axes[i]->core : 0;
    return shape->mask & ~thirds;
}

static Coord join(const Coord *bits, int count) {
    Coord all = 0;
    for (int i = 0; i < count; i++)
        all |= bits[i];
    return all;
}

Coord layout_thread_bits(const Layout *layout) {
    return join(layout->thread, THREAD_BITS);
}

Coord layout_lane_bits(const Layout *layout) {
    return join(layout->thread, LANE_BITS);
}

Layout layout_project(const Layout *layout, Coord mask) {
    Layout projected = *layout;
    for (int i = 0; i < THREAD_BITS; i++)
        projected.thread[i] &= mask;
    for (size_t i = 0; i < COUNT_OF(projected.order); i++)
        projected.order[i] &= mask;
    return projected;
}

bool layout_equal(const Layout *a, const Layout *b) {
    return memcmp(a->thread, b->thread, sizeof(a->thread)) == 0 && a->opaque == b->opaque &&
           a->rows == b->rows && a->columns == b->columns;
}

Coord coord_map(Coord coord, const BitMap *map) {
    Coord image = 0;
    FOR_BITS (bit, coord)
        image ^= map->image[bit_index(bit)];
    return image;
}

Layout layout_map(const Layout *layout, const BitMap *map) {
    Layout image = *layout;
    for (int i = 0; i < THREAD_BITS; i++)
        image.thread[i] = coord_map(layout->thread[i], map);
    for (size_t i = 0; i < COUNT_OF(image.order); i++)
        image.order[i] = coord_map(layout->order[i], map);
    image.rows = coord_map(layout->rows, map);
    image.columns = coord_map(layout->columns, map);
    return image;
}

Coord layout_run(const Layout *layout, Coord bits) {
    return bits & (lowest_bit(bits & layout_thread_bits(layout)) - 1);
}

// Takes the lowest of the `free` bits, from the last axis that has one.
static Coord take_from_last_axis(const Shape *shape, Coord free) {
    Coord bits = 0;
    for (int i = 0; i < shape->rank; i++)
        bits = free & shape->axes[i]->bits ? shape->axes[i]->bits : bits;
    return lowest_bit(free & bits);
}

// Warps keep off the axes that are reduced, since crossing warps takes shared memory.
static Coord uncrossed_bits(const Shape *shape) {
    Coord bits = 0;
    for (int i = 0; i < shape->rank; i++)
        bits |= shape->axes[i]->crossed ? 0 : shape->axes[i]->bits;
    return bits;
}

Layout layout_coalesced(const Shape *shape, const TileAxis *inner, int run_length, int least_run,
                        int thread_bits) {
    Coord core = shape_core(shape), along = inner ? inner->bits & shape->mask : 0;
    int spare_bits = bit_count(shape->mask) - thread_bits;
    int run_bits = max_i64(floor_log2(least_run), min_i64(floor_log2(run_length), spare_bits));
    Coord free = shape->mask & ~low_bits(along & core, run_bits);
    Layout layout = {0};
    for (int i = 0; i < thread_bits; i++) {
        // A thread bit among the repeats leaves some threads idle, so those come last.
        Coord first_choice = i < LANE_BITS ? along : uncrossed_bits(shape) & ~along;
        const Coord choices[] = {first_choice & core, core & along, core, shape_spreadable(shape)};
        for (size_t j = 0; j < COUNT_OF(choices) && !layout.thread[i]; j++)
            layout.thread[i] = take_from_last_axis(shape, free & choices[j]);
        free &= ~layout.thread[i];
    }
    return layout;
}
