// Executes PTX text on the CPU. It is stricter than hardware: a race, a missing wait, a read of
// uninitialized shared memory or a stray access is an error.
#pragma once

#include "support/arena.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct SimModule SimModule;

// Parses and decodes `ptx`. `name` labels it in messages. Returns NULL and sets `*error` on
// failure.
SimModule *sim_load(Arena *arena, const char *name, const char *ptx, size_t length,
                    const char **error);

// The module's .target as written, such as "sm_90a".
const char *sim_target(const SimModule *module);

// A range of global memory. Any access outside every buffer is an error.
typedef struct SimBuffer {
    const char *name;
    uint64_t address; // where the kernel sees it; the caller chooses, and so sets the alignment
    uint8_t *data;
    uint64_t size;
    bool writable;
} SimBuffer;

// The bytes of one kernel parameter, little-endian.
typedef struct SimParam {
    const void *data;
    size_t size;
} SimParam;

enum { SIM_MAX_STEPS = 250000000, SIM_MAX_PRINTED_BYTES = 1 << 20 };

typedef struct SimLaunch {
    const char *entry;
    uint32_t grid[3], block[3];
    uint32_t dynamic_shared_bytes;
    const SimParam *params;
    int param_count;
    const SimBuffer *buffers;
    int buffer_count;
    uint32_t step_limit; // warp instructions per block; 0 or anything larger means SIM_MAX_STEPS
} SimLaunch;

// Totals over the launch. A request is one warp's execution of one memory instruction.
typedef struct SimStats {
    uint64_t instructions, tensor_instructions;
    uint64_t shared_requests;
    uint64_t bank_conflicts; // passes over the banks beyond the fewest that the requests could take
    uint64_t global_load_requests[6], global_store_requests[6]; // by log2 of the bytes per thread
} SimStats;

typedef struct SimResult {
    const char *error; // NULL on success
    Vec(const char *) warnings;
    SimStats stats;
    // What vprintf wrote, in block order and up to the failure, if any. Never NULL. Beyond
    // SIM_MAX_PRINTED_BYTES it is cut off, and a last line says so.
    const char *printed;
} SimResult;

// Runs the whole grid on all cores. The result does not depend on their number.
SimResult sim_launch(Arena *arena, const SimModule *module, const SimLaunch *launch);
