// What a caller does on any device: it lays the planes out, picks each grid's entry by their
// alignment, sizes the grid and packs the arguments. A back end adds memory and the launch itself.
#pragma once

#include "run/call.h"
#include "run/tensor_map.h"
#include "sim/sim.h"

// A checked call, on its way to a device.
typedef struct Job {
    Arena *arena;
    const Interface *interface;
    const Call *call;
    Vec(Placement) placements; // one for each pointer among the arguments
    History *history;          // receives the call after each grid, unless it is NULL
    SimOptions simulation;
} Job;

// The low `size` bytes of `bits`.
typedef struct ArgumentValue {
    const Argument *argument;
    uint64_t bits;
    size_t size;
} ArgumentValue;

// One grid, ready to launch.
typedef struct Dispatch {
    const Launch *launch;
    const Entry *entry; // NULL for an empty grid
    int64_t blocks;
    Vec(ArgumentValue) arguments;
    Vec(MapDescription) maps; // passed after the arguments
} Dispatch;

Job job_new(Arena *arena, const Interface *interface, const Call *call, RowLayout layout);

// For a device without an allocator: addresses so far apart that a stray access hits no plane.
void job_invent_addresses(Job *job);

// Needs the placements' addresses.
bool job_dispatch(const Job *job, const Launch *launch, Dispatch *dispatch, const char **error);

// Shrinks a persistent grid to the whole clusters within `resident_blocks`, and at least one.
void dispatch_fit(Dispatch *dispatch, int64_t resident_blocks);

// Puts the placements' images into the call's `mut` tensors.
bool job_collect(const Job *job, const char **error);
// After a grid: adds the placements' images to the history, if the job keeps one.
bool job_remember(const Job *job, const char **error);
