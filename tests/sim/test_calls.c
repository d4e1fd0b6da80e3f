// vprintf and __assertfail, called the way LLVM calls them.
#include "harness.h"

#include <string.h>

static Trial trial;

static const char *bytes_of(const char *name, const char *text) {
    Text list = {&test_arena};
    for (const char *at = text; *at; at++)
        text_printf(&list, "%s%d", at == text ? "" : ", ", *at);
    return arena_printf(&test_arena, ".global .align 1 .b8 %s[%zu] = {%s};", name, strlen(text) + 1,
                        text_string(&list));
}

// Declares the strings `format` and `file`, and a local buffer at the generic address %rd0.
static SimResult run_with_format(const char *format, const char *body, uint32_t blocks) {
    trial = (Trial){arena_printf(&test_arena,
                                 ".local .align 8 .b8 depot[64]; mov.b64 %%rd0, depot;"
                                 "cvta.local.u64 %%rd0, %%rd0; mov.b64 %%rd1, format;"
                                 "mov.b64 %%rd2, file; mov.u32 %%r0, %%ctaid.x; %s",
                                 body),
                    .blocks = blocks};
    const char *text = trial_text(&trial), *entry = strstr(text, ".entry");
    return trial_run_text(
        &trial, arena_printf(&test_arena,
                             "%.*s .extern .func (.param .b32 result) vprintf(.param .b64 a, "
                             ".param .b64 b); .extern .func __assertfail() .noreturn; %s %s %s",
                             (int)(entry - text), text, bytes_of("format", format),
                             bytes_of("file", "a.tsr"), entry));
}

#define PRINT                                                                                      \
    "{ .param .b64 a; .param .b64 b; .param .b32 result; st.param.b64 [a], %rd1;"                  \
    "st.param.b64 [b], %rd0; call.uni (result), vprintf, (a, b); ld.param.b32 %r1, [result]; }"
#define ASSERT                                                                                     \
    "{ .param .b64 a; .param .b64 b; .param .b32 c; .param .b64 d; .param .b64 e;"                 \
    "st.param.b64 [a], %rd1; st.param.b64 [b], %rd2; st.param.b32 [c], 7;"                         \
    "call.uni __assertfail, (a, b, c, d, e); }"
#define ONLY_THREAD_3 "setp.ne.u32 %p0, %t, 3; @%p0 ret;"

static void values_are_formatted(void **state) {
    (void)state;
    SimResult result = run_with_format(
        "%d %lld %u %.9g %5.1f %s %llu 100%%\n",
        ONLY_THREAD_3 "st.b32 [%rd0], -1; st.b64 [%rd0+8], -5000000000; st.b32 [%rd0+16], -1;"
                      "st.f64 [%rd0+24], 0.1; st.f64 [%rd0+32], 2.5; st.b64 [%rd0+40], %rd2;"
                      "st.b64 [%rd0+48], -1;" PRINT "st.global.b32 [%out], %r1;",
        1);
    assert_null(result.error);
    assert_string_equal(result.printed,
                        "-1 -5000000000 4294967295 0.1   2.5 a.tsr 18446744073709551615 100%\n");
    assert_int_equal(trial.out[0][0], 7);
}

static void blocks_print_in_order_until_an_assertion_fails(void **state) {
    (void)state;
    SimResult result = run_with_format(
        "%d,",
        ONLY_THREAD_3 "st.b32 [%rd0], %r0;" PRINT "setp.lt.u32 %p0, %r0, 9; @%p0 ret;" ASSERT, 40);
    assert_string_equal(result.printed, "0,1,2,3,4,5,6,7,8,9,");
    assert_string_equal(result.error,
                        "a.tsr:7: assertion failed: %d,\n  in block (9, 0, 0), thread 3");
}

static void long_output_is_cut_off(void **state) {
    (void)state;
    SimResult result = run_with_format("%999d\n", "st.b32 [%rd0], %r0;" PRINT, 100);
    assert_null(result.error);
    assert_string_equal(result.printed + SIM_MAX_PRINTED_BYTES,
                        "\n[the output is cut off after 1 MiB]\n");
}

static void bad_calls_are_refused(void **state) {
    (void)state;
    static const char *const faults[][3] = {
        {"%n", PRINT, "unknown conversion at '%n'"},
        {"%", PRINT, "unknown conversion"},
        {"%s", PRINT, "out-of-bounds read"},
        {"x", "call.uni malloc, (a);", "a call of 'malloc' is not simulated"},
        {"x", "call.uni vprintf, (%rd0, %rd1);", "'%rd0' is not a .param of the call"},
        {"x", "st.param.b32 [out], 0;", "write to a kernel parameter"},
    };
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        assert_says(run_with_format(faults[i][0], faults[i][1], 1).error, faults[i][2],
                    faults[i][1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(values_are_formatted),
                                       TEST(blocks_print_in_order_until_an_assertion_fails),
                                       TEST(long_output_is_cut_off), TEST(bad_calls_are_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
