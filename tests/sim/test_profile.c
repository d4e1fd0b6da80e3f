// Source lines in reports, and what is counted for each line and each buffer.
#include "harness.h"

#include <string.h>

static Trial trial;

#define FILES                                                                                      \
    "\n.file 1 \"d\\303\\251j\\303\\240 \\\"vu\\\".tsr\"\n.file 2 \"lib\" \"b.tsr\", 0, 0\n"
#define FIRST_FILE "déjà \"vu\".tsr"

static void faults_name_the_source_line(void **state) {
    (void)state;
    static const Outcome outcomes[] = {
        {".loc 1 7 3\ntrap;" FILES,
         FIRST_FILE ":7:3: the kernel executed a trap\n  at `trap`, test.ptx:3"},
        {".loc 2 7 0, function_name f, inlined_at 1 2 3\ntrap;" FILES, "lib/b.tsr:7: the kernel"},
        {".loc 1 7 3\n.loc 1 0 9\ntrap;" FILES, ":7:3: the kernel"},
        {".loc 3 7 3\ntrap;" FILES, "test.ptx:3: the kernel"},
        {".loc 1 7 3\nst.shared.u32 [%s], 1;\n.loc 1 8 1\nld.shared.u32 %r0, [%s];" FILES,
         ":8:1: shared-memory race...wrote it at line 7 (PTX line 3)"},
        {".loc 2 7 3\nst.shared.u32 [%s], 1;\n.loc 1 8 1\nld.shared.u32 %r0, [%s];" FILES,
         "wrote it at line 7 of lib/b.tsr (PTX line 3)"},
        {".loc 1 9 5\nbar.sync 0, 64;" FILES,
         ":9:5: deadlock\n  warp 0 waits at line 9 (PTX line 3)"},
        {".loc 1 x\n", "test.ptx:2: expected a number"},
        {".file 1 2\n", "expected a file name"},
    };
    trial = (Trial){0};
    check_outcomes(&trial, "", outcomes, COUNT_OF(outcomes));
}

static void lines_count_their_own_work(void **state) {
    (void)state;
    trial =
        (Trial){".loc 1 30 1\nmad.wide.u32 %rd0, %t, 4, %in; ld.global.u32 %r0, [%rd0+4];"
                "\n.loc 1 10 1\nld.global.u32 %r1, [%my_in]; ld.global.u32 %r1, [%in];"
                "\n.loc 1 20 1\nmad.lo.u32 %r2, %t, 16, %s; st.shared.u32 [%r2], %r1; bar.sync 0;"
                "cvt.rn.f32.u32 %r3, %r1; add.f32 %r3, %r3, %r3; shl.b32 %r3, %t, 1;"
                "\n.loc 1 30 9\nxor.b32 %r4, %t, 21; and.b32 %r4, %r4, 15; mad.wide.u32 %rd1, %r4, "
                "16, %out;"
                "red.global.add.u32 [%rd1], 1;" FILES,
                .blocks = 3, .options.profiles = true};
    SimResult result = trial_run(&trial);
    assert_null(result.error);
    assert_int_equal(result.profile.count, 4); // the harness's own line comes last
    const SimLine *lines = result.profile.items;
    assert_string_equal(lines[0].file, FIRST_FILE);
    assert_true(lines[0].line == 10 && lines[1].line == 20 && lines[2].line == 30);
    assert_memory_equal(&lines[0].requests, (&(SimRequests){.global = 6, 3 * (32 + 1), 6 * 128}),
                        sizeof(SimRequests));
    assert_memory_equal(&lines[1].requests, (&(SimRequests){3, 3 * 3}), sizeof(SimRequests));
    assert_memory_equal(&lines[2].requests, (&(SimRequests){.global = 6, 3 * (5 + 8), 6 * 128}),
                        sizeof(SimRequests));
    uint64_t mix[SIM_CLASS_COUNT] = {[SIM_CLASS_INTEGER] = 6,
                                     [SIM_CLASS_SHARED] = 3,
                                     [SIM_CLASS_SYNC] = 3,
                                     [SIM_CLASS_CONVERT] = 3,
                                     [SIM_CLASS_FLOAT] = 3};
    assert_memory_equal(lines[1].instructions, mix, sizeof mix);
    const SimTraffic *traffic = result.traffic.items;
    assert_true(traffic[0].loaded_sectors == 3 * (33 + 5) && traffic[0].stored_sectors == 0);
    assert_true(traffic[1].loaded_sectors == 0 && traffic[1].stored_sectors == 3 * 8);
}

static void copies_count_the_sectors_that_they_read(void **state) {
    (void)state;
    trial = (Trial){
        "setp.eq.u32 %p0, %t, 0; @%p0 mbarrier.init.shared.b64 [%s+4096], 1; bar.sync 0;"
        "@%p0 mbarrier.arrive.expect_tx.shared.b64 _, [%s+4096], 64;"
        "@%p0 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%s], [%in+16], "
        "64, [%s+4096];" WAIT(
            "[%s+4096]",
            "0") "setp.lt.u32 %p1, %t, 10; selp.u32 %r0, 16, 0, %p1; mad.lo.u32 %r1, %t, 16, %s;"
                 "cp.async.cg.shared.global [%r1+1024], [%my_in], 16, %r0; cp.async.wait_all;",
        "sm_90a"};
    SimResult result = trial_run(&trial);
    assert_null(result.error);
    assert_int_equal(result.traffic.items[0].loaded_sectors, 3 + 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(faults_name_the_source_line),
                                       TEST(lines_count_their_own_work),
                                       TEST(copies_count_the_sectors_that_they_read)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
