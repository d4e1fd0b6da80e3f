// mbarriers, clusters and register reallocation: what they order, and each way to misuse them.
#include "harness.h"

// Mbarriers A and B expect 1 and 32 arrivals. %p0 holds in thread 0 and %p1 in the first warp.
// %r1 is the address of a word that a lane shares with the same lane of the other warps.
#define A "[%s+4096]"
#define B "[%s+4104]"
#define INIT                                                                                       \
    "setp.eq.u32 %p0, %t, 0; setp.lt.u32 %p1, %t, 32; mad.lo.u32 %r1, %laneid, 4, %s;"             \
    "@%p0 mbarrier.init.shared.b64 " A ", 1; @%p0 mbarrier.init.shared.b64 " B ", 32;"
#define ARRIVE(mbarrier) " mbarrier.arrive.shared.b64 _, " mbarrier ";"
#define WRITE "@%p1 st.shared.u32 [%r1], %t;"
#define READ "ld.shared.u32 %r0, [%r1];"
#define COPY "@%p1 cp.async.ca.shared.global [%r1], [%my_in], 4;"
#define SECOND_WARP "@%p1 ret;"

static const Outcome in_one_block[] = {
    {WRITE "@%p1" ARRIVE(B) WAIT(B, "0") READ, ""},
    {WRITE "bar.warp.sync -1; @%p0" ARRIVE(A) WAIT(A, "0") READ, ""},
    {WRITE "@%p0" ARRIVE(A) WAIT(A, "0") READ, "race: read after write...thread 1 wrote"},
    {"@%p1" ARRIVE(B) WRITE WAIT(B, "0") READ, "race: read after write"},
    {"@!%p1 ret;" ARRIVE(B) WAIT(B, "1"), "deadlock...whose phase 1 lacks 32 of 32"},
    {WRITE "bar.sync 0;" WRITE SECOND_WARP WAIT(B, "1") READ, "race"},
    {WRITE "@%p1 mbarrier.arrive.relaxed.cta.shared.b64 _, " B ";" WAIT(B, "0") READ, "race"},
    {WRITE "fence.acq_rel.cta; @%p1 mbarrier.arrive.relaxed.cta.shared.b64 _, " B ";" WAIT(B, "0")
         READ,
     ""},
    // One lane waits on behalf of its warp.
    {WRITE "@%p1" ARRIVE(B) SECOND_WARP "elect.sync _|%p2, -1; @!%p2 bra L;" WAIT(B, "0") "L:" READ,
     "race"},
    {WRITE "@%p1" ARRIVE(B) SECOND_WARP
     "elect.sync _|%p2, -1; @!%p2 bra L;" WAIT(B, "0") "L: bar.warp.sync -1;" READ,
     ""},
    // A spinning lane lets the rest of its warp run.
    {"@!%p0 bra L;" WAIT(A, "0") "ret; L: setp.eq.u32 %p2, %t, 1; @%p2" ARRIVE(A), ""},
    {"@!%p1 ret; mbarrier.arrive.shared.b64 %rd0, " B "; mbarrier.test_wait.shared.b64 %p2, " B
     ", %rd0; @!%p2 trap;",
     ""},
    {"mbarrier.test_wait.parity.shared.b64 %p2, " A ", 0; @%p2 trap;", ""},
    {COPY "@%p1 cp.async.mbarrier.arrive.noinc.shared.b64 " B ";" WAIT(B, "0") READ, ""},
    {COPY "@%p1 cp.async.mbarrier.arrive.shared.b64 " B "; @%p1" ARRIVE(B) WAIT(B, "0") READ, ""},
    {COPY "@%p1 cp.async.mbarrier.arrive.shared.b64 " B ";" WAIT(B, "0"), "lacks 32 of 32"},
    {COPY "@%p1 cp.async.mbarrier.arrive.noinc.shared.b64 " B "; bar.sync 0;" READ,
     "a copy to it has not been waited for...mbarrier at address 5128"},
    {"@%p0 mbarrier.arrive.expect_tx.shared.b64 _, " A ", 64;" WAIT(A, "0"),
     "deadlock\n  warp 0 waits at line 2 on the mbarrier at address 5120, whose phase 0 lacks 0 of "
     "1 arrivals and 64 bytes\n  warp 1"},
    {"@%p0 mbarrier.expect_tx.shared.b64 " A ", 16; bar.sync 0;" ARRIVE(A),
     "more arrivals than the 1"},
    {ARRIVE(B), "phase 1...before any wait has seen phase 0 end"},
    {"@!%p1 bra L;" ARRIVE(B) "mbarrier.test_wait.shared.b64 %p2, " B ", 0; ret;"
                              "L: mbarrier.test_wait.parity.shared.b64 %p2, " A
                              ", 0; bra M; M:" ARRIVE(B),
     "warns: nothing orders this"},
    {"mbarrier.expect_tx.shared.b64 " A ", 1000000;", "the tx-count...reaches 2000000"},
    {ARRIVE("[%s]"), "no mbarrier is initialized at shared address 1024"},
    {ARRIVE("[%s+4]"), "misaligned shared address 1028"},
    {"@%p0 mbarrier.init.shared.b64 [%s], 0;", "the count is 0"},
    {"@%p0 mbarrier.init.shared.b64 " A ", 1;", "initialized twice"},
    {"@%p0 mbarrier.init.shared.b64 [%s], 64; @!%p1 ret;" ARRIVE("[%s]"),
     "no barrier after its mbarrier.init"},
    {"@%p0 st.shared.u32 " A ", 0;", "holds the mbarrier initialized at line 2"},
    {"@%p0 mbarrier.inval.shared.b64 " A "; @%p0 st.shared.u32 " A ", 0;", ""},
    {"@%p0 mbarrier.inval.shared.b64 " A "; @%p0" ARRIVE(A), "no mbarrier is initialized"},
    {WAIT(A, "2"), "the parity is 2"},
    {WRITE "@%p1 bar.arrive 3, 64;" SECOND_WARP "bar.sync 3, 64;" READ, ""},
};

static void mbarriers_order_a_block(void **state) {
    (void)state;
    static const Trial base = {NULL, "sm_90a", 64};
    check_outcomes(&base, INIT "bar.sync 0;", in_one_block, COUNT_OF(in_one_block));
}

// %r2 is the address of the other block's shared memory.
#define PEER "xor.b32 %r2, %cluster_ctarank, 1; mapa.shared::cluster.u32 %r2, %s, %r2;"
#define SYNC "barrier.cluster.arrive; barrier.cluster.wait;"
#define RELAXED "barrier.cluster.arrive.relaxed; barrier.cluster.wait;"
#define SIGNAL "@%p0 mbarrier.arrive.shared::cluster.b64 _, [%r2+4096];"

static const Outcome in_a_cluster[] = {
    {SYNC SIGNAL WAIT(A, "0"), ""},
    {SYNC SIGNAL RELAXED, ""},
    {"fence.mbarrier_init.release.cluster;" RELAXED SIGNAL WAIT(A, "0"), ""},
    {RELAXED SIGNAL RELAXED, "of the block of rank...no barrier after its mbarrier.init"},
    {SYNC SIGNAL "bar.sync 0; bar.sync 0; bar.sync 0;",
     "the block may exit before the block of rank"},
    {SYNC "setp.eq.u32 %p2, %cluster_ctarank, 0; @%p2 ret; bar.sync 0;" SIGNAL, "has exited"},
    {SYNC WAIT("[%r2+4096]", "0"), "another block, which needs .shared::cluster"},
    {SYNC "@%p0 mbarrier.arrive.shared::cluster.b64 %rd0, [%r2+4096];", "cannot return a state"},
    {SYNC "@%p0 bra L; ret; L:" WAIT(A, "0"),
     "deadlock\n  warp 0 waits...warp 0 of the block of rank 1"},
    {"@%p1 bra L;" SYNC "L: bar.sync 0;",
     "deadlock...warp 1 waits at line 2 on the cluster's barrier"},
    {WRITE SYNC READ, ""},
    {WRITE RELAXED READ, "race"},
    {"barrier.cluster.wait;", "without having arrived"},
    {"barrier.cluster.arrive; barrier.cluster.arrive;", "again before waiting"},
    {"mapa.shared::cluster.u32 %r2, %s, 2;", "no block of rank 2 in a cluster of 2"},
    {"mad.lo.u32 %r3, %clusterid.x, %cluster_nctaid.x, %cluster_ctaid.x;"
     "setp.ne.u32 %p2, %r3, %ctaid.x; @%p2 trap; mul.lo.u32 %r3, %nclusterid.x, %cluster_nctarank;"
     "setp.ne.u32 %p2, %r3, 4; @%p2 trap;",
     ""},
    {"", "does not divide the grid", ".reqnctapercluster 3"},
    {"", "it must have 1 to 8 blocks", ".reqnctapercluster 4, 4"},
    {"", "no cluster size is given", ".explicitcluster"},
};

static void clusters_run_together(void **state) {
    (void)state;
    static const Trial base = {NULL, "sm_90a", 64, 4, ".explicitcluster .reqnctapercluster 2"};
    check_outcomes(&base, INIT PEER, in_a_cluster, COUNT_OF(in_a_cluster));
}

// The last of three warpgroups gives registers to the other two. Each starts with 168.
#define TRADE(less, more)                                                                          \
    "@%p0 setmaxnreg.dec.sync.aligned.u32 " less "; @!%p0 setmaxnreg.inc.sync.aligned.u32 " more ";"

static const Outcome trades[] = {
    {TRADE("40", "232"), ""},
    {TRADE("24", "240"), "", ".maxnreg 168"},
    {TRADE("40", "240"), "deadlock...for 72 more registers a thread, and the pool has 56"},
    {TRADE("176", "232"), "the warp has 168 registers, so this would raise them"},
    {TRADE("40", "100"), "a multiple of 8 from 24 to 256"},
    {TRADE("40", "232"), "warns: setmaxnreg is ignored", ".reqntid 384"},
    {"setp.lt.u32 %p0, %t, 32; @%p0 setmaxnreg.dec.sync.aligned.u32 40;",
     "deadlock...for the rest of its warpgroup"},
    {"setp.lt.u32 %p0, %t, 32;" TRADE("40", "232"), "divergent warpgroup"},
    {"setp.lt.u32 %p0, %t, 32; @%p0 setmaxnreg.dec.sync.aligned.u32 40;"
     "@!%p0 setmaxnreg.dec.sync.aligned.u32 40;",
     "warns: different copies"},
};

static void registers_come_from_a_pool(void **state) {
    (void)state;
    static const Trial base = {NULL, "sm_90a", 384, 1, ".reqntid 384 .minnctapersm 1"};
    check_outcomes(&base, "setp.ge.u32 %p0, %t, 256;", trades, COUNT_OF(trades));
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(mbarriers_order_a_block), TEST(clusters_run_together),
                                       TEST(registers_come_from_a_pool)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
