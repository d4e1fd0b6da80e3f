// Sets up a thread block and runs its warps in turn, each until it blocks or yields.
#include "sim/machine.h"
#include "sim/shadow.h"

// What a register or local memory holds before it is written: NaN in every floating-point type.
enum { POISON_BYTE = 0xff, CACHE_LINE = 64 };

void sim_block_create(Block *block, const Grid *grid) {
    const Kernel *kernel = grid->kernel;
    *block = (Block){grid, .warp_count = (grid->thread_count + LANES - 1) / LANES};
    Arena *arena = &block->arena;
    block->printed = (Text){arena};
    block->warps = ARENA_ARRAY(arena, Warp, block->warp_count);
    for (int i = 0; i < block->warp_count; i++) {
        char *rows = arena_alloc(arena, kernel->row_count + 1, sizeof(Row));
        block->warps[i].rows = (Row *)(rows + -(uintptr_t)rows % CACHE_LINE);
    }
    block->shared = arena_alloc(arena, grid->shared_bytes, 1);
    block->local = arena_alloc(arena, grid->thread_count, kernel->local_bytes);
    block->warnings = ARENA_ARRAY(arena, const char *, kernel->code.count);
    block->shadow = sim_shadow_create(arena, grid->shared_bytes, block->warp_count);
}

static uint32_t special_value(const Warp *warp, const Preset *preset, uint32_t lane) {
    const SimLaunch *launch = warp->block->grid->launch;
    uint32_t thread = warp->index * LANES + lane, own = 1U << lane;
    switch (preset->special) {
    case SPECIAL_TID:
        for (uint32_t axis = 0; axis < preset->value; axis++)
            thread /= launch->block[axis];
        return thread % launch->block[preset->value];
    case SPECIAL_NTID:
        return launch->block[preset->value];
    case SPECIAL_CTAID:
        return warp->block->id[preset->value];
    case SPECIAL_NCTAID:
        return launch->grid[preset->value];
    case SPECIAL_LANEID:
        return lane;
    case SPECIAL_WARPID:
        return warp->index;
    case SPECIAL_LANEMASK:
        return (preset->value & IS_LESS ? own - 1 : 0) | (preset->value & IS_EQUAL ? own : 0) |
               (preset->value & IS_GREATER ? ~(own | (own - 1)) : 0);
    default:
        return launch->dynamic_shared_bytes;
    }
}

static void start_warp(Block *block, int index) {
    const Kernel *kernel = block->grid->kernel;
    Warp *warp = &block->warps[index];
    uint32_t lanes = low_bits(block->grid->thread_count - index * LANES);
    *warp = (Warp){warp->rows,
                   block,
                   .live = lanes,
                   .index = index,
                   .paths = {{0, lanes}},
                   .path_count = 1,
                   .copies = {warp->copies.items, 0, warp->copies.capacity}};
    memset(warp->rows, POISON_BYTE, kernel->row_count * sizeof(Row));
    for (int i = 0; i < kernel->presets.count; i++) {
        Preset copy = kernel->presets.items[i];
        uint32_t *row = warp->rows[copy.row];
        FOR_LANES (lane)
            row[lane] = copy.special ? special_value(warp, &copy, lane) : copy.value;
    }
}

static void start_block(Block *block, uint64_t index) {
    const Grid *grid = block->grid;
    for (int axis = 0; axis < 3; axis++) {
        block->id[axis] = index % grid->launch->grid[axis];
        index /= grid->launch->grid[axis];
    }
    block->live_warps = low_bits(block->warp_count);
    block->time = 1;
    block->steps = 0;
    block->exited = (Horizon){0};
    memset(block->barriers, 0, sizeof block->barriers);
    memset(block->local, POISON_BYTE, (size_t)grid->thread_count * grid->kernel->local_bytes);
    sim_shadow_reset(block->shadow);
    for (int i = 0; i < block->warp_count; i++)
        start_warp(block, i);
}

static void run_warps(Block *block) {
    while (block->live_warps) {
        bool progressed = false;
        FOR_BITS (index, block->live_warps) {
            progressed |= !block->warps[index].blocked;
            sim_warp_run(&block->warps[index]);
        }
        if (!progressed)
            sim_fail_deadlock(block);
    }
}

// Returns false, with `block->error` set, if the kernel is at fault.
bool sim_block_run(Block *block, uint64_t index) {
    if (setjmp(block->failed))
        return false;
    start_block(block, index);
    run_warps(block);
    block->stats.instructions += block->steps;
    return true;
}
