// Lowering: from the tile program to the planner's graph.
#pragma once

#include "plan/planner.h"

#include "ir/meaning.h"

// How a load reaches registers.
typedef enum Via { VIA_DIRECT, VIA_SHARED, VIA_COUNT } Via;

enum { MOST_PERMUTED_BITS = 4 }; // of a code that picks its value by byte permutes

// What a load has in common with others.
typedef struct Reuse {
    const Op *same;  // the earlier load or sort that it repeats
    const Op *whole; // the load from whose stage it is read, from `corner` on
    Coord corner;
    const Op *early; // it is loaded as this, along with a part that comes before it
    bool is_operand, is_plain_operand; // of a product; and of one that stages it as it is stored
    bool is_computed_on;
    Delivery delivery; // as stated
} Reuse;

typedef struct OpInfo {
    Site site;
    int use_count;
    int chain;         // how many operations deep its value is
    int load_depth;    // of the deepest region in which it loads a tile, unless it is held
    bool needed;       // an effect depends on it
    bool held;         // it depends on a variable, a product or a reduction
    bool is_index;     // it goes into an index, so a stage would only delay that access
    bool stages_loads; // for a loop: it states `stages` and has no product to spend them on
    Node *lowered[VIA_COUNT];
    Node *planes[VIA_COUNT][MAX_PLANES]; // of a load
    Node *sorted_keys;                   // of a sort
    Reuse reuse;
    struct RecordLoad *record; // see fields.h
    Region *body, *otherwise;
} OpInfo;

typedef struct VariableInfo {
    Register *home;
    Vec(const Op *) writes, reads;
} VariableInfo;

// How a gather's positions along `axis` fall into pages: runs of neighbouring entries.
typedef struct Paging {
    const TileAxis *axis;     // NULL if they are not known to
    Coord page;               // the bits that count positions within one
    int dimension;            // along which they are neighbours
    int64_t limit;            // that the index along it stays below, as a remainder does; or 0
    const Obstacle *obstacle; // why they are too short for TMA, if the range is to blame
} Paging;

typedef struct PageStarts {
    const Node *index;
    Coord page;
    Node *starts;
} PageStarts;

typedef struct Lowering {
    Planner *planner;
    const Kernel *kernel;
    Graph *graph;
    OpInfo *ops;
    VariableInfo *variables;
    Site *window_sites;
    bool *written; // by parameter
    int position, statements;
    Vec(PageStarts) page_starts;
} Lowering;

// survey.c
void survey_grid(Lowering *lowering);

// reuse.c
void find_reuse(Lowering *lowering);
// The values of a load that has a `whole`, by way of that one's stage.
Node *part_of_stage(Lowering *lowering, const Op *part);

// lower.c
Node *lower_value(Lowering *lowering, const Op *op, Via via);
Node *lower_extent(Lowering *lowering, const Extent *extent);
Node *lower_start(Lowering *lowering, const Window *window);
// How many of its positions are live in this step.
Node *live_count(Lowering *lowering, const Axis *axis);
Shape lower_shape(const Lowering *lowering, const TileType *type);
const TileAxis *lower_axis(const Lowering *lowering, const Axis *axis);
Register *new_register(Lowering *lowering, const Format *format, const Shape *shape);
void lower_write(Lowering *lowering, Register *variable, Node *value);
// Whether each position along `axis`, counting only its `bits`, is live; NULL if all are.
Node *live_positions(Lowering *lowering, const TileAxis *axis, Coord bits);
// `value`, with `filler` at the dead positions of `axis`.
Node *fill_dead(Lowering *lowering, Node *value, const TileAxis *axis, Node *filler);
Node *zero_dead(Lowering *lowering, Node *value, const TileAxis *axis);
// Reduces the live positions of `value` over `bits`. `identity` is a constant.
Node *reduce_live(Lowering *lowering, int math, Node *value, Coord bits, Node *identity);

// gather.c and sort.c
Node *lower_gather(Lowering *lowering, const Op *op);
Node *lower_slice(Lowering *lowering, const Op *op, Via via);
Node *lower_carry(Lowering *lowering, const Op *op);
Node *lower_sort(Lowering *lowering, const Op *op);

// masks.c
// A select that masks a tile or a bias along its loop's axis; NULL for any other.
Node *lower_masking(Lowering *lowering, const Op *select, Via via);
Node *both_masks(Graph *graph, Node *a, Node *b);

// factors.c. Each is NULL unless the value is a product's result, perhaps scaled and masked.
typedef struct Factored Factored;
// The maximum of its live positions over `bits`.
Node *factored_maximum(Lowering *lowering, Node *value, Coord bits);
// EXP or EXP2 of such a value less an offset.
Node *factored_power(Lowering *lowering, Math math, const Node *exponent);

// access.c. `plane` indexes tensor_planes().
// A new load of the entries of a plane that an operation's access reaches.
Node *load_plane(Lowering *lowering, const Op *op, int plane);
// Moves a load of indices or of one value out of the loops that do not change it.
void hoist_invariant(const Lowering *lowering, const Op *op, Node *load);
// The same, but along the `straddled` dimensions there is an entry for each block's worth of
// positions: that of the first of them, or along the `later` dimensions the entry after it.
Node *load_straddled(Lowering *lowering, const Op *op, int plane, unsigned straddled,
                     unsigned later);
// What a load from `place` brought, with an interleaved plane's values put back in order.
Node *in_own_order(Lowering *lowering, const Place *place, Node *tile);
// A store of `value` to those entries, where `guard` is true or NULL.
Node *store_plane(Lowering *lowering, const Op *op, int plane, Node *value, Node *guard);
Node *lower_arrival(Lowering *lowering, const Op *op);
// The first position that an index gives; for a gather, every position.
Node *index_first(Lowering *lowering, const Index *index);
// Whether each position is inside the tensor; NULL if every live one is.
Node *access_inside(Lowering *lowering, const Op *op);
// Whether a load leaves nothing but zero bits at the dead positions of `axis`.
bool load_is_clean(const Node *load, const TileAxis *axis);

// Some entries of each row of a plane, in a format that may not be the plane's own.
typedef struct RowWords {
    int plane;
    const Format *format;
    // The entry at which the tile starts. Without one, rows are dense, with an entry for each
    // 2^shift positions, and the rest of this is unused.
    Node *first;
    const TileAxis *axis;
    int shift;
    const int *strides; // see Place
    int64_t multiple;   // neighbours come in aligned runs of so many
    int alignment;      // in bytes
    Node *limit;        // the count of a row's entries, if `first` may lie outside; or NULL
} RowWords;

// The other dimensions are indexed as the load `op` has them.
Node *load_row_words(Lowering *lowering, const Op *op, const RowWords *row);

// records.c and serve_records.c. `op` is a tile of records, perhaps seen through views.
Node *record_meaning_tile(Lowering *lowering, const Op *op, Via via); // as f32
// The values of a load of integers of an odd width.
Node *bit_stream_tile(Lowering *lowering, const Op *op, Via via);
// Of either kind of OP_LOAD, the NODE_LOAD that brings most; NULL if it reads nothing.
Node *record_main_load(Lowering *lowering, const Op *op);
// Whether its dead positions hold zeros; and whether they hold finite numbers.
bool record_is_clean(Lowering *lowering, const Op *op);
bool record_is_finite(Lowering *lowering, const Op *op);
// Its meaning in `format`; or unless `scaled` only its code, which that format must hold.
Node *record_values(Lowering *lowering, const Op *op, const Format *format, bool scaled, Via via);
// As f32: what the code is multiplied by; and what is then added, or NULL.
Node *record_factor(Lowering *lowering, const Op *op, Via via);
Node *record_offset(Lowering *lowering, const Op *op, Via via);
// The bits of the tile on which either depends.
Coord record_blocks(Lowering *lowering, const Op *op);
// Whether the factor should go on partial sums, because `half` lacks its range.
bool record_needs_parts(Lowering *lowering, const Op *op, const Format *half);
bool record_fits_byte(Lowering *lowering, const Op *op, const Format *byte, bool may_have_offset);

// pages.c
Paging find_paging(const Lowering *lowering, const Access *access);
// One of such an access's indices, at the first position of each page.
Node *at_page_starts(Lowering *lowering, Node *index, Coord page);

// straddle.c: a plane's entries for a tile that may start inside a block; NULL for any other.
Node *straddling_tile(Lowering *lowering, const Op *op, int plane, Via via);

// dequantize.c. `op` is a load, perhaps seen through views, renames and transfers.
const Op *underlying_load(const Op *op);
// A tile in the axes of the underlying load, as `op` sees it; and the way that that load takes.
Node *as_viewed(Lowering *lowering, const Op *op, Node *tile);
Via via_of_view(const Op *op, Via via);
// The NODE_LOAD of the values of an OP_LOAD.
Node *values_load(Lowering *lowering, const Op *load);
// NULL if the tensor has no such plane.
Node *plane_tile(Lowering *lowering, const Op *op, PlaneRole role, Via via);
// The same as an f32 factor, loaded anew at the graph's site if `via` is VIA_COUNT.
Node *scale_factor(Lowering *lowering, const Op *op, PlaneRole role, Via via);
// (value - zero) in `format`, times the block scale if `scaled`. `exponent`, if not NULL, may be
// set to say that the result is too small by that power of two.
Node *served_values(Lowering *lowering, const Op *op, const Format *format, bool scaled, Via via,
                    int *exponent);
// The same for an 8-bit format that holds it exactly, with no scale. `op` need not be scaled.
Node *widened_values(Lowering *lowering, const Op *op, const Format *byte, Via via);
// `value`, with zeros where the positions of `op` are outside its tensor.
Node *zero_outside(Lowering *lowering, const Op *op, Node *value);
// What `op as format` is.
Node *lower_meaning(Lowering *lowering, const Op *op, const Format *format, Via via);

// quantize.c
void lower_quantize(Lowering *lowering, const Op *op);

// route.c: settles what the source leaves open about an `@`. NULL after an error.
Route *choose_route(Lowering *lowering, const Op *op);

// product.c
// `op`, added to `accumulator` unless that is NULL.
Node *lower_product(Lowering *lowering, const Op *op, Node *accumulator);
// The product that an ADD can accumulate into, or NULL.
const Op *fusable_product(const Lowering *lowering, const Op *add);
// Lowers `acc += a @ b` with its scales left for after the loop, if that is possible and useful.
bool lower_drained_write(Lowering *lowering, const Op *write);
