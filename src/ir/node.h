// The planner's graph. Lowering builds it from the tile program, with quantization spelled out as
// plain operations on planes. Distribution then makes an instance of each node for every layout
// that it is needed in, and those instances, in order, are what codegen emits.
#pragma once

#include "ir/buffer.h"
#include "target/instruction.h"

typedef Vec(Node *) Nodes;

// What a block's warps are specialized to do.
typedef enum WarpRole {
    CONSUMER, // computes; without a producer, it also loads
    PRODUCER, // fills the rings
    ISSUER,   // one thread, for the delegated products
    RELAY,    // its twin in the second block of a pair, which only reports that stages are full
    FOLLOWER, // one more thread, for the delegated products that need the consumers in each step
    WARP_ROLES
} WarpRole;

// Sets of them.
enum {
    CONSUMERS = 1 << CONSUMER,
    PRODUCERS = 1 << PRODUCER,
    ISSUERS = 1 << ISSUER | 1 << RELAY | 1 << FOLLOWER,
    ANY_ROLE = CONSUMERS | PRODUCERS | ISSUERS,
    IN_FILL = 1 << WARP_ROLES, // whichever fills the ring of the loop that it is in
};

// The body of a grid or a loop, or one arm of an `if`.
typedef struct Region {
    struct Region *parent;
    int depth;
    const Op *op;  // the grid, loop or `if`
    Node *owner;   // the instance of that loop or `if`
    Nodes nodes;   // the consumers' instances, in order
    int end;       // the position just after the loop or the `if`
    bool has_ring; // false for all but loops, and for one that only guards others or may end early
} Region;

// A place in program order.
typedef struct Site {
    Region *region;
    int position;
} Site;

// How strongly a node is tied to its natural layout.
typedef enum Strength {
    FREE,      // it costs the same in any
    PREFERRED, // it is loaded best in this one
    FIXED,     // it is computed in this one, and another takes shared memory
    FRAGMENT,  // the same, because an instruction says so
} Strength;

// A variable: a tile that stays in registers, in one layout.
typedef struct Register {
    int id;
    const Format *format;
    Shape shape;
    const Variable *source;
    Layout layout;
    Strength strength;
    int depth; // of the write that settled the layout
} Register;

// The index along one dimension of a plane: inputs[base] + (position along `axis` >> shift).
typedef struct Subscript {
    int base;   // a scalar or, for a gather, a tile
    int extent; // the input to test the index against, or -1 if a live index is always inside
    const TileAxis *axis;
    int shift;
    int stride;       // the argument that holds it, or -1
    int64_t multiple; // of the base
} Subscript;

// Why TMA does not move a tile.
typedef struct Obstacle {
    const char *cause;
    const char *remedy; // what the source could say instead; NULL if it asks for just this
} Obstacle;

// Part of a plane in global memory.
typedef struct Place {
    const Param *param;
    Plane plane;
    int pointer; // the argument that holds it
    Subscript at[MAX_RANK];
    int columns;              // input: the last dimension, for a swizzled plane or a store
    int guard;                // input: a store happens only where it is true; or -1
    int longest_run;          // along the last dimension, given where tiles may start
    int alignment;            // that dense rows have, up to that of the widest access
    int64_t row_multiple;     // divides the length of the last dimension
    int limit_multiple;       // divides the count of a tile's live entries along the last dimension
    bool companion;           // the scales or zero points that go with an access to the values
    bool written;             // this launch stores to the tensor
    Coord clipped;            // the axes whose dead positions all lie outside the tensor
    Coord page;               // of a gather: the bits within which its rows are neighbours, or 0
    const Obstacle *no_pages; // why it has none, although its indices look as if it had
    // Among records: the entries by which each bit of the position moves along a row, if not 1,
    // 2, 4..
    const int *strides;
    int unit;          // the bytes to which the plane is always aligned
    Delivery delivery; // as stated
    const Obstacle *no_tma;
    const Op *atomic;     // or NULL
    const Access *access; // in the source
} Place;

// Where an element starts among words, in bits: at `first`, plus the steps of its coordinate, plus
// the node's first input.
typedef struct Unpacking {
    int first, steps[COORD_BITS];
    int most_shift; // of that input
} Unpacking;

// How each thread reaches a Place: runs of neighbours, each one aligned piece, or three for FP6.
typedef struct Runs {
    Coord bits;
    int piece_bytes; // 0 when no run is whole bytes, and elements are cut out one by one
} Runs;

// Slots that one role fills and another empties, both in turn. Each slot has a "full" mbarrier and,
// unless its second count is 0, an "empty" one.
typedef struct Channel {
    int index; // of its cursor
    int slots;
    int arrivals[2];
    int64_t offset;
    bool relayed;   // in the first block of a pair, "full" takes one more arrival, from the second
    bool per_group; // it is the first warpgroup's, and the next in memory is the second's
    const char *owner, *purpose; // its name in the IR; the first may be NULL
} Channel;

// Part of tensor memory: `copies` runs of `width` columns.
typedef struct Columns {
    int first, width, copies;
} Columns;

typedef enum TensorPart { TENSOR_SUMS, TENSOR_A, TENSOR_SCALES, TENSOR_PARTS } TensorPart;

static inline const char *tensor_part_name(TensorPart part) {
    static const char *const names[TENSOR_PARTS] = {"sums", "operand", "scales"};
    return names[part];
}

typedef struct Product {
    const Instruction *instruction;
    const TileAxis *contracted;
    LoadMethod methods[2];
    bool decoded[2], trimmed[2];
    // Whether the product is summed in parts, and the contracted bits within one. Each part is
    // converted, scaled by the fourth input if there is one, and then added to the accumulator.
    bool in_parts;
    Coord part;
    int widest;         // the most columns that one wgmma may have
    bool right_is_wide; // in a wide family, the route has already chosen the sides
    // Chosen with the layout:
    bool swapped;        // the right operand takes the instruction's A side
    Coord box[BOX_BITS]; // the tile's bit for each bit of the instruction's box, or 0
    Layout operands[2], scales[2];
    const Node *instance;
    // The variable that it sums into throughout its loop, in a wgmma's registers or tensor memory.
    const Register *resident;
    bool in_flight; // it is waited for only in the next step
    Coord groups;   // the contracted bits that tell apart the groups in which it is then issued
    bool delayed;   // it is issued only in the next step
    bool double_buffered; // its parts take two sets of registers in turn
    bool narrowed;        // its result is converted to 16 bits or fewer as it stands
    Coord late; // the multiplies whose coordinates have all these bits run in the next step
    // With sums in tensor memory:
    bool delegated;     // a thread of its own issues it, and the others only take its sums
    bool follows;       // unless they also give it an A or rescale its sums, which that waits for
    bool by_fragments;  // they read those in the layout of an mma.sync, rather than a row each
    bool is_lodged;     // the resident variable itself is stored there, and later read in pieces
    const Node *factor; // by which each step multiplies that first; or NULL
    Coord group;        // the row bit that tells two warpgroups apart, if each is served on its own
    bool takes_turns;   // the two then have their sums in the same columns
    bool borrows;       // its A lies in the columns of other products' sums
    Coord folded;       // the column bit that selects the lanes which 64 rows leave idle
    Channel *channels[TENSOR_PARTS]; // that hand each part over, one for each group; or NULL
    Columns columns[TENSOR_PARTS];
} Product;

static inline WarpRole issuer_of(const Product *product) {
    return !product->delegated ? CONSUMER : product->follows ? FOLLOWER : ISSUER;
}

// The same as a set, with the relay.
static inline unsigned issuing_roles(const Product *product) {
    return 1U << issuer_of(product) | (issuer_of(product) == ISSUER) << RELAY;
}

// The channel of the rows at `coord`, or NULL.
static inline Channel *product_channel(const Product *product, TensorPart part, Coord coord) {
    return product->channels[part] ? product->channels[part] + ((coord & product->group) != 0)
                                   : NULL;
}

// The tile's coordinate for one in the instruction's box.
static inline Coord product_coord(const Product *product, BoxCoord box) {
    Coord coord = 0;
    FOR_BITS (bit, box)
        coord |= product->box[bit_index(bit)];
    return coord;
}

enum { VARIES_WITH_MEMORY = 1 << 30, MBARRIER_BYTES = 8 };
enum { MOST_INSTRUCTION_COLUMNS = 256 }; // of one wide instruction
enum { TMEM_LANE_SHIFT = 16 };           // of an address in tensor memory

enum {
    LAST_SOURCE_MATH = MATH_COUNT - 1,
#define LOWERED_MATH(kind, syntax) MATH_##kind,
#include "ir/operations.def"
    NODE_MATH_COUNT
};

// How TMA moves a buffer: a box for each slab, and for each `box_rows` of its rows.
typedef struct Boxes {
    int map; // among the entry's
    int box_rows;
    bool multicast; // the blocks of a cluster each load some of the rows, for all of them
    Coord pages;    // the bits of the rows that tell apart boxes which each have their own indices
    Coord cleared;  // the axes whose dead positions it brings too, although they must hold zeros
} Boxes;

typedef enum NodeKind {
#define VALUE_OP(kind, syntax) NODE_##kind,
#include "ir/operations.def"
} NodeKind;

typedef struct BoundTerm {
    const Node *scalar;
    int64_t coefficient;
} BoundTerm;

// A comparison in a loop has the value `holds` at every live position of the steps for which
//     slope * start + constant + the sum of the terms >= 0.
// In its place may stand a limit, which then lets all positions pass, or none.
typedef struct Bound {
    const Node *comparison;
    bool holds;
    int64_t slope, constant;
    Vec(BoundTerm) terms; // they do not change in the loop
    int64_t reach;        // bounds the magnitude of the constants and positions that went into it
    int64_t slopes;       // the same for the multiples of the start
} Bound;

// The buffers of a ring that a step needs at the same points, and so hands over together.
typedef struct Feed {
    Channel *channel;
    Nodes stages;
    unsigned readers;        // the roles that wait for it and release it
    int first_use, last_use; // the orders of the step's own instances that read it, or hold readers
    bool lags;               // a product still reads it when the step ends
    bool is_late;            // only delayed products read it, so the next step waits for it
    bool read_by_lanes;      // a warp's lanes may be apart when they have finished with it

    bool copies, stores; // besides TMA, producers fill it by cp.async, or from registers
    bool only_at_edges;  // but only in steps that are not whole
    bool plain_operands; // and the tensor cores read that
    int sharing;         // the blocks that a slot waits for before it is filled again
} Feed;

typedef Vec(Feed *) Feeds;

typedef struct Loop {
    const Window *window;
    int stages;
    Nodes fill; // what fills one stage; it runs `stages - 1` steps ahead
    int64_t ring_offset, stage_bytes;
    int64_t ring_bytes; // the stages, and then the slots of what is filled in batches
    Vec(Bound) bounds;
    bool innermost;
    Nodes deferred_sums;
    const Node *late_sum; // the write of the product that has late multiplies
    Nodes residents;      // the products that have one
    int in_flight;        // how many of them are
    // With producer warps:
    Feeds feeds;   // in the order in which a step needs them
    Channel *ring; // the first one's; the others share its cursor
    // And with wgmma:
    Nodes delayed;
    int pending_groups; // that stay in flight while the next one's fragments are made
    bool takes_turns;   // its warpgroups issue one after the other
    // With an issuing thread:
    Nodes delegated;
    Channel *entered; // tells it that operands which are staged outside the ring are there
    bool idle;        // nothing is left for the consumer warps
} Loop;

// How many steps ahead the consumers fill the ring themselves.
static inline int loop_lookahead(const Loop *loop) {
    return loop->stage_bytes && !loop->ring ? loop->stages - 1 : 0;
}

struct Node {
    NodeKind kind;
    int id;
    const char *name; // that the source gives its value, or NULL
    Span span;
    Site site;
    const Format *format;
    Shape shape;
    Layout layout;
    Node **inputs;
    int input_count;

    int math;
    double real;
    int64_t integer; // a constant, or an argument's index
    int zero_offset, exponent;
    bool toward_zero; // a conversion to f8e8m0 otherwise rounds up
    BitMap *forward, *backward;
    Coord scanned;
    bool mostly_holds; // a select's condition
    bool exclusive;    // a running sum leaves each position's own value out
    const char *text;
    const Window *window;
    const Table *table;
    const Unpacking *unpacking;
    Register *variable;
    const Register *deferred_in; // of a sum: the variable in which threads keep their shares
    Place *place;
    Runs runs;
    Boxes *boxes; // of a stage that TMA fills; or of a store whose relayout TMA drains
    Product *product;
    Buffer *buffer;
    Move move;            // out of the buffer; the way in is the buffer's `write`
    const Buffer *cached; // of a load or a store: the slots that keep its row, reached by `move`
    Loop *loop;
    Region *body, *otherwise;

    // Of a lowered node:
    const TileAxis *zeroed_axis; // and the same values, with zeros at its dead positions
    Node *zeroed;
    const struct Factored *factored; // what its maximum was taken of
    int8_t runs_ahead; // what node_runs_ahead() found: 1, -1, or 0 before it has looked
    Strength strength;
    const TileAxis *inner;     // the axis along which its source is dense
    int stored_bits;           // the width of that source's elements
    Coord packed;              // the bits that tell apart those which share a word there
    const Register *origin;    // the accumulator that it comes from, if that states a store method
    Node *staged;              // the same values, by way of shared memory
    Node *whole;               // the NODE_SHARED that this one is a part of, from `corner` on
    Coord corner;              // see also NODE_SORT and MATH_PICK
    Node *done;                // of an effect: its one instance
    Nodes instances, stagings; // the latter are the NODE_STAGEs of a NODE_SHARED

    // Of an instance:
    unsigned roles; // that compute it
    int order, last_use;
    int use_count;
    unsigned varies;       // a bit for each grid window that it depends on, and VARIES_WITH_MEMORY
    bool by_producer;      // a stage that is laid out for the producer warps
    bool whole_tiles;      // a stage of swizzled scales, which are copied as they lie
    int8_t coalesced_bits; // its buffer's, for a stage and for the load that it writes
    bool absorbed;         // another instance emits it
    bool escapes;          // a nested region uses it
    bool lazy;             // a read of memory that happens where its values are first used
};

// Whatever makes nodes.
typedef struct Graph {
    Arena *arena;
    Nodes nodes;
    Site root, site; // `site` is where the next node that touches memory goes
    Span span;
} Graph;

static inline bool issues_in(const Loop *loop, WarpRole role) {
    VEC_FOR (node, &loop->delegated)
        if (issuing_roles((*node)->product) >> role & 1)
            return true;
    return false;
}

static inline bool node_is_pure(const Node *node) {
    return node->kind < NODE_LOAD;
}

static inline bool node_is_math(const Node *node, int math) {
    return node->kind == NODE_MATH && node->math == math;
}

// A mask of the positions before a limit.
static inline bool node_is_limit(const Node *node) {
    return node_is_math(node, MATH_LT) && node->inputs[0]->kind == NODE_POSITION;
}

// Of a loop, a grid or a NODE_TILES. Its first inputs are their bounds.
static inline Windows node_windows(const Node *node) {
    const Op *grid = node->site.region->op;
    if (node->loop)
        return (Windows){&node->loop->window, 1};
    return node->kind == NODE_GRID ? launched_windows(grid) : grid->windows;
}

// Whether a NODE_LOOKUP has an entry for each code of its input's format.
static inline bool looks_up_codes(const Node *node) {
    return node->inputs[0]->format != FORMAT(I32);
}

static inline bool node_yields_previous(const Node *node) {
    return node->kind == NODE_STORE && node->place->atomic && node->place->atomic->type.element;
}

static inline bool is_gathering_exchange(const Node *node) {
    return node->kind == NODE_RELAYOUT && node->input_count > 1;
}

static inline bool node_relabels(const Node *node) {
    return node->kind == NODE_RENAME || node->kind == NODE_RESHAPE;
}

// Whether some index of a load or a copy is a tile.
static inline bool node_gathers(const Node *load) {
    for (int i = 0; i < load->input_count; i++)
        if (load->inputs[i]->shape.mask)
            return true;
    return false;
}

// Whether two blocks could each bring a part of a stage.
static inline bool can_be_halved(const Node *stage) {
    return stage->boxes && !stage->boxes->pages && !stage->boxes->cleared;
}

static inline bool sums_in_tensor_memory(const Node *node) {
    return node->kind == NODE_PRODUCT &&
           instruction_family(node->product->instruction)->in_tensor_memory;
}

static inline bool is_wgmma(const Node *node) {
    return node->kind == NODE_PRODUCT && node->product->instruction->kind == INSTRUCTION_WGMMA;
}

static inline Node *node_unrenamed(Node *node) {
    while (node->kind == NODE_RENAME)
        node = node->inputs[0];
    return node;
}

// A product's instruction takes A and B, and then perhaps the scales of each.
static inline int product_roles(const Node *node) {
    return node->product->instruction->block ? 4 : 2;
}

static inline Node *product_input(const Node *node, int role) {
    return node->inputs[(role ^ node->product->swapped) + (role >= 2)];
}

static inline Coord node_register_bits(const Node *node) {
    return node->layout.opaque == OPAQUE_DESCRIPTOR
               ? 0
               : node->shape.mask & ~layout_thread_bits(&node->layout);
}

// The bytes that cp.async moves for each run of a stage. Unless only ldmatrix reads them, the spare
// bytes after FP6 are zeroed for vectors to read too.
static inline int copied_run_bytes(const Node *stage) {
    int bits = stage->buffer->widened ? stage->format->bits : stage->buffer->slot_bits;
    return (bits << bit_count(stage->runs.bits)) / 8;
}

// product.c: how an instruction is tiled over a product.
// The values of one of the instruction's fragments.
Move fragment_move(const Product *product, const Fragment *fragment, const Layout *layout);
// The contracted bits outside the instruction's box.
Coord product_k_steps(const Product *product);
// False for a step of k that is only padding.
bool product_has_step(const Product *product, Coord step);
// How many values of the contracted `bits` are not only padding.
int product_groups(const Product *product, Coord bits);

// How many instructions each thread executes for an instance of a NODE_PRODUCT.
int64_t product_steps(const Node *instance);

// The register bits of a wgmma's result, beyond one box.
typedef struct WideBits {
    Coord columns; // those that one instruction covers
    Coord outputs; // those that tell instructions apart
} WideBits;

WideBits wide_product_bits(const Node *node);

// The axes that take the rows of a wide instruction, and its columns.
const TileAxis *product_rows(const Node *node);
const TileAxis *product_columns(const Node *node);
// How far the sums or the A at `coord` lie from the first in tensor memory, as an address.
uint32_t tensor_offset(const Node *node, TensorPart part, Coord coord);

// node.c
bool region_within(const Region *inner, const Region *outer);
// The slot that an element takes in a vector or in shared memory: FP6 is counted as a byte.
int slot_bits(const Format *format);
// The axis along which a place's runs lie, or NULL.
const TileAxis *place_inner(const Place *place);
// The bits along which the indices of a load, a store or a copy are tiles.
Coord gathered_bits(const Node *access);
// How many rows of a copy each thread has an index for; 0 if it is no gather.
int64_t gathered_rows(const Node *stage);
// How many of a shape's elements `bits` tell apart, without padding.
int64_t count_values(const Shape *shape, Coord bits);

// A pure node takes the site of its latest input, and any other takes the graph's.
Node *node_new(Graph *graph, NodeKind kind, const Format *format, const Shape *shape,
               int input_count, Node *const *inputs);
// A copy with its own list of inputs.
Node *node_clone(Graph *graph, const Node *node);

Node *node_real(Graph *graph, const Format *format, double value);
Node *node_integer(Graph *graph, const Format *format, int64_t value);
Node *node_i32(Graph *graph, int64_t value);
Node *node_zero(Graph *graph, const Format *format);
// The position along `axis`, counting only its `bits`.
Node *node_position(Graph *graph, const TileAxis *axis, Coord bits);
// `b` is NULL for an operation with one operand.
Node *node_math(Graph *graph, int math, Node *a, Node *b);
Node *node_ternary(Graph *graph, int math, Node *a, Node *b, Node *c);
Node *node_select(Graph *graph, Node *condition, Node *yes, Node *no);
Node *node_convert(Graph *graph, Node *value, const Format *format);
Node *node_decode(Graph *graph, Node *codes, const Format *format, Node *zeros, int zero_offset);
Node *node_look_up(Graph *graph, Node *index, const Table *table);
// Its entries are the values of all the codes, to be changed by the caller.
Table *table_of_codes(Arena *arena, const Format *codes, const Format *format);
// The steps are along `axis`, which may be NULL.
Node *node_pooled(Graph *graph, Node *value); // of 16 bits
Node *node_unpack(Graph *graph, const Format *format, const TileAxis *axis,
                  const Unpacking *unpacking, int count, Node *const *inputs);
Node *node_broadcast(Graph *graph, Node *value, const Shape *shape);
// Renames whichever axes of `from` the value has to the same axes of `to`.
Node *node_rename(Graph *graph, Node *value, const Shape *from, const Shape *to);
// Splits `whole` into `outer` and `inner`, or merges those, so that the result has `shape`.
Node *node_reshape(Graph *graph, Node *value, const Shape *shape, const TileAxis *whole,
                   const TileAxis *outer, const TileAxis *inner);
// Moves each 8 neighbours along `axis` to where PLANE_INTERLEAVED stores them, or back from there.
Node *node_interleave(Graph *graph, Node *value, const TileAxis *axis, bool to_stored);
// Moves each of the lowest `count` bits of `axis` to its image.
Node *node_permute(Graph *graph, Node *value, const TileAxis *axis, const int *images, int count);
// Gives the lowest positions of `from`, which are all that the value has, to the axis `to`.
Node *node_slice(Graph *graph, Node *value, const Shape *shape, const TileAxis *from,
                 const TileAxis *to);
Node *node_bitcast(Graph *graph, Node *value, const Format *format);
// Keeps the position at which `bits` are as in `corner`.
Node *node_pick(Graph *graph, Node *value, Coord bits, Coord corner);
Node *node_scan(Graph *graph, Node *value, Coord bits, bool exclusive);
Node *node_reduce(Graph *graph, int math, Node *value, Coord bits);
// The same, with `identity` in place of the values where `live` is false; that may be NULL.
Node *node_reduce_where(Graph *graph, int math, Node *value, Coord bits, Node *live,
                        Node *identity);
Node *node_fma(Graph *graph, Node *a, Node *b, Node *c);
Node *node_share(Graph *graph, Node *value);
Node *node_read(Graph *graph, Register *variable);

// Whether NODE_DECODE can turn `codes` into `format`.
bool can_decode(const Format *codes, const Format *format);
