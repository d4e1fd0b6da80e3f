// The state of a running block, and what instructions use to reach it.
// Each host thread owns one Block and runs one thread block in it after another.
#pragma once

#include "sim/program.h"
#include "support/text.h"

#include <setjmp.h>

enum { MAX_WARPS = 32, BARRIER_COUNT = 16, MAX_ACCESS_BYTES = 32, MAX_VECTOR_LENGTH = 8 };
#define ALL_LANES UINT32_MAX

// NOLINTBEGIN(bugprone-macro-parentheses): the first argument is the name being declared.
#define FOR_BITS(index, mask)                                                                      \
    for (uint32_t index##_rest = (mask), index;                                                    \
         index##_rest && (index = __builtin_ctz(index##_rest), true);                              \
         index##_rest &= index##_rest - 1)
// NOLINTEND(bugprone-macro-parentheses)

typedef struct Block Block;
typedef struct Shadow Shadow;
typedef uint32_t Row[LANES];

// Lanes that are at the same instruction.
typedef struct Path {
    uint32_t pc, lanes;
    bool parked; // at a collective instruction, until the other lanes arrive
} Path;

// One warp's execution of one cp.async, while some of its lanes have not waited for it.
typedef struct AsyncCopy {
    const Instr *instr;
    uint32_t lanes, size;
    uint32_t offsets[LANES], groups[LANES];
} AsyncCopy;

// What is ordered before a warp's next access: all that warp w did before time `of_warp[w]`.
typedef struct Horizon {
    uint32_t of_warp[MAX_WARPS];
} Horizon;

struct Warp {
    Row *rows;
    Block *block;
    const Instr *instr; // being executed, or waited at
    uint32_t active;    // the lanes that execute it
    uint32_t live;      // the lanes that have not exited
    int index;
    bool blocked; // at a barrier
    Path paths[LANES];
    int path_count;
    Horizon horizon;
    uint32_t lane_horizon[LANES][LANES]; // the same between lanes, for a partial bar.warp.sync
    uint32_t committed_groups[LANES];
    Vec(AsyncCopy) copies;
};

typedef struct Barrier {
    uint32_t arrived, waiting; // masks of warps
    uint32_t expected;         // threads; 0 for the whole block
    uint32_t voters, votes;    // for bar.red
    const Instr *first;
    Horizon horizon;
} Barrier;

// What the blocks of a launch share.
typedef struct Grid {
    const SimModule *module;
    const Kernel *kernel;
    const SimLaunch *launch;
    const SimBuffer *buffers;
    int buffer_count;
    uint8_t *params;
    uint32_t thread_count, shared_bytes, step_limit;
} Grid;

struct Block {
    const Grid *grid;
    Arena arena;
    uint32_t id[3];
    Warp *warps;
    int warp_count;
    uint32_t live_warps;
    uint8_t *shared, *local;
    Shadow *shadow;
    uint32_t time; // advances at each synchronization
    Barrier barriers[BARRIER_COUNT];
    Horizon exited;
    const SimBuffer *recent_buffer;
    uint64_t steps;
    SimStats stats;
    const char **warnings; // by instruction
    Text printed;          // by all the blocks that have run here
    const char *error;
    jmp_buf failed;
};

// report.c. A `lane` of -1 blames the whole warp.
_Noreturn void sim_fail(Warp *warp, int lane, const char *format, ...) PRINTF_LIKE(3, 4);
// Fails with `message` as it is, followed by the block and the thread.
_Noreturn void sim_stop(Warp *warp, int lane, const char *message);
void sim_warn(Warp *warp, const char *message);
const char *sim_describe(Arena *arena, const Instr *instr);
const char *sim_thread_name(Block *block, uint32_t thread);

// block.c
void sim_block_create(Block *block, const Grid *grid);
bool sim_block_run(Block *block, uint64_t index);

// warp.c
void sim_warp_run(Warp *warp);

// barrier.c
void sim_barrier_arrive(Warp *warp, uint32_t id, uint32_t expected, bool wait);
void sim_sync_lanes(Warp *warp, uint32_t lanes);
void sim_warp_exited(Warp *warp);
_Noreturn void sim_fail_deadlock(Block *block);

// operands.c. A plain instruction may write all 32 lanes: the inactive ones are restored after it.
static inline uint32_t *operand_row(const Warp *warp, const Instr *instr, int index) {
    return warp->rows[instr->operands[index].row];
}

// Reads each lane's value, extended as the operand's type says.
void sim_read_lanes(const Warp *warp, const Operand *operand, uint64_t *restrict values);
// An instruction's one to four sources. Those that it lacks repeat the last.
typedef struct Sources {
    const uint64_t *of[4];
    uint64_t values[4][LANES];
} Sources;

void sim_read_sources(const Warp *warp, const Instr *instr, Sources *sources);
// Cuts each value to the operand's type, and extends that to the register.
void sim_write_lanes(Warp *warp, const Operand *operand, const uint64_t *restrict values);
uint32_t sim_read_predicate(const Warp *warp, const Operand *operand);
void sim_write_predicate(Warp *warp, const Operand *operand, uint32_t lanes);
// Reads an operand that must be the same in all active lanes.
uint32_t sim_read_uniform(Warp *warp, const Operand *operand, const char *what);
// Reads one element of a packed floating-point operand.
void sim_read_floats(const Warp *warp, const Operand *operand, int part, bool flush,
                     double *values);
// Applies the instruction's rounding, .sat, .relu and .ftz, and ORs the element into `bits`.
void sim_round_floats(const Instr *instr, const PtxType *type, int part, double *values,
                      uint64_t *bits);

// ops_memory.c
uint64_t sim_combine_integers(Combine how, uint64_t old, uint64_t given, bool is_signed);

// Defines an instruction as an expression of the 32-bit words a, b and c.
#define WORD_OP(name, expression)                                                                  \
    VECTORIZED static void name(Warp *warp, const Instr *instr) {                                  \
        int last = instr->operand_count - 1;                                                       \
        const uint32_t *first = operand_row(warp, instr, 1);                                       \
        const uint32_t *second = operand_row(warp, instr, last < 2 ? last : 2);                    \
        const uint32_t *third = operand_row(warp, instr, last);                                    \
        Row result;                                                                                \
        FOR_LANES (lane) {                                                                         \
            __attribute__((unused)) uint32_t a = first[lane], b = second[lane], c = third[lane];   \
            result[lane] = (expression);                                                           \
        }                                                                                          \
        memcpy(operand_row(warp, instr, 0), result, sizeof result);                                \
    }

// Defines an instruction as an expression of up to four integers of any width, extended to 64 bits.
#define INTEGER_OP(name, expression)                                                               \
    VECTORIZED static void name(Warp *warp, const Instr *instr) {                                  \
        Sources sources;                                                                           \
        uint64_t result[LANES];                                                                    \
        sim_read_sources(warp, instr, &sources);                                                   \
        __attribute__((unused)) uint64_t bits = instr->is.types[0]->bits;                          \
        __attribute__((unused)) bool is_signed = instr->is.types[0]->kind == KIND_SIGNED;          \
        FOR_LANES (lane) {                                                                         \
            __attribute__((unused)) uint64_t a = sources.of[0][lane], b = sources.of[1][lane],     \
                                             c = sources.of[2][lane], d = sources.of[3][lane];     \
            result[lane] = (expression);                                                           \
        }                                                                                          \
        sim_write_lanes(warp, &instr->operands[0], result);                                        \
    }

static inline bool integer_less(uint64_t a, uint64_t b, bool is_signed) {
    uint64_t flip = (uint64_t)is_signed << 63;
    return (a ^ flip) < (b ^ flip);
}

static inline uint64_t extend(uint64_t value, int bits, bool is_signed) {
    uint64_t sign = (uint64_t)is_signed << (bits - 1);
    return ((value & low_bits(bits)) ^ sign) - sign;
}

// PTX's min and max: -0 is less than +0, and NaN loses unless `keep_nan` is set.
static inline double float_extreme(double a, double b, bool maximum, bool keep_nan) {
    double tied = double_of(maximum ? bits_of(a) & bits_of(b) : bits_of(a) | bits_of(b));
    double ordered = a == b ? tied : (a > b) == maximum ? a : b;
    double unordered = keep_nan ? NAN : isnan(a) ? b : a;
    return isunordered(a, b) ? unordered : ordered;
}
