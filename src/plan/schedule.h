// The finished plan, as codegen and `explain` read it.
#pragma once

#include "plan/node.h"
#include "plan/plan.h"

// Where a product applies one of an operand's scales.
typedef enum ScalePlace {
    SCALE_NONE,
    SCALE_IN_VALUES, // while decoding
    SCALE_PER_PART,  // to the partial sum of each block along k
    SCALE_OUTSIDE,   // to the finished sum, because it factors out of the contraction
} ScalePlace;

// One operand's way to the instruction.
typedef struct Path {
    const Op *op;
    const Op *load; // what it is a view of, or NULL if it is computed
    bool quantized;
    const Format *served;
    LoadMethod method;
    Until until;
    ScalePlace block_scale;
    bool tensor_scale; // it is always SCALE_OUTSIDE
    int exponent;      // the served values are 2^-exponent of what they mean
} Path;

// How one `@` is computed.
typedef struct Route {
    const Op *op;
    Leaf leaf;
    const Instruction *instruction;
    Path paths[2];
    bool drained;           // scales that factor out wait until the loop has ended
    const Product *product; // NULL when threads share out the contracted axis instead
} Route;

// One launch.
typedef struct GridPlan {
    const Kernel *kernel;
    const Op *op;
    int thread_bits;
    Region *body;
    int node_count, register_count;
    Vec(Buffer *) buffers;
    Nodes instances, loops;
    Vec(Route *) routes;
    int64_t shared_bytes;
} GridPlan;

struct Plan {
    const Program *program;
    Interface interface;
    Vec(GridPlan *) grids; // one for each of the interface's launches
};
