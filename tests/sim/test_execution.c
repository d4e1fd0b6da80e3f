// Correct kernels: divergence, barriers, copies and atomics give the right values and no complaint,
// and the statistics count what the hardware would do.
#include "harness.h"

static Trial trial;

// %r1 is the address of the thread's own shared word, and %r2 that of thread t ^ 33.
#define SLOTS "mad.lo.u32 %r1, %t, 4, %s; xor.b32 %r2, %t, 33; mad.lo.u32 %r2, %r2, 4, %s;"
#define ODD "and.b32 %r3, %t, 1; setp.eq.u32 %p0, %r3, 1;"

// Each runs with 64 threads and leaves a value in %r0. The input's word 0 holds 100 + t.
static const struct {
    const char *body;
    uint32_t of_0, of_1, of_63; // those threads' results
} programs[] = {
    // Lanes leave a loop one by one, and meet again for the shuffle.
    {"mov.u32 %r0, 0; mov.u32 %r1, %t; L: add.u32 %r0, %r0, %r1; sub.u32 %r1, %r1, 1;"
     "setp.gt.s32 %p0, %r1, 0; @%p0 bra L; shfl.sync.bfly.b32 %r0, %r0, 3, 31, -1;",
     6, 3, 1830},
    // The taken side lies after the meeting point.
    {ODD "mov.u32 %r0, 1; @%p0 bra COLD; BACK: redux.sync.add.u32 %r0, %r0, -1; bra DONE;"
         "COLD: mov.u32 %r0, 10; bra BACK; DONE:",
     176, 176, 176},
    {ODD "mov.u32 %r0, 7; @%p0 mov.u32 %r0, 9; @!%p0 ld.global.u32 %r0, [%my_in];", 100, 9, 9},
    {ODD "@!%p0 ret; vote.sync.ballot.b32 %r0, %p0, -1;", 0, 0xaaaaaaaa, 0xaaaaaaaa},
    {ODD "mov.u32 %r0, 5; @%p0 bra L; activemask.b32 %r0; L:", 0x55555555, 5, 5},
    {ODD "selp.b32 %r4, 0xaaaaaaaa, 0x55555555, %p0; redux.sync.max.u32 %r0, %t, %r4;", 30, 31, 63},
    {ODD "vote.sync.any.pred %p1, !%p0, -1; vote.sync.uni.pred %p2, %p0, -1;"
         "selp.u32 %r0, 1, 0, %p1; @%p2 mov.u32 %r0, 2;",
     1, 1, 1},
    {"shfl.sync.up.b32 %r0|%p0, %t, 1, 0, -1; @!%p0 mov.u32 %r0, 77;", 77, 0, 62},
    {"shfl.sync.idx.b32 %r0, %t, 2, 0x181f, -1;", 2, 2, 58},
    {"mov.u32 %r0, %lanemask_le;", 1, 3, 0xffffffff},
    {"mov.u32 %r0, %laneid; mov.u32 %r1, %ntid.x; mov.u32 %r2, %nctaid.x; mad.lo.u32 %r0, %r1, "
     "%r2, %r0;",
     64, 65, 95},
    {SLOTS "st.shared.u32 [%r1], %t; bar.sync 0; ld.shared.u32 %r0, [%r2];", 33, 32, 30},
    {SLOTS "st.shared.u32 [%r1], %t; ld.shared.u32 %r0, [%r1]; st.shared.u8 [%r1+1], 1;", 0, 1, 63},
    {SLOTS
     "st.shared.u32 [%r1], %t; bar.warp.sync -1; xor.b32 %r1, %r1, 4; ld.shared.u32 %r0, [%r1];",
     1, 0, 62},
    {SLOTS ODD
     "selp.b32 %r4, 0xaaaaaaaa, 0x55555555, %p0; st.shared.u32 [%r1], %t; bar.warp.sync %r4;"
     "xor.b32 %r1, %r1, 8; ld.shared.u32 %r0, [%r1];",
     2, 3, 61},
    {"add.u32 %r1, %s, %t; st.shared.u8 [%r1], %t; bar.sync 0; ld.shared.u32 %r0, [%s+4];",
     0x07060504, 0x07060504, 0x07060504},
    {"st.shared.u32 [%s], 5; bar.sync 0; ld.shared.u32 %r0, [%s];", 5, 5, 5},
    {SLOTS "st.shared.u32 [%r1], 5; st.shared.u32 [%r2], 5; st.shared.u32 [%r2], 5; bar.sync 0;"
           "st.shared.u32 [%r1], %t; ld.shared.u32 %r0, [%r1];",
     0, 1, 63},
    // One warp hands a value to the other through a named barrier.
    {SLOTS "mov.u32 %r0, 0; setp.lt.u32 %p0, %t, 32; @%p0 bra TAKE; st.shared.u32 [%r1], %t;"
           "bar.arrive 1, 64; bra DONE; TAKE: bar.sync 1, 64; ld.shared.u32 %r0, [%r2]; DONE:",
     33, 32, 0},
    {"setp.lt.u32 %p0, %t, 40; bar.red.popc.u32 %r0, 0, %p0;", 40, 40, 40},
    {"setp.lt.u32 %p0, %t, 40; barrier.red.and.pred %p1, 0, %p0; bar.red.or.pred %p2, 0, !%p0;"
     "selp.u32 %r0, 1, 0, %p2; @%p1 mov.u32 %r0, 2;",
     1, 1, 1},
    {SLOTS "cp.async.ca.shared.global [%r1], [%my_in], 4; cp.async.commit_group;"
           "cp.async.ca.shared.global [%r1+256], [%my_in], 4; cp.async.commit_group;"
           "cp.async.wait_group 1; bar.sync 0; ld.shared.u32 %r0, [%r2];",
     133, 132, 130},
    // A copy of no bytes fills with zeros, wherever it points.
    {SLOTS ODD "selp.b64 %rd0, 0, %my_in, %p0; selp.u32 %r4, 0, 1, %p0; st.shared.u32 [%r1], -1;"
               "cp.async.ca.shared.global [%r1], [%rd0], 4, %r4; cp.async.wait_all;"
               "ld.shared.u32 %r0, [%r1];",
     100, 0, 0},
    {SLOTS ODD "cp.async.ca.shared.global [%r1], [%my_in], 4, %p0; cp.async.wait_all;"
               "ld.shared.u32 %r0, [%r1];",
     100, 0, 0},
    {"cp.async.cg.shared.global [%s], [%in], 16; cp.async.wait_all; bar.sync 0; ld.shared.u32 %r0, "
     "[%s];",
     100, 100, 100},
    {"st.shared.u32 [%s], 0; bar.sync 0; red.shared.add.u32 [%s], %t; bar.sync 0; ld.shared.u32 "
     "%r0, [%s];",
     2016, 2016, 2016},
    {"atom.global.inc.u32 %r0, [%out+4], 9;", 0, 1, 3},
    {"mov.b32 %r1, 0x3c004000; red.global.add.noftz.f16x2 [%out+4], %r1; bar.sync 0;"
     "ld.global.u32 %r0, [%out+4];",
     0x54005800, 0x54005800, 0x54005800},
    {".local .align 4 .b8 stack[8]; mov.u64 %rd0, stack; cvta.local.u64 %rd0, %rd0;"
     "st.u32 [%rd0+4], %t; ld.local.u32 %r0, [stack+4];",
     0, 1, 63},
    {SLOTS "cvt.u64.u32 %rd0, %r1; cvta.shared.u64 %rd0, %rd0; st.u16 [%rd0], -2; ld.shared.s8 "
           "%r0, [%r1];",
     -2, -2, -2},
    {".shared .align 4 .b8 fixed[20]; mov.u32 %r1, fixed+4; sub.u32 %r0, %s, %r1;", 124, 124, 124},
};

static void programs_give_their_values(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        trial = (Trial){
            arena_printf(&test_arena, "%s st.global.u32 [%%my_out], %%r0;", programs[i].body),
            .threads = 64};
        for (int t = 0; t < 64; t++)
            trial.in[t][0] = 100 + t;
        trial_pass(&trial);
        if (trial.out[0][0] != programs[i].of_0 || trial.out[1][0] != programs[i].of_1 ||
            trial.out[63][0] != programs[i].of_63)
            fail_msg("%s\ngives %u, %u, %u", programs[i].body, trial.out[0][0], trial.out[1][0],
                     trial.out[63][0]);
    }
}

static void every_block_and_thread_runs_once(void **state) {
    (void)state;
    trial = (Trial){"mov.u32 %r0, %ctaid.x; mad.wide.u32 %rd0, %r0, 4, %my_out; bar.sync 0;"
                    "ld.global.u32 %r1, [%rd0]; add.u32 %r1, %r1, 1; st.global.u32 [%rd0], %r1;",
                    .threads = 40, .blocks = 31};
    SimStats stats = trial_pass(&trial);
    for (int t = 0; t < TRIAL_ROWS; t++)
        for (int block = 0; block < ROW_WORDS; block++)
            assert_int_equal(trial.out[t][block], t < 40 && block < 31);
    assert_int_equal(stats.instructions, 31 * 2 * 13); // with the harness's six and the exit
    assert_int_equal(stats.global_load_requests[2], 31 * 2);
    assert_int_equal(stats.global_store_requests[2], 31 * 2);
}

static void blackwell_moves_32_bytes_at_once(void **state) {
    (void)state;
    trial = (Trial){"ld.global.nc.v4.b64 {%rd0, %rd1, %rd2, %rd3}, [%my_in+32];"
                    "st.global.v4.b64 [%my_out], {%rd0, %rd1, %rd2, %rd3};",
                    "sm_100a"};
    for (int i = 0; i < 32 * ROW_WORDS; i++)
        trial.in[i / ROW_WORDS][i % ROW_WORDS] = i;
    assert_int_equal(trial_pass(&trial).global_load_requests[5], 1);
    for (int lane = 0; lane < 32; lane++)
        assert_memory_equal(trial.out[lane], &trial.in[lane][8], 32);
    trial.body = "ld.global.v4.b64 {%rd0, %rd1, %rd2, %rd3}, [%my_in+16];";
    assert_says(trial_run(&trial).error, "misaligned access of 32 bytes", trial.body);
}

#define TABLE "list: .branchtargets one, two, one; brx.idx %r0, list;"
#define TARGETS "one: add.u32 %r0, %r0, 10; two: st.global.b32 [%my_out], %r0;"

static void branches_take_an_index(void **state) {
    (void)state;
    trial = (Trial){"rem.u32 %r0, %t, 3;" TABLE TARGETS};
    trial_pass(&trial);
    for (uint32_t t = 0; t < 32; t++)
        assert_int_equal(trial.out[t][0], t % 3 == 1 ? 1 : t % 3 + 10);
    static const Outcome outcomes[] = {
        {"mov.u32 %r0, %t;" TABLE TARGETS, "the index is 3, and the list has 3 targets"},
        {"brx.idx %r0, one;" TARGETS, "'one' is not a list of branch targets"},
        {TABLE "bra list;" TARGETS, "'list' is not a label"},
    };
    check_outcomes(&trial, "", outcomes, COUNT_OF(outcomes));
}

// Lane t addresses `stride * (t / run % period)`.
static const struct {
    const char *access;
    int stride, run, period, conflicts;
} bank_cases[] = {
    {"ld.shared.b32 %r0, [%r9];", 4, 1, 32, 0},
    {"ld.shared.b32 %r0, [%r9];", 0, 1, 32, 0},
    {"ld.shared.b32 %r0, [%r9];", 8, 1, 32, 1},
    {"ld.shared.b32 %r0, [%r9];", 128, 1, 32, 31},
    {"ld.shared.b32 %r0, [%r9];", 132, 1, 32, 0},
    {"ld.shared.b32 %r0, [%r9];", 128, 8, 32, 3},
    {"ld.shared.u8 %r0, [%r9];", 1, 1, 32, 0},
    {"st.shared.b16 [%r9], %h0;", 64, 1, 32, 15},
    {"ld.shared.b64 %rd0, [%r9];", 8, 1, 32, 0},
    {"ld.shared.b64 %rd0, [%r9];", 16, 1, 32, 2},
    {"ld.shared.v4.b32 {%r0, %r1, %r2, %r3}, [%r9];", 16, 1, 32, 0},
    {"ld.shared.v4.b32 {%r0, %r1, %r2, %r3}, [%r9];", 32, 1, 32, 4},
    {"ld.shared.v4.b32 {%r0, %r1, %r2, %r3}, [%r9];", 128, 8, 32, 0},
    {"ld.shared.v4.b32 {%r0, %r1, %r2, %r3}, [%r9];", 128, 1, 2, 4},
    {"cp.async.cg.shared.global [%r9], [%my_in], 16;", 64, 1, 32, 12},
    {"ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r0, %r1, %r2, %r3}, [%r9];", 128, 1, 32, 28},
    {"ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r0, %r1, %r2, %r3}, [%r9];", 144, 1, 32, 0},
    {"ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%r9];", 128, 1, 32, 7},
};

static void bank_conflicts_are_counted(void **state) {
    (void)state;
    Text fill = {&test_arena};
    for (int i = 0; i < 16; i++)
        text_printf(&fill, "st.shared.v4.b32 [%%r8+%d], {0, 0, 0, 0};", 512 * i);
    for (size_t i = 0; i < COUNT_OF(bank_cases); i++) {
        trial = (Trial){
            arena_printf(&test_arena,
                         "mad.lo.u32 %%r8, %%t, 16, %%s; %s bar.sync 0; div.u32 %%r9, %%t, %d;"
                         "rem.u32 %%r9, %%r9, %d; mad.lo.u32 %%r9, %%r9, %d, %%s; %s",
                         text_string(&fill), bank_cases[i].run, bank_cases[i].period,
                         bank_cases[i].stride, bank_cases[i].access)};
        SimStats stats = trial_pass(&trial);
        assert_int_equal(stats.shared_requests, 17);
        if (stats.bank_conflicts != (uint64_t)bank_cases[i].conflicts)
            fail_msg("case %zu has %d conflicts", i, (int)stats.bank_conflicts);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(programs_give_their_values), TEST(every_block_and_thread_runs_once),
        TEST(blackwell_moves_32_bytes_at_once), TEST(branches_take_an_index),
        TEST(bank_conflicts_are_counted)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
