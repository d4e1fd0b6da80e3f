// What cuTensorMapEncodeTiled is told about a placed plane, and the limits that it documents.
#pragma once

#include "run/launch_rules.h"
#include "run/placement.h"

enum { TENSOR_MAP_BYTES = 128, TENSOR_MAP_ALIGNMENT = 16 };

// There is no interleaving, and every element stride is 1.
typedef struct MapDescription {
    const TensorMap *map;
    const Placement *placement; // if it is empty, the map is left zero
    tsr_map_shape shape;
} MapDescription;

// Returns NULL, or the limit that the map would break. An empty plane breaks none.
const char *map_describe(Arena *arena, const TensorMap *map, const Placement *placement,
                         MapDescription *description);

// Of an element in global memory.
int map_element_bits(const TensorMap *map);
// Of the plane's address and strides.
int map_alignment(const TensorMap *map);
// A valid map's values of CUtensorMapDataType and CUtensorMapSwizzle.
int map_data_type(const TensorMap *map);
int map_swizzle(const TensorMap *map);
