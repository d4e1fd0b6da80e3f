// One kernel for several targets, with all that a launcher must know about it. The manifest writes
// this down, and the launcher's tables are read from that.
#pragma once

#include "ir/variant.h"
#include "plan/plan.h"
#include "ship/formula.h"
#include "support/text.h"

typedef struct ShippedPlane {
    const char *name; // such as "w.scales"
    const Param *param;
    Plane plane;
    int shape[MAX_RANK];         // terms: the tensor's dimensions
    const ScratchPlane *scratch; // or NULL
} ShippedPlane;

typedef Vec(ShippedPlane) ShippedPlanes;

// A grid's window.
typedef struct ShippedRange {
    const Window *window;
    int begin, end; // terms
} ShippedRange;

typedef Vec(ShippedRange) ShippedGrid;

typedef struct VariantPlan {
    const Plan *plan;
    VariantRule rule; // the last variant's is not used
} VariantPlan;

typedef Vec(VariantPlan) VariantPlans;

typedef struct Variant {
    const Interface *interface;
    VariantRule rule;
    const Plan *plan; // only a rule with `calls` needs it
    // shipment_add makes these.
    Vec(ShippedGrid) grids; // one for each launch
    int *when; // by launch: the term that says whether it takes this variant; NULL if all do
    Vec(int) spare_bytes; // likewise: the term of the shared bytes that a call has no use for
    ShippedPlanes scratch;
    int *values; // by argument: the term of a hidden one that is a number
} Variant;

typedef Vec(Variant) Variants;

typedef struct ShippedTarget {
    const Target *target;
    Variants variants;
    Preconditions preconditions; // beside the kernel's
    // Only a header needs these.
    Text ptx, fatbin;
} ShippedTarget;

// The caller's arguments and the count of launches are the same for every variant.
typedef struct Shipment {
    const Kernel *kernel;
    Formulas formulas;
    bool prints;
    ShippedPlanes planes; // the caller's, in the order of the arguments
    Vec(ShippedTarget) targets;
    // A shipment for one known call can have a grid that is sized with floats. This then gives the
    // steps of each of its windows.
    void (*count_steps)(const void *context, const Op *grid, int64_t *steps);
    const void *context;
} Shipment;

typedef Vec(Shipment) Shipments;

Variants variants_of(Arena *arena, const VariantPlans *plans);

// It has the kernel's preconditions, and no target yet.
Shipment shipment_new(Arena *arena, const Kernel *kernel);
void shipment_add(Shipment *shipment, const Target *target, Variants variants);
// Whether a launcher can compute all that it needs.
bool shipment_check(const Shipment *shipment, const char **error);

const ShippedPlane *shipment_plane(const Shipment *shipment, const Variant *variant,
                                   const Param *param, int plane);
