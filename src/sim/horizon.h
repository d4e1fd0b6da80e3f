// Happens-before. Each access is stamped with its cluster's time. A horizon says which stamps are
// ordered before a point of the program, and synchronization carries horizons between warps.
// An asynchronous operation enters a horizon only through a wait for it.
#pragma once

#include "support/arena.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct Warp Warp;
typedef struct Cluster Cluster;

enum { MAX_MBARRIERS = 512 }; // in a cluster

// Covers what all of a warp's lanes did before time `all`, and what `lanes` did before `some`.
typedef struct Clock {
    uint32_t all, some, lanes;
} Clock;

static inline bool clock_covers_lane(Clock clock, uint32_t time, int lane) {
    return time < clock.all || (time < clock.some && clock.lanes >> lane & 1);
}

// What is known of one warp.
typedef struct Known {
    Clock seen;        // its ordinary accesses
    Clock fenced;      // those of them that a fence.proxy.async has followed
    Clock stores;      // its bulk stores that have read their source
    uint32_t products; // in a warpgroup's first warp: the wgmma issued before then are complete
    Clock committed;   // its tcgen05.mma and tcgen05.cp that are complete
    uint32_t tensor_loads, tensor_stores; // the times of its tcgen05.wait
    uint32_t tensor_fenced;               // and of its tcgen05.fence::before_thread_sync
    // The time of its last successful wait by parity. This concerns no data, so even a relaxed
    // arrival passes it on.
    uint32_t waited;
} Known;

// The time of an mbarrier's latest known phase change or initialization.
typedef struct KnownPhase {
    uint32_t seen, fenced;
} KnownPhase;

typedef struct Horizon {
    int warp_count, mbarrier_count; // nothing is known of later mbarriers
    KnownPhase *of_mbarrier;        // allocated on first use
    Arena *arena;
    Known of_warp[]; // of the whole cluster
} Horizon;

Horizon *sim_horizon_create(Cluster *cluster);
void sim_horizon_clear(Horizon *horizon);
void sim_horizon_join(Horizon *into, const Horizon *other);
void sim_horizon_note_phase(Horizon *horizon, int mbarrier, uint32_t time);
void sim_clock_advance(Clock *clock, uint32_t lanes, uint32_t time);

static inline KnownPhase horizon_phase(const Horizon *horizon, int mbarrier) {
    return mbarrier < horizon->mbarrier_count ? horizon->of_mbarrier[mbarrier] : (KnownPhase){0};
}

// Adds what `lanes` have done and learnt so far to `into`.
void sim_release(Warp *warp, uint32_t lanes, Horizon *into);
// The same for the phases of mbarriers alone.
void sim_release_phases(Warp *warp, uint32_t lanes, Horizon *into);
// The same for the times of waits alone.
void sim_release_waits(Warp *warp, uint32_t lanes, Horizon *into);
// The horizon that takes what `lanes` learn.
Horizon *sim_learner(Warp *warp, uint32_t lanes);
// Orders `lanes` among each other.
void sim_sync_lanes(Warp *warp, uint32_t lanes);
void sim_fence_proxy(Warp *warp, uint32_t lanes);
// What all of `lanes` know of a warp of the cluster, and of an mbarrier.
Known sim_known_warp(const Warp *warp, uint32_t lanes, int other);
KnownPhase sim_known_phase(const Warp *warp, uint32_t lanes, int mbarrier);
