// Counts a launch's arithmetic and its traffic with global memory, from the tile program.
#pragma once

#include "ir/grid.h"
#include "plan/cost/spread.h"
#include "target/gpu.h"

// The positions that a range is taken to have when its bounds are read from memory, unless it has a
// share of a cut_dimension().
enum { ASSUMED_RANGE = 1024, UNKNOWN_RANGE = -1 };

typedef struct Cost {
    // Those of the matmuls. Without any, one for each live element of each float operation.
    double operations[UNIT_COUNT];
    double moved_bytes; // by every load and store of every block
    double least_bytes; // the same, but no tensor is read or written more than once
    // Parts of `moved_bytes`: what is loaded whatever the step of the grid's last window; what else
    // is, whatever that of the last but one; and what is stored.
    double row_bytes, column_bytes, stored_bytes;
    double cached_bytes; // of the others, what each step of a split loop loads again
    double atomic_bytes; // those that are stored by adding
    double *steps;       // by window: how many it takes, on average
    double row_steps;    // of the rows that stay in shared memory; 0 if they do not fit
    Spread spread;       // a split loop's `steps` are those of a turn of the busiest block
    bool assumes_range;
} Cost;

typedef struct Sizes {
    const int64_t *extents; // each of the kernel's run-time extents
    const int64_t *ranges;  // by window, in place of what is assumed; may be NULL
} Sizes;

Cost cost_of(Arena *arena, const GridPlan *grid, const Target *target, Sizes sizes);
