// Reads back the 128 bytes that sim_encode_tensor_map wrote.
#pragma once

#include "sim/sim.h"

// Returns false if the bytes are no valid tensor map.
bool sim_decode_tensor_map(const void *map128, SimTensorMap *map);
uint32_t sim_map_element_bytes(const SimTensorMap *map);

// The bytes within which a swizzle permutes 16-byte chunks; 16 for none.
static inline uint32_t sim_map_swizzle_bytes(const SimTensorMap *map) {
    return 16U << map->swizzle;
}

// Bulk copies and wgmma permute chunks by the bits of their absolute shared address.
static inline uint32_t swizzle_address(uint32_t address, uint32_t width) {
    return address ^ (address >> 7 & (width / 16 - 1)) << 4;
}
