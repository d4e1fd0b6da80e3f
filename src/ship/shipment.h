// One kernel for several targets, with all that a launcher outside tensorc must know about it. The
// manifest and the header are two ways of writing this down.
#pragma once

#include "plan/interface.h"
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

typedef struct Variant {
    const Target *target;
    const Interface *interface;
    Vec(ShippedGrid) grids; // one for each launch
    // Only a header needs these.
    Text ptx, fatbin;
} Variant;

// The arguments are the same for every target; their alignments are not.
typedef struct Shipment {
    const Interface *interface; // the first variant's
    Formulas formulas;
    Vec(ShippedPlane) planes; // in the order of the arguments
    Vec(Variant) variants;
} Shipment;

typedef Vec(Shipment) Shipments;

// Adds a target to a shipment, which may be a zeroed one.
bool shipment_add(Arena *arena, Shipment *shipment, const Target *target,
                  const Interface *interface, const char **error);

// The index among the shipment's planes.
int shipment_plane(const Shipment *shipment, const Param *param, int plane);
// "sm_80, sm_90a"
const char *shipment_target_names(Arena *arena, const Shipment *shipment);
