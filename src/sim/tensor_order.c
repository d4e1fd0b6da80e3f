// Finds races in tensor memory. An operation takes effect when it is issued, but owns its cells
// until its completion is ordered before the next access, or the two form a pipeline.
#include "sim/tensor_memory.h"

static const struct {
    const char *name, *completion;
} ops[] = {
    [TENSOR_FREE] = {"tcgen05.dealloc", "tcgen05.alloc"},
    [TENSOR_LD] = {"tcgen05.ld", "tcgen05.wait::ld"},
    [TENSOR_ST] = {"tcgen05.st", "tcgen05.wait::st"},
    [TENSOR_CP] = {"tcgen05.cp", "wait for a tcgen05.commit"},
    [TENSOR_MMA] = {"tcgen05.mma", "wait for a tcgen05.commit"},
};

typedef struct Walk {
    const TensorAccess *access;
    TensorUse use, passed[2]; // the last read and write that were checked
    uint32_t column, band;
} Walk;

static bool is_complete(const Known *known, const TensorUse *use) {
    if (use->op == TENSOR_LD)
        return use->time < known->tensor_loads;
    if (use->op == TENSOR_ST)
        return use->time < known->tensor_stores;
    return clock_covers_lane(known->committed, use->time, use->lane);
}

static const char *describe(const Walk *walk) {
    const TensorAccess *access = walk->access;
    return arena_printf(&access->warp->block->arena, "tensor memory%s at lane %u, column %u is %s",
                        sim_foreign_block(access->warp, access->owner), walk->band * BAND_LANES,
                        walk->column,
                        access->op == TENSOR_FREE ? "freed"
                        : access->writes          ? "written"
                                                  : "read");
}

static _Noreturn void fail_race(const Walk *walk, const TensorUse *earlier, bool wrote,
                                const char *missing) {
    Warp *warp = walk->access->warp;
    int warps = warp->block->warp_count;
    sim_fail(warp, walk->access->lane,
             "%s while a %s may still %s it\n"
             "  warp %d%s issued it at %s, and no %s is ordered before this",
             describe(walk), ops[earlier->op].name, wrote ? "write" : "read", earlier->warp % warps,
             sim_foreign_block(warp, &warp->cluster->blocks[earlier->warp / warps]),
             sim_line(warp, earlier->instr), missing);
}

// Triton has no tcgen05.fence at all, so their absence only warns.
static void check_fences(Warp *warp, bool fenced_before, bool fenced_after) {
    if (!fenced_before)
        sim_warn(warp, "no tcgen05.fence::before_thread_sync follows the other thread's access to "
                       "this tensor memory");
    else if (!fenced_after)
        sim_warn(warp, "no tcgen05.fence::after_thread_sync lies between the wait and this access "
                       "to tensor memory");
}

// Each lane waits for and fences its own part of a tcgen05.ld or tcgen05.st.
static void check_all_lanes_released(Warp *warp, const TensorUse *earlier, const Known *known) {
    if (earlier->time >= known->seen.all)
        sim_warn(warp, "only some lanes of the warp that last used this tensor memory released it, "
                       "with no bar.warp.sync before their arrival");
}

static bool is_own(const Walk *walk, const TensorUse *earlier) {
    return earlier->warp == walk->use.warp && earlier->lane == walk->use.lane;
}

// Operations of different threads form a pipeline only if their issues are ordered.
static void check_issue(const Walk *walk, const TensorUse *earlier, bool wrote,
                        const Known *known) {
    Warp *warp = walk->access->warp;
    if (is_own(walk, earlier))
        return;
    if (earlier->warp == warp->id &&
        earlier->time < warp->lane_horizon[walk->use.lane][earlier->lane])
        return;
    if (!clock_covers_lane(known->seen, earlier->time, earlier->lane))
        fail_race(walk, earlier, wrote, "barrier after that other thread's issue");
    check_fences(warp, earlier->time < known->tensor_fenced,
                 earlier->time < warp->after_fence->of_warp[earlier->warp].tensor_fenced);
}

static void check_pair(Walk *walk, const TensorUse *earlier, bool wrote) {
    TensorUse *passed = &walk->passed[wrote];
    if (!earlier->instr || (passed->instr == earlier->instr && passed->time == earlier->time &&
                            passed->warp == earlier->warp && passed->lane == earlier->lane &&
                            passed->chain == earlier->chain))
        return;
    *passed = *earlier;
    const TensorAccess *access = walk->access;
    Warp *warp = access->warp;
    bool pipelined =
        access->op == TENSOR_MMA &&
        (earlier->op == TENSOR_CP || (access->chain && access->chain == earlier->chain));
    if (pipelined && is_own(walk, earlier))
        return;
    Known known =
        sim_known_warp(warp, access->lane < 0 ? ALL_LANES : 1U << access->lane, earlier->warp);
    bool is_committed = earlier->op == TENSOR_CP || earlier->op == TENSOR_MMA;
    if (is_complete(&known, earlier)) {
        if (!is_committed && earlier->warp != warp->id)
            check_all_lanes_released(warp, earlier, &known);
        if (access->op != TENSOR_FREE && (is_committed || earlier->warp != warp->id))
            check_fences(warp, is_committed || earlier->time < known.tensor_fenced,
                         is_complete(&warp->after_fence->of_warp[earlier->warp], earlier));
        return;
    }
    // Triton and CUTLASS copy new scales over those of an mma in flight.
    bool tolerated = access->op == TENSOR_CP && is_committed && !earlier->chain;
    if (!pipelined && !tolerated)
        fail_race(walk, earlier, wrote, ops[earlier->op].completion);
    check_issue(walk, earlier, wrote, &known);
    if (tolerated)
        sim_warn(warp, "the ISA does not order this copy after the tcgen05.mma or tcgen05.cp that "
                       "may still use its destination");
}

// A read replaces the same warp's last one of its kind, or else the oldest.
static void note_read(TensorCell *cell, TensorUse use) {
    TensorUse *slot = cell->reads;
    for (TensorUse *read = cell->reads; read < cell->reads + KEPT_READS; read++) {
        if (read->instr && read->warp == use.warp && read->op == use.op) {
            slot = read;
            break;
        }
        slot = read->time < slot->time ? read : slot;
    }
    *slot = use;
}

static void visit(Walk *walk, TensorCell *cell) {
    const TensorAccess *access = walk->access;
    if (access->reads && access->op == TENSOR_MMA && !cell->write.instr)
        sim_fail(access->warp, access->lane,
                 "read of uninitialized tensor memory%s at lane %u, column %u%s",
                 sim_foreign_block(access->warp, access->owner), walk->band * BAND_LANES,
                 walk->column, access->writes ? ": enable-input-d is true" : "");
    check_pair(walk, &cell->write, true);
    if (!access->writes) {
        note_read(cell, walk->use);
        return;
    }
    for (int i = 0; i < KEPT_READS; i++)
        check_pair(walk, &cell->reads[i], false);
    *cell = (TensorCell){walk->use};
}

// A load may reach beyond what was written, as the idle lanes of a 64-row accumulator require.
void sim_tensor_touch(const TensorAccess *access) {
    Warp *warp = access->warp;
    TensorMemory *memory = access->owner->tensor;
    Walk walk = {access,
                 {warp->instr, warp->cluster->time, access->chain, warp->id,
                  access->lane < 0 ? 0 : access->lane, access->op}};
    bool any_written = false;
    for (uint32_t i = 0; i < access->columns; i++) {
        walk.column = access->column + i;
        if (walk.column >= TENSOR_COLUMNS || !(memory->taken >> walk.column / ALLOCATION_UNIT & 1))
            sim_fail(warp, access->lane, "column %u of tensor memory%s is not allocated",
                     walk.column, sim_foreign_block(warp, access->owner));
        FOR_BITS (band, access->bands) {
            TensorCell *cell = &memory->cells[walk.column][band];
            walk.band = band;
            any_written |= cell->write.instr != NULL;
            visit(&walk, cell);
        }
    }
    if (access->op == TENSOR_LD && !any_written)
        sim_fail(warp, -1, "read of uninitialized tensor memory at column %u", access->column);
}
