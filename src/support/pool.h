// The first blocks that arenas take. They share one huge page where the system grants it, because
// a fault for every 4 KB would be a fifth of the time that `check` takes on a large file.
#pragma once

#include <stddef.h>

enum { POOL_BLOCK_BYTES = 64 * 1024 };

// The back end's module has a pool of its own, and arenas pass between it and the program. So a
// block goes back by its slot, which any copy of this code can free.
typedef struct PoolSlot PoolSlot;

// Returns a zeroed block and sets `*slot`; or NULL when all are in use. Any thread may call these.
void *pool_take(PoolSlot **slot);
// Past its first `used` bytes, the block must still be zero.
void pool_give_back(PoolSlot *slot, size_t used);
