// Seeded schedules, and running only chosen blocks.
#include "harness.h"

#include <string.h>

enum { SEEDS = 60 };

static Trial trial;

static SimResult run_seed(const char *body, uint32_t threads, uint64_t seed) {
    trial = (Trial){body, "sm_90a", threads, .options = {true, seed}};
    return trial_run(&trial);
}

// Each warp takes a ticket.
#define TICKETS                                                                                    \
    "and.b32 %r0, %t, 31; setp.eq.u32 %p0, %r0, 0; @%p0 atom.global.add.u32 %r1, [%out+4], 1;"     \
    "@%p0 st.global.u32 [%my_out], %r1;"

static uint32_t order_of_warps(uint64_t seed) {
    assert_null(run_seed(TICKETS, 96, seed).error);
    return 9 * trial.out[0][0] + 3 * trial.out[32][0] + trial.out[64][0];
}

static void seeds_reach_every_order_and_repeat_it(void **state) {
    (void)state;
    uint32_t orders = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        uint32_t order = order_of_warps(seed);
        assert_int_equal(order_of_warps(seed), order);
        orders |= 1U << order;
    }
    assert_int_equal(__builtin_popcount(orders), 6);
}

#define INIT(count)                                                                                \
    "setp.eq.u32 %p0, %t, 0; setp.lt.u32 %p1, %t, 32;"                                             \
    "@%p0 mbarrier.init.shared.b64 [%s+4096], " count "; bar.sync 0;"
#define ARRIVE "@%p0 mbarrier.arrive.shared.b64 _, [%s+4096];"
#define EXPECT(bytes) "@%p0 mbarrier.arrive.expect_tx.shared.b64 _, [%s+4096], " bytes ";"
#define COPY(to)                                                                                   \
    "@%p0 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes " to                   \
    ", [%in], 256, [%s+4096];"

// Returns how many seeds fail, each of which must say this.
static int count_failures(const char *body, const char *says) {
    int failures = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        SimResult result = run_seed(body, 64, seed);
        if (result.error)
            assert_says(result.error, says, body);
        failures += result.error != NULL;
    }
    return failures;
}

static void a_copy_may_be_late(void **state) {
    (void)state;
    const char *tries_once = INIT("1") EXPECT("256") COPY(
        "[%s]") "@!%p0 exit;"
                "mbarrier.test_wait.parity.shared.b64 %p2, [%s+4096], 0; ld.shared.u32 %r0, [%s];";
    trial = (Trial){tries_once, "sm_90a", 64};
    trial_pass(&trial);
    assert_in_range(count_failures(tries_once, "has not been waited for"), 1, SEEDS);

    const char *waits = INIT("1") EXPECT("512") COPY("[%s]") COPY("[%s+256]")
        WAIT("[%s+4096]", "0") "ld.shared.u32 %r0, [%s+256];";
    assert_int_equal(count_failures(waits, ""), 0);
}

static void a_phase_may_end_before_a_copy_that_it_did_not_expect(void **state) {
    (void)state;
    const char *body = INIT("1") COPY("[%s]") ARRIVE WAIT("[%s+4096]", "0");
    int stuck = 0, early = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        const char *error = run_seed(body, 64, seed).error;
        assert_non_null(error);
        stuck += strstr(error, "deadlock") != NULL;
        early += strstr(error, "still in flight") != NULL;
    }
    assert_true(stuck > 0 && early > 0 && stuck + early == SEEDS);
}

// Warp 1 ends phase 0 of a first mbarrier and later phase 1. Warp 0 waits for phase 0, and only
// `answer` can tell warp 1 that it has.
#define TWO_PHASES(answer, await)                                                                  \
    "setp.eq.u32 %p0, %t, 0; @%p0 mbarrier.init.shared.b64 [%s], 32;" INIT(                        \
        "1") "setp.eq.u32 %p0, %t, 32; @%p1 bra slow;" ARRIVE                                      \
        WAIT("[%s+4096]", "0") "mbarrier.test_wait.parity.shared.b64 %p2, [%s], 0;" await ARRIVE   \
                               "exit;"                                                             \
                               "slow:" WAIT("[%s+4096]", "0") answer

static void a_wait_that_could_miss_its_phase_fails_under_every_seed(void **state) {
    (void)state;
    const char *unanswered = TWO_PHASES("", "");
    int missed = 0, foreseen = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        const char *error = run_seed(unanswered, 64, seed).error;
        assert_non_null(error);
        missed += strstr(error, "deadlock") != NULL;
        foreseen += strstr(error, "the wait could miss its phase: phase 1") != NULL;
    }
    assert_true(missed > 0 && foreseen > 0 && missed + foreseen == SEEDS);
    assert_int_equal(count_failures(TWO_PHASES("bar.sync 1, 64;", "bar.sync 1, 64;"), ""), 0);
    assert_int_equal(
        count_failures(
            TWO_PHASES("mbarrier.arrive.relaxed.cta.shared.b64 _, [%s];", WAIT("[%s]", "0")), ""),
        0);
}

static void a_deadlock_is_found_under_every_seed(void **state) {
    (void)state;
    assert_int_equal(
        count_failures(INIT("2") ARRIVE WAIT("[%s+4096]", "0"), "deadlock...lacks 1 of 2 arrivals"),
        SEEDS);
}

static SimResult run_chosen(SimBlockRange *ranges, int count) {
    trial =
        (Trial){"mov.u32 %r0, %ctaid.x; rem.u32 %r1, %r0, 100; mad.wide.u32 %rd0, %r1, 128, %out;"
                "st.global.u32 [%rd0], %r0;",
                .blocks = INT32_MAX, .options.chosen = {ranges, count}};
    return trial_run(&trial);
}

static void only_chosen_blocks_run_and_each_once(void **state) {
    (void)state;
    SimBlockRange ranges[] = {{SIM_LAST_BLOCK, SIM_LAST_BLOCK}, {5, 7}, {4, 6}, {6, 6}};
    uint64_t each = run_chosen(ranges, 1).stats.instructions;
    SimResult result = run_chosen(ranges, COUNT_OF(ranges));
    assert_null(result.error);
    assert_int_equal(result.stats.instructions, 5 * each);
    for (uint32_t row = 0; row < 100; row++)
        assert_int_equal(trial.out[row][0], row == 46              ? INT32_MAX - 1
                                            : row >= 4 && row <= 7 ? row
                                                                   : 0);
    assert_int_equal(result.written.count, 5);
    SimExtent last = result.written.items[4];
    assert_true(last.buffer == 1 && last.offset == 46 * 128 && last.size == 4);
    assert_says(run_chosen(&(SimBlockRange){3, INT32_MAX}, 1).error, "there is no block 2147483647",
                "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(seeds_reach_every_order_and_repeat_it),
        TEST(a_copy_may_be_late),
        TEST(a_phase_may_end_before_a_copy_that_it_did_not_expect),
        TEST(a_wait_that_could_miss_its_phase_fails_under_every_seed),
        TEST(a_deadlock_is_found_under_every_seed),
        TEST(only_chosen_blocks_run_and_each_once)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
