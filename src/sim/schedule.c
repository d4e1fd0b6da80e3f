// Decides which warp of a cluster runs next. Usually they go round in order, each until it blocks
// or yields. A seeded schedule puts some to sleep for a while, cuts turns short, and delays
// completions. Races are found in any order; this is for protocols, such as a phase that can
// end too soon.
#include "sim/machine.h"

// A warp whose waits fail this often, while no mbarrier changes, is taken to wait for ever.
enum { POLLS_BEFORE_DEADLOCK = 256 };
enum { LOG_LONGEST_SLEEP = 8, LOG_LONGEST_TURN = 12, LOG_LATEST = 7, STEPS_PER_REPORT = 1 << 16 };

// SplitMix64.
static uint32_t draw(Shuffle *shuffle) {
    uint64_t bits = shuffle->random += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (bits ^ bits >> 31) >> 32;
}

// From 1 to 2^log_most, with every scale as likely.
static uint32_t draw_length(Shuffle *shuffle, int log_most) {
    uint32_t scale = draw(shuffle) % (log_most + 1);
    return 1 + (draw(shuffle) & low_bits((int)scale));
}

static bool is_shuffled(const Cluster *cluster) {
    return cluster->grid->launch->options.shuffles;
}

void sim_complete(Completion completion) {
    Cluster *cluster = completion.warp->cluster;
    if (is_shuffled(cluster))
        VEC_PUSH(&cluster->arena, &cluster->shuffle.in_flight, completion);
    else
        sim_mbarrier_deliver(completion);
}

static void deliver(Shuffle *shuffle, int index) {
    Completion completion = shuffle->in_flight.items[index];
    shuffle->in_flight.items[index] = shuffle->in_flight.items[--shuffle->in_flight.count];
    sim_mbarrier_deliver(completion);
}

void sim_hurry_completions(Block *owner, const Mbarrier *mbarrier) {
    Shuffle *shuffle = &owner->cluster->shuffle;
    for (int i = shuffle->in_flight.count - 1; i >= 0; i--) {
        const Mbarrier *signalled = shuffle->in_flight.items[i].mbarrier;
        if (mbarrier ? signalled == mbarrier : signalled->owner == owner)
            deliver(shuffle, i);
    }
}

static void start_shuffled_round(Shuffle *shuffle) {
    if (shuffle->rounds_left-- == 0) {
        shuffle->rounds_left = draw_length(shuffle, LOG_LONGEST_SLEEP);
        shuffle->lateness = draw_length(shuffle, LOG_LATEST);
        for (int rank = 0; rank < MAX_CLUSTER_BLOCKS; rank++) {
            uint32_t half = draw(shuffle); // and in every other draw a quarter
            shuffle->asleep[rank] = half & (draw(shuffle) % 2 ? draw(shuffle) : UINT32_MAX);
        }
    }
    for (int i = shuffle->in_flight.count - 1; i >= 0; i--)
        if (draw(shuffle) % shuffle->lateness == 0)
            deliver(shuffle, i);
}

// For when no warp gets further. Returns false if the schedule was holding nothing back.
static bool relent(Shuffle *shuffle) {
    uint32_t asleep = 0;
    for (int rank = 0; rank < MAX_CLUSTER_BLOCKS; rank++)
        asleep |= shuffle->asleep[rank];
    memset(shuffle->asleep, 0, sizeof shuffle->asleep);
    shuffle->rounds_left += asleep != 0;
    if (asleep || !shuffle->in_flight.count)
        return asleep;
    deliver(shuffle, (int)(draw(shuffle) % shuffle->in_flight.count));
    return true;
}

static bool is_polling(const Warp *warp) {
    return warp->poll.failures && warp->poll.events == warp->cluster->events;
}

// Returns whether the turn may have brought the cluster nearer to its end.
static bool take_turn(Warp *warp) {
    Cluster *cluster = warp->cluster;
    if (!warp->live || warp->waits_for ||
        cluster->shuffle.asleep[warp->block->rank] >> warp->index & 1)
        return false;
    cluster->turn_end = is_shuffled(cluster) && !is_polling(warp)
                            ? cluster->steps + draw_length(&cluster->shuffle, LOG_LONGEST_TURN)
                            : UINT64_MAX;
    sim_warp_run(warp);
    return !warp->yielded || warp->waits_for || !warp->live || !is_polling(warp) ||
           warp->poll.failures < POLLS_BEFORE_DEADLOCK;
}

static bool run_round(Cluster *cluster) {
    int count = cluster->warp_count, per_block = count / cluster->block_count;
    uint8_t order[MAX_CLUSTER_BLOCKS * MAX_WARPS];
    if (is_shuffled(cluster))
        start_shuffled_round(&cluster->shuffle);
    for (int id = 0; id < count; id++) {
        int place = is_shuffled(cluster) ? (int)(draw(&cluster->shuffle) % (id + 1)) : id;
        order[id] = id;
        order[id] = order[place];
        order[place] = id;
    }
    bool progressed = false;
    for (int i = 0; i < count; i++)
        progressed |= take_turn(&cluster->blocks[order[i] / per_block].warps[order[i] % per_block]);
    return progressed;
}

static Warp *first_live_warp(Cluster *cluster) {
    FOR_BLOCKS (block, cluster)
        if (block->live_warps)
            return &block->warps[__builtin_ctz(block->live_warps)];
    return NULL;
}

void sim_run_warps(Cluster *cluster, uint64_t index) {
    const SimOptions *options = &cluster->grid->launch->options;
    cluster->shuffle = (Shuffle){options->seed * 0xd1342543de82ef95 + index,
                                 .in_flight = cluster->shuffle.in_flight};
    uint64_t reported = 0;
    for (Warp *first = first_live_warp(cluster); first;) {
        if (!run_round(cluster) && !relent(&cluster->shuffle))
            sim_fail_deadlock(first);
        first = first_live_warp(cluster);
        if (options->progress && (!first || cluster->steps - reported >= STEPS_PER_REPORT)) {
            options->progress->instructions += cluster->steps - reported;
            reported = cluster->steps;
        }
    }
}
