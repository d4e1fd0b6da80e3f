// One kernel for several targets, with all that a launcher outside tensorc must know about it. The
// manifest and the header are two ways of writing this down.
#pragma once

#include "plan/plan.h"
#include "ship/formula.h"
#include "support/text.h"

typedef struct ShippedPlane {
    const Argument *pointer;
    Plane plane;
    int shape[MAX_RANK]; // terms: the tensor's dimensions
    int stride_count;
} ShippedPlane;

// A grid's window.
typedef struct ShippedRange {
    const Window *window;
    int begin, end; // terms
} ShippedRange;

typedef Vec(ShippedRange) ShippedGrid;

// A plan that serves while an extent is at most `maximum`. A kernel has several only if it is
// tuned. They come by rising maximum, and the last serves every size.
typedef struct VariantPlan {
    const Plan *plan;
    int extent;
    int64_t maximum;
} VariantPlan;

typedef Vec(VariantPlan) VariantPlans;

typedef struct Variant {
    const Interface *interface;
    int extent;
    int64_t maximum;
    Vec(ShippedGrid) grids; // one for each launch
} Variant;

typedef struct ShippedTarget {
    const Target *target;
    Vec(Variant) variants;
    // Only a header needs these.
    Text ptx, fatbin;
} ShippedTarget;

// The arguments and the count of launches are the same for every variant; the alignments are not.
typedef struct Shipment {
    const Interface *interface; // of the first target's last variant
    Formulas formulas;
    Vec(ShippedPlane) planes; // in the order of the arguments
    Vec(ShippedTarget) targets;
} Shipment;

typedef Vec(Shipment) Shipments;

// Adds a target to a shipment, which may be a zeroed one.
bool shipment_add(Arena *arena, Shipment *shipment, const Target *target, const VariantPlans *plans,
                  const char **error);

// The index among the shipment's planes.
int shipment_plane(const Shipment *shipment, const Param *param, int plane);
// "sm_80, sm_90a"
const char *shipment_target_names(Arena *arena, const Shipment *shipment);
