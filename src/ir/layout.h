// The layout algebra.
//
// Each axis owns a field of bits in a word, so an element's coordinate is a vector over GF(2), and
// a tile's shape is the mask of the bits that it varies over. Transposing then costs nothing, and
// broadcasting or reducing only changes the mask. So does a scale plane: with blocks of 16 along k
// it is the values' mask without k's low four bits.
//
// A Layout is the linear map from a thread's number to a coordinate; the bits of the mask that no
// thread bit reaches number that thread's registers. The accumulator of one 16x8 mma.sync is
//
//     lane bits -> n1 n2 m0 m1 m2        and so        registers -> n0 m3
//
// An axis of 96 is three repeats of 32. It has seven bits, and registers past its span do not
// exist.
#pragma once

#include "ir/tile.h"
#include "support/checked.h"

typedef uint64_t Coord;

enum {
    COORD_BITS = 64,
    LANE_BITS = 5,
    WARPGROUP_BITS = 7,
    THREAD_BITS = 10,
    MAX_SHAPE_RANK = 2 * MAX_RANK, // both operands of a product together
    VECTOR_BYTES = 16,             // the widest access that every target has
    SECTOR_BYTES = 32,             // the least that global memory moves
};

static inline Coord lowest_bit(Coord set) {
    return set & -set;
}

static inline Coord highest_bit(Coord set) {
    return set ? (Coord)1 << (COORD_BITS - 1 - __builtin_clzll(set)) : 0;
}

static inline int bit_count(Coord set) {
    return __builtin_popcountll(set);
}

static inline int bit_index(Coord bit) {
    return __builtin_ctzll(bit);
}

// Steps through the subsets of `set` in order, from 0 back to 0.
static inline Coord next_subset(Coord subset, Coord set) {
    return (subset - set) & set;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the first argument is the name being declared.
#define FOR_BITS(bit, set)                                                                         \
    for (Coord bit##_rest = (set), bit = lowest_bit(bit##_rest); bit;                              \
         bit##_rest ^= bit, bit = lowest_bit(bit##_rest))
#define FOR_SUBSETS(subset, set)                                                                   \
    for (Coord subset##_set = (set), subset = 0, subset##_more = 1; subset##_more;                 \
         subset##_more = subset = next_subset(subset, subset##_set))
// NOLINTEND(bugprone-macro-parentheses)

// The fewest neighbours that make whole bytes.
static inline int whole_byte_run(int element_bits) {
    return 8 / (int)gcd_i64(element_bits, 8);
}

// The lowest `count` bits of `set`.
Coord low_bits(Coord set, int count);
// The number that the bits of `coord` within `set` spell, and its inverse.
int pack_bits(Coord coord, Coord set);
Coord spread_bits(int number, Coord set);

// The largest tiles that are loaded and stored along an axis that no product has.
typedef struct Traffic {
    int64_t elements;
    int narrowest, widest; // bits of an element; 0 if there is no such tile
    int block, scale_bits; // of what is quantized along it, or 0
    bool ragged;           // some row may not be whole sectors
    bool by_sectors;       // a thread loads a whole sector at once
} Traffic;

// An axis, and its place in a coordinate.
typedef struct TileAxis {
    const Axis *source;
    int span;       // the length, padded to an odd count of repeats of a power of two
    int first;      // the field's lowest bit
    Coord bits;     // the whole field
    Coord core;     // the bits within one repeat
    bool crossed;   // some reduction or contraction runs along it
    bool in_thirds; // it has three repeats, and the block three warpgroups
    int store_bits; // the narrowest element that is stored along it, or 0
    Traffic traffic;
} TileAxis;

static inline int axis_position(const TileAxis *axis, Coord coord) {
    return (int)((coord & axis->bits) >> axis->first);
}

typedef struct Shape {
    Coord mask;
    int rank;
    const TileAxis *axes[MAX_SHAPE_RANK];
} Shape;

void shape_add(Shape *shape, const TileAxis *axis, Coord bits);
Shape shape_union(const Shape *a, const Shape *b);
bool shape_has(const Shape *shape, const TileAxis *axis);
const TileAxis *shape_axis_of(const Shape *shape, Coord bit);
// The bits of the mask that lie within one repeat of their axis.
Coord shape_core(const Shape *shape);
// Those that any thread bit may select. Thirds are for warpgroups, of which none writes padding.
Coord shape_spreadable(const Shape *shape);
// False for a coordinate past the span of an axis.
bool shape_holds(const Shape *shape, Coord coord);

// wmma does not say where its elements are, so such a tile can only be multiplied, or moved
// through shared memory whole. An OPAQUE_DESCRIPTOR tile stays there, and has no registers at all.
typedef enum Opaque { OPAQUE_NONE, OPAQUE_A, OPAQUE_B, OPAQUE_C, OPAQUE_DESCRIPTOR } Opaque;

typedef struct Layout {
    Coord thread[THREAD_BITS]; // one bit each, or 0 where threads hold copies
    Opaque opaque;
    Coord rows, columns; // the sides of an opaque fragment; a descriptor's columns are k
    // What an instruction asks of a load into this layout: the method, and the register bits in the
    // order in which it wants them next to each other. They do not change where anything is.
    LoadMethod method;
    bool in_bytes; // it takes narrower elements one to a byte
    Coord order[6];
    bool direct;           // a load is made in this layout, however scattered that is
    bool transposes_bytes; // a descriptor's: 8-bit elements may be dense along the rows
    bool scale_tiles;      // a descriptor's: these are block scales, on their way to tensor memory
} Layout;

Coord layout_thread_bits(const Layout *layout);
Coord layout_lane_bits(const Layout *layout);
// The same layout for a tile that has only the bits of `mask`.
Layout layout_project(const Layout *layout, Coord mask);
bool layout_equal(const Layout *a, const Layout *b);

// A linear map between two tiles' coordinates: the image of each bit, or 0.
typedef struct BitMap {
    Coord image[COORD_BITS];
} BitMap;

Coord coord_map(Coord coord, const BitMap *map);
Layout layout_map(const Layout *layout, const BitMap *map);

// The longest run of the lowest bits of `bits` that are all register bits.
Coord layout_run(const Layout *layout, Coord bits);

// The layout that suits memory: each thread holds a run of up to `run_length` neighbours along
// `inner`, and neighbouring lanes hold the next runs. Runs shrink, but not below `least_run`,
// rather than leave threads idle.
Layout layout_coalesced(const Shape *shape, const TileAxis *inner, int run_length, int least_run,
                        int thread_bits);
