// The launcher's back end for the simulator.
#pragma once

#include "run/launch.h"
#include "sim/sim.h"

typedef struct LaunchRecord {
    Dispatch dispatch;
    SimResult result;
} LaunchRecord;

typedef Vec(LaunchRecord) LaunchRecords;

// Runs one grid over the placements' images, which need addresses.
bool simulate_grid(const Job *job, const SimModule *module, const Launch *launch,
                   LaunchRecord *record, const char **error);

// Runs a checked call, and puts the results in its `mut` tensors. Appends a record for each grid,
// also for one that fails.
bool launch_in_simulator(Arena *arena, const Interface *interface, const SimModule *module,
                         const Call *call, RowLayout layout, LaunchRecords *records,
                         const char **error);
