// The two ways in which a block ends badly: it can never go on, or it exits too early.
#include "sim/footprint.h"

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

static bool polls_mbarrier(const Warp *warp) {
    return warp->poll.failures && warp->poll.events == warp->cluster->events;
}

static const Instr *place_of(const Warp *warp) {
    return warp->waits_for        ? warp->instr
           : polls_mbarrier(warp) ? warp->poll.instr
           : warp->spin.repeats   ? warp->spin.instr
                                  : warp->instr;
}

static void describe_wait(Text *text, Warp *blamed, const Warp *warp) {
    const Mbarrier *mbarrier = warp->poll.mbarrier;
    text_printf(text, " waits at %s ", sim_line(blamed, place_of(warp)));
    if (!warp->waits_for && !polls_mbarrier(warp)) {
        if (warp->spin.repeats)
            text_printf(text, "for a change at %s",
                        sim_describe_place(&blamed->block->arena, warp->block->grid, warp->block,
                                           warp->spin.address));
        else
            text_printf(text, "in a loop");
        return;
    }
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
    case WAITS_FOR_PAIR:
        text_printf(text, "for a warp of the other block of its pair");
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

void sim_fail_deadlock(Cluster *cluster, const char *note) {
    Block *first = cluster->blocks;
    while (!first->live_warps)
        first++;
    Warp *blamed = &first->warps[__builtin_ctz(first->live_warps)];
    Text waits = {&blamed->block->arena};
    blamed->instr = place_of(blamed);
    FOR_BLOCKS (block, blamed->cluster) {
        FOR_BITS (index, block->live_warps) {
            text_printf(&waits, "\n  warp %u%s", index, sim_foreign_block(blamed, block));
            describe_wait(&waits, blamed, &block->warps[index]);
        }
    }
    sim_fail(blamed, -1, "deadlock%s%s", text_string(&waits), note);
}

void sim_cluster_give_up(Cluster *cluster, const char *note) {
    if (!setjmp(cluster->failed))
        sim_fail_deadlock(cluster, note);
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

static void warn_of_open_barriers(Warp *last) {
    const Instr *exit = last->instr;
    for (int id = 0; id < BARRIER_COUNT; id++) {
        last->instr = last->block->barriers[id].first;
        if (last->instr)
            sim_warn(last, "the block exits before this barrier completes");
    }
    last->instr = exit;
}

// A relaxed barrier of the cluster passes no phase on, but keeps the block alive all the same.
static void check_copies(Warp *last, const Mbarrier *mbarrier) {
    const Block *block = last->block;
    KnownPhase known = horizon_phase(block->exited, mbarrier->number);
    Event sent = mbarrier->sent[block->rank];
    bool was_outlived =
        sent.time < mbarrier->completed && mbarrier->completed < block->cluster_synced;
    if (mbarrier->owner == block && copy_may_land(mbarrier, known))
        sim_fail(last, -1, "the block exits while the copy at %s has not been waited for",
                 sim_line(last, mbarrier->copy));
    if (sent.instr && sent.time >= known.seen && !was_outlived)
        sim_fail(last, -1, "the block exits while the copy at %s may still read its shared memory",
                 sim_line(last, sent.instr));
}

// The ISA does not ask for this wait. CUTLASS has it on sm_90a, and leaves it out on sm_100a.
static void check_stores(Warp *last, const Warp *storer) {
    const Instr *exit = last->instr;
    Event store = storer->last_store;
    if (!store.instr || is_covered(last->block->exited->of_warp[storer->id].stores, store.time))
        return;
    if (last->block->grid->module->target->sm / 10 != 10)
        sim_fail(last, -1, "the block exits while the bulk store at %s has not been waited for",
                 sim_line(last, store.instr));
    last->instr = store.instr;
    sim_warn(last, "the block may exit before this store has read its shared memory");
    last->instr = exit;
}

// A block's shared memory goes away with its last warp.
void sim_check_block_exit(Warp *last) {
    const Block *block = last->block;
    const Cluster *cluster = last->cluster;
    sim_hurry_completions(last->block, NULL);
    sim_tensor_check_freed(last);
    warn_of_late_commits(last);
    warn_of_open_barriers(last);
    for (int i = 0; i < cluster->mbarrier_count; i++)
        check_copies(last, &cluster->mbarriers[i]);
    for (const Warp *warp = block->warps; warp < block->warps + block->warp_count; warp++)
        check_stores(last, warp);
    for (int id = 0; id < cluster->warp_count; id++) {
        Event visit = block->visits[id];
        if (visit.instr && visit.time >= block->cluster_synced &&
            !is_covered(block->exited->of_warp[id].seen, visit.time))
            sim_fail(last, -1, "the block may exit before the block of rank %d %s at %s",
                     id / block->warp_count,
                     strstr(visit.instr->form->name, "mbarrier") || visit.instr->is.cta_group
                         ? "arrives on its mbarrier"
                         : "reaches its shared memory",
                     sim_line(last, visit.instr));
    }
}
