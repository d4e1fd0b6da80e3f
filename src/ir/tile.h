// The tile program: what a kernel means, with every name resolved and every type checked. The
// reference evaluator runs it, and the planner schedules it. It knows nothing of threads.
//
// A tile's axes are distinct, and two axes are the same only if they are the same object.
// Operations match axes by that identity alone: an operand that lacks one of the result's axes is
// broadcast along it, and the order of axes never changes a meaning. A scalar is a tile of rank 0.
#pragma once

#include "support/checked.h"
#include "syntax/source.h"
#include "syntax/type.h"
#include "target/family.h"

typedef struct Op Op;
typedef struct Window Window;
typedef Vec(Op *) Block;
typedef Vec(const Window *) Windows;

typedef struct Axis {
    int id;           // counts the kernel's axes from 0
    const char *name; // NULL for a literal dimension
    int length;
    const Window *window; // NULL when every position is live, as for `:`
} Axis;

// Step s covers positions begin + s * length onwards. Those at or past `end` are dead.
struct Window {
    int id; // counts the kernel's windows from 0
    const char *name;
    Span span;
    const Op *begin, *end;   // i32 scalars, computed before the loop or the grid
    const Extent *dimension; // the dimension that the range is known to lie within, or NULL
    int length;
    const Axis *axis; // NULL without `by`, when the length is 1
    // A derived window such as `n / 2` has no range and no steps of its own: its start and its
    // count of live positions are always its parent's, divided. The planner checks that both
    // divide.
    const Window *parent;
    int divisor;
    // Written `by auto`, or by the shorthand: the result does not depend on the length.
    bool is_auto;
    bool is_open; // and no pin has fixed it, so the length is the compiler's pick
};

typedef struct TileType {
    const Format *element; // NULL for an operation that yields nothing
    int rank;
    const Axis *axes[MAX_RANK];
} TileType;

// SIZE_OVERFLOW if they are very many.
static inline int64_t tile_elements(const TileType *type) {
    int64_t count = 1;
    for (int d = 0; d < type->rank; d++)
        count = size_mul(count, type->axes[d]->length);
    return count;
}

// What `with (...)` may state about an operand. Zero means that it is left to the compiler.
typedef enum Delivery { DELIVERY_ANY, DELIVERY_STRIDED, DELIVERY_TMA } Delivery;
typedef enum LoadMethod { LOAD_ANY, LOAD_MANUAL, LOAD_LDMATRIX } LoadMethod; // of LEAF_MMA
typedef enum Until { UNTIL_ANY, UNTIL_LOAD, UNTIL_READ, UNTIL_MMA } Until;
typedef enum StoreMethod { STORE_ANY, STORE_MANUAL, STORE_STMATRIX } StoreMethod;

typedef struct Clauses {
    Delivery delivery;
    Leaf leaf;
    LoadMethod load;
    Until until;
    StoreMethod store; // only on a variable
    bool fast_sum;     // `promote: false`: FP8 products may be summed with few bits throughout
    bool mixes;        // `mix: true`: its blocks are meant to differ from the other operand's
    Span delivery_span, leaf_span, until_span, store_span, promote_span;
} Clauses;

// The caller gives the first kind, which come first. The launcher supplies the others.
typedef enum ParamKind { PARAM_GIVEN, PARAM_SCRATCH, PARAM_NONCE } ParamKind;

typedef struct Param {
    int index;
    const char *name;
    Span span;
    bool is_tensor; // otherwise a scalar of type.element
    bool is_mut;
    TensorType type;
    bool is_loaded; // somewhere in the kernel
    ParamKind kind;
    bool is_optional;   // it has a default, so `-D NAME=none` leaves it out
    bool holds_parts;   // scratch in which the parts of a split loop meet
    bool reads_garbage; // scratch that is meant to be read before anything has written it
} Param;

typedef struct Variable {
    int id; // counts the kernel's variables from 0
    const char *name;
    Span span;
    TileType type;
    Clauses clauses; // an accumulator's leaf and store method
} Variable;

// A variable that is declared before a loop and assigned in it.
typedef struct Twins {
    const Variable *own, *other; // what a `merge` is given of the earlier part, and of the later
} Twins;

// How two neighbouring parts of a loop combine, each having begun from the same values. It is no
// part of the program's meaning, and walks over the program leave it out.
typedef struct Merge {
    Span span;
    Vec(Twins) carried;
    Block body; // leaves the result in the loop's own variables
} Merge;

// A larger sum is split only where the source says in how many parts. It is a tile for large
// problems, which fill the GPU, and its store would lose TMA.
enum { MOST_SUMMED_ELEMENTS = 8192 };

// A grid whose blocks take jobs rather than tiles; see plan/partition/deal.h. Its body first works
// out which tiles the job has, and then repeats for each: see OP_TILES.
typedef struct Deal {
    const Window *job;
    const Op *tiles;  // the OP_TILES
    const Op *blocks; // u64, on the host: the count of jobs, even if it is too large for a window
    bool searches;    // the ranges are in memory
    // For the cost model, all u32. The jobs that take one whole tile come first; if that is all of
    // them, they count as INT32_MAX. Then come `shares` for each of the `lanes`, which cut `units`.
    // A search adds those up over one tile of each of its `entries`, and then puts a `gap` after
    // each.
    const Op *whole, *lanes, *shares, *units, *entries, *gap;
} Deal;

// What plan/partition/split.c has made of a grid. Without a deal, its first window is new, and
// counts the parts.
typedef struct Split {
    const Op *source; // the grid as it was
    const Op *loop;   // takes only the steps from its first operand's position until its second's
    Deal *deal;
    // Constants on the host, which planning settles: the blocks that an SM holds, and the steps
    // that take as long as a meeting of parts.
    Op *resident, *meeting_steps;
    const Op *steps, *parts; // u32: of the whole loop, without a deal; and a tile's that have any
    // The `if`s in which the parts meet, the last of them combines all, and it goes on alone. All
    // are NULL if the steps are independent.
    const Op *exchange, *combining, *rest;
} Split;

// One for each dimension of an access: a window, an i32 scalar or tile, or `:`.
typedef struct Index {
    const Window *window; // the index is the window's position
    const Op *value;      // the index is this value; with an `axis`, a scalar added to its position
    const Axis *axis;     // the window's axis, or that of `:`
} Index;

// The whole tensor with its scales, as opposed to the raw contents of one plane.
enum { ALL_PLANES = -1 };

typedef struct Access {
    const Param *param;
    int plane; // ALL_PLANES, or an index into tensor_planes(), whose dimensions are then indexed
    int rank;
    Index indices[MAX_RANK];
} Access;

typedef enum Math {
#define MATH(kind, syntax) MATH_##kind,
#include "ir/operations.def"
    MATH_COUNT
} Math;

// How `quantize` finds a block's scale from its largest magnitude.
typedef enum Recipe {
    RECIPE_AMAX,     // amax / largest, rounded to nearest; NVFP4's when a tensor scale follows
    RECIPE_ROUND_UP, // f8e8m0: the power of two at or above amax / largest
    RECIPE_FLOOR,    // f8e8m0: 2^(floor(log2 amax) - floor(log2 largest))
} Recipe;

typedef enum OpKind {
#define TILE_OP(kind, syntax) OP_##kind,
#include "ir/operations.def"
} OpKind;

// The set of what an integer follows from. A launcher can compute one that has only the first two,
// and knows the least and greatest values of one that also has the third.
enum { FROM_EXTENTS = 1, FROM_SCALARS = 2, FROM_WINDOWS = 4, FROM_DATA = 8 };
typedef unsigned Origins;

// The text of the OP_ASSERT that guards a range which comes from memory.
#define BOUND_OVERFLOWS "the bound of this range does not fit 32 bits"

struct Op {
    OpKind kind;
    int id; // counts the kernel's operations from 0
    Span span;
    const char *name; // that a `let` gives it, or NULL
    TileType type;
    // For a tile that still carries scales, or is of records: the OP_LOAD that it is, seen through
    // views, renames and transfers. It may only feed those, OP_CONVERT, OP_PLANE and OP_MATMUL.
    const Op *scaled;
    Origins origins; // an extent that -D fixed is a constant, and still FROM_EXTENTS
    bool is_default; // a constant that stands for a parameter which was left out
    int operand_count;
    const Op *operands[3]; // earlier in this block, or in one that encloses it
    union {
        double real;
        int64_t integer; // also a bool; a u64 keeps its bits
        const Param *param;
        const Extent *extent;
        Math math;
        int plane;
        const Table *table;
        const Field *field;
        const Variable *variable;
        const char *text;
        struct {
            const Axis *whole, *outer, *inner;
            int offset;
            bool descends;
        };
        struct {
            const Axis *contracted;
            Clauses clauses[2];
        };
        struct {
            Access access;
            Recipe recipe;
            Math combine; // ADD, MIN, MAX, AND, OR or XOR
        };
        struct {
            const Window *window;
            Windows windows;
            Block body, otherwise;
            const Merge *merge; // of a loop, or NULL
            // A bool scalar, or NULL: the loop takes a step only while it holds. A `while` has no
            // other end, and its window is only the cost model's guess at its steps.
            const Variable *proceeds;
            bool is_while;
            int parts;          // of a loop: as stated, or 0
            bool allows_parts;  // it states `parts: auto`
            const Split *split; // of a grid in the planner's copy, or NULL
            int stages, warps;  // as stated, or 0. See is_warp_count()
            // Blocks go down bands of this many steps of the last window but one, if it is not 0.
            int band;
            bool persistent; // only as many blocks as the GPU holds are launched, and each loops
            bool states_persistent; // otherwise the planner may choose it
            // If above 1: this many steps of the last window but one run as a cluster of blocks,
            // and share what they both load.
            int cluster;                    // 0 if it is not stated
            bool states_warps, states_band; // otherwise they are 0, or the compiler's pick
            // These clauses hold the compiler's picks, and not what the source states.
            bool picks_stages, picks_parts, picks_cluster;
            int variant;    // the number of the variant that a grid's picks are from, or 0
            bool may_split; // the shorthand's `atomic y += a @ b`: blocks may each add a part
            Span clause_span;
        };
    };
};

enum { THREE_WARPGROUPS = 12 };

static inline bool is_warp_count(int warps) {
    return is_power_of_two(warps) || warps == THREE_WARPGROUPS;
}

static inline bool op_has_blocks(const Op *op) {
    return op->kind == OP_IF || op->kind == OP_FOR || op->kind == OP_GRID;
}

static inline bool op_has_access(const Op *op) {
    return op->kind == OP_LOAD || op->kind == OP_STORE || op->kind == OP_ATOMIC ||
           op->kind == OP_QUANTIZE || op->kind == OP_ARRIVE;
}

// A grid as the reference knows it.
static inline const Op *source_grid(const Op *grid) {
    return grid->split ? grid->split->source : grid;
}

static inline const Deal *grid_deal(const Op *grid) {
    return grid->split ? grid->split->deal : NULL;
}

// The launch has a block for each combination of their steps.
static inline Windows launched_windows(const Op *grid) {
    return grid_deal(grid) ? (Windows){&grid->split->deal->job, 1} : grid->windows;
}

// The window whose positions it gives, or NULL.
static inline const Window *op_window(const Op *op) {
    if (op->kind == OP_INDEX)
        return op->type.axes[0]->window;
    return op->kind == OP_WINDOW_START || op->kind == OP_WINDOW_END ? op->window : NULL;
}

static inline Origins window_origins(const Window *window) {
    window = window->parent ? window->parent : window;
    return window->begin->origins | window->end->origins;
}

// Whether an integer result may differ from the mathematical one.
static inline bool op_can_overflow(const Op *op) {
    if ((op->kind != OP_MATH && op->kind != OP_CONVERT) || !format_is_integer(op->type.element))
        return false;
    if (op->kind == OP_CONVERT)
        return !format_holds(op->type.element, op->operands[0]->type.element);
    return op->math <= MATH_DIV || op->math == MATH_NEG || op->math == MATH_ABS ||
           op->math == MATH_SHL || op->math == MATH_SHR;
}

// Whether an operand that has wrapped spoils the result. It does not where only some of its bits
// are asked for, as at the end of a hash. `& -128` rounds, and so asks for the high ones.
static inline bool op_passes_overflow(const Op *op) {
    if (op->kind != OP_MATH)
        return op->kind == OP_CONVERT || op->kind == OP_VIEW || op->kind == OP_RENAME ||
               op->kind == OP_RESHAPE;
    const Op *last = op->operands[op->operand_count - 1];
    if (op->math == MATH_AND)
        return last->kind == OP_CONSTANT && last->integer < 0;
    if (op->math == MATH_SHR)
        return op->type.element->kind == KIND_SIGNED;
    return op->math != MATH_REM && op->math != MATH_OR && op->math != MATH_XOR;
}

// `where extent % divisor == 0`
typedef struct Fact {
    const Extent *extent;
    int64_t divisor;
    Span span;
} Fact;

typedef struct Kernel {
    const char *name;
    Span span;
    Vec(const char *) extents; // the run-time ones: those that -D fixed are constants
    Vec(const Param *) params;
    Vec(Fact) facts;
    bool aligned;                  // `where aligned`, or --aligned
    const char *partition;         // for a kernel that uses the shorthand: its source, written out
    const struct Partition *picks; // for each grid, once they are chosen; see sema/partition.h
    int variant; // counts from 1, but is 0 for a kernel's last or only one; see variant.h
    // OP_GRIDs, run in order, and the scalar operations that they use. Those read no memory, so a
    // launcher can size the grids.
    Block body;
    // A hash of the text of every declaration that went into it. Under the same options, kernels
    // with the same fingerprint differ only in their spans and in the names of written windows.
    uint64_t fingerprint;
    int op_count, axis_count, window_count, variable_count;
    // In the planner's copy, the launcher computes the last few extents; see workspace.h.
    Vec(const Op *) hidden_extents;
} Kernel;

// A top-level `let`: a tensor in device memory.
typedef struct Global {
    const char *name;
    Span span;
    TensorType type;
} Global;

typedef struct Program {
    const Target *target;
    int64_t global_capacity, shared_capacity; // in bytes
    // The files that were read, the compiled one first. The standard library is not among them.
    Vec(const Source *) sources;
    Vec(const Global *) globals;
    Vec(const Kernel *) kernels; // those without errors
    const struct Sema *sema;     // which can check them again
} Program;
