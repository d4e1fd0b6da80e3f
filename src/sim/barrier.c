// Barriers: which warps wait, when they go on, and which earlier accesses that orders for them.
#include "sim/machine.h"

#include "support/text.h"

static void join(Horizon *into, const Horizon *other) {
    for (int i = 0; i < MAX_WARPS; i++)
        if (other->of_warp[i] > into->of_warp[i])
            into->of_warp[i] = other->of_warp[i];
}

// The caller advances the block's time first.
void sim_sync_lanes(Warp *warp, uint32_t lanes) {
    uint32_t now = warp->block->time;
    if (!(warp->live & ~lanes)) {
        warp->horizon.of_warp[warp->index] = now;
        return;
    }
    uint32_t joined[LANES] = {0};
    FOR_BITS (member, lanes) {
        FOR_LANES (lane)
            if (warp->lane_horizon[member][lane] > joined[lane])
                joined[lane] = warp->lane_horizon[member][lane];
        joined[member] = now;
    }
    FOR_BITS (member, lanes)
        memcpy(warp->lane_horizon[member], joined, sizeof joined);
}

// An aligned barrier promises that all the block's threads execute this very instruction.
static bool is_aligned(const Instr *instr) {
    return instr->is.flags & FLAG_ALIGNED || strcmp(instr->form->name, "bar") == 0;
}

static void deliver_reduction(Warp *warp, const Barrier *barrier) {
    const Instr *instr = warp->instr;
    bool holds =
        instr->is.combine == COMBINE_AND ? barrier->votes == barrier->voters : barrier->votes > 0;
    uint32_t result = instr->is.combine == COMBINE_ADD ? barrier->votes : -(uint32_t)holds;
    FOR_LANES (lane)
        operand_row(warp, instr, 0)[lane] = result;
}

static void release_if_complete(Block *block, Barrier *barrier) {
    bool complete = barrier->expected ? (uint32_t)__builtin_popcount(barrier->arrived) * LANES ==
                                            barrier->expected
                                      : !(block->live_warps & ~barrier->arrived);
    if (!barrier->arrived || !complete)
        return;
    bool lacks_warps = !barrier->expected && barrier->arrived != low_bits(block->warp_count);
    if (lacks_warps)
        join(&barrier->horizon, &block->exited);
    FOR_BITS (index, barrier->waiting) {
        Warp *warp = &block->warps[index];
        warp->blocked = false;
        join(&warp->horizon, &barrier->horizon);
        if (warp->instr->destination_count)
            deliver_reduction(warp, barrier);
        if (lacks_warps && is_aligned(warp->instr))
            sim_warn(warp, "some warps exit without reaching this barrier of the whole block");
    }
    *barrier = (Barrier){0};
}

static void check_arrival(Warp *warp, const Barrier *barrier, uint32_t id, uint32_t expected) {
    const Instr *instr = warp->instr;
    if (!barrier->arrived)
        return;
    if (barrier->arrived >> warp->index & 1)
        sim_fail(warp, -1, "the warp arrives at barrier %u again before it completes", id);
    if (barrier->expected != expected)
        sim_fail(warp, -1, "barrier %u is given a different thread count at line %u", id,
                 barrier->first->line);
    if (!expected && barrier->first != instr && is_aligned(instr))
        sim_fail(warp, -1, "divergent barrier: warp %d waits at line %u instead",
                 __builtin_ctz(barrier->arrived), barrier->first->line);
}

// `expected` counts threads; 0 is the whole block.
void sim_barrier_arrive(Warp *warp, uint32_t id, uint32_t expected, bool wait) {
    Block *block = warp->block;
    Barrier *barrier = &block->barriers[id];
    check_arrival(warp, barrier, id, expected);
    block->time++;
    sim_sync_lanes(warp, ALL_LANES);
    join(&barrier->horizon, &warp->horizon);
    barrier->first = barrier->arrived ? barrier->first : warp->instr;
    barrier->expected = expected;
    barrier->arrived |= 1U << warp->index;
    barrier->waiting |= (uint32_t)wait << warp->index;
    warp->blocked = wait;
    release_if_complete(block, barrier);
}

// Barriers of the whole block do not wait for a warp that has exited.
void sim_warp_exited(Warp *warp) {
    Block *block = warp->block;
    block->time++;
    sim_sync_lanes(warp, ALL_LANES);
    join(&block->exited, &warp->horizon);
    block->live_warps &= ~(1U << warp->index);
    for (int id = 0; id < BARRIER_COUNT; id++)
        release_if_complete(block, &block->barriers[id]);
}

void sim_fail_deadlock(Block *block) {
    Text waits = {&block->arena};
    for (int id = 0; id < BARRIER_COUNT; id++) {
        const Barrier *barrier = &block->barriers[id];
        FOR_BITS (index, barrier->waiting)
            text_printf(
                &waits, "\n  warp %u waits at line %u on barrier %d, which has %d of %u threads",
                index, block->warps[index].instr->line, id,
                __builtin_popcount(barrier->arrived) * LANES,
                barrier->expected ? barrier->expected
                                  : (uint32_t)__builtin_popcount(block->live_warps) * LANES);
    }
    sim_fail(&block->warps[__builtin_ctz(block->live_warps)], -1, "deadlock%s",
             text_string(&waits));
}
