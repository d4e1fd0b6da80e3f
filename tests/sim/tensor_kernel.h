// The parts of a tcgen05 kernel of four warps, for the body of a Trial.
//   %p0  thread 0     %r39  the allocation's address     %r38  the same in the warp's own lanes
//   %p1  warp 0       %r37  two mbarriers of one arrival each, 8 bytes apart
#pragma once

#include "harness.h"

enum { TENSOR_SHARED_BYTES = 16448 };

#define ALIGNED ".sync.aligned"
#define BEFORE "tcgen05.fence::before_thread_sync;"
#define AFTER "tcgen05.fence::after_thread_sync;"
#define SYNC BEFORE "bar.sync 0;" AFTER
#define CLUSTER_SYNC BEFORE "barrier.cluster.arrive; barrier.cluster.wait;" AFTER
#define WAIT_LD "tcgen05.wait::ld" ALIGNED ";"
#define WAIT_ST "tcgen05.wait::st" ALIGNED ";"
#define ALLOC(group, columns)                                                                      \
    "@%p1 tcgen05.alloc.cta_group::" group ALIGNED ".shared::cta.b32 [%r37+16], " columns ";"
#define FREE(group, columns)                                                                       \
    "@%p1 tcgen05.dealloc.cta_group::" group ALIGNED ".b32 %r39, " columns ";"
#define START(group, columns)                                                                      \
    "setp.eq.u32 %p0, %t, 0; setp.lt.u32 %p1, %t, 32; add.u32 %r37, %s, 16384;"                    \
    "@%p0 mbarrier.init.shared.b64 [%r37], 1; @%p0 mbarrier.init.shared.b64 [%r37+8], 1;" ALLOC(   \
        group, columns) "bar.sync 0; ld.shared.b32 %r39, [%r37+16];"                               \
                        "and.b32 %r38, %t, 96; mad.lo.u32 %r38, %r38, 65536, %r39;"
#define EXPECT(bytes) "@%p0 mbarrier.arrive.expect_tx.shared.b64 _, [%r37+8], " bytes ";"
#define FETCH(to, from, bytes)                                                                     \
    "@%p0 cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [" to "], [" from          \
    "], " bytes ", [%r37+8];"
#define FETCHED WAIT("[%r37+8]", "0")
#define FETCH_ALL EXPECT("16384") FETCH("%s", "%in", "16384") FETCHED
#define COMMIT "@%p0 tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%r37];"
#define COMMIT_PAIR                                                                                \
    "mov.b16 %h0, 3; @%p0 tcgen05.commit.cta_group::2.mbarrier::arrive::one.shared::cluster"       \
    ".multicast::cluster.b64 [%r37], %h0;"
#define DONE WAIT("[%r37]", "0") AFTER
// The tile at %s without a swizzle: 128 bytes from chunk to chunk, and 256 from slab to slab.
#define PLAIN_TILE "0x401000080040"
