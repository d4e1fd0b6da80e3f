// Counts a launch's arithmetic and its traffic with global memory, from the tile program.
#pragma once

#include "plan/schedule.h"
#include "report/gpus.h"

// The positions that a range is taken to have when its bounds are read from memory.
enum { ASSUMED_RANGE = 1024 };

typedef struct Cost {
    // Those of the matmuls. Without any, one for each live element of each float operation.
    double operations[UNIT_COUNT];
    double moved_bytes; // by every load and store of every block
    double least_bytes; // the same, but no tensor is read or written more than once
    bool assumes_range;
} Cost;

// `extents` has a value for each of the kernel's run-time extents.
Cost cost_of(Arena *arena, const GridPlan *grid, const Target *target, const int64_t *extents);
