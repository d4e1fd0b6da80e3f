// The cost model: a guess at a launch's time, good only for ranking partitions of one kernel.
// Nothing in it was measured. docs/tuning.md explains it.
//
// plan/cost/workload.c fills a Workload in from a finished plan.
#pragma once

#include "target/gpu.h"

// What turning one narrow value into a scaled 16-bit one takes.
enum { DECODE_INSTRUCTIONS = 2 };

typedef struct Workload {
    // The steps of the grid's last window, of the one before it, and of all the others together.
    double columns, rows, layers;
    int band, cluster;
    bool paired;        // each block of a cluster holds only its half of what they load in common
    double least_bytes; // each tensor once

    // What a block holds.
    int warps, loading_warps; // the former compute
    int live_registers;       // of each thread, without addresses and operands
    int least_blocks;         // on an SM, if ptxas is told to leave registers for them
    int tensor_columns;
    int64_t shared_bytes;
    bool persistent;

    // What a block does.
    double multiply_cycles, warp_instructions, shared_traffic;
    double awaited_cycles; // the part of `multiply_cycles` for which the issuing warps stand still
    double steps, round_trips; // of its loops; and the waits for memory that follow one another
    double bare_steps;         // those of loops that load nothing ahead
    double exchanges;          // through shared memory, for each of which its warps meet
    double closing_trips;      // to the L2 cache and back, with nothing else left to do
    // What it loads in common with its row of blocks, with its column, and with neither.
    double row_bytes, column_bytes, own_bytes;
    double cached_bytes; // of the last, what another part of its tile has brought into the L2 cache
    double stored_bytes;
} Workload;

// A block's products of one shape. The rows are those of the instruction's A side.
typedef struct Multiplies {
    const Instruction *instruction;
    double rows, columns, depth; // the depth of them all together
    // The width of an element that the instruction itself reads from shared memory, or 0.
    double a_bits, b_bits;
    bool are_awaited; // by the warps that issue them, before those do anything else
} Multiplies;

void workload_add_multiplies(Workload *work, const Target *target, Multiplies multiplies);
// `lookahead` is how many steps before its use a load starts.
void workload_add_loop(Workload *work, double steps, double lookahead);

// What all blocks ask of the L2 cache. A multicast asks once.
double model_requested_bytes(const Workload *work);
int model_resident_blocks(const Target *target, const Workload *work);
// Those of the busiest SM, were device memory infinitely fast.
double model_cycles(const Target *target, const Workload *work);
double model_seconds(const Target *target, const Workload *work);

// Of one step of a block that is alone on its SM.
double model_step_cycles(const Target *target, const Workload *work);
// For a block to store `bytes`, and another to load them, with so many trips to the L2 cache.
double model_meeting_cycles(const Target *target, int trips, double bytes);

// Of one SM, for loads that the L2 cache serves.
typedef struct Pace {
    double load_cycles, bytes_per_cycle;
} Pace;

Pace model_pace(const Target *target);
// For which so many warps are busy with `each` instructions.
double model_issue_cycles(double each, int warps);

// The stages that a ring has unless the source says.
int default_stages(const Target *target, int64_t capacity, int64_t stage_bytes, bool has_loaders);
