// The finished plan, as codegen and `explain` read it.
#pragma once

#include "ir/interface.h"
#include "ir/node.h"

// Where a product applies one of an operand's scales.
typedef enum ScalePlace {
    SCALE_NONE,
    SCALE_IN_VALUES, // while decoding
    SCALE_IN_INSTRUCTION,
    SCALE_PER_PART, // to the partial sum of each block along k
    SCALE_OUTSIDE,  // to the finished sum, because it factors out of the contraction
} ScalePlace;

// One operand's way to the instruction.
typedef struct Path {
    const Op *op;
    const Op *load; // what it is a view of, or NULL if it is computed
    bool quantized;
    const Format *served;
    LoadMethod method;
    Until until;
    ScalePlace block_scale;
    bool tensor_scale; // it is always SCALE_OUTSIDE
    bool trimmed;      // what follows its last live value in a byte is cleared in the stage
    int exponent;      // the served values are 2^-exponent of what they mean
    bool serves_ones;  // in place of its codes, for the product that its offsets scale
} Path;

// How one `@` is computed.
typedef struct Route {
    const Op *op;
    Leaf leaf;
    const Instruction *instruction;
    Path paths[2];
    bool right_is_wide;     // from the wgmma leaf on: the right operand takes the A side
    bool is_bold;           // a cautious plan would route it otherwise
    int64_t tensor_columns; // about how many it takes of tensor memory
    const char *not_wide;   // why it is left to mma.sync, where the wide leaf would be faster
    bool drained;           // scales that factor out wait until the loop has ended
    const Product *product; // NULL when threads share out the contracted axis instead
} Route;

// How much of the tensor memory accelerator a plan tries to use.
typedef enum TmaUse { TMA_NONE, TMA_LOADS, TMA_LOADS_AND_STORES } TmaUse;

// The registers of each role's threads, when an SM holds at least `blocks`.
typedef struct Allotment {
    int blocks, consumer;
    int producer, issuer; // 0 where setmaxnreg does not set them
} Allotment;

// The order of tiles whose work grows or shrinks along one window.
typedef struct LongestFirst {
    const Window *window; // NULL if there is none such
    bool is_reversed;     // its last step has the most work
    // Blocks go through a band of the other windows' steps for each of its own, so that what they
    // load stays in the L2 cache. A band has about this many tiles; 0 if the source states `order`.
    int band_tiles;
} LongestFirst;

// A load in a loop that would be faster by TMA, and could have it if it were written otherwise.
typedef struct LostTma {
    Span span;
    const char *name; // of the tensor; NULL for all that a loop loads
    const Obstacle *obstacle;
} LostTma;

typedef Vec(LostTma) LostTmas;

// The rows that stay in shared memory while several loops walk them, if they have at most
// `most_steps`. Their slots come after all else, so a launch may leave out those that it has no use
// for.
typedef struct Rows {
    const Node *loop;    // one of those, or NULL if there are no such rows
    const Extent *range; // its length
    int most_steps;
    int64_t offset, step_bytes;
    Vec(Buffer *) buffers;
    Nodes copies;                // the stages that fill them
    Nodes prefetched;            // the loads that go to L2 meanwhile
    Vec(const Access *) rereads; // the loads that they save
    bool crosses_threads;        // one thread may read what another has copied
} Rows;

// One entry, or both.
typedef struct GridPlan {
    const Kernel *kernel;
    const Op *op;
    TmaUse tma;         // with TMA, a further warpgroup fills every ring
    int threads;        // that compute: a power of two, or three warpgroups
    int thread_bits;    // of their numbers
    const char *no_tma; // why a strided plan is also the fast one, although it uses wgmma
    bool is_cautious;   // no product takes tcgen05 in the hope that tensor memory can be shared
    LostTmas lost_tma;
    bool persistent;
    int cluster;          // its blocks, or 1
    bool paired;          // the two blocks of a cluster share each instruction
    bool has_descriptors; // the tensor cores read shared memory
    int producer_threads; // those of its warpgroup that have work
    Allotment allotment;
    LongestFirst longest_first;
    int issuer;       // the first thread of the warps that issue delegated products, or 0
    unsigned issuers; // those of the ISSUERS that it has
    Channel *edge;    // tells the producer that boxes whose dead positions it must clear are there
    Vec(Channel *) channels;
    int cursor_count; // one for each channel, and then for each buffer that producers fill in
                      // batches
    Nodes tensor_products;
    int tensor_columns;     // to allocate
    int64_t tensor_address; // where the allocation's address is, in shared memory
    Vec(TensorMap) maps;
    Region *body;
    int node_count, register_count;
    Vec(Buffer *) buffers;
    Nodes instances, loops;
    const Node *tiles; // the NODE_TILES of a dealt grid, or NULL
    Vec(Route *) routes;
    Vec(const Op *) reused_loads; // whose values another load brings
    int64_t shared_bytes;         // without the rows'
    Rows rows;
    int *alignments; // that it needs of each argument, or 0
} GridPlan;

// With the slots for that many steps of its rows.
static inline int64_t grid_shared_bytes(const GridPlan *grid, int64_t steps) {
    return grid->rows.loop ? grid->rows.offset + steps * grid->rows.step_bytes : grid->shared_bytes;
}

// The first loading thread. They are a whole warpgroup, after those that compute.
static inline int producer_start(const GridPlan *grid) {
    return (int)max_i64(grid->threads, 1 << WARPGROUP_BITS);
}

// The thread bits over which any tile can be spread. Of three warpgroups, the last has a part of
// its own only along an axis that is `in_thirds`, and otherwise holds the same as the first.
static inline int spreading_bits(const GridPlan *grid) {
    return floor_log2(grid->threads);
}

static inline bool issuer_is_apart(const GridPlan *grid) {
    return grid->issuer >= producer_start(grid) + (1 << WARPGROUP_BITS);
}

static inline int role_threads(const GridPlan *grid, WarpRole role) {
    return role == CONSUMER ? grid->threads : role == PRODUCER ? grid->producer_threads : 1;
}

static inline int grid_threads(const GridPlan *grid) {
    if (grid->tma == TMA_NONE)
        return grid->threads;
    return (int)round_up(max_i64(producer_start(grid), grid->issuer) + 1, 1 << WARPGROUP_BITS);
}

static inline bool has_bold_route(const GridPlan *grid) {
    VEC_FOR (route, &grid->routes)
        if ((*route)->is_bold)
            return true;
    return false;
}

// Whether products must share what columns of tensor memory they can.
static inline bool is_short_of_columns(const GridPlan *grid) {
    return grid->is_cautious && has_bold_route(grid);
}

// Whether a block may run the grid's body for several tiles.
static inline bool grid_repeats(const GridPlan *grid) {
    return grid->persistent || grid->tiles;
}

// Whether a node comes before the tiles of a job, and so runs once for them all.
static inline bool precedes_tiles(const GridPlan *grid, const Node *node) {
    return grid->tiles && node->site.position < grid->tiles->site.position;
}

// Whether it is part of a search, which all of a block's warps make before they take their roles.
static inline bool is_in_search(const GridPlan *grid, const Node *node) {
    return precedes_tiles(grid, node) && grid_deal(grid->op)->searches;
}

// Those of a search come before the source's loops, and one that combines parts after them.
static inline Nodes source_loops(const GridPlan *grid) {
    const Split *split = grid->op->split;
    Nodes loops = {grid->loops.items, grid->loops.count - (split && split->combining)};
    for (; loops.count > 0 && precedes_tiles(grid, loops.items[0]); loops.count--)
        loops.items++;
    return loops;
}

typedef struct Plan {
    Arena *arena;
    const Program *program;
    Interface interface;
    bool is_cautious;              // for the grid that is being planned
    Vec(GridPlan *) fast, general; // one for each of the interface's launches
} Plan;
