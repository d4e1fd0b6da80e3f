// The records behind shadow.h, which ordinary and asynchronous accesses share.
#pragma once

#include "sim/shadow.h"

enum { TIME_BITS = 28 };
_Static_assert(SIM_MAX_STEPS + MAX_INSTRUCTIONS < 1 << TIME_BITS, "time has the limit of steps");

typedef struct Stamp {
    uint64_t time : TIME_BITS; // 0 if there was no access
    uint64_t pc : PC_BITS;
    uint64_t thread : 10;     // in a signalled write, the mbarrier's number instead
    uint64_t second_lane : 5; // another lane of the warp that read too, or the thread's own
    uint64_t joint : 1;       // other threads had a part in it: a matrix access, or atomics
} Stamp;

typedef struct Cell {
    Stamp write;
    uint32_t readers;       // the warps that have read since
    uint32_t copies : 31;   // cp.async in flight, or 1 for an mbarrier
    uint32_t signalled : 1; // the write completes with the phase of an mbarrier
} Cell;

// The cells that start at the same byte of their chunks. Planes are allocated on first use.
typedef struct Plane {
    Cell *cells;
    Stamp *reads; // [warp][chunk]
} Plane;

// Each warp's last asynchronous read of each chunk, of one kind.
typedef struct AsyncReads {
    uint32_t *readers; // by chunk
    Stamp *stamps;     // [warp][chunk]
} AsyncReads;

struct Shadow {
    Arena *arena;
    uint32_t chunk_count;
    int warp_count;
    uint8_t *cell_bytes; // by chunk
    Plane planes[CHUNK_BYTES];
    bool has_async_reads;
    AsyncReads async_reads[READER_KINDS];
};

static inline const Instr *instr_of(const Warp *warp, Stamp stamp) {
    return &warp->block->grid->kernel->code.items[stamp.pc];
}

static inline bool is_atomic(const Instr *instr) {
    return instr->is.combine != COMBINE_NONE;
}

// Any lane can vouch for a matrix read, which the warp finishes as one.
static inline bool clock_covers(Clock clock, Stamp stamp, bool is_read) {
    uint32_t lanes = 1U << stamp.thread % LANES | 1U << stamp.second_lane;
    return stamp.time < clock.all ||
           (stamp.time < clock.some && (stamp.joint ? is_read : !(lanes & ~clock.lanes)));
}

// An access by `lanes` of `warp` to the shared memory of `owner`.
typedef struct Access {
    Warp *warp;
    uint32_t lanes;
    Block *owner;
    uint32_t offset;
    bool writes;
    uint32_t padding; // bytes at the end of the chunk that do not matter
} Access;

// shadow_async.c. Each fails unless the access is ordered after the operations that it names.
_Noreturn void sim_fail_owned(Access access, const Cell *cell);
void sim_check_signalled(Access access, Stamp write);
void sim_check_async_reads(Access access);
