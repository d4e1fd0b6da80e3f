#include "support/pool.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

enum { HUGE_PAGE_BYTES = 2 * 1024 * 1024, BLOCKS = HUGE_PAGE_BYTES / POOL_BLOCK_BYTES };

struct PoolSlot {
    atomic_bool taken;
    size_t used; // by its last owner
};

static char room[2 * HUGE_PAGE_BYTES]; // only the aligned half is ever touched
static PoolSlot slots[BLOCKS];

void *pool_take(PoolSlot **slot) {
    char *page = room + -(uintptr_t)room % HUGE_PAGE_BYTES;
    for (size_t i = 0; i < BLOCKS; i++) {
        if (atomic_load(&slots[i].taken) || atomic_exchange(&slots[i].taken, true))
            continue;
        char *block = page + i * POOL_BLOCK_BYTES;
        if (i == 0 && slots[i].used == 0)
            (void)madvise(page, HUGE_PAGE_BYTES, MADV_HUGEPAGE); // small pages are only slower
        memset(block, 0, slots[i].used);
        *slot = &slots[i];
        return block;
    }
    return NULL;
}

void pool_give_back(PoolSlot *slot, size_t used) {
    slot->used = used;
    atomic_store(&slot->taken, false);
}
