// The reference evaluator: what a tile program means, computed in f64 with exact integers. It knows
// nothing of layouts, threads or plans. It rounds at each `as` and each store, and it carries
// beside every value the interval in which a correct kernel's value lies (cell.h).
#pragma once

#include "run/reference/cell.h"
#include "run/sparse.h"
#include "support/text.h"

typedef struct ReferenceOptions {
    const Target *target; // decides whether FP8 products may reach tensor cores
    // Intervals also cover the result with no rounding at all, as NumPy would give in f64.
    bool cover_unrounded;
    Text *printed;       // receives what the kernel prints, unless it is NULL
    const Op *only_grid; // the one grid to run, or NULL for all
    // If set, only those steps of the grid run that store to these entries.
    const PlaneEntries *wanted;
    SimProgress *progress; // counts the steps of a grid, unless it is NULL
} ReferenceOptions;

// The cells of one tensor's planes, by PlaneRole.
typedef struct PlaneCells {
    Cell *planes[MAX_PLANES];
} PlaneCells;

typedef struct Reference {
    Call call;           // with the results in its `mut` tensors
    PlaneCells *outputs; // by parameter; only `mut` ones have cells
    // A loop bound or a store's index that a correct kernel may compute otherwise, or NULL. The
    // intervals do not cover what would follow from that.
    const Op *undecided;
    PlaneEntries touched; // with `wanted`: those, and all that their steps have stored to
} Reference;

// Runs a checked call, and leaves its tensors as they are. Fails at a false `assert` or a runaway
// loop.
bool reference_run(Arena *arena, const Call *call, ReferenceOptions options, Reference *reference,
                   const char **error);

// The meaning of a position of a `mut` tensor.
Cell reference_meaning(const Reference *reference, const Param *param, const int64_t *position);

// Gives the count of steps of each window of one of the kernel's grids.
void reference_grid_steps(Arena *arena, const Call *call, const Op *grid, int64_t *steps);

// Fails if the extents and scalars alone show that a block's loops take more than SIM_MAX_STEPS
// steps. Each step is at least one instruction, so the simulator could not finish that block
// either.
bool reference_check_loops(Arena *arena, const Call *call, const Op *only_grid, const char **error);
