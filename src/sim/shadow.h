// Remembers who last wrote and read each byte of shared memory, to find races.
#pragma once

#include "sim/machine.h"

typedef enum Touch {
    TOUCH_READ,
    TOUCH_WRITE,
    TOUCH_ATOMIC,
    TOUCH_COPY, // cp.async takes the bytes, and owns them until TOUCH_LAND
    TOUCH_LAND,
} Touch;

Shadow *sim_shadow_create(Arena *arena, uint32_t bytes, int warp_count);
void sim_shadow_reset(Shadow *shadow);

// Checks and records one lane's aligned access of up to 16 bytes, made by `instr`. A write or a
// copy passes its `data`, before storing it.
void sim_shadow_touch(Warp *warp, const Instr *instr, Touch touch, int lane, uint32_t offset,
                      uint32_t size, const uint8_t *data);
