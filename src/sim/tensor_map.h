// Reads back the 128 bytes that sim_encode_tensor_map wrote.
#pragma once

#include "sim/sim.h"

enum { PADDED_ROW = 128 }; // the elements in a box's row, for the ALIGN16B types

// Returns false if the bytes are no valid tensor map.
bool sim_decode_tensor_map(const void *map128, SimTensorMap *map);
// An element's width in global memory, and the room that it takes in shared memory.
int sim_map_global_bits(const SimTensorMap *map);
int sim_map_shared_bits(const SimTensorMap *map);

// Whether each 16 elements are followed by padding in shared memory.
static inline bool sim_map_is_padded(const SimTensorMap *map) {
    return map->data_type >= SIM_MAP_16U4_ALIGN16B;
}

// The bytes within which a swizzle permutes 16-byte chunks; 16 for none.
static inline uint32_t sim_map_swizzle_bytes(const SimTensorMap *map) {
    return 16U << map->swizzle;
}

// Bulk copies and wgmma permute chunks by the bits of their absolute shared address.
static inline uint32_t swizzle_address(uint32_t address, uint32_t width) {
    return address ^ (address >> 7 & (width / 16 - 1)) << 4;
}
