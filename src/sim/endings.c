// The two ways in which a block ends badly: it can never go on, or it exits too early.
#include "sim/machine.h"

static void describe_barrier(Text *text, const Warp *warp) {
    const Block *block = warp->block;
    for (int id = 0; id < BARRIER_COUNT; id++) {
        const Barrier *barrier = &block->barriers[id];
        if (barrier->waiting >> warp->index & 1)
            text_printf(text, "on barrier %d, which has %d of %u threads", id,
                        __builtin_popcount(barrier->arrived) * LANES,
                        barrier->expected
                            ? barrier->expected
                            : (uint32_t)__builtin_popcount(block->live_warps) * LANES);
    }
}

static void describe_wait(Text *text, Warp *blamed, const Warp *warp) {
    const Mbarrier *mbarrier = warp->poll.mbarrier;
    text_printf(text, " waits at %s ",
                sim_line(blamed, warp->waits_for ? warp->instr : warp->poll.instr));
    switch (warp->waits_for) {
    case WAITS_FOR_BARRIER:
        describe_barrier(text, warp);
        break;
    case WAITS_FOR_CLUSTER:
        text_printf(text, "on the cluster's barrier");
        break;
    case WAITS_FOR_WARPGROUP:
        text_printf(text, "for the rest of its warpgroup");
        break;
    case WAITS_FOR_REGISTERS:
        text_printf(text, "for %d more registers a thread, and the pool has %d",
                    (int)warp->instr->immediates[0] - warp->registers,
                    warp->block->spare_registers);
        break;
    default:
        text_printf(text,
                    "on the mbarrier at address %u, whose phase %u lacks %u of %u arrivals and %d "
                    "bytes",
                    mbarrier->address, mbarrier->phase, mbarrier->pending, mbarrier->expected,
                    mbarrier->bytes);
    }
}

void sim_fail_deadlock(Warp *blamed) {
    Text waits = {&blamed->block->arena};
    blamed->instr = blamed->waits_for ? blamed->instr : blamed->poll.instr;
    FOR_BLOCKS (block, blamed->cluster) {
        FOR_BITS (index, block->live_warps) {
            text_printf(&waits, "\n  warp %u%s", index, sim_foreign_block(blamed, block));
            describe_wait(&waits, blamed, &block->warps[index]);
        }
    }
    sim_fail(blamed, -1, "deadlock%s", text_string(&waits));
}

static bool is_covered(Clock clock, uint32_t time) {
    return time < clock.all || time < clock.some;
}

// Blames each commit, since the exit does not say which wait is missing.
static void warn_of_late_commits(Warp *last) {
    const Instr *exit = last->instr;
    for (int i = 0; i < last->cluster->mbarrier_count; i++) {
        const Mbarrier *mbarrier = &last->cluster->mbarriers[i];
        if (mbarrier->owner != last->block || !mbarrier->expected ||
            !commit_may_arrive(mbarrier, horizon_phase(last->block->exited, i)))
            continue;
        last->instr = mbarrier->commit.instr;
        sim_warn(last, "the block that holds the mbarrier may exit before this arrives on it");
    }
    last->instr = exit;
}

// A block's shared memory goes away with its last warp.
void sim_check_block_exit(Warp *last) {
    const Block *block = last->block;
    const Cluster *cluster = last->cluster;
    sim_hurry_completions(last->block, NULL);
    sim_tensor_check_freed(last);
    warn_of_late_commits(last);
    for (int i = 0; i < cluster->mbarrier_count; i++) {
        const Mbarrier *mbarrier = &cluster->mbarriers[i];
        if (mbarrier->owner == block && copy_may_land(mbarrier, horizon_phase(block->exited, i)))
            sim_fail(last, -1, "the block exits while the copy at %s has not been waited for",
                     sim_line(last, mbarrier->copy));
    }
    for (const Warp *warp = block->warps; warp < block->warps + block->warp_count; warp++)
        if (warp->last_store.instr &&
            !is_covered(block->exited->of_warp[warp->id].stores, warp->last_store.time))
            sim_fail(last, -1, "the block exits while the bulk store at %s has not been waited for",
                     sim_line(last, warp->last_store.instr));
    for (int id = 0; id < cluster->warp_count; id++) {
        Event visit = block->visits[id];
        if (visit.instr && visit.time >= block->cluster_synced &&
            !is_covered(block->exited->of_warp[id].seen, visit.time))
            sim_fail(last, -1,
                     "the block may exit before the block of rank %d arrives on its mbarrier at "
                     "%s",
                     id / block->warp_count, sim_line(last, visit.instr));
    }
}
