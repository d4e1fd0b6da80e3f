// Runs a planned kernel in the simulator, as a caller on a GPU would: it lays the planes out in
// buffers of exact size, picks an entry by their alignment, and launches each grid.
#pragma once

#include "plan/interface.h"
#include "run/call.h"
#include "sim/sim.h"

// How rows lie in device memory. Padding is filled with 0xFF, and must stay so.
typedef enum RowLayout {
    ROWS_DEFAULT, // ROWS_ALIGNED for a kernel without a general entry, else ROWS_DENSE
    ROWS_DENSE,
    ROWS_ALIGNED, // padded as the fast entry needs
    ROWS_OFFSET,  // bases and strides are multiples of the element's size, and no better
} RowLayout;

typedef struct LaunchRecord {
    const Entry *entry; // NULL for an empty grid
    const Launch *launch;
    int64_t blocks;
    SimResult result;
} LaunchRecord;

typedef Vec(LaunchRecord) LaunchRecords;

// Runs a checked call, and puts the results in its `mut` tensors. Appends a record for each grid.
bool launch_in_simulator(Arena *arena, const Interface *interface, const SimModule *module,
                         const Call *call, RowLayout layout, LaunchRecords *records,
                         const char **error);
